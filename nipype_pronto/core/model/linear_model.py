"""Fitted linear models, which give their weights for any block of features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Literal, Protocol

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints, reciprocal
from nipype_pronto.core.data.blocks import Block
from nipype_pronto.core.machines import Solution
from nipype_pronto.core.preprocessing.fold import PreparedFold
from nipype_pronto.core.preprocessing.operations import feature_operations

SAFE_CANCELLATION = 300
"""Float32 keeps four digits of a weight whose terms are this many times larger than their sum."""

Units = Literal["raw", "relative"]
WeightFunction = Callable[[Block], Floats]


class LinearModels(Protocol):
    """B fitted models (permutations or folds) of C contrasts, however they were solved."""

    @property
    def intercept(self) -> Floats:
        """(B, C): the decision value of the mean training sample."""

    def weights(self, analysis: Analysis, units: Units) -> WeightFunction:
        """The function that gives a block's (B, C, width) weights. Threads may call it at once.

        In `raw` units they apply to the images. `relative` ones are the machine's own weights over their
        length, w / ‖w‖, and so are free of units.
        """


@dataclass(frozen=True)
class DualModels:
    """`LinearModels` as coefficients a on the raw samples of V modalities, so that w = Xᵀa."""

    coefficients: Floats
    """(B, C, V, N); zero outside the training rows."""
    intercept: Floats
    """(B, C)."""
    kernel_weights: Floats
    """(B, C, M): β, or ones without MKL."""
    explained: Floats
    """(B, C, M) for MKL, else (B, C, 1): cov(each kernel's term, target) / var(target), in training."""
    length: Floats
    """(B, C): ‖w‖, on the machine's features."""
    cancellation: Floats
    """(B, C): how much larger the terms of a weight are than their sum."""
    scales: Floats
    """(B, M): what each kernel was multiplied by."""
    feature_fits: np.ndarray
    """(B, feature operations, N)."""

    @classmethod
    def from_solution(
        cls, analysis: Analysis, fold: PreparedFold, solution: Solution, targets: Floats
    ) -> "DualModels":
        """Carry a machine's solution for its (B * C, n) targets back to the raw samples."""
        dual, kernels, beta = solution.dual, fold.parts, solution.kernel_weights
        shape = (len(dual) // analysis.contrasts, analysis.contrasts)
        coefficients = np.zeros((len(dual), len(analysis.modalities), len(analysis.samples)))
        for modality in range(len(analysis.modalities)):
            coefficients[:, modality, fold.train] = fold.adjoint(modality, dual)

        beta = np.ones((len(dual), len(fold.scales))) if beta is None else beta
        used = beta[:, : len(kernels)]
        targets = targets[: len(dual)] - targets[: len(dual)].mean(axis=1, keepdims=True)
        squared, explained = np.empty((2, *used.shape))
        for part, kernel in enumerate(kernels):
            fitted = dual.astype(kernel.dtype, copy=False) @ kernel
            squared[:, part], explained[:, part] = np.vecdot(fitted, dual), np.vecdot(fitted, targets)
        squared = np.maximum(squared, 0)
        terms = np.sum(dual**2, axis=1) * (used**2 @ np.einsum("mii->m", kernels)) / len(fold.train)
        total = np.vecdot(used**2, squared)
        return cls(
            coefficients.reshape(*shape, *coefficients.shape[1:]),
            solution.intercept.reshape(shape),
            beta.reshape(*shape, -1),
            (used * explained * reciprocal(np.vecdot(targets, targets))[:, None]).reshape(*shape, -1),
            np.sqrt(total).reshape(shape),
            np.sqrt(terms * reciprocal(total)).reshape(shape),
            np.tile(fold.scales, (shape[0], 1)),
            np.tile(fold.feature_fits, (shape[0], 1, 1)),
        )

    @classmethod
    def join(cls, pieces: Sequence["DualModels"]) -> "DualModels":
        return cls(*(np.concatenate([getattr(one, part.name) for one in pieces]) for part in fields(cls)))

    def __len__(self) -> int:
        return len(self.intercept)

    def __getitem__(self, rows: slice | Ints) -> "DualModels":
        return DualModels(*(getattr(self, part.name)[rows] for part in fields(self)))

    @property
    def needs_float64(self) -> bool:
        return bool(self.cancellation.max() > SAFE_CANCELLATION)

    def weights(self, analysis: Analysis, units: Units) -> WeightFunction:
        """See `LinearModels`."""
        beta, length = self.kernel_weights, self.length
        scales = self.scales[:, None]
        gains = beta * (scales if units == "raw" else np.sqrt(scales) * reciprocal(length)[..., None])
        gains, dtype = gains.reshape(length.size, -1), np.float64 if self.needs_float64 else np.float32
        rows, kernel_gains = [], []
        for modality, where in enumerate(analysis.kernel_slices):
            largest = gains[:, where].max(axis=1, keepdims=True)
            rows.append(self.coefficients[:, :, modality].reshape(len(gains), -1) * largest)
            # The last column serves features outside every region.
            kernel_gains.append(np.pad(gains[:, where] * reciprocal(largest), ((0, 0), (0, 1))).astype(dtype))
        fast_rows = [one.astype(dtype) for one in rows]
        fits = (
            self.feature_fits[:1] if (self.feature_fits == self.feature_fits[0]).all() else self.feature_fits
        )

        def weigh(block: Block) -> Floats:
            weights = (fast_rows if block.values.dtype == np.float32 else rows)[block.modality] @ block.values
            if (part_of := analysis.modalities[block.modality].part_of) is not None:
                weights *= kernel_gains[block.modality].take(part_of[block.features], axis=1)
            weights = weights.reshape(*length.shape, -1)
            # A symmetric map F takes Xᵀa to the machine's weights, and those back to the raw features.
            operations = feature_operations(analysis, block.modality)
            for place, kind in operations + operations[::-1] * (units == "raw"):
                weights = kind.adjoint(weights, block.values, fits[:, place])
            return weights

        return weigh

    def feature_factors(self, analysis: Analysis, block: Block) -> Floats:
        """(width,): what the first model's operations multiply each feature by; 0 if it is in no kernel."""
        factors: Floats = np.ones((1, 1, len(block.features)), block.values.dtype)
        for place, kind in feature_operations(analysis, block.modality):
            factors = kind.adjoint(factors, block.values, self.feature_fits[:1, place])
        part_of = analysis.modalities[block.modality].part_of
        return factors[0, 0] if part_of is None else factors[0, 0] * (part_of[block.features] >= 0)
