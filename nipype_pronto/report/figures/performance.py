"""Figures of how well the model predicts."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri
from sklearn.metrics import roc_curve

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.validation.comparison import Predictions
from nipype_pronto.io.results.predictions import NORMAL_95
from nipype_pronto.io.saved import Results
from nipype_pronto.report.figures.files import FigureWriter, SavedFigure
from nipype_pronto.report.figures.style import BLUE, COLOURS, GREY, RED, chart, label, legend, named_rows
from nipype_pronto.report.text.names import SCORE_NAMES, number, score_title

MOST_VECTOR_POINTS = 500
MOST_TICKS = 12
MOST_NAMED_FOLDS = 60
MOST_CURVES = 30
CALIBRATION_BINS = 8
PENALTY_NAMES = {"relative_cost": "Relative C", "relative_ridge": "Relative ridge", "l1_ratio": "L1 ratio"}


def performance_figures(
    results: Results, predictions: Predictions, writer: FigureWriter
) -> list[SavedFigure]:
    """Save every figure of the scores that applies to these results."""
    summary, start, repeated = results.summary, len(writer.saved), len(predictions.decisions) > 1
    first = " The first repeat is shown." * repeated
    if summary["kind"] == "analysis" and summary["score_pvalues"]:
        caption = "The whole cross-validation was repeated for each shuffle of the labels."
        writer.save(
            "null", "The score against chance", caption, null_figure, results, next(iter(summary["scores"]))
        )
    if predictions.classes:
        caption = (
            "Numbers of predictions, shaded by their share of the row." + " Repeats are summed." * repeated
        )
        writer.save("confusion", "Confusion matrix", caption, _confusion, summary)
        caption = "Hits against false alarms as the threshold moves. The diagonal is chance." + first
        writer.save("roc", "ROC curve", caption, _roc, predictions)
        if len(predictions.classes) == 2:
            caption = f"A sample to the right of the line is predicted as “{predictions.classes[0]}”." + first
            writer.save("decisions", "Decision values", caption, _two_decisions, predictions)
        else:
            caption = "Each class's model against the rest: the median, and the central 50% and 90%." + first
            writer.save("decisions", "Decision values", caption, _many_decisions, predictions)
    else:
        caption = "Each point is a sample. Perfect predictions would lie on the line." + first
        caption += " Bars are the 95% predictive intervals." * (predictions.sd is not None)
        writer.save(
            "predicted", "Predicted against observed", caption, _predicted, predictions, summary["target"]
        )
    if predictions.probabilities is not None:
        caption = (
            "Probabilities can be taken at their word if the points follow the diagonal. Bars are ± 1 SE."
        )
        writer.save("calibration", "Calibration", caption + first, _reliability, predictions)
    if predictions.sd is not None:
        covered = _coverage(predictions, np.array([0.95]))[0]
        caption = f"The 95% predictive intervals held {covered:.1%} of the observed values." + first
        writer.save("calibration", "Calibration", caption, _interval_coverage, predictions)
    if "fold_scores" in summary:
        caption = "Small folds scatter widely. The line is the score of all predictions together."
        if summary["folds"]["scheme"] == "given" and summary["folds"]["count"] <= MOST_NAMED_FOLDS:
            title = f"Scores by held-out {summary['settings']['folds']}"
            writer.save("folds", title, caption, _named_folds, summary)
        else:
            writer.save("folds", "Scores by fold", caption, _folds, summary)
    if summary.get("tuning"):
        caption = "Scores inside the training rows. They chose the penalty, so they are too good to quote."
        writer.save("tuning", "Tuning", caption, _tuning, summary["tuning"])
    return writer.saved[start:]


def _chart_with_diagonal(x: str, y: str) -> tuple[Figure, Axes]:
    figure, axes = chart(x, y)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    return figure, axes


def null_figure(results: Results, name: str) -> Figure:
    """A score's histogram under the shuffles, and its observed value."""
    observed = results.summary["scores"][name]
    null = np.array([float(cell) for cell in (results.table("null_scores") or {})[name] if cell != "n/a"])
    # Accuracies come in steps, and bins that held unequal numbers of steps would look like a comb.
    step = max(np.diff(np.unique(null.round(6))).min(initial=np.ptp(null) or 0.01), 1e-6)
    step = max(step, np.ptp(null) / 1000)
    width = step * max(np.ceil(max(np.ptp(null) / 25, abs(observed - null.mean()) / 70) / step), 1)
    edges = np.arange(null.min() - step / 2, null.max() + width, width)
    figure, axes = chart(SCORE_NAMES[name], "Shuffles")
    bars = axes.stairs(*np.histogram(null, edges), fill=True, color=GREY)
    line = axes.axvline(observed, color=RED, linewidth=2)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(axes, [bars, line], ["Shuffled labels", "True labels"])
    return figure


