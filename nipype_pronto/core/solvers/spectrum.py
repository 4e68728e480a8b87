"""A centred kernel's eigendecomposition, shared by the machines that are solved in its eigenbasis."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.design_matrix import orthonormal_basis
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
    n_fixed: int = 1
    """The dimensions that are projected out: the constant, and any confounds."""

    @property
    def signal(self) -> slice:
        """The components with a positive value."""
        return slice(int(np.count_nonzero(self.values == 0)), None)

    def positive(self) -> tuple[Floats, Floats]:
        """The (r,) positive eigenvalues and their (n, r) vectors."""
        return self.values[self.signal], self.vectors[:, self.signal]


def spectrum(gram: Gram) -> Spectrum:
    """The spectrum of a Gram, computed once."""
    return gram.cached("spectrum", lambda: _projected(gram, np.ones((len(gram.matrix), 1))))


def weighted_spectrum(gram: Gram, weights: Floats) -> Spectrum:
    """The spectrum of samples centred on their weighted mean, then multiplied by √weights."""
    if np.all(weights == 1):
        return spectrum(gram)
    return gram.cached(("weighted", weights.tobytes()), lambda: _residual_spectrum(gram, weights))


def adjusted_spectrum(gram: Gram, weights: Floats) -> Spectrum:
    """The spectrum by which to choose a penalty, with any confounds projected out as the constant is.

    What they explain of the target would otherwise pass for noise, and call for far too strong a penalty.
    """
    if gram.confounds is None:
        return weighted_spectrum(gram, weights)
    columns = gram.confounds.T
    return gram.cached(("adjusted", weights.tobytes()), lambda: _residual_spectrum(gram, weights, *columns))


def _residual_spectrum(gram: Gram, weights: Floats, *confounds: Floats) -> Spectrum:
    roots, design = np.sqrt(weights)[:, None], np.column_stack([np.ones(len(weights)), *confounds])
    fixed, matrix = orthonormal_basis(roots * design), roots * gram.matrix * roots.T
    matrix -= fixed @ (fixed.T @ matrix)
    matrix -= matrix @ fixed @ fixed.T
    return _projected(Gram(matrix, gram.n_features), fixed)


def _projected(gram: Gram, orthogonal: Floats) -> Spectrum:
    values, vectors = gram.eigen
    noise = KERNEL_NOISE * np.sqrt(len(values)) * gram.scale
    fixed = orthogonal / np.linalg.norm(orthogonal, axis=0)
    return Spectrum(
        np.where(values > noise, values, 0), vectors - fixed @ (fixed.T @ vectors), fixed.shape[1]
    )


def grid_minimum(grid: Floats, losses: Floats) -> Floats:
    """(B,) minima of (B, G) losses on a geometric grid, refined by a parabola through three points."""
    best = losses.argmin(axis=1)
    inner = np.flatnonzero((best > 0) & (best < len(grid) - 1))
    before, at, after = (losses[inner, best[inner] + offset] for offset in (-1, 0, 1))
    steps = np.zeros(len(best))
    steps[inner] = (before - after) / (2 * ((before - at) + (after - at)))
    return grid[best] * (grid[1] / grid[0]) ** steps
