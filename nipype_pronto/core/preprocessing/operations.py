"""Operations: all that is done to the features before the machine sees them.

An operation is fitted on training rows, may read their labels, and has an adjoint that carries the machine's
weights back to the raw features. A new one is a subclass of one of the two kinds here, and a line in
`FEATURE_OPERATIONS` or `KERNEL_OPERATIONS`. Folds, permutations, maps and prediction need no more.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.preprocessing.kernels import inverse_sd, standardise
from nipype_pronto.errors import InputError


class Operation(ABC):
    """What both kinds share."""

    @staticmethod
    @abstractmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        """Whether the settings call for it on this modality."""

    @staticmethod
    def reads_labels(analysis: Analysis) -> bool:
        """Whether its fit depends on the labels, so that each permutation needs one of its own."""
        return False


class FeatureOperation(Operation):
    """One that multiplies each feature by a factor. It needs a new kernel whenever it is fitted.

    The features are never all in memory, so `fit` only says how much each sample counts, such as which are
    the training controls. The factors are worked out from that whenever a block is read.
    """

    @staticmethod
    @abstractmethod
    def fit(analysis: Analysis, train: Ints, target: Floats) -> np.ndarray:
        """Its (N,) fit to the training rows. `target` is (N,), and must be read only at those."""

    @staticmethod
    @abstractmethod
    def transform(values: Floats, fit: np.ndarray) -> Floats:
        """An (N, width) block after the operation. It may be changed in place, and shifted by a constant."""

    @staticmethod
    @abstractmethod
    def adjoint(weights: Floats, values: Floats, fits: np.ndarray) -> Floats:
        """Carry (B, k, width) weights on its output to its input `values`, for (B, N) fits or for one."""


class Scale(FeatureOperation):
    """Divide each feature by its SD over the training rows, or over their controls (Linn et al. 2016)."""

    @staticmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        scale = analysis.settings.scale
        return modality.mixed_units if scale == "auto" else scale != "none"

    @staticmethod
    def reads_labels(analysis: Analysis) -> bool:
        return analysis.settings.scale == "controls" and analysis.samples.controls is None

    @staticmethod
    def fit(analysis: Analysis, train: Ints, target: Floats) -> Bools:
        rows, controls = np.isin(np.arange(len(target)), train), analysis.samples.controls
        if analysis.settings.scale == "controls":
            rows &= target == analysis.control_class if controls is None else controls
            if rows.sum() < 2:
                raise InputError("--scale controls needs at least two controls in every training set.")
        return rows

    @staticmethod
    def transform(values: Floats, fit: Bools) -> Floats:
        return standardise(values, fit)

    @staticmethod
    def adjoint(weights: Floats, values: Floats, fits: Bools) -> Floats:
        return weights * inverse_sd(values, fits)[:, None]


@dataclass(frozen=True)
class FoldKernels:
    """A modality's M kernels for n training and t test rows. Operations change the arrays in place."""

    train: Floats
    """(M, n, n)."""
    cross: Floats
    """(M, t, n)."""
    lengths: Floats
    """(M, t): each test row's product with itself."""
    design: Floats
    """(n + t, k): a constant and the confounds, training rows first."""
    target: Floats
    """(n,) training labels."""


class KernelOperation(Operation):
    """One that mixes or rescales samples, and so is exact on the kernel.

    Constructing one fits it on the training rows, and applies it to the kernels.
    """

    affine: ClassVar[bool] = True
    """Whether it only subtracts `design @ maps`, and so a saved model can do without its maps."""
    rows: Floats
    """(k, n): `rows @ X` of its input's training samples are its maps, such as the mean image."""

    @abstractmethod
    def __init__(self, kernels: FoldKernels) -> None: ...

    @abstractmethod
    def adjoint(self, dual: Floats) -> Floats:
        """Turn (..., n) coefficients on the samples that come out into those on the samples that go in."""

    @staticmethod
    @abstractmethod
    def transform(values: Floats, maps: Floats, design: Floats) -> Floats:
        """The same operation on the features of new samples, (t, p), given its (k, p) maps."""


