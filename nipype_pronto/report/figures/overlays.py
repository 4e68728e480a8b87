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
from nipype_pronto.report.maps import P_THRESHOLD, ContrastMaps, is_p_value
from nipype_pronto.report.text.names import number, stat_name

LEAST_SHADE = 0.5
"""The scaled value of a p-value that is just significant. From here on the colours are opaque."""
_STEPS = np.linspace(-1, 1, 255)
_HUES = ["#b8ffff", "#22b4ff", "#1f5cff", "#2222aa", "#404040", "#aa1111", "#f03000", "#ff9900", "#ffff70"]
PALETTE = LinearSegmentedColormap.from_list("", _HUES)((_STEPS + 1) / 2)
"""(255, RGBA) for scaled values from -1 to 1. Small ones fade out, so that no threshold is implied."""
PALETTE[:, 3] = np.minimum(np.abs(_STEPS) / LEAST_SHADE, 1) ** 2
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
    """The labels of the colour bar, which runs from -1 to 1. Without any there is no bar."""
    limit: float | None = None
    """How far from its centre a linear scale ends."""
    least: float | None = None
    """The p-value at the ends of a scale of p-values."""

    @property
    def is_p_value(self) -> bool:
        return self.least is not None

    def at(self, features: Ints) -> Floats:
        """The scaled values of an array of feature indices. Index -1 gives 0, which is transparent."""
        return np.where(features >= 0, self.scaled[features], 0).astype(np.float32)


def linear_overlay(title: str, values: Floats, centre: float = 0.0) -> Overlay:
    """The scale ends at the 99.9th percentile, so that a few extreme features do not hide the rest."""
    centred = np.nan_to_num(values - centre)
    sizes = np.abs(centred[centred != 0])
    limit = float(np.percentile(sizes, 99.9, method="higher")) if len(sizes) else 1.0
    ticks = {place: number(centre + place * limit) for place in (-1.0, 0.0, 1.0)}
    return Overlay(title, values, np.clip(centred / limit, -1, 1), ticks, limit)


def p_overlay(title: str, p: Floats, signs: Floats) -> Overlay:
    """Significant p-values on a log scale, in warm colours for a positive effect and cool for a negative."""
    kept, scaled = p <= P_THRESHOLD, np.zeros(len(p), np.float32)
    # The scale ends at a power of ten, so that its labels are round.
    decades = int(np.clip(np.ceil(-np.log10(max(float(p[kept].min(initial=1)), 1e-300)) - 1e-3), 2, 300))

    def depth(values: Any) -> Any:
        return np.clip(np.log(np.maximum(values, 1e-300) / LEVEL) / np.log(10.0**-decades / LEVEL), 0, 1)

    scaled[kept] = signs[kept] * (LEAST_SHADE + (1 - LEAST_SHADE) * depth(p[kept].astype(float)))
    marks = [10.0**-power for power in range(decades, 1, -max(decades // 2, 1))[:2]]
    ticks = {0.0: f"{LEVEL}"} | {
        side * float(depth(mark)): f"{mark:g}" + f" ({sign})" * (mark == marks[0])
        for mark in marks
        for side, sign in ((1, "+"), (-1, "−"))
    }
    return Overlay(title, p, scaled, ticks if kept.any() else {}, least=10.0**-decades)


def stat_overlay(contrast: ContrastMaps, stat: str) -> Overlay:
    """Any of a contrast's maps, on the scale that suits it."""
    if is_p_value(stat):
        return p_overlay(stat_name(stat), contrast.stats[stat], contrast.signs(stat))
    return linear_overlay(stat_name(stat), contrast.stats[stat], contrast.centre(stat))


def contrast_overlays(contrast: ContrastMaps) -> list[Overlay]:
    """What a contrast's main figure shows: the weight, the pattern, the p-values and any associations."""
    stats: list[str] = [stat for stat in ("weight", "pattern") if stat in contrast.stats] or [
        contrast.main_stat
    ]
    overlays = [stat_overlay(contrast, stat) for stat in filter(None, [*stats, contrast.p_stat])]
    if (stat := contrast.association_stat) and (kept := contrast.stats[stat] <= P_THRESHOLD).any():
        title = f"Association t, where {stat_name(stat).removeprefix('Association ')} ≤ {LEVEL}"
        overlays.append(linear_overlay(title, contrast.stats["association_t"] * kept))
    return overlays


def bar_colours(p_values: bool) -> Floats:
    """(n, RGB) along a colour bar. That of p-values leaves out the faint colours, which none has."""
    if p_values:
        return PALETTE[np.abs(_STEPS) >= LEAST_SHADE, :3]
    return PALETTE[:, :3] * PALETTE[:, 3:] + 0.35 * (1 - PALETTE[:, 3:])


def overlay_figure(
    overlays: Sequence[Overlay],
    draw: Callable[[Figure, SubplotSpec, Overlay], None],
    wide: bool = True,
    height: float | None = None,
    below: float = 0.15,
) -> Figure:
    """A titled panel and a colour bar for each overlay: wide panels stacked, and the rest side by side.

    `draw(figure, cell, overlay)` fills a panel. Each is `height` inches high, of which `below` stay free.
    """
    rows, columns = (len(overlays), 1) if wide else (1, len(overlays))
    if not wide and columns > 3:
        rows, columns = -(-columns // 2), 2
    width, height = (
        (WIDTH_INCHES, height or 2.1) if wide else (WIDTH_INCHES / max(columns, 2.5), height or 2.4)
    )
    figure = Figure((width * columns, height * rows), facecolor="black")
    cells = figure.add_gridspec(rows, columns, left=0, right=1, bottom=0, top=1, wspace=0, hspace=0)
    for index, overlay in enumerate(overlays):
        # In inches: a title above the panel, and a bar with its labels to the right.
        widths, heights = [0.1, width - 1.2, 0.08, 0.12, 0.9], [0.35, height - 0.35 - below, below]
        parts = cells[index].subgridspec(3, 5, width_ratios=widths, height_ratios=heights, wspace=0, hspace=0)
        draw(figure, parts[1, 1], overlay)
        title = overlay.title + (": none significant" if overlay.is_p_value and not overlay.ticks else "")
        corner = parts[0, 1].get_position(figure)
        figure.text(corner.x0, corner.intervaly.mean(), title, color="white", weight="bold", va="center")
        if overlay.ticks:
            bar, colours = figure.add_subplot(parts[1, 3]), ListedColormap(bar_colours(overlay.is_p_value))
            figure.colorbar(ScalarMappable(Normalize(-1, 1), colours), bar)
            bar.set_yticks(list(overlay.ticks), list(overlay.ticks.values()), size=9)
            bar.set_ylim(-1 if overlay.scaled.min() < 0 else 0, 1)
            bar.tick_params(colors="white")
    return figure
