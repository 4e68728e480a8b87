"""Paired tests between cross-validated models that share their samples and folds.

The variance of a difference in pooled scores comes from leaving out one independent unit at a time (the
jackknife), so no fold has to define a score by itself. Every sample is also trained on, which that variance
misses. Nadeau and Bengio's factor for k folds, 1 + k / (k - 1), falls short for regression on few units,
where the fit is unsteady, so the variance is multiplied by one more than that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.validation.scores import compute_scores

CONFIDENCE = 0.95
ROUNDING = 1e-7
"""Of a score. Saved predictions have eight digits, so a smaller difference is none."""


@dataclass(frozen=True)
class Predictions:
    """One model's predictions for the N samples that have a label, over R repeats and C contrasts."""

    classes: list[str]
    target: Floats
    """(N,)."""
    decisions: Floats
    """(R, C, N). Those of classes are less their `fold_offsets`."""
    units: Ints
    """(N,) the independent group of each sample, from 0."""
    offsets: Floats | None = None
    """(R, 1, N) `fold_offsets` of a number, for its correlation."""
    probabilities: Floats | None = None
    """(classes, N), in the first repeat."""
    sd: Floats | None = None
    """(N,) predictive SDs, in the first repeat."""
    reported: dict[str, float] | None = None
    """The scores from before the decisions were saved. Rounding can make ties, which move an AUC."""

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    def scores(self, rows: Ints) -> dict[str, float]:
        """The pooled scores of some rows, averaged over repeats."""
        decisions = self.decisions.take(rows, axis=2)
        target = np.broadcast_to(self.target[rows], decisions.shape[::2])
        offsets = None if self.offsets is None else self.offsets.take(rows, axis=2)
        scores = compute_scores(target, decisions, len(self.classes), offsets)
        return {name: float(values.mean()) for name, values in scores.items()}


@dataclass(frozen=True)
class Difference:
    """The first model's score less the second's. What cannot be defined is NaN."""

    score: str
    first: int
    second: int
    first_score: float
    second_score: float
    difference: float
    lower: float
    upper: float
    p: float
    p_holm: float


def compare(models: Sequence[Predictions], groupings: Sequence[Ints], n_folds: int) -> list[Difference]:
    """Every pair of models under each score, the leading score first.

    Each grouping, (N,), divides the samples into units that may be independent. Where there are several,
    the widest interval and the largest p-value stand.
    """
    whole = [model.reported or model.scores(np.arange(len(model.target))) for model in models]
    partial = [
        [_scores_without_each(model, units) for model in models] for units in groupings if np.ptp(units) > 0
    ]
    pairs, found = list(combinations(range(len(models)), 2)), []
    for index, name in enumerate(whole[0]):
        rows = []
        for first, second in pairs:
            one, other = whole[first][name], whole[second][name]
            noise = ROUNDING * max(abs(one), abs(other))
            # Holding samples out moves the training mean away from them, which can take a model with no
            # signal far below chance. That is no evidence, so the scores must also differ when raised to it.
            raised = np.maximum([one, other], _chance(name, len(models[0].classes)))
            gaps = [0.0 if abs(gap) <= noise else float(gap) for gap in (one - other, raised[0] - raised[1])]
            tests = [
                _test(gaps[1], rests[first][index] - rests[second][index], n_folds, noise)
                for rests in partial
            ]
            margin, p = np.fmax.reduce(tests, initial=np.nan).tolist()
            rows.append((one, other, gaps[0], min(gaps) - margin, max(gaps) + margin, p))
        adjusted = holm(np.array([row[-1] for row in rows])).tolist()
        found += [
            Difference(name, *pair, *row, p) for pair, row, p in zip(pairs, rows, adjusted, strict=True)
        ]
    return found


def holm(pvalues: Floats) -> Floats:
    """Holm's adjusted p-values. NaN stays NaN, and counts as a test."""
    order = np.argsort(pvalues)
    adjusted = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def _scores_without_each(model: Predictions, units: Ints) -> Floats:
    """(scores, units)."""
    rests = (np.flatnonzero(units != unit) for unit in np.unique(units))
    return np.array([list(model.scores(rows).values()) for rows in rests]).T


def _chance(score: str, n_classes: int) -> float:
    """The score of guessing, for those that only an artefact takes far below it."""
    if n_classes:
        return 0.5 if score == "auc" else 1 / n_classes
    return 0.0 if score == "r" else -np.inf


def _test(difference: float, without_each: Floats, n_folds: int, noise: float) -> tuple[float, float]:
    """Half the interval's width, and the two-sided p-value."""
    from scipy.special import stdtr, stdtrit

    count, overlap = len(without_each), 2 + n_folds / (n_folds - 1)
    error = np.sqrt(overlap * (count - 1) * np.var(without_each))
    if error <= noise:
        # All units agree, which gives no interval. A sign test stands in, on as many as the overlap leaves.
        return np.nan, min(1.0, 2 ** (1 - count / overlap)) if difference else 1.0
    return error * stdtrit(count - 1, (1 + CONFIDENCE) / 2), 2 * stdtr(count - 1, -abs(difference) / error)
