"""Solve a batch of MKL problems, each to a certified duality gap."""

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.machines.base import Solution
from nipype_pronto.core.solvers.mkl import two_kernels
from nipype_pronto.core.solvers.mkl.interior_point import Iterate, StepRule, next_iterate, starting_point
from nipype_pronto.core.solvers.mkl.kernel_stack import apply_parts
from nipype_pronto.core.solvers.mkl.objective import Loss, duality_gap, even_weight, kernel_weights
from nipype_pronto.errors import ConvergenceError

# The first takes about ten steps. The rare row that it leaves uncertified starts again with the second.
STEP_RULES = (
    StepRule(steps=50, fraction=0.99, least_centring=0, least_barrier=0),
    StepRule(steps=200, fraction=0.7, least_centring=0.2, least_barrier=0.03),
)
# A huge cost on classes that overlap magnifies the kernels' rounding until no tighter gap can be shown.
LOOSEST_GAP = 1e-3
# β acts through the penalty, so the gap is relative to that, or to this share of the objective if more.
LEAST_PENALTY = 1e-4
WORKING_BYTES = 200e6
MOST_ROWS = 32


def solve(parts: Floats, eigen: tuple[Floats, Floats], loss: Loss, l1_ratio: float, gap: float) -> Solution:
    """Fit (M, n, n) kernels, whose sum has eigenpairs `eigen`, to each row of `loss`, for a ratio above 0.

    Each row stops at a relative duality gap of `gap`. The gaps reached are in `chosen["duality_gap"]`.
    """
    count, size, _ = parts.shape
    even = even_weight(count, l1_ratio)
    best = _constant_models(loss, np.full(count, even))
    best_gaps = best.chosen["duality_gap"]

    @np.errstate(all="ignore")
    def improve(rows: Ints, loss: Loss, rule: StepRule) -> None:
        """Keep in these rows of `best` the iterate with the least gap. A row that overflows is dropped."""
        assert best.kernel_weights is not None
        point = starting_point(loss, count, even * eigen[0], eigen[1])
        for _ in range(rule.steps):
            products = apply_parts(parts, point.dual)
            weights = _selected_weights(point, l1_ratio)
            bounds = duality_gap(loss, l1_ratio, point.pieces, point.intercept, weights, products)
            gaps, earlier = bounds.gap / bounds.objective, best_gaps[rows]
            better = gaps < earlier
            best.dual[rows[better]] = point.dual[better]
            best.intercept[rows[better]] = point.intercept[better, 0]
            best.kernel_weights[rows[better]] = weights[better]
            best_gaps[rows[better]] = gaps[better]

            loose = gaps > gap * np.maximum(bounds.penalty / bounds.objective, LEAST_PENALTY)
            stalled = (earlier <= gap) & (gaps > 0.8 * earlier)
            going = loose & ~stalled
            if not going.any():
                return
            if not going.all():
                rows, loss, point, products = rows[going], loss[going], point[going], products[going]
            point = next_iterate(parts, loss, l1_ratio, point, products, rule)

    if (rows := two_kernels.solvable_rows(count, loss, l1_ratio)).size:
        assert best.kernel_weights is not None
        own = loss[rows]
        with np.errstate(all="ignore"):
            dual, intercept, weights = two_kernels.solve(parts, eigen, own)
            bounds = duality_gap(own, 1, dual[:, None], intercept[:, None], weights, apply_parts(parts, dual))
            gaps = bounds.gap / bounds.objective
            done = gaps <= gap * np.maximum(bounds.penalty / bounds.objective, LEAST_PENALTY)
        rows = rows[done]
        best.dual[rows], best.intercept[rows] = dual[done], intercept[done]
        best.kernel_weights[rows], best_gaps[rows] = weights[done], gaps[done]

    row_bytes = 24 * (size**2 + size * count + count**2)
    at_once = int(np.clip(WORKING_BYTES / row_bytes, 1, MOST_ROWS))
    for rule in STEP_RULES:
        waiting = np.flatnonzero(best_gaps > gap)
        for start in range(0, len(waiting), at_once):
            rows = waiting[start : start + at_once]
            improve(rows, loss[rows], rule)
    if (best_gaps > max(gap, LOOSEST_GAP)).any():
        raise ConvergenceError(
            f"Multiple kernel learning got no closer to its optimum than {best_gaps.max():.2%}. "
            "Give a smaller --cost or a larger --ridge."
        )
    return best


def _constant_models(loss: Loss, weights: Floats) -> Solution:
    """Models with only an intercept. They are optimal where they have no loss, as inside a wide tube."""
    total, _, size = loss.gain.shape
    middle = (loss.gain[:, 0].max(axis=1) + loss.gain[:, -1].min(axis=1)) / 2
    gaps = np.where(loss.total(middle[:, None]) == 0, 0, np.inf)
    return Solution(np.zeros((total, size)), middle, {"duality_gap": gaps}, np.tile(weights, (total, 1)))


def _selected_weights(point: Iterate, l1_ratio: float) -> Floats:
    """β, with exact zeros for the kernels that only the barrier keeps above 0."""
    weights = kernel_weights(point.shares, l1_ratio)
    relative = weights / weights.max(axis=1, keepdims=True)
    unused = (relative < 0.01) & (relative * point.level < point.split(point.multipliers)[2])
    kept = np.where(unused, 0, point.shares)
    return kernel_weights(kept / kept.sum(axis=1, keepdims=True), l1_ratio)
