"""Names for the kinds of array in signatures, a division that is safe from zeros, and slices of rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

VALUES_AT_ONCE = 2**20


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 where they are not positive."""
    return 1 / np.where(values > 0, values, np.inf)


def row_slices(shape: tuple[int, ...], least: int = 1) -> list[slice]:
    """The rows of an array of that shape, a few at a time, so that what is made from them stays small."""
    step = max(VALUES_AT_ONCE // math.prod(shape[1:]), least)
    return [slice(start, start + step) for start in range(0, shape[0], step)]
