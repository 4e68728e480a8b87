"""A few numbers for each sample, which show the units that its values are in."""

from typing import NamedTuple

import numpy as np

from nipype_pronto.io.spaces.base import Values

NEGLIGIBLE = 2e-5
"""A share of the peak. What lies below is a zero that interpolation or 16-bit scale factors left inexact."""
ENOUGH = 1024
"""Values to take a median from."""


class Profile(NamedTuple):
    """Statistics of a sample's finite non-zero values. Without zeros, a lesion's size does not matter."""

    peak: float = 0.0
    """The largest magnitude. It is 0 for an empty sample."""
    median: float = 0.0
    """The median magnitude."""
    extent: float = 0.0
    """About how many there are."""
    shift: float = 0.0
    """Their mean difference from a reference sample."""
    spread: float = 0.0
    """The SD of those differences."""
    binary: bool = False
    """Whether all are one value."""


def profile(values: Values, differences: Values) -> Profile:
    """The profile of a sample's (m,) values, given their (m,) differences from a reference."""
    peak = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if not np.isfinite(peak):
        finite = np.isfinite(values)
        return profile(values[finite], differences[finite])
    if not peak:
        return Profile()
    # Every few values are enough, unless most are zero.
    for step in (len(values) // (2 * ENOUGH) | 1, 1):
        some = values[::step]
        used = np.flatnonzero((some > NEGLIGIBLE * peak) | (some < -NEGLIGIBLE * peak))
        if len(used) >= ENOUGH / 4 or step == 1:
            break
    extent, used = len(used) * step, used[:: len(used) // (2 * ENOUGH) | 1] * step
    some, differences = values[used].astype(np.float64), differences[used].astype(np.float64)
    median = np.partition(np.abs(some), len(some) // 2)[len(some) // 2]
    binary = bool(np.ptp(some) <= NEGLIGIBLE * peak)
    return Profile(peak, float(median), extent, float(differences.mean()), float(differences.std()), binary)
