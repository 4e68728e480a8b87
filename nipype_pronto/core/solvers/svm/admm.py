"""The alternating direction method of multipliers (ADMM; Boyd et al. 2011), on many rows at once.

A step is one matrix product and a projection. Steps are over-relaxed, and extrapolated after each round.
"""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.solvers.linalg import root_mean_square, row_dot
from nipype_pronto.core.solvers.svm.dual_problem import DualProblems, shrink

RELAXATION = 1.5
STEPS_PER_ROUND = 4
MOST_EXTRAPOLATION = 3
LEAST_STEPS_BEFORE_NEWTON = 128


def base_penalty_for(cost: Floats) -> Floats:
    """(B,) parts of ADMM's penalty ρ that depend on C. They are powers of 2, so that rows share them."""
    return np.exp2(np.round(np.log2(np.clip(np.minimum(0.7 / cost, 3.5 / cost**0.25), 1e-6, 32))))


def iterate(
    problems: DualProblems, penalty: Floats, step: Floats, state: Floats | None, tolerance: Floats
) -> tuple[Floats, Bools]:
    """Iterate until a step changes a row's gradient by less than `tolerance`, (B,), or Newton is cheaper.

    `step` is from `step_matrix`, and sets the precision. A row's state, (n,), is its coefficients plus
    its gradient over `penalty`, so `problems.shrink` gives the coefficients. Returns the states, and which
    rows converged. No row's iterates depend on another's.
    """
    dtype = step.dtype
    n = len(step)
    lower, upper = problems.lower.astype(dtype), problems.upper.astype(dtype)
    tube = None if problems.epsilon is None else (problems.epsilon / penalty).astype(dtype)
    penalty = penalty.astype(dtype)
    offset = problems.targets.astype(dtype) / penalty
    offset = offset @ step + RELAXATION / 2 * offset
    point = offset / RELAXATION if state is None else state.astype(dtype)
    tolerance = np.maximum(tolerance, 4 * np.finfo(dtype).eps * root_mean_square(point * penalty))
    states, converged = np.empty(point.shape), np.zeros(len(point), bool)
    rows = np.arange(len(point))
    last_end = last_move = None
    steps = 0
    while True:
        start = point
        for _ in range(STEPS_PER_ROUND):
            before = point
            reflected = shrink(before, lower, upper, tube)
            reflected += reflected
            reflected -= before
            point = reflected @ step
            point += offset
            point += np.multiply(before, 1 - RELAXATION / 2, out=reflected)
        steps += STEPS_PER_ROUND
        leaving = settled = root_mean_square((point - before) * penalty) <= tolerance
        if steps >= LEAST_STEPS_BEFORE_NEWTON and steps % 32 == 0:
            dual = shrink(point, lower, upper, tube)
            free = np.count_nonzero((dual > lower) & (dual < upper) & (dual != 0), axis=1)
            leaving = settled | (steps >= LEAST_STEPS_BEFORE_NEWTON + 3 * free**3 // n**2)
        states[rows[leaving]], converged[rows[settled]] = point[leaving], True
        if leaving.all():
            return states, converged
        end, move = point, (point - start) * penalty
        if last_end is not None and last_move is not None:
            point = end + _extrapolation(move, last_move) * (end - last_end)
        last_end, last_move = end, move
        if leaving.any():
            kept = np.flatnonzero(~leaving)
            rows, tolerance, point, offset = rows[kept], tolerance[kept], point[kept], offset[kept]
            lower, upper, last_end, last_move = lower[kept], upper[kept], end[kept], move[kept]
            tube = None if tube is None else tube[kept]


def step_matrix(operator: Floats, dtype: type) -> Floats:
    """The linear part of a relaxed step, from the operator of `ScaledKernel.splitting`."""
    step = np.multiply(operator, RELAXATION, dtype=dtype)
    step[np.diag_indices_from(step)] -= RELAXATION / 2
    return step


def _extrapolation(move: Floats, last_move: Floats) -> Floats:
    """(B, 1) multiples of the last round's move to add, by the secant rule on the last two moves."""
    slowing = last_move - move
    ratio = row_dot(move, slowing) / (row_dot(slowing, slowing) + np.finfo(move.dtype).tiny)
    return np.minimum(np.maximum(ratio, 0), MOST_EXTRAPOLATION)[:, None]
