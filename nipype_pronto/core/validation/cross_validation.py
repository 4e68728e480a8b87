"""Cross-validation, of the observed labels and of their shuffles."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints, row_slices
from nipype_pronto.core.inference.permutations import Labellings, Permutations
from nipype_pronto.core.model.fitting import count_fits, fit_fold
from nipype_pronto.core.model.linear_model import DualModels
from nipype_pronto.core.model.uncertainty import held_out_uncertainty
from nipype_pronto.core.parallel import WHOLE, Shard, ordered_map, share_of
from nipype_pronto.core.progress import counter
from nipype_pronto.core.validation.folds import Folds, inner_folds
from nipype_pronto.core.validation.scores import compute_scores, fold_offsets, guarded_pvalues, score_pvalue


@dataclass(frozen=True)
class CrossValidation:
    """Out-of-fold results. R is the number of repeats, and C of contrasts."""

    folds: Folds
    decisions: Floats
    """(R, C, N), for the observed labels."""
    offsets: Floats
    """(R, C, N): what `fold_offsets` takes from them for the scores."""
    uncertainty: Floats | None
    """(R, classes, N) probabilities or (R, 1, N) variances, from a probabilistic machine."""
    models: DualModels
    """Each fold's, repeat after repeat."""
    chosen: list[dict[str, list[float]]]
    """Each fold's hyperparameters."""
    curves: list[Floats | None]
    """Each fold's inner score for each candidate, if it was tuned."""
    repeat_scores: dict[str, Floats]
    """(R,) scores of each repeat's pooled predictions."""
    null_scores: dict[str, Floats]
    """(shuffles,) means over the repeats."""
    classes: tuple[str, ...]
    permutations: dict[str, float] = field(default_factory=dict)

    @property
    def scores(self) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in self.repeat_scores.items()}

    @property
    def pvalues(self) -> dict[str, float]:
        scores, null = self.scores, {name: one for name, one in self.null_scores.items() if len(one)}
        if null and self.permutations.get("unequal_blocks"):
            return guarded_pvalues(scores, null, self.classes)
        return {name: score_pvalue(name, scores[name], one) for name, one in null.items()}


@dataclass(frozen=True)
class FoldDecisions:
    """What one fold's models decide on its t test rows, under B consecutive labellings."""

    repeat: int
    fold: int
    decisions: Floats
    """(B, C, t)."""
    baselines: Floats
    """(B, C)."""
    target: Floats | None
    """(B, N). Only the very first fold keeps them, since all have the same."""
    models: DualModels
    """This and the rest are about the first of the B, as in `CrossValidation`."""
    uncertainty: Floats | None
    chosen: dict[str, list[float]]
    curve: Floats | None


def score_permutations(analysis: Analysis, folds: Folds) -> Permutations:
    """The shuffles that test a score on these folds."""
    return Permutations(analysis.samples, analysis.validation.seed, folds.limits)


def decide_folds(
    analysis: Analysis,
    folds: Folds,
    labels: Labellings | Permutations,
    count: int,
    shard: Shard = WHOLE,
    observed: bool = True,
) -> list[FoldDecisions]:
    """Predict each fold from the others under `count` labellings. The first may be the `observed` one.

    A shard takes one fold after another, so two shards factorise the same kernel only where they meet.
    """
    samples, seed = analysis.samples, analysis.validation.seed
    splits = list(product(range(len(folds.of_sample)), range(len(folds.names))))
    share, jobs = share_of(range(len(splits) * count), shard), []
    for number, (repeat, fold) in enumerate(splits):
        if draws := range(max(share.start - number * count, 0), min(share.stop - number * count, count)):
            outer = folds.of_sample[repeat]
            train = np.flatnonzero(outer != fold)
            inner = inner_folds(samples, outer, train, seed) if analysis.settings.tune else None
            jobs.append(_Job(repeat, fold, draws, train, inner))
    drawn = {draws: labels[draws.start : draws.stop] for draws in {job.draws for job in jobs}}
    advance = counter(
        "Cross-validating", sum(count_fits(analysis, len(job.draws), job.inner) for job in jobs)
    )

    def run(job: _Job) -> FoldDecisions:
        test, own = np.flatnonzero(folds.of_sample[job.repeat] == job.fold), drawn[job.draws]
        fit = fit_fold(analysis, job.train, test, own, job.inner, advance=advance)
        target = None if job.repeat or job.fold else own.target
        stated = held_out_uncertainty(analysis, fit) if observed and job.draws.start == 0 else None
        return FoldDecisions(
            job.repeat,
            job.fold,
            fit.decisions,
            fit.baselines,
            target,
            fit.models,
            stated,
            fit.chosen,
            fit.curve,
        )

    return list((ordered_map if analysis.fits_in_parallel else map)(run, jobs))


