"""The clusters that a report lists. Each row has the columns of `clusters.tsv`, and its peak's `feature`."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from nipype_pronto.core.inference.neighbours import label_clusters, link_neighbours
from nipype_pronto.io.results.clusters import locate_cluster
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces.names import name_features
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.report.maps import ContrastMaps, ModalityMaps

TEXT_COLUMNS = ("modality", "contrast", "region", "correction", "peak")
Row = dict[str, Any]


def list_clusters(results: Results, maps: ModalityMaps, contrast: ContrastMaps) -> list[Row]:
    """The clusters of the p-values that the figures show: those that were tested, or voxels that touch."""
    if contrast.p_stat == "p_cluster":
        return _tested_clusters(results, maps, contrast)
    return _touching_voxels(maps, contrast) if isinstance(maps.space, VolumeSpace) else []


def _tested_clusters(results: Results, maps: ModalityMaps, contrast: ContrastMaps) -> list[Row]:
    table = results.table("clusters") or {}
    rows: list[Row] = [
        {
            key: None if cell == "n/a" else cell if key in TEXT_COLUMNS else float(cell)
            for key, cell in zip(table, cells, strict=True)
        }
        for cells in zip(*table.values(), strict=True)
    ]
    rows = [row for row in rows if (row["modality"], row["contrast"]) == (maps.name, contrast.name)]
    return [row | {"feature": peak} for row, peak in zip(rows, _peaks(maps, contrast, rows), strict=True)]


def _peaks(maps: ModalityMaps, contrast: ContrastMaps, rows: list[Row]) -> list[int]:
    """The feature at each row's peak, from its coordinates or its name."""
    if isinstance(space := maps.space, VolumeSpace):
        mm = np.reshape([[row[axis] for axis in "xyz"] for row in rows], (-1, 3))
        voxels = np.rint(apply_affine(np.linalg.inv(space.grid.affine), mm)).astype(int)
        return maps.positions.searchsorted(np.ravel_multi_index(voxels.T, space.shape, order="F")).tolist()
    found = np.flatnonzero(contrast.significant)
    by_name = dict(zip(name_features(space, maps.positions[found]), found.tolist(), strict=True))
    return [by_name[row["peak"]] for row in rows]


def _touching_voxels(maps: ModalityMaps, contrast: ContrastMaps) -> list[Row]:
    """A row for each set of significant voxels of one sign, by falling peak |z|."""
    found, z = np.flatnonzero(contrast.significant), contrast.statistic
    contacts = maps.space.contacts(maps.positions[found], {}) if len(found) else None
    if contacts is None:
        return []
    links = link_neighbours(contacts, np.zeros_like(found), np.arange(len(found)), z[found])
    falling = np.argsort(-np.abs(z[found]), kind="stable")
    _, firsts, sizes = np.unique(
        label_clusters(len(found), links)[falling], return_index=True, return_counts=True
    )
    peaks = found[falling[np.sort(firsts)]].tolist()
    stats = {
        "peak_z": contrast.main_stat,
        "peak_p": contrast.p_stat,
        "weight": "weight",
        "pattern": "pattern",
    }
    return [
        {"modality": maps.name, "contrast": contrast.name, "cluster": number, "feature": peak}
        | locate_cluster(maps.space, maps.positions[peak], size)
        | {"region": maps.region_names[maps.region_codes[peak]] or None, "correction": contrast.p_stat}
        | {column: contrast.stats[stat][peak] for column, stat in stats.items() if stat in contrast.stats}
        for number, (peak, size) in enumerate(zip(peaks, sizes[np.argsort(firsts)].tolist(), strict=True), 1)
    ]
