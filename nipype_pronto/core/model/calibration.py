"""Class probabilities from decision values, by Platt scaling with one slope for all the classes."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.validation.scores import predictions

# The mean likelihood-ratio statistic of a slope fitted to noise. It is 1 for independent samples, but
# cross-validation uses each pair of samples twice, once in each direction.
CHANCE_DEVIANCE = 2.0
# The predicted class leads by about this at least, which eight digits in a table still show.
LEAD = 1e-6


@dataclass(frozen=True)
class Calibration:
    """Class k's probability is proportional to exp(slope * its decision value + offsets[k])."""

    slope: float
    offsets: Floats
    """(classes,)."""

    def probabilities(self, decisions: Floats) -> Floats:
        """(classes, N) probabilities from (C, N) decision values."""
        logits = self.slope * _by_class(decisions) + self.offsets[:, None]
        return favour_predicted(np.exp(_log_softmax(logits)), decisions)


def fit_calibration(
    scores: Floats, target: Ints, weights: Floats, groups: Ints, baselines: Floats
) -> Calibration:
    """Fit probabilities to out-of-fold decision values.

    Parameters
    ----------
    scores : (C, n) array
        Decision values from models that never saw the sample, each less its model's baseline.
    target, weights, groups : (n,) arrays
        Each sample's class, its weight, and a code that it shares with the samples that it depends on.
    baselines : (C,) array
        The decision values, at the mean training sample, of the model to be calibrated.

    Returns
    -------
    Calibration
        Its slope is 0, which states the classes' shares, unless the scores predict better than chance.

    References
    ----------
    Platt (1999), Probabilistic outputs for support vector machines.
    """
    from scipy.optimize import minimize

    unit = float(np.sqrt(np.mean(scores**2))) or 1.0
    scores = _by_class(scores / unit)
    n_classes = len(scores)
    members = target == np.arange(n_classes)[:, None]
    # Weights sum to the number of independent samples that they are worth.
    weights = weights * weights.sum() / (weights @ weights) / _design_effect(scores, target, groups)
    # One more sample, of no known class, keeps the slope finite when the classes are separated.
    counts = members * weights + 1 / members.size
    totals = counts.sum(axis=0)

    def deviance(point: Floats) -> tuple[float, Floats]:
        logs = _log_softmax(point[0] * scores + point[1:, None])
        excess = np.exp(logs) * totals - counts
        return -2 * float(np.sum(counts * logs)), 2 * np.append(np.sum(excess * scores), excess.sum(axis=1))

    def best(least_slope: float, most_slope: float) -> Floats:
        bounds = [(least_slope, most_slope), *[(None, None)] * n_classes]
        return minimize(deviance, chance, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x

    chance = np.append(0, np.log(counts.sum(axis=1)))
    free = best(0, np.inf)
    # James and Stein's shrinkage: take off the part of the fit that noise would have given too.
    gain = deviance(chance)[0] - deviance(free)[0]
    shrunk = free[0] * (1 - CHANCE_DEVIANCE / max(gain, CHANCE_DEVIANCE))
    slope = float(shrunk / unit)
    return Calibration(slope, best(shrunk, shrunk)[1:] - slope * _by_class(baselines))


def favour_predicted(probabilities: Floats, decisions: Floats) -> Floats:
    """The nearest (classes, N) probabilities in which the predicted class is the most probable.

    That class shares its probability equally with any that were above it, and is then given a slight lead.
    """
    n_classes = len(probabilities)
    predicted = predictions(decisions, n_classes) == np.arange(n_classes)[:, None]
    order = np.argsort(-(probabilities + 2 * predicted), axis=0)
    sums = np.take_along_axis(probabilities, order, axis=0).cumsum(axis=0)
    level = np.max(sums / np.arange(1, n_classes + 1)[:, None], axis=0)
    shared = np.where(predicted, level, np.minimum(probabilities, level))
    # Half of the lead follows the decision values, so that equal probabilities keep their order.
    return (1 - LEAD) * shared + LEAD * (predicted + np.exp(_log_softmax(_by_class(decisions)))) / 2


def _by_class(decisions: Floats) -> Floats:
    """A row for each class. Two classes have one contrast, which is the difference of their rows."""
    return decisions if len(decisions) > 1 else np.concatenate([decisions, -decisions]) / 2


def _log_softmax(logits: Floats) -> Floats:
    return logits - np.logaddexp.reduce(logits, axis=0)


def _design_effect(scores: Floats, target: Ints, groups: Ints) -> float:
    """How many samples are worth an independent one, from how alike a group's scores are in each class."""
    classes, cells = combine(target), combine(groups, target)
    residuals = [row - (np.bincount(classes, row) / np.bincount(classes))[classes] for row in scores]
    together = sum(np.sum(np.bincount(cells, row) ** 2) for row in residuals)
    return max(1.0, float(together / (np.sum(np.square(residuals)) or 1)))
