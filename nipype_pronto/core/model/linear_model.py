"""Fitted models as coefficients on the raw samples, from which any block of weights follows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.machines import Solution
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.preprocessing.fold import PreparedFold
from nipype_pronto.core.preprocessing.kernels import inverse_sd

SAFE_CANCELLATION = 300
"""Float32 keeps four digits of a weight whose terms are this many times larger than their sum."""


@dataclass(frozen=True)
class DualModels:
    """B fits (shuffles or folds) of C contrasts, on V modalities with M kernels in all."""

    coefficients: Floats
    """(B, C, V, N); zero outside the training rows."""
    intercept: Floats
    """(B, C)."""
    kernel_weights: Floats
    """(B, C, M); ones without MKL."""
    explained: Floats
    """(B, C, M) for MKL, else (B, C, 1): cov(each kernel's term, target) / var(target), in training."""
    length: Floats
    """(B, C): ‖w‖, on the machine's features."""
    even_length: Floats
    """(B, C): the same, were every β 1."""
    cancellation: Floats
    """(B, C): how much larger the terms of a weight are than their sum."""
    scales: Floats
    """(B, M): what each kernel was multiplied by."""
    scaling_rows: Bools
    """(B, N)."""

    def __len__(self) -> int:
        return len(self.intercept)

    def __getitem__(self, rows: slice | Ints) -> "DualModels":
        return DualModels(*(getattr(self, part.name)[rows] for part in fields(self)))

    @staticmethod
    def join(pieces: Sequence["DualModels"]) -> "DualModels":
        return DualModels(
            *(np.concatenate([getattr(one, part.name) for one in pieces]) for part in fields(DualModels))
        )


def carry_back(analysis: Analysis, prepared: PreparedFold, solution: Solution, targets: Floats) -> DualModels:
    """A solution on the prepared kernel, in terms of the raw samples."""
    dual, kernels = solution.dual, prepared.parts
    shape = (len(dual) // analysis.contrasts, analysis.contrasts)
    coefficients = np.zeros((len(dual), len(analysis.views), len(analysis.samples)))
    for view, pipeline in enumerate(prepared.pipelines):
        coefficients[:, view, prepared.train] = pipeline.back(dual)
    weights = solution.kernel_weights
    if weights is None:
        weights = np.ones((len(dual), len(prepared.scales)))
    used = weights[:, : len(kernels)]
    targets = targets[: len(dual)] - targets[: len(dual)].mean(axis=1, keepdims=True)
    squared, explained = np.empty((2, *used.shape))
    for part, kernel in enumerate(kernels):
        fitted = dual.astype(kernel.dtype, copy=False) @ kernel
        squared[:, part], explained[:, part] = np.vecdot(fitted, dual), np.vecdot(fitted, targets)
    spread = np.vecdot(targets, targets)[:, None]
    terms = np.sum(dual**2, axis=1) * (used**2 @ np.einsum("mii->m", kernels)) / len(prepared.train)
    total = np.vecdot(used**2, np.maximum(squared, 0))
    return DualModels(
        coefficients.reshape(*shape, *coefficients.shape[1:]),
        solution.intercept.reshape(shape),
        weights.reshape(*shape, -1),
        (used * explained / np.where(spread > 0, spread, np.inf)).reshape(*shape, -1),
        np.sqrt(total).reshape(shape),
        np.sqrt(np.maximum(squared, 0).sum(axis=1)).reshape(shape),
        np.sqrt(terms / np.where(total > 0, total, np.inf)).reshape(shape),
        np.tile(prepared.scales, (shape[0], 1)),
        np.tile(prepared.scaling_rows, (shape[0], 1)),
    )


class Projector:
    """The weights of every fit on some of one modality's features.

    In `raw` units they apply to the images. Otherwise they are the machine's own weights over ‖w‖, which
    are free of units.
    """

    def __init__(self, analysis: Analysis, duals: DualModels, view: int, raw: bool) -> None:
        self.shape, self.raw = duals.intercept.shape, raw
        self.part_of = analysis.views[view].part_of
        where = analysis.kernel_slices[view]
        scales, length = duals.scales[:, None, where], duals.length[..., None]
        unit = scales if raw else np.sqrt(scales) / np.where(length > 0, length, np.inf)
        gains = (duals.kernel_weights[..., where] * unit).reshape(-1, scales.shape[2])
        largest = gains.max(axis=1, keepdims=True)
        dtype = np.float64 if duals.cancellation.max() > SAFE_CANCELLATION else np.float32
        self.rows = duals.coefficients[:, :, view].reshape(len(gains), -1) * largest
        self.fast_rows = self.rows.astype(dtype)
        # The last column serves features outside every region.
        self.gains = np.pad(gains / np.where(largest > 0, largest, 1), ((0, 0), (0, 1))).astype(dtype)
        self.scaling_rows = None
        if analysis.is_scaled(analysis.views[view]):
            shared = (duals.scaling_rows == duals.scaling_rows[0]).all()
            self.scaling_rows = duals.scaling_rows[:1] if shared else duals.scaling_rows

    def __call__(self, values: Floats, features: slice | Ints) -> Floats:
        """(B, C, width) weights, from the (N, width) centred values of those features."""
        weights = (self.fast_rows if values.dtype == np.float32 else self.rows) @ values
        if self.part_of is not None:
            weights *= self.gains.take(self.part_of[features], axis=1)
        weights = weights.reshape(*self.shape, -1)
        if self.scaling_rows is not None:
            factors = inverse_sd(values, self.scaling_rows)[:, None]
            weights *= factors**2 if self.raw else factors
        return weights


def tested_weights(analysis: Analysis, duals: DualModels, view: int) -> Projector:
    """What permutations test: w / ‖w‖, with every β taken as 1.

    Under MKL, β would raise all the features of a heavy region, also those with no effect.
    """
    even = replace(duals, kernel_weights=np.ones_like(duals.kernel_weights), length=duals.even_length)
    return Projector(analysis, even, view, raw=False)
