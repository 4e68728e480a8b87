"""Saving figures as SVG, and recording those that fail."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from matplotlib import style
from matplotlib.figure import Figure

from nipype_pronto.io.results.maps import entities
from nipype_pronto.report.figures.style import STYLE

FOLDER = "figures"


@dataclass
class SavedFigure:
    """A figure as the page shows it."""

    path: str
    title: str
    caption: str
    source: str | None
    """A data URL, unless the page has no room for it."""


@dataclass
class FigureWriter:
    """Writes the figures of one report into `folder`, and lists what was saved and what failed."""

    folder: Path
    saved: list[SavedFigure] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, title: str) -> Iterator[None]:
        """Record a failure in the block, and carry on after it."""
        try:
            yield
        except Exception as error:
            self.failures.append(f"{title} could not be made. {type(error).__name__}: {error}")
            logging.getLogger("nipype.interface").warning("Report: %s", self.failures[-1])

    def save(
        self, name: str, title: str, caption: str, draw: Callable[..., Figure], *arguments: Any
    ) -> list[SavedFigure]:
        """Save `draw(*arguments)` in the report's style. The list holds the figure, or none if it failed."""
        with (
            self.attempt(f"The figure “{title}”"),
            style.context(["default", STYLE]),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            text, path = io.StringIO(), f"{FOLDER}/{name}.svg"
            draw(*arguments).savefig(text, format="svg", dpi=150, metadata={"Date": None})
            (self.folder / FOLDER).mkdir(exist_ok=True)
            (self.folder / path).write_text(text.getvalue(), encoding="utf-8")
            source = "data:image/svg+xml," + quote(text.getvalue(), safe=" /+=:;,()")
            self.saved.append(SavedFigure(path, title, caption, source))
            return self.saved[-1:]
        return []

    def link_largest(self, excess: int) -> None:
        """Take at least `excess` bytes out of the page, by linking to its largest figures instead."""
        for figure in sorted(self.saved, key=lambda one: -len(one.source or "")):
            if excess > 0:
                excess -= len(figure.source or "")
                figure.source = None


def contrast_prefixes(names: Sequence[str]) -> list[str]:
    """How the names of each contrast's figures start, such as "contrast-faceVsRest_"."""
    return [f"contrast-{label}_" for _, label in entities(names, "contrast")]


def modality_prefixes(summary: dict[str, Any]) -> list[str]:
    """What tells the figures of several modalities apart, such as "mod-thickness_"."""
    names = [record["name"] for record in summary["modalities"]]
    return [f"mod-{label}_" * (len(names) > 1) for _, label in entities(names, "modality")]
