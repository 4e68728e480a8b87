"""Predicting other samples, each with models that never trained on it or on anything tied to it."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.others import take_modality, take_samples
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.inference.permutations import Labellings
from nipype_pronto.core.model.fitting import FoldFit, fit_fold
from nipype_pronto.core.model.uncertainty import held_out_uncertainty
from nipype_pronto.core.progress import counter
from nipype_pronto.core.validation.folds import Folds, inner_folds, tuning_folds

UNTIED, SPLIT = -1, -2
SMALLEST_BATCH = 100


@dataclass(frozen=True)
class OtherPredictions:
    """What is predicted for M other samples. C is the number of contrasts."""

    decisions: Floats
    """(C, M): from the final model, or for a tied sample from its fold's model in the first repeat."""
    baselines: Floats
    """(C, M): that model's decision value for its mean training sample."""
    uncertainty: Floats | None
    """(classes, M) probabilities or (1, M) variances, from a probabilistic machine."""
    out_of_fold: Floats
    """(N + M,) for a numeric target: from the fold that holds a training sample out, and for the others a
    mean over the folds. A held-out site is harmonised from its training and other samples together."""
    levels: Floats
    """(N + M,) for a numeric target: what the models behind each out-of-fold prediction give the other
    samples on average. A fold's model leans away from the labels that it held out, and this shows it."""


def tied_folds(folds: Ints, units: Ints) -> Ints:
    """The fold that holds the training samples of each other sample's unit.

    Parameters
    ----------
    folds : (R, N)
        The fold of each training sample, in each repeat.
    units : (N + M,)
        A code from 0 that tied samples share.

    Returns
    -------
    (R, M) array
        For each repeat: the fold, `UNTIED` if the unit has no training sample, or `SPLIT` if they are in
        several folds.
    """
    training, others = np.split(units, [folds.shape[1]])
    tied = np.full((len(folds), units.max() + 1), UNTIED)
    for of_unit, outer in zip(tied, folds, strict=True):
        of_unit[training] = outer
        of_unit[training[of_unit[training] != outer]] = SPLIT
    return tied[:, others]


def predict_others(
    stacked: Analysis, training: Samples, folds: Folds, tied: Ints, cells: Ints
) -> OtherPredictions:
    """Fit the final model and the folds' models again, and apply them to the other samples.

    Parameters
    ----------
    stacked
        The analysis of the N training samples followed by the M others.
    training, folds
        The samples and the folds of the analysis itself.
    tied : (R, M)
        From `tied_folds`, with nothing `SPLIT`.
    cells : (N + M,)
        A code from 0 for each site, or other set of samples that the folds may hold out unevenly.
    """
    count, others = len(training), np.arange(tied.shape[1])
    jobs = list(product(range(len(tied)), range(len(folds.names))))
    if training.classes:
        jobs = [(repeat, fold) for repeat, fold in jobs if repeat == 0 and fold in tied[0]]
    jobs += [(0, UNTIED)] * (UNTIED in tied[0])
    batches = _batches(stacked, count)
    advance = counter("Predicting the other rows", len(batches) * len(jobs))

    decisions, baselines = np.empty((2, stacked.contrasts, len(others)))
    uncertainty = np.full((len(training.classes) or 1, len(others)), np.nan)
    observed = Labellings.observed(training)
    by_job = np.zeros((len(jobs), count + len(others)))
    for batch in batches:
        analysis = _with_only(stacked, count, batch) if len(batches) > 1 else stacked
        for job, (repeat, fold) in enumerate(jobs):
            outer = folds.of_sample[repeat]
            fit, held_out = _refit(analysis, training, outer, fold, observed), np.flatnonzero(outer == fold)
            by_job[job, np.concatenate([count + batch, held_out])] = fit.decisions[0, 0]
            if repeat == 0 and len(own := np.flatnonzero(tied[0, batch] == fold)):
                decisions[:, batch[own]] = fit.decisions[0][:, own]
                baselines[:, batch[own]] = fit.baselines[0][:, None]
                if (stated := held_out_uncertainty(analysis, fit)) is not None:
                    uncertainty[:, batch[own]] = stated[:, own]
            advance(1)

    out_of_fold, levels = np.zeros((2, by_job.shape[1]))
    for (repeat, fold), values in zip(jobs, by_job, strict=True):
        if fold != UNTIED:
            members = folds.of_sample[repeat] == fold
            shares = np.where(tied[repeat] == UNTIED, _held_out_shares(members, cells), tied[repeat] == fold)
            shares = np.concatenate([members, shares]) / len(tied)
            out_of_fold += shares * values
            levels += shares * values[count:].mean()
    stated = None if np.isnan(uncertainty).all() else uncertainty
    return OtherPredictions(decisions, baselines, stated, out_of_fold, levels)


