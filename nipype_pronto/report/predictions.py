"""The saved predictions as arrays, and the uncertainty of their scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.groups import combine, constant_within, group_means
from nipype_pronto.core.validation.scores import compute_scores, predictions, recalls
from nipype_pronto.io.results.predictions import NORMAL_95, read_decisions
from nipype_pronto.io.saved import Results

RESAMPLES = 1000
FEWEST_UNITS = 5
Interval = tuple[float, float]


@dataclass(frozen=True)
class Predictions:
    """The N samples that have a label, over R repeats."""

    classes: list[str]
    target: Floats
    decisions: Floats
    """(R, C, N)."""
    units: Ints
    """The independent group of each sample, from 0."""
    probabilities: Floats | None = None
    """(classes, N), in the first repeat."""
    sd: Floats | None = None
    """(N,) predictive SDs, in the first repeat."""
    offsets: Floats | None = None
    """(R, 1, N), for the correlation. Those of classes are already taken from `decisions`."""

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1


def read_predictions(results: Results) -> Predictions | None:
    """The rows of `predictions.tsv` that have a label, or None if there are none."""
    table, classes = results.table("predictions"), results.summary["classes"]
    if not table or not results.summary["scores"]:
        return None
    count = results.summary["n_samples"]
    observed = table["observed"][:count]
    known = np.array([cell != "n/a" for cell in observed])
    target = np.array([classes.index(one) if classes else float(one) for one in np.array(observed)[known]])

    def numbers(*columns: str) -> Floats:
        values = np.array([table[name] for name in columns], float).reshape(len(columns), -1, count)
        return values.swapaxes(0, 1)[..., known]

    decisions, offsets = (one[..., known] for one in read_decisions(table, classes, count))
    stated = [f"probability_{name}" for name in classes]
    return Predictions(
        classes,
        target.astype(float),
        decisions - offsets if classes else decisions,
        combine(np.array(table["unit"][:count])[known]),
        numbers(*stated)[0] if stated and stated[0] in table else None,
        numbers("sd")[0, 0] if "lower" in table else None,
        None if classes else offsets,
    )


def score_intervals(predicted: Predictions) -> dict[str, Interval]:
    """95% intervals from resampling whole units, with the predictions held fixed.

    Percentiles are moved outwards for few units, as Student's t does. Accuracies get at least Wilson's
    interval, since resampling sees no uncertainty in a class without errors.
    """
    if predicted.n_units < FEWEST_UNITS:
        return {}
    count = predicted.n_units
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
    draws = [_scores(predicted, rows) for rows in _resamples(predicted, predicted.units)]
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


def _resamples(predicted: Predictions, units: Ints) -> list[Ints]:
    """Rows of each resample. Where units have one class each, the classes keep their number of units."""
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
    decisions, n_classes = predicted.decisions.take(rows, axis=2), len(predicted.classes)
    target = np.broadcast_to(predicted.target[rows], (len(decisions), len(rows)))
    if n_classes > 2:  # An AUC for each class and resample would take too long.
        return {"balanced_accuracy": recalls(target, predictions(decisions, n_classes), n_classes).mean()}
    offsets = None if predicted.offsets is None else predicted.offsets.take(rows, axis=2)
    return {name: one.mean() for name, one in compute_scores(target, decisions, n_classes, offsets).items()}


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
