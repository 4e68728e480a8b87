"""Ridge regression in which each parcel of features has a gain, for many targets with gains of their own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nipype_pronto.core.arrays import Floats, reciprocal
from nipype_pronto.core.data.low_rank import Kernel, LowRank, is_tall
from nipype_pronto.core.preprocessing.parcel_kernels import SMOOTHING, ParcelKernels

Mix = Callable[[int, Floats], Floats]


class ParcelRidge(ABC):
    """One training set, of n rows that are followed by t others. It has M parcels in all its modalities.

    Parameters
    ----------
    kernels : sequence of ParcelKernels
        For each modality.
    mix : callable
        From a modality's index and (N, k) values of its samples, the (n + t, k) values of the rows.
    n : int
    """

    size: int
    """The side of the matrices that a fit needs."""

    def __init__(self, kernels: Sequence[ParcelKernels], mix: Mix, n: int) -> None:
        self.kernels, self.n = kernels, n
        self.smoothed = [
            _products([mix(at, one.means.get(name, one.values[:, :0])) for at, one in enumerate(kernels)], n)
            for name in SMOOTHING
        ]

    @abstractmethod
    def squared_lengths(self, duals: Floats) -> Floats:
        """(b, M): ‖w‖² in each parcel, for (b, n) dual coefficients."""

    @abstractmethod
    def total_squared_length(self, times: Callable[[Floats], Floats]) -> Floats:
        """(M,): the sum of `squared_lengths` over the rows of an (n, n) matrix A. `times(X)` gives A X."""

    @abstractmethod
    def kernel(self, gains: Floats) -> Kernel:
        """The (n + t, n) kernel, for (M,) gains."""

    @abstractmethod
    def fit(self, gains: Floats, targets: Floats, ridges: Floats) -> tuple[Floats, Floats]:
        """(b, R, n) dual coefficients and (b, R, n + t) decision values, for (b, M) gains and (b, n) targets.

        The (R,) ridges are in units of each kernel's mean diagonal.
        """


class DualRidge(ParcelRidge):
    """Solved in the samples."""

    def __init__(self, kernels: Sequence[ParcelKernels], mix: Mix, n: int) -> None:
        super().__init__(kernels, mix, n)
        self.size = len(kernels[0].places)
        self.mixtures = [mix(at, np.eye(self.size)) for at in range(len(kernels))]

    def squared_lengths(self, duals: Floats) -> Floats:
        pairs = zip(self.kernels, self.mixtures, strict=True)
        return np.hstack([one.squared_lengths(duals @ mixture[: self.n]) for one, mixture in pairs])

    def total_squared_length(self, times: Callable[[Floats], Floats]) -> Floats:
        pairs = zip(self.kernels, self.mixtures, strict=True)
        return np.hstack([one.total_squared_length(times(mixture[: self.n])) for one, mixture in pairs])

    def kernel(self, gains: Floats) -> Floats:
        return next(self._kernels(gains[None]))

    def fit(self, gains: Floats, targets: Floats, ridges: Floats) -> tuple[Floats, Floats]:
        duals = np.empty((len(targets), len(ridges), self.n))
        values = np.empty((len(targets), len(ridges), len(self.mixtures[0])))
        for row, kernel in enumerate(self._kernels(gains)):
            duals[row] = _solve(kernel[: self.n], self.n, targets[row], ridges)[0]
            values[row] = duals[row] @ kernel.T
        return duals, values

    def _kernels(self, gains: Floats) -> Iterator[Floats]:
        pieces = np.split(gains, np.cumsum([len(one.packed) for one in self.kernels])[:-1], axis=1)
        sums = [one.weighted_sums(piece) for one, piece in zip(self.kernels, pieces, strict=True)]
        mixtures = [mixture.astype(np.float32) for mixture in self.mixtures]
        for row in range(len(gains)):
            first, *others = (
                mixture @ (packed[row].take(one.places) @ mixture[: self.n].T)
                for one, packed, mixture in zip(self.kernels, sums, mixtures, strict=True)
            )
            yield sum(others, first.astype(np.float64))


class PrimalRidge(ParcelRidge):
    """Solved in the features, which are fewer than the samples. Each is a parcel."""

    def __init__(self, kernels: Sequence[ParcelKernels], mix: Mix, n: int) -> None:
        super().__init__(kernels, mix, n)
        self.values = np.hstack([mix(at, one.values) for at, one in enumerate(kernels)])
        self.size = self.values.shape[1]
        self.training = self.values[:n]
        self.covariance = self.training.T @ self.training

    def squared_lengths(self, duals: Floats) -> Floats:
        return (duals @ self.training) ** 2

    def total_squared_length(self, times: Callable[[Floats], Floats]) -> Floats:
        return np.sum(times(self.training) ** 2, axis=0)

    def kernel(self, gains: Floats) -> Kernel:
        return _products([self.values * np.sqrt(gains)], self.n)

    def fit(self, gains: Floats, targets: Floats, ridges: Floats) -> tuple[Floats, Floats]:
        weights, penalties = (
            np.empty((len(targets), len(ridges), gains.shape[1])),
            np.empty((len(targets), len(ridges))),
        )
        for row, (roots, products) in enumerate(zip(np.sqrt(gains), targets @ self.training, strict=True)):
            solved, penalties[row] = _solve(
                roots * self.covariance * roots[:, None], self.n, roots * products, ridges
            )
            weights[row] = roots * solved
        values = np.tensordot(weights, self.values.T, 1)
        return (targets[:, None] - values[..., : self.n]) * reciprocal(penalties)[..., None], values


def ridge_solver(kernel: Kernel, ridge: float) -> Callable[[Floats], Floats]:
    """The function from (b, n) targets to dual coefficients, for an (n + t, n) kernel and relative ridge."""
    training = LowRank(kernel.right) if isinstance(kernel, LowRank) else kernel[: kernel.shape[1]]
    penalty = ridge * training.trace() / len(training) or 1
    if not isinstance(training, LowRank):
        inverse = np.linalg.inv(training + penalty * np.eye(len(training)))
        return lambda targets: targets @ inverse
    features = training.left
    inverse = np.linalg.inv(features.T @ features + penalty * np.eye(features.shape[1]))
    return lambda targets: (targets - targets @ features @ inverse @ features.T) / penalty


def _products(features: list[Floats], n: int) -> Kernel:
    """The (n + t, n) kernel of some (n + t, k) features, in the form that suits their shape."""
    values = np.hstack(features)
    return LowRank(values, values[:n]) if is_tall(n, values.shape[1]) else values @ values[:n].T


def _solve(matrix: Floats, n: int, target: Floats, ridges: Floats) -> tuple[Floats, Floats]:
    """(R, size) solutions, and their (R,) penalties: the ridges times the n samples' mean square."""
    penalties = ridges * (np.trace(matrix) / n or 1)
    systems = np.repeat(matrix[None], len(ridges), axis=0)
    systems.reshape(len(ridges), -1)[:, :: len(matrix) + 1] += penalties[:, None]
    return np.linalg.solve(systems, target), penalties
