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


def solve(
    kernel: ScaledKernel,
    problems: DualProblems,
    centre: Floats,
    first_damping: float,
    strictness: float = 1,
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
        residual = problems.residuals(dual, kernel.times(dual)) + damping * (centre - dual) - bias
        excess = -dual.sum(axis=1, keepdims=True)
        excess *= np.abs(excess) > ROUNDING * np.abs(dual).sum(axis=1, keepdims=True)
        change, bias_step = kernel.solve_free(free, damping, residual, excess)
        # With nothing free the objective is linear in the intercept: step downhill, past every kink.
        reach = 1 + 2 * np.abs(residual).max(axis=1, keepdims=True)
        bias_step = np.where(free.any(axis=1, keepdims=True), bias_step, -np.sign(excess) * reach)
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
            passed, intercepts[rows[ready]] = some.certify(candidate, kernel.times(candidate), strictness)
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
    free, implied = problems.free(dual), problems.residuals(dual, fitted)
    return (implied * free).sum(axis=1, keepdims=True) / np.maximum(free.sum(axis=1, keepdims=True), 1)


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
    enter, leave = (low - point) / velocity, (high - point) / velocity
    rate = damping * velocity * np.abs(velocity)
    first_rate = curvature + row_dot(rate, (enter <= 0) * 1.0 - (leave <= 0))
    times, changes = _kinks(np.hstack([enter, leave]), np.hstack([rate, -rate]))
    rates = np.hstack([first_rate[:, None], changes]).cumsum(axis=1)
    spans = np.diff(times, axis=1, prepend=0, append=1)
    rises = np.maximum(rates, 1e-200) * spans
    # Each span is crossed as far as the derivative stays below 0.
    still_to_rise = np.clip(-slope[:, None] - (rises.cumsum(axis=1) - rises), 0, rises)
    length = (still_to_rise / np.maximum(rates, 1e-200)).sum(axis=1)
    # With no kink on the way, the step lands on the minimum.
    smooth = (times == 1).all(axis=1)
    return np.where(smooth, 1, length)[:, None], smooth | (length > 1 - 1e-9)


def _kinks(times: Floats, changes: Floats) -> tuple[Floats, Floats]:
    """Each row's times between 0 and 1 in order, padded with 1, and their changes. Few samples have one."""
    within = (times > 0) & (times < 1)
    counts = np.count_nonzero(within, axis=1)
    real = np.arange(counts.max()) < counts[:, None]
    kept_times, kept_changes = np.ones(real.shape), np.zeros(real.shape)
    kept_times[real], kept_changes[real] = times[within], changes[within]
    order = np.argsort(kept_times, axis=1)
    return np.take_along_axis(kept_times, order, axis=1), np.take_along_axis(kept_changes, order, axis=1)
