"""Solving rows in which nearly every sample is on the margin, as under shuffled labels of whole images.

With all of them on it, the SVM is the least-squares fit to the labels, as in Gaonkar's formula, and takes one
product. The few coefficients that it puts out of bounds are then held at their bounds, by the primal-dual
active set method. So this is `active_set` the other way round: its systems are in the samples that are held.
"""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.solvers.linalg import diagonals
from nipype_pronto.core.solvers.svm.dual_problem import DualProblems, shrink
from nipype_pronto.core.solvers.svm.scaled_kernel import FullKernel, ScaledKernel, stacks

MOST_SAMPLES = 2500
"""With more, too many are off the margin, and the inverse would be computed in vain."""
LEAST_COST = 8
"""The relative cost below which many coefficients reach it."""
MOST_HELD = 0.06
"""The share of the samples beyond which ADMM is quicker."""
MOST_ITERATIONS = 8


def solve(kernel: ScaledKernel, problems: DualProblems, cost: Floats) -> tuple[Floats, Floats, Bools]:
    """Coefficients, intercepts, and which rows are certified, given their (B,) relative costs."""
    duals, intercepts = np.zeros(problems.targets.shape), np.zeros(len(cost))
    certified, n = np.zeros(len(cost), bool), len(kernel.kernel)
    if not isinstance(kernel, FullKernel) or not kernel.rank == n <= MOST_SAMPLES:
        return duals, intercepts, certified
    if problems.epsilon is not None or cost.max() < LEAST_COST or (inverse := kernel.interpolation()) is None:
        return duals, intercepts, certified
    # A few of the samples show whether the whole product is worth making.
    sampled = slice(None, None, max(n // 100, 1))
    trial = problems.targets @ np.ascontiguousarray(inverse[:, sampled])
    beyond = (trial < problems.lower[:, sampled]) | (trial > problems.upper[:, sampled])
    rows = np.flatnonzero((beyond.mean(axis=1) <= MOST_HELD) & (cost >= LEAST_COST))
    some = problems[rows]
    duals[rows] = dual = _hold_within_bounds(inverse, some)
    certified[rows], intercepts[rows] = some.certify(dual, kernel.times(dual))
    return duals, intercepts, certified


def _hold_within_bounds(inverse: Floats, problems: DualProblems) -> Floats:
    """(B, n) coefficients within their bounds, which are optimal where the held samples stopped changing."""
    unbounded, lower, upper = problems.targets @ inverse, problems.lower, problems.upper
    # What each coefficient would be if it alone were let go.
    released = unbounded.copy()
    held = np.zeros(released.shape, bool)
    for _ in range(MOST_ITERATIONS):
        was_held, held = held, (released < lower) | (released > upper)
        if not (changed := (held != was_held).any(axis=1)).any():
            break
        for rows, samples in stacks(held & changed[:, None]):
            own = rows[:, None], samples
            excess = shrink(released[own], lower[own], upper[own], None) - unbounded[own]
            # The Lagrange multipliers of the bounds are added to the held samples' targets.
            block = inverse[samples[:, :, None], samples[:, None, :]]
            multipliers = np.linalg.solve(block, excess[:, :, None]).mT
            released[rows] = unbounded[rows] + (multipliers @ inverse[samples])[:, 0]
            released[own] -= multipliers[:, 0] * diagonals(block)
    return shrink(released, lower, upper, None)
