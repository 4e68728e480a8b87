"""Sparse MKL of two kernels with a squared loss, which one eigendecomposition solves for all the rows.

With β = (1 + t, 1 - t) / 2, the ridge system is A + t D, for A = (K₁ + K₂) / 2 + λI and D = (K₁ - K₂) / 2.
In the basis that makes A the identity and D diagonal, the objective is Σ z² / (1 + t d), and convex in t.
"""

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.solvers.mkl.objective import Loss

BISECTIONS = 40


def solvable_rows(count: int, loss: Loss, l1_ratio: float) -> Ints:
    """The rows of a problem with `count` kernels that `solve` takes: those with one ridge for all samples."""
    even = (loss.ridge[:, 0, 0] > 0) & (np.ptp(loss.ridge, axis=(1, 2)) == 0)
    return np.flatnonzero(even & (count == 2) & (l1_ratio == 1))


def solve(parts: Floats, eigen: tuple[Floats, Floats], loss: Loss) -> tuple[Floats, Floats, Floats]:
    """(B, n) dual coefficients, (B, 1) intercepts and (B, 2) β. `eigen` is that of the kernels' sum."""
    kept = eigen[0] > 1e-12 * eigen[0][-1]
    values, vectors = eigen[0][kept], eigen[1][:, kept]
    difference = vectors.T @ (np.subtract(*parts, dtype=float) / 2) @ vectors
    ridges, intercepts = loss.ridge[:, 0, 0], loss.gain[:, 0].mean(axis=1, keepdims=True)
    targets = loss.gain[:, 0] - intercepts
    scores, tilts = targets @ vectors, np.empty((len(targets), 1))
    # What no kernel spans is left as a residual.
    coefficients = -scores / ridges[:, None]
    for ridge in np.unique(ridges):
        rows, whitening = ridges == ridge, (values / 2 + ridge) ** -0.5
        slopes, axes = np.linalg.eigh(whitening[:, None] * difference * whitening)
        axes *= whitening[:, None]
        coordinates = scores[rows] @ axes
        tilts[rows] = _best_tilts(coordinates, slopes)
        coefficients[rows] += coordinates / (1 + tilts[rows] * slopes) @ axes.T
    dual = targets / ridges[:, None] + coefficients @ vectors.T
    return dual - dual.mean(axis=1, keepdims=True), intercepts, np.hstack([1 + tilts, 1 - tilts]) / 2


def _best_tilts(coordinates: Floats, slopes: Floats) -> Floats:
    """(B, 1) values of t from -1 to 1 that minimise Σ coordinates² / (1 + t slopes)."""
    tilts, step = np.zeros((len(coordinates), 1)), 1.0
    for _ in range(BISECTIONS):
        step /= 2
        tilts += step * np.sign(np.square(coordinates / (1 + tilts * slopes)) @ slopes)[:, None]
    # A kernel that every step turned away from has a weight of exactly 0.
    return np.where(np.abs(tilts) >= 1 - step, np.sign(tilts), tilts)
