"""Binary maps, such as lesions, and which of their features have enough patients to be tested."""

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.data.features import Features

DEFAULT_MIN_OVERLAP = 5


def count_overlap(features: Features) -> Ints | None:
    """(p,): how many samples have each feature, or None unless all values are 0 or one other number."""
    if len(np.unique(features.mean[:: len(features.mean) // 20_000 + 1])) > 4 * features.n_samples:
        return None  # Binary features have few different means.
    values = features.read(0) + features.mean[features.blocks[0]]
    top = values.max()
    if not top > 0 or np.minimum(np.abs(values), top - values).max() > 1e-4 * top:
        return None
    # The means of the other blocks show as much, without reading them.
    counts = features.mean * features.n_samples / top
    whole = np.rint(counts)
    return whole.astype(np.int32) if np.abs(counts - whole).max() < 0.05 and whole.min() >= 0 else None
