"""Rows of the table whose features look like a failed measurement, such as thicknesses of 0."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nipype_pronto.core.data.quality import failed_values
from nipype_pronto.errors import listed
from nipype_pronto.io.spaces.columns import ColumnSpace
from nipype_pronto.io.store.store import Store

ROWS_NAMED = 5


def failed_rows(ids: Sequence[str], stores: Sequence[Store]) -> list[dict[str, Any]]:
    """Find the samples with a value that `failed_values` marks, in the modalities that are columns.

    Parameters
    ----------
    ids
        The N samples'.
    stores
        The study's modalities.

    Returns
    -------
    list of dict
        Each sample's `id`, its number from 1 as `sample`, the `modality`, and the `columns` at fault. For
        the first of those, its `value` and the column's `median`. The samples with the most come first.
    """
    found: list[dict[str, Any]] = []
    for store in stores:
        if not isinstance(store.space, ColumnSpace):
            continue
        values = np.hstack([store.read(block) for block in range(len(store.blocks))]) + store.mean
        failed = np.column_stack([failed_values(column) for column in values.T])
        for row in np.flatnonzero(failed.any(axis=1)).tolist():
            columns = np.flatnonzero(failed[row])
            first = values[:, columns[0]]
            is_zero = abs(first[row]) <= 1e-9 * np.abs(first).max()
            found.append(
                {
                    "id": ids[row],
                    "sample": row + 1,
                    "modality": store.name,
                    "columns": [store.space.names[at] for at in store.indices[columns]],
                    "value": 0.0 if is_zero else float(f"{first[row]:.8g}"),
                    "median": float(f"{np.median(first):.8g}"),
                }
            )
    return sorted(found, key=lambda one: -len(one["columns"]))


def describe_failures(rows: list[dict[str, Any]]) -> str:
    """A caution that names the rows of `failed_rows`."""
    named = [
        f"{one['id']} ({one['columns'][0]} is {one['value']:g} where the median is {one['median']:.4g}"
        + (f"; {len(one['columns'])} columns in all)" if len(one["columns"]) > 1 else ")")
        for one in rows
    ]
    return (
        f"{len(rows):,} row(s) have values far outside the rest of their column, as after a failed "
        f"measurement: {listed(named, ROWS_NAMED)}. They were kept. "
        "Check them, and correct or blank those cells."
    )
