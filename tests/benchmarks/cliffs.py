"""Studies whose samples outnumber their features. Prints a Markdown table. Run it on a quiet Linux machine.

usage: python tests/benchmarks/cliffs.py SCRATCH_DIR [CASE ...] [--permutations N] [--nprocs N]

Haxby's data come from NIPYPE_PRONTO_TEST_DATA, and the others are simulated.
"""

import argparse
import os
import shutil
from functools import partial
from pathlib import Path

import nibabel as nb
import numpy as np
from harness import CORES, heading, process, quickest, row
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.svm import SVC

from nipype_pronto.estimators import KernelClassifier, KernelRegressor
from nipype_pronto.io.study.tables import write_table

HAXBY = Path(os.environ.get("NIPYPE_PRONTO_TEST_DATA", "")) / "haxby"
CATEGORIES = ("face", "house", "cat", "shoe", "bottle", "chair", "scissors", "scrambledpix")


def simulate(n, p):
    """Features that share ten factors, a number that they partly explain, and its two halves."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((n, p)) + 0.3 * rng.standard_normal((n, 10)) @ rng.standard_normal((10, p))
    signal = features @ rng.standard_normal(p)
    score = signal / signal.std() + rng.standard_normal(n)
    return features, score, np.where(score > 0, "high", "low")


def haxby(folder):
    images = ["--image", HAXBY / "bold.nii.gz", "--mask", HAXBY / "mask.nii.gz"]
    return [HAXBY / "volumes.tsv", *images, "--target", "category", "--classes", *CATEGORIES]


def voxels(folder, n=1000, shape=(8, 5, 5)):
    features, _, group = simulate(n, np.prod(shape))
    images = gaussian_filter(features.T.reshape(*shape, n), (0.7, 0.7, 0.7, 0))
    nb.save(nb.Nifti1Image(images.astype("f4"), np.eye(4)), folder / "voxels.nii")
    write_table(folder / "voxels.tsv", {"participant_id": [f"s{one}" for one in range(n)], "group": group})
    return [folder / "voxels.tsv", "--image", folder / "voxels.nii", "--target", "group"]


def columns(n, p, target, folder, kernels=1):
    if not (path := folder / f"columns-{n}-{p}.tsv").exists():
        features, score, group = simulate(n, p)
        age = score + 3 * np.random.default_rng(1).standard_normal(n)
        known = {
            "participant_id": [f"s{one}" for one in range(n)],
            "group": group,
            "score": score,
            "age": age,
        }
        write_table(path, known | {f"x{index}": one.round(4) for index, one in enumerate(features.T)})
    return [path, "--features", *(["x*"] if kernels == 1 else ["x*[0-4]", "x*[5-9]"]), "--target", target]


KRR = ["--machine", "krr"]
# The study, further options, and the target on two cores.
CASES = {
    "haxby": (haxby, ["--folds", "run"], "30 s"),
    "voxels": (voxels, [], "15 s"),
    "svm": (partial(columns, 300, 50, "group"), [], ""),
    "svm-loo": (partial(columns, 300, 50, "group"), ["--folds", "loo"], "4 times svm"),
    "biobank-krr": (partial(columns, 30_000, 200, "score"), KRR, "60 s, 2 GB"),
    "biobank-svm": (partial(columns, 30_000, 200, "group"), [], "15 min, 4 GB"),
    "krr": (partial(columns, 1000, 200, "score"), KRR, ""),
    "krr-ipw": (partial(columns, 1000, 200, "score"), [*KRR, "--ipw", "age"], "4 times krr"),
    "krr-ipw-ridge": (partial(columns, 1000, 200, "score"), [*KRR, "--ipw", "age", "--ridge", "1000"], ""),
    "krr-mkl": (partial(columns, 1000, 200, "score", kernels=2), [*KRR, "--mkl"], "4 times krr"),
    "krr-confounds": (partial(columns, 1000, 200, "score"), [*KRR, "--confounds", "age"], ""),
}


def time_command(name, folder, permutations, nprocs):
    study, options, target = CASES[name]
    shutil.rmtree(out := folder / name, ignore_errors=True)
    words = ["-m", "nipype_pronto", "run", *study(folder), *options, "--out", out]
    cost = process(*words, "--permutations", permutations, "--nprocs", nprocs)
    row(name, cost.seconds, cost.megabytes, target)


def time_estimators():
    features, score, group = simulate(2000, 20)
    ours, ridge = KernelClassifier().fit(features, group), KernelRegressor().fit(features, score)
    peer = SVC(kernel="linear", C=2 / features.var(axis=0).sum())
    row("estimator, svm", quickest(ours.fit, features, group), "", "SVC")
    row("SVC", quickest(peer.fit, features, group), "", "")
    row("estimator, krr", quickest(ridge.fit, features, score), "", "Ridge")
    row("RidgeCV", quickest(RidgeCV(np.logspace(-3, 4, 15)).fit, features, score), "", "")
    row("Ridge", quickest(Ridge().fit, features, score), "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(known := [*CASES, 'estimator'])}")
    parser.add_argument("--permutations", type=int, default=1000)
    parser.add_argument("--nprocs", type=int, default=CORES)
    given = parser.parse_args()
    if unknown := set(given.cases) - set(known):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    given.folder.mkdir(parents=True, exist_ok=True)
    heading(f"With {given.permutations} permutations", "Case", "Seconds", "MB", "Target")
    for name in given.cases or known:
        if name == "estimator":
            time_estimators()
        else:
            time_command(name, given.folder.absolute(), given.permutations, given.nprocs)
