"""The look that the figures share, and users' names as labels."""

import re
from collections.abc import Sequence
from textwrap import fill
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, RED, GREY = "#0072b2", "#d55e00", "#9aa3ad"
COLOURS = (RED, BLUE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#666666")
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    # The browser then draws the text, in any script, and an editor can change it.
    "svg.fonttype": "none",
    "svg.hashsalt": "nipype_pronto",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


def chart(x: str, y: str, size: tuple[float, float] = (4.2, 3.2)) -> tuple[Figure, Axes]:
    """A figure with one pair of labelled axes."""
    figure = Figure(size, layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def label(text: str, most: int = 24) -> str:
    """A user's name for something, cut to `most` characters, and without control characters."""
    text = re.sub(r"[\x00-\x1f]", " ", text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - 1) // 2 + 1 :]}"


def wrapped(text: str, width: int) -> str:
    """A user's name for something, whole, on lines of at most `width` characters."""
    return fill(label(text, len(text)), width)


def named_rows(axes: Axes, names: Sequence[str], width: int = 48) -> None:
    """Label rows 0, 1, ... from the top down, and make the figure tall enough for their whole names."""
    labels = [wrapped(name, width) for name in names]
    lines = max(one.count("\n") + 1 for one in labels)
    axes.set_yticks(range(len(names)), labels, linespacing=1)
    axes.set_ylim(len(names) - 0.4, -0.6)
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.set_figheight(max(figure.get_figheight(), 1 + len(names) * (0.05 + 0.14 * lines)))


def legend(axes: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    """A legend above the axes. The names are set afterwards, since matplotlib hides those like `_x`."""
    columns = 2 if len(names) < 5 else 3
    box = axes.legend(handles, ["-"] * len(names), ncols=columns, loc="lower left", bbox_to_anchor=(0, 1))
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(label(name, 42 // columns))
