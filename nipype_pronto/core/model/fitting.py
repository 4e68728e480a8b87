"""Fitting a machine to some rows under many labellings, with nested tuning."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.design_matrix import DesignCoding
from nipype_pronto.core.inference.permutations import Labellings
from nipype_pronto.core.machines import Gram, Machine, Solution, Spread
from nipype_pronto.core.model.linear_model import DualModels
from nipype_pronto.core.preprocessing.fold import FoldSolution, PreparedFold, prepare_fold
from nipype_pronto.core.preprocessing.operations import reads_labels
from nipype_pronto.core.validation.folds import blind_folds
from nipype_pronto.core.validation.scores import tuning_score

if TYPE_CHECKING:
    from nipype_pronto.core.model.adaptive import AdaptiveFold

Advance = Callable[[int], None]
NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True)
class FoldFit:
    """B labellings fitted to one training set. It holds the fold's kernels, so keep only its parts."""

    decisions: Floats
    """(B, C, t)."""
    baselines: Floats
    """(B, C): the decision value of the mean training sample."""
    models: DualModels
    """Of the leading labellings that were asked for."""
    problem: "TrainingProblem"
    """This and the rest are about the first labelling."""
    machine: Machine
    solution: FoldSolution
    curve: Floats | None
    """The inner score of each candidate, if it was tuned."""

    @property
    def chosen(self) -> dict[str, list[float]]:
        """The hyperparameters in effect, one value per contrast."""
        return {name: values.tolist() for name, values in self.solution.chosen.items()}


def fit_fold(
    analysis: Analysis,
    train: Ints,
    test: Ints,
    labels: Labellings,
    inner: Ints | None = None,
    *,
    n_models: int = 1,
    advance: Advance = lambda amount: None,
) -> FoldFit:
    """Fit every labelling on the `train` rows, and decide on `test`. No label outside `train` is read.

    With `inner`, the fold of each training row, each labelling is tuned afresh. The first `n_models` are kept
    as models. `advance` is called with the fits done, out of `count_fits`.
    """
    candidates = analysis.machine.candidates() if inner is not None else [analysis.machine]
    curves = None if inner is None else _tuning_curves(analysis, train, labels, inner, advance)
    choices = np.zeros(len(labels), int) if curves is None else best_candidate(curves)

    decisions = np.empty((len(labels), analysis.contrasts, len(test)))
    baselines = np.empty(decisions.shape[:2])
    models, kept = [], []
    for fold, batch in _batches(analysis, train, test, labels):
        for choice in np.unique(choices[batch]):
            rows, machine = batch[choices[batch] == choice], candidates[choice]
            problem = TrainingProblem(analysis, fold, labels[rows])
            solution = problem.solve(machine)
            decisions[rows] = fold.decide(solution).reshape(decisions[rows].shape)
            baselines[rows] = solution.intercept.reshape(len(rows), -1)
            if wanted := int(np.sum(rows < n_models)):
                leading = _first_rows(solution, wanted * analysis.contrasts)
                models.append(problem.models(leading))
                kept.append(rows[:wanted])
            if rows[0] == 0:
                first = problem, machine, _first_rows(solution, analysis.contrasts)
        advance(len(batch))

    in_order = DualModels.join(models)
    if len(candidates) > 1:
        in_order = in_order[np.argsort(np.concatenate(kept))]
    return FoldFit(decisions, baselines, in_order, *first, None if curves is None else curves[0])


def count_fits(analysis: Analysis, n_labellings: int, inner: Ints | None) -> int:
    """How many fits `fit_fold` makes."""
    tuning = 0 if inner is None else len(np.unique(inner)) * len(analysis.machine.candidates())
    return n_labellings * (1 + tuning)


def best_candidate(curves: Floats) -> Ints:
    """The best along the last axis. Ties go to the weakest penalty, which is nearest the default."""
    best = curves.max(axis=-1, keepdims=True)
    return curves.shape[-1] - 1 - np.argmax((curves >= best - 1e-9 * np.abs(best))[..., ::-1], axis=-1)


def _first_rows(solution: FoldSolution, count: int) -> FoldSolution:
    chosen = {name: values[:count] for name, values in solution.chosen.items()}
    arrays: dict[str, Any] = {
        name: one[:count] for name, one in vars(solution).items() if isinstance(one, np.ndarray)
    }
    return FoldSolution(chosen=chosen, **arrays)


