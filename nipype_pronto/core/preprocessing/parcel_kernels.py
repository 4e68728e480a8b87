"""The kernels of many small parcels, and of smoothed features, that an adaptive model is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.parcels import grow_parcels

MOST_PARCELS = 1500
FEWEST_PARCELS = 16
MOST_VALUES = 2**27
"""Of all the parcels' kernels together. A large study gets fewer, larger parcels."""
SMOOTHING = {"smoothed": (512, 2), "coarse": (128, 4)}
"""For each smoothness, the parcels whose means are its features, and how many such divisions overlap."""


@dataclass(frozen=True)
class Parcellation:
    """Divisions of a modality's p features, which depend only on where they lie."""

    of_feature: Ints
    """(divisions, p) indices among M parcels. Two divisions overlap, so that no effect is cut in both."""
    smoothers: dict[str, Any]
    """Sparse (m, p) matrices whose rows have unit length, and average a parcel."""

    @classmethod
    def of(cls, modality: Modality, count: int) -> "Parcellation":
        """About `count` parcels, or one for each feature if there are no more."""
        from scipy.sparse import csc_array

        p, rng = len(modality.features.mean), np.random.default_rng(0)

        def divide(size: int, times: int) -> Ints:
            return np.array(
                [grow_parcels(modality.contacts, p, size, rng) + size * one for one in range(times)]
            )

        smoothers = {}
        for name, (size, times) in SMOOTHING.items() if modality.contacts is not None else ():
            parcels = divide(max(1, min(size, p * size // 2048)), times)
            weights = np.bincount(parcels.ravel())[parcels].astype(np.float32) ** -0.5
            smoothers[name] = csc_array((weights.ravel(), (parcels.ravel(), np.tile(np.arange(p), times))))
        return cls(np.arange(p)[None] if p <= count else divide(count // 2, 2), smoothers)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.of_feature.ravel())


def parcel_count(n_samples: int, n_modalities: int) -> int:
    """How many parcels each modality can afford."""
    affordable = min(MOST_PARCELS, 2 * MOST_VALUES // n_samples**2)
    return max(FEWEST_PARCELS, affordable // n_modalities)


class ParcelKernels:
    """A modality's N samples, as each parcel and each smoothness sees them. It takes one pass.

    Parameters
    ----------
    modality : Modality
    parcellation : Parcellation
    transform : callable
        What is done to each block of features first.
    keep_values : bool
        Keep the features, (N, p), in place of kernels. It suits fewer features than samples.

    Attributes
    ----------
    means : dict of arrays of shape (N, m)
        The smoothed features.
    """

    def __init__(
        self,
        modality: Modality,
        parcellation: Parcellation,
        transform: Callable[[Floats], Floats],
        keep_values: bool,
    ) -> None:
        features, n = modality.features, modality.features.n_samples
        side = 0 if keep_values else n
        self.parcellation, self.upper = parcellation, np.triu_indices(side)
        self.means = {name: np.zeros((n, one.shape[0])) for name, one in parcellation.smoothers.items()}
        # Only the upper triangles are kept, which halves the memory and every product.
        self.packed = np.zeros((len(parcellation.sizes), len(self.upper[0])), np.float32)
        self.places = np.empty((side, side), np.intp)
        self.places[self.upper] = self.places.T[self.upper] = np.arange(len(self.upper[0]))
        self.twice = np.where(np.equal(*self.upper), 1, 2).astype(np.float32)
        kept: list[Floats] = [np.empty((n, 0))]
        triangle = np.ravel_multi_index(self.upper, (n, n))
        for index, where in enumerate(features.blocks):
            rows = np.ascontiguousarray(transform(features.read(index)).T)
            for name, smoother in parcellation.smoothers.items():
                self.means[name] += (smoother[:, where] @ rows).T
            if keep_values:
                kept.append(rows.T)
                continue
            for parcels in parcellation.of_feature[:, where]:
                order = np.argsort(parcels, kind="stable")
                present, starts = np.unique(parcels[order], return_index=True)
                for parcel, members in zip(present, np.split(rows[order], starts[1:]), strict=True):
                    self.packed[parcel] += (members.T @ members).take(triangle)
        self.values = np.hstack(kept)

    def squared_lengths(self, coefficients: Floats) -> Floats:
        """(b, M): aᵀK a in each parcel, for (b, N) coefficients a."""
        rows = coefficients.astype(np.float32)
        return (
            rows.take(self.upper[0], axis=1) * rows.take(self.upper[1], axis=1) * self.twice
        ) @ self.packed.T

    def total_squared_length(self, coefficients: Floats) -> Floats:
        """(M,): the sum of `squared_lengths`, at the cost of one."""
        return self.packed @ ((coefficients.T @ coefficients)[self.upper] * self.twice).astype(np.float32)

    def weighted_sums(self, gains: Floats) -> Floats:
        """(b, N (N + 1) / 2) sums of the kernels, for (b, M) gains. Indexed by `places`, a row is (N, N)."""
        return gains.astype(np.float32) @ self.packed
