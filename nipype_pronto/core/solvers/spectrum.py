"""A centred kernel's eigendecomposition, shared by the machines that are solved in its eigenbasis."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.machines.base import Gram

# Rounding in float32 products moves eigenvalues by less than this, times √n, times the kernel's scale.
KERNEL_NOISE = 3e-7


@dataclass(frozen=True)
class Spectrum:
    """A centred kernel as vectors diag(values) vectorsᵀ.

    The constant is projected out of the vectors, so vectors vectorsᵀ is the centring matrix. That leaves
    alone those with a positive value. Values that are only rounding noise are exactly 0.
    """

    values: Floats
    """(n,) ascending."""
    vectors: Floats
    """(n, n) in columns."""

    @property
    def signal(self) -> slice:
        """The components with a positive value."""
        return slice(int(np.count_nonzero(self.values == 0)), None)

    def positive(self) -> tuple[Floats, Floats]:
        """The (r,) positive eigenvalues and their (n, r) vectors."""
        return self.values[self.signal], self.vectors[:, self.signal]


def spectrum(gram: Gram) -> Spectrum:
    """The spectrum of a Gram, computed once."""
    return gram.cached("spectrum", lambda: _without_intercept(gram, np.ones(len(gram.matrix))))


def weighted_spectrum(gram: Gram, weights: Floats) -> Spectrum:
    """The spectrum of samples centred on their weighted mean, then multiplied by √weights."""
    if np.all(weights == 1):
        return spectrum(gram)
    means = gram.matrix @ weights / weights.sum()
    centred = gram.matrix - means - means[:, None] + means @ weights / weights.sum()
    roots = np.sqrt(weights)
    return _without_intercept(Gram(roots[:, None] * centred * roots, gram.n_features), roots)


def _without_intercept(gram: Gram, constant: Floats) -> Spectrum:
    values, vectors = gram.eigen
    noise = KERNEL_NOISE * np.sqrt(len(values)) * gram.scale
    unit = constant / np.linalg.norm(constant)
    return Spectrum(np.where(values > noise, values, 0), vectors - np.outer(unit, unit @ vectors))


def grid_minimum(grid: Floats, losses: Floats) -> Floats:
    """(B,) minima of (B, G) losses on a geometric grid, refined by a parabola through three points."""
    best = losses.argmin(axis=1)
    inner = np.flatnonzero((best > 0) & (best < len(grid) - 1))
    before, at, after = (losses[inner, best[inner] + offset] for offset in (-1, 0, 1))
    steps = np.zeros(len(best))
    steps[inner] = (before - after) / (2 * ((before - at) + (after - at)))
    return grid[best] * (grid[1] / grid[0]) ** steps
