"""Rounds of ADMM towards the saddle point of MKL, for a batch of problems, with no factorisation.

A round linearises the products K_m a around the present model, so its steps need not read the kernels. In
each step the shares θ climb their gradient, and the dual coefficients a take a step of ADMM (Boyd et al.
2011), in which the kernel of equal shares stands in for the weighted one. That is quick where the two are
alike, as for regions of many voxels. Elsewhere it may stall or diverge, which the duality gap shows.

Float32 serves only for the changes within a round, so it does not limit the accuracy.
"""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.solvers.linalg import matvec, root_mean_square, row_dot, select_rows
from nipype_pronto.core.solvers.mkl.kernel_stack import mix_parts
from nipype_pronto.core.solvers.mkl.objective import (
    Loss,
    balanced,
    kernel_weights,
    ridge_guess,
    weight_slopes,
)

STEPS_PER_ROUND = 20
POWER_ITERATIONS = 4
# The steps diverge if their length times the steepest curvature passes 4, and that curvature is an estimate.
STABLE_PRODUCT, LONGEST_STEP = 3.2, 0.7
# The share of the allowed gap that is spent on clearing the margin.
CLEARANCE = 0.5


@dataclass(frozen=True)
class State:
    """The variables of B problems between rounds."""

    pieces: Floats
    """(B, P, n) dual variables x, as in `Loss`."""
    intercept: Floats
    """(B, 1)."""
    shares: Floats
    """(B, M) shares θ."""
    rho: Floats
    """(B, 1): ADMM's penalty on a - Σ x."""
    steepest: Floats
    """(B, n): the last estimate of the direction of a that has the most curvature."""
    multipliers: Floats | None = None
    """(B, n) of a = Σ x. They tend to the decision values."""
    share_curvature: Floats | None = None
    """(B, M) rough second derivatives of the objective in each β."""

    __getitem__ = select_rows

    @property
    def dual(self) -> Floats:
        """(B, n) dual coefficients a."""
        return self.pieces.sum(axis=1)


def starting_state(loss: Loss, count: int, values: Floats, vectors: Floats) -> State:
    """Equal shares of `count` kernels, and a ridge solution on their kernel, given by its eigenpairs."""
    pieces = balanced(np.clip(ridge_guess(loss, values, vectors), loss.lower, loss.upper))
    dual = pieces.sum(axis=1)
    rho = (loss.gain.mean(axis=1).std(axis=1) / dual.std(axis=1))[:, None]
    # Any start with a part along every eigenvector suits the power iteration.
    steepest = np.tile(np.cos(np.arange(len(values)) ** 2), (len(dual), 1))
    return State(pieces, np.zeros_like(rho), np.full((len(dual), count), 1 / count), rho, steepest)


