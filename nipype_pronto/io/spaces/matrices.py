"""Connectivity matrices: their edges, their symmetry, and stacks of them."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from nipype_pronto.core.arrays import Ints
from nipype_pronto.errors import InputError

ROUNDING = 1e-5
FEWEST_LISTED = 10
"""Fewer pairs of counts than this may be in order by chance."""


@lru_cache(maxsize=8)
def edges(nodes: int) -> tuple[Ints, ...]:
    """The rows and the columns of the cells above the diagonal."""
    return np.triu_indices(nodes, 1)


def is_square(array: NDArray) -> bool:
    """Whether it is a square matrix."""
    return array.ndim == 2 and array.shape[0] == array.shape[1]


def is_symmetric(array: NDArray) -> bool:
    """Whether it is a square matrix that equals its transpose, but for rounding."""
    if not is_square(array):
        return False
    upper, lower = array[edges(len(array))], array.T[edges(len(array))]
    if np.array_equal(upper, lower):
        return True
    scale = np.abs(upper[np.isfinite(upper)]).max(initial=0)
    return np.allclose(upper, lower, rtol=0, atol=ROUNDING * scale, equal_nan=True)


def undirected_edges(array: NDArray) -> NDArray | None:
    """The value of each of `edges`, if the matrix is symmetric or has only one triangle filled.

    The other triangle may hold zeros, as MRtrix writes it, or missing values.
    """
    if not is_square(array):
        return None
    upper, lower = array[edges(len(array))], array.T[edges(len(array))]
    if is_symmetric(array):
        return upper
    for filled, other in ((upper, lower), (lower, upper)):
        if np.isnan(other).all():
            return filled
    for filled, other in ((upper, lower), (lower, upper)):
        if not np.nan_to_num(other).any():
            return filled
    return None


def is_edge_list(array: NDArray) -> bool:
    """Whether each row of a 2-D array is two nodes and a weight. Such a row need not be one edge in all."""
    pairs = array[:, :2]
    if array.shape[1] != 3 or len(array) < FEWEST_LISTED or not np.array_equal(pairs, np.abs(pairs).round()):
        return False
    in_order = any(np.array_equal(one, np.unique(one, axis=0)) for one in (pairs, pairs[:, ::-1]))
    return in_order and all(len(np.unique(nodes)) < len(nodes) for nodes in pairs.T)


def stack_axis(array: NDArray, path: str) -> int | None:
    """The axis that counts a stack of square matrices: first in NumPy's habit, and last in MATLAB's."""
    if array.ndim != 3:
        return None
    axes = [axis for axis in (0, 2) if is_square(np.moveaxis(array, axis, 0)[0])]
    if len(axes) == 2:
        axes = [
            axis
            for axis in axes
            if all(undirected_edges(matrix) is not None for matrix in np.moveaxis(array, axis, 0))
        ]
        if len(axes) != 1:
            raise InputError(
                f"{path} has shape {array.shape}, and its values do not show which axis counts the samples. "
                "Save each sample in a file of its own."
            )
    return axes[0] if axes else None
