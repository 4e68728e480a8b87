"""A whole-brain searchlight beside nilearn's. Prints a Markdown table. Run it on a quiet Linux machine.

usage: python tests/benchmarks/searchlight.py SCRATCH_DIR [SHARE]

nilearn scores that share of the spheres (default 0.1), and its time is scaled up. Both use every core.
"""

import sys
from pathlib import Path

import nibabel as nb
import numpy as np
from harness import CORES, heading, process, row, timed
from nilearn.decoding import SearchLight
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut

from nipype_pronto.io.study.tables import write_table

SAMPLES, RUNS, VOXELS, RADIUS = 96, 8, 50_000, 6
AFFINE = np.diag([3.0, 3, 3, 1])


def make_study(folder):
    """Betas of two conditions in an ellipsoid, where a sphere holds up to 33 voxels."""
    rng, shape = np.random.default_rng(0), np.array([48, 56, 42])
    depth = np.linalg.norm((np.indices(shape).T - shape / 2 + 0.01 * rng.random(3)) / shape, axis=-1).T
    mask = depth <= np.sort(depth.ravel())[VOXELS - 1]
    runs, labels = (
        np.arange(SAMPLES) * RUNS // SAMPLES,
        rng.permuted(np.tile([0, 1], (RUNS, 6)), axis=1).ravel(),
    )
    betas = rng.standard_normal((*shape, SAMPLES), "f4")
    betas[20:25, 20:25, 20:25] += 0.5 * rng.standard_normal((5, 5, 5, 1)) * labels
    nb.save(nb.Nifti1Image(betas, AFFINE), folder / "betas.nii")
    nb.save(nb.Nifti1Image(mask.astype("u1"), AFFINE), folder / "mask.nii")
    write_table(folder / "betas.tsv", {"run": runs, "condition": labels})
    return mask, labels, runs


def nilearn_seconds(folder, estimator, mask, labels, runs, share):
    """Its fixed costs are paid once, and those of the spheres are scaled up."""

    def seconds(count):
        centres = np.zeros(mask.shape, "u1")
        centres.ravel()[np.random.default_rng(0).permutation(np.flatnonzero(mask))[:count]] = 1
        light = SearchLight(
            folder / "mask.nii",
            nb.Nifti1Image(centres, AFFINE),
            RADIUS,
            estimator,
            CORES,
            cv=LeaveOneGroupOut(),
        )
        return timed(lambda: light.fit(folder / "betas.nii", labels, groups=runs))[0]

    seconds(20)  # Starts its workers.
    fixed = seconds(20)
    return fixed + (seconds(int(share * VOXELS)) - fixed) / share


if __name__ == "__main__":
    (folder := Path(sys.argv[1]).absolute()).mkdir(parents=True, exist_ok=True)
    study, share = make_study(folder), float(sys.argv[2]) if sys.argv[2:] else 0.1
    words = ["-m", "nipype_pronto", "run", folder / "betas.tsv", "--target", "condition", "--no-report"]
    words += ["--image", folder / "betas.nii", "--mask", folder / "mask.nii", "--searchlight", RADIUS]
    ours = {count: process(*words, "--permutations", count, "--out", folder / "out") for count in (0, 1000)}
    peers = [nilearn_seconds(folder, one, *study, share) for one in ("svc", RidgeClassifier(33.0))]
    heading("Searchlight", "Permutations", "Seconds", "MB", "Times nilearn's default", "Times its ridge")
    for count, cost in ours.items():
        row(count, cost.seconds, cost.megabytes, *(seconds / cost.seconds for seconds in peers))
