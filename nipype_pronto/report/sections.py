"""The figures, tables and viewer of each modality, as `templates/maps.html` takes them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from nibabel.affines import apply_affine

from nipype_pronto.io.results.clusters import COLUMNS
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces.array import ArraySpace
from nipype_pronto.io.spaces.channels import ChannelSpace
from nipype_pronto.io.spaces.mesh import Mesh
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.report import viewer
from nipype_pronto.report.clusters import list_clusters
from nipype_pronto.report.feature_table import fits_table, write_feature_table
from nipype_pronto.report.figures.channels import channel_figure
from nipype_pronto.report.figures.features import feature_figure, matrix_figure, strongest_features
from nipype_pronto.report.figures.files import (
    FigureWriter,
    SavedFigure,
    contrast_prefixes,
    modality_prefixes,
)
from nipype_pronto.report.figures.overlays import Overlay, contrast_overlays, linear_overlay, stat_overlay
from nipype_pronto.report.figures.surfaces import hemispheres, surface_figure
from nipype_pronto.report.figures.volumes import background, is_mni, peak_figure, upright_grid, volume_figure
from nipype_pronto.report.maps import ContrastMaps, ModalityMaps, read_modality
from nipype_pronto.report.text.names import coordinate, correction_name, stat_name
from nipype_pronto.report.viewer.geometry import Geometry, surface_geometry, volume_geometry

MOST_PEAKS = 20
SMALL_CLUSTER_MM3 = 500
Section = dict[str, Any]


def modality_sections(results: Results, meshes: dict[str, Mesh], writer: FigureWriter) -> list[Section]:
    """Draw every modality, and write `features.tsv` and the table of any clusters that were not tested."""
    records, sections, everything = results.summary["modalities"], [], []
    viewers = sum(one["kind"] in ("volume", *("surface", "cifti") * bool(meshes)) for one in records)
    for record, prefix in zip(records, modality_prefixes(results.summary), strict=True):
        with writer.attempt(f"The maps of “{record['name']}”"):
            everything.append(maps := read_modality(results, record))
            stems = contrast_prefixes([contrast.name for contrast in maps.contrasts])
            parts = [
                {"name": one.name, "stem": stem + prefix, "stats": one.leading_stats}
                | list_clusters(results, maps, one)
                for one, stem in zip(maps.contrasts, stems, strict=True)
            ]
            section: Section = {"name": maps.name, "unit": maps.space.unit, "prefix": prefix}
            section |= {"contrasts": parts, "in_table": fits_table(maps)}
            geometry = (
                _draw_volume(section, maps, maps.space, writer)
                if isinstance(maps.space, VolumeSpace)
                else _draw_features(section, maps, meshes, record.get("scaled", False), writer)
            )
            sections.append(section)
            if geometry:
                section |= _viewer(maps, geometry, parts, 1 / viewers)
    with writer.attempt("The table of the features"):
        write_feature_table(everything, writer.folder)
    _write_untested_clusters(results.summary, sections, writer)
    return sections


def _viewer(
    maps: ModalityMaps, geometry: Callable[[], Geometry], parts: list[Section], share: float
) -> Section:
    """The viewer's data, or why there is none."""
    if not viewer.niivue_path().is_file():
        return {"no_viewer": "the nilearn that made this page has no copy of NiiVue"}
    data = viewer.viewer_data(maps, geometry(), parts, share)
    return {"viewer": data} if data else {"no_viewer": "they are too large for this page"}


def _write_untested_clusters(summary: dict[str, Any], sections: list[Section], writer: FigureWriter) -> None:
    """They go into `clusters.tsv`, unless the cluster test has written that."""
    tables: dict[str, list[dict[str, Any]]] = {}
    if "n_clusters" not in summary and summary.get("significant") and any("mni" in one for one in sections):
        tables["clusters.tsv"] = []
    for part in (part for one in sections for part in one["contrasts"]):
        if part["clusters"] and not part["saved"]:
            tables.setdefault(part["source"], []).extend(part["clusters"])
    for name, rows in tables.items():
        write_table(writer.folder / name, {key: [row.get(key) for row in rows] for key in COLUMNS})


