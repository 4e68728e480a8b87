"""How often betas of pure noise get p <= 0.05: `python tests/beta_null.py STUDIES [HAXBY_FOLDER]`.

Each study has six runs with made-up events, in simulated noise or in runs of Haxby et al. (2001).
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nb
import numpy as np
from analyses import analysis_of, validate
from fmri_studies import save_events
from scipy.signal import lfilter

from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.settings import TaskSettings

RUNS, VOLUMES, TR, TRIALS, FEATURES = 6, 121, 2.5, 32, 100
ORDERS = {
    "random": lambda rng: rng.permutation(TRIALS) % 2,
    "streaks": lambda rng: np.repeat(rng.permutation(TRIALS // 4) % 2, 4),
    "alternating": lambda rng: (np.arange(TRIALS) + rng.integers(2)) % 2,
    "rare": lambda rng: (rng.permutation(TRIALS) < 6).astype(int),
}
DESIGNS = [
    ("trial", "random"),
    ("trial", "streaks"),
    ("trial", "alternating"),
    ("run", "random"),
    ("run", "rare"),
]


def design(folder, kind, order, rng):
    """A study of empty runs, with a trial every 3 to 6 s."""
    runs, events = ([folder / f"{run}{end}" for run in range(RUNS)] for end in (".nii", ".tsv"))
    for run, listed in zip(runs, events, strict=True):
        nb.save(nb.Nifti1Image(np.zeros((1, 1, 1, VOLUMES), "f4"), np.eye(4)), run)
        onsets = rng.uniform(0, 90) + np.cumsum(rng.uniform(3, 6, TRIALS))
        save_events(listed, onsets.round(2), np.array(["a", "b"])[ORDERS[order](rng)])
    task = TaskSettings(betas=kind, tr=TR)
    return study_from_lists(runs, None, regression=False, events=list(map(str, events)), task=task)


def simulated_noise(rng):
    return lfilter([1], [1, -0.6], rng.normal(size=(RUNS, VOLUMES, FEATURES)), axis=1)


def haxby_noise(folder):
    inside = nb.load(Path(folder, "mask.nii.gz")).get_fdata() > 0
    real = np.array([nb.load(run).get_fdata()[inside].T for run in sorted(Path(folder).glob("runs/*.gz"))])
    return lambda rng: rng.permutation(real)[:RUNS]


def pvalue(study, noise, seed, one_by_one=False):
    """Of the balanced accuracy, by the study's own shuffles or by those of single betas."""
    files = zip(study.modalities[0].sources, noise, strict=True)
    betas = np.vstack([one.beta_weights[list(one.volumes)] @ run for one, run in files])
    samples = replace(study.samples, blocks=None) if one_by_one else study.samples
    return validate(analysis_of(betas, samples), 39, seed).pvalues["balanced_accuracy"]


def main(studies, haxby=None):
    noises = {"simulated": simulated_noise} | ({"Haxby": haxby_noise(haxby)} if haxby else {})
    with TemporaryDirectory() as folder:
        for kind, order in DESIGNS:
            rng, found = np.random.default_rng(0), {}
            for seed in range(int(studies)):
                if seed % 10 == 0:
                    study = design(Path(folder), kind, order, rng)
                for name, noise in noises.items():
                    found.setdefault(name, []).append(pvalue(study, values := noise(rng), seed))
                    if order == "streaks":
                        found.setdefault(f"{name}, one by one", []).append(pvalue(study, values, seed, True))
            print(
                kind,
                order,
                {name: float(np.mean(np.array(p) <= 0.05)) for name, p in found.items()},
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
