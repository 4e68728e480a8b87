"""`features.tsv`: a row for each feature and contrast, and a column for each map."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from nipype_pronto.io.spaces.names import name_features
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.report.maps import ModalityMaps

MOST_ROWS = 100_000
"""Of one modality. Text for more would take longer than the rest of the report, and fill tens of MB."""


def fits_table(maps: ModalityMaps) -> bool:
    """Whether a modality has few enough features to be listed."""
    return len(maps.positions) * len(maps.contrasts) <= MOST_ROWS


def write_feature_table(modalities: Sequence[ModalityMaps], folder: Path) -> None:
    """Write the table of the modalities that fit it, if any does. What a modality lacks is n/a."""
    pieces = []
    for maps in filter(fits_table, modalities):
        count, about = len(maps.positions), _describe_features(maps)
        pieces += [
            {"modality": [maps.name] * count, "contrast": [contrast.name] * count}
            | about
            | {stat: values.tolist() for stat, values in contrast.stats.items()}
            for contrast in maps.contrasts
        ]
    stats = {stat for maps in modalities for contrast in maps.contrasts for stat in contrast.stats}
    names = sorted(dict.fromkeys(name for piece in pieces for name in piece), key=stats.__contains__)
    columns = {
        name: [cell for piece in pieces for cell in piece.get(name) or [None] * len(piece["modality"])]
        for name in names
    }
    if columns:
        write_table(folder / "features.tsv", columns)


def _describe_features(maps: ModalityMaps) -> dict[str, list[Any]]:
    """Where each feature is or what it is called, and its region."""
    columns: dict[str, list[Any]]
    if isinstance(space := maps.space, VolumeSpace):
        voxels = np.column_stack(np.unravel_index(maps.positions, space.shape, order="F"))
        mm = apply_affine(space.grid.affine, voxels).round(2)
        columns = dict(zip(("x_mm", "y_mm", "z_mm"), mm.T.tolist(), strict=True))
    else:
        columns = {"feature": name_features(space, maps.positions)}
    if len(maps.region_names) > 1:
        columns["region"] = [maps.region_names[code] or None for code in maps.region_codes]
    return columns
