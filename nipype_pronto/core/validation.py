"""Cross-validation, of the observed labels and of their shuffles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.duals import Duals
from nipype_pronto.core.fitting import Choices, fit, work
from nipype_pronto.core.folds import Folds, inner_folds
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.core.progress import counter
from nipype_pronto.core.scores import compute_scores, score_pvalue
from nipype_pronto.core.shuffles import Shuffles
from nipype_pronto.core.uncertainty import held_out_uncertainty


@dataclass(frozen=True)
class Validated:
    """Out-of-fold results. R is the number of repeats, and C of contrasts."""

    folds: Folds
    decisions: Floats
    """(R, C, N), for the observed labels."""
    uncertainty: Floats | None
    """(R, classes, N) probabilities or (R, 1, N) variances, from a probabilistic machine."""
    duals: Duals
    """Each fold's model, repeat after repeat."""
    choices: list[Choices]
    repeat_scores: dict[str, Floats]
    """(R,) scores of each repeat's pooled predictions."""
    null_scores: dict[str, Floats]
    """(shuffles,)."""
    shuffles: dict[str, float]

    @property
    def scores(self) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in self.repeat_scores.items()}

    @property
    def pvalues(self) -> dict[str, float]:
        """Shuffles use the first repeat's folds. That null is wider than a mean's, and so conservative."""
        scores = self.scores
        return {
            name: score_pvalue(name, scores[name], null)
            for name, null in self.null_scores.items()
            if len(null)
        }

    @staticmethod
    def join(shards: Sequence["Validated"]) -> "Validated":
        """Put together shards of the draws. The first holds the observed labels."""
        null = {
            name: np.concatenate([one.null_scores[name] for one in shards]) for name in shards[0].null_scores
        }
        return replace(shards[0], null_scores=null)


def cross_validate(analysis: Analysis, folds: Folds, draws: range, seed: int) -> Validated:
    """Predict each fold from the others, under each of the draws. Draw 0 is the observed labelling.

    If it is not among them, only the null scores are meaningful.
    """
    samples, n_classes = analysis.samples, len(analysis.samples.classes)
    shuffles = Shuffles(samples, seed, folds.of_sample[0])
    labels = shuffles[draws.start : draws.stop]
    has_observed = draws.start == 0
    assignments = folds.of_sample if has_observed else folds.of_sample[:1]

    jobs = []
    for repeat, outer in enumerate(assignments):
        for fold in range(len(folds.names)):
            train = np.flatnonzero(outer != fold)
            inner = inner_folds(samples, outer, train, seed) if analysis.model.tune else None
            jobs.append(
                (repeat, train, np.flatnonzero(outer == fold), labels[:1] if repeat else labels, inner)
            )
    advance = counter("Cross-validating", sum(work(analysis, len(job[3]), job[4]) for job in jobs))

    def run(index: int) -> tuple[Floats, Floats | None, Duals, Choices]:
        fitted = fit(analysis, *jobs[index][1:], advance=advance)
        stated = held_out_uncertainty(analysis, fitted) if has_observed else None
        return fitted.decisions, stated, fitted.duals, fitted.choices

    drawn = np.empty((len(labels), analysis.contrasts, len(samples)))
    decisions = np.empty((len(assignments), *drawn.shape[1:]))
    uncertainty = np.empty((len(assignments), n_classes or 1, len(samples)))
    duals, choices = [], []
    results = (ordered_map if analysis.fits_in_parallel else map)(run, range(len(jobs)))
    for (repeat, _, test, *_), (decided, stated, dual, choice) in zip(jobs, results, strict=True):
        decisions[repeat][:, test] = decided[0]
        uncertainty[repeat][:, test] = np.nan if stated is None else stated
        if repeat == 0:
            drawn[..., test] = decided
        duals.append(dual)
        choices.append(choice)

    observed = np.broadcast_to(labels.target[0], (len(decisions), len(samples)))
    return Validated(
        folds,
        decisions,
        None if np.isnan(uncertainty).all() else uncertainty,
        Duals.join(duals),
        choices,
        compute_scores(observed, decisions, n_classes),
        compute_scores(labels.target[int(has_observed) :], drawn[int(has_observed) :], n_classes),
        shuffles.describe(),
    )