class Linearisation:
    """The KKT conditions near a state, with the lengths of the steps that solve them.

    `eigen` is that of the kernel with equal shares, and `products` are the state's (B, M, n) K_m a.
    """

    def __init__(
        self, parts: Floats, eigen: tuple[Floats, Floats], l1_ratio: float, state: State, products: Floats
    ) -> None:
        self.state, self.l1_ratio = state, l1_ratio
        self.weights = kernel_weights(state.shares, l1_ratio)
        self.fitted, self.squares = matvec(products.mT, self.weights), matvec(products, state.dual)
        self.kernel, self.products = mix_parts(parts, _single(self.weights)), _single(products)
        self.vectors, self.inverse_values = _single(eigen[1]), _single(1 / (eigen[0] + state.rho))

        known = state.share_curvature
        self.share_curvature = self._share_curvature() if known is None else known
        self.slopes = weight_slopes(state.shares, l1_ratio)
        bend = self.squares * (1 - l1_ratio) / (l1_ratio + (1 - l1_ratio) * state.shares)
        self.share_lengths = 1 / (self.slopes * (self.slopes * self.share_curvature + bend))
        curvature, self.steepest = self._steepest_curvature()
        self.dual_length = np.minimum(STABLE_PRODUCT / curvature, LONGEST_STEP)[:, None]

    def solve(self, loss: Loss, gap: float) -> State:
        """The state after a round of steps towards a model with this relative duality gap."""
        state, rho, start = self.state, self.state.rho, self.state.dual
        # A large cost magnifies the least violation of the margin, so the steps aim just beyond it.
        clearance = CLEARANCE * gap * row_dot(self.weights, self.squares) / 2 / np.abs(start).sum(axis=1)
        gain = loss.gain + clearance[:, None, None] * np.sign(loss.lower + loss.upper)
        shrinkage = 1 / (rho[:, None] + loss.ridge)

        dual, shares, excess = start, state.shares, np.zeros_like(start)
        multipliers = self.fitted if state.multipliers is None else state.multipliers
        for _ in range(STEPS_PER_ROUND):
            change = _single(dual - start)
            shares = self._climb(shares, self.squares / 2 + matvec(self.products, change))
            reweighting = _single(kernel_weights(shares, self.l1_ratio) - self.weights)
            fitted = self.fitted + (matvec(self.kernel, change) + matvec(self.products.mT, reweighting))
            dual = dual - self.dual_length * self._precondition(fitted - multipliers + excess)
            pieces = ((rho * dual - multipliers)[:, None] + gain) * shrinkage
            pieces = np.minimum(np.maximum(pieces, loss.lower), loss.upper)
            excess = rho * (dual - pieces.sum(axis=1))
            multipliers = multipliers - excess
        intercept = (multipliers - fitted).mean(axis=1, keepdims=True)
        # The duality gap is a bound only if the shares sum to 1, which long steps can miss by rounding.
        shares = shares / shares.sum(axis=1, keepdims=True)
        return State(
            balanced(pieces), intercept, shares, rho, self.steepest, multipliers, self.share_curvature
        )

    def _climb(self, shares: Floats, gradient: Floats) -> Floats:
        """The shares after one step up a (B, M) gradient in β."""
        step = self.share_lengths * weight_slopes(shares, self.l1_ratio) * gradient
        return project_on_simplex(shares + step, self.share_lengths)

    def _precondition(self, gradient: Floats) -> Floats:
        """(K + rho I)⁻¹ times (B, n) gradients, for the kernel of equal shares, within Σ a = 0."""
        centred = _single(gradient - gradient.mean(axis=1, keepdims=True))
        step = (centred @ self.vectors * self.inverse_values) @ self.vectors.T
        return step - step.mean(axis=1, keepdims=True)

    def _share_curvature(self) -> Floats:
        """(B, M) values of dᵀ (K + rho I)⁻¹ d, where d is K_m a less its mean over the kernels."""
        scores = (self.products.reshape(-1, len(self.vectors)) @ self.vectors).reshape(self.products.shape)
        scores -= scores.mean(axis=1, keepdims=True)
        return matvec(np.square(scores, out=scores), self.inverse_values).astype(float)

    def _steepest_curvature(self) -> tuple[Floats, Floats]:
        """The (B,) curvatures that limit the step in a, with the shares' response, and their directions."""
        shares, direction = self.state.shares, self.state.steepest
        lengths = self.share_lengths * ((shares > 0) | (self._climb(shares, self.squares / 2) > 0))
        for _ in range(POWER_ITERATIONS):
            unit = _single(direction / root_mean_square(direction)[:, None])
            pulls = self.slopes * matvec(self.products, unit)
            pulls -= (row_dot(lengths, pulls) / lengths.sum(axis=1))[:, None]
            response = matvec(self.products.mT, _single(self.slopes * lengths * pulls))
            gradient = 2 * matvec(self.kernel, unit) + self.state.rho * unit + response
            direction = self._precondition(gradient)
        return row_dot(direction, gradient) / row_dot(unit, gradient), direction


def project_on_simplex(points: Floats, lengths: Floats) -> Floats:
    """The (B, M) shares, none below 0 and summing to 1, with the least Σ (shares - points)² / lengths."""
    order = np.arange(len(points))[:, None], np.argsort(-points / lengths, axis=1)
    levels = (points[order].cumsum(axis=1) - 1) / lengths[order].cumsum(axis=1)
    return np.maximum(points - levels.max(axis=1, keepdims=True) * lengths, 0)


def _single(values: Floats) -> Floats:
    return values.astype(np.float32)
