"""ADMM on many rows at once: a step is one matrix product and a clip."""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.solvers.svm.problem import Problems, root_mean_square, row_products, shrink

RELAXATION = 1.5
STEPS_PER_ROUND = 4
LONGEST_LEAP = 3
LEAST_PATIENCE = 128


def stiffness_for(cost: Floats) -> Floats:
    """The penalty that a bound of `cost` adds. It is a power of 2, so that similar rows share one."""
    return np.exp2(np.round(np.log2(np.clip(np.minimum(0.7 / cost, 3.5 / cost**0.25), 1e-6, 32))))


def iterate(
    problems: Problems, penalty: Floats, step: Floats, state: Floats | None, goal: Floats
) -> tuple[Floats, Bools]:
    """Advance each row until a step changes its gradient by less than `goal`, (B,), or Newton is cheaper.

    `step` is from `step_matrix`, and sets the precision. A row's state, (n,), is its coefficients plus
    its gradient over `penalty`, so `problems.shrink` gives the coefficients. Returns the states, and which
    rows came to rest. No row's course depends on another's.
    """
    kind = step.dtype
    n = len(step)
    lower, upper = problems.lower.astype(kind), problems.upper.astype(kind)
    tube = None if problems.epsilon is None else (problems.epsilon / penalty).astype(kind)
    penalty = penalty.astype(kind)
    pull = problems.targets.astype(kind) / penalty
    pull = pull @ step + RELAXATION / 2 * pull
    point = pull / RELAXATION if state is None else state.astype(kind)
    goal = np.maximum(goal, 4 * np.finfo(kind).eps * root_mean_square(point * penalty))
    states, rested = np.empty(point.shape), np.zeros(len(point), bool)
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
            point += pull
            point += np.multiply(before, 1 - RELAXATION / 2, out=reflected)
        steps += STEPS_PER_ROUND
        leaving = resting = root_mean_square((point - before) * penalty) <= goal
        if steps >= LEAST_PATIENCE and steps % 32 == 0:
            dual = shrink(point, lower, upper, tube)
            free = np.count_nonzero((dual > lower) & (dual < upper) & (dual != 0), axis=1)
            leaving = resting | (steps >= LEAST_PATIENCE + 3 * free**3 // n**2)
        states[rows[leaving]], rested[rows[resting]] = point[leaving], True
        if leaving.all():
            return states, rested
        end, move = point, (point - start) * penalty
        if last_end is not None and last_move is not None:
            point = end + _leap(move, last_move) * (end - last_end)
        last_end, last_move = end, move
        if leaving.any():
            kept = np.flatnonzero(~leaving)
            rows, goal, point, pull = rows[kept], goal[kept], point[kept], pull[kept]
            lower, upper, last_end, last_move = lower[kept], upper[kept], end[kept], move[kept]
            tube = None if tube is None else tube[kept]


def step_matrix(operator: Floats, kind: type) -> Floats:
    """The linear part of a relaxed step, from the operator of `Kernel.splitting`."""
    step = np.multiply(operator, RELAXATION, dtype=kind)
    step[np.diag_indices_from(step)] -= RELAXATION / 2
    return step


def _leap(move: Floats, last_move: Floats) -> Floats:
    """(B, 1): how many more rounds' worth to travel, by the secant rule on the last two rounds' moves."""
    slowing = last_move - move
    ratio = row_products(move, slowing) / (row_products(slowing, slowing) + np.finfo(move.dtype).tiny)
    return np.minimum(np.maximum(ratio, 0), LONGEST_LEAP)[:, None]
