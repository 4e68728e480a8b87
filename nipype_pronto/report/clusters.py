"""The clusters that a report lists."""

from typing import Any

import numpy as np

from nipype_pronto.core.inference.neighbours import label_clusters, link_neighbours
from nipype_pronto.io.results.clusters import locate_cluster
from nipype_pronto.io.saved import Results
from nipype_pronto.report.maps import ContrastMaps, ModalityMaps

TEXT_COLUMNS = ("modality", "contrast", "region", "correction", "peak")


def tested_clusters(results: Results, maps: ModalityMaps, contrast: ContrastMaps) -> list[dict[str, Any]]:
    """The rows that the cluster test wrote to `clusters.tsv`, for one contrast of a modality."""
    table = results.table("clusters") or {}
    rows = [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]
    return [
        {
            key: None if cell == "n/a" else cell if key in TEXT_COLUMNS else float(cell)
            for key, cell in row.items()
        }
        for row in rows
        if (row["modality"], row["contrast"]) == (maps.name, contrast.name)
    ]


def touching_voxels(maps: ModalityMaps, contrast: ContrastMaps) -> list[dict[str, Any]]:
    """Without the cluster test: a row for each set of significant voxels of one sign, by falling peak |z|."""
    found = np.flatnonzero(contrast.significant)
    contacts = maps.space.contacts(maps.positions[found], {}) if len(found) else None
    if contrast.z is None or contrast.p is None or contacts is None:
        return []
    links = link_neighbours(contacts, np.zeros_like(found), np.arange(len(found)), contrast.z[found])
    falling = np.argsort(-np.abs(contrast.z[found]), kind="stable")
    _, firsts, sizes = np.unique(
        label_clusters(len(found), links)[falling], return_index=True, return_counts=True
    )
    return [
        {"modality": maps.name, "contrast": contrast.name, "cluster": number}
        | locate_cluster(maps.space, maps.positions[peak], size)
        | {"region": maps.region_names[maps.region_codes[peak]] or None, "correction": contrast.p_stat}
        | {"peak_z": contrast.z[peak], "peak_p": contrast.p[peak]}
        | {"weight": contrast.weight[peak], "pattern": contrast.pattern[peak]}
        for number, (peak, size) in enumerate(
            zip(found[falling[np.sort(firsts)]], sizes[np.argsort(firsts)].tolist(), strict=True), 1
        )
    ]
