"""Telling whether a saved model is asked about the people or the scans that it was trained on."""

from hashlib import sha256

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.dependence import FEWEST_FEATURES
from nipype_pronto.errors import raise_problems
from nipype_pronto.io.results.model import SavedModel
from nipype_pronto.io.spaces import Space
from nipype_pronto.io.store.reading import open_sources, raw_samples
from nipype_pronto.io.study.reading import Study
from nipype_pronto.io.study.sources import ModalitySource

DIGITS = 16


def training_scans(study: Study, space: Space) -> list[str] | None:
    """The checksums by which a model of one person, or of runs with no ids, knows its training scans.

    Parameters
    ----------
    study
        The training samples.
    space
        That of their first modality.

    Returns
    -------
    list of str or None
        None for a model of several people, which knows them by their ids. None too for a few columns,
        whose values could be found by trying them against a checksum.
    """
    people, order, first = study.samples.participants, study.samples.order, study.modalities[0]
    by_scan = bool(order and order.expected) if people is None else not people.any()
    if not by_scan or 0 < len(first.columns) < FEWEST_FEATURES:
        return None
    return sorted(set(_checksums(first, space, bool(study.request.task.events))))


def reuse_cautions(model: SavedModel, study: Study, first: ModalitySource) -> list[str]:
    """A caution if the model was trained on some of these people or, if it is one person's, scans.

    `first` is the modality of the study that the model has first.
    """
    if model.reading.scans is None:
        count = len(set(study.samples.ids) & set(model.reading.participants))
        caution = f"{count} of these ids were in the training table. If they are the same people, "
    else:
        trained, runs = set(model.reading.scans), bool(study.request.task.events)
        count = sum(one in trained for one in _checksums(first, model.modalities[0].space, runs))
        caution = f"The model was trained on {count} of these {'runs' if runs else 'scans'}, so "
    return [caution + "the scores are too good."] * bool(count)


def _checksums(modality: ModalitySource, space: Space, whole_runs: bool) -> list[str]:
    """Of each sample's stored values, so that a renamed or recompressed file has the same.

    With `whole_runs`, the first volume that is not blank stands for its run.
    """
    if modality.values is not None:
        return [_checksum(row) for row in modality.values]
    readers, problems = open_sources(space, modality.sources)
    raise_problems(problems)
    if not whole_runs:
        return [_checksum(row) for one in readers for chunk in raw_samples(one, None) for row in chunk]
    runs = ((row for chunk in one.read(None) for row in chunk if np.any(row != row[0])) for one in readers)
    return [_checksum(first) for volumes in runs if (first := next(volumes, None)) is not None]


def _checksum(values: Floats) -> str:
    return sha256(np.nan_to_num(values).astype("<f4").tobytes()).hexdigest()[:DIGITS]
