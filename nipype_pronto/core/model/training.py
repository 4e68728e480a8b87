"""The model of all the samples, and its refits to permuted labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.analytic import Formula, prepare_formula, why_no_formula
from nipype_pronto.core.arrays import Floats, reciprocal
from nipype_pronto.core.data.design_matrix import DesignCoding
from nipype_pronto.core.inference.permutations import Labellings, Permutations
from nipype_pronto.core.machines import Spread
from nipype_pronto.core.model.calibration import Calibration
from nipype_pronto.core.model.fitting import NO_ROWS, FoldFit, count_fits, fit_fold
from nipype_pronto.core.model.linear_model import DualModels
from nipype_pronto.core.model.uncertainty import calibrate, exact_spread, summarise_spread
from nipype_pronto.core.parallel import ordered_map, split_range, thread_count
from nipype_pronto.core.preprocessing.operations import reads_labels
from nipype_pronto.core.progress import counter
from nipype_pronto.core.validation.folds import tuning_folds

FEWEST_DRAWS_PER_THREAD = 32


@dataclass(frozen=True)
class TrainedModel:
    """The model of all the samples, with its refits to permuted labels."""

    fits: DualModels
    """The model and, for the test of MKL's regions, its refits. The other fields are about the model."""
    tested: DualModels
    """The fits of `tested_analysis`, to the observed labels and then to each permutation."""
    chosen: dict[str, list[float]]
    """The hyperparameters in effect, one value per contrast."""
    curve: Floats | None
    """The inner score of each candidate, if it was tuned."""
    decisions: Floats
    """(C, N), on the samples that it was trained on."""
    coding: DesignCoding
    site_effects: Floats | None
    """(C, k): what harmonising gives back for each column of the confounds' design."""
    combinations: list[dict[str, Floats]]
    """For each modality, (k, N) combinations of the raw samples that give the `pattern`, the `directions` of
    the exact predictive variance, and the maps of each kernel operation."""
    exact_spreads: list[Spread]
    """The exact predictive variance, if the machine is a probabilistic regressor."""
    summary_spreads: list[Spread]
    """What stands for it in a saved model, by default."""
    calibration: Calibration | None
    formula: Formula | None
    dual: Floats
    """(C, N): the machine's own signed dual coefficients, on the samples as the operations leave them."""


TrainingPart = tuple[TrainedModel | None, list[DualModels], DualModels]
"""For some draws: the model if draw 0 is among them, any of its `fits`, and the `tested` fits."""


def tested_analysis(analysis: Analysis) -> Analysis:
    """The analysis whose weights are tested: this one, unless the labels choose some part of the model.

    Permuted labels would choose a strong penalty, and so give maps of another kind than the observed one,
    which hides the effect. And β would raise all the features of a heavy region, also those with no effect.
    Scales that are fitted with the labels, of a class or of the sites, would favour the observed ones.
    """
    machine = analysis.machine.with_fixed_penalty(all(one.overlap is not None for one in analysis.modalities))
    settings = replace(analysis.settings, tune=False, mkl=None, adapt=False)
    if reads_labels(analysis):
        settings = replace(settings, scale="sd", controls=None)
    protected = analysis.samples.sites is not None and analysis.protects_target
    same = machine is analysis.machine and settings == analysis.settings and not protected
    if same or not analysis.validation.permutations:
        return analysis
    return replace(analysis, machine=machine, settings=settings, protects_target=False)


def map_permutations(analysis: Analysis) -> Permutations:
    """The permutations behind the maps. Tuning folds that are stratified on the true labels bind them."""
    seed = analysis.validation.seed
    limits = tuning_folds(analysis.samples, seed).limits if analysis.settings.tune else None
    return Permutations(analysis.samples, seed, limits)


def fit_draws(analysis: Analysis, draws: range, in_memory: bool = False) -> TrainingPart:
    """Fit all the samples under each of some consecutive labellings, of which draw 0 is the observed one.

    A model that stays `in_memory` needs no summary of its variance, and no analytic formula unless there are
    permutations to check it.
    """
    tested = tested_analysis(analysis)
    own = draws if tested is analysis or analysis.learns_kernels else range(draws.start == 0)
    if not own:
        return None, [], refit(tested, draws)
    fits, model = _fit(analysis, own, lambda fit: _describe(analysis, fit, in_memory))
    kept = fits if analysis.learns_kernels else fits[: int(draws.start == 0)]
    return model, [kept], fits if tested is analysis else refit(tested, draws)


def refit(analysis: Analysis, draws: range) -> DualModels:
    """The fits alone."""
    return _fit(analysis, draws, lambda fit: None)[0]


def join_draws(parts: Sequence[TrainingPart]) -> TrainedModel:
    """Put together the results of `fit_draws` for consecutive draws from 0."""
    models, own, tested = zip(*parts, strict=True)
    return replace(models[0], fits=DualModels.join(list(chain(*own))), tested=DualModels.join(tested))


def _fit(
    analysis: Analysis, draws: range, describe: Callable[[FoldFit], TrainedModel | None]
) -> tuple[DualModels, TrainedModel | None]:
    samples = analysis.samples
    if draws == range(1):  # The observed labels need no scheme of shuffles.
        labellings = Labellings.observed(samples)
    else:
        labellings = map_permutations(analysis)[draws.start : draws.stop]
    inner = tuning_folds(samples, analysis.validation.seed).of_sample[0] if analysis.settings.tune else None
    advance = counter("Training", count_fits(analysis, len(draws), inner))

    def run(piece: range) -> tuple[DualModels, TrainedModel | None]:
        some = labellings[piece.start - draws.start : piece.stop - draws.start]
        fit = fit_fold(
            analysis, np.arange(len(samples)), NO_ROWS, some, inner, n_models=len(piece), advance=advance
        )
        return fit.models, describe(fit) if piece.start == 0 else None

    threads = min(thread_count(), len(draws) // FEWEST_DRAWS_PER_THREAD) if analysis.fits_in_parallel else 1
    fits, models = zip(*ordered_map(run, split_range(draws, max(threads, 1))), strict=True)
    return DualModels.join(fits), models[0]


def _describe(analysis: Analysis, fit: FoldFit, in_memory: bool) -> TrainedModel:
    fold = fit.problem.fold
    decisions = fold.decide(fit.solution, training_rows=True)
    # Haufe's pattern is cov(X, f) / var(f). It is taken before any scaling, to keep the images' units.
    centred = decisions - decisions.mean(axis=1, keepdims=True)
    pattern = centred * reciprocal(np.sum(centred**2, axis=1, keepdims=True))
    spreads = [exact] if (exact := exact_spread(analysis, fit)) else []
    directions = exact.directions if exact else np.empty((0, len(fold.train)))
    combinations = [
        {"pattern": operations["remove"].adjoint(pattern), "directions": fold.adjoint(modality, directions)}
        | {name: fold.adjoint(modality, one.rows, before=name) for name, one in operations.items()}
        for modality, operations in enumerate(fold.operations)
    ]
    has_formula = (analysis.validation.permutations or not in_memory) and not why_no_formula(analysis)
    return TrainedModel(
        fit.models[:1],
        fit.models[:1],
        fit.chosen,
        fit.curve,
        decisions,
        fold.coding,
        fit.solution.confound_slopes,
        combinations,
        [replace(spread, directions=spread.directions[:, :0]) for spread in spreads],
        [summarise_spread(analysis, fit, spread) for spread in spreads if not in_memory],
        calibrate(analysis, fit),
        prepare_formula(analysis, fit) if has_formula else None,
        fit.solution.dual,
    )
