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
    needs_matrix = False

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        basis, adjusted = spectrum(gram), adjusted_spectrum(gram)
        centred = targets - (means := targets.mean(axis=1))[:, None]
        scores, outside = adjusted.split(centred)
        # All that lies outside the eigenvectors has an eigenvalue of 0, and counts as one last term.
        squares = np.column_stack([np.square(scores), row_dot(outside, outside)])
        ratio = self._ratio(squares, adjusted, gram.scale)
        misfit = row_dot(squares, 1 / (np.append(adjusted.values, 0) + ratio[:, None]))
        scale = self._scale(misfit / (len(adjusted.values) + adjusted.n_outside), ratio)
        scores = scores if adjusted.vectors is basis.vectors else centred @ basis.vectors
        dual = (scores / (basis.values + ratio[:, None])) @ basis.vectors.T
        return Solution(dual, means, {"kernel_scale": scale, "noise": scale * ratio})

    def with_fixed_penalty(self, lesions: bool) -> Machine:
        """Its weights are those of kernel ridge regression with a ridge of noise / kernel_scale."""
        return KRR().with_fixed_penalty(lesions) if self.kernel_scale is None or self.noise is None else self

    def spread(self, gram: Gram, target: Floats, weights: Floats | None = None) -> Spread:
        chosen = self.fit(gram, target[None]).chosen
        scale, noise = float(chosen["kernel_scale"][0]), float(chosen["noise"][0])
        values, vectors = spectrum(gram).values, spectrum(gram).vectors
        directions = (vectors * np.sqrt(scale / (values + noise / scale))).T
        floor = noise * (1 + 1 / len(target))  # The constant is estimated too.
        # Predictions also miss what the confounds explain.
        explained = (target - target.mean()) @ adjusted_spectrum(gram).fixed
        floor += explained @ explained / len(target)
        return Spread(floor, scale, directions, np.zeros(len(values)), -np.ones(len(values)))

    def _ratio(self, squares: Floats, basis: Spectrum, unit: float) -> Floats:
        """(B,) best values of noise / kernel_scale."""
        if self.kernel_scale is not None and self.noise is not None:
            return np.full(len(squares), self.noise / self.kernel_scale)
        grid, dof = RATIOS * unit, len(basis.values) + basis.n_outside
        variances = np.append(basis.values, 0)[:, None] + grid
        misfit = squares @ (1 / variances) / dof
        scale = self._scale(misfit, grid)
        volume = np.append(np.ones(len(basis.values)), basis.n_outside) @ np.log(variances) / dof
        return grid_minimum(grid, misfit / scale + np.log(scale) + volume)

    def _scale(self, misfit: Floats, ratio: Floats) -> Floats:
        """The kernel scale that goes with a ratio."""
        if self.kernel_scale is not None:
            return np.full_like(misfit, self.kernel_scale)
        if self.noise is not None:
            return np.full_like(misfit, self.noise) / ratio
        return np.maximum(misfit, 1e-200)  # A constant target has no misfit.
