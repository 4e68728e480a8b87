"""What the order of a run's labels lets noise do, and so which shuffles are fair."""

from collections.abc import Sequence

import numpy as np

from nipype_pronto.core.arrays import Floats

NOISE_SECONDS = (1e-3, 4.0, 30.0)
"""How long the noise may stay correlated: not at all, as in fMRI, and as in a drift."""
ORDERS = 200
EVIDENT, HARMFUL = 2.5, 1.1
"""The z, and the ratio of variances, beyond which an order is unlike a random one."""
MOST_SHARED = 0.1
"""The squared correlation between the noise of two contrasts that is still ignored."""


def order_matters(weights: Sequence[Floats], times: Sequence[Floats], targets: Sequence[Floats]) -> bool:
    """Whether noise would follow the true labels more than it follows shuffled ones.

    The betas of neighbouring trials share noise. That does no harm if the labels came in random order, but
    it does if they come in streaks. Only the design is used, and no image.

    Parameters
    ----------
    weights : For each run, (trials, volumes): the combination of volumes that each beta is.
    times : For each run, (volumes,) in seconds.
    targets : For each run, (trials, k): an indicator for each class, or the number.
    """
    rng = np.random.default_rng(0)
    variances = np.zeros((len(NOISE_SECONDS), 1 + ORDERS))
    for own, seconds, target in zip(weights, times, targets, strict=True):
        orders = np.argsort(rng.random((1 + ORDERS, len(target))))
        orders[0] = np.arange(len(target))
        contrasts = (target - target.mean(axis=0))[orders]
        lags = np.abs(seconds[:, None] - seconds)
        for variance, span in zip(variances, NOISE_SECONDS, strict=True):
            covariance = own @ np.exp(-lags / span) @ own.T
            variance += (
                np.sum(contrasts * (covariance @ contrasts), axis=(1, 2)) / covariance.diagonal().mean()
            )
    observed, usual, spread = variances[:, 0], variances[:, 1:].mean(axis=1), variances[:, 1:].std(axis=1)
    return bool(np.any(observed > np.maximum(usual + EVIDENT * spread, HARMFUL * usual)))


def label_contrasts(target: Floats, n_classes: int) -> Floats:
    """(n, k): an indicator for each class, or the number, less its mean. A sample with no label gets 0."""
    known = ~np.isnan(target)[:, None]
    values = known * (
        target[:, None] == np.arange(n_classes) if n_classes else np.nan_to_num(target)[:, None]
    )
    return known * (values - values.sum(axis=0) / max(known.sum(), 1))


def share_noise(contrasts: Sequence[Sequence[Floats]], times: Sequence[Floats]) -> bool:
    """Whether noise that follows one set of labels in a run would follow another set there too.

    It would if they are two phases of the same trials. Only the design is used, and no image.

    Parameters
    ----------
    contrasts : For each run, a (volumes, k) contrast of its volumes for each of the two sets.
    times : For each run, (volumes,) in seconds.
    """
    for span in NOISE_SECONDS if contrasts else ():
        covariance = np.zeros((2 * contrasts[0][0].shape[1],) * 2)
        for pair, seconds in zip(contrasts, times, strict=True):
            both = np.hstack(pair)
            covariance += both.T @ np.exp(-np.abs(seconds[:, None] - seconds) / span) @ both
        (first, between), (_, second) = (np.hsplit(half, 2) for half in np.vsplit(covariance, 2))
        if np.sum(between**2) > MOST_SHARED * np.sum(first * second):
            return True
    return False