def _draw_volume(
    section: Section, maps: ModalityMaps, space: VolumeSpace, writer: FigureWriter
) -> Callable[[], Geometry]:
    """Add slices and peaks for each contrast, and the mask. Returns what makes the viewer's geometry."""
    (features, affine), mni = upright_grid(maps, space), is_mni(space)
    scene = features, affine, background(maps.mean, features, affine, mni)
    backdrop, to_voxels = "the MNI template" if mni else "the mean image", np.linalg.inv(affine)
    for contrast, part in zip(maps.contrasts, section["contrasts"], strict=True):
        clusters = part["clusters"][:MOST_PEAKS]
        places = [[row[axis] for axis in "xyz"] for row in clusters]
        peaks = [np.rint(apply_affine(to_voxels, mm)).astype(int) for mm in places]
        small = [
            one for one, row in zip(peaks, clusters, strict=True) if row["volume_mm3"] < SMALL_CLUSTER_MM3
        ]
        through = (
            "first peak" if clusters else "largest " + ("weight" if "weight" in part["stats"] else "value")
        )
        caption = f"On {backdrop}{f', through the {through}' * (min(features.shape) > 1)}."
        caption += " L is the subject's left." + " Rings mark small clusters in or beside a slice." * bool(
            small
        )
        shown = contrast_overlays(contrast), peaks or np.argwhere(features == contrast.peak()), small
        title = f"Maps: {contrast.name}"
        part["figures"] = writer.save(part["stem"] + "maps", title, caption, volume_figure, *scene, *shown)
        # One large cluster is plain to see in the slices above, and one slice shows everything.
        if (small or len(clusters) > 1) and min(features.shape) > 1:
            names = [f"{count}: {', '.join(map(coordinate, mm))}" for count, mm in enumerate(places, 1)]
            which = "each cluster" if clusters == part["clusters"] else f"the first {len(clusters)} clusters"
            caption = (
                f"A close axial view of {which}, with a ring on the peak. The subject's left is on the left."
            )
            close = stat_overlay(contrast, contrast.p_stat), peaks, names
            title = f"Peaks: {contrast.name}"
            part["figures"] += writer.save(
                part["stem"] + "peaks", title, caption, peak_figure, *scene, *close
            )
    section["mni"] = mni
    section["mask"] = _mask_figure(maps, partial(volume_figure, *scene), backdrop, writer, section["prefix"])
    return partial(volume_geometry, *scene)


def _draw_features(
    section: Section, maps: ModalityMaps, meshes: dict[str, Mesh], scaled: bool, writer: FigureWriter
) -> Callable[[], Geometry] | None:
    """Add each contrast's strongest features, and its maps if they are on a mesh or in a matrix."""
    space, on_vertices = maps.space, bool(hemispheres(maps))
    draw, caption = None, "Rows and columns are in the order of the samples' files."
    section |= {"mask": [], "wants_mesh": on_vertices and not meshes}
    if on_vertices and meshes:
        draw = partial(surface_figure, maps, meshes)
        caption = "On the given mesh." + " Only the cortex is drawn." * (space.kind == "cifti")
        section["mask"] = _mask_figure(maps, draw, "the given mesh", writer, section["prefix"])
    elif isinstance(space, ArraySpace) and len(space.shape) == 2:
        draw = partial(matrix_figure, maps, space)
    for contrast, part in zip(maps.contrasts, section["contrasts"], strict=True):
        part |= {"rows": strongest_features(maps, contrast), "figures": []}
        if draw:
            title = f"Maps: {contrast.name}"
            part["figures"] += writer.save(
                part["stem"] + "maps", title, caption, draw, contrast_overlays(contrast)
            )
        if isinstance(space, ChannelSpace):
            part["figures"] += _channel_figures(maps, space, contrast, part["stem"], writer)
        if not on_vertices:
            remark = ""
            if "weight" in contrast.stats:
                remark = "z is a weight in units of its spread under shuffled labels." * bool(contrast.p_stat)
                remark += " Weights are per unit of each feature, so their sizes cannot be compared." * scaled
            name, title = part["stem"] + "features", f"Strongest features: {contrast.name}"
            part["figures"] += writer.save(name, title, remark, feature_figure, part["rows"], contrast)
    return partial(surface_geometry, maps, meshes) if on_vertices and meshes else None


def _channel_figures(
    maps: ModalityMaps, space: ChannelSpace, contrast: ContrastMaps, stem: str, writer: FigureWriter
) -> list[SavedFigure]:
    """The weights and the pattern by channel and time."""
    figures, at = [], maps.feature_indices()  # Outside the mask this is -1, which takes the appended value.
    caption = (
        f"Outlines enclose the weights that are significant after {correction_name(contrast.p_stat)}."
        if contrast.p_stat
        else ""
    )
    for stat in filter(contrast.stats.__contains__, ("weight", "pattern")):
        shown = (
            np.append(contrast.stats[stat], np.nan)[at],
            stat_name(stat),
            np.append(contrast.significant, False)[at],
        )
        figures += writer.save(
            stem + stat, f"{stat_name(stat)}: {contrast.name}", caption, channel_figure, space, *shown
        )
    return figures


def _mask_figure(
    maps: ModalityMaps, draw: Callable[..., Figure], backdrop: str, writer: FigureWriter, prefix: str
) -> list[SavedFigure]:
    inside = np.ones(len(maps.positions))
    # -0.36 is a translucent blue.
    overlays = [Overlay("Mask", inside, -0.36 * inside, {}), linear_overlay("Mean", maps.mean)]
    overlays += [] if maps.overlap is None else [linear_overlay("Participants with a lesion", maps.overlap)]
    caption = f"The {len(inside):,} {maps.space.unit} that were analysed and their mean, on {backdrop}."
    return writer.save(prefix + "mask", f"Mask: {maps.name}", caption, draw, overlays)
