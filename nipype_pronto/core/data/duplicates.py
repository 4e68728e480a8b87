"""Finding scans that are copies of each other, and keeping them together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.data.distances import SquaredDistances
from nipype_pronto.core.data.groups import first_rows, join_pairs
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.samples import Samples

IDENTICAL = 1e-4
"""Of the typical squared distance. It allows for a copy saved with less precision."""
ALIKE_THROUGHOUT = 1e-2
"""The same with standardised features, so that a few large ones cannot make strangers identical."""
FEWEST_FEATURES = 50
"""With fewer, different people can be equal by chance."""
MOST_COPIES = 5
"""An image that more samples share, such as an empty lesion mask, identifies nobody."""


def find_duplicates(modalities: Sequence[Modality], distances: Sequence[SquaredDistances]) -> Ints:
    """(k, 2) pairs of rows that are identical in some modality, given each one's squared distances."""
    pairs = [np.empty((0, 2), np.intp)]
    for modality, between in zip(modalities, distances, strict=True):
        if modality.n_features >= FEWEST_FEATURES:
            neighbours, nearest = between.nearest
            same = nearest <= IDENTICAL * between.typical
            same[same.sum(axis=1) > MOST_COPIES] = False
            same &= neighbours > np.arange(len(same))[:, None]
            found = np.column_stack([np.nonzero(same)[0], neighbours[same]])
            if len(found):
                standardised = SquaredDistances(modality.standardised_kernel())
                found = found[
                    standardised[found[:, 0], found[:, 1]] <= ALIKE_THROUGHOUT * standardised.typical
                ]
            pairs.append(found)
    return np.unique(np.concatenate(pairs), axis=0)


def group_duplicates(samples: Samples, pairs: Ints) -> Samples:
    """Make twins one participant in one group, and in one of the user's folds."""
    if not len(pairs):
        return samples
    groups, folds = join_pairs(samples.group_codes, pairs), samples.folds
    people = np.arange(len(samples)) if samples.participants is None else samples.participants
    if folds is not None:
        split = pairs[folds[pairs[:, 0]] != folds[pairs[:, 1]], 0]
        folds = np.where(np.isin(groups, groups[split]), folds[first_rows(groups)][groups], folds)
    return replace(samples, groups=groups, participants=join_pairs(people, pairs), folds=folds)
