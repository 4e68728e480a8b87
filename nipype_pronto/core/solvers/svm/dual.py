"""The solver's entry: units, batching, and the order in which the methods are tried."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.machines.base import Gram
from nipype_pronto.core.solvers.svm import admm, newton
from nipype_pronto.core.solvers.svm.kernel import NOISE, Kernel
from nipype_pronto.core.solvers.svm.problem import TOLERANCE, Problems, root_mean_square
from nipype_pronto.errors import ConvergenceError

CHUNK_ENTRIES = 1 << 16
LEAST_CHUNK_ROWS = 256
GOALS = {np.float32: TOLERANCE / 100, np.float64: TOLERANCE / 2000}
"""ADMM's passes: the precision, and the change per step at which a row is put up for certification."""
MOST_NOISE = 0.1
"""The share of the margin, or of the target's SD, that the kernel's rounding may add to a decision value."""


def solve_dual(
    gram: Gram, targets: Floats, cost: Floats, weights: Floats | None = None, epsilon: Floats | None = None
) -> tuple[Floats, Floats]:
    """Dual coefficients, (B, n), and intercepts, (B,), of support vector machines on one kernel.

    Each row of `targets`, (B, n), minimises ½ aᵀKa - yᵀa + ε‖a‖₁ with Σa = 0 and |a| ≤ cost × weights.
    `cost` and `epsilon` are (B,). Without `epsilon` the targets are +1 and -1, and give each a its sign.
    """
    if Kernel not in gram.cache:
        gram.cache[Kernel] = Kernel(np.ascontiguousarray(gram.matrix), gram.scale or 1.0)
    kernel: Kernel = gram.cache[Kernel]  # type: ignore[assignment]
    count, n = targets.shape
    origin = np.zeros(count) if epsilon is None else targets.mean(axis=1)
    unit = np.ones(count) if epsilon is None else target_units(targets)
    relative_cost = cost * kernel.scale / unit
    typical_cost = relative_cost if weights is None else relative_cost * weights.mean(axis=1)
    stiffness = admm.stiffness_for(typical_cost)
    dual, intercept = np.empty((count, n)), np.empty(count)
    for level in sorted(set(stiffness.tolist())):
        alike = np.flatnonzero(stiffness == level)
        for rows in np.array_split(alike, -(-len(alike) // max(CHUNK_ENTRIES // n, LEAST_CHUNK_ROWS))):
            bound = relative_cost[rows, None] * (np.ones(n) if weights is None else weights[rows])
            if epsilon is None:
                labels = np.asarray(targets[rows], float)
                upper = bound * (labels > 0)
                problems = Problems(labels, upper - bound, upper, None)
            else:
                scores = (targets[rows] - origin[rows, None]) / unit[rows, None]
                problems = Problems(scores, -bound, bound, (epsilon[rows] / unit[rows])[:, None])
            solved, intercept[rows] = _solve(kernel, problems, level, typical_cost[rows])
            dual[rows] = solved * (unit[rows, None] / kernel.scale)
    return dual, origin + unit * intercept


def solve_path(
    gram: Gram,
    targets: Floats,
    costs: Iterable[Floats],
    weights: Floats | None = None,
    epsilon: Floats | None = None,
) -> Iterator[tuple[Floats, Floats]]:
    """`solve_dual` for each of several rising costs. A row that no bound holds back is not solved again."""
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
        yield dual, intercept


def target_units(targets: Floats) -> Floats:
    """(B,): each row's SD, or 1 if it is constant."""
    return np.where(np.ptp(targets, axis=1) > 0, targets.std(axis=1, dtype=float), 1.0)


def _solve(kernel: Kernel, problems: Problems, stiffness: float, cost: Floats) -> tuple[Floats, Floats]:
    """Certify every row, on the kernel as it is or, where its rounding makes that non-convex, denoised."""
    dual: Floats = np.zeros_like(problems.upper)
    intercept: Floats = np.zeros(len(cost))
    certified = np.zeros(len(cost), bool)
    with suppress(np.linalg.LinAlgError):
        dual, intercept, certified = _attempt(kernel, problems, stiffness, cost)
    if (rows := np.flatnonzero(~certified)).size:
        dual[rows], intercept[rows], certified[rows] = _attempt(
            kernel.denoised(), problems[rows], stiffness, cost[rows]
        )
    large = dual[NOISE * np.sqrt(dual.shape[1]) * root_mean_square(dual) > MOST_NOISE / 10]
    if (
        large.size
        and root_mean_square(kernel.times(large) - kernel.denoised().times(large)).max() > MOST_NOISE
    ):
        raise ConvergenceError(
            "The cost C is too high for these data: no model fits every sample, and rounding errors would "
            "decide the result. Lower --cost, or leave it out."
        )
    if not certified.all():
        raise ConvergenceError(
            "The support vector solver could not certify its solution. Try a --cost nearer the default."
        )
    return dual, intercept


def _attempt(
    kernel: Kernel, problems: Problems, stiffness: float, cost: Floats
) -> tuple[Floats, Floats, Bools]:
    """ADMM in float32, then in float64 for rows that were close, then Newton for all that are left."""
    penalty, operator = kernel.splitting(stiffness)
    dual, intercept = np.empty(problems.targets.shape), np.empty(len(cost))
    certified = np.zeros(len(cost), bool)
    rows, some, state = np.arange(len(cost)), problems, None
    for kind, goal in GOALS.items():
        step = admm.step_matrix(operator, kind)
        state, rested = admm.iterate(some, penalty, step, state, goal * np.minimum(cost[rows], 1))
        dual[rows] = candidate = some.balance(some.shrink(state, penalty))
        certified[rows], intercept[rows] = some.certify(candidate, kernel.times(candidate))
        close = rested & ~certified[rows]
        if not close.any():
            break
        rows, some, state = rows[close], some[close], state[close]
    if (rows := np.flatnonzero(~certified)).size:
        dual[rows], intercept[rows], certified[rows] = newton.finish(
            kernel, problems[rows], dual[rows], stiffness
        )
    return dual, intercept, certified
