"""Samples that are predicted but never trained on, and their ties to the training samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.dependence import find_dependence
from nipype_pronto.core.data.features import Features
from nipype_pronto.core.data.groups import link_rows
from nipype_pronto.core.data.low_rank import map_samples
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.samples import Covariate, Samples
from nipype_pronto.core.preprocessing.kernels import linear_kernels

PARTICIPANT, RUN = "participant", "run"


@dataclass(frozen=True)
class OtherSamples:
    """The M samples that --train-on leaves out. Arrays are (N + M,), with the N training samples first."""

    samples: Samples
    """Their classes and covariates are coded as the training samples' are."""
    column: str
    """The column that --train-on names."""
    cohorts: Ints
    """0 for the training samples, and from 1 the others' values in that column."""
    cohort_names: tuple[str, ...]
    shared: dict[str, Ints]
    """Codes, by what they stand for, such as `participant`. Samples with one code are not independent."""
    repeating: tuple[tuple[str, Ints], ...]
    """Named codes that may mark participants."""
    covariates: tuple[Covariate, ...]
    """The sites and the strata."""
    cells: Ints
    """A code for each combination of those and of the user's folds, which the folds may hold out unevenly."""
    runs: Ints | None = None
    """A code for each run, if the samples come from events."""
    paired: bool | None = None
    """Whether their labels follow those of training samples that share their noise. Only events can tell."""


class StackedFeatures:
    """The training samples' features, above (M, p) others from which the training mean has been taken."""

    def __init__(self, training: Features, others: Floats) -> None:
        self.training, self.others = training, others
        self.n_samples, self.mean, self.blocks = (
            training.n_samples + len(others),
            training.mean,
            training.blocks,
        )

    def read(self, block: int) -> Floats:
        values = self.training.read(block)
        return np.concatenate([values, self.others[:, self.blocks[block]]], dtype=values.dtype)


def stack_modality(modality: Modality, others: Floats) -> Modality:
    """The modality with (M, p) more samples, from which the training mean has been taken."""
    features = StackedFeatures(modality.features, others)
    return replace(modality, features=features, kernels=linear_kernels(features, modality.part_of))


def stack_samples(training: Samples, others: Samples) -> Samples:
    """The training samples, followed by the others with their covariates and none of their labels."""
    extra = len(others)

    def continued(codes: Ints | None) -> Ints | None:
        return None if codes is None else np.concatenate([codes, codes.max() + 1 + np.arange(extra)])

    def stacked(first: Covariate, second: Covariate) -> Covariate:
        new_levels = second.values.shape[1] - first.values.shape[1]
        return replace(
            second, values=np.vstack([np.pad(first.values, ((0, 0), (0, new_levels))), second.values])
        )

    return Samples(
        training.ids + others.ids,
        np.pad(training.target, (0, extra)),
        training.classes,
        participants=continued(training.participants),
        groups=continued(training.groups),
        strata=continued(training.strata),
        blocks=continued(training.blocks),
        weights=None if training.weights is None else np.pad(training.weights, (0, extra), constant_values=1),
        controls=None if training.controls is None else np.pad(training.controls, (0, extra)),
        confounds=tuple(map(stacked, training.confounds, others.confounds)),
        ipw=tuple(stacked(*pair) for pair in zip(training.ipw, others.ipw, strict=True)),
    )


class TakenFeatures:
    """Some rows of the features."""

    def __init__(self, features: Features, rows: Ints) -> None:
        self.source, self.rows = features, rows
        self.n_samples, self.mean, self.blocks = len(rows), features.mean, features.blocks

    def read(self, block: int) -> Floats:
        return self.source.read(block)[self.rows]


def take_modality(modality: Modality, rows: Ints) -> Modality:
    """The modality of some rows."""
    kernels = [map_samples(kernel, lambda samples: samples[rows]) for kernel in modality.kernels]
    return replace(modality, features=TakenFeatures(modality.features, rows), kernels=kernels)


def take_samples(stacked: Samples, rows: Ints) -> Samples:
    """Some rows of the result of `stack_samples`."""
    arrays: dict[str, Any] = {
        name: one[rows] for name, one in vars(stacked).items() if isinstance(one, np.ndarray)
    }
    for name in ("confounds", "ipw"):
        arrays[name] = tuple(replace(one, values=one.values[rows]) for one in getattr(stacked, name))
    return replace(stacked, ids=tuple(stacked.ids[row] for row in rows), **arrays)


def find_rescans(others: OtherSamples, modalities: Sequence[Modality], time_series: bool) -> Ints:
    """(k, 2) pairs of samples that the stacked modalities show to be one person's, whatever their ids.

    In a `time_series` neighbouring volumes are alike too, so only exact copies count.
    """
    count = len(others.cohorts)
    unlabelled = Samples(
        ("",) * count,
        np.zeros(count),
        participants=others.shared.get(PARTICIPANT),
        repeating=others.repeating,
    )
    found = find_dependence(unlabelled, modalities)
    if time_series:
        return found.duplicates
    named = [link_rows(dict(others.repeating)[found.column])] if found.column else []
    return np.concatenate([found.duplicates, found.near_copies, *named])
