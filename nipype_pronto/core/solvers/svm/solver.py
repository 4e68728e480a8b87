"""Solve batches of SVM and SVR problems: scale them, split them into chunks, and certify each row."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.machines.base import Gram, Solution
from nipype_pronto.core.solvers.svm import active_set, admm, least_squares, semismooth_newton, working_set
from nipype_pronto.core.solvers.svm.dual_problem import TOLERANCE, DualProblems
from nipype_pronto.core.solvers.svm.scaled_kernel import ScaledKernel, scaled_kernel
from nipype_pronto.errors import ConvergenceError

CHUNK_ENTRIES = 300_000
"""In smaller chunks each NumPy call is so short that threads mostly wait for the GIL."""
LEAST_CHUNK_ROWS = 256
SINGLE_TOLERANCE, DOUBLE_TOLERANCE = TOLERANCE / 300, TOLERANCE / 2000


def solve_dual(
    gram: Gram, targets: Floats, cost: Floats, weights: Floats | None = None, epsilon: Floats | None = None
) -> tuple[Floats, Floats]:
    """Dual coefficients, (B, n), and intercepts, (B,), of support vector machines on one kernel.

    Each row of `targets`, (B, n), minimises ½ aᵀKa - yᵀa + ε‖a‖₁ with Σa = 0 and |a| ≤ cost × weights.
    `cost` and `epsilon` are (B,). Without `epsilon` the targets are +1 and -1, and give each a its sign.
    """
    kernel = gram.cached("svm", lambda: scaled_kernel(gram.kernel, gram.scale or 1.0, gram.n_features))
    count, n = targets.shape
    origin = np.zeros(count) if epsilon is None else targets.mean(axis=1)
    unit = np.ones(count) if epsilon is None else target_units(targets)
    relative_cost = cost * kernel.scale / unit
    typical_cost = relative_cost if weights is None else relative_cost * weights.mean(axis=1)
    crowded = epsilon is None and kernel.rank < n
    base_penalty = admm.base_penalty_for(typical_cost, _class_balance(targets, weights) if crowded else 0.8)
    dual, intercept = np.empty((count, n)), np.empty(count)
    for level in sorted(set(base_penalty.tolist())):
        alike = np.flatnonzero(base_penalty == level)
        for rows in np.array_split(alike, -(-len(alike) // max(CHUNK_ENTRIES // n, LEAST_CHUNK_ROWS))):
            bound = relative_cost[rows, None] * (np.ones(n) if weights is None else weights[rows])
            if epsilon is None:
                labels = np.asarray(targets[rows], float)
                upper = bound * (labels > 0)
                problems = DualProblems(labels, upper - bound, upper, None)
            else:
                scores = (targets[rows] - origin[rows, None]) / unit[rows, None]
                problems = DualProblems(scores, -bound, bound, (epsilon[rows] / unit[rows])[:, None])
            solved, intercept[rows] = _solve(kernel, problems, level, typical_cost[rows])
            dual[rows] = solved * (unit[rows, None] / kernel.scale)
    return dual, origin + unit * intercept


def solve_path(
    gram: Gram,
    targets: Floats,
    costs: Iterable[Floats],
    weights: Floats | None = None,
    epsilon: Floats | None = None,
) -> Iterator[Solution]:
    """`solve_dual` for each of several rising costs. A row with no active bound is not solved again."""
    dual, intercept = np.empty(targets.shape), np.empty(len(targets))
    rows = np.arange(len(targets))
    for cost in costs:
        if rows.size:
            dual, intercept = dual.copy(), intercept.copy()
            own_weights = None if weights is None else weights[rows]
            own_epsilon = None if epsilon is None else epsilon[rows]
            solved, intercept[rows] = solve_dual(gram, targets[rows], cost[rows], own_weights, own_epsilon)
            dual[rows] = solved
            largest = np.abs(solved if own_weights is None else solved / own_weights).max(axis=1)
            rows = rows[largest > (1 - 1e-9) * cost[rows]]
        yield Solution(dual, intercept, {"cost": cost} | ({} if epsilon is None else {"epsilon": epsilon}))


def target_units(targets: Floats) -> Floats:
    """(B,): each row's SD, or 1 if it is constant."""
    return np.where(np.ptp(targets, axis=1) > 0, targets.std(axis=1, dtype=float), 1.0)


