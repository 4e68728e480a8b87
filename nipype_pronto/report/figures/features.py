"""Features that go by name: table columns, array cells, parcels and vertices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from nipype_pronto.io.spaces.array import ArraySpace
from nipype_pronto.io.spaces.names import name_features
from nipype_pronto.report.figures.overlays import COLOUR_SCALE, Overlay, overlay_figure
from nipype_pronto.report.figures.style import BLUE, GREY, RED, chart, legend, named_rows
from nipype_pronto.report.maps import ContrastMaps, ModalityMaps
from nipype_pronto.report.text.names import stat_name

MOST_LISTED = 20


def strongest_features(maps: ModalityMaps, contrast: ContrastMaps) -> list[dict[str, Any]]:
    """A table row for each of the features with the largest |z|, or |weight| if there is no z."""
    order = np.argsort(-np.abs(contrast.statistic), kind="stable")[:MOST_LISTED]
    significant = contrast.significant
    return [
        {"name": name, "region": maps.region_names[maps.region_codes[feature]]}
        | {"feature": int(feature), "significant": significant[feature]}
        | {"values": {stat: contrast.stats[stat][feature] for stat in contrast.leading_stats}}
        for feature, name in zip(order, name_features(maps.space, maps.positions[order]), strict=True)
    ]


def bar_figure(
    axis: str,
    names: Sequence[str],
    values: Sequence[float],
    significant: Sequence[bool] | None = None,
    errors: Sequence[float] | None = None,
) -> Figure:
    """A bar for each name, from the top down."""
    figure, axes = chart(axis, "", (7, 1.2))
    colours = BLUE if significant is None else [RED if one else GREY for one in significant]
    axes.barh(range(len(names)), values, color=colours, xerr=errors, error_kw={"linewidth": 0.8})
    named_rows(axes, names)
    axes.axvline(0, color="black", linewidth=0.8)
    if significant is not None:
        keys = [axes.plot([], "s", color=colour)[0] for colour in (RED, GREY)]
        legend(axes, keys, ["Significant", "Not significant"])
    return figure


def feature_figure(rows: list[dict[str, Any]], contrast: ContrastMaps) -> Figure:
    """A bar for each row of `strongest_features`."""
    stat, names = contrast.main_stat, [row["name"] for row in rows]
    axis = stat_name(stat) + " of the weight" * (stat in ("z", "analytic_z") and "weight" in contrast.stats)
    significant = [row["significant"] for row in rows] if contrast.p_stat else None
    return bar_figure(axis, names, [row["values"][stat] for row in rows], significant)


def matrix_figure(maps: ModalityMaps, space: ArraySpace, overlays: Sequence[Overlay]) -> Figure:
    """The overlays in the shape of the samples' matrices."""
    # `array` fills the cells that are not features with 0, which has to become -1.
    features = space.array(maps.feature_indices() + 1) - 1

    def draw(figure: Figure, cell: SubplotSpec, overlay: Overlay) -> None:
        axes = figure.add_subplot(cell)
        axes.imshow(0.35 * (features >= 0), "gray", vmin=0, vmax=1, interpolation="none")
        axes.imshow(overlay.at(features), aspect="auto", interpolation="none", **COLOUR_SCALE)
        axes.set_axis_off()

    return overlay_figure(overlays, draw, wide=False)