class Remove(KernelOperation):
    """Subtract the training mean and the confounds' least-squares effect: x - z pinv(Z) X."""

    columns: ClassVar[slice] = slice(None)

    def __init__(self, kernels: FoldKernels) -> None:
        n = kernels.train.shape[1]
        self.design, test_design = np.split(kernels.design[:, self.columns], [n])
        self.rows = np.linalg.pinv(self.design, 1e-10)
        if np.trace(self.rows @ self.design) > n - 1.5:
            raise InputError(
                f"The confounds have as many terms as the {n} training samples, so nothing would be left. "
                "Remove fewer, and no column of ids."
            )
        for train, cross, lengths in zip(kernels.train, kernels.cross, kernels.lengths, strict=True):
            before = np.trace(train)
            fitted, test_fitted = self.rows @ train, cross @ self.rows.T
            core = fitted @ self.rows.T
            lengths += np.sum(test_design * (test_design @ core - 2 * test_fitted), axis=1)
            right = np.vstack([fitted, self.design.T])
            train -= np.hstack([self.design, fitted.T - self.design @ core]) @ right
            cross -= np.hstack([test_design, test_fitted - test_design @ core]) @ right
            if np.trace(train) <= 1e-6 * before:  # Only rounding is left, and scaling would blow it up.
                train[:] = cross[:] = 0

    @staticmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        return True

    def adjoint(self, dual: Floats) -> Floats:
        return dual - (dual @ self.design) @ self.rows

    @staticmethod
    def transform(values: Floats, maps: Floats, design: Floats) -> Floats:
        return values - design[:, : len(maps)] @ maps


class Normalise(KernelOperation):
    """Scale each sample to unit length over the whole modality."""

    affine = False

    def __init__(self, kernels: FoldKernels) -> None:
        squared = np.einsum("mii->i", kernels.train).astype(np.float64)
        self.rows = np.empty((0, len(squared)))
        self.factors = _inverse_root(squared, floor=1e-10 * squared.mean())
        test_factors = _inverse_root(kernels.lengths.sum(axis=0), floor=1e-10 * squared.mean())
        kernels.train[:] *= np.outer(self.factors, self.factors)
        kernels.cross[:] *= np.outer(test_factors, self.factors)
        kernels.lengths[:] *= test_factors**2

    @staticmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        return analysis.settings.normalise

    def adjoint(self, dual: Floats) -> Floats:
        return dual * self.factors

    @staticmethod
    def transform(values: Floats, maps: Floats, design: Floats) -> Floats:
        return values * _inverse_root(np.sum(values**2, axis=1, keepdims=True), floor=0)


class Recentre(Remove):
    """Normalising moves the mean, and machines expect a centred kernel."""

    columns = slice(1)

    @staticmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        return analysis.settings.normalise


def _inverse_root(squared: Floats, floor: float) -> Floats:
    """A sample at the centre has no direction, and stays there."""
    return 1 / np.sqrt(np.where(squared > floor, squared, np.inf))


# In the order that they act. Saved models hold the names.
FEATURE_OPERATIONS: tuple[type[FeatureOperation], ...] = (Scale,)
KERNEL_OPERATIONS: dict[str, type[KernelOperation]] = {
    "remove": Remove,
    "normalise": Normalise,
    "recentre": Recentre,
}


def reads_labels(analysis: Analysis) -> bool:
    """Whether any operation in use depends on the labels."""
    kinds = (*FEATURE_OPERATIONS, *KERNEL_OPERATIONS.values())
    return any(
        kind.wanted(analysis, one) and kind.reads_labels(analysis)
        for kind in kinds
        for one in analysis.modalities
    )


def feature_operations(analysis: Analysis, modality: int) -> list[tuple[int, type[FeatureOperation]]]:
    """Those that act on a modality, each with its place in `FEATURE_OPERATIONS`."""
    chosen = analysis.modalities[modality]
    return [(place, kind) for place, kind in enumerate(FEATURE_OPERATIONS) if kind.wanted(analysis, chosen)]
