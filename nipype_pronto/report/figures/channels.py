"""A map of EEG or MEG, by channel and time."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.io.spaces.channels import ChannelSpace
from nipype_pronto.report.figures.style import GREY, label

MOST_NAMED = 32
"""Channels of one type whose names fit beside its panel."""
TYPE_NAMES = {
    "mag": "Magnetometers",
    "grad": "Gradiometers",
    "seeg": "sEEG",
    "ecog": "ECoG",
    "hbo": "HbO",
    "hbr": "HbR",
}


def channel_figure(
    space: ChannelSpace, values: Floats, title: str, significant: Bools | None = None
) -> Figure:
    """Draw a map as an image with a row for each channel.

    Each type of channel has a panel and a colour scale of its own, since their units differ.

    Parameters
    ----------
    space
        The samples' channels and times.
    values
        (space.size,). NaN, for what was not analysed, is grey.
    title
        What the values are, such as "Weight".
    significant
        (space.size,): the points to outline.

    Returns
    -------
    Figure
    """
    rows_of = {kind: np.flatnonzero(np.equal(space.types, kind)) for kind in dict.fromkeys(space.types)}
    heights = [0.7 + 0.12 * min(len(rows), MOST_NAMED) for rows in rows_of.values()]
    figure = Figure((7.5, 0.4 + sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    # Each time point fills its sampling interval.
    edges = 1000 * (np.append(space.times, space.times[-1] + 1 / space.rate) - 0.5 / space.rate)
    colours = colormaps["RdBu_r"].with_extremes(bad=GREY)
    for axes, (kind, rows) in zip(panels, rows_of.items(), strict=True):
        shown = values.reshape(space.shape)[rows]
        limit = np.abs(shown[np.isfinite(shown)]).max(initial=0) or 1
        extent = (edges[0], edges[-1], len(rows) - 0.5, -0.5)
        image = axes.imshow(
            shown, colours, vmin=-limit, vmax=limit, extent=extent, aspect="auto", interpolation="none"
        )
        figure.colorbar(image, ax=axes, label=title, pad=0.02)
        if significant is not None:
            # A border lies wherever a point differs from the next, in time or down the channels.
            inside = np.pad(significant.reshape(space.shape)[rows], 1)
            row, time = np.nonzero(np.diff(inside[1:-1], axis=1))
            axes.vlines(edges[time], row - 0.5, row + 0.5, color="black", linewidth=0.8)
            row, time = np.nonzero(np.diff(inside[:, 1:-1], axis=0))
            axes.hlines(row - 0.5, edges[time], edges[time + 1], color="black", linewidth=0.8)
        if edges[0] < 0 < edges[-1]:
            axes.axvline(0, color="black", linewidth=0.6, linestyle=":")
        named = range(0, len(rows), -(-len(rows) // MOST_NAMED))
        axes.set_yticks(named, [label(space.channels[rows[at]], 16) for at in named], size=7)
        axes.set(xlim=extent[:2], ylim=extent[2:])
        axes.set_title(TYPE_NAMES.get(kind, kind.upper()), loc="left")
    panels[-1].set_xlabel("Time (ms)")
    return figure
