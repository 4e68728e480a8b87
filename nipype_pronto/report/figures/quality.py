"""The kernel as a picture, and the samples that it shows to be alike."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nipype_pronto.core.arrays import Floats
from nipype_pronto.io.saved import Results
from nipype_pronto.report.figures.files import FigureWriter, SavedFigure, modality_prefixes
from nipype_pronto.report.figures.style import chart, label


def near_duplicates(results: Results) -> list[dict[str, Any]]:
    """The pairs of samples that are nearly alike, without those that are identical."""
    checks = results.summary["quality"]
    identical = {frozenset(pair) for pair in checks["identical"]}
    return [row for row in checks["near_duplicates"] if frozenset(row["ids"]) not in identical]


def kernel_figures(results: Results, writer: FigureWriter) -> list[SavedFigure]:
    """The (N, N) cosines between the samples, for each modality."""
    summary, figures = results.summary, []
    classes = {name: one["n"] for name, one in summary.get("class_scores", {}).items()}
    if summary["settings"]["average"] != "none":
        classes = {}  # The picture is of the samples before averaging, whose classes are not on record.
    caption = (
        "The cosine between centred samples, before any confounds are removed. A stripe is an unusual "
        "sample, and a block is a set of similar ones, such as a class or a site."
    )
    for index, modality in enumerate(summary["modalities"]):
        name = modality_prefixes(summary)[index] + "kernel"
        figures += writer.save(name, f"Kernel: {modality['name']}", caption, _kernel, results, index, classes)
    return figures


def _kernel(results: Results, index: int, classes: dict[str, int]) -> Figure:
    cosines: Floats = np.load(results.folder / "similarity.npy")[index]
    np.fill_diagonal(cosines, np.nan)
    limit = float(np.nanpercentile(np.abs(cosines), 99.5)) or 1
    figure, axes = chart(f"Samples, sorted by {label(results.summary['target'])}", "")
    image = axes.imshow(
        cosines, "RdBu_r", aspect="auto", vmin=-limit, vmax=limit, extent=(0, 1, 1, 0), interpolation="none"
    )
    figure.colorbar(image, shrink=0.8)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    if classes:
        edges = np.cumsum([0, *classes.values()]) / sum(classes.values())
        axes.set_yticks((edges[1:] + edges[:-1]) / 2, [label(name, 14) for name in classes])
        axes.hlines(edges[1:-1], 0, 1, "black", linewidth=0.5)
        axes.vlines(edges[1:-1], 0, 1, "black", linewidth=0.5)
    return figure
