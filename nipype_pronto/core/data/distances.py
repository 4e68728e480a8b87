"""Distances between samples, from their kernel, with no more than a few rows of them in memory."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints, row_slices
from nipype_pronto.core.data.low_rank import Kernel, kernel_entries, kernel_rows
from nipype_pronto.core.parallel import ordered_map

MOST_NEAREST = 26
"""As many as any search needs: a cluster of copies, and the strangers around it."""
FEWEST_ROWS = 128
"""A product of fewer is slow."""
BUNDLE = 32


class SquaredDistances:
    """Stands for the (N, N) squared distances: `distances[first, second]` computes some of them."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.lengths = kernel, kernel.diagonal()

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, pairs: tuple[Ints, Ints]) -> Floats:
        first, second = pairs
        products = kernel_entries(self.kernel, first, second)
        return np.maximum(self.lengths[first] + self.lengths[second] - 2 * products, 0)

    @cached_property
    def typical(self) -> float:
        """The median, among at most a few hundred samples."""
        some = np.arange(0, len(self), len(self) // 256 + 1)
        first, second = np.triu_indices(len(some), 1)
        return float(np.median(self[some[first], some[second]]))

    @property
    def mean(self) -> float:
        """The mean of all N²."""
        shares = np.full(len(self), 1 / len(self))
        return max(2 * float(self.lengths.mean() - shares @ self.kernel @ shares), 0)

    @cached_property
    def nearest(self) -> tuple[Ints, Floats]:
        """(N, k): each row's `MOST_NEAREST` samples in order, itself included, and their distances."""
        count = min(MOST_NEAREST, len(self))
        samples = self._search(np.arange(len(self)), lambda rows, closeness: _largest(closeness, count))
        distances = self[np.arange(len(self))[:, None], samples]
        order = np.lexsort((samples, distances))
        return np.take_along_axis(samples, order, axis=1), np.take_along_axis(distances, order, axis=1)

    def nearest_stranger(self, rows: Ints, codes: Ints) -> Ints:
        """For each of some rows, the nearest sample that has another of the (N,) codes."""
        listed = self.nearest[0][rows]
        strangers = codes[listed] != codes[rows, None]
        found = listed[np.arange(len(rows)), strangers.argmax(axis=1)]

        def search(some: Ints, closeness: Floats) -> Ints:
            return np.where(codes == codes[some, None], -np.inf, closeness).argmax(axis=1)

        if (unlisted := ~strangers.any(axis=1)).any():
            found[unlisted] = self._search(rows[unlisted], search)
        return found

    def _search(self, rows: Ints, choose: Callable[[Ints, Floats], Ints]) -> Ints:
        """What `choose` picks for a few rows at a time, from numbers that are larger for closer samples."""
        halves = self.lengths / 2

        def visit(some: Ints) -> Ints:
            closeness = kernel_rows(self.kernel, some)
            closeness -= halves
            return choose(some, closeness)

        pieces = [rows[some] for some in row_slices((len(rows), len(self)), FEWEST_ROWS)]
        return np.concatenate(list(ordered_map(visit, pieces)))


def _largest(values: Floats, count: int) -> Ints:
    """The columns of each row's `count` largest values, in any order."""
    bundles = values.shape[1] // BUNDLE
    if bundles <= 2 * count:
        return np.argpartition(values, -count, axis=1)[:, -count:].copy()
    # They lie in the `count` bundles with the largest maxima, and maxima are far quicker than partitions.
    maxima = values[:, : bundles * BUNDLE].reshape(len(values), BUNDLE, bundles).max(axis=1)
    members = (_largest(maxima, count)[:, :, None] + bundles * np.arange(BUNDLE)).reshape(len(values), -1)
    unbundled = np.tile(np.arange(bundles * BUNDLE, values.shape[1]), (len(values), 1))
    columns = np.hstack([members, unbundled])
    return np.take_along_axis(columns, _largest(np.take_along_axis(values, columns, axis=1), count), axis=1)
