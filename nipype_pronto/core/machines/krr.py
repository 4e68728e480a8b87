"""Kernel ridge regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.machines.base import Gram, Machine, Solution, Task
from nipype_pronto.core.solvers.linalg import row_dot
from nipype_pronto.core.solvers.spectrum import Spectrum, adjusted_spectrum, weighted_spectrum

DEFAULT_GRID = np.logspace(3, -4, 15)
TESTED_RIDGE = 0.3
"""Weak enough to discount the modes in which all people differ."""
TESTED_LESION_RIDGE = 5.0
"""With less, the weights follow the edges of single patients' lesions."""
TUNING_GRID = np.logspace(3, -3, 7)


@dataclass(frozen=True)
class KRR(Machine):
    """Minimise Σ_i weight_i (y_i - w·x_i - b)² + ridge ‖w‖².

    `relative_ridge` is the penalty in units of `gram.scale`. With neither given, each target gets the
    penalty with the least squared error when each sample, or each group, is left out in turn.
    """

    ridge: float | None = None
    relative_ridge: float | None = None

    name = "krr"
    title = "kernel ridge regression"
    task: ClassVar[Task] = "regression"
    takes_weights = True

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        dual, intercept, ridge = np.empty(targets.shape), np.empty(len(targets)), np.empty(len(targets))
        for rows, weight, own in _by_weights(gram, targets, weights):
            basis, roots = weighted_spectrum(own, weight), np.sqrt(weight)
            means, signal = targets[rows] @ weight / weight.sum(), basis.signal
            centred = (targets[rows] - means[:, None]) * roots
            scores = centred @ basis.vectors
            if (fixed := self._fixed_ridge(gram)) is not None:
                ridge[rows] = fixed
            else:
                adjusted, grid = adjusted_spectrum(own, weight), DEFAULT_GRID * gram.scale * weight.mean()
                residuals = scores if adjusted is basis else centred @ adjusted.vectors
                ridge[rows] = grid[held_out_errors(adjusted, residuals, grid, gram.groups).argmin(axis=0)]
            shrunk = scores[:, signal] / (basis.values[signal] + ridge[rows, None])
            dual[rows] = shrunk @ basis.vectors[:, signal].T * roots
            intercept[rows] = means - dual[rows] @ (gram.matrix @ weight) / weight.sum()
        return Solution(dual, intercept, {"ridge": ridge})

    def ridge_for(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Floats:
        """The (B,) penalties in effect, in the kernel's units."""
        if (fixed := self._fixed_ridge(gram)) is not None:
            return np.full(len(targets), fixed)
        return self.fit(gram, targets, weights).chosen["ridge"]

    def with_fixed_penalty(self, lesions: bool) -> "KRR":
        chooses = self.ridge is None and self.relative_ridge is None
        fixed = TESTED_LESION_RIDGE if lesions else TESTED_RIDGE
        return replace(self, relative_ridge=fixed) if chooses else self

    def candidates(self) -> list["KRR"]:
        return [replace(self, ridge=None, relative_ridge=float(ridge)) for ridge in TUNING_GRID]

    def _fixed_ridge(self, gram: Gram) -> float | None:
        if self.ridge is None and self.relative_ridge is not None:
            return self.relative_ridge * gram.scale
        return self.ridge


def _by_weights(gram: Gram, targets: Floats, weights: Floats | None) -> Iterator[tuple[slice, Floats, Gram]]:
    """Runs of rows that share their weights, and the Gram that keeps their factorisations."""
    if weights is None or np.all(weights == weights[0]):
        yield slice(None), np.ones(targets.shape[1]) if weights is None else weights[0].astype(float), gram
    else:
        for row, own in enumerate(weights):
            yield slice(row, row + 1), own, replace(gram, cache={})


def held_out_errors(basis: Spectrum, scores: Floats, ridges: Floats, groups: Ints | None) -> Floats:
    """(ridges, B) sums of squared errors on left-out samples, for (B, n) targets in the eigenbasis."""
    errors = np.zeros((len(ridges), len(scores)))
    # Float32 halves the time, and is as precise as the kernel. Scaling keeps the squares in its range.
    sizes = np.abs(scores).max(axis=1, initial=1e-100)
    scores = (scores / sizes[:, None]).astype(np.float32)
    for index, _, to_errors in held_out_maps(basis, ridges, groups):
        misses = scores @ to_errors.astype(np.float32).T
        errors[index] += row_dot(misses, misses)
    return errors * sizes**2


def held_out_maps(basis: Spectrum, ridges: Floats, groups: Ints | None) -> Iterator[tuple[int, Ints, Floats]]:
    """Yield a ridge's index, k rows, and the (k, n) map from a target in the eigenbasis to their errors.

    With R the matrix that takes a target to its residuals, a left-out group's errors are R_gg⁻¹ (R y)_g.
    R includes the intercept and any confounds, so those are refitted too.
    """
    kept = ridges[:, None] / (basis.values + ridges[:, None])
    for members in _groups_by_size(groups, len(basis.values)):
        vectors = basis.vectors[members]
        for index, share in enumerate(kept):
            residual = vectors * share
            # R_gg is singular where a group alone has some level of a confound.
            blocks = residual @ vectors.transpose(0, 2, 1) + 1e-9 * share.mean() * np.eye(members.shape[1])
            held_out = residual / blocks if members.shape[1] == 1 else np.linalg.inv(blocks) @ residual
            yield index, members.ravel(), held_out.reshape(members.size, -1)


def _groups_by_size(groups: Ints | None, n: int) -> list[Ints]:
    """For each size of group, the (groups, size) members. A lone group leaves out single samples."""
    if groups is None or np.all(groups == groups[0]):
        return [np.arange(n)[:, None]]
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    return [order[sizes[codes[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
