"""A centred kernel's eigendecomposition, shared by the machines that are solved in its eigenbasis."""

from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.design_matrix import orthonormal_basis
from nipype_pronto.core.data.low_rank import Kernel, eigenpairs, map_samples
from nipype_pronto.core.machines.base import Gram

# Rounding in float32 products moves eigenvalues by less than this, times √n, times the kernel's scale.
KERNEL_NOISE = 3e-7


@dataclass(frozen=True)
class Spectrum:
    """A centred kernel as vectors diag(values) vectorsᵀ, without the values that are 0 or rounding noise."""

    values: Floats
    """(r,) ascending."""
    vectors: Floats
    """(n, r) in columns."""
    fixed: Floats
    """(n, k) orthonormal columns that were projected out: the constant, and any confounds."""

    @property
    def n_outside(self) -> int:
        """The dimensions that neither `vectors` nor `fixed` span. No model fits a target's part in them."""
        return len(self.vectors) - len(self.values) - self.fixed.shape[1]

    def split(self, targets: Floats) -> tuple[Floats, Floats]:
        """The (B, r) coordinates of (B, n) targets, and their (B, n) parts outside `vectors` and `fixed`."""
        scores = targets @ self.vectors
        if not self.n_outside:
            return scores, np.zeros(targets.shape)
        outside = targets - scores @ self.vectors.T
        outside -= (targets @ self.fixed) @ self.fixed.T
        return scores, outside


def spectrum(gram: Gram) -> Spectrum:
    """The spectrum of a Gram, computed once."""
    constant = np.full((gram.n_samples, 1), gram.n_samples**-0.5)
    return gram.cached("spectrum", lambda: _decompose(gram.kernel, constant))


def weighted_spectrum(gram: Gram, weights: Floats) -> Spectrum:
    """The spectrum of samples centred on their weighted mean, then multiplied by √weights."""
    if np.all(weights == 1):
        return spectrum(gram)
    return gram.cached(("weighted", weights.tobytes()), lambda: _residual_spectrum(gram, weights))


def adjusted_spectrum(gram: Gram) -> Spectrum:
    """The spectrum by which to choose a penalty, with any confounds projected out as the constant is.

    What they explain of the target would otherwise pass for noise, and call for far too strong a penalty.
    """
    if gram.confounds is None:
        return spectrum(gram)
    if _is_cleared(gram):
        return replace(spectrum(gram), fixed=orthonormal_basis(gram.design))
    columns = gram.confounds.T
    return gram.cached("adjusted", lambda: _residual_spectrum(gram, np.ones(gram.n_samples), *columns))


def _is_cleared(gram: Gram) -> bool:
    """Whether the samples are orthogonal to the confounds still. Normalising them undoes that."""
    overlaps = gram.cached("overlaps", lambda: orthonormal_basis(gram.design).T @ spectrum(gram).vectors)
    return bool(np.abs(overlaps).max(initial=0) < 1e-9)


def _residual_spectrum(gram: Gram, weights: Floats, *confounds: Floats) -> Spectrum:
    roots, design = np.sqrt(weights)[:, None], np.column_stack([np.ones(len(weights)), *confounds])
    fixed = orthonormal_basis(roots * design)

    def residuals(samples: Floats) -> Floats:
        weighted = roots * samples
        weighted -= fixed @ (fixed.T @ weighted)
        return weighted

    return _decompose(map_samples(gram.kernel, residuals), fixed)


def _decompose(kernel: Kernel, fixed: Floats) -> Spectrum:
    values, vectors = eigenpairs(kernel, above=KERNEL_NOISE * kernel.trace() / np.sqrt(len(kernel)))
    vectors -= fixed @ (fixed.T @ vectors)
    return Spectrum(values, vectors, fixed)


def grid_minimum(grid: Floats, losses: Floats) -> Floats:
    """(B,) minima of (B, G) losses on a geometric grid, refined by a parabola through three points."""
    best = losses.argmin(axis=1)
    inner = np.flatnonzero((best > 0) & (best < len(grid) - 1))
    before, at, after = (losses[inner, best[inner] + offset] for offset in (-1, 0, 1))
    steps = np.zeros(len(best))
    steps[inner] = (before - after) / (2 * ((before - at) + (after - at)))
    return grid[best] * (grid[1] / grid[0]) ** steps
