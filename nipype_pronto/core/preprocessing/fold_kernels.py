"""The kernels of one fold, as matrices or as factors, and the few changes that operations are made of."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.low_rank import Kernel, LowRank, kernel_rows


@dataclass(frozen=True)
class FoldKernels(ABC):
    """M kernels for n training and t test rows. All the methods that change them work in place."""

    design: Floats
    """(n + t, k): a constant and the confounds, training rows first."""
    target: Floats
    """(n,) training labels."""

    @abstractmethod
    def put(self, part: int, kernel: Kernel, train: Ints, test: Ints) -> None:
        """Fill in one of the M from the kernel of all the samples."""

    @abstractmethod
    def __getitem__(self, parts: slice) -> Self:
        """A view of some of the M, such as one modality's."""

    @abstractmethod
    def squared_lengths(self) -> Floats:
        """(M, n + t): each row's product with itself."""

    def sizes(self) -> Floats:
        """(M,): the mean squared length of a training row."""
        return self.squared_lengths()[:, : len(self.target)].mean(axis=1)

    @abstractmethod
    def subtract(self, amounts: Floats, combinations: Floats) -> None:
        """From the samples, subtract (n + t, k) amounts of (k, n) combinations of the training samples."""

    @abstractmethod
    def scale_samples(self, factors: Floats) -> None:
        """Multiply each sample by one of (n + t,) factors."""

    @abstractmethod
    def scale_kernels(self, factors: Floats) -> None:
        """Multiply each kernel by one of (M,) factors."""

    @abstractmethod
    def total(self) -> tuple[Kernel, Kernel]:
        """The sum of the M in float64: (n, n) among the training rows, and (t, n) from the test rows."""


@dataclass(frozen=True)
class FoldMatrices(FoldKernels):
    """Kernels as matrices."""

    train: Floats
    """(M, n, n)."""
    cross: Floats
    """(M, t, n)."""
    lengths: Floats
    """(M, t): each test row's product with itself."""

    @classmethod
    def empty(cls, design: Floats, target: Floats, count: int, dtype: type) -> Self:
        """Room for `count` kernels."""
        n, t = len(target), len(design) - len(target)
        train: Floats = np.empty((count, n, n), dtype)
        return cls(design, target, train, np.empty((count, t, n), dtype), np.empty((count, t)))

    def put(self, part: int, kernel: Kernel, train: Ints, test: Ints) -> None:
        self.train[part] = kernel_rows(kernel, train).take(train, axis=1)
        self.cross[part] = kernel_rows(kernel, test).take(train, axis=1)
        self.lengths[part] = kernel.diagonal()[test]

    def __getitem__(self, parts: slice) -> Self:
        return replace(self, train=self.train[parts], cross=self.cross[parts], lengths=self.lengths[parts])

    def squared_lengths(self) -> Floats:
        return np.hstack([np.einsum("mii->mi", self.train), self.lengths])

    def subtract(self, amounts: Floats, combinations: Floats) -> None:
        amounts, test_amounts = np.split(amounts, [len(self.target)])
        for train, cross, lengths in zip(self.train, self.cross, self.lengths, strict=True):
            fitted, test_fitted = combinations @ train, cross @ combinations.T
            core = fitted @ combinations.T
            lengths += np.sum(test_amounts * (test_amounts @ core - 2 * test_fitted), axis=1)
            right = np.vstack([fitted, amounts.T])
            train -= np.hstack([amounts, fitted.T - amounts @ core]) @ right
            cross -= np.hstack([test_amounts, test_fitted - test_amounts @ core]) @ right

    def scale_samples(self, factors: Floats) -> None:
        factors, test_factors = np.split(factors, [len(self.target)])
        self.train[:] *= np.outer(factors, factors)
        self.cross[:] *= np.outer(test_factors, factors)
        self.lengths[:] *= test_factors**2

    def scale_kernels(self, factors: Floats) -> None:
        self.train[:] *= factors[:, None, None]
        self.cross[:] *= factors[:, None, None]
        self.lengths[:] *= factors[:, None]

    def total(self) -> tuple[Kernel, Kernel]:
        if len(self.train) == 1:
            return self.train[0], self.cross[0]
        return self.train.sum(axis=0, dtype=np.float64), self.cross.sum(axis=0, dtype=np.float64)


@dataclass(frozen=True)
class FoldFactors(FoldKernels):
    """Kernels as their factors."""

    factors: Sequence[Floats]
    """M of (n + t, r), training rows first."""

    @classmethod
    def empty(cls, design: Floats, target: Floats, ranks: Sequence[int]) -> Self:
        """Room for factors with so many columns."""
        return cls(design, target, [np.empty((len(design), rank)) for rank in ranks])

    def put(self, part: int, kernel: Kernel, train: Ints, test: Ints) -> None:
        assert isinstance(kernel, LowRank)
        self.factors[part][:] = kernel.left[np.concatenate([train, test])]

    def __getitem__(self, parts: slice) -> Self:
        return replace(self, factors=self.factors[parts])

    def squared_lengths(self) -> Floats:
        return np.array([np.vecdot(one, one) for one in self.factors])

    def subtract(self, amounts: Floats, combinations: Floats) -> None:
        for one in self.factors:
            one -= amounts @ (combinations @ one[: len(self.target)])

    def scale_samples(self, factors: Floats) -> None:
        for one in self.factors:
            one *= factors[:, None]

    def scale_kernels(self, factors: Floats) -> None:
        for one, factor in zip(self.factors, factors, strict=True):
            one *= np.sqrt(factor)

    def total(self) -> tuple[Kernel, Kernel]:
        joined = self.factors[0] if len(self.factors) == 1 else np.hstack(self.factors)
        train, test = np.split(joined, [len(self.target)])
        return LowRank(train), LowRank(test, train)
