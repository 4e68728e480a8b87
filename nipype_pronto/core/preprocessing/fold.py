"""From raw kernels to what a machine sees in one fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.design_matrix import DesignCoding
from nipype_pronto.core.data.low_rank import Kernel
from nipype_pronto.core.machines import Gram, Solution
from nipype_pronto.core.preprocessing.fold_kernels import FoldFactors, FoldKernels, FoldMatrices
from nipype_pronto.core.preprocessing.kernels import linear_kernels, stack_dtype
from nipype_pronto.core.preprocessing.operations import (
    KERNEL_OPERATIONS,
    FeatureOperations,
    KernelOperation,
)
from nipype_pronto.core.preprocessing.parcel_kernels import ParcelKernels, Parcellation, parcel_count
from nipype_pronto.core.preprocessing.region_sizes import size_factors
from nipype_pronto.core.progress import listening
from nipype_pronto.errors import InputError


class ConstantFeaturesError(InputError):
    """No feature varies among the training samples."""


@dataclass(frozen=True)
class FoldSolution(Solution):
    """B models of a fold, with what adapting and harmonising add to the machine's solution."""

    added: Floats | None = None
    """(B, n + t): their share of the decision values of the training and the test rows."""
    held_out_slopes: Floats | None = None
    """(B,): of decision values on targets, where inner folds have measured them."""
    member_duals: Floats | None = None
    """(B, ridge members, n), of an adaptive model."""
    parcel_gains: Floats | None = None
    """(B, parcels), of its focal members."""
    confound_slopes: Floats | None = None
    """(B, k): what each column of the design after the constant adds to the decision value."""

    def scaled(self, factors: Floats) -> "FoldSolution":
        """The models with their weights times (B,) factors."""
        linear = {name: getattr(self, name) for name in ("dual", "added", "member_duals", "confound_slopes")}
        return replace(self, **{name: (one.T * factors).T for name, one in linear.items() if one is not None})


@dataclass(frozen=True)
class PreparedFold:
    """A fold's kernels after every operation, all fitted on `train`."""

    train: Ints
    test: Ints
    gram: Gram
    cross: Sequence[Kernel] | Floats
    """(M, t, n) for MKL, and otherwise their sum, (1, t, n)."""
    lengths: Floats
    """(t,) squared lengths of the test rows."""
    feature_operations: list[FeatureOperations]
    """For each modality."""
    operations: list[dict[str, KernelOperation]]
    """For each modality, by name, in order."""
    scales: Floats
    """(M,): what each kernel was multiplied by."""
    coding: DesignCoding
    design: Floats
    """(n + t, 1 + k): a constant and the confounds, training rows first."""
    parcels: list[ParcelKernels]
    """For each modality, if the model adapts."""

    @property
    def parts(self) -> Sequence[Kernel] | Floats:
        """The training kernels that match `cross`."""
        return [self.gram.kernel] if self.gram.parts is None else self.gram.parts

    def decide(self, solution: FoldSolution, training_rows: bool = False) -> Floats:
        """(rows of the solution, t) decision values for the test rows, or for the training rows."""
        kernels, weights = self.parts if training_rows else self.cross, solution.kernel_weights
        values = solution.intercept[:, None]
        if solution.added is not None:
            values = values + np.split(solution.added, [len(self.train)], axis=1)[not training_rows]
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

    def mix(self, modality: int, samples: Floats) -> Floats:
        """(n + t, k): the training and test rows of (N, k) samples, after a modality's kernel operations."""
        mixed = samples[np.concatenate([self.train, self.test])]
        for operation in self.operations[modality].values():
            mixed = operation.mix(mixed)
        return mixed


def corrects_region_sizes(analysis: Analysis) -> bool:
    """Whether region kernels are rescaled, since under MKL the default hard margin favours large regions."""
    settings = analysis.settings
    hard = analysis.machine.name in ("svm", "svr") and settings.cost is None and not settings.tune
    return hard and bool(settings.mkl) and any(one.regions for one in analysis.modalities)


