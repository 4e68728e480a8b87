"""Fitted linear models, which give their weights for any block of features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import groupby, pairwise
from typing import Any, Literal, Protocol

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints, reciprocal
from nipype_pronto.core.data.blocks import Block
from nipype_pronto.core.machines import Solution
from nipype_pronto.core.preprocessing.fold import PreparedFold
from nipype_pronto.core.preprocessing.operations import FeatureOperations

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
    operations: np.ndarray
    """(B, V) `FeatureOperations`."""
    adapted: Floats
    """(B, C, P): an adaptive model's further weights, which are no combination of samples. Else P is 0."""

    @classmethod
    def from_solution(
        cls, analysis: Analysis, fold: PreparedFold, solution: Solution, targets: Floats, adapted: Floats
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
        terms = (
            np.sum(dual**2, axis=1)
            * (used**2 @ np.array([kernel.trace() for kernel in kernels]))
            / len(fold.train)
        )
        total = np.vecdot(used**2, squared)
        return cls(
            coefficients.reshape(*shape, *coefficients.shape[1:]),
            solution.intercept.reshape(shape),
            beta.reshape(*shape, -1),
            (used * explained * reciprocal(np.vecdot(targets, targets))[:, None]).reshape(*shape, -1),
            np.sqrt(total + np.vecdot(adapted, adapted) / fold.scales.mean()).reshape(shape),
            np.sqrt(terms * reciprocal(total)).reshape(shape),
            np.tile(fold.scales, (shape[0], 1)),
            np.tile(np.array(fold.feature_operations), (shape[0], 1)),
            adapted.reshape(*shape, adapted.shape[1]),
        )

    @classmethod
    def join(cls, pieces: Sequence["DualModels"]) -> "DualModels":
        if len(pieces) == 1:
            return pieces[0]
        return cls(*(np.concatenate([getattr(one, part.name) for one in pieces]) for part in fields(cls)))

    def __getstate__(self) -> dict[str, Any]:
        """Nearly all the models share their operations, so each distinct one is stored once."""
        pairs = [(modality, one) for row in self.operations for modality, one in enumerate(row)]
        distinct = {(modality, one.key): one for modality, one in pairs}
        place = {name: index for index, name in enumerate(distinct)}
        places = np.reshape([place[modality, one.key] for modality, one in pairs], self.operations.shape)
        return vars(self) | {"operations": (list(distinct.values()), places)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        distinct, places = state["operations"]
        vars(self).update(state, operations=np.array(distinct)[places.astype(int)])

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
        keys = [[one.key for one in column] for column in self.operations.T]
        # Consecutive models with the same operations share one product.
        runs = [list(pairwise(np.cumsum([0, *(len(list(run)) for _, run in groupby(own))]))) for own in keys]

        def weigh_run(block: Block, start: int, stop: int) -> Floats:
            modality, maps = block.modality, slice(start * analysis.contrasts, stop * analysis.contrasts)
            operations: FeatureOperations = self.operations[start, modality]
            values, applied = operations.transform(block.values)
            weights = (fast_rows if values.dtype == np.float32 else rows)[modality][maps] @ values
            if (part_of := analysis.modalities[modality].part_of) is not None:
                weights *= kernel_gains[modality][maps].take(part_of[block.features], axis=1)
            weights = weights.reshape(stop - start, analysis.contrasts, -1)
            if self.adapted.size:
                features = analysis.feature_slices[modality].start + block.features
                gain = gains[maps, modality].reshape(stop - start, -1) / self.scales[start:stop, [modality]]
                weights += self.adapted[start:stop, :, features] * gain[..., None]
            return weights * applied["factors"] if units == "raw" and operations.key else weights

        def weigh(block: Block) -> Floats:
            pieces = [weigh_run(block, *run) for run in runs[block.modality]]
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

        return weigh

    def transform(self, analysis: Analysis, block: Block) -> tuple[Floats, dict[str, Floats]]:
        """A block after the first model's feature operations, and their maps. What is in no kernel is 0."""
        values, maps = self.operations[0, block.modality].transform(block.values)
        if (part_of := analysis.modalities[block.modality].part_of) is not None:
            inside = part_of[block.features] >= 0
            return values * inside, maps | {"factors": maps["factors"] * inside}
        return values, maps
