"""Gaussian process regression."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.machines.base import Gram, Machine, Solution, Spread
from nipype_pronto.core.machines.krr import KRR
from nipype_pronto.core.solvers.linalg import row_dot
from nipype_pronto.core.solvers.spectrum import Spectrum, adjusted_spectrum, grid_minimum, spectrum

# Noise over kernel scale, in units of the kernel. Below the last, the kernel's rounding would show.
RATIOS = np.logspace(4, -5, 181)


@dataclass(frozen=True)
class GPR(Machine):
    """y is normal with covariance kernel_scale K + noise I, around a constant with a flat prior.

    Hyperparameters that are not given maximise the restricted likelihood: that of y less its mean and any
    confounds. The plain likelihood would read the kernel's zero eigenvalues as proof that there is no noise.
    """

    kernel_scale: float | None = None
    noise: float | None = None
    """A variance, in the target's units squared."""

    name = "gpr"
    title = "Gaussian process regression"
    task = "regression"

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        basis, adjusted = spectrum(gram), adjusted_spectrum(gram, np.ones(targets.shape[1]))
        centred = targets - (means := targets.mean(axis=1))[:, None]
        scores = centred @ basis.vectors
        squares = np.square(scores if adjusted is basis else centred @ adjusted.vectors)
        ratio = self._ratio(squares, adjusted, gram.scale)
        misfit = row_dot(squares, 1 / (adjusted.values + ratio[:, None]))
        scale = self._scale(misfit / (len(adjusted.values) - adjusted.n_fixed), ratio)
        values, vectors = basis.positive()
        dual = (scores[:, basis.signal] / (values + ratio[:, None])) @ vectors.T
        return Solution(dual, means, {"kernel_scale": scale, "noise": scale * ratio})

    def with_fixed_penalty(self, lesions: bool) -> Machine:
        """Its weights are those of kernel ridge regression with a ridge of noise / kernel_scale."""
        return KRR().with_fixed_penalty(lesions) if self.kernel_scale is None or self.noise is None else self

    def spread(self, gram: Gram, target: Floats, weights: Floats | None = None) -> Spread:
        chosen = self.fit(gram, target[None]).chosen
        scale, noise = float(chosen["kernel_scale"][0]), float(chosen["noise"][0])
        values, vectors = spectrum(gram).positive()
        directions = (vectors * np.sqrt(scale / (values + noise / scale))).T
        floor = noise * (1 + 1 / len(target))  # The constant is estimated too.
        # Predictions also miss what the confounds explain.
        residuals = target @ adjusted_spectrum(gram, np.ones(len(target))).vectors
        floor += max(target.var() - np.mean(residuals**2), 0) * (gram.confounds is not None)
        return Spread(floor, scale, directions, np.zeros(len(values)), -np.ones(len(values)))

    def _ratio(self, squares: Floats, basis: Spectrum, unit: float) -> Floats:
        """(B,) best values of noise / kernel_scale."""
        if self.kernel_scale is not None and self.noise is not None:
            return np.full(len(squares), self.noise / self.kernel_scale)
        grid, dof = RATIOS * unit, len(basis.values) - basis.n_fixed
        variances = basis.values[:, None] + grid
        misfit = squares @ (1 / variances) / dof
        scale = self._scale(misfit, grid)
        # The first eigenvalues are the zeros of what was projected out.
        volume = np.log(variances[basis.n_fixed :]).mean(axis=0)
        return grid_minimum(grid, misfit / scale + np.log(scale) + volume)

    def _scale(self, misfit: Floats, ratio: Floats) -> Floats:
        """The kernel scale that goes with a ratio."""
        if self.kernel_scale is not None:
            return np.full_like(misfit, self.kernel_scale)
        if self.noise is not None:
            return np.full_like(misfit, self.noise) / ratio
        return np.maximum(misfit, 1e-200)  # A constant target has no misfit.
