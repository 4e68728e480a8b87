"""Figures: drawn in one style, saved as SVG, and unable to bring the report down."""

import io
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

FOLDER = "figures"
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


@dataclass
class Picture:
    path: str
    title: str
    caption: str
    wide: bool
    source: str | None
    """A data URL, unless the page has no room for it."""


@dataclass
class Gallery:
    """The figures of one report, and whatever could not be made."""

    folder: Path
    pictures: list[Picture] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, title: str) -> Iterator[None]:
        """Record a failure in the block, and carry on after it."""
        try:
            yield
        except Exception as error:
            self.failures.append(f"{title} could not be made. {type(error).__name__}: {error}")
            logging.getLogger("nipype.interface").warning("Report: %s", self.failures[-1])

    def add(
        self, name: str, title: str, caption: str, draw: Callable[[], Figure], wide: bool = False
    ) -> list[Picture]:
        """The picture, or nothing if it failed. The caller's matplotlib settings are back afterwards."""
        with (
            self.attempt(f"The figure “{title}”"),
            style.context(["default", STYLE]),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            text, path = io.StringIO(), f"{FOLDER}/{name}.svg"
            draw().savefig(text, format="svg", dpi=150, metadata={"Date": None})
            (self.folder / FOLDER).mkdir(exist_ok=True)
            (self.folder / path).write_text(text.getvalue(), encoding="utf-8")
            source = "data:image/svg+xml," + quote(text.getvalue(), safe=" /+=:;,()")
            self.pictures.append(Picture(path, title, caption, wide, source))
            return self.pictures[-1:]
        return []

    def shed(self, excess: int) -> None:
        """Take at least so many bytes out of the page, by leaving the largest figures to their files."""
        for picture in sorted(self.pictures, key=lambda one: -len(one.source or "")):
            if excess > 0:
                excess -= len(picture.source or "")
                picture.source = None


def chart(x: str, y: str, size: tuple[float, float] = (4.2, 3.2)) -> tuple[Figure, Axes]:
    """A figure with one pair of labelled axes."""
    figure = Figure(size, layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def label(text: str, most: int = 24) -> str:
    """A user's name for something, short enough for a figure and free of what SVG cannot hold."""
    text = re.sub(r"[\x00-\x1f]", " ", text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - 1) // 2 + 1 :]}"


def legend(axes: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    """A legend above the axes. The names are set afterwards, since matplotlib hides those like `_x`."""
    columns = 2 if len(names) < 5 else 3
    box = axes.legend(handles, ["-"] * len(names), ncols=columns, loc="lower left", bbox_to_anchor=(0, 1))
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(label(name, 42 // columns))
