"""The objective of elastic-net multiple kernel learning, and its duality gap.

With n_m the length of kernel m's weight vector and μ the L1 ratio, the primal objective is

    ½ [μ (Σ n_m)² + (1 - μ) Σ n_m²] + Σ_i loss_i(f_i)

It equals the least, over shares θ ≥ 0 that sum to 1, of the plain machine's objective on the kernel
Σ β_m K_m, with β_m = θ_m / (μ + (1 - μ) θ_m). For μ = 1 this is the problem of SimpleMKL
(Rakotomamonjy et al. 2008).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.solvers.linalg import matvec, select_rows


@dataclass(frozen=True)
class Loss:
    """A loss in dual form, as P pieces for each of n samples. All arrays are (B, P, n).

        loss(f) = Σ_pieces max over lower ≤ x ≤ upper of x (gain - f) - ½ ridge x²

    A sample's dual coefficient is the sum of its pieces' x.
    """

    gain: Floats
    lower: Floats
    upper: Floats
    ridge: Floats

    __getitem__ = select_rows

    @classmethod
    def hinge(cls, labels: Floats, costs: Floats) -> Self:
        """costs max(0, 1 - labels f), from (B, n) arrays."""
        bound = (labels * costs)[:, None]
        return cls(labels[:, None], np.minimum(bound, 0), np.maximum(bound, 0), np.zeros_like(bound))

    @classmethod
    def epsilon_insensitive(cls, targets: Floats, costs: Floats, epsilon: Floats) -> Self:
        """costs max(0, |targets - f| - epsilon), from (B, n) arrays and a (B,) epsilon."""
        sides = np.array([[1.0], [-1.0]])
        bound = sides * costs[:, None]
        gain = targets[:, None] - sides * epsilon[:, None, None]
        return cls(gain, np.minimum(bound, 0), np.maximum(bound, 0), np.zeros_like(bound))

    @classmethod
    def squared(cls, targets: Floats, ridges: Floats) -> Self:
        """(targets - f)² / (2 ridges), from (B, n) arrays."""
        # Twice the x at which one sample alone would cost as much as predicting 0 for all: it never binds.
        bound = 2 * np.sqrt((targets**2 / ridges).sum(axis=1, keepdims=True) / ridges)[:, None]
        return cls(targets[:, None], -bound, bound, ridges[:, None])

    def total(self, decisions: Floats) -> Floats:
        """(B,) summed losses of (B, n) decision values."""
        excess = self.gain - decisions[:, None]
        unbounded = np.divide(excess, self.ridge, out=np.copysign(np.inf, excess), where=self.ridge > 0)
        pieces = np.clip(unbounded, self.lower, self.upper)
        return (pieces * (excess - self.ridge * pieces / 2)).sum(axis=(1, 2))

    def dual_value(self, pieces: Floats) -> Floats:
        """(B,) values of the dual objective's part that does not involve the kernels."""
        return (pieces * (self.gain - self.ridge * pieces / 2)).sum(axis=(1, 2))


@dataclass(frozen=True)
class DualityGap:
    """(B,) values that bound the optimum: it lies between `objective - gap` and `objective`."""

    objective: Floats
    penalty: Floats
    """The part of the objective that is not loss."""
    gap: Floats
    kernel_gap: Floats
    """The part of the gap that better kernel weights, not a better machine, would close."""


def duality_gap(
    loss: Loss, l1_ratio: float, pieces: Floats, intercept: Floats, weights: Floats, products: Floats
) -> DualityGap:
    """The primal objective of B models, and its excess over the dual objective of their `pieces`.

    Pieces are within their bounds and sum to 0. `intercept` is (B, 1), `weights` are (B, M) β, and
    `products` are (B, M, n) K_m a.
    """
    dual = pieces.sum(axis=1)
    fitted = matvec(products.mT, weights)
    losses = loss.total(fitted + intercept)
    squares = np.maximum(matvec(products, dual), 0)
    penalty = (weights * squares).sum(axis=1) / 2
    kernel_gap = _dual_penalty(squares, l1_ratio) - penalty
    machine_gap = losses - loss.dual_value(pieces) + (fitted * dual).sum(axis=1)
    drift = np.abs(intercept[:, 0] * dual.sum(axis=1))
    return DualityGap(penalty + losses, penalty, np.maximum(kernel_gap + machine_gap + drift, 0), kernel_gap)


def ridge_guess(loss: Loss, values: Floats, vectors: Floats) -> Floats:
    """(B, 1, n) dual coefficients to start from: those of a ridge regression on a kernel's eigenpairs."""
    targets = loss.gain.mean(axis=1)
    targets = targets - targets.mean(axis=1, keepdims=True)
    ridges = loss.ridge + targets.std(axis=1)[:, None, None] / (loss.upper - loss.lower)
    return (targets @ vectors / (values + ridges.mean(axis=(1, 2))[:, None]) @ vectors.T)[:, None]


def balanced(pieces: Floats) -> Floats:
    """(B, P, n) pieces that sum to 0. Those of the heavier sign shrink, so all stay within their bounds."""
    above, below = (np.maximum(side * pieces, 0).sum(axis=(1, 2), keepdims=True) for side in (1, -1))
    return pieces * (np.minimum(above, below) / np.where(pieces > 0, above, below))


def kernel_weights(shares: Floats, l1_ratio: float) -> Floats:
    """The kernel weights β for shares θ, elementwise."""
    return shares / (l1_ratio + (1 - l1_ratio) * shares)


def weight_slopes(shares: Floats, l1_ratio: float) -> Floats:
    """The derivatives of β in θ, elementwise."""
    return l1_ratio / (l1_ratio + (1 - l1_ratio) * shares) ** 2


def even_weight(count: int, l1_ratio: float) -> float:
    """The β of each of `count` kernels with equal shares."""
    return float(kernel_weights(np.array(1 / count), l1_ratio))


def _dual_penalty(squares: Floats, l1_ratio: float) -> Floats:
    """(B,) values of the largest ½ Σ β_m aᵀ K_m a over all shares, from (B, M) values of aᵀ K_m a.

    With s_m² = aᵀ K_m a, that is the least over t of t² / 2μ + Σ max(0, s_m - t)² / 2(1 - μ).
    """
    if l1_ratio == 1:
        return squares.max(axis=1) / 2
    roots = np.sort(np.sqrt(squares), axis=1)[:, ::-1]
    counts = np.arange(1, roots.shape[1] + 1)
    level = (roots.cumsum(axis=1) / (1 - l1_ratio + l1_ratio * counts)).max(axis=1) * l1_ratio
    above = np.maximum(roots - level[:, None], 0)
    return (level**2 / l1_ratio + (above**2).sum(axis=1) / (1 - l1_ratio)) / 2
