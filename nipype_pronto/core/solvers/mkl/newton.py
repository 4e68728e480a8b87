"""One primal-dual interior-point step towards the saddle point of MKL, for a batch of problems.

With f = Σ β_m K_m a + b, the conditions at the saddle point are

    gain - f - ridge x + (price of the lower bound) - (price of the upper bound) = 0     for each piece
    ½ β'(θ_m) aᵀ K_m a + (price of θ_m ≥ 0) = level                                      for each kernel
    Σ a = 0,   Σ θ = 1,   slack · price = 0 for each bound

The last is relaxed to a common value that falls to 0, by Mehrotra's predictor and corrector.
"""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.solvers.mkl.algebra import diagonals, mix_parts, times, whiteners
from nipype_pronto.core.solvers.mkl.problem import Batch, Loss, certify, kernel_weights

# At any pace, the barrier's sum is kept above this share of the gap that is due to the kernel weights.
KERNEL_PATIENCE = 0.05


@dataclass(frozen=True)
class Pace:
    """How boldly to step. The conditions are not linear, so bold steps can circle the solution."""

    steps: int
    """The most to take."""
    fraction: float
    """Of the way to the nearest bound."""
    least_centring: float
    """The least share of the barrier that a step keeps."""
    patience: float
    """The barrier waits while its sum over all bounds is below this share of the duality gap."""


