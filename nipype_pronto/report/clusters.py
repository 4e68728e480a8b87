"""The clusters that a report lists. Each row has the columns of `clusters.tsv`, and its peak's `feature`."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from nipype_pronto.analysis.cluster_table import OF_SEARCHLIGHT, OF_WEIGHTS
from nipype_pronto.core.inference.neighbours import label_clusters, link_neighbours
from nipype_pronto.io.results.clusters import locate_cluster
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces.names import name_features
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.report.maps import ContrastMaps, ModalityMaps

TEXT_COLUMNS = ("modality", "contrast", "region", "correction", "peak")
Row = dict[str, Any]


def list_clusters(results: Results, maps: ModalityMaps, contrast: ContrastMaps) -> dict[str, Any]:
    """The clusters of the p-values that the figures show: those that were tested, or voxels that touch.

    Returns
    -------
    dict
        The rows as `clusters`, the file that is their `source`, and the stat behind each of their `columns`.
    """
    if contrast.is_searchlight:
        name, p_cluster, columns = "searchlight_clusters", "searchlight_p_cluster", OF_SEARCHLIGHT
        saved = contrast.p_stat == p_cluster or results.summary["kind"] == "analysis"
    else:
        name, p_cluster, columns = "clusters", "p_cluster", {"peak_z": "z"} | OF_WEIGHTS
        saved = contrast.p_stat == p_cluster
    if saved:
        rows, columns = _saved_clusters(results, name, maps, contrast), {"p_cluster": p_cluster} | columns
    else:
        columns = {"peak_z": contrast.main_stat} | OF_WEIGHTS | {"peak_p": contrast.p_stat}
        rows = _touching_voxels(maps, contrast, columns) if isinstance(maps.space, VolumeSpace) else []
        name = "peaks" if "n_clusters" in results.summary or contrast.is_searchlight else "clusters"
    filled = {key: stat for key, stat in columns.items() if rows and rows[0].get(key) is not None}
    return {"clusters": rows, "source": f"{name}.tsv", "columns": filled, "saved": saved}


def _saved_clusters(results: Results, name: str, maps: ModalityMaps, contrast: ContrastMaps) -> list[Row]:
    rows: list[Row] = [
        {
            key: None if cell == "n/a" else cell if key in TEXT_COLUMNS else float(cell)
            for key, cell in row.items()
        }
        for row in results.rows(name)
        if row["modality"] == maps.name and (contrast.is_searchlight or row["contrast"] == contrast.name)
    ]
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


def _touching_voxels(maps: ModalityMaps, contrast: ContrastMaps, stats: dict[str, str]) -> list[Row]:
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
    return [
        {"modality": maps.name, "contrast": contrast.name, "cluster": number, "feature": peak}
        | locate_cluster(maps.space, maps.positions[peak], size)
        | {"region": maps.region_names[maps.region_codes[peak]] or None, "correction": contrast.p_stat}
        | {column: contrast.stats[stat][peak] for column, stat in stats.items() if stat in contrast.stats}
        for number, (peak, size) in enumerate(zip(peaks, sizes[np.argsort(firsts)].tolist(), strict=True), 1)
    ]
