"""Maps on one colour scale, and the frame in which slices, surfaces and matrices show them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.report.maps import ContrastMaps
from nipype_pronto.report.text.names import P_NAMES, number

_STEPS = np.linspace(-1, 1, 255)
_HUES = ["#b8ffff", "#22b4ff", "#1f5cff", "#2222aa", "#404040", "#aa1111", "#f03000", "#ff9900", "#ffff70"]
PALETTE = LinearSegmentedColormap.from_list("", _HUES)((_STEPS + 1) / 2)
"""(255, RGBA) for scaled values from -1 to 1. Small ones fade out, so that no threshold is implied."""
PALETTE[:, 3] = np.minimum(np.abs(_STEPS) / 0.5, 1) ** 2
COLOUR_SCALE: dict[str, Any] = {"cmap": ListedColormap(PALETTE), "vmin": -1, "vmax": 1}
WIDTH_INCHES = 9.0


@dataclass(frozen=True)
class Overlay:
    """A (p,) map and its place on the colour scale."""

    title: str
    values: Floats
    scaled: Floats
    """From -1 to 1."""
    ticks: dict[float, str]
    """The colour bar's labels, by scaled value. Without any there is no bar."""
    limit: float | None = None
    """The value that is scaled to 1, if the scale is linear."""

    @property
    def is_p_value(self) -> bool:
        return self.title in P_NAMES.values()

    def at(self, features: Ints) -> Floats:
        """The scaled values of an array of feature indices. Index -1 gives 0, which is transparent."""
        return np.append(self.scaled, 0).astype(np.float32)[features]


def linear_overlay(title: str, values: Floats) -> Overlay:
    """The scale ends at the 99.9th percentile, so that a few extreme features do not hide the rest."""
    sizes = np.abs(values[values != 0])
    limit = float(np.percentile(sizes, 99.9, method="higher")) if len(sizes) else 1.0
    ticks = {-1.0: number(-limit), 0.0: "0", 1.0: number(limit)}
    return Overlay(title, values, np.clip(values / limit, -1, 1), ticks, limit)


def contrast_overlays(contrast: ContrastMaps) -> list[Overlay]:
    """The weight, the pattern, significant p-values on a log scale with the sign of z, and associations."""
    overlays = [linear_overlay("Weight", contrast.weight), linear_overlay("Pattern", contrast.pattern)]
    univariate = []
    if contrast.association is not None:
        title = f"Association t, where {P_NAMES[contrast.association_stat]} ≤ {LEVEL}"
        univariate = [linear_overlay(title, contrast.association)] if contrast.association.any() else []
    if contrast.p is None:
        return overlays + univariate
    kept, scaled = contrast.significant, np.zeros(len(contrast.p), np.float32)
    least = min(float(contrast.p.min()), LEVEL / 10)
    depth = np.log(contrast.p[kept] / LEVEL) / np.log(least / LEVEL)
    scaled[kept] = np.sign(contrast.statistic[kept]) * (0.5 + 0.5 * depth)
    ticks = {-1: f"{least:.2g} (−)", -0.5: f"{LEVEL}", 0.5: f"{LEVEL}", 1: f"{least:.2g} (+)"}
    return [
        *overlays,
        Overlay(P_NAMES[contrast.p_stat], contrast.p, scaled, ticks if kept.any() else {}),
        *univariate,
    ]


def overlay_figure(
    overlays: Sequence[Overlay], draw: Callable[[Figure, SubplotSpec, Overlay], None], wide: bool = True
) -> Figure:
    """A titled panel and a colour bar for each overlay: wide panels stacked, and the rest side by side.

    `draw(figure, cell, overlay)` fills a panel.
    """
    rows, columns = (len(overlays), 1) if wide else (1, len(overlays))
    width, height = (WIDTH_INCHES, 2.1) if wide else (WIDTH_INCHES / 3, 2.4)
    figure = Figure((width * columns, height * rows), facecolor="black")
    bar_colours = ListedColormap(PALETTE[:, :3] * PALETTE[:, 3:] + 0.35 * (1 - PALETTE[:, 3:]))
    cells = figure.add_gridspec(rows, columns, left=0, right=1, bottom=0, top=1, wspace=0, hspace=0)
    for index, overlay in enumerate(overlays):
        # In inches: a title above the panel, and a bar with its labels to the right.
        widths, heights = [0.1, width - 1.15, 0.08, 0.1, 0.87], [0.35, height - 0.45, 0.1]
        parts = cells[index].subgridspec(3, 5, width_ratios=widths, height_ratios=heights, wspace=0, hspace=0)
        draw(figure, parts[1, 1], overlay)
        title = overlay.title + (": none significant" if overlay.is_p_value and not overlay.ticks else "")
        corner = parts[0, 1].get_position(figure)
        figure.text(corner.x0, corner.intervaly.mean(), title, color="white", weight="bold", va="center")
        if overlay.ticks:
            bar = figure.add_subplot(parts[1, 3])
            figure.colorbar(ScalarMappable(Normalize(-1, 1), bar_colours), bar)
            bar.set_yticks(list(overlay.ticks), list(overlay.ticks.values()), size=8)
            bar.tick_params(colors="white")
    return figure