def pool_folds(
    analysis: Analysis, folds: Folds, pieces: Sequence[FoldDecisions], observed: bool = True
) -> CrossValidation:
    """Score the results of `decide_folds`, those of all shards in order.

    Unless the first labelling is the `observed` one, all count as shuffles.
    """
    samples, n_folds = analysis.samples, len(folds.names)
    whole = [_join(list(same)) for _, same in groupby(pieces, lambda one: (one.repeat, one.fold))]
    target = whole[0].target
    assert target is not None
    decisions, offsets = np.empty((2, len(folds.of_sample), analysis.contrasts, len(samples)))
    uncertainty = np.full((len(decisions), len(samples.classes) or 1, len(samples)), np.nan)
    by_repeat = []
    for repeat, outer in enumerate(folds.of_sample):
        own = whole[repeat * n_folds : (repeat + 1) * n_folds]
        pooled, decisions[repeat], offsets[repeat] = _pool(target, own, outer, len(samples.classes))
        by_repeat.append(pooled)
        for one in own:
            if one.uncertainty is not None:
                uncertainty[repeat][:, outer == one.fold] = one.uncertainty
    scores = {name: np.array([one[name] for one in by_repeat]) for name in by_repeat[0]}
    return CrossValidation(
        folds,
        decisions,
        offsets,
        None if np.isnan(uncertainty).all() else uncertainty,
        DualModels.join([one.models for one in whole]),
        [one.chosen for one in whole],
        [one.curve for one in whole],
        {name: values[:, 0] for name, values in scores.items()},
        {name: values[:, int(observed) :].mean(axis=0) for name, values in scores.items()},
        samples.classes,
    )


class _Job(NamedTuple):
    repeat: int
    fold: int
    draws: range
    train: Ints
    inner: Ints | None


def _join(pieces: list[FoldDecisions]) -> FoldDecisions:
    """One fold's consecutive labellings together."""
    if len(pieces) == 1:
        return pieces[0]
    names = [name for name in ("decisions", "baselines", "target") if getattr(pieces[0], name) is not None]
    joined: dict[str, Any] = {name: np.concatenate([getattr(one, name) for one in pieces]) for name in names}
    return replace(pieces[0], **joined)


def _pool(
    target: Floats, by_fold: list[FoldDecisions], fold_of_sample: Ints, n_classes: int
) -> tuple[dict[str, Floats], Floats, Floats]:
    """The (B,) scores of one repeat, and the first labelling's (C, N) decision values and offsets."""
    places = np.argsort(np.argsort(fold_of_sample, kind="stable"))
    baselines, scores = np.stack([one.baselines for one in by_fold], axis=2), []
    for rows in row_slices((*baselines.shape[:2], len(places))):
        decisions = np.concatenate([one.decisions[rows] for one in by_fold], axis=2).take(places, axis=2)
        offsets = fold_offsets(
            target[rows], decisions, baselines[rows].take(fold_of_sample, axis=2), n_classes
        )
        scores.append(compute_scores(target[rows], decisions, n_classes, offsets))
        if rows.start == 0:
            first = decisions[0], offsets[0]
    return {name: np.concatenate([one[name] for one in scores]) for name in scores[0]}, *first
