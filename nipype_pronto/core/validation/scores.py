"""Scores of out-of-fold predictions, for many labellings at once.

Targets are (B, N) and decision values (B, C, N). A score that cannot be defined is NaN.
"""

from collections.abc import Sequence

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints, reciprocal

LOWER_IS_BETTER = ("mae", "rmse")
SCORE_RANGES = {"r2": (-np.inf, 1), "r": (-1, 1), "mae": (0, np.inf), "rmse": (0, np.inf)}
"""The scores of classes are from 0 to 1."""
MOST_PULL = 0.1
"""How much the folds' baselines may lower the correlation of decision values and labels."""


def score_names(classes: Sequence[str]) -> tuple[str, ...]:
    """The keys of `compute_scores`. The first is the leading score."""
    return ("balanced_accuracy", "accuracy", "auc") if classes else ("r2", "r", "mae", "rmse")


def tested_score(classes: Sequence[str]) -> tuple[str, float]:
    """The score of spheres, regions and prevalence, and its chance level, which no design changes."""
    return ("balanced_accuracy", 1 / len(classes)) if classes else ("r", 0.0)


def predictions(decisions: Floats, n_classes: int) -> Floats | Ints:
    """(..., N) class indices or numbers, from (..., C, N) decision values."""
    if n_classes > 2:
        return decisions.argmax(axis=-2)
    return (decisions[..., 0, :] <= 0).astype(np.intp) if n_classes else decisions[..., 0, :]


def fold_offsets(target: Floats, decisions: Floats, baselines: Floats, n_classes: int) -> Floats:
    """(B, C, N): what to take from decision values before they are pooled. It is 0 for most labellings.

    A fold's baseline, its model's value for the mean training sample, leans away from the labels that were
    left out. When the model finds little else, pooled scores fall far below chance: to an AUC of 0 with
    leave-one-out. Where that pull is strong, all folds are given the mean baseline.
    """
    labels = target[:, None] == np.arange(decisions.shape[1])[:, None] if n_classes else target[:, None]
    labels, spread, offsets = (
        one - one.mean(axis=2, keepdims=True) for one in (labels, decisions, baselines)
    )
    return offsets * (np.sum(spread**2, axis=(1, 2)) < spread_limit(labels, offsets))[:, None, None]


def spread_limit(labels: Floats, offsets: Floats) -> Floats:
    """(B,): the sum of squares of centred decision values below which the offsets' pull is strong.

    Both arguments are (B, C, N), and centred.
    """
    pull = np.maximum(-np.sum(labels * offsets, axis=(1, 2), dtype=np.float64), 0)
    return (pull / MOST_PULL) ** 2 * reciprocal(np.sum(labels**2, axis=(1, 2), dtype=np.float64))


def compute_scores(
    target: Floats, decisions: Floats, n_classes: int, offsets: Floats | None = None
) -> dict[str, Floats]:
    """Each score, (B,). The first is the leading one. `offsets` apply to classes, and to the correlation."""
    if n_classes:
        decisions = decisions if offsets is None else decisions - offsets
        predicted = predictions(decisions, n_classes)
        return {
            "balanced_accuracy": recalls(target, predicted, n_classes).mean(axis=0),
            "accuracy": np.mean(predicted == target, axis=1),
            "auc": class_aucs(target, decisions).mean(axis=0),
        }
    predicted, shift = decisions[:, 0], 0 if offsets is None else offsets[:, 0]
    errors = predicted - target
    return {
        "r2": 1 - _ratio(np.mean(errors**2, axis=1), np.mean(_centred(target) ** 2, axis=1)),
        "r": _correlation(_centred(target - shift), _centred(predicted - shift)),
        "mae": np.mean(np.abs(errors), axis=1),
        "rmse": np.sqrt(np.mean(errors**2, axis=1)),
    }


def _centred(values: Floats) -> Floats:
    """Rows less their means. A row that varies only by rounding becomes 0."""
    varies = np.ptp(values, axis=1) > 1e-13 * np.abs(values).max(axis=1)
    return (values - values.mean(axis=1, keepdims=True)) * varies[:, None]


def _correlation(first: Floats, second: Floats) -> Floats:
    return _ratio(np.vecdot(first, second), np.sqrt(np.vecdot(first, first) * np.vecdot(second, second)))


def tuning_score(target: Floats, decisions: Floats, n_classes: int) -> Floats:
    """(B,): balanced accuracy, or the negative mean squared error."""
    predicted = predictions(decisions, n_classes)
    if n_classes:
        return np.nanmean(recalls(target, predicted, n_classes), axis=0)
    return -np.mean((predicted - target) ** 2, axis=1)


def recalls(target: Floats, predicted: Floats | Ints, n_classes: int) -> Floats:
    """(classes, B): the share of each class that is predicted as itself."""
    members, correct = target == np.arange(n_classes)[:, None, None], predicted == target
    return _ratio(np.count_nonzero(members & correct, axis=2), np.count_nonzero(members, axis=2))


def class_aucs(target: Floats, decisions: Floats) -> Floats:
    """(C, B): the area under the ROC curve of each class against the rest. Ties count half."""
    areas = np.full(decisions.shape[1::-1], np.nan)
    for index, row in np.ndindex(*areas.shape):
        values, member = decisions[row, index], target[row] == index
        inside, outside = values[member], np.sort(values[~member])
        if len(inside) and len(outside):
            wins = outside.searchsorted(inside).sum() + outside.searchsorted(inside, "right").sum()
            areas[index, row] = wins / (2 * len(inside) * len(outside))
    return areas


def confusion_matrix(target: Floats, predicted: Floats | Ints, n_classes: int) -> Ints:
    """Counts with observed classes in rows and predicted ones in columns."""
    cells = (target * n_classes + predicted).astype(np.intp).ravel()
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def score_pvalue(name: str, observed: float, null: Floats) -> float:
    """(1 + shuffles at least as good) / (1 + shuffles). Ties count, in spite of rounding."""
    if np.isnan(observed):
        return np.nan
    sign = -1 if name in LOWER_IS_BETTER else 1
    worse = sign * null < sign * observed - 1e-6 * abs(observed) - (0 if sign < 0 else 1e-9)
    return float(1 + np.sum(~worse)) / (1 + len(null))


def shortfall(null: Floats, chance: float) -> float:
    """How far the mean of some shuffled scores is below chance.

    Shuffles of fMRI blocks can unbalance the runs, which lowers their scores but not the observed one. It is
    a small bias, but a group or a search over many spheres magnifies it. Adding this to them removes it.
    """
    known = null[~np.isnan(null)]
    return max(0.0, chance - float(known.mean(dtype=np.float64))) if known.size else 0.0


def guarded_pvalues(
    scores: dict[str, float], null: dict[str, Floats], classes: Sequence[str]
) -> dict[str, float]:
    """Each score's p-value, from shuffles that are first raised by their `shortfall`.

    A score with no fixed chance level, such as R², is no more significant than the `tested_score`.
    """
    tested, chance = tested_score(classes)
    levels = {tested: chance, "auc": 0.5}
    raised = {
        name: one + shortfall(one, levels[name]) if name in levels else one for name, one in null.items()
    }
    p = {name: score_pvalue(name, scores[name], one) for name, one in raised.items()}
    return {name: one if name in levels else float(np.maximum(one, p[tested])) for name, one in p.items()}


def _ratio(top: Floats | Ints, bottom: Floats | Ints) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)
