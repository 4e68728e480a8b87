"""An exact solver for the SVM dual: proximal point steps, each solved by a semi-smooth Newton method.

A proximal step adds ½ δ ‖a - centre‖² to the dual objective, which smooths the kinks of the primal loss.
The primal is then a smooth piecewise quadratic in (w, b), and Newton's method with an exact line search
ends in finitely many iterations, whatever the kernel's rank. δ falls from one step to the next.
"""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.solvers.linalg import row_dot
from nipype_pronto.core.solvers.svm.dual_problem import ROUNDING, DualProblems
from nipype_pronto.core.solvers.svm.scaled_kernel import ScaledKernel

MOST_ITERATIONS = 500
DAMPING_FALL = 0.3
DAMPING_RISE = 10
LEAST_DAMPING, MOST_DAMPING = 1e-11, 1e3
SYSTEM_ENTRIES = 1 << 18


def solve(
    kernel: ScaledKernel, problems: DualProblems, centre: Floats, first_damping: float
) -> tuple[Floats, Floats, Bools]:
    """Solve from the guesses `centre`, (B, n), with δ = `first_damping` at first.

    Returns coefficients, intercepts, and which rows are certified. A row is given up when the kernel's
    negative eigenvalues make its problem non-convex.
    """
    duals, intercepts = centre.copy(), np.zeros(len(centre))
    certified = np.zeros(len(centre), bool)
    rows, damping = np.arange(len(centre)), np.full((len(centre), 1), first_damping)
    # The primal iterate is w = Σ model_i x_i, with `fitted` = model K, and `bias`.
    model, fitted, centre = centre, kernel.times(centre), centre.copy()
    bias = _first_bias(problems, centre, fitted)
    for _ in range(MOST_ITERATIONS):
        point = centre + (problems.targets - fitted - bias) / damping
        dual = problems.shrink(point, damping)
        free = problems.free(dual)
        residual = problems.targets + damping * (centre - dual) - kernel.times(dual) - bias
        if problems.epsilon is not None:
            residual -= problems.epsilon * np.sign(dual)
        excess = -dual.sum(axis=1, keepdims=True)
        excess *= np.abs(excess) > ROUNDING * np.abs(dual).sum(axis=1, keepdims=True)
        change, bias_step = _solve_free(kernel, free, damping, residual, excess)
        proposal = dual + change
        direction = proposal - model
        fitted_step = kernel.times(direction)
        shift = fitted_step + bias_step
        slope = row_dot(fitted_step, model - dual) + (bias_step * excess)[:, 0]
        curvature = row_dot(fitted_step, direction)
        length, exact = _line_search(problems, point, -shift / damping, damping, slope, curvature)
        model, fitted = model + length * direction, fitted + length * fitted_step
        bias = bias + length * bias_step
        leaving = curvature < -(damping[:, 0] * row_dot(direction, direction)) / 2
        # A step lost in rounding also ends the proximal step, and shows that δ has fallen too far.
        stalled = ~exact & (length[:, 0] * np.abs(shift).max(axis=1) < ROUNDING)
        if (ready := np.flatnonzero(exact | stalled)).size:
            some = problems[ready]
            duals[rows[ready]] = candidate = some.balance(proposal[ready])
            passed, intercepts[rows[ready]] = some.certify(candidate, kernel.times(candidate))
            certified[rows[ready]] = passed
            leaving[ready] |= passed
            centre[ready] = proposal[ready]
            damping = damping * np.where(stalled, DAMPING_RISE, np.where(exact, DAMPING_FALL, 1))[:, None]
            damping = np.clip(damping, LEAST_DAMPING, MOST_DAMPING)
        if leaving.all():
            break
        if leaving.any():
            problems = problems[~leaving]
            rows, model, fitted, bias, centre, damping = (
                values[~leaving] for values in (rows, model, fitted, bias, centre, damping)
            )
    return duals, intercepts, certified


