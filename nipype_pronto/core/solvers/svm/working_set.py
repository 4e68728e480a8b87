"""Finishing rows of very many samples on the few that are near the margin, as libsvm's shrinking does.

The other coefficients stay where ADMM left them. The result is certified on all the samples.
"""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.solvers.linalg import root_mean_square
from nipype_pronto.core.solvers.svm import semismooth_newton
from nipype_pronto.core.solvers.svm.dual_problem import DualProblems
from nipype_pronto.core.solvers.svm.scaled_kernel import FactoredKernel, ScaledKernel

FEWEST_SAMPLES = 4000
"""With fewer, solving rows together on all the samples is quicker than solving each on its own set."""
ADMM_STEPS = (48, 72)
"""After the first, the samples that belong elsewhere are nearly always in the set. Other rows go on."""
MOST_ROUNDS = 3


def suits(kernel: ScaledKernel) -> bool:
    """Whether a working set is a small part of many samples."""
    return isinstance(kernel, FactoredKernel) and len(kernel.factor) >= max(FEWEST_SAMPLES, 4 * _size(kernel))


def solve(
    kernel: ScaledKernel, problems: DualProblems, state: Floats, penalty: Floats
) -> tuple[Floats, Floats, Bools]:
    """Coefficients, intercepts, and which rows are certified, from ADMM's states and penalties."""
    assert isinstance(kernel, FactoredKernel)
    duals, intercepts = problems.shrink(state, penalty), np.zeros(len(state))
    certified, chosen = np.zeros(len(state), bool), np.zeros(state.shape, bool)
    # Where no feature helps, a whole class can lie on the margin, and no small set holds it.
    rows = np.flatnonzero(np.count_nonzero(problems.free(duals), axis=1) < _size(kernel))
    state = state[rows]
    for _ in range(MOST_ROUNDS):
        if not rows.size:
            break
        some, dual = problems[rows], duals[rows]
        nearest = np.argpartition(_slack(some, state, penalty), _size(kernel), axis=1)[:, : _size(kernel)]
        chosen[rows[:, None], nearest] = True
        chosen[rows] |= some.shrink(state, penalty) != dual
        weights, biases = dual @ kernel.factor, np.empty((len(rows), 1))
        # The tolerance follows the spread of the decision values, which near the margin is 1 for any model.
        spreads = np.clip(root_mean_square(weights @ kernel.factor.T) / kernel.scale, 1e-3, 1)
        for index, row in enumerate(rows):
            samples = np.flatnonzero(chosen[row])
            reduced, start = _reduce(kernel, some[np.array([index])], dual[index], weights[index], samples)
            solved, biases[index], _ = semismooth_newton.solve(
                *reduced, start, penalty.mean(), 2 / spreads[index]
            )
            dual[index, samples] = solved[0, : len(samples)]
        duals[rows] = dual = some.balance(dual)
        fitted = kernel.times(dual)
        certified[rows], intercepts[rows] = some.certify(dual, fitted)
        state = dual + (some.targets - fitted - biases) / penalty
        rows, state = rows[~certified[rows]], state[~certified[rows]]
    return duals, intercepts, certified


def _size(kernel: ScaledKernel) -> int:
    """At most rank + 1 samples are on the margin in the end."""
    return 3 * kernel.rank + 100


def _slack(problems: DualProblems, state: Floats, penalty: Floats) -> Floats:
    """(B, n): how far each state must move to change its coefficient. It is negative for a free one."""
    if problems.epsilon is None:
        return np.maximum(problems.lower - state, state - problems.upper)
    beyond_tube = np.abs(state) - problems.epsilon / penalty
    return np.maximum(-beyond_tube, beyond_tube - problems.upper)


def _reduce(
    kernel: FactoredKernel, problem: DualProblems, dual: Floats, weights: Floats, samples: Ints
) -> tuple[tuple[FactoredKernel, DualProblems], Floats]:
    """One row's problem on some samples, and its (1, k + 2) start, given its w = `weights` = Fᵀ `dual`.

    Two more samples stand for all the others. Their bounds fix their coefficients at 1 and at what the others
    sum to less 1. The first is what the others add to w, and the second is 0.
    """
    own, factor = dual[samples], kernel.factor[samples]
    factor = np.vstack([factor, weights - own @ factor, np.zeros(len(weights))])
    fixed = [1, dual.sum() - own.sum() - 1]
    targets, lower, upper = (
        np.append(one[0, samples], fixed)[None] for one in (problem.targets, problem.lower, problem.upper)
    )
    reduced = DualProblems(targets, lower, upper, problem.epsilon)
    return (FactoredKernel(factor, kernel.scale), reduced), np.append(own, fixed)[None]