def retrained_decisions(
    stacked: Analysis, training: Samples, outer: Ints, tied: Ints, labels: Labellings
) -> Floats:
    """(B, C, M): the other samples' decision values, had the training samples had each of B labellings.

    `outer`, (N,), and `tied`, (M,), are those of the first repeat.
    """
    decisions = np.empty((len(labels), stacked.contrasts, len(tied)))
    batches = _batches(stacked, len(training))
    for batch in batches:
        analysis = _with_only(stacked, len(training), batch) if len(batches) > 1 else stacked
        for fold in np.unique(tied[batch]).tolist():
            own = np.flatnonzero(tied[batch] == fold)
            decisions[..., batch[own]] = _refit(analysis, training, outer, fold, labels).decisions[..., own]
    return decisions


def _batches(stacked: Analysis, count: int) -> list[Ints]:
    """The other samples, in as many parts as are predicted apart."""
    # An adaptive model holds a kernel for every parcel, so it takes few samples at once. But a new site is
    # harmonised from all of its samples.
    others, limited = (
        np.arange(len(stacked.samples) - count),
        stacked.settings.adapt and not stacked.samples.sites,
    )
    return np.array_split(others, -(-len(others) // max(count // 2, SMALLEST_BATCH)) if limited else 1)


def _refit(stacked: Analysis, training: Samples, outer: Ints, fold: int, labels: Labellings) -> FoldFit:
    """A fold's model, or for `UNTIED` the final one, tested on the other samples and then on its own."""
    samples, seed, train, inner = (
        stacked.samples,
        stacked.validation.seed,
        np.flatnonzero(outer != fold),
        None,
    )
    if stacked.settings.tune and fold == UNTIED:
        inner = tuning_folds(training, seed).of_sample[0]
    elif stacked.settings.tune:
        inner = inner_folds(training, outer, train, seed)
    test = np.concatenate([np.arange(len(training), len(samples)), np.flatnonzero(outer == fold)])
    unlabelled = ((0, 0), (0, len(samples) - len(training)))
    weights = None if labels.weights is None else np.pad(labels.weights, unlabelled, constant_values=1)
    return fit_fold(stacked, train, test, Labellings(np.pad(labels.target, unlabelled), weights), inner)


def _with_only(stacked: Analysis, count: int, others: Ints) -> Analysis:
    """The analysis of the `count` training samples and some of the others."""
    rows = np.concatenate([np.arange(count), count + others])
    modalities = tuple(take_modality(one, rows) for one in stacked.modalities)
    return replace(stacked, samples=take_samples(stacked.samples, rows), modalities=modalities)


def _held_out_shares(held_out: Bools, cells: Ints) -> Floats:
    """(M,): the share of the training samples in each other sample's cell that one fold holds out.

    So where a site's controls are predicted by a model that never saw the site, its patients are too.
    """
    training, others = np.split(cells, [len(held_out)])
    sizes = np.bincount(training, minlength=cells.max() + 1)[others]
    counts = np.bincount(training, held_out, minlength=cells.max() + 1)[others]
    return np.where(sizes > 0, counts / np.maximum(sizes, 1), held_out.mean())
