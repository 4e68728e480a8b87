"""False-positive rates of regions, searchlights and groups in real fMRI noise. Prints a Markdown table.

usage: python tests/benchmarks/fmri_calibration.py [GROUPS]

A person is four runs of Haxby et al. (2001), from NIPYPE_PRONTO_TEST_DATA, with made-up events.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nb
import numpy as np
import pandas as pd
from calibration import DATA, show
from scipy.signal import detrend

sys.path.insert(0, str(Path(__file__).parents[1]))
from analyses import analysis_of
from local_null import LEVEL, Person, group_rejections

from nipype_pronto.core.machines.krr import KRR
from nipype_pronto.core.machines.ridge import RidgeClassifier
from nipype_pronto.core.parallel import limit_threads
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.settings import TaskSettings

PEOPLE, RUNS, TR, RADIUS, PERMUTATIONS = 8, 4, 2.5, 6, 99
DESIGNS = {
    "Blocks with rests": lambda rng: (rng.permutation(10) % 2, np.full(10, 15), 12.5),
    "Blocks with no rests": lambda rng: (rng.permutation(16) % 2, np.full(16, 15), 0),
    "Alternating, 10 s against 20 s": lambda rng: (np.arange(12) % 2, np.tile([10, 20], 6), 7.5),
    "Rapid trials": lambda rng: (rng.permutation(48) % 2, np.full(48, 2.5), 2.5),
    "Blocks with a rating": lambda rng: (rng.permutation(12) % 4, np.full(12, 15), 5),
}
"""Each gives a run's labels, their durations, and the rest between them."""


@cache
def haxby():
    """The runs' paths and detrended values, and the voxels' places, contacts and regions."""
    paths = sorted((DATA / "haxby/runs").glob("*.gz"))
    space = VolumeSpace.from_files([str(DATA / "haxby/mask.nii.gz")])
    inside = np.flatnonzero(nb.load(DATA / "haxby/mask.nii.gz").get_fdata().ravel("F"))
    runs = [detrend(space.load([str(path)])[:, inside].astype("f4"), axis=0) for path in paths]
    return paths, runs, space.places_of(inside, {})[0], space.contacts(inside), np.arange(len(inside)) // 135


def person(design, rng, folder):
    paths, runs, structure, contacts, regions = haxby()
    chosen, regression = rng.permutation(len(runs))[:RUNS], "rating" in design
    events = [str(folder / f"events{run}.tsv") for run in range(RUNS)]
    for path in events:
        labels, durations, rest = DESIGNS[design](rng)
        onsets = TR * rng.integers(8) + np.cumsum(np.r_[0, durations[:-1] + rest])
        write_table(path, {"onset": onsets, "duration": durations, "trial_type": labels})
    files = [paths[run] for run in chosen]
    study = study_from_lists(files, None, regression=regression, events=events, task=TaskSettings(tr=TR))
    pairs = zip(chosen, study.modalities[0].sources, strict=True)
    # Random signs keep the real experiment, which all runs share, from being an effect.
    X = np.vstack([rng.choice([-1, 1]).item() * runs[run][list(source.volumes)] for run, source in pairs])
    machine = (KRR if regression else RidgeClassifier)(relative_ridge=1.0)
    analysis = analysis_of(X, study.samples, regions, contacts=contacts, machine=machine)
    analysis = analysis.with_options(permutations=PERMUTATIONS, seed=int(rng.integers(1e6)))
    return Person.analyse(analysis, True, structure, RADIUS, weights=True), analysis


def rates(design, n_groups):
    alone, together = [], []
    with limit_threads(1), TemporaryDirectory() as folder:
        for seed in range(n_groups):
            rng = np.random.default_rng(seed)
            people, analyses = zip(*(person(design, rng, Path(folder)) for _ in range(PEOPLE)), strict=True)
            alone += [
                {key: p <= LEVEL for key, p in one.validation.pvalues.items()} | one.rejections()
                for one in people
            ]
            together.append(group_rejections(people, analyses[0]))
    return pd.concat([pd.DataFrame(found).astype(float).mean() for found in (alone, together)])


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        found = pool.map(partial(rates, n_groups=int(sys.argv[1]) if sys.argv[1:] else 100), DESIGNS)
        show(pd.DataFrame(dict(zip(DESIGNS, found, strict=True))))
