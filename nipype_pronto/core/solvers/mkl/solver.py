"""Solve a batch of MKL problems, each to a certified duality gap."""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.machines.base import Solution
from nipype_pronto.core.solvers.mkl import admm, two_kernels
from nipype_pronto.core.solvers.mkl.interior_point import Iterate, StepRule, next_iterate, starting_point
from nipype_pronto.core.solvers.mkl.kernel_stack import apply_parts
from nipype_pronto.core.solvers.mkl.objective import (
    DualityGap,
    Loss,
    duality_gap,
    even_weight,
    kernel_weights,
)
from nipype_pronto.errors import ConvergenceError

# ADMM takes about six rounds where it suits. On average, each must divide the gap by this much.
ADMM_ROUNDS, LEAST_ADMM_GAIN = 20, 2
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
MOST_ROWS, MOST_ADMM_ROWS = 32, 64


def solve(parts: Floats, eigen: tuple[Floats, Floats], loss: Loss, l1_ratio: float, gap: float) -> Solution:
    """Fit (M, n, n) kernels, whose sum has eigenpairs `eigen`, to each row of `loss`, for a ratio above 0.

    Each row stops at a relative duality gap of `gap`. The gaps reached are in `chosen["duality_gap"]`.
    The methods are tried from the cheapest to the surest, each on the rows that the others left.
    """
    search = _Search(parts, eigen, loss, l1_ratio, gap)
    count, size, _ = parts.shape
    # A row that overflows is never certified.
    with np.errstate(all="ignore"):
        if (rows := two_kernels.solvable_rows(count, loss, l1_ratio)).size:
            search.solve_directly(rows)
        for rows in search.unfinished(row_bytes=4 * size**2 + 24 * size * count, most=MOST_ADMM_ROWS):
            search.run_admm(rows)
        for rule in STEP_RULES:
            for rows in search.unfinished(24 * (size**2 + size * count + count**2), MOST_ROWS):
                search.run_interior_point(rows, rule)
    if (search.gaps > max(gap, LOOSEST_GAP)).any():
        raise ConvergenceError(
            f"Multiple kernel learning got no closer to its optimum than {search.gaps.max():.2%}. "
            "Give a smaller --cost or a larger --ridge."
        )
    return search.best


class _Search:
    """The best model so far for each row of a loss, and the methods that improve on it."""

    def __init__(
        self, parts: Floats, eigen: tuple[Floats, Floats], loss: Loss, l1_ratio: float, gap: float
    ) -> None:
        self.parts, self.eigen, self.loss, self.l1_ratio, self.gap = parts, eigen, loss, l1_ratio, gap
        even = even_weight(len(parts), l1_ratio)
        self.even_eigen = even * eigen[0], eigen[1]
        self.best = _constant_models(loss, np.full(len(parts), even))
        self.gaps = self.best.chosen["duality_gap"]

    def unfinished(self, row_bytes: int, most: int) -> list[Ints]:
        """The rows whose gap is still too wide, in batches that fit in memory."""
        rows, at_once = np.flatnonzero(self.gaps > self.gap), int(np.clip(WORKING_BYTES / row_bytes, 1, most))
        return [rows[start : start + at_once] for start in range(0, len(rows), at_once)]

    def solve_directly(self, rows: Ints) -> None:
        """Keep the models from `two_kernels` that are certified."""
        loss = self.loss[rows]
        dual, intercept, weights = two_kernels.solve(self.parts, self.eigen, loss)
        bounds = duality_gap(loss, 1, dual[:, None], intercept, weights, apply_parts(self.parts, dual))
        self._keep(rows, self._is_tight(bounds), dual, intercept, weights, bounds)

    def run_admm(self, rows: Ints) -> None:
        """Keep the models that ADMM gets certified. A row is given up as soon as it is slow."""
        loss = self.loss[rows]
        state = admm.starting_state(loss, len(self.parts), *self.even_eigen)
        products, first = apply_parts(self.parts, state.dual), np.empty(len(self.gaps))
        for number in range(ADMM_ROUNDS):
            model = admm.Linearisation(self.parts, self.even_eigen, self.l1_ratio, state, products)
            state = model.solve(loss, self.gap)
            products, weights = (
                apply_parts(self.parts, state.dual),
                kernel_weights(state.shares, self.l1_ratio),
            )
            bounds = duality_gap(loss, self.l1_ratio, state.pieces, state.intercept, weights, products)
            self._keep(rows, done := self._is_tight(bounds), state.dual, state.intercept, weights, bounds)

            gaps = bounds.gap / bounds.penalty
            if number == 0:
                first[rows] = gaps
            going = ~done & np.isfinite(gaps) & (gaps <= first[rows] / LEAST_ADMM_GAIN**number)
            if not going.any():
                return
            if not going.all():
                rows, loss, state, products = rows[going], loss[going], state[going], products[going]

    def run_interior_point(self, rows: Ints, rule: StepRule) -> None:
        """Keep each row's iterate with the least gap."""
        loss = self.loss[rows]
        point = starting_point(loss, len(self.parts), *self.even_eigen)
        for _ in range(rule.steps):
            products, weights = apply_parts(self.parts, point.dual), _selected_weights(point, self.l1_ratio)
            bounds = duality_gap(loss, self.l1_ratio, point.pieces, point.intercept, weights, products)
            gaps, earlier = bounds.gap / bounds.objective, self.gaps[rows]
            self._keep(rows, gaps < earlier, point.dual, point.intercept, weights, bounds)

            stalled = (earlier <= self.gap) & (gaps > 0.8 * earlier)
            going = np.isfinite(gaps) & ~self._is_tight(bounds) & ~stalled
            if not going.any():
                return
            if not going.all():
                rows, loss, point, products = rows[going], loss[going], point[going], products[going]
            point = next_iterate(self.parts, loss, self.l1_ratio, point, products, rule)

    def _is_tight(self, bounds: DualityGap) -> Bools:
        return bounds.gap / np.maximum(bounds.penalty, LEAST_PENALTY * bounds.objective) <= self.gap

    def _keep(
        self, rows: Ints, which: Bools, dual: Floats, intercept: Floats, weights: Floats, bounds: DualityGap
    ) -> None:
        """Record the models of some of these rows."""
        assert self.best.kernel_weights is not None
        rows = rows[which]
        self.best.dual[rows], self.best.intercept[rows] = dual[which], intercept[which, 0]
        self.best.kernel_weights[rows], self.gaps[rows] = (
            weights[which],
            (bounds.gap / bounds.objective)[which],
        )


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
