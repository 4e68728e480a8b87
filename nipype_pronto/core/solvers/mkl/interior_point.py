"""One primal-dual interior-point step towards the saddle point of MKL, for a batch of problems.

With f = Σ β_m K_m a + b, the KKT conditions at the saddle point are

    gain - f - ridge x + (multiplier of x ≥ lower) - (multiplier of x ≤ upper) = 0     for each piece
    ½ β'(θ_m) aᵀ K_m a + (multiplier of θ_m ≥ 0) = level                               for each kernel
    Σ a = 0,   Σ θ = 1,   slack · multiplier = 0 for each bound

The last, complementarity, is relaxed to a barrier parameter that falls to 0, by the predictor-corrector
method of Mehrotra (1992).
"""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.solvers.linalg import diagonals, jittered_inverse_cholesky, matvec, select_rows
from nipype_pronto.core.solvers.mkl.kernel_stack import mix_parts
from nipype_pronto.core.solvers.mkl.objective import (
    Loss,
    balanced,
    duality_gap,
    kernel_weights,
    ridge_guess,
    weight_slopes,
)

# The barrier's sum is kept above this share of the gap that is due to the kernel weights.
LEAST_KERNEL_BARRIER = 0.05


@dataclass(frozen=True)
class StepRule:
    """Limits on the steps. The KKT conditions are not linear, so long steps can circle the solution."""

    steps: int
    """The most to take."""
    fraction: float
    """Of the way to the nearest bound."""
    least_centring: float
    """The least share of the barrier that a step keeps."""
    least_barrier: float
    """The barrier is not lowered while its sum over all bounds is below this share of the duality gap."""


