"""Figures of a group's members, and of the regions that were scored alone."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.report.figures.style import BLUE, GREY, RED, chart, legend, named_rows

MOST_NAMED = 60


def score_dots(
    axis: str,
    names: Sequence[str],
    scores: Sequence[float | None],
    pvalues: Sequence[float | None],
    chance: float,
    interval: Sequence[float | None] = (),
) -> Figure:
    """A stem from the chance level to each score, from the top down, over any interval of their mean."""
    figure, axes = chart(axis, "", (3.8 + 0.07 * min(48, max(map(len, names))), 3.2))
    values, p, rows = np.array(scores, float), np.array(pvalues, float), np.arange(len(names))
    colours = [BLUE if np.isnan(one) else RED if one <= LEVEL else GREY for one in p]
    axes.hlines(rows, chance, values, colors=colours, linewidth=1)
    axes.scatter(values, rows, 24, colours, zorder=3)
    keys = {"Chance": axes.axvline(chance, color="black", linewidth=1)}
    if interval and None not in interval:
        keys["Mean, with interval"] = axes.axvline(values.mean(), color=BLUE, linestyle="--", linewidth=1)
        axes.axvspan(*np.array(interval, float), color=BLUE, alpha=0.12, linewidth=0)
    if not np.isnan(p).all():
        keys["Significant"], keys["Not significant"] = (
            axes.plot([], "o", color=one)[0] for one in (RED, GREY)
        )
    if len(names) <= MOST_NAMED:
        named_rows(axes, names)
    else:
        axes.set(yticks=[], ylim=(len(names), -1))
    legend(axes, list(keys.values()), list(keys))
    return figure
