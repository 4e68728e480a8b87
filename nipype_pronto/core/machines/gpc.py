"""Gaussian process classification."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.machines.base import Gram, Machine, Solution
from nipype_pronto.core.machines.logistic import Logistic
from nipype_pronto.core.solvers.linalg import diagonals, row_dot
from nipype_pronto.core.solvers.logistic import (
    design_matrix,
    dual_solution,
    log_loss,
    minimise,
    prior_precision,
    row_blocks,
)
from nipype_pronto.core.solvers.sigmoid import sigmoid
from nipype_pronto.core.solvers.spectrum import Spectrum, grid_minimum, spectrum

BIAS_VARIANCE = 100.0
# Kernel scales to search, as the prior variance of a typical sample's logit.
RELATIVE_SCALES = np.logspace(-2, 4, 13)
SEARCH_TOLERANCE = 1e-4
# A log determinant is computed in full unless a shortcut is certain to be this close.
DETERMINANT_TOLERANCE = 0.02


@dataclass(frozen=True)
class GPC(Machine):
    """Logits are normal with covariance kernel_scale K + BIAS_VARIANCE, and give labels through the sigmoid.

    The posterior is Laplace's approximation (Rasmussen and Williams 2006, section 3.4). Unless it is given,
    the kernel scale maximises that approximation's marginal likelihood, the evidence.
    """

    kernel_scale: float | None = None

    name = "gpc"
    title = "Gaussian process classifier"
    task = "classification"
    probabilistic = True
    needs_matrix = False

    def with_fixed_penalty(self, lesions: bool) -> Machine:
        """Its weights are those of logistic regression with a cost of kernel_scale."""
        return Logistic() if self.kernel_scale is None else self

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        basis = spectrum(gram)
        columns = design_matrix(basis)
        scales, modes = np.empty(len(targets)), np.zeros((len(targets), columns.shape[1]))
        for rows in row_blocks(len(targets)):
            if self.kernel_scale is None:
                scales[rows], modes[rows] = _best_scales(basis, targets[rows], RELATIVE_SCALES / gram.scale)
            else:
                scales[rows] = self.kernel_scale
            precision = prior_precision(basis, scales[rows], BIAS_VARIANCE)
            modes[rows] = minimise(columns, targets[rows], precision, modes[rows])
        return dual_solution(basis, modes, {"kernel_scale": scales})


def _best_scales(basis: Spectrum, labels: Floats, grid: Floats) -> tuple[Floats, Floats]:
    """The (B,) scales with the most evidence, and the modes at the nearest point of the grid.

    The evidence often falls before it rises, when the largest modes of the images say nothing about the
    labels. So the whole grid is scanned with a cheap determinant, and exact ones then climb from its best.
    """
    columns, count = design_matrix(basis), len(labels)
    squares, precisions = columns**2, prior_precision(basis, grid, BIAS_VARIANCE)
    modes = np.zeros((len(grid), count, columns.shape[1]))
    misfits, determinants = np.empty((2, count, len(grid)))
    settled = np.empty((count, len(grid)), bool)
    for index, precision in enumerate(precisions):
        start = modes[index - 1] if index < 2 else 2 * modes[index - 1] - modes[index - 2]
        mode = modes[index] = minimise(
            columns, labels, np.broadcast_to(precision, start.shape), start, tolerance=SEARCH_TOLERANCE
        )
        logits = mode @ columns.T
        misfits[:, index] = 2 * log_loss(labels * logits).sum(axis=1) + mode**2 @ precision
        determinants[:, index], settled[:, index] = _diagonal_determinant(
            squares, _curvature(logits), precision
        )

    kernel = None if 2 * columns.shape[1] < len(columns) else basis.vectors * basis.values @ basis.vectors.T
    while True:
        best = (misfits + determinants).argmin(axis=1)
        wanted = np.argwhere(~settled & (np.abs(np.arange(len(grid)) - best[:, None]) <= 1))
        if not len(wanted):
            return grid_minimum(grid, misfits + determinants), modes[best, np.arange(count)]
        for row, index in wanted:
            curvature = _curvature(columns @ modes[index, row])
            determinants[row, index] = _determinant(
                columns, precisions[index], kernel, grid[index], curvature
            )
            settled[row, index] = True


def _curvature(logits: Floats) -> Floats:
    """The logistic loss's second derivative, p (1 - p): the diagonal of Rasmussen and Williams's W."""
    tail = sigmoid(-np.minimum(np.abs(logits), 100))
    return tail * (1 - tail)


def _diagonal_determinant(squares: Floats, curvature: Floats, precision: Floats) -> tuple[Floats, Bools]:
    """(B,) upper bounds on `_determinant` from the Hessian's diagonal, and whether each is close enough.

    The excess is about half the squared norm of the rest of the Hessian, once its diagonal is scaled to 1.
    """
    diagonal = curvature @ squares
    rest = row_dot(curvature**2 @ squares - diagonal**2, 1 / (diagonal + precision) ** 2)
    return np.log1p(diagonal / precision).sum(axis=1), rest / 2 < DETERMINANT_TOLERANCE


def _determinant(
    columns: Floats, precision: Floats, kernel: Floats | None, scale: float, curvature: Floats
) -> float:
    """log |I + prior covariance diag(curvature)|, by way of the kernel if given, and else in its rank."""
    if kernel is None:
        weighted = columns * np.sqrt(curvature)[:, None]
        matrix: Floats = weighted.T @ weighted
        factors: Floats = 1 / precision
    else:
        matrix, factors = kernel + BIAS_VARIANCE / scale, scale * curvature
    diagonals(matrix)[:] += 1 / factors
    return 2 * np.log(np.linalg.cholesky(matrix.T).diagonal()).sum() + np.log(factors).sum()
