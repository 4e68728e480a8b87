"""Finishing rows whose free coefficients ADMM has nearly found: the primal-dual active set method.

Given which coefficients are free, the solution is that of one small linear system. It shows which to bound
and which to free next (Hintermüller, Ito and Kunisch 2002). From a poor start this diverges, and is given up.
"""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.solvers.svm.dual_problem import DualProblems
from nipype_pronto.core.solvers.svm.scaled_kernel import ScaledKernel

MOST_ITERATIONS = 10
DAMPING = 1e-6
"""Keeps the system regular where samples are duplicates, and adds far less error than is certified."""


def solve(
    kernel: ScaledKernel, problems: DualProblems, state: Floats, penalty: Floats
) -> tuple[Floats, Floats, Bools]:
    """Coefficients, intercepts, and which rows are certified, from ADMM's states and penalties."""
    duals, intercepts = np.zeros(state.shape), np.zeros(len(state))
    certified, rows = np.zeros(len(state), bool), np.arange(len(state))
    dual = problems.shrink(state, penalty)
    free = problems.free(dual)
    changes, hopeful = np.full(len(state), np.inf), np.ones(len(state), bool)
    for _ in range(MOST_ITERATIONS):
        # More samples than the rank allows cannot all be put on the margin.
        counts = np.count_nonzero(free, axis=1)
        hopeful &= (counts > 0) & (counts <= kernel.rank + 1)
        if not hopeful.any():
            break
        if not hopeful.all():
            problems, rows, changes = problems[hopeful], rows[hopeful], changes[hopeful]
            dual, free = dual[hopeful], free[hopeful]
        residual = problems.residuals(dual, kernel.times(dual))
        excess = -dual.sum(axis=1, keepdims=True)
        change, bias = kernel.solve_free(free, np.full((len(rows), 1), DAMPING), residual, excess)
        dual += change
        fitted = kernel.times(dual)
        passed = ((dual >= problems.lower) & (dual <= problems.upper)).all(axis=1)
        # A lone free coefficient may be at a bound but for rounding, which only `balance` allows for.
        passed &= np.count_nonzero(free, axis=1) > 1
        if (inside := np.flatnonzero(passed)).size:
            passed[inside], intercepts[rows[inside]] = problems[inside].certify(dual[inside], fitted[inside])
            duals[rows[passed]], certified[rows[passed]] = dual[passed], True
        dual = problems.shrink(dual + (problems.targets - fitted - bias) / penalty, penalty)
        was_free, free = free, problems.free(dual)
        last_changes, changes = changes, np.count_nonzero(free != was_free, axis=1)
        hopeful = ~passed & (changes < 2 * last_changes)
    return duals, intercepts, certified
