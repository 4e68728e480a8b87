"""The table of clusters: significant voxels of one sign that touch, if only at a corner."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.report.maps import ContrastMaps, ModalityMaps

CLUSTER_COLUMNS = (
    *("modality", "contrast", "cluster", "x", "y", "z", "region", "voxels", "volume_mm3"),
    *("peak_z", "peak_p", "correction", "weight", "pattern"),
)


def find_clusters(
    maps: ModalityMaps, contrast: ContrastMaps, features: Ints, affine: Floats
) -> list[dict[str, Any]]:
    """A row for each cluster, by falling |z| of its peak: `CLUSTER_COLUMNS`, and the peak's `voxel`.

    `features` is the (i, j, k) index of each voxel's feature, or -1, and `affine` takes voxels to mm.
    """
    if contrast.z is None or contrast.p is None or not contrast.significant.any():
        return []
    peaks: list[tuple[Ints, int]] = []
    for sign in (contrast.z > 0, contrast.z < 0):
        labels = ndimage.label(np.append(sign & contrast.significant, False)[features], np.ones((3, 3, 3)))[0]
        voxels = np.argwhere(labels)
        voxels = voxels[np.argsort(-np.abs(contrast.z[features[*voxels.T]]), kind="stable")]
        _, firsts, sizes = np.unique(labels[*voxels.T], return_index=True, return_counts=True)
        peaks += zip(voxels[firsts], sizes.tolist(), strict=True)
    peaks.sort(key=lambda peak: -abs(contrast.statistic[features[*peak[0]]]))
    rows, voxel_volume = [], abs(np.linalg.det(affine))
    for number, (voxel, size) in enumerate(peaks, 1):
        peak = features[*voxel]
        rows.append(
            {"modality": maps.name, "contrast": contrast.name, "cluster": number, "voxel": voxel}
            | dict(zip("xyz", apply_affine(affine, voxel).round(2).tolist(), strict=True))
            | {"region": maps.region_names[maps.region_codes[peak]] or None}
            | {"voxels": size, "volume_mm3": round(size * voxel_volume, 2)}
            | {"peak_z": contrast.z[peak], "peak_p": contrast.p[peak], "correction": contrast.p_stat}
            | {"weight": contrast.weight[peak], "pattern": contrast.pattern[peak]}
        )
    return rows
