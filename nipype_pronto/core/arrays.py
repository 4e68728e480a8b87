"""Names for the kinds of array in signatures, and a division that is safe from zeros."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 where they are not positive."""
    return 1 / np.where(values > 0, values, np.inf)
