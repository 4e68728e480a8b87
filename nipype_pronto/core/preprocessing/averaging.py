"""Averaging the samples of a participant or an fMRI block.

No fold splits what is averaged, so averaging once, before the folds, cannot leak.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.features import Features
from nipype_pronto.core.data.groups import combine, first_rows, group_means
from nipype_pronto.core.data.low_rank import map_samples
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.samples import Covariate, Samples
from nipype_pronto.errors import InputError


def averaging_codes(samples: Samples, average: str) -> Ints | None:
    """The averaged sample that each row goes into. Classes and the user's folds are never mixed.

    None if there is nothing to average, or if the data have yet to show the participants or blocks.
    """
    if average == "none":
        return None
    units = samples.blocks if average == "block" else samples.participants
    order = samples.order
    if units is None and order and (average == "participant" or np.bincount(order.runs).max() > 1):
        return None
    if units is None:
        needs = (
            "consecutive fMRI volumes, as from --events" if average == "block" else "a participant_id column"
        )
        raise InputError(f"--average {average} needs {needs}.")
    keys = [units, samples.target if samples.classes else None, samples.folds]
    return combine(*(key for key in keys if key is not None))


def average_samples(samples: Samples, codes: Ints) -> Samples:
    """Numbers are averaged, and codes are those of the first row."""
    first = first_rows(codes)

    def averaged(covariates: tuple[Covariate, ...]) -> tuple[Covariate, ...]:
        return tuple(replace(one, values=group_means(codes, one.values)) for one in covariates)

    coded = ("participants", "groups", "strata", "blocks", "folds", "controls")
    # Differences from the least keep a constant target exactly so. New samples may lack some labels.
    least, known = np.full(len(first), np.nan), ~np.isnan(samples.target)
    np.fmin.at(least, codes, samples.target)
    above = np.bincount(codes, np.nan_to_num(samples.target - least[codes]))
    return replace(
        samples,
        ids=tuple(samples.ids[row] for row in first),
        origins=samples.origins and tuple(samples.origins[row] for row in first),
        target=least + above / np.maximum(np.bincount(codes, known), 1),
        weights=None if samples.weights is None else group_means(codes, samples.weights),
        confounds=averaged(samples.confounds),
        ipw=averaged(samples.ipw),
        **{name: getattr(samples, name)[first] for name in coded if getattr(samples, name) is not None},
    )


class AveragedFeatures:
    """Features whose rows are averaged as they are read."""

    def __init__(self, features: Features, codes: Ints) -> None:
        self.source, self.codes = features, codes
        self.n_samples, self.mean, self.blocks = int(codes.max()) + 1, features.mean, features.blocks

    def read(self, block: int) -> Floats:
        return np.ascontiguousarray(group_means(self.codes, self.source.read(block)))


def average_modality(modality: Modality, codes: Ints) -> Modality:
    """The modality of the averaged samples, with no pass over the features."""
    kernels = [map_samples(kernel, partial(group_means, codes)) for kernel in modality.kernels]
    return replace(modality, features=AveragedFeatures(modality.features, codes), kernels=kernels)
