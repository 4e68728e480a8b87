"""The report's part on what the model uses: maps, clusters, features and regions."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces.array import ArraySpace
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.report.figures import features
from nipype_pronto.report.figures.gallery import Gallery, Picture
from nipype_pronto.report.figures.layers import CUT, P_NAMES, Layer, ModalityMaps, read_modality, scaled_layer
from nipype_pronto.report.figures.surfaces import Cortex, Mesh, hemispheres
from nipype_pronto.report.figures.viewer import viewer_data
from nipype_pronto.report.figures.volumes import Brain

CLUSTER_COLUMNS = (
    *("modality", "contrast", "cluster", "x", "y", "z", "region", "voxels", "volume_mm3"),
    *("peak_z", "peak_p", "correction", "weight", "pattern"),
)
MOST_REGIONS = 15


@dataclass
class Panel:
    """What is shown of one contrast."""

    name: str
    p_name: str | None = None
    pictures: list[Picture] = field(default_factory=list)
    clusters: list[dict[str, Any]] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Section:
    """What is shown of one modality."""

    name: str
    panels: list[Panel] = field(default_factory=list)
    mask: list[Picture] = field(default_factory=list)
    viewer: dict[str, Any] | None = None
    mni: bool = False
    wants_mesh: bool = False


def modality_sections(results: Results, meshes: dict[str, Mesh], gallery: Gallery) -> list[Section]:
    """Draw every modality, and write `clusters.tsv` if there are volumes."""
    records, sections = results.summary["modalities"], []
    volumes = sum(record["kind"] == "volume" for record in records)
    for index, record in enumerate(records, 1):
        with gallery.attempt(f"The maps of “{record['name']}”"):
            maps = read_modality(results, record)
            drawing = _Drawing(maps, gallery, f"mod-{index}_" * (len(records) > 1))
            sections.append(drawing.section)
            if isinstance(maps.space, VolumeSpace):
                drawing.volume(Brain(maps, maps.space), 1 / volumes)
            else:
                drawing.named(meshes, record["scaled"])
    if volumes and results.summary["significant"]:
        rows = [
            {"modality": section.name, "contrast": panel.name, "cluster": number} | row
            for section in sections
            for panel in section.panels
            for number, row in enumerate(panel.clusters, 1)
        ]
        write_table(
            gallery.folder / "clusters.tsv", {key: [row[key] for row in rows] for key in CLUSTER_COLUMNS}
        )
    return sections


class _Drawing:
    """Fills the section of one modality."""

    def __init__(self, maps: ModalityMaps, gallery: Gallery, prefix: str) -> None:
        self.maps, self.gallery, self.prefix = maps, gallery, prefix
        self.layers = [contrast.layers() for contrast in maps.contrasts]
        self.section = Section(
            maps.name, [Panel(one.name, P_NAMES.get(one.p_stat)) for one in maps.contrasts]
        )

    def add(self, index: int, name: str, title: str, caption: str, draw: Any) -> None:
        panel = self.section.panels[index]
        stem = _contrast_prefix(index, len(self.layers)) + self.prefix + name
        panel.pictures += self.gallery.add(stem, f"{title}: {panel.name}", caption, draw, wide=True)

    def add_mask(self, figure: Any, backdrop: str) -> None:
        inside = np.ones(len(self.maps.positions))
        layers = [Layer("Mask", inside, -0.36 * inside, {}), scaled_layer("Mean", self.maps.mean)]
        caption = (
            f"The {len(inside):,} {self.maps.space.unit} that were analysed and their mean, on {backdrop}."
        )
        title = f"Mask: {self.maps.name}"
        self.section.mask = self.gallery.add(
            self.prefix + "mask", title, caption, partial(figure, layers), True
        )

    def volume(self, brain: Brain, share: float) -> None:
        self.section.mni = brain.mni
        backdrop = "the MNI template" if brain.mni else "the mean image"
        for index, contrast in enumerate(self.maps.contrasts):
            clusters = self.section.panels[index].clusters = brain.clusters(contrast)
            peaks = [row["voxel"] for row in clusters[:20]]
            peaks = peaks or [brain.voxel_of(int(np.argmax(contrast.salience)))]
            through = f", through the {'strongest peak' if clusters else 'largest weight'}"
            caption = f"On {backdrop}{through * (len(brain.planes) > 1)}. L is the subject's left."
            self.add(index, "maps", "Maps", caption, partial(brain.figure, self.layers[index], peaks))
        self.add_mask(brain.figure, backdrop)
        with self.gallery.attempt(f"The viewer of “{self.maps.name}”"):
            self.section.viewer = viewer_data(brain, self.layers, share)

    def named(self, meshes: dict[str, Mesh], scaled: bool) -> None:
        space, on_vertices = self.maps.space, bool(hemispheres(self.maps))
        self.section.wants_mesh = on_vertices and not meshes
        if on_vertices and meshes:
            with self.gallery.attempt(f"The surface of “{self.maps.name}”"):
                cortex = Cortex(self.maps, meshes)
                caption = "On the given mesh." + " Only the cortex is drawn." * (space.kind == "cifti")
                for index, layers in enumerate(self.layers):
                    self.add(index, "maps", "Maps", caption, partial(cortex.figure, layers))
                self.add_mask(cortex.figure, "the given mesh")
        for index, contrast in enumerate(self.maps.contrasts):
            rows = self.section.panels[index].rows = features.strongest_features(self.maps, contrast)
            if isinstance(space, ArraySpace) and len(space.shape) == 2:
                draw = partial(features.matrix_figure, self.maps, space, self.layers[index])
                self.add(
                    index, "maps", "Maps", "Rows and columns are in the order of the samples' files.", draw
                )
            if not on_vertices:
                caption = "z is a weight in units of its spread under shuffled labels." * (
                    contrast.z is not None
                )
                caption += (
                    " Weights are per unit of each feature, so their sizes cannot be compared." * scaled
                )
                self.add(
                    index, "features", "Strongest features", caption, partial(features.feature_figure, rows)
                )


def region_panels(results: Results, gallery: Gallery) -> list[Panel]:
    """The heaviest regions or kernels of each contrast, and the total of each modality."""
    table = results.table("regions")
    if not table:
        return []
    several, learnt = len(results.summary["modalities"]) > 1, results.summary["settings"]["mkl"] is not None
    axis = "Kernel weight" if learnt else "Share of the mean absolute weight"
    everything: list[dict[str, Any]] = [
        {
            key: cell if key in ("region", "code", "modality", "contrast") else float(cell)
            for key, cell in pairs
        }
        for pairs in (zip(table, cells, strict=True) for cells in zip(*table.values(), strict=True))
    ]
    panels = [Panel(name) for name in dict.fromkeys(table["contrast"])]
    for index, panel in enumerate(panels):
        own, prefix = (
            [row for row in everything if row["contrast"] == panel.name],
            _contrast_prefix(index, len(panels)),
        )
        rows = panel.rows = [row for row in own if row["weight"] > 0][:MOST_REGIONS]
        for row in rows:
            row["name"] = (
                f"{row['modality']}: " * (several and row["region"] != row["modality"]) + row["region"]
            )
        draw = partial(
            features.bar_figure,
            axis,
            [row["name"] for row in rows],
            [row["weight"] for row in rows],
            [row["p_fwe"] <= CUT for row in rows] if "p_fwe" in table else None,
            [row["weight_sd"] for row in rows] if "weight_sd" in table else None,
        )
        caption = f"The heaviest {len(rows)} of {len(own)}. Lines are ± 1 SD over folds."
        title = f"{'Kernel' if learnt else 'Region'} weights: {panel.name}"
        panel.pictures = gallery.add(prefix + "regions", title, caption, draw, wide=True)
        names = list(dict.fromkeys(row["modality"] for row in own))
        if learnt and 1 < len(names) < len(own):
            totals = [sum(row["weight"] for row in own if row["modality"] == name) for name in names]
            draw = partial(features.bar_figure, axis, names, totals)
            title, caption = f"Weights by modality: {panel.name}", "The sum over each modality's kernels."
            panel.pictures += gallery.add(prefix + "modalities", title, caption, draw, wide=True)
    return panels


def _contrast_prefix(index: int, count: int) -> str:
    return f"contrast-{index + 1}_" * (count > 1)
