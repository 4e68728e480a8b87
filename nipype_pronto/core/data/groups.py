"""Small tools for integer codes that put samples into groups."""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints


def combine(*columns: Ints | Floats) -> Ints:
    """One code for each distinct combination of values, numbered from 0 by first appearance."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values = np.unique(column, return_inverse=True)[1]
        _, first, codes = np.unique(codes * len(codes) + values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def first_rows(codes: Ints) -> Ints:
    """The first row of each group, in the order of the codes."""
    return np.unique(codes, return_index=True)[1]


def constant_within(codes: Ints, values: Ints | Floats) -> Bools:
    """For each row, whether its whole group has one value."""
    codes = combine(codes)
    return np.bincount(codes, values != values[first_rows(codes)][codes])[codes] == 0


def group_means(codes: Ints, values: Floats) -> Floats:
    """The mean of the rows in each group. Codes are consecutive from 0."""
    counts = np.bincount(codes)
    sums = np.add.reduceat(values[np.argsort(codes, kind="stable")], np.cumsum(counts) - counts)
    return (sums.T / counts.astype(sums.dtype)).T


def same_partition(first: Ints, second: Ints) -> bool:
    """Whether two codings make the same groups."""
    return np.array_equal(combine(first), combine(second))