class TrainingProblem:
    """The targets and weights that a machine gets for some labellings of a prepared fold."""

    def __init__(self, analysis: Analysis, fold: PreparedFold, labels: Labellings) -> None:
        self.analysis, self.fold, self.labels, self.contrasts = analysis, fold, labels, analysis.contrasts
        target = labels.target.take(fold.train, axis=1)
        self.targets = analysis.machine_targets(target)
        self.weights = sample_weights(analysis, fold.train, target, labels.weights)
        if analysis.settings.class_weight == "balanced":
            positive = np.mean(self.targets > 0, axis=1, keepdims=True)
            balance = 0.5 / np.where(self.targets > 0, positive, 1 - positive)
            self.weights = balance if self.weights is None else balance * self.weights

    @property
    def has_constant(self) -> bool:
        """Whether a target has one value, as in a small inner fold."""
        return not np.ptp(self.targets, axis=1).all()

    def solve(self, machine: Machine, rows: slice | list[int] = slice(None)) -> FoldSolution:
        """The models of the targets, or of some `rows` of them."""
        targets, weights = self.targets[rows], None if self.weights is None else self.weights[rows]

        def fit(gram: Gram, targets: Floats, weights: Floats | None) -> Solution:
            return _with_constants(machine.fit(gram, _stand_ins(targets), weights), targets)

        if self.analysis.settings.adapt:
            solution = self._adaptive.fit(fit, targets, weights, bool(self.analysis.samples.classes))
        else:
            solution = FoldSolution(**vars(fit(self.fold.gram, targets, weights)))
        return self._with_site_effects(solution, targets)

    def solve_candidates(self, machine: Machine) -> Iterator[FoldSolution]:
        """The plain model of each candidate."""
        for solution in machine.fit_candidates(self.fold.gram, _stand_ins(self.targets), self.weights):
            plain = FoldSolution(**vars(_with_constants(solution, self.targets)))
            yield self._with_site_effects(plain, self.targets)

    def models(self, solution: FoldSolution) -> DualModels:
        """The solutions of the leading targets, in terms of the raw samples."""
        adapted: Floats = np.empty((len(solution.dual), 0))
        if solution.member_duals is not None:
            adapted = self._adaptive.weights(self.fold, solution, self.analysis.modalities)
        return DualModels.from_solution(self.analysis, self.fold, solution, self.targets, adapted)

    def spread(self, machine: Machine) -> Spread | None:
        """That of the first labelling, if the machine is a regressor that has one."""
        if machine.task != "regression":
            return None
        weights = None if self.weights is None else self.weights[0]
        return machine.spread(self.fold.gram, self.targets[0], weights)

    @cached_property
    def _adaptive(self) -> "AdaptiveFold":
        from nipype_pronto.core.model.adaptive import INNER_FOLDS, AdaptiveFold

        samples, fold = self.analysis.samples, self.fold
        return fold.gram.cached(
            "adaptive", lambda: AdaptiveFold(fold, blind_folds(samples, fold.train, INNER_FOLDS))
        )

    def _with_site_effects(self, solution: FoldSolution, targets: Floats) -> FoldSolution:
        if self.analysis.samples.sites is None:
            return solution
        from nipype_pronto.core.model.site_effects import restore_site_effects

        return restore_site_effects(self.analysis.samples, self.fold, solution, targets)


def _stand_ins(targets: Floats) -> Floats:
    """The targets, with two values in place of any constant, which a machine cannot take."""
    constant = np.ptp(targets, axis=1, keepdims=True) == 0
    return (
        np.where(constant, np.resize([1.0, -1.0], targets.shape[1]), targets) if constant.any() else targets
    )


def _with_constants(solution: Solution, targets: Floats) -> Solution:
    """The model of a constant target is that constant."""
    if (varies := np.ptp(targets, axis=1) > 0).all():
        return solution
    intercept = np.where(varies, solution.intercept, targets[:, 0])
    return replace(solution, dual=solution.dual * varies[:, None], intercept=intercept)


def sample_weights(analysis: Analysis, train: Ints, target: Floats, given: Floats | None) -> Floats | None:
    """(B * contrasts, n): the `given` (B, N) weights times any inverse probability weights."""
    weights = None if given is None else given.take(train, axis=1)
    if covariates := analysis.samples.ipw:
        from nipype_pronto.core.preprocessing.propensity import inverse_probability_weights

        design = DesignCoding.fit(covariates, train).design(covariates, train)[:, 1:]
        balancing = inverse_probability_weights(design, target, len(analysis.samples.classes))
        weights = balancing if weights is None else weights * balancing
    return None if weights is None else np.repeat(weights, analysis.contrasts, axis=0)


def _batches(
    analysis: Analysis, train: Ints, test: Ints, labels: Labellings
) -> Iterator[tuple[PreparedFold, Ints]]:
    """The labellings in batches, each with the fold prepared for it."""
    if reads_labels(analysis):
        for row, target in enumerate(labels.target):
            yield prepare_fold(analysis, train, test, target), np.array([row])
        return
    fold = prepare_fold(analysis, train, test, labels.target[0])
    # MKL's rows are slow, and small batches show its progress. Those of two kernels share factorisations.
    small = analysis.learns_kernels and analysis.kernel_slices[-1].stop > 2
    size = max(1, (64 if small else 2**21 // len(train)) // analysis.contrasts)
    for batch in np.array_split(np.arange(len(labels)), -(-len(labels) // size)):
        yield fold, batch


def _tuning_curves(
    analysis: Analysis, train: Ints, labels: Labellings, inner: Ints, advance: Advance
) -> Floats:
    """(B, candidates) scores of the pooled inner predictions. Operations are fitted in each inner fold."""
    analysis = replace(analysis, settings=replace(analysis.settings, adapt=False))
    shape = (len(analysis.machine.candidates()), len(labels), analysis.contrasts, len(train))
    decisions = np.empty(shape, np.float32 if analysis.samples.classes else np.float64)
    for number in np.unique(inner):
        held_out = np.flatnonzero(inner == number)
        for fold, batch in _batches(analysis, train[inner != number], train[held_out], labels):
            solutions = TrainingProblem(analysis, fold, labels[batch]).solve_candidates(analysis.machine)
            for candidate, solution in enumerate(solutions):
                values = fold.decide(solution).reshape(len(batch), analysis.contrasts, -1)
                decisions[candidate, batch[0] : batch[-1] + 1][..., held_out] = values
                advance(len(batch))
    target, n_classes = labels.target.take(train, axis=1), len(analysis.samples.classes)
    return np.stack([tuning_score(target, values, n_classes) for values in decisions], axis=1)
