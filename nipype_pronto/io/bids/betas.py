"""The first-level GLM of a run, as the weights that turn its volumes into betas."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.groups import combine, first_rows
from nipype_pronto.errors import InputError
from nipype_pronto.io.bids.event_files import Events
from nipype_pronto.io.bids.timing import Timing

HRF = "spm"
EARLIEST_ONSET = -24.0
"""Seconds from the first volume. An earlier event adds only the part of it that comes later."""
LEAST_EFFICIENCY = 0.05
"""A beta needs this share of the precision that one whole event would give with no other regressor."""


@dataclass(frozen=True)
class Betas:
    """The B betas of a run, in the order of their first events."""

    weights: Floats
    """(B, volumes): each beta is this combination of the volumes."""
    event_of: Ints
    """(B,): the first event of each."""
    estimable: Bools


def design_betas(kind: str, events: Events, timing: Timing, nuisance: Floats) -> Betas:
    """Set up the ordinary least squares estimates of a run's responses.

    Parameters
    ----------
    kind
        "run" fits one model with a regressor for each condition. "trial" fits a model for each trial, with a
        regressor for it and one for all the others (least squares separate). That uses no trial's label, so
        the betas are the same under any shuffle of the labels.
    events
        Those with no label share a regressor of no interest. If none has a label, all are trials.
    timing, nuisance
        The run's volumes, and its (volumes, k) drift and confounds.

    Returns
    -------
    Betas

    References
    ----------
    Mumford et al. (2012), NeuroImage 59, 2636-2643.
    """
    from nilearn.glm import OLSModel

    onsets, durations, labels = events.onsets, events.durations, events.labels
    order = np.argsort(onsets, kind="stable")
    is_trial = np.array([bool(label) or not any(labels) for label in labels])
    trials = order[is_trial[order]]
    _check_trials(kind, durations[trials], any(labels), timing)
    beta_of = np.arange(len(trials)) if kind == "trial" else combine(events.conditions[trials])
    members = [trials[beta_of == beta] for beta in range(beta_of.max() + 1)]
    regressors = np.column_stack([_response(onsets[one], durations[one], timing) for one in members])
    if not is_trial.all():
        nuisance = np.column_stack([nuisance, _response(onsets[~is_trial], durations[~is_trial], timing)])

    if kind == "run":
        weights = OLSModel(np.hstack([regressors, nuisance])).calc_beta[: len(members)]
    else:
        total = regressors.sum(axis=1)
        designs = (np.column_stack([own, total - own, nuisance]) for own in regressors.T)
        weights = np.array([OLSModel(design).calc_beta[0] for design in designs])

    @cache
    def precision_alone(duration: float) -> float:
        return float(np.sum(_response(timing.times[:1], np.array([duration]), timing) ** 2))

    best = np.array([precision_alone(durations[one].min()) for one in members])
    # Of collinear regressors, the pseudo-inverse gives each a part of the response, and raises nothing.
    estimable = np.isclose(np.sum(weights * regressors.T, axis=1), 1)
    estimable &= np.sum(weights**2, axis=1) * best * LEAST_EFFICIENCY <= 1
    first = trials[first_rows(beta_of)]
    if kind == "trial":
        estimable &= ~_repeated(combine(onsets[first]))
    return Betas(weights, first, estimable)


def _response(onsets: Floats, durations: Floats, timing: Timing) -> Floats:
    """(volumes,) some events, convolved with the haemodynamic response."""
    from nilearn.glm.first_level import compute_regressor

    events = np.array([onsets, durations, np.ones(len(onsets))])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # About events before the earliest.
        return compute_regressor(events, HRF, timing.times, min_onset=EARLIEST_ONSET)[0][:, 0]


def _repeated(codes: Ints) -> Bools:
    return np.bincount(codes)[codes] > 1


def _check_trials(kind: str, durations: Floats, labelled: bool, timing: Timing) -> None:
    if kind == "run" and not labelled:
        raise InputError("--betas run pools the events of each label, but none has one. Check --target.")
    if kind == "trial" and len(durations) > timing.n_volumes:
        raise InputError(
            f"{len(durations)} trials are too many for a run of {timing.n_volumes} volumes. Use --betas run."
        )
    if durations.any() and not durations.all():
        raise InputError(
            "Some events last 0 s or n/a and others longer, which would put their betas on different scales. "
            "Give them all a duration, or give n/a as the label of those that are no trials."
        )
