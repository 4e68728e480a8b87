"""The figures and tables of each modality and of the regions, as `templates/maps.html` takes them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from nibabel.affines import apply_affine

from nipype_pronto.io.results.clusters import write_clusters
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces.array import ArraySpace
from nipype_pronto.io.spaces.mesh import Mesh
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.report.clusters import tested_clusters, touching_voxels
from nipype_pronto.report.figures.features import (
    bar_figure,
    feature_figure,
    matrix_figure,
    strongest_features,
)
from nipype_pronto.report.figures.files import FigureWriter, SavedFigure, numbered_prefix
from nipype_pronto.report.figures.overlays import Overlay, contrast_overlays, linear_overlay
from nipype_pronto.report.figures.surfaces import hemispheres, surface_figure
from nipype_pronto.report.figures.volumes import background, is_mni, upright_grid, volume_figure
from nipype_pronto.report.maps import P_THRESHOLD, ModalityMaps, read_modality
from nipype_pronto.report.viewer import viewer_data

MOST_REGIONS = 15
MOST_PEAKS = 20
SMALL_CLUSTER_MM3 = 500
Section = dict[str, Any]


def modality_sections(results: Results, meshes: dict[str, Mesh], writer: FigureWriter) -> list[Section]:
    """Draw every modality, and write `clusters.tsv` for volumes unless the cluster test has."""
    records, sections = results.summary["modalities"], []
    tested = "n_clusters" in results.summary
    volumes = sum(record["kind"] == "volume" for record in records)
    for index, record in enumerate(records):
        with writer.attempt(f"The maps of “{record['name']}”"):
            maps, prefix = read_modality(results, record), numbered_prefix("mod", index, len(records))
            clusters = [
                tested_clusters(results, maps, one)
                if tested
                else touching_voxels(maps, one)
                if record["kind"] == "volume"
                else []
                for one in maps.contrasts
            ]
            if isinstance(maps.space, VolumeSpace):
                sections.append(_volume_section(maps, maps.space, clusters, 1 / volumes, writer, prefix))
            else:
                sections.append(_feature_section(maps, meshes, record["scaled"], writer, prefix))
            for part, own in zip(sections[-1]["contrasts"], clusters, strict=True):
                part["clusters"] = own
    if volumes and results.summary["significant"] and not tested:
        write_clusters(
            [row for one in sections for part in one["contrasts"] for row in part["clusters"]], writer.folder
        )
    return sections


def _volume_section(
    maps: ModalityMaps,
    space: VolumeSpace,
    by_contrast: list[list[dict[str, Any]]],
    viewer_share: float,
    writer: FigureWriter,
    prefix: str,
) -> Section:
    """Slices and clusters for each contrast, the mask, and the viewer."""
    (features, affine), mni = upright_grid(maps, space), is_mni(space)
    draw = partial(volume_figure, features, affine, background(maps.mean, features, affine, mni))
    backdrop, parts = "the MNI template" if mni else "the mean image", []
    for index, contrast in enumerate(maps.contrasts):
        clusters, to_voxels = by_contrast[index][:MOST_PEAKS], np.linalg.inv(affine)
        voxels = [
            np.rint(apply_affine(to_voxels, [row[axis] for axis in "xyz"])).astype(int) for row in clusters
        ]
        peaks = voxels or np.argwhere(features == contrast.peak())
        small = [
            voxel
            for voxel, row in zip(voxels, clusters, strict=True)
            if row["volume_mm3"] < SMALL_CLUSTER_MM3
        ]
        through = f", through the {'strongest peak' if clusters else 'largest weight'}"
        caption = f"On {backdrop}{through * (min(features.shape) > 1)}. L is the subject's left."
        caption += " Rings mark small clusters in or beside a slice." * bool(small)
        name, title = (
            numbered_prefix("contrast", index, len(maps.contrasts)) + prefix,
            f"Maps: {contrast.name}",
        )
        figures = writer.save(name + "maps", title, caption, draw, contrast_overlays(contrast), peaks, small)
        parts.append({"name": contrast.name, "p_stat": contrast.p_stat, "figures": figures})
    mask = _mask_figure(maps, draw, backdrop, writer, prefix)
    viewer = viewer_data(maps, features, affine, mni, viewer_share)
    return {"name": maps.name, "contrasts": parts, "mask": mask, "viewer": viewer, "mni": mni}


def _feature_section(
    maps: ModalityMaps, meshes: dict[str, Mesh], scaled: bool, writer: FigureWriter, prefix: str
) -> Section:
    """The strongest features of each contrast, and its maps if they are on a mesh or in a matrix."""
    space, on_vertices, parts, mask = maps.space, bool(hemispheres(maps)), [], []
    draw, caption = None, "Rows and columns are in the order of the samples' files."
    if on_vertices and meshes:
        draw = partial(surface_figure, maps, meshes)
        caption = "On the given mesh." + " Only the cortex is drawn." * (space.kind == "cifti")
        mask = _mask_figure(maps, draw, "the given mesh", writer, prefix)
    elif isinstance(space, ArraySpace) and len(space.shape) == 2:
        draw = partial(matrix_figure, maps, space)
    for index, contrast in enumerate(maps.contrasts):
        name = numbered_prefix("contrast", index, len(maps.contrasts)) + prefix
        rows, figures = strongest_features(maps, contrast), []
        if draw:
            figures += writer.save(
                name + "maps", f"Maps: {contrast.name}", caption, draw, contrast_overlays(contrast)
            )
        if not on_vertices:
            remark = "z is a weight in units of its spread under shuffled labels." * (contrast.z is not None)
            remark += " Weights are per unit of each feature, so their sizes cannot be compared." * scaled
            title = f"Strongest features: {contrast.name}"
            figures += writer.save(name + "features", title, remark, feature_figure, rows)
        parts.append({"name": contrast.name, "p_stat": contrast.p_stat, "figures": figures, "rows": rows})
    return {"name": maps.name, "contrasts": parts, "mask": mask, "wants_mesh": on_vertices and not meshes}


def _mask_figure(
    maps: ModalityMaps, draw: Callable[..., Figure], backdrop: str, writer: FigureWriter, prefix: str
) -> list[SavedFigure]:
    inside = np.ones(len(maps.positions))
    # -0.36 is a translucent blue.
    overlays = [Overlay("Mask", inside, -0.36 * inside, {}), linear_overlay("Mean", maps.mean)]
    overlays += [] if maps.overlap is None else [linear_overlay("Participants with a lesion", maps.overlap)]
    caption = f"The {len(inside):,} {maps.space.unit} that were analysed and their mean, on {backdrop}."
    return writer.save(prefix + "mask", f"Mask: {maps.name}", caption, draw, overlays)


def region_sections(results: Results, writer: FigureWriter) -> list[Section]:
    """The heaviest regions or kernels of each contrast, and the total of each modality."""
    table = results.table("regions")
    if not table:
        return []
    several, learnt = len(results.summary["modalities"]) > 1, results.summary["settings"]["mkl"] is not None
    axis = "Kernel weight" if learnt else "Share of the mean absolute weight"
    everything: list[dict[str, Any]] = [
        dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)
    ]
    for row in everything:
        row |= {key: float(row[key]) for key in table.keys() - {"region", "code", "modality", "contrast"}}
        row["name"] = f"{row['modality']}: " * (several and row["region"] != row["modality"]) + row["region"]
    contrasts, sections = list(dict.fromkeys(table["contrast"])), []
    for index, contrast in enumerate(contrasts):
        prefix = numbered_prefix("contrast", index, len(contrasts))
        own = [row for row in everything if row["contrast"] == contrast]
        rows = [row for row in own if row["weight"] > 0][:MOST_REGIONS]
        figures = writer.save(
            prefix + "regions",
            f"{'Kernel' if learnt else 'Region'} weights: {contrast}",
            f"The heaviest {len(rows)} of {len(own)}. Lines are ± 1 SD over folds.",
            bar_figure,
            axis,
            [row["name"] for row in rows],
            [row["weight"] for row in rows],
            [row["p_fwe"] <= P_THRESHOLD for row in rows] if "p_fwe" in table else None,
            [row["weight_sd"] for row in rows] if "weight_sd" in table else None,
        )
        names = list(dict.fromkeys(row["modality"] for row in own))
        if learnt and 1 < len(names) < len(own):
            totals = [sum(row["weight"] for row in own if row["modality"] == name) for name in names]
            title, caption = f"Weights by modality: {contrast}", "The sum over each modality's kernels."
            figures += writer.save(prefix + "modalities", title, caption, bar_figure, axis, names, totals)
        sections.append({"name": contrast, "figures": figures, "rows": rows})
    return sections
