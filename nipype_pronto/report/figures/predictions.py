"""The figure of a new cohort's predictions, which needs no labels."""

import numpy as np
from matplotlib.figure import Figure

from nipype_pronto.io.saved import Results
from nipype_pronto.report.figures.files import FigureWriter, SavedFigure
from nipype_pronto.report.figures.performance import MOST_VECTOR_POINTS
from nipype_pronto.report.figures.style import BLUE, RED, chart, label, legend, named_rows


def cohort_figures(results: Results, writer: FigureWriter) -> list[SavedFigure]:
    """How many samples went to each class, or each predicted number with its interval."""
    table, summary = results.table("predictions") or {}, results.summary
    if summary["classes"]:
        return writer.save("predictions", "Predicted classes", "", _counts, table, summary["classes"])
    caption = "Each sample, in the order of the predictions."
    caption += " Bars are the 95% predictive intervals." * ("lower" in table)
    return writer.save("predictions", "Predictions", caption, _in_order, table, summary["target"])


def _counts(table: dict[str, list[str]], classes: list[str]) -> Figure:
    figure, axes = chart("Samples", "", (4.2, 1.6))
    axes.bar_label(axes.barh(range(len(classes)), list(map(table["predicted"].count, classes)), color=BLUE))
    named_rows(axes, classes, 24)
    return figure


def _in_order(table: dict[str, list[str]], target: str) -> Figure:
    order = np.argsort(np.array(table["predicted"], float))
    places, many = np.arange(len(order)) + 1, len(order) > MOST_VECTOR_POINTS

    def column(name: str) -> np.ndarray:
        return np.array(["nan" if cell == "n/a" else cell for cell in table[name]], float)[order]

    figure, axes = chart("Samples", label(target))
    if "lower" in table:
        axes.vlines(places, column("lower"), column("upper"), BLUE, alpha=0.3, linewidth=1, rasterized=many)
    dots = {
        name.capitalize(): axes.scatter(places, column(name), 10, colour, linewidths=0, rasterized=many)
        for name, colour in (("predicted", BLUE), ("observed", RED))
        if not np.isnan(column(name)).all()
    }
    legend(axes, list(dots.values()), list(dots))
    return figure
