"""The rows of a table of clusters: where each lies, and what the written maps hold at its peak."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from nipype_pronto.core.data.modalities import Regions
from nipype_pronto.io.results.clusters import locate_cluster
from nipype_pronto.io.results.maps import Layout, MapRecord, map_files
from nipype_pronto.io.study.tables import write_table

OF_WEIGHTS = {"peak_p": "p_fwe", "weight": "weight", "pattern": "pattern"}
OF_SEARCHLIGHT = {
    "score": "searchlight",
    "peak_p": "searchlight_p_fwe",
    "prevalence": "searchlight_prevalence",
}
"""The stat behind each column."""
SEARCHLIGHT_COLUMNS = (
    *("modality", "contrast", "cluster", "x", "y", "z", "peak", "region", "voxels", "volume_mm3"),
    *("score", "peak_p", "peak_z", "mass", "p_cluster", "prevalence"),
)


def cluster_rows(
    clusters: Sequence[dict[str, Any]],
    stats: Mapping[str, str],
    maps: Sequence[MapRecord],
    folder: Path,
    stores: Sequence[Layout],
    atlases: Sequence[Regions | None],
) -> list[dict[str, Any]]:
    """A row for each of the clusters that `Neighbours.clusters` found.

    Parameters
    ----------
    clusters
        Their `modality` and `contrast` are indices.
    stats
        The stat to read for each column.
    maps, folder
        The maps that were written, and where.
    stores, atlases
        Each modality's features and regions.
    """
    rows, names = [], list(dict.fromkeys(one["contrast"] for one in maps if one["stat"] in stats.values()))
    for (contrast, index), own in groupby(sorted(clusters, key=_whose), _whose):
        store, regions = stores[index], atlases[index]
        about = {"modality": store.name, "contrast": names[contrast]}
        written = {
            column: store.space.read_map([folder / name for name in map_files(one)])
            for column, stat in stats.items()
            for one in maps
            if (about | {"stat": stat}).items() <= one.items()
        }
        for number, cluster in enumerate(own, 1):
            position = store.indices[cluster["peak"]]
            region = regions.of_feature[cluster["peak"]] if regions else -1
            rows.append(
                about
                | {"cluster": number, "p_cluster": cluster.get("p")}
                | {"correction": stats["peak_p"] if "peak_p" in written else None}
                | {key: cluster.get(key) for key in ("peak_z", "mass", "patients")}
                | {"region": regions.names[region] if regions and region >= 0 else None}
                | locate_cluster(store.space, position, cluster["size"])
                | {column: float(f"{values[position]:.6g}") for column, values in written.items()}
            )
    return rows


def write_searchlight_clusters(rows: Sequence[dict[str, Any]], folder: Path) -> None:
    """Write `searchlight_clusters.tsv`. What a row lacks is n/a."""
    columns = {key: [row.get(key) for row in rows] for key in SEARCHLIGHT_COLUMNS}
    write_table(folder / "searchlight_clusters.tsv", columns)


def _whose(cluster: dict[str, Any]) -> tuple[int, int]:
    return cluster["contrast"], cluster["modality"]
