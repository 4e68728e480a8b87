"""From raw kernels to what a machine sees in one fold."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.design_matrix import DesignCoding
from nipype_pronto.core.machines import Gram, Solution
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.preprocessing.kernels import compute_kernels, stack_dtype
from nipype_pronto.core.preprocessing.operations import OPERATIONS, FoldKernels, Operation
from nipype_pronto.core.preprocessing.region_sizes import size_factors
from nipype_pronto.core.progress import listening
from nipype_pronto.errors import InputError


@dataclass(frozen=True)
class Pipeline:
    """The operations fitted to one modality, by name, in order."""

    steps: dict[str, Operation]

    def back(self, dual: Floats, before: str | None = None) -> Floats:
        """Carry coefficients to the raw samples, from the end or from the input of step `before`."""
        names = list(self.steps)
        for name in reversed(names[: names.index(before)] if before else names):
            dual = self.steps[name].back(dual)
        return dual


@dataclass(frozen=True)
class PreparedFold:
    """A fold's kernels after every operation, all fitted on `train`."""

    train: Ints
    gram: Gram
    cross: Floats
    """(M, t, n) for MKL, and otherwise their sum, (1, t, n)."""
    lengths: Floats
    """(t,)."""
    pipelines: list[Pipeline]
    scales: Floats
    """(M,): what each kernel was multiplied by."""
    scaling_rows: Bools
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


def prepare(analysis: Analysis, train: Ints, test: Ints, target: Floats) -> PreparedFold:
    """Fit the operations on `train`. `target`, (N,), is read only to find the training controls."""
    samples, count = analysis.samples, analysis.kernel_slices[-1].stop
    dtype = stack_dtype(count, len(samples))
    parts, cross = (
        np.empty((count, len(train), len(train)), dtype),
        np.empty((count, len(test), len(train)), dtype),
    )
    lengths = np.empty((count, len(test)))
    coding = DesignCoding.fit(samples.confounds, train)
    design = coding.design(samples.confounds, np.concatenate([train, test]))
    scaling_rows = analysis.scaling_rows(train, target)

    pipelines = []
    for view, where in zip(analysis.views, analysis.kernel_slices, strict=True):
        raw = view.kernels
        if analysis.is_scaled(view):
            with listening(None):
                raw = compute_kernels(view.features, view.part_of, scaling_rows)
        for part, kernel in enumerate(raw, where.start):
            columns = kernel.take(train, axis=1)
            parts[part], cross[part], lengths[part] = columns[train], columns[test], kernel[test, test]
        kernels = FoldKernels(parts[where], cross[where], lengths[where], design)
        steps = {name: kind(kernels) for name, kind in OPERATIONS.items() if kind.wanted(analysis.model)}
        pipelines.append(Pipeline(steps))

    sizes = np.einsum("mii->m", parts).astype(np.float64) / len(train)
    if not np.isfinite(sizes).all():
        raise InputError("The features are too large to multiply. Check the images for extreme values.")
    if not sizes.any():
        raise InputError("No feature varies among the training samples, once any confounds are removed.")
    scales = np.ones(1)
    if count > 1:
        scales = 1 / np.where(sizes > 0, sizes, np.inf)
        parts *= scales[:, None, None]
        if analysis.corrects_region_sizes:
            factors = size_factors(parts) ** (analysis.model.mkl or 0)
            parts *= factors[:, None, None]
            scales *= factors
        cross *= scales[:, None, None]
    gram = Gram(
        parts[0] if count == 1 else parts.sum(axis=0, dtype=np.float64),
        sum(view.n_features for view in analysis.views),
        None if samples.groups is None else samples.groups[train],
        parts if analysis.learns_kernels else None,
    )
    cross = cross if analysis.learns_kernels else cross.sum(axis=0, keepdims=True, dtype=np.float64)
    return PreparedFold(train, gram, cross, scales @ lengths, pipelines, scales, scaling_rows, coding)