def _confusion(summary: dict[str, Any]) -> Figure:
    counts, names = np.array(summary["confusion_matrix"]), [label(name, 16) for name in summary["classes"]]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure, axes = chart("Predicted", "Observed")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = min(9, 110 / len(names))
    slanted: dict[str, Any] = (
        {"rotation": 40, "ha": "right"} if len(names) * max(map(len, names)) > 36 else {}
    )
    axes.set_xticks(range(len(names)), names, fontsize=size, **slanted)
    axes.set_yticks(range(len(names)), names, fontsize=size)
    axes.spines[:].set_visible(False)
    if len(names) <= MOST_TICKS:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            size = min(13, 60 / len(names))
            axes.text(
                column, row, str(count), ha="center", va="center", color=colour, size=size, in_layout=False
            )
    return figure


def _roc(predictions: Predictions) -> Figure:
    figure, axes = _chart_with_diagonal("False positive rate", "True positive rate")
    lines, names = [], []
    for index, values in enumerate(predictions.decisions[0]):
        if np.ptp((member := predictions.target == index).astype(int)):
            lines += axes.plot(*roc_curve(member, values)[:2], color=COLOURS[index % len(COLOURS)])
            names.append(predictions.classes[index])
    if 0 < len(lines) <= len(COLOURS):
        legend(axes, lines, names)
    return figure


def _two_decisions(predictions: Predictions) -> Figure:
    figure, axes = chart("Decision value", "Samples")
    values = predictions.decisions[0, 0]
    width = (np.ptp(values) or 1) / np.clip(2 * np.sqrt(len(values)), 10, 40)
    edges = width * np.arange(np.floor(values.min() / width), np.floor(values.max() / width) + 2)
    bars = [
        axes.stairs(
            *np.histogram(values[predictions.target == index], edges), fill=True, color=colour, alpha=0.6
        )
        for index, colour in enumerate((RED, BLUE))
    ]
    axes.axvline(0, color="black", linewidth=1)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(axes, bars, predictions.classes)
    return figure


def _many_decisions(predictions: Predictions) -> Figure:
    figure, axes = chart("Decision value", "")
    dots = {}
    for index, values in enumerate(predictions.decisions[0]):
        for name, own, colour, shift in (
            ("Its own samples", True, RED, -0.15),
            ("The rest", False, GREY, 0.15),
        ):
            if len(some := values[(predictions.target == index) == own]):
                ends = np.percentile(some, [5, 25, 50, 75, 95])
                axes.hlines([index + shift] * 2, ends[:2], ends[:2:-1], colour, linewidth=[1, 3])
                (dots[name],) = axes.plot(ends[2], index + shift, "o", color=colour, markersize=5)
    axes.set_yticks(range(len(predictions.classes)), [label(name, 16) for name in predictions.classes])
    axes.invert_yaxis()
    legend(axes, list(dots.values()), list(dots))
    return figure


def _predicted(predictions: Predictions, target: str) -> Figure:
    figure, axes = chart(f"Observed {label(target)}", f"Predicted {label(target)}")
    values, many = predictions.decisions[0, 0], len(predictions.target) > MOST_VECTOR_POINTS
    ends = min(values.min(), predictions.target.min()), max(values.max(), predictions.target.max())
    axes.plot(ends, ends, color=GREY, linestyle="--", linewidth=1)
    size, alpha = (6, 0.4) if many else (20, 0.7)
    if predictions.sd is not None:
        low, high = values + np.outer([-NORMAL_95, NORMAL_95], predictions.sd)
        axes.vlines(predictions.target, low, high, BLUE, alpha=alpha / 3, linewidth=0.8, rasterized=many)
    axes.scatter(predictions.target, values, size, BLUE, alpha=alpha, linewidths=0, rasterized=many)
    return figure


