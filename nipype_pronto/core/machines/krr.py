"""Kernel ridge regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.machines.base import Gram, Machine, Solution, Task
from nipype_pronto.core.solvers.held_out import ExpandedErrors, held_out_errors
from nipype_pronto.core.solvers.spectrum import adjusted_spectrum, spectrum, weighted_spectrum
from nipype_pronto.core.solvers.weighted_ridge import solve_weighted, weighted_held_out_errors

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
    penalty with the least squared error when each sample, or each group, is left out in turn. Under
    sample weights that error is approximated, as `weighted_held_out_errors` explains.
    """

    ridge: float | None = None
    relative_ridge: float | None = None

    name = "krr"
    title = "kernel ridge regression"
    task: ClassVar[Task] = "regression"
    takes_weights = True
    needs_matrix = False

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        dual: Floats = np.empty(targets.shape)
        intercept: Floats = np.empty(len(targets))
        ridge, solved = self.ridge_for(gram, targets, weights), np.zeros(len(targets), bool)
        if weights is not None and np.any(weights != weights[0]):
            dual, intercept, solved = solve_weighted(spectrum(gram), targets, weights, ridge)
        for rows, weight, own in _by_weights(gram, targets, weights, np.flatnonzero(~solved)):
            basis, roots = weighted_spectrum(own, weight), np.sqrt(weight)
            means = targets[rows] @ weight / weight.sum()
            centred = (targets[rows] - means[:, None]) * roots
            shrunk = centred @ basis.vectors / (basis.values + ridge[rows, None])
            dual[rows] = shrunk @ basis.vectors.T * roots
            intercept[rows] = means - dual[rows] @ (gram.kernel @ weight) / weight.sum()
        return Solution(dual, intercept, {"ridge": ridge})

    def ridge_for(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Floats:
        """The (B,) penalties in effect, in the kernel's units."""
        if self.ridge is not None:
            return np.full(len(targets), float(self.ridge))
        if self.relative_ridge is not None:
            return np.full(len(targets), self.relative_ridge * gram.scale)
        return _best_ridges(gram, targets, weights)

    def with_fixed_penalty(self, lesions: bool) -> "KRR":
        chooses = self.ridge is None and self.relative_ridge is None
        fixed = TESTED_LESION_RIDGE if lesions else TESTED_RIDGE
        return replace(self, relative_ridge=fixed) if chooses else self

    def candidates(self) -> list["KRR"]:
        return [replace(self, ridge=None, relative_ridge=float(ridge)) for ridge in TUNING_GRID]


def _best_ridges(gram: Gram, targets: Floats, weights: Floats | None) -> Floats:
    """The (B,) ridges with the least held-out errors."""
    basis, grid = adjusted_spectrum(gram), DEFAULT_GRID * gram.scale
    if weights is not None and np.any(weights != 1):
        ridges, errors = weighted_held_out_errors(basis, targets, weights, grid, gram.groups)
        return ridges[errors.argmin(axis=0), np.arange(len(targets))]
    centred = targets - targets.mean(axis=1, keepdims=True)
    single = gram.groups is None or len(np.unique(gram.groups)) == gram.n_samples
    if single and gram.cached("small leverages", lambda: ExpandedErrors.suits(basis)):
        errors = gram.cached("expanded errors", lambda: ExpandedErrors(basis, grid))(centred)
    else:
        errors = held_out_errors(basis, centred, grid, gram.groups)
    return grid[errors.argmin(axis=0)]


def _by_weights(
    gram: Gram, targets: Floats, weights: Floats | None, unsolved: Ints
) -> Iterator[tuple[slice, Floats, Gram]]:
    """Runs of rows that share their weights, and the Gram that keeps their factorisations."""
    if weights is None or np.all(weights == weights[0]):
        yield slice(None), np.ones(targets.shape[1]) if weights is None else weights[0].astype(float), gram
    else:
        for row in unsolved:
            yield slice(row, row + 1), weights[row], replace(gram, matrix=gram.kernel, cache={})
