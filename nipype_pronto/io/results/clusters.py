"""The rows of `clusters.tsv`."""

from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from nipype_pronto.io.spaces import Space
from nipype_pronto.io.spaces.names import name_features
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.io.study.tables import write_table

COLUMNS = (
    *("modality", "contrast", "cluster", "x", "y", "z", "region", "voxels", "volume_mm3"),
    *("peak_z", "peak_p", "correction", "weight", "pattern", "peak", "mass", "p_cluster", "patients"),
)


def locate_cluster(space: Space, peak: int, size: int) -> dict[str, Any]:
    """Where a cluster of `size` features lies, from its peak's position in the flat vector."""
    if not isinstance(space, VolumeSpace):
        return {"voxels": size, "peak": name_features(space, np.array([peak]))[0]}
    affine = space.grid.affine
    position = apply_affine(affine, np.unravel_index(peak, space.shape, order="F")).round(2).tolist()
    volume = round(size * abs(np.linalg.det(affine)), 2)
    return dict(zip("xyz", position, strict=True)) | {"voxels": size, "volume_mm3": volume}


def write_clusters(rows: list[dict[str, Any]], folder: Path) -> None:
    """Write `clusters.tsv`. What a row lacks is n/a."""
    write_table(folder / "clusters.tsv", {key: [row.get(key) for row in rows] for key in COLUMNS})
