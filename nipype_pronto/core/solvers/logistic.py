"""Penalised logistic fits for many label vectors on one kernel, shared by `Logistic` and `GPC`.

They are solved in the kernel's eigenbasis, where the penalty is diagonal: ‖w‖² = Σ coefficients² / values.
"""

from collections.abc import Iterator

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.machines.base import Solution
from nipype_pronto.core.solvers.linalg import row_dot
from nipype_pronto.core.solvers.sigmoid import sigmoid
from nipype_pronto.core.solvers.spectrum import Spectrum
from nipype_pronto.errors import ConvergenceError

TOLERANCE = 1e-8
MOST_NEWTON_STEPS = 200
# Rows solved together: enough for fast products, few enough to stay in cache.
BLOCK_ROWS = 128


def design_matrix(basis: Spectrum) -> Floats:
    """(n, r + 1) orthonormal columns, the eigenvectors and then the constant, that span the logits."""
    n = len(basis.vectors)
    return np.column_stack([basis.vectors, np.full(n, n**-0.5)])


def prior_precision(basis: Spectrum, scales: Floats, intercept_variance: float = np.inf) -> Floats:
    """(B, r + 1) penalties on the coefficients, for weights with (B,) prior variances."""
    constant = np.full(len(scales), len(basis.vectors) * intercept_variance)
    return 1 / np.column_stack([np.outer(scales, basis.values), constant])


def dual_solution(basis: Spectrum, coefficients: Floats, chosen: dict[str, Floats]) -> Solution:
    """The models that have these (B, r + 1) coefficients on the design matrix."""
    values, vectors = basis.values, basis.vectors
    dual = (coefficients[:, :-1] / values) @ vectors.T
    return Solution(dual, coefficients[:, -1] * len(vectors) ** -0.5, chosen)


def row_blocks(count: int) -> Iterator[slice]:
    """Slices that split `count` rows into blocks of `BLOCK_ROWS`."""
    return (slice(start, start + BLOCK_ROWS) for start in range(0, count, BLOCK_ROWS))


def log_loss(margins: Floats) -> Floats:
    """log(1 + exp(-margins)), several times faster than `np.logaddexp`."""
    return np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)


def minimise(
    columns: Floats,
    labels: Floats,
    precision: Floats,
    start: Floats,
    weights: Floats | None = None,
    tolerance: float = TOLERANCE,
) -> Floats:
    """For each row, the c that minimises Σ_i weight_i log(1 + exp(-label_i columns_i·c)) + ½ Σ precision c².

    Newton's method, with steps by conjugate gradients. A row is done when its gradient, the sum of the loss's
    and the penalty's, is no more than `tolerance` of the loss's residuals, and no other row affects it.
    """
    result, rows = np.empty(start.shape), np.arange(len(start))
    point, margins = start.copy(), labels * (start @ columns.T)
    weights = np.ones((len(rows), 1)) if weights is None else weights
    for _ in range(MOST_NEWTON_STEPS):
        wrong = sigmoid(-margins)
        residuals = weights * wrong
        descent = (labels * residuals) @ columns - precision * point
        curvature = residuals * (1 - wrong)
        error = np.sqrt(row_dot(descent, descent) / row_dot(residuals, residuals))
        if (done := error <= tolerance).any():
            result[rows[done]] = point[done]
            if done.all():
                return result
            rows, labels, weights, precision = _keep(~done, rows, labels, weights, precision)
            point, margins, descent, curvature, error = _keep(
                ~done, point, margins, descent, curvature, error
            )
        accuracy = np.minimum(np.maximum(error, 0.3 * tolerance / error), 0.1)
        step, change = newton_step(columns, curvature, precision, descent, accuracy)
        change *= labels
        length = _step_length(margins, change, weights, precision, point, step)[:, None]
        point += length * step
        margins += length * change
    raise ConvergenceError(
        f"A logistic fit did not converge in {MOST_NEWTON_STEPS} steps. Use a smaller --cost, or the default."
    )


def _keep(rows: Bools, *arrays: np.ndarray) -> list[np.ndarray]:
    return [array[rows] for array in arrays]


def newton_step(
    columns: Floats, curvature: Floats, precision: Floats, descent: Floats, accuracy: Floats
) -> tuple[Floats, Floats]:
    """Solve (columnsᵀ diag(curvature) columns + diag(precision)) step = descent; also give step's logits.

    With equal curvatures that matrix is diagonal, which makes its inverse, `scaling`, a good preconditioner.
    """
    scaling = 1 / (precision + curvature.mean(axis=1, keepdims=True))
    step, change = np.zeros_like(descent), np.zeros(curvature.shape, descent.dtype)
    residual, direction = descent.copy(), scaling * descent
    size = row_dot(residual, direction)
    goal = accuracy**2 * size
    rows = np.arange(len(descent))
    going: slice | np.ndarray = slice(None)
    for _ in range(2 * columns.shape[1]):
        logits = direction @ columns.T
        product = (curvature * logits) @ columns + precision * direction
        length = (size / row_dot(direction, product))[:, None]
        step[going] += length * direction
        change[going] += length * logits
        residual -= length * product
        scaled = scaling * residual
        size, last = row_dot(residual, scaled), size
        direction = scaled + (size / last)[:, None] * direction
        if not (more := size > goal).any():
            break
        if not more.all():
            rows, curvature, precision, scaling = _keep(more, rows, curvature, precision, scaling)
            residual, direction, size, goal = _keep(more, residual, direction, size, goal)
            going = rows
    return step, change


def _step_length(
    margins: Floats, change: Floats, weights: Floats, precision: Floats, point: Floats, step: Floats
) -> Floats:
    """(B,) fractions of the steps, halved until the objective falls."""

    def objective(rows: np.ndarray, length: Floats) -> Floats:
        moved = point[rows] + length[:, None] * step[rows]
        loss = weights[rows] * log_loss(margins[rows] + length[:, None] * change[rows])
        return loss.sum(axis=1) + row_dot(precision[rows] * moved, moved) / 2

    length = np.ones(len(step))
    # Curvature grows at most e-fold per unit of logit, so a Newton step shorter than that always descends.
    reach = np.abs(change).max(axis=1)
    rows = np.flatnonzero(reach > 1)
    before = np.zeros(len(step))
    before[rows] = objective(rows, np.zeros(len(rows)))
    while len(rows):
        rows = rows[objective(rows, length[rows]) > before[rows]]
        length[rows] /= 2
        rows = rows[length[rows] * reach[rows] > 1]
    return length