def _first_bias(problems: DualProblems, dual: Floats, fitted: Floats) -> Floats:
    """(B, 1): the mean intercept that the free coefficients imply."""
    free = problems.free(dual)
    implied = problems.targets - fitted
    if problems.epsilon is not None:
        implied -= problems.epsilon * np.sign(dual)
    return (implied * free).sum(axis=1, keepdims=True) / np.maximum(free.sum(axis=1, keepdims=True), 1)


def _solve_free(
    kernel: ScaledKernel, free: Bools, damping: Floats, residual: Floats, excess: Floats
) -> tuple[Floats, Floats]:
    """Solve (K + δI) x + β = residual on each row's free samples, and Σx = excess, for x and β."""
    change, bias_step = np.zeros(free.shape), np.empty((len(free), 1))
    counts = np.count_nonzero(free, axis=1)
    waiting = np.argsort(-counts)
    while waiting.size:
        # Rows are stacked with those of like size, and padded to the largest.
        size = counts[waiting[0]]
        rows, waiting = np.split(waiting, [max(SYSTEM_ENTRIES // (size + 1) ** 2, 1)])
        samples = np.argsort(~free[rows], axis=1, kind="stable")[:, :size]
        real = np.arange(size) < counts[rows, None]
        system = np.empty((len(rows), size + 1, size + 1))
        block = kernel.matrix.take(samples[:, :, None] * free.shape[1] + samples[:, None, :])
        np.multiply(block, real[:, None, :] / kernel.scale, out=system[:, :size, :size])
        system[:, :size, size], system[:, size, :size] = 1, real
        system[:, :size][~real] = 0
        diagonal = system.reshape(len(rows), -1)[:, :: size + 2]
        diagonal[:, :size] += damping[rows]
        diagonal[:, size] = counts[rows] == 0
        sides = np.hstack([residual[rows[:, None], samples] * real, excess[rows]])
        solution = np.linalg.solve(system, sides[:, :, None])[:, :, 0]
        change[rows[:, None], samples], bias_step[rows] = solution[:, :size] * real, solution[:, size:]
    # With nothing free the objective is linear in the intercept: step downhill, past every kink.
    reach = 1 + 2 * np.abs(residual).max(axis=1, keepdims=True)
    return change, np.where(counts[:, None] > 0, bias_step, -np.sign(excess) * reach)


def _line_search(
    problems: DualProblems, point: Floats, velocity: Floats, damping: Floats, slope: Floats, curvature: Floats
) -> tuple[Floats, Bools]:
    """The best step length up to 1, (B, 1), and the rows whose Newton step is exact.

    The objective's derivative starts at `slope` and grows at the rate `curvature`, plus δ velocity² for each
    sample while `point` + length × velocity is in a range where its coefficient is free.
    """
    if problems.epsilon is None:
        low, high = problems.lower, problems.upper
    else:
        tube = np.broadcast_to(problems.epsilon / damping, point.shape)
        low, high = np.hstack([problems.lower - tube, tube]), np.hstack([-tube, problems.upper + tube])
        point, velocity = np.tile(point, 2), np.tile(velocity, 2)
    velocity = np.where(velocity == 0, 1e-100, velocity)
    times = np.clip(np.hstack([(low - point) / velocity, (high - point) / velocity]), 0, 1)
    rate = damping * velocity * np.abs(velocity)
    order = np.argsort(times, axis=1)
    times = np.take_along_axis(times, order, axis=1)
    rates = np.take_along_axis(np.hstack([rate, -rate]), order, axis=1).cumsum(axis=1)
    rates = curvature[:, None] + np.hstack([np.zeros((len(point), 1)), rates])
    spans = np.diff(times, axis=1, prepend=0, append=1)
    rises = np.maximum(rates, 1e-200) * spans
    # Each span is crossed as far as the derivative stays below 0.
    still_to_rise = np.clip(-slope[:, None] - (rises.cumsum(axis=1) - rises), 0, rises)
    length = (still_to_rise / np.maximum(rates, 1e-200)).sum(axis=1)
    # With no kink on the way, the step lands on the minimum.
    smooth = ~((times > 0) & (times < 1)).any(axis=1)
    return np.where(smooth, 1, length)[:, None], smooth | (length > 1 - 1e-9)
