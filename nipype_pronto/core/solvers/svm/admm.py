"""The alternating direction method of multipliers (ADMM; Boyd et al. 2011), on many rows at once.

A step is one matrix product and a projection. Steps are Peaceman and Rachford's, which go twice as far as
ADMM's own. The last of each round is halved, which stops them oscillating, and the round is extrapolated.
"""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.solvers.linalg import root_mean_square, row_dot
from nipype_pronto.core.solvers.svm.dual_problem import DualProblems, shrink
from nipype_pronto.core.solvers.svm.scaled_kernel import ScaledKernel

SHORT_ROUND, LONG_ROUND = 3, 6
MOST_EXTRAPOLATION = 3
PROJECTION_COST = 150
"""The rest of a step takes as long, for each sample, as so many multiplications in its product."""


@dataclass(frozen=True)
class Stage:
    """How long to iterate, and how precisely."""

    dtype: type[np.floating]
    tolerance: float
    """The error in a row's gradient at which it has converged, for a relative cost of 1 or more."""
    least_steps: int
    """Before a row that has not converged is left to a method that solves for its free coefficients."""
    solves: int
    """It is given further steps, for about the time that so many of those solves would take."""
    steady_share: float = 0
    """It forgoes `least_steps` once a round frees or bounds fewer than this share of the free."""


def base_penalty_for(cost: Floats, balance: Floats | float) -> Floats:
    """(B,) parts of ADMM's penalty ρ that depend on C. They are powers of 2, so that rows share them.

    `balance` is the smaller class's weight over the larger's. The lower it is, the more samples stay near the
    margin, and those converge faster under a small ρ.
    """
    penalty = np.minimum(0.8 * np.maximum(balance, 0.25) / cost, 3.5 / cost**0.25)
    return np.exp2(np.round(np.log2(np.clip(penalty, 1e-6, 32))))


def iterate(
    kernel: ScaledKernel,
    problems: DualProblems,
    base_penalty: float,
    cost: Floats,
    state: Floats | None,
    stage: Stage,
) -> tuple[Floats, Floats, Bools]:
    """Iterate until each row, with its (B,) relative cost, has converged or has had its steps.

    A row's state, (n,), is its coefficients plus its gradient over the (n,) penalties, so `problems.shrink`
    gives the coefficients. Returns the states, the penalties, and which rows converged. No row's iterates
    depend on another's.
    """
    dtype, tolerance = stage.dtype, stage.tolerance * np.minimum(cost, 1)
    penalties, reflect = kernel.splitting(base_penalty, dtype)
    lower, upper = problems.lower.astype(dtype), problems.upper.astype(dtype)
    tube = None if problems.epsilon is None else (problems.epsilon / penalties).astype(dtype)
    penalty = penalties.astype(dtype)
    offset = problems.targets.astype(dtype) / penalty
    offset += reflect(offset)
    point = offset / 2 if state is None else state.astype(dtype)
    tolerance = np.maximum(tolerance, 4 * np.finfo(dtype).eps * root_mean_square(point * penalty))
    states, converged = np.empty(point.shape), np.zeros(len(point), bool)
    rows, free = np.arange(len(point)), np.zeros(point.shape, bool)
    last_end = last_move = None
    # Where the kernel rather than C sets the penalties, the margin is hard and few steps are needed.
    steps, length = 0, SHORT_ROUND if penalties.mean() > 3 * base_penalty else LONG_ROUND
    step_cost = kernel.product_cost + PROJECTION_COST * len(penalty)
    while True:
        start = point
        for _ in range(length):
            before = point
            reflected = shrink(before, lower, upper, tube)
            reflected += reflected
            reflected -= before
            point = reflect(reflected)
            point += offset
        point += before
        point /= 2
        steps += length
        end, move = point, (point - start) * penalty
        settled = _error_left(move, last_move, length) <= tolerance
        dual = shrink(point, lower, upper, tube)
        was_free, free = free, (dual > lower) & (dual < upper) & (dual != 0)
        counts, changes = np.count_nonzero(free, axis=1), np.count_nonzero(free != was_free, axis=1)
        steady = changes < stage.steady_share * counts
        further = stage.solves * kernel.solving_cost(counts) / step_cost
        leaving = settled | (steps >= np.where(steady, 0, stage.least_steps) + further)
        states[rows[leaving]], converged[rows[settled]] = point[leaving], True
        if leaving.all():
            return states, penalties, converged
        if last_end is not None and last_move is not None:
            point = end + _extrapolation(move, last_move) * (end - last_end)
        last_end, last_move = end, move
        if leaving.any():
            kept = np.flatnonzero(~leaving)
            rows, tolerance, point, offset = rows[kept], tolerance[kept], point[kept], offset[kept]
            lower, upper, last_end, last_move = lower[kept], upper[kept], end[kept], move[kept]
            free, tube = free[kept], None if tube is None else tube[kept]


def _error_left(move: Floats, last_move: Floats | None, steps: int) -> Floats:
    """(B,) sizes of one of a round's steps, or of the whole next round if moves shrink fast enough."""
    size = root_mean_square(move)
    if last_move is None:
        return size / steps
    return size * np.minimum(size / (root_mean_square(last_move) + np.finfo(move.dtype).tiny), 1 / steps)


def _extrapolation(move: Floats, last_move: Floats) -> Floats:
    """(B, 1) multiples of the last round's move to add, by the secant rule on the last two moves."""
    slowing = last_move - move
    ratio = row_dot(move, slowing) / (row_dot(slowing, slowing) + np.finfo(move.dtype).tiny)
    return np.minimum(np.maximum(ratio, 0), MOST_EXTRAPOLATION)[:, None]
