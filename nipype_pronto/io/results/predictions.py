"""The columns of `predictions.tsv`, and the scores of what is in them."""

from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.samples import Samples
from nipype_pronto.core.scores import class_aucs, confusion_matrix, predictions, recalls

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
