"""What `results.json` says about a run."""

import platform
from dataclasses import asdict
from importlib import import_module
from typing import Any

import numpy as np

from nipype_pronto.analysis.fits import Fit
from nipype_pronto.core.analytic import CHECK_LEVELS, CHECK_LIMITS, CHECK_SHUFFLES, Check, why_no_formula
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data import quality
from nipype_pronto.core.data.duplicates import FEWEST_FEATURES
from nipype_pronto.core.data.groups import constant_within
from nipype_pronto.core.inference.regions import contributions, list_parts
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.model.fitting import best_candidate
from nipype_pronto.core.model.prediction import Predictor
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.core.validation.scores import compute_scores
from nipype_pronto.io.results.predictions import class_summary
from nipype_pronto.settings import ValidationSettings

LIBRARIES = ("nipype_pronto", "nipype", "nibabel", "numpy", "scipy")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: import_module(name).__version__ for name in LIBRARIES
    }


def fold_labels(validated: CrossValidation) -> list[str]:
    """A name for each fitted fold, repeat after repeat."""
    folds = validated.folds
    if len(folds.of_sample) == 1:
        return list(folds.names)
    return [f"r{repeat + 1}f{name}" for repeat in range(len(folds.of_sample)) for name in folds.names]


def describe_scores(analysis: Analysis, validated: CrossValidation) -> dict[str, Any]:
    """Scores, pooled and by fold."""
    samples, folds = analysis.samples, validated.folds
    by_fold, choices = [], iter(validated.choices)
    scored = validated.decisions - validated.offsets * bool(samples.classes)
    for repeat, (outer, decisions) in enumerate(zip(folds.of_sample, scored, strict=True)):
        for index, name in enumerate(folds.names):
            test = outer == index
            scores = compute_scores(
                samples.target[None, test], decisions[None, :, test], len(samples.classes)
            )
            record = {"repeat": repeat + 1, "fold": name, "n": test.sum()}
            by_fold.append(
                record | {key: value[0] for key, value in scores.items()} | {"chosen": next(choices).chosen}
            )
    target = np.broadcast_to(samples.target, folds.of_sample.shape)
    return {
        "scores": validated.scores,
        "score_pvalues": validated.pvalues,
        **class_summary(samples.classes, target, scored),
        "repeat_scores": validated.repeat_scores,
        "folds": {
            "scheme": folds.scheme,
            "count": len(folds.names),
            "groups": len(np.unique(samples.group_codes)),
            "offsets": bool(validated.offsets.any()),
        },
        "fold_scores": by_fold,
    }


def describe_model(fit: Fit, analysis: Analysis, predictor: Predictor) -> dict[str, Any]:
    """The machine, and the numbers that go with its weight maps."""

    def per_contrast(values: Floats) -> Any:
        return (
            values[0] if analysis.contrasts == 1 else dict(zip(analysis.samples.classes, values, strict=True))
        )

    intercept, slopes = predictor.linear_form()
    terms = {
        f"{one.name}={level}" if one.levels else one.name: per_contrast(column)
        for one, slope in zip(analysis.samples.confounds, slopes, strict=True)
        for level, column in zip(one.levels or ("",), slope.T, strict=True)
    }
    chosen = fit.trained.observed.choices.chosen
    return {
        "machine": {"name": analysis.machine.name, "title": analysis.machine.title},
        "chosen": {name: per_contrast(np.array(values)) for name, values in chosen.items()},
        "intercept": per_contrast(intercept),
        "confound_coefficients": {} if fit.model.normalise else terms,
        "regions_evened": analysis.corrects_region_sizes,
        "kernel_weights": _kernel_weights(fit, analysis),
    }


def describe_tuning(fit: Fit, analysis: Analysis, validated: CrossValidation) -> dict[str, Any] | None:
    """The candidates, and their inner scores for the final model and in each fold."""
    curve = fit.trained.observed.choices.curve
    if curve is None:
        return None
    grid = [_flat(vars(candidate)) for candidate in analysis.machine.candidates()]
    varying = [name for name in grid[0] if len({repr(one[name]) for one in grid}) > 1]
    sign = 1 if analysis.samples.classes else -1
    return {
        "score": "balanced_accuracy" if analysis.samples.classes else "mse",
        "candidates": [{name: one[name] for name in varying} for one in grid],
        "best": best_candidate(curve),
        "curve": sign * curve,
        "fold_curves": sign * np.array([one.curve for one in validated.choices]),
    }


def describe_check(analysis: Analysis, check: Check | None) -> dict[str, Any]:
    """Whether the analytic maps are written, and their measured false-positive rates."""
    if check is None:
        return {"written": False, "reason": why_no_formula(analysis)}
    measured = {
        "levels": CHECK_LEVELS,
        "rates": check.rates,
        "limits": CHECK_LIMITS,
        "shuffles": CHECK_SHUFFLES,
        "inflation": check.inflation,
    }
    return {"written": check.passed, "reason": None if check.passed else check.reason} | measured