def reliability(stated: Floats, happened: Floats) -> tuple[Floats, Floats, Floats]:
    """In bins of about one size: the mean stated probability, the share that came true, and its SE."""
    count = int(np.clip(len(stated) // 15, 1, CALIBRATION_BINS))
    bins = np.quantile(stated, np.arange(1, count) / count).searchsorted(stated)
    bins, sizes = np.unique(bins, return_inverse=True, return_counts=True)[1:]
    hits = np.bincount(bins, happened)
    shrunk = (hits + 1) / (sizes + 2)  # A bin without misses is still uncertain.
    return np.bincount(bins, stated) / sizes, hits / sizes, np.sqrt(shrunk * (1 - shrunk) / sizes)


def _reliability(predictions: Predictions) -> Figure:
    stated = np.asarray(predictions.probabilities)
    if len(predictions.classes) == 2:
        about, points = label(predictions.classes[0], 16), reliability(stated[0], predictions.target == 0)
    else:
        about = "the predicted class"
        points = reliability(stated.max(axis=0), stated.argmax(axis=0) == predictions.target)
    figure, axes = _chart_with_diagonal(f"Stated probability of {about}", "Share that were of that class")
    axes.errorbar(*points, fmt="o-", color=BLUE, markersize=4)
    axes.set_ylim(-0.05, 1.05)
    return figure


def _coverage(predictions: Predictions, levels: Floats) -> Floats:
    """The share of observed values inside the normal predictive interval of each level."""
    errors = np.abs(predictions.decisions[0, 0] - predictions.target)
    return np.mean(errors <= np.outer(ndtri(0.5 + levels / 2), np.asarray(predictions.sd)), axis=1)


def _interval_coverage(predictions: Predictions) -> Figure:
    figure, axes = _chart_with_diagonal("Stated level of the interval", "Share of observed values inside")
    levels = np.r_[np.arange(1, 10) / 10, 0.95, 0.99]
    axes.plot(levels, _coverage(predictions, levels), "o-", color=BLUE, markersize=4)
    return figure


def _fold_score(summary: dict[str, Any]) -> tuple[str, str]:
    """A score that every fold defines, and its label."""
    name = "mae"
    if summary["classes"]:
        lacking = any(row["balanced_accuracy"] is None for row in summary["fold_scores"])
        name = "accuracy" if lacking else "balanced_accuracy"
    return name, score_title(name, label(summary["target"])).replace(", in", ",\nin")


def _named_folds(summary: dict[str, Any]) -> Figure:
    """A row for each fold that a column gives, such as a site."""
    rows, (name, title) = summary["fold_scores"], _fold_score(summary)
    figure, axes = chart(title, label(str(summary["settings"]["folds"])))
    values = [row[name] for row in rows]
    axes.scatter(values, range(len(rows)), 30, BLUE, linewidths=0, zorder=3)
    axes.axvline(summary["scores"][name], color=RED, linewidth=1.5)
    named_rows(axes, [f"{row['fold']} (n = {row['n']:,})" for row in rows], 28)
    axes.grid(axis="y", color="#e6e6e6")
    axes.set_xlim((-0.04, 1.04) if summary["classes"] else (0, 1.1 * max(values) or 1))
    return figure


def _folds(summary: dict[str, Any]) -> Figure:
    rows, count, (name, title) = summary["fold_scores"], summary["folds"]["count"], _fold_score(summary)
    given = summary["folds"]["scheme"] == "given"
    figure, axes = chart(f"Held-out {label(summary['settings']['folds'])}" if given else "Fold", title)
    places, values, many = np.arange(len(rows)) % count + 1, [row[name] for row in rows], len(rows) > 50
    axes.scatter(places, values, 8 if many else 30, BLUE, alpha=0.7, linewidths=0, rasterized=many)
    axes.axhline(summary["scores"][name], color=RED, linewidth=1.5)
    if count <= MOST_TICKS:
        axes.set_xticks(places[:count])
    elif given:
        axes.set_xticks([])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set_ylim((-0.04, 1.04) if summary["classes"] else (0, 1.1 * max(values) or 1))
    return figure


def _tuning(tuning: dict[str, Any]) -> Figure:
    varied = " / ".join(PENALTY_NAMES.get(name, name) for name in tuning["candidates"][0])
    figure, axes = chart(varied or "Candidate", SCORE_NAMES.get(tuning["score"], "Mean squared error"))
    folds = axes.plot(np.array(tuning["fold_curves"][:MOST_CURVES], float).T, color=GREY, linewidth=0.7)
    (final,) = axes.plot(tuning["curve"], "o-", color=BLUE, markersize=4)
    (best,) = axes.plot(tuning["best"], tuning["curve"][tuning["best"]], "o", color=RED, markersize=8)
    names = [
        " / ".join(
            number(one) if isinstance(one, int | float) else label(str(one)) for one in values.values()
        )
        for values in tuning["candidates"]
    ]
    axes.set_xticks(range(len(names)), names, rotation=90 if sum(map(len, names)) > 30 else 0)
    legend(axes, [final, folds[0], best], ["Final model", "Outer folds", "Chosen"])
    return figure
