"""Random combinations of shape, machine, options and interface, each beside its neighbours and its peer.

usage: python tests/benchmarks/combinations.py SCRATCH_DIR [--draws N] [--seed N] [--permutations N]

A neighbour lacks one of the options, and the plain run lacks both. The peer is scikit-learn's machine on the
plain run's folds, without reading or maps. Prints a Markdown table. Run it on a quiet Linux machine.
"""

import argparse
import json
import shutil
from functools import cache
from pathlib import Path

import nibabel as nb
import numpy as np
import peers
from cliffs import simulate
from harness import HERE, heading, process, row
from scipy.ndimage import gaussian_filter

from nipype_pronto.io.study.tables import write_table

SHAPES = {"wide": (120, (30, 30, 20)), "square": (300, (8, 8, 6)), "tall": (1200, (5, 4, 4))}
CLASSIFIERS = {
    "svm": "SVC",
    "ridge": "KernelRidge",
    "logistic": "LogisticRegression",
    "gpc": "GaussianProcessClassifier",
}
REGRESSORS = {"krr": "KernelRidge", "svr": "SVR", "gpr": "GaussianProcessRegressor", "rvr": "ARDRegression"}
OPTIONS = {
    "confounds": ["age", "site"],
    "ipw": ["age"],
    "harmonise": "site",
    "train_on": "cohort=control",
    "groups": "family",
    "strata": ["site"],
    "sample_weights": "quality",
    "class_weight": "balanced",
    "tune": True,
    "mkl": 1,
    "adapt": True,
    "normalise": True,
    "scale": "sd",
    "folds": "site",
    "per_region": True,
    "tests": ["tfce"],
}
WAYS = {
    "command": list(OPTIONS),
    "workflow": list(OPTIONS),
    "interfaces": [name for name in OPTIONS if name not in ("per_region", "folds")],
    "estimator": ["class_weight", "tune", "adapt", "normalise", "scale", "tests"],
}
LONGEST_SECONDS = 30


@cache
def study(folder, shape):
    """Writes a table, a 4-D image and an atlas of eight regions. Returns their options, and the arrays."""
    (n, grid), rng = SHAPES[shape], np.random.default_rng(1)
    features, score, group = simulate(n, np.prod(grid))
    images = gaussian_filter(features.T.reshape(*grid, n), (0.7, 0.7, 0.7, 0)).astype("f4")
    regions = 1 + np.arange(np.prod(grid)) * 8 // np.prod(grid)
    table, image, atlas = (folder / f"{shape}{end}" for end in (".tsv", ".nii", "-atlas.nii"))
    nb.save(nb.Nifti1Image(images, np.eye(4)), image)
    nb.save(nb.Nifti1Image(regions.reshape(grid).astype("i2"), np.eye(4)), atlas)
    family = np.arange(n) // 2
    columns = {
        "participant_id": [f"s{one}" for one in range(n)],
        "group": group,
        "score": score,
        "age": score + 3 * rng.standard_normal(n),
        "site": [f"site{one % 4}" for one in family],
        "family": family,
        "quality": rng.uniform(0.5, 1, n),
        "cohort": np.where(family % 5, "control", "patient"),
    }
    write_table(table, columns)
    files = {"table": str(table), "image": [str(image)], "atlas": str(atlas)}
    return files, images.reshape(-1, n).T, score, (group == "high").astype(int)


@cache
def ours(folder, permutations, way, shape, machine, names):
    """Seconds. Infinite if it was stopped, and NaN if the combination is refused."""
    options = study(folder, shape)[0] | {name: OPTIONS[name] for name in names}
    options |= {"machine": machine, "target": "score" if machine in REGRESSORS else "group"}
    shutil.rmtree(folder / "out", ignore_errors=True)
    words = HERE / "ways.py", way, folder / "out", json.dumps(options | {"permutations": permutations})
    try:
        return process(*words, timeout=LONGEST_SECONDS).seconds
    except RuntimeError as error:
        if "Traceback" in str(error) and "InputError" not in str(error):
            raise
        return np.nan


@cache
def theirs(folder, permutations, shape, machine):
    """Seconds. Peers that factorise the kernel in every iteration are tried only where it is small."""
    _, X, score, group = study(folder, shape)
    if machine in ("gpc", "gpr", "rvr") and shape != "wide":
        return np.nan
    y, peer = score if machine in REGRESSORS else group, (CLASSIFIERS | REGRESSORS)[machine]
    peer = "SVC, soft" if machine == "svm" and shape == "tall" else peer
    return sum(peers.cross_validation(peer, X, y, np.arange(len(y)) % 10, {}, None, permutations)[:2])


def draw(rng):
    way, shape, machine = (str(rng.choice(list(one))) for one in (WAYS, SHAPES, CLASSIFIERS | REGRESSORS))
    return way, shape, machine, tuple(sorted(rng.choice(WAYS[way], 2, replace=False).tolist()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--permutations", type=int, default=100)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    common, rng = (given.folder.absolute(), given.permutations), np.random.default_rng(given.seed)
    times = "Seconds", "The first option alone", "The second alone", "Plain", "Plain peer"
    heading(f"With {given.permutations} permutations", "Way", "Shape", "Machine", "Options", *times)
    for _ in range(given.draws):
        *case, names = draw(rng)
        if np.isnan(seconds := ours(*common, *case, names)):
            continue
        plain = ours(*common, *case, ())
        alone = [ours(*common, *case, (name,)) if seconds > 3 * plain else "" for name in names]
        row(*case, ", ".join(names), seconds, *alone, plain, theirs(*common, *case[1:]))
