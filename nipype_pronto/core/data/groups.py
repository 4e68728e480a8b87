"""Small tools for integer codes that put samples into groups."""

from collections.abc import Sequence

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints


def sorted_codes(*columns: Sequence[str] | Ints | Floats) -> Ints:
    """(N,) a code for each combination of values, numbered in sorted order.

    Folds and shuffles follow these numbers, so unlike those of `combine` they must not
    depend on the order of the rows.
    """
    codes = np.unique(np.asarray(columns[0]), return_inverse=True)[1]
    for column in columns[1:]:
        ranks = np.unique(np.asarray(column), return_inverse=True)[1]
        codes = np.unique(codes * len(codes) + ranks, return_inverse=True)[1]
    return codes


def combine(*columns: Ints | Floats) -> Ints:
    """One code for each distinct combination of values, numbered from 0 by first appearance."""
    codes = sorted_codes(*columns)
    return np.argsort(np.argsort(first_rows(codes)))[codes]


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


def join_pairs(codes: Ints, pairs: Ints) -> Ints:
    """The codes, from 0, with those of each pair of rows made one."""
    codes = codes.copy()
    for first, second in pairs:
        if codes[first] != codes[second]:
            codes[codes == codes[second]] = codes[first]
    return combine(codes)


def link_rows(codes: Ints) -> Ints:
    """(k, 2) pairs that link the first row with each code to the others."""
    first = first_rows(codes := combine(codes))[codes]
    others = np.flatnonzero(first != np.arange(len(codes)))
    return np.column_stack([first[others], others])
