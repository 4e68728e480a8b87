"""Cross-validation, of the observed labels and of their shuffles."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints, row_slices
from nipype_pronto.core.inference.permutations import Labellings, Permutations
from nipype_pronto.core.model.fitting import count_fits, fit_fold
from nipype_pronto.core.model.linear_model import DualModels
from nipype_pronto.core.model.uncertainty import held_out_uncertainty
from nipype_pronto.core.parallel import ordered_map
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

    @staticmethod
    def join(shards: Sequence["CrossValidation"]) -> "CrossValidation":
        """Put together shards of the draws. The first holds the observed labels."""
        null = {
            name: np.concatenate([one.null_scores[name] for one in shards]) for name in shards[0].null_scores
        }
        return replace(shards[0], null_scores=null)


def score_permutations(analysis: Analysis, folds: Folds) -> Permutations:
    """The shuffles that test a score on these folds."""
    return Permutations(analysis.samples, analysis.validation.seed, folds.limits)


def predict_folds(analysis: Analysis, folds: Folds, draws: range) -> CrossValidation:
    """Predict each fold from the others, under each of the draws. Draw 0 is the observed labelling.

    If it is not among them, only the null scores are meaningful.
    """
    permutations = score_permutations(analysis, folds)
    result = predict_labellings(analysis, folds, permutations[draws.start : draws.stop], draws.start == 0)
    return replace(result, permutations=permutations.describe())


def predict_labellings(
    analysis: Analysis, folds: Folds, labels: Labellings, observed: bool
) -> CrossValidation:
    """The same for given labellings. Unless the first is the `observed` one, all count as shuffles."""
    samples, n_classes, seed = analysis.samples, len(analysis.samples.classes), analysis.validation.seed
    jobs = []
    for outer in folds.of_sample:
        for fold in range(len(folds.names)):
            train = np.flatnonzero(outer != fold)
            inner = inner_folds(samples, outer, train, seed) if analysis.settings.tune else None
            jobs.append((train, np.flatnonzero(outer == fold), labels, inner))
    advance = counter("Cross-validating", sum(count_fits(analysis, len(labels), job[3]) for job in jobs))

    def run(index: int) -> tuple[Any, ...]:
        fit = fit_fold(analysis, *jobs[index], advance=advance)
        stated = held_out_uncertainty(analysis, fit) if observed else None
        return fit.decisions, fit.baselines, stated, (fit.models, fit.chosen, fit.curve)

    drawn = np.empty((len(labels), analysis.contrasts, len(samples)))
    baselines = np.empty((*drawn.shape[:2], len(folds.names)))
    decisions, offsets = np.empty((2, len(folds.of_sample), *drawn.shape[1:]))
    uncertainty = np.empty((len(decisions), n_classes or 1, len(samples)))
    by_fold, by_repeat = [], []
    results = (ordered_map if analysis.fits_in_parallel else map)(run, range(len(jobs)))
    for index, (decided, baseline, stated, details) in enumerate(results):
        (repeat, fold), test = divmod(index, len(folds.names)), jobs[index][1]
        drawn[..., test], baselines[..., fold] = decided, baseline
        uncertainty[repeat][:, test] = np.nan if stated is None else stated
        by_fold.append(details)
        if fold == len(folds.names) - 1:
            pooled, offsets[repeat] = _pool(
                labels.target, drawn, baselines, folds.of_sample[repeat], n_classes
            )
            by_repeat.append(pooled)
            decisions[repeat] = drawn[0]

    models, chosen, curves = map(list, zip(*by_fold, strict=True))
    scores = {name: np.array([one[name] for one in by_repeat]) for name in by_repeat[0]}
    return CrossValidation(
        folds,
        decisions,
        offsets,
        None if np.isnan(uncertainty).all() else uncertainty,
        DualModels.join(models),
        chosen,
        curves,
        {name: values[:, 0] for name, values in scores.items()},
        {name: values[:, int(observed) :].mean(axis=0) for name, values in scores.items()},
        samples.classes,
    )


def _pool(
    target: Floats, decisions: Floats, baselines: Floats, fold_of_sample: Ints, n_classes: int
) -> tuple[dict[str, Floats], Floats]:
    """The (B,) scores of one repeat with (B, C, folds) baselines, and the first labelling's offsets."""
    scores = []
    for rows in row_slices(decisions.shape):
        own = baselines[rows].take(fold_of_sample, axis=2)
        offsets = fold_offsets(target[rows], decisions[rows], own, n_classes)
        scores.append(compute_scores(target[rows], decisions[rows], n_classes, offsets))
        if rows.start == 0:
            first = offsets[0]
    return {name: np.concatenate([one[name] for one in scores]) for name in scores[0]}, first
