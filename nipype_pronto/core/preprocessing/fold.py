"""From raw kernels to what a machine sees in one fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.design_matrix import DesignCoding
from nipype_pronto.core.machines import Gram, Solution
from nipype_pronto.core.preprocessing.kernels import compute_kernels, stack_dtype
from nipype_pronto.core.preprocessing.operations import (
    FEATURE_OPERATIONS,
    KERNEL_OPERATIONS,
    FoldKernels,
    KernelOperation,
    feature_operations,
)
from nipype_pronto.core.preprocessing.region_sizes import size_factors
from nipype_pronto.core.progress import listening
from nipype_pronto.errors import InputError


@dataclass(frozen=True)
class PreparedFold:
    """A fold's kernels after every operation, all fitted on `train`."""

    train: Ints
    gram: Gram
    cross: Floats
    """(M, t, n) for MKL, and otherwise their sum, (1, t, n)."""
    lengths: Floats
    """(t,) squared lengths of the test rows."""
    feature_fits: np.ndarray
    """(feature operations, N)."""
    operations: list[dict[str, KernelOperation]]
    """For each modality, by name, in order."""
    scales: Floats
    """(M,): what each kernel was multiplied by."""
    coding: DesignCoding

    @property
    def parts(self) -> Floats:
        """The training kernels that match `cross`."""
        return self.gram.matrix[None] if self.gram.parts is None else self.gram.parts

    def decide(self, solution: Solution, training_rows: bool = False) -> Floats:
        """(rows of the solution, t) decision values for the test rows, or for the training rows."""
        kernels, weights = self.parts if training_rows else self.cross, solution.kernel_weights
        values = solution.intercept[:, None]
        for part, kernel in enumerate(kernels):
            term = solution.dual @ kernel.T
            values = values + (term if weights is None else weights[:, [part]] * term)
        return values

    def adjoint(self, modality: int, dual: Floats, before: str | None = None) -> Floats:
        """Carry (..., n) coefficients back through a modality's kernel operations, or those before one."""
        operations = self.operations[modality]
        names = list(operations)
        for name in reversed(names[: names.index(before)] if before else names):
            dual = operations[name].adjoint(dual)
        return dual


def corrects_region_sizes(analysis: Analysis) -> bool:
    """Whether region kernels are rescaled, since under MKL the default hard margin favours large regions."""
    settings = analysis.settings
    hard = analysis.machine.name in ("svm", "svr") and settings.cost is None and not settings.tune
    return hard and bool(settings.mkl) and any(one.regions for one in analysis.modalities)


def prepare_fold(analysis: Analysis, train: Ints, test: Ints, target: Floats) -> PreparedFold:
    """Fit the operations on the `train` rows, and apply them to those and `test`. `target` is (N,)."""
    samples, count = analysis.samples, analysis.kernel_slices[-1].stop
    dtype = stack_dtype(count, len(samples))
    parts, cross = (np.empty((count, len(rows), len(train)), dtype) for rows in (train, test))
    lengths = np.empty((count, len(test)))
    coding = DesignCoding.fit(samples.confounds, train)
    design = coding.design(samples.confounds, np.concatenate([train, test]))
    feature_fits = np.array([kind.fit(analysis, train, target) for kind in FEATURE_OPERATIONS])

    operations = []
    for index, (modality, where) in enumerate(zip(analysis.modalities, analysis.kernel_slices, strict=True)):
        for part, kernel in enumerate(_feature_kernels(analysis, index, feature_fits), where.start):
            columns = kernel.take(train, axis=1)
            parts[part], cross[part], lengths[part] = columns[train], columns[test], kernel[test, test]
        kernels = FoldKernels(parts[where], cross[where], lengths[where], design, target[train])
        operations.append(
            {
                name: kind(kernels)
                for name, kind in KERNEL_OPERATIONS.items()
                if kind.wanted(analysis, modality)
            }
        )

    scales = _put_on_one_scale(analysis, parts, cross)
    gram = Gram(
        parts[0] if count == 1 else parts.sum(axis=0, dtype=np.float64),
        sum(modality.n_features for modality in analysis.modalities),
        None if samples.groups is None else samples.groups[train],
        parts if analysis.learns_kernels else None,
        design[: len(train), 1:] if samples.confounds else None,
    )
    cross = cross if analysis.learns_kernels else cross.sum(axis=0, keepdims=True, dtype=np.float64)
    return PreparedFold(train, gram, cross, scales @ lengths, feature_fits, operations, scales, coding)


def _feature_kernels(analysis: Analysis, index: int, fits: np.ndarray) -> Sequence[Floats] | Floats:
    """A modality's (N, N) kernels after its feature operations."""
    modality, operations = analysis.modalities[index], feature_operations(analysis, index)
    if not operations:
        return modality.kernels

    def transform(values: Floats) -> Floats:
        for place, kind in operations:
            values = kind.transform(values, fits[place])
        return values

    with listening(None):
        return compute_kernels(modality.features, modality.part_of, transform)


def _put_on_one_scale(analysis: Analysis, parts: Floats, cross: Floats) -> Floats:
    """Give several kernels a mean diagonal of 1, in place, and return the (M,) factors."""
    sizes = np.einsum("mii->m", parts).astype(np.float64) / parts.shape[1]
    if not np.isfinite(sizes).all():
        raise InputError("The features are too large to multiply. Check the images for extreme values.")
    if not sizes.any():
        raise InputError("No feature varies among the training samples, once any confounds are removed.")
    if len(parts) == 1:
        return np.ones(1)
    scales = 1 / np.where(sizes > 0, sizes, np.inf)
    parts *= scales[:, None, None]
    if corrects_region_sizes(analysis):
        factors = size_factors(parts) ** (analysis.settings.mkl or 0)
        parts *= factors[:, None, None]
        scales *= factors
    cross *= scales[:, None, None]
    return scales
