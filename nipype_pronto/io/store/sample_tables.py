"""Tables with a row for each sample, for other programs: who the samples are, and their dual coefficients."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.predictions import contrast_columns
from nipype_pronto.io.study.sources import ModalitySource
from nipype_pronto.io.study.tables import read_table

KERNEL_IDS = "kernel_ids.tsv"
"""The samples of the kernels that lie beside it."""
Columns = dict[str, list[Any]]


def identity_columns(ids: Sequence[str], modalities: Sequence[ModalitySource]) -> Columns:
    """`id`, `image` and, in a file of several, `volume` or `beta` from 1. Modalities add their names."""
    columns: Columns = {"id": list(ids)}
    with_files = [modality for modality in modalities if modality.sources]
    for modality in with_files:
        suffix = f"_{modality.name}" * (len(with_files) > 1)
        places = sorted(
            (row, source.addresses[0], None if source.volumes is None else source.volumes[position] + 1)
            for source in modality.sources
            for position, row in enumerate(source.rows)
        )
        _, columns[f"image{suffix}"], volumes = map(list, zip(*places, strict=True))
        if any(volumes):
            columns[modality.sources[0].unit + suffix] = volumes
    return columns


def label_column(samples: Samples) -> Columns:
    """`label`: each sample's class, or its number."""
    if samples.classes:
        return {"label": [samples.classes[int(index)] for index in samples.target]}
    return {"label": _all_digits(samples.target)}


def number_columns(stem: str, classes: Sequence[str], values: Floats) -> Columns:
    """A column of (C, N) values, or with three or more classes one for each against the rest."""
    return dict(zip(contrast_columns(stem, classes), map(_all_digits, values), strict=True))


def _all_digits(values: Floats) -> list[str]:
    # Dual coefficients cancel in a weight, so the usual eight digits can be too few.
    return [repr(value) for value in values.tolist()]


def check_order(path: Path, expected: Columns) -> None:
    """Refuse a table of a kernel's samples that does not list those of `identity_columns`, in their order.

    The files decide if both list the same ones, since an id may repeat. Otherwise the ids do.
    """
    table = read_table(path, ["id"])
    files = [name for name in expected if name != "id"]
    held = _rows([table[name] for name in files if table.find(name) is not None])
    wanted = _rows([expected[name] for name in files])
    if not files or sorted(held) != sorted(wanted):
        held, wanted = _rows([table["id"]]), _rows([expected["id"]])
    if len(held) != len(wanted):
        raise InputError(f"{path} lists {len(held)} samples, but the kernel has {len(wanted)}.")
    for row in np.flatnonzero(np.not_equal(held, wanted))[:1]:
        raise InputError(
            f"Sample {row + 1} of the kernel is {held[row]}, as {path} says, but its label is for "
            f"{wanted[row]}. Give both the same ids, in the same order."
        )


def _rows(columns: Sequence[Sequence[Any]]) -> list[str]:
    return [", ".join(map(str, row)) for row in zip(*columns, strict=True)]