def describe_quality(fit: Fit, analysis: Analysis, kernels: dict[str, Floats]) -> dict[str, Any]:
    """Outlying and nearly identical samples in each modality, and covariates that track the target."""
    samples = fit.cohort.study.samples
    ids = samples.ids
    identifying = [view.name for view in analysis.views if view.n_features >= FEWEST_FEATURES]
    covariates = {one.name: one for one in (*samples.confounds, *samples.ipw)}
    return {
        "identical": [[ids[first], ids[second]] for first, second in fit.duplicates],
        "outliers": [
            {"id": ids[row], "modality": name, "distance": distance}
            for name, kernel in kernels.items()
            for row, distance in quality.outliers(kernel)
        ],
        "near_duplicates": [
            {"ids": [ids[first], ids[second]], "modality": name, "distance": distance}
            for name in identifying
            for first, second, distance in quality.near_duplicates(kernels[name])
        ],
        "confounds": [
            {"name": name, "levels": one.levels}
            | dict(zip(("r", "p"), quality.association(samples, one), strict=True))
            for name, one in covariates.items()
        ],
    }


def describe_settings(fit: Fit, validation: ValidationSettings) -> dict[str, Any]:
    """Every setting, by the name that the command, the traits and the factories share."""
    return asdict(fit.cohort.columns) | asdict(fit.cohort.task) | vars(fit.model) | asdict(validation)


def notes(analysis: Analysis, validated: CrossValidation, check: Check | None) -> list[str]:
    """Where the design, the folds, the scores or the analytic map are not the usual ones."""
    found = [*analysis.notes, *validated.folds.notes]
    if validated.offsets.any():
        scores = "the scores" if analysis.samples.classes else "the correlation"
        found.append(
            f"Each fold's model leans away from the labels that it left out, enough to lower {scores}. "
            f"That lean, `offset` in predictions.tsv, was subtracted for {scores}."
        )
    return found + ([check.correction] if check and check.correction else [])


def cautions(fit: Fit, analysis: Analysis, shuffles: dict[str, dict[str, float]]) -> list[str]:
    """What a reader could otherwise miss."""
    samples, ids, found = analysis.samples, fit.cohort.study.samples.ids, []
    if len(fit.duplicates):
        pairs = "; ".join(f"{ids[first]} and {ids[second]}" for first, second in fit.duplicates[:10])
        more = f"; and {len(fit.duplicates) - 10} more pairs" if len(fit.duplicates) > 10 else ""
        found.append(f"Identical samples were kept in one fold: {pairs}{more}.")
    for tested, scheme in shuffles.items():
        if scheme["distinct"] < fit.validation.permutations:
            found.append(
                f"The design allows only {scheme['distinct']:.0f} distinct shuffles for the {tested}, "
                f"so their p-values cannot go much below {1 / scheme['distinct']:.2g}."
            )
    if fit.validation.permutations and (kept := max(scheme["kept"] for scheme in shuffles.values())) > 0.5:
        found.append(
            f"{kept:.0%} of the target's variance lies between the groups, strata or folds that shuffles "
            "stay within, and the p-values test only the rest."
        )
    if samples.folds is not None and not constant_within(samples.group_codes, samples.folds).all():
        found.append(
            "The given folds split participants, so the scores hold only for people seen in training."
        )
    if samples.classes and np.ptp(fit.trained.observed.decisions, axis=1).min() < 1e-3:
        found.append(
            "A model gives every training sample nearly one decision value, so its weights mean nothing. "
            "Try --class-weight balanced, a higher --cost or another machine."
        )
    weighted = samples.ipw or samples.weights is not None or fit.model.class_weight != "none"
    if weighted and analysis.machine.name == "svm" and fit.trained.observed.margin_is_hard:
        found.append(
            "The weights change nothing here, because the margin is hard. Use --tune or a lower --cost."
        )
    return found


def _kernel_weights(fit: Fit, analysis: Analysis) -> dict[str, float]:
    views = analysis.views
    if not analysis.learns_kernels:
        return {view.name: 1 / len(views) for view in views}
    names: list[str] = []
    for part in list_parts(analysis):
        named = (views[part.view].name if len(views) > 1 or not part.region else None, part.region)
        name = "/".join(filter(None, named))
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return dict(zip(names, contributions(analysis, fit.trained.duals[:1], None)[0].mean(axis=0), strict=True))


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    """A machine's fields, with those of any machine inside it."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= _flat(vars(value)) if hasattr(value, "fit") else {name: value}
    return flat
