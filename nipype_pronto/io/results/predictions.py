"""The columns of `predictions.tsv`, and the scores of what is in them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.validation.comparison import Predictions
from nipype_pronto.core.validation.intervals import Interval, score_intervals
from nipype_pronto.core.validation.scores import class_aucs, confusion_matrix, predictions, recalls

NORMAL_95 = 1.959963984540054


def prediction_columns(
    samples: Samples, decisions: Floats, uncertainty: Floats | None
) -> dict[str, list[Any]]:
    """Observed and predicted labels in the user's words, from (C, N) decision values.

    `uncertainty` is (classes, N) probabilities, or (1, N) variances of a number.
    """
    classes = samples.classes
    predicted = predictions(decisions, len(classes))
    columns: dict[str, Any] = {
        "observed": samples.target,
        "predicted": predicted,
        "decision": decisions.max(axis=0),
    }
    if classes:
        columns["observed"] = [None if np.isnan(index) else classes[int(index)] for index in samples.target]
        columns["predicted"] = [classes[index] for index in predicted]
    if len(classes) > 2:
        columns |= {f"decision_{name}": values for name, values in zip(classes, decisions, strict=True)}
    if uncertainty is not None and classes:
        columns |= {f"probability_{name}": row for name, row in zip(classes, uncertainty, strict=True)}
    elif uncertainty is not None:
        sd = np.sqrt(uncertainty[0])
        columns |= {"sd": sd, "lower": predicted - NORMAL_95 * sd, "upper": predicted + NORMAL_95 * sd}
    if samples.origins:
        columns["source"] = samples.origins
    return {name: np.asarray(values, object).tolist() for name, values in columns.items()}


def class_summary(classes: tuple[str, ...], target: Floats, decisions: Floats) -> dict[str, Any]:
    """The confusion matrix and per-class scores of (R, N) labels and (R, C, N) decisions, over repeats."""
    if not classes:
        return {}
    predicted = predictions(decisions, len(classes))
    matrix = confusion_matrix(target, predicted, len(classes))
    recall = recalls(target, predicted, len(classes)).mean(axis=1)
    precision = np.diag(matrix) / np.where(matrix.any(axis=0), matrix.sum(axis=0), np.nan)
    areas = np.broadcast_to(class_aucs(target, decisions).mean(axis=1), len(classes))
    scores = {
        name: {"n": np.sum(target[0] == i), "recall": recall[i], "precision": precision[i], "auc": areas[i]}
        for i, name in enumerate(classes)
    }
    return {"confusion_matrix": matrix, "class_scores": scores}


def offset_columns(classes: Sequence[str], offsets: Floats) -> dict[str, list[float]]:
    """The columns that hold (C, N) `fold_offsets`."""
    return dict(zip(contrast_columns("offset", classes), offsets.tolist(), strict=True))


def read_decisions(table: dict[str, list[str]], classes: Sequence[str], count: int) -> tuple[Floats, Floats]:
    """The (R, C, N) decision values of a table of predictions for `count` samples, and their offsets."""

    def numbers(stem: str) -> Floats:
        values = np.array([table[name] for name in contrast_columns(stem, classes)], float)
        return values.reshape(len(values), -1, count).swapaxes(0, 1)

    decisions = numbers("decision")
    has_offsets = contrast_columns("offset", classes)[0] in table
    return decisions, numbers("offset") if has_offsets else np.zeros_like(decisions)


def parse_predictions(table: dict[str, list[str]], summary: dict[str, Any], rows: Ints) -> Predictions:
    """Some labelled rows of a table of predictions, given what `results.json` holds."""
    classes, count = summary["classes"], summary["n_samples"]
    observed = np.array(table["observed"])[rows]
    decisions, offsets = (one[..., rows] for one in read_decisions(table, classes, count))
    stated = [table[column] for name in classes if (column := f"probability_{name}") in table]
    return Predictions(
        classes,
        np.array([classes.index(label) for label in observed] if classes else observed, float),
        decisions - offsets if classes else decisions,
        combine(np.array(table["unit"])[rows]),
        None if classes else offsets,
        np.array(stated, float)[:, rows] if stated else None,
        np.array(table["sd"], float)[rows] if "lower" in table else None,
        {name: np.nan if value is None else value for name, value in summary["scores"].items()},
    )


def labelled_predictions(table: dict[str, list[str]], summary: dict[str, Any]) -> Predictions | None:
    """The rows of a table of predictions that have a label, or None if there are none."""
    if not summary["scores"]:
        return None
    observed = np.array(table["observed"][: summary["n_samples"]])
    return parse_predictions(table, summary, np.flatnonzero(observed != "n/a"))


def table_intervals(table: dict[str, list[str]], summary: dict[str, Any]) -> dict[str, Interval]:
    """The 95% intervals of the scores of a table of predictions, from cross-validation or of new samples."""
    found = labelled_predictions(table, summary)
    return score_intervals(found, summary.get("folds", {}).get("count")) if found else {}


def contrast_columns(stem: str, classes: Sequence[str]) -> list[str]:
    return [f"{stem}_{name}" for name in classes] if len(classes) > 2 else [stem]
