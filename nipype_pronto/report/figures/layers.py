"""A modality's maps, and the one colour scale in which slices, surfaces and matrices show them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.io.results.documents import LEVEL
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces import Space
from nipype_pronto.report.text.names import number

CUT = LEVEL * (1 + 1e-6)
"""The level, allowing for p-values that were saved in single precision."""
P_NAMES = {"p_fwe": "Family-wise p", "p_fdr": "FDR p", "analytic_p_fdr": "Analytic FDR p"}
_STEPS = np.linspace(-1, 1, 255)
_HUES = ["#b8ffff", "#22b4ff", "#1f5cff", "#2222aa", "#404040", "#aa1111", "#f03000", "#ff9900", "#ffff70"]
PALETTE = LinearSegmentedColormap.from_list("", _HUES)((_STEPS + 1) / 2)
"""(255, RGBA) for shades from -1 to 1. Small ones fade out, so that no threshold is implied."""
PALETTE[:, 3] = np.minimum(np.abs(_STEPS) / 0.5, 1) ** 2
WIDTH_INCHES = 9.0
Mark = tuple[float, str, bool]
"""A column of a picture, some text, and whether it goes above the picture or below."""


@dataclass(frozen=True)
class Layer:
    """A map, ready to be painted."""

    title: str
    values: Floats
    shades: Floats
    """From -1 to 1."""
    ticks: dict[float, str]
    limit: float | None = None
    """The value of shade 1, if the scale is linear."""


@dataclass(frozen=True)
class Contrast:
    """The maps of one contrast, over the features in the mask."""

    name: str
    weight: Floats
    pattern: Floats
    z: Floats | None
    p: Floats | None
    p_stat: str

    @property
    def significant(self) -> Bools:
        return np.zeros(len(self.weight), bool) if self.p is None else self.p <= CUT

    @property
    def strength(self) -> Floats:
        """What features are ranked by, with its sign."""
        return self.weight if self.z is None else self.z

    @property
    def salience(self) -> Floats:
        """Greatest where a reader should look first."""
        return np.abs(self.strength * self.significant if self.significant.any() else self.weight)

    def layers(self) -> list[Layer]:
        layers = [scaled_layer("Weight", self.weight), scaled_layer("Pattern", self.pattern)]
        if self.p is None:
            return layers
        kept, shades = self.significant, np.zeros(len(self.p), np.float32)
        least = min(float(self.p.min()), LEVEL / 10)
        depth = np.log(self.p[kept] / LEVEL) / np.log(least / LEVEL)
        shades[kept] = np.sign(self.strength[kept]) * (0.5 + 0.5 * depth)
        ticks = {-1: f"{least:.2g} (−)", -0.5: f"{LEVEL}", 0.5: f"{LEVEL}", 1: f"{least:.2g} (+)"}
        return [*layers, Layer(P_NAMES[self.p_stat], self.p, shades, ticks if kept.any() else {})]


@dataclass(frozen=True)
class ModalityMaps:
    name: str
    space: Space
    positions: Ints
    """Where the features of the mask are in the space."""
    mean: Floats
    region_codes: Ints
    region_names: list[str]
    """By code. Code 0 is outside the atlas, and the only one if there is no atlas."""
    contrasts: list[Contrast]


def read_modality(results: Results, record: dict[str, Any]) -> ModalityMaps:
    name, counts = record["name"], results.summary["significant"]
    positions = np.flatnonzero(results.read(record["mask"], name))
    # Permutation p-values come first, and of those the strictest correction that finds anything.
    stat = next((one for one in ("p_fwe", "p_fdr") if counts.get(one)), next(iter(counts), ""))
    stats = ("weight", "pattern", "analytic_z" if stat.startswith("analytic") else "z", stat)

    def contrast(title: str) -> Contrast:
        weight, pattern, z, p = (
            results.map(one, modality=name, contrast=title)[positions] if results.records(one) else None
            for one in stats
        )
        return Contrast(title, np.asarray(weight), np.asarray(pattern), z, p, stat)

    codes = results.read(record["atlas"], name)[positions] if "atlas" in record else np.zeros(len(positions))
    return ModalityMaps(
        name,
        results.spaces[name],
        positions,
        results.read(record["mean"], name)[positions],
        codes.astype(np.intp),
        ["", *(record["regions"] or [])],
        [contrast(one["contrast"]) for one in results.records("weight", modality=name)],
    )


def scaled_layer(title: str, values: Floats) -> Layer:
    """The scale ends at the 99.9th percentile, so that a few extreme features do not hide the rest."""
    sizes = np.abs(values[values != 0])
    limit = float(np.percentile(sizes, 99.9, method="higher")) if len(sizes) else 1.0
    ticks = {-1.0: number(-limit), 0.0: "0", 1.0: number(limit)}
    return Layer(title, values, np.clip(values / limit, -1, 1), ticks, limit)


def paint(grey: Floats, features: Ints, layer: Layer) -> Floats:
    """(rows, columns, RGB): the shade of each pixel's feature over a grey backdrop. Feature -1 is none."""
    shades = np.where(features >= 0, layer.shades[features], 0)
    colours = PALETTE[np.rint(127 + 127 * shades).astype(np.intp)]
    return grey[..., None] * (1 - colours[..., 3:]) + colours[..., :3] * colours[..., 3:]


def layer_figure(
    layers: Sequence[Layer], render: Callable[[Layer], Floats], marks: Sequence[Mark] = ()
) -> Figure:
    """A picture and a colour bar for each layer: wide pictures one above the other, the rest side by side."""
    pictures = [np.rint(255 * render(layer)).astype(np.uint8) for layer in layers]
    aspect = pictures[0].shape[0] / pictures[0].shape[1]
    columns = 1 if aspect < 0.4 else len(layers)
    cell = WIDTH_INCHES / max(columns, 1 if aspect < 0.4 else 3)
    width = cell - 1.15
    height = float(np.clip(width * aspect, 0.9, 3))
    size = cell * columns, (height + 0.62) * (len(layers) // columns)
    figure = Figure(size, facecolor="black")
    bar_colours = ListedColormap(PALETTE[:, :3] * PALETTE[:, 3:] + 0.35 * (1 - PALETTE[:, 3:]))

    def box(*inches: float) -> Any:
        return figure.add_axes(tuple(np.divide(inches, size * 2)))

    for index, (layer, picture) in enumerate(zip(layers, pictures, strict=True)):
        left, top = index % columns * cell + 0.1, size[1] - index // columns * (height + 0.62)
        bottom = top - 0.4 - height
        axes = box(left, bottom, width, height)
        axes.imshow(picture, interpolation="none")
        axes.set_axis_off()
        title = layer.title + (
            "" if layer.ticks or layer.title not in P_NAMES.values() else ": none significant"
        )
        figure.text(left / size[0], (top - 0.22) / size[1], title, color="white", weight="bold", size=10)
        for column, text, above in marks:
            row, align = (0, "bottom") if above else (len(picture) + 2, "top")
            axes.text(column, row, text, color="#dddddd", ha="center", va=align, size=8)
        if layer.ticks:
            bar = box(left + width + 0.08, bottom + 0.05, 0.1, height - 0.1)
            figure.colorbar(ScalarMappable(Normalize(-1, 1), bar_colours), bar)
            bar.set_yticks(list(layer.ticks), list(layer.ticks.values()), size=8)
            bar.tick_params(colors="white")
    return figure
