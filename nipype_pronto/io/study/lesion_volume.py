"""The confound `lesion_volume`, measured from the lesion maps when the table has no such column."""

import numpy as np

from nipype_pronto.core.data.samples import Covariate
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.spaces.base import Reader
from nipype_pronto.io.store.reading import open_sources, raw_samples
from nipype_pronto.io.study.cells import ReadingLog
from nipype_pronto.io.study.sources import ModalitySource

COLUMN = "lesion_volume"
MEASURED = "measured lesion volume"
"""Its own name keeps a saved model from taking a new table's column, whose unit may differ."""


def measure_lesions(modality: ModalitySource, log: ReadingLog) -> Covariate:
    """The number of lesioned features in each sample's whole map, whatever the mask."""
    if not modality.sources:
        raise InputError(f"The table has no column {COLUMN!r}, and there is no --image to measure it in.")
    space = open_space(modality)
    readers, problems = open_sources(space, modality.sources)
    raise_problems(problems)
    volumes = np.empty(modality.n_samples)
    for reader, counts in zip(readers, ordered_map(_count_lesioned, readers), strict=True):
        volumes[list(reader.source.rows)] = counts
    log.notes.append(
        f"Lesion volume was measured in {modality.name}: from {volumes.min():,.0f} to {volumes.max():,.0f} "
        f"{space.unit}."
    )
    return Covariate(MEASURED, volumes[:, None])


def _count_lesioned(reader: Reader) -> list[int]:
    counts = []
    for chunk in raw_samples(reader, None):
        for values in chunk:
            lesioned = values[np.abs(values) > reader.rounding]
            if len(lesioned) and lesioned.min() != lesioned.max():
                raise InputError(
                    f"The table has no column {COLUMN!r}, and it cannot be measured in "
                    f"{reader.source.paths[0]}, which is not binary. Add the column, or threshold the maps."
                )
            counts.append(len(lesioned))
    return counts