def _class_balance(labels: Floats, weights: Floats | None) -> Floats:
    """(B,): the total weight of the smaller class over that of the larger."""
    excess = np.abs(np.average(labels, axis=1, weights=weights))
    return (1 - excess) / (1 + excess)


def _solve(
    kernel: ScaledKernel, problems: DualProblems, base_penalty: float, cost: Floats
) -> tuple[Floats, Floats]:
    """Certify every row, on the kernel as it is or, where its rounding makes that non-convex, denoised."""
    dual: Floats = np.zeros_like(problems.upper)
    intercept: Floats = np.zeros(len(cost))
    certified = np.zeros(len(cost), bool)
    with suppress(np.linalg.LinAlgError):
        dual, intercept, certified = _try_each_method(kernel, problems, base_penalty, cost)
    if (rows := np.flatnonzero(~certified)).size:
        dual[rows], intercept[rows], certified[rows] = _try_each_method(
            kernel.denoised(), problems[rows], base_penalty, cost[rows]
        )
    if kernel.rounding_decides(dual):
        raise ConvergenceError(
            "The cost C is too high for these data: no model fits every sample, and rounding errors would "
            "decide the result. Lower --cost, or leave it out."
        )
    if not certified.all():
        raise ConvergenceError(
            "The support vector solver could not certify its solution. Try a --cost nearer the default."
        )
    return dual, intercept


def _try_each_method(
    kernel: ScaledKernel, problems: DualProblems, base_penalty: float, cost: Floats
) -> tuple[Floats, Floats, Bools]:
    """Least squares, then stages of ADMM, after which small systems finish what they can, then Newton."""
    dual, intercept, certified = least_squares.solve(kernel, problems, cost)
    state, converged = np.empty(dual.shape), np.zeros(len(cost), bool)
    finish = working_set.solve if working_set.suits(kernel) else active_set.solve
    for number, stage in enumerate(_stages(kernel)):
        # Double precision is for the rows that converged in single precision, but not closely enough.
        rows = np.flatnonzero(~certified & (converged == (stage.dtype is np.float64)))
        if not rows.size:
            continue
        state[rows], penalty, converged[rows] = admm.iterate(
            kernel, problems[rows], base_penalty, cost[rows], state[rows] if number else None, stage
        )
        if (slow := rows[~converged[rows]]).size:
            dual[slow], intercept[slow], certified[slow] = finish(
                kernel, problems[slow], state[slow], penalty
            )
        if (rows := rows[~certified[rows]]).size:
            some = problems[rows]
            dual[rows] = candidate = some.balance(some.shrink(state[rows], penalty))
            certified[rows], intercept[rows] = some.certify(candidate, kernel.times(candidate))
    if (rows := np.flatnonzero(~certified)).size:
        dual[rows], intercept[rows], certified[rows] = semismooth_newton.solve(
            kernel, problems[rows], dual[rows], base_penalty
        )
    return dual, intercept, certified


def _stages(kernel: ScaledKernel) -> list[admm.Stage]:
    """The stages of ADMM that suit a kernel."""
    if working_set.suits(kernel):
        # Where a whole class is on the margin ADMM can take a thousand steps, and Newton's method a few.
        return [admm.Stage(np.float32, SINGLE_TOLERANCE, steps, solves=0) for steps in working_set.ADMM_STEPS]
    n = len(kernel.kernel)
    # The more samples crowd the margin in each dimension, the longer ADMM takes to find the free ones.
    first = min(max(2 * n // kernel.rank, 48), 128)
    stages = [
        admm.Stage(np.float32, SINGLE_TOLERANCE, first, solves=1, steady_share=0.04),
        admm.Stage(np.float32, SINGLE_TOLERANCE, 96, solves=3),
        admm.Stage(np.float64, DOUBLE_TOLERANCE, 128, solves=3),
    ]
    # Large eigenvalues magnify what is left, and Newton's method on thousands of free samples is slow.
    if kernel.rank == n:
        stages.append(admm.Stage(np.float64, DOUBLE_TOLERANCE / 100, 0, solves=1))
    return stages
