"""Confidence intervals of pooled scores, which allow for the variability of training.

A score's variance comes from leaving out one independent unit at a time (the jackknife), with the predictions
held fixed. In cross-validation every sample is also trained on, so the errors are correlated and that
variance is too small. It is multiplied by Nadeau and Bengio's (2003) factor for k folds, 1 + k / (k - 1).
That falls short for r and R2 on few units, where the fit is unsteady, so theirs is larger by 1.
"""

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.data.groups import group_means
from nipype_pronto.core.validation.comparison import CONFIDENCE, ROUNDING, Predictions

FEWEST_UNITS = 5
MOST_PARTS = 200
"""More units than this are left out in random sets, so that the time does not grow with their square."""
PROPORTIONS = ("balanced_accuracy", "accuracy", "auc")
Interval = tuple[float, float]


def training_factor(score: str, n_folds: int | None) -> float:
    """What a score's variance is multiplied by. A model that is fixed has no folds, and a factor of 1."""
    return 1 + n_folds / (n_folds - 1) + (score in ("r", "r2")) if n_folds else 1.0


def score_intervals(predicted: Predictions, n_folds: int | None = None) -> dict[str, Interval]:
    """The 95% interval of each score.

    Parameters
    ----------
    predicted : Predictions
        The predictions of the samples that have a label.
    n_folds : int, optional
        The number of folds that they come from. Leave it out for new samples and a fixed model.

    Returns
    -------
    dict
        The lower and upper end, by score. A score has none if there are under `FEWEST_UNITS` units, or if
        it cannot be defined without one of them.
    """
    from scipy.special import stdtrit

    if predicted.n_units < FEWEST_UNITS:
        return {}
    parts = _parts(predicted)
    count = int(parts.max()) + 1
    rests = [predicted.scores(np.flatnonzero(parts != part)) for part in range(count)]
    intervals = {}
    for name, score in (predicted.reported or predicted.scores(np.arange(len(parts)))).items():
        error = np.sqrt((count - 1) * np.var([rest[name] for rest in rests]))
        if not np.isfinite(score + error):
            continue
        reach = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * np.sqrt(training_factor(name, n_folds))
        if name in PROPORTIONS:
            intervals[name] = _wilson(score, _effective_size(predicted, name, score, error), reach)
        elif error > ROUNDING * abs(score):
            intervals[name] = _within_bounds(name, score, reach * error)
    return intervals


def _parts(predicted: Predictions) -> Ints:
    """(N,) the part that each sample is left out with. The order of the table's rows has no say in it."""
    units = predicted.units
    if predicted.n_units <= MOST_PARTS:
        return units
    order = np.lexsort([group_means(units, one) for one in (predicted.decisions[0, 0], predicted.target)])
    return (np.random.default_rng(0).permutation(len(order)) % MOST_PARTS)[np.argsort(order)][units]


def _effective_size(predicted: Predictions, name: str, score: float, error: float) -> float:
    """The size of a binomial sample whose proportion has this standard error, up to what the data hold.

    The jackknife sees no uncertainty in a class without errors, which is why there is an upper limit.
    """
    alike = error < ROUNDING or not 0 < score < 1
    # If every unit scores alike, nothing shows that a unit's samples are independent.
    codes = predicted.units if alike else np.arange(len(predicted.units))
    most = float(len(np.unique(codes)))
    if name != "accuracy":
        sizes = [len(np.unique(codes[predicted.target == index])) for index in range(len(predicted.classes))]
        most = min(most, len(sizes) ** 2 / np.sum(1 / np.array(sizes)))
    if alike:
        return most
    # An AUC compares pairs, and so is more precise than a proportion of as many samples.
    return min(most * (2 if name == "auc" else 1), score * (1 - score) / error**2)


def _wilson(share: float, size: float, reach: float) -> Interval:
    """Wilson's (1927) score interval: the proportions within `reach` of their own standard errors."""
    pull = reach**2 / size
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return float(max((centre - half) / (1 + pull), 0)), float(min((centre + half) / (1 + pull), 1))


def _within_bounds(name: str, score: float, margin: float) -> Interval:
    """The score ± the margin, on a scale without bounds: Fisher's z for r, and the log of an error."""
    both = np.array([-margin, margin])
    if name == "r":
        ends = np.tanh(np.arctanh(score) + both / (1 - score**2))
    elif name == "r2":
        ends = 1 - (1 - score) * np.exp(-both / (1 - score))
    else:
        ends = score * np.exp(both / score)
    return float(ends[0]), float(ends[1])
