"""The alternating direction method of multipliers (ADMM; Boyd et al. 2011), on many rows at once.

A step is one matrix product and a projection. Steps are over-relaxed, and extrapolated after each round.
"""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.solvers.linalg import root_mean_square, row_dot
from nipype_pronto.core.solvers.svm.dual_problem import DualProblems, shrink
from nipype_pronto.core.solvers.svm.scaled_kernel import ScaledKernel

RELAXATION = 1.5
STEPS_PER_ROUND = 4
MOST_EXTRAPOLATION = 3
STEPS_PER_COUNT = 8


@dataclass(frozen=True)
class Stage:
    """How long to iterate, and how precisely."""

    dtype: type[np.floating]
    tolerance: float
    """The change in a row's gradient per step at which it has converged, for a relative cost of 1 or more."""
    least_steps: int
    """Before a row that has not converged is left to a method that solves for its free coefficients."""
    solves: int
    """It is given further steps, for about the time that so many of those solves would take."""


def base_penalty_for(cost: Floats) -> Floats:
    """(B,) parts of ADMM's penalty ρ that depend on C. They are powers of 2, so that rows share them."""
    return np.exp2(np.round(np.log2(np.clip(np.minimum(0.7 / cost, 3.5 / cost**0.25), 1e-6, 32))))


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
            point = reflect(reflected)
            point += offset
            point -= before
            point *= RELAXATION / 2
            point += before
        steps += STEPS_PER_ROUND
        leaving = settled = root_mean_square((point - before) * penalty) <= tolerance
        if steps >= stage.least_steps and steps % STEPS_PER_COUNT == 0:
            dual = shrink(point, lower, upper, tube)
            free = np.count_nonzero((dual > lower) & (dual < upper) & (dual != 0), axis=1)
            further = stage.solves * kernel.solving_cost(free) // kernel.product_cost
            leaving = settled | (steps >= stage.least_steps + further)
        states[rows[leaving]], converged[rows[settled]] = point[leaving], True
        if leaving.all():
            return states, penalties, converged
        end, move = point, (point - start) * penalty
        if last_end is not None and last_move is not None:
            point = end + _extrapolation(move, last_move) * (end - last_end)
        last_end, last_move = end, move
        if leaving.any():
            kept = np.flatnonzero(~leaving)
            rows, tolerance, point, offset = rows[kept], tolerance[kept], point[kept], offset[kept]
            lower, upper, last_end, last_move = lower[kept], upper[kept], end[kept], move[kept]
            tube = None if tube is None else tube[kept]


def _extrapolation(move: Floats, last_move: Floats) -> Floats:
    """(B, 1) multiples of the last round's move to add, by the secant rule on the last two moves."""
    slowing = last_move - move
    ratio = row_dot(move, slowing) / (row_dot(slowing, slowing) + np.finfo(move.dtype).tiny)
    return np.minimum(np.maximum(ratio, 0), MOST_EXTRAPOLATION)[:, None]