def prepare_fold(analysis: Analysis, train: Ints, test: Ints, target: Floats) -> PreparedFold:
    """Fit the operations on the `train` rows, and apply them to those and `test`. `target` is (N,)."""
    samples = analysis.samples
    coding = DesignCoding.fit(samples.confounds, train)
    design = coding.design(samples.confounds, np.concatenate([train, test]))
    fitted = [FeatureOperations(analysis, one, train, target) for one in analysis.modalities]

    kernels, operations = _empty_kernels(analysis, design, target[train]), []
    for modality, own, where in zip(analysis.modalities, fitted, analysis.kernel_slices, strict=True):
        with listening(None):
            raw = (
                linear_kernels(modality.features, modality.part_of, _transform(own))
                if own.key
                else modality.kernels
            )
        for part, kernel in enumerate(raw, where.start):
            kernels.put(part, kernel, train, test)
        operations.append(
            {
                name: kind(kernels[where])
                for name, kind in KERNEL_OPERATIONS.items()
                if kind.wanted(analysis, modality)
            }
        )

    scales = _put_on_one_scale(analysis, kernels)
    total, cross = kernels.total()
    apart = kernels if isinstance(kernels, FoldMatrices) and analysis.learns_kernels else None
    gram = Gram(
        total,
        sum(modality.n_features for modality in analysis.modalities),
        None if samples.groups is None else samples.groups[train],
        apart.train if apart else None,
        design[: len(train), 1:] if samples.confounds else None,
    )
    parcels = [_parcel_kernels(analysis, *pair) for pair in enumerate(fitted) if analysis.settings.adapt]
    return PreparedFold(
        train,
        test,
        gram,
        apart.cross if apart else [cross],
        kernels.squared_lengths()[:, len(train) :].sum(axis=0),
        fitted,
        operations,
        scales,
        coding,
        design,
        parcels,
    )


def _empty_kernels(analysis: Analysis, design: Floats, target: Floats) -> FoldKernels:
    if analysis.factored:
        return FoldFactors.empty(design, target, [one.n_features for one in analysis.modalities])
    count = analysis.kernel_slices[-1].stop
    return FoldMatrices.empty(design, target, count, stack_dtype(count, len(analysis.samples)))


def _transform(operations: FeatureOperations) -> Callable[[Floats], Floats]:
    """The operations, for a kernel. Centring on their rows first keeps an outlier from costing digits."""

    def transform(values: Floats) -> Floats:
        for operation in operations.fitted[-1:]:
            values -= (operation.rows / operation.rows.sum()).astype(values.dtype) @ values
        return operations.transform(values)[0]

    return transform


def _parcel_kernels(analysis: Analysis, index: int, operations: FeatureOperations) -> ParcelKernels:
    """One set serves all the folds, unless they rescale the features."""
    modality, n = analysis.modalities[index], analysis.n_analysed or len(analysis.samples)
    tall = analysis.feature_slices[-1].stop < n
    count = n if tall else parcel_count(n, len(analysis.modalities))
    parcellation = analysis.cached(("parcellation", index), lambda: Parcellation.of(modality, count))

    def compute() -> ParcelKernels:
        return ParcelKernels(modality, parcellation, _transform(operations), keep_values=tall)

    return compute() if operations.key else analysis.cached(("parcel kernels", index), compute)


def _put_on_one_scale(analysis: Analysis, kernels: FoldKernels) -> Floats:
    """Give several kernels a mean diagonal of 1, in place, and return the (M,) factors."""
    sizes = kernels.sizes()
    if not np.isfinite(sizes).all():
        raise InputError("The features are too large to multiply. Check the images for extreme values.")
    if not sizes.any():
        raise ConstantFeaturesError(
            "No feature varies among the training samples, once any confounds are removed."
        )
    if len(sizes) == 1:
        return np.ones(1)
    scales = 1 / np.where(sizes > 0, sizes, np.inf)
    kernels.scale_kernels(scales)
    if isinstance(kernels, FoldMatrices) and corrects_region_sizes(analysis):
        factors = size_factors(kernels.train) ** (analysis.settings.mkl or 0)
        kernels.scale_kernels(factors)
        scales *= factors
    return scales
