"""Samples by features, seen one block of features at a time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints

BLOCK_VALUES = 2**21


class Features(Protocol):
    """An N x p matrix that need not fit in memory."""

    @property
    def n_samples(self) -> int: ...

    @property
    def mean(self) -> Floats:
        """(p,) float64: each feature's mean over all samples."""

    @property
    def blocks(self) -> Sequence[slice]:
        """Consecutive, non-empty ranges of features that cover all p."""

    def read(self, block: int) -> Floats:
        """A new (N, width) C-ordered array: the features in `blocks[block]`, less `mean`. Thread-safe."""


class ArrayFeatures:
    """Features held in memory. Blocks are float32 if the array is, and otherwise float64."""

    def __init__(self, values: Floats) -> None:
        self.values = values if values.dtype == np.float32 else np.asarray(values, np.float64)
        self.n_samples, n_features = values.shape
        self.mean = values.mean(axis=0, dtype=np.float64).astype(self.values.dtype).astype(np.float64)
        width = max(256, BLOCK_VALUES // self.n_samples)
        self.blocks = [slice(start, min(start + width, n_features)) for start in range(0, n_features, width)]

    def read(self, block: int) -> Floats:
        columns = self.blocks[block]
        return np.subtract(self.values[:, columns], self.mean[columns].astype(self.values.dtype), order="C")


class FeatureSubset:
    """Some ascending columns of other features. Only the blocks that hold any of them are read."""

    def __init__(self, whole: Features, columns: Ints) -> None:
        self.whole, self.columns = whole, columns
        self.n_samples, self.mean = whole.n_samples, whole.mean[columns]
        edges = columns.searchsorted([*(block.start for block in whole.blocks), len(whole.mean)])
        spans = [slice(start, stop) for start, stop in pairwise(edges.tolist())]
        self.sources = [index for index, span in enumerate(spans) if span.start < span.stop]
        self.blocks = [spans[index] for index in self.sources]

    def read(self, block: int) -> Floats:
        source = self.sources[block]
        columns = self.columns[self.blocks[block]] - self.whole.blocks[source].start
        return self.whole.read(source).take(columns, axis=1)

    def read_all(self) -> Floats:
        """The (N, p) centred values."""
        return np.hstack([self.read(block) for block in range(len(self.blocks))])
