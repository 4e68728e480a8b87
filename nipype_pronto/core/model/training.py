"""The model of all the samples, and its refits to shuffled labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.analytic import CHECK_SHUFFLES, Formula, prepare_formula, why_no_formula
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.design_matrix import DesignCoding
from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.core.machines import Spread
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.model.calibration import Calibration
from nipype_pronto.core.model.fitting import NO_ROWS, Choices, Fitted, fit, work
from nipype_pronto.core.model.linear_model import DualModels
from nipype_pronto.core.model.uncertainty import calibrate, exact_spread, summarise_spread
from nipype_pronto.core.parallel import ordered_map, split_range, thread_count
from nipype_pronto.core.progress import counter
from nipype_pronto.core.validation.folds import tuning_folds

FEWEST_DRAWS_PER_THREAD = 32


@dataclass(frozen=True)
class Observed:
    """The fit to the observed labels. Lists of rows have an entry per modality, over the N raw samples."""

    choices: Choices
    decisions: Floats
    """(C, N), on the samples that it was trained on."""
    margin_is_hard: bool
    """Whether no training sample lies inside the margin, if the machine has one."""
    coding: DesignCoding
    pattern_rows: list[Floats]
    step_rows: list[dict[str, Floats]]
    """For each operation, the rows that give its maps."""
    spreads: list[Spread]
    """The exact predictive variance, if the machine is a probabilistic regressor."""
    direction_rows: list[Floats]
    """The spreads' directions, stacked."""
    summary_spreads: list[Spread]
    """What stands for `spreads` in a saved model, by default."""
    calibration: Calibration | None
    formula: Formula | None


@dataclass(frozen=True)
class Trained:
    """Fits to consecutive draws. When they start at 0, the first is the model itself."""

    duals: DualModels
    first: Observed | None

    @property
    def observed(self) -> Observed:
        if self.first is None:
            raise ValueError("These are fits to shuffled labels alone.")
        return self.first

    @staticmethod
    def join(shards: Sequence["Trained"]) -> "Trained":
        return replace(shards[0], duals=DualModels.join([shard.duals for shard in shards]))


def map_permutations(analysis: Analysis, seed: int) -> Permutations:
    """The shuffles behind the maps. Tuning folds that are stratified on the true labels bind them."""
    limits = tuning_folds(analysis.samples, seed).limits if analysis.model.tune else None
    return Permutations(analysis.samples, seed, limits)


def needed_draws(analysis: Analysis, permutations: int) -> range:
    """The observed labels, the permutations, and enough shuffles to check an analytic map."""
    return range(1 + (permutations if why_no_formula(analysis) else max(permutations, CHECK_SHUFFLES)))


def train(analysis: Analysis, draws: range, seed: int, analytic: bool = True, saved: bool = True) -> Trained:
    """Fit all the samples under each of the draws. Draw 0 is the observed labelling.

    A model that will not be `saved` needs no summary of its predictive variance.
    """
    inner = tuning_folds(analysis.samples, seed).of_sample[0] if analysis.model.tune else None
    labellings = map_permutations(analysis, seed)[draws.start : draws.stop]
    rows = np.arange(len(analysis.samples))
    advance = counter("Training", work(analysis, len(draws), inner))

    def run(piece: range) -> Trained:
        labels = labellings[piece.start - draws.start : piece.stop - draws.start]
        fitted = fit(analysis, rows, NO_ROWS, labels, inner, n_duals=len(piece), advance=advance)
        first = _observed(analysis, fitted, analytic, saved) if piece.start == 0 else None
        return Trained(fitted.duals, first)

    threads = min(thread_count(), len(draws) // FEWEST_DRAWS_PER_THREAD) if analysis.fits_in_parallel else 1
    return Trained.join(list(ordered_map(run, split_range(draws, max(threads, 1)))))


def _observed(analysis: Analysis, fitted: Fitted, analytic: bool, saved: bool) -> Observed:
    prepared = fitted.problem.prepared
    decisions = prepared.decide(fitted.solution, training_rows=True)
    # Haufe's pattern is cov(X, f) / var(f). It is taken before any scaling, to keep the images' units.
    centred = decisions - decisions.mean(axis=1, keepdims=True)
    squares = np.sum(centred**2, axis=1, keepdims=True)
    pattern = centred / np.where(squares > 0, squares, np.inf)
    spreads = [exact] if (exact := exact_spread(analysis, fitted)) else []
    directions = np.vstack([np.empty((0, len(prepared.train))), *(spread.directions for spread in spreads)])
    pipelines = prepared.pipelines
    return Observed(
        fitted.choices,
        decisions,
        bool(np.all(decisions * fitted.problem.targets[: analysis.contrasts] > 0.99)),
        prepared.coding,
        [one.steps["remove"].back(pattern) for one in pipelines],
        [{name: one.back(step.rows, before=name) for name, step in one.steps.items()} for one in pipelines],
        [replace(spread, directions=spread.directions[:, :0]) for spread in spreads],
        [one.back(directions) for one in pipelines],
        [summarise_spread(analysis, fitted, spread) for spread in spreads if saved],
        calibrate(analysis, fitted),
        prepare_formula(analysis, fitted) if analytic and not why_no_formula(analysis) else None,
    )
