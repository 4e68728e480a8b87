"""How often cross-decoding gets p <= 0.05: `python tests/cross_null.py STUDIES [HAXBY_FOLDER]`.

Each study has six runs with made-up events of two classes in two phases, in simulated noise or in runs of
Haxby et al. (2001). The models train on the phase `seen`, and are tested on `imagined`.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nb
import numpy as np
from analyses import analysis_of
from beta_null import RUNS, TR, VOLUMES, haxby_noise, simulated_noise

from nipype_pronto.analysis.cohorts import describe_others
from nipype_pronto.analysis.others import apply_to_others
from nipype_pronto.core.data.others import stack_modality
from nipype_pronto.core.validation.folds import make_folds
from nipype_pronto.io.study.reading import read_study
from nipype_pronto.settings import TableSettings, TaskSettings

# The betas, the order, each phase's pattern (0 for none), and its size.
DESIGNS = [
    (None, "blocks", (0, 0), 1),
    (None, "paired", (0, 0), 1),
    ("trial", "random", (0, 0), 1),
    ("trial", "paired", (0, 0), 1),
    ("run", "random", (0, 0), 1),
    ("trial", "random", (1, 0), 1),
    ("trial", "random", (0, 1), 5),
    ("trial", "random", (1, 2), 5),
    ("trial", "random", (1, 1), 1),
    ("run", "random", (1, 1), 3),
]


def events_of(order, rng):
    """Onsets, the duration, classes and phases. Paired events are the two halves of a trial."""
    if order == "paired":
        onsets = 10 + np.add.outer(17.5 * np.arange(16), [0, 2.5]).ravel()
        return onsets, 2.5, np.repeat(rng.permutation(16) % 2, 2), np.arange(32) % 2
    count, step, duration = (12, 22.5, 7.5) if order == "blocks" else (32, 8.5, 1)
    kinds = rng.permutation(count) % 4
    return 5 + step * np.arange(count), duration, kinds % 2, kinds // 2


def design(folder, betas, order, rng):
    """A study of empty runs."""
    for run in range(RUNS):
        nb.save(nb.Nifti1Image(np.zeros((1, 1, 1, VOLUMES), "f4"), np.eye(4)), folder / f"{run}.nii")
        onsets, duration, labels, phases = events_of(order, rng)
        rows = [
            f"{onset}\t{duration}\t{'ab'[label]}\t{('seen', 'imagined')[phase]}"
            for onset, label, phase in zip(onsets, labels, phases, strict=True)
        ]
        (folder / f"{run}.tsv").write_text("\n".join(["onset\tduration\tkind\tphase", *rows]))
    (folder / "runs.csv").write_text("image,events\n" + "".join(f"{n}.nii,{n}.tsv\n" for n in range(RUNS)))
    columns = TableSettings(target="kind", train_on="phase=seen")
    task = TaskSettings(events="events", betas=betas, tr=TR)
    return read_study(folder / "runs.csv", columns, task, regression=False)


def features(modality, noise):
    """The cleaned volumes or the betas of the runs' (runs, volumes, p) values."""
    rows = []
    for source, run in zip(modality.sources, noise, strict=True):
        cleaned = run - source.nuisance @ np.linalg.lstsq(source.nuisance, run)[0]
        rows.append(
            (cleaned if source.beta_weights is None else source.beta_weights @ run)[list(source.volumes)]
        )
    return np.vstack(rows)


def pvalues(study, noise, patterns, rng, seed, size=1):
    """`pvalues_of` the noise, with each phase's pattern added."""
    X, other_X = (features(one[0], noise) for one in (study.modalities, study.other_modalities))
    # No pattern, and two that are orthogonal.
    directions = np.linalg.qr(rng.normal(size=(X.shape[1], 3)))[0].T * [[0], [1], [1]] * X.std() * size
    for values, samples, pattern in zip(
        (X, other_X), (study.samples, study.others.samples), patterns, strict=True
    ):
        values += np.outer(2 * samples.target - 1, directions[pattern]) * (X.shape[1] / len(X)) ** 0.25
    return pvalues_of(study, X, other_X, seed)


def pvalues_of(study, X, other_X, seed, time_series=True):
    """Of the balanced accuracy: the product's, and that from shuffles of the test labels alone."""
    analysis = analysis_of(X, study.samples).with_options(permutations=39, seed=seed)
    stacked = [stack_modality(one, other_X - one.features.mean) for one in analysis.modalities]
    folds = make_folds(analysis.samples, analysis.validation)
    others = apply_to_others(analysis, folds, study.others, stacked, time_series=time_series)
    return [
        describe_others(analysis, one)["score_pvalues"]["balanced_accuracy"]
        for one in (others, replace(others, retrained={}))
    ]


def main(studies, haxby=None):
    noises = {"simulated": simulated_noise} | ({"Haxby": haxby_noise(haxby)} if haxby else {})
    with TemporaryDirectory() as folder:
        for betas, order, patterns, size in DESIGNS:
            rng, found = np.random.default_rng(0), {name: [] for name in noises}
            for seed in range(int(studies)):
                if seed % 10 == 0:
                    study = design(Path(folder), betas, order, rng)
                for name, noise in noises.items():
                    found[name].append(pvalues(study, noise(rng), patterns, rng, seed, size))
            rates = {name: np.mean(np.array(p) <= 0.05, axis=0).tolist() for name, p in found.items()}
            print(betas, order, patterns, size, rates, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
