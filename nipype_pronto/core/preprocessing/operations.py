"""Operations: fitted on training rows, applied to kernels, and able to carry a dual vector back.

A new one is a subclass here and a line in `OPERATIONS`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.errors import InputError
from nipype_pronto.settings import ModelSettings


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


class Operation(ABC):
    """Constructing one fits it on the training rows, and applies it to all the kernels."""

    affine: ClassVar[bool] = True
    """Whether it only subtracts the design times its maps."""
    rows: Floats
    """(k, n): the combinations of its input's training samples that `transform` needs as maps."""

    @abstractmethod
    def __init__(self, kernels: FoldKernels) -> None: ...

    @staticmethod
    @abstractmethod
    def wanted(model: ModelSettings) -> bool:
        """Whether these settings call for it."""

    @abstractmethod
    def back(self, dual: Floats) -> Floats:
        """Turn (..., n) coefficients on the samples that come out into those on the samples that go in."""

    @staticmethod
    @abstractmethod
    def transform(values: Floats, maps: Floats, design: Floats) -> Floats:
        """The same operation on the features of new samples, (t, p), given its (k, p) maps."""


class Remove(Operation):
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
    def wanted(model: ModelSettings) -> bool:
        return True

    def back(self, dual: Floats) -> Floats:
        return dual - (dual @ self.design) @ self.rows

    @staticmethod
    def transform(values: Floats, maps: Floats, design: Floats) -> Floats:
        return values - design[:, : len(maps)] @ maps


class Normalise(Operation):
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
    def wanted(model: ModelSettings) -> bool:
        return model.normalise

    def back(self, dual: Floats) -> Floats:
        return dual * self.factors

    @staticmethod
    def transform(values: Floats, maps: Floats, design: Floats) -> Floats:
        return values * _inverse_root(np.sum(values**2, axis=1, keepdims=True), floor=0)


class Recentre(Remove):
    """Normalising moves the mean, and machines expect a centred kernel."""

    columns = slice(1)

    @staticmethod
    def wanted(model: ModelSettings) -> bool:
        return model.normalise


def _inverse_root(squared: Floats, floor: float) -> Floats:
    """A sample at the centre has no direction, and stays there."""
    return 1 / np.sqrt(np.where(squared > floor, squared, np.inf))


# In the order that they act. Saved models hold these names.
OPERATIONS: dict[str, type[Operation]] = {"remove": Remove, "normalise": Normalise, "recentre": Recentre}