@dataclass(frozen=True)
class Iterate:
    """The primal and dual variables of B problems, or a direction in which to move them."""

    pieces: Floats
    """(B, P, n) dual variables x, as in `Loss`."""
    intercept: Floats
    """(B, 1)."""
    level: Floats
    """(B, 1) multipliers of Σ θ = 1."""
    slacks: Floats
    """(B, 2 P n + M): how far the pieces are from their lower and their upper bounds, then the shares θ."""
    multipliers: Floats
    """The Lagrange multiplier of each slack."""

    __getitem__ = select_rows

    @property
    def dual(self) -> Floats:
        """(B, n) dual coefficients a."""
        return self.pieces.sum(axis=1)

    @property
    def shares(self) -> Floats:
        """(B, M) shares θ."""
        return self.split(self.slacks)[2]

    def split(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Values laid out like `slacks`, as those of lower bounds, of upper bounds and of shares."""
        size, shape = self.pieces[0].size, self.pieces.shape
        return (
            values[:, :size].reshape(shape),
            values[:, size : 2 * size].reshape(shape),
            values[:, 2 * size :],
        )

    def moved(self, direction: "Iterate", length: Floats) -> "Iterate":
        """The point at (B, 1) lengths along a direction."""
        return Iterate(
            self.pieces + length[:, None] * direction.pieces,
            self.intercept + length * direction.intercept,
            self.level + length * direction.level,
            self.slacks + length * direction.slacks,
            self.multipliers + length * direction.multipliers,
        )

    def step_length(self, direction: "Iterate", fraction: float = 1) -> Floats:
        """(B, 1) step lengths, at most 1, that go this fraction of the way to the nearest bound."""
        rates = np.minimum(direction.slacks / self.slacks, direction.multipliers / self.multipliers)
        return 1 / np.maximum(-rates.min(axis=1, keepdims=True) / fraction, 1)

    @property
    def barrier(self) -> Floats:
        """(B, 1) means of slack · multiplier."""
        return (self.slacks * self.multipliers).mean(axis=1, keepdims=True)


def _join(lower: Floats, upper: Floats, shares: Floats) -> Floats:
    return np.hstack([lower.reshape(len(shares), -1), upper.reshape(len(shares), -1), shares])


def starting_point(loss: Loss, count: int, values: Floats, vectors: Floats) -> Iterate:
    """Equal shares, and feasible pieces near a ridge solution on their kernel, given by its eigenpairs.

    Pieces that start much smaller than they end take many short steps, which this start avoids.
    """
    guess = ridge_guess(loss, values, vectors)
    unit, width = loss.gain.mean(axis=1).std(axis=1)[:, None, None], loss.upper - loss.lower
    inset = np.minimum(0.3 * guess.std(axis=2, keepdims=True), width / 2)
    pieces = balanced(np.clip(guess, loss.lower + inset, loss.upper - inset))
    slacks = _join(pieces - loss.lower, loss.upper - pieces, np.full((len(pieces), count), 1 / count))
    barrier = (unit * inset).mean(axis=(1, 2))[:, None] / 2
    level = barrier * max(count, len(values))
    multipliers = barrier / slacks
    multipliers[:, -count:] = level
    return Iterate(pieces, np.zeros_like(level), level, slacks, multipliers)


class NewtonSystem:
    """The KKT conditions, linearised at a point and factorised. `products` are its (B, M, n) K_m a."""

    def __init__(self, parts: Floats, loss: Loss, l1_ratio: float, point: Iterate, products: Floats) -> None:
        self.point = point
        dual, weights = point.dual, kernel_weights(point.shares, l1_ratio)
        squares = np.maximum(matvec(products, dual), 0)
        divisor = l1_ratio + (1 - l1_ratio) * point.shares
        slopes = weight_slopes(point.shares, l1_ratio)
        decisions = matvec(products.mT, weights) + point.intercept
        self.piece_residuals = loss.gain - decisions[:, None] - loss.ridge * point.pieces
        self.share_residuals = slopes * squares / 2 - point.level

        lower, upper, share_curvature = point.split(point.multipliers / point.slacks)
        self.inverse_curvature = 1 / (loss.ridge + lower + upper)
        self.curvature = 1 / self.inverse_curvature.sum(axis=1)
        kernel = mix_parts(parts, weights)
        # Centred kernels are singular along a constant, on which Σ a = 0 lets any weight be put.
        self.constant = diagonals(kernel).mean(axis=1, keepdims=True) / dual.shape[1]
        kernel += self.constant[:, :, None]
        diagonals(kernel)[:] += self.curvature
        self.sample_factor = jittered_inverse_cholesky(kernel)

        # Eliminating the samples leaves a system in the shares and the intercept.
        coupling = np.concatenate([slopes[:, :, None] * products, np.ones_like(products[:, :1])], axis=1)
        self.coupling = coupling @ self.sample_factor.mT
        reduced = self.coupling @ self.coupling.mT
        diagonals(reduced)[:, :-1] += share_curvature + slopes * squares * (1 - l1_ratio) / divisor
        self.share_factor = jittered_inverse_cholesky(reduced)
        self.level_coupling = self.share_factor[:, :, :-1].sum(axis=2)

    def direction(self, complementarity: Floats) -> Iterate:
        """The Newton direction towards slack · multiplier = `complementarity`."""
        point = self.point
        lower, upper, shares = point.split(complementarity / point.slacks)
        residuals = self.piece_residuals + lower - upper
        residual = (residuals * self.inverse_curvature).sum(axis=1) * self.curvature
        imbalance = point.dual.sum(axis=1, keepdims=True)
        whitened = matvec(self.sample_factor, residual - self.constant * imbalance)
        right = matvec(self.coupling, whitened) + np.hstack([self.share_residuals + shares, imbalance])
        right = matvec(self.share_factor, right)
        level = (right * self.level_coupling).sum(axis=1, keepdims=True)
        level /= (self.level_coupling**2).sum(axis=1, keepdims=True)
        outer = matvec(self.share_factor.mT, right - level * self.level_coupling)
        dual = matvec(self.sample_factor.mT, whitened - matvec(self.coupling.mT, outer))
        pieces = (residuals - residual[:, None]) * self.inverse_curvature
        pieces += ((dual - pieces.sum(axis=1)) * self.curvature)[:, None] * self.inverse_curvature
        slacks = _join(pieces, -pieces, outer[:, :-1])
        multipliers = (complementarity - point.multipliers * slacks) / point.slacks - point.multipliers
        return Iterate(pieces, outer[:, -1:], level, slacks, multipliers)


def next_iterate(
    parts: Floats, loss: Loss, l1_ratio: float, point: Iterate, products: Floats, rule: StepRule
) -> Iterate:
    """Take one predictor-corrector step from `point`, whose (B, M, n) K_m a are `products`."""
    system = NewtonSystem(parts, loss, l1_ratio, point, products)
    predictor = system.direction(np.zeros_like(point.slacks))
    step_length, barrier = point.step_length(predictor), point.barrier
    centring = np.clip((point.moved(predictor, step_length).barrier / barrier) ** 3, rule.least_centring, 1)

    # If the barrier falls faster than the duality gap, the iterate sticks at its bounds.
    weights = kernel_weights(point.shares, l1_ratio)
    bounds = duality_gap(loss, l1_ratio, point.pieces, point.intercept, weights, products)
    whole = barrier * point.slacks.shape[1]
    centring = np.maximum(centring, np.minimum(rule.least_barrier * bounds.gap[:, None] / whole, 1))
    centring = np.maximum(centring, LEAST_KERNEL_BARRIER * bounds.kernel_gap[:, None] / whole)

    # The corrector assumes a full step to no barrier. A cautious rule drops it when it only recentres.
    damping = step_length * np.maximum(1 - centring, 0) ** 2 if rule.least_barrier else np.sqrt(step_length)
    step = system.direction(centring * barrier - damping * predictor.slacks * predictor.multipliers)
    return point.moved(step, point.step_length(step, rule.fraction))