@dataclass(frozen=True)
class Point(Batch):
    """An iterate, or a direction from one."""

    pieces: Floats
    """(B, P, n)."""
    intercept: Floats
    """(B, 1)."""
    level: Floats
    """(B, 1)."""
    slacks: Floats
    """(B, 2 P n + M): how far the pieces are from their lower and their upper bounds, then the shares θ."""
    prices: Floats
    """The multiplier of each slack."""

    @property
    def dual(self) -> Floats:
        """(B, n)."""
        return self.pieces.sum(axis=1)

    @property
    def shares(self) -> Floats:
        """(B, M)."""
        return self.split(self.slacks)[2]

    def split(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Values laid out like `slacks`, as those of lower bounds, of upper bounds and of shares."""
        size, shape = self.pieces[0].size, self.pieces.shape
        return (
            values[:, :size].reshape(shape),
            values[:, size : 2 * size].reshape(shape),
            values[:, 2 * size :],
        )

    def moved(self, direction: "Point", length: Floats) -> "Point":
        """The point at (B, 1) lengths along a direction."""
        return Point(
            self.pieces + length[:, None] * direction.pieces,
            self.intercept + length * direction.intercept,
            self.level + length * direction.level,
            self.slacks + length * direction.slacks,
            self.prices + length * direction.prices,
        )

    def reach(self, direction: "Point", fraction: float = 1) -> Floats:
        """(B, 1) step lengths, at most 1, that go this fraction of the way to the nearest bound."""
        rates = np.minimum(direction.slacks / self.slacks, direction.prices / self.prices)
        return 1 / np.maximum(-rates.min(axis=1, keepdims=True) / fraction, 1)

    @property
    def barrier(self) -> Floats:
        """(B, 1) means of slack · price."""
        return (self.slacks * self.prices).mean(axis=1, keepdims=True)


def _join(lower: Floats, upper: Floats, shares: Floats) -> Floats:
    return np.hstack([lower.reshape(len(shares), -1), upper.reshape(len(shares), -1), shares])


def starting_point(loss: Loss, count: int, values: Floats, vectors: Floats) -> Point:
    """Equal shares, and feasible pieces near a ridge solution on their kernel, given by its eigenpairs.

    Pieces that start much smaller than they end take many short steps, and the ridge solution foresees that.
    """
    targets = loss.gain.mean(axis=1)
    targets = targets - targets.mean(axis=1, keepdims=True)
    unit, width = targets.std(axis=1)[:, None, None], loss.upper - loss.lower
    ridge = (loss.ridge + unit / width).mean(axis=(1, 2))[:, None]
    guess = (targets @ vectors / (values + ridge) @ vectors.T)[:, None]
    inset = np.minimum(0.3 * guess.std(axis=2, keepdims=True), width / 2)
    pieces = np.clip(guess, loss.lower + inset, loss.upper - inset)
    above, below = (np.maximum(side * pieces, 0).sum(axis=(1, 2), keepdims=True) for side in (1, -1))
    pieces *= np.minimum(above, below) / np.where(pieces > 0, above, below)
    slacks = _join(pieces - loss.lower, loss.upper - pieces, np.full((len(pieces), count), 1 / count))
    barrier = (unit * inset).mean(axis=(1, 2))[:, None] / 2
    level = barrier * max(count, len(values))
    prices = barrier / slacks
    prices[:, -count:] = level
    return Point(pieces, np.zeros_like(level), level, slacks, prices)


class Linearisation:
    """The conditions, linearised at a point and factorised. `products` are its (B, M, n) K_m a."""

    def __init__(self, parts: Floats, loss: Loss, l1_ratio: float, point: Point, products: Floats) -> None:
        self.point = point
        dual, weights = point.dual, kernel_weights(point.shares, l1_ratio)
        squares = np.maximum(times(products, dual), 0)
        divisor = l1_ratio + (1 - l1_ratio) * point.shares
        slopes = l1_ratio / divisor**2
        decisions = times(products.mT, weights) + point.intercept
        self.piece_errors = loss.gain - decisions[:, None] - loss.ridge * point.pieces
        self.share_errors = slopes * squares / 2 - point.level

        lower, upper, share_stiffness = point.split(point.prices / point.slacks)
        self.give = 1 / (loss.ridge + lower + upper)
        self.stiffness = 1 / self.give.sum(axis=1)
        kernel = mix_parts(parts, weights)
        # Centred kernels are singular along a constant, on which Σ a = 0 lets any weight be put.
        self.lift = diagonals(kernel).mean(axis=1, keepdims=True) / dual.shape[1]
        kernel += self.lift[:, :, None]
        diagonals(kernel)[:] += self.stiffness
        self.sample_whitener = whiteners(kernel)

        # Eliminating the samples leaves a system in the shares and the intercept.
        effects = np.concatenate([slopes[:, :, None] * products, np.ones_like(products[:, :1])], axis=1)
        self.effects = effects @ self.sample_whitener.mT
        reduced = self.effects @ self.effects.mT
        diagonals(reduced)[:, :-1] += share_stiffness + slopes * squares * (1 - l1_ratio) / divisor
        self.share_whitener = whiteners(reduced)
        self.level_effect = self.share_whitener[:, :, :-1].sum(axis=2)

    def direction(self, aims: Floats) -> Point:
        """The Newton direction towards slack · price = `aims`."""
        point = self.point
        lower, upper, shares = point.split(aims / point.slacks)
        forces = self.piece_errors + lower - upper
        force = (forces * self.give).sum(axis=1) * self.stiffness
        imbalance = point.dual.sum(axis=1, keepdims=True)
        white = times(self.sample_whitener, force - self.lift * imbalance)
        right = times(self.effects, white) + np.hstack([self.share_errors + shares, imbalance])
        right = times(self.share_whitener, right)
        level = (right * self.level_effect).sum(axis=1, keepdims=True)
        level /= (self.level_effect**2).sum(axis=1, keepdims=True)
        outer = times(self.share_whitener.mT, right - level * self.level_effect)
        dual = times(self.sample_whitener.mT, white - times(self.effects.mT, outer))
        pieces = (forces - force[:, None]) * self.give
        pieces += ((dual - pieces.sum(axis=1)) * self.stiffness)[:, None] * self.give
        slacks = _join(pieces, -pieces, outer[:, :-1])
        prices = (aims - point.prices * slacks) / point.slacks - point.prices
        return Point(pieces, outer[:, -1:], level, slacks, prices)


def advance(parts: Floats, loss: Loss, l1_ratio: float, point: Point, products: Floats, pace: Pace) -> Point:
    """The next iterate."""
    system = Linearisation(parts, loss, l1_ratio, point, products)
    probe = system.direction(np.zeros_like(point.slacks))
    reach, barrier = point.reach(probe), point.barrier
    centring = np.clip((point.moved(probe, reach).barrier / barrier) ** 3, pace.least_centring, 1)

    # A barrier that falls ahead of the errors that the linearisation hides pins the point to its bounds.
    weights = kernel_weights(point.shares, l1_ratio)
    bounds = certify(loss, l1_ratio, point.pieces, point.intercept, weights, products)
    whole = barrier * point.slacks.shape[1]
    centring = np.maximum(centring, np.minimum(pace.patience * bounds.gap[:, None] / whole, 1))
    centring = np.maximum(centring, KERNEL_PATIENCE * bounds.kernel_gap[:, None] / whole)

    # The corrector assumes a full step to no barrier. A patient pace drops it while it only recentres.
    trust = reach * np.maximum(1 - centring, 0) ** 2 if pace.patience else np.sqrt(reach)
    step = system.direction(centring * barrier - trust * probe.slacks * probe.prices)
    return point.moved(step, point.reach(step, pace.fraction))
