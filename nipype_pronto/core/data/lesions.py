"""Binary maps, such as lesions, and which of their features have enough patients to be tested."""

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.data.features import Features
from nipype_pronto.core.data.groups import group_means

DEFAULT_MIN_OVERLAP = 5


def count_overlap(features: Features, participants: Ints | None) -> tuple[Ints, Ints] | tuple[None, None]:
    """(p,) participants who have each feature in some scan, and (p,) who lack it in some.

    Both are None unless all values are 0 or one other number.
    """
    n = features.n_samples
    if np.isnan(features.mean[0]):
        return None, None  # Only their kernel is known.
    if len(np.unique(features.mean[:: len(features.mean) // 20_000 + 1])) > 4 * n:
        return None, None  # Binary features have few different means.
    values = features.read(0) + features.mean[features.blocks[0]]
    top = values.max()
    if not top > 0:
        return None, None
    # The means of all the blocks must be whole counts, which takes no reading.
    counts = features.mean * n / top
    having = np.rint(counts).astype(np.int32)
    if np.abs(counts - having).max() >= 0.05 or having.min() < 0:
        return None, None
    if np.minimum(np.abs(values), top - values).max() > 1e-4 * top:
        return None, None
    lacking = n - having
    if participants is not None and (people := np.unique(participants, return_inverse=True)[1]).max() < n - 1:
        for block, where in enumerate(features.blocks):
            shares = group_means(people, 1.0 * (features.read(block) + features.mean[where] > top / 2))
            having[where], lacking[where] = np.sum(shares > 1e-6, axis=0), np.sum(shares < 1 - 1e-6, axis=0)
    return having, lacking
