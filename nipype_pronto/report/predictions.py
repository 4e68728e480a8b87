"""The saved predictions as arrays, and the uncertainty of their scores."""

import numpy as np
from scipy.special import ndtr, stdtrit

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.groups import constant_within, group_means
from nipype_pronto.core.validation.comparison import Predictions
from nipype_pronto.core.validation.scores import predictions, recalls
from nipype_pronto.io.results.predictions import NORMAL_95, parse_predictions
from nipype_pronto.io.saved import Results

RESAMPLES = 1000
FEWEST_UNITS = 5
Interval = tuple[float, float]


def read_predictions(results: Results) -> Predictions | None:
    """The rows of `predictions.tsv` that have a label, or None if there are none."""
    table, summary = results.table("predictions"), results.summary
    if not table or not summary["scores"]:
        return None
    labelled = np.array(table["observed"][: summary["n_samples"]]) != "n/a"
    return parse_predictions(table, summary, np.flatnonzero(labelled))


def score_intervals(predicted: Predictions) -> dict[str, Interval]:
    """95% intervals from resampling whole units, with the predictions held fixed.

    Percentiles are moved outwards for few units, as Student's t does. Accuracies get at least Wilson's
    interval, since resampling sees no uncertainty in a class without errors.
    """
    if predicted.n_units < FEWEST_UNITS:
        return {}
    count = predicted.n_units
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
    draws = [_scores(predicted, rows) for rows in _resamples(predicted)]
    intervals = {}
    for name, observed in _scores(predicted, np.arange(len(predicted.target))).items():
        values = np.array([draw[name] for draw in draws])
        if np.isnan(values).mean() > 0.5:
            continue
        low, high = np.nanquantile(values, [tail, 1 - tail])
        if name.endswith("accuracy"):
            # If every unit scores alike, nothing shows that a unit's samples are independent.
            codes = predicted.units if high - low < 1e-9 else np.arange(len(predicted.units))
            least, most = _wilson(observed, _effective_size(predicted, codes, name))
            low, high = min(low, least), max(high, most)
        if high - low > 1e-9 * abs(high):
            intervals[name] = float(low), float(high)
    return intervals


def _resamples(predicted: Predictions) -> list[Ints]:
    """Rows of each resample. Where units have one class each, the classes keep their number of units."""
    units = predicted.units
    kinds: Floats = np.zeros(predicted.n_units)
    if predicted.classes and constant_within(units, predicted.target).all():
        kinds = group_means(units, predicted.target)
    rng, times = np.random.default_rng(0), np.empty((RESAMPLES, predicted.n_units), np.int64)
    for kind in np.unique(kinds):
        size = np.sum(kinds == kind)
        times[:, kinds == kind] = rng.multinomial(size, np.full(size, 1 / size), RESAMPLES)
    rows = np.arange(len(units), dtype=np.int32)
    return [rows.repeat(drawn[units]) for drawn in times]


def _scores(predicted: Predictions, rows: Ints) -> dict[str, float]:
    if (n_classes := len(predicted.classes)) <= 2:
        return predicted.scores(rows)
    # An AUC for each class and resample would take too long.
    guesses = predictions(predicted.decisions.take(rows, axis=2), n_classes)
    target = np.broadcast_to(predicted.target[rows], guesses.shape)
    return {"balanced_accuracy": recalls(target, guesses, n_classes).mean()}


def _effective_size(predicted: Predictions, codes: Ints, name: str) -> float:
    """The size of a binomial sample whose proportion has the variance of this accuracy."""
    sizes = np.array(
        [len(np.unique(codes[predicted.target == index])) for index in range(len(predicted.classes))]
    )
    total = len(np.unique(codes))
    return total if name == "accuracy" else min(total, len(sizes) ** 2 / np.sum(1 / sizes))


def _wilson(share: float, size: float) -> Interval:
    """Wilson's 95% score interval for a proportion."""
    pull = NORMAL_95**2 / size
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max((centre - half) / (1 + pull), 0), min((centre + half) / (1 + pull), 1)
