"""What `results.json` says about a run."""

from typing import Any

import numpy as np

from nipype_pronto.analysis.failed_rows import describe_failures, failed_rows
from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data import quality
from nipype_pronto.core.data.dependence import allow_for
from nipype_pronto.core.data.duplicates import FEWEST_FEATURES
from nipype_pronto.core.data.groups import constant_within
from nipype_pronto.core.data.low_rank import Kernel
from nipype_pronto.core.data.samples import Covariate
from nipype_pronto.core.model.fitting import best_candidate
from nipype_pronto.core.model.prediction import Predictor
from nipype_pronto.core.model.regions import contributions, list_regions
from nipype_pronto.core.model.training import TrainedModel
from nipype_pronto.core.preprocessing.averaging import averaging_codes
from nipype_pronto.core.preprocessing.fold import corrects_region_sizes
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.core.validation.scores import compute_scores
from nipype_pronto.io.results.predictions import class_summary


def fold_labels(validation: CrossValidation) -> list[str]:
    """A name for each fitted fold, repeat after repeat."""
    folds = validation.folds
    if len(folds.of_sample) == 1:
        return list(folds.names)
    return [f"r{repeat + 1}f{name}" for repeat in range(len(folds.of_sample)) for name in folds.names]


def averaged_rows(record: TrainingRecord) -> Ints | None:
    """The sample of the analysis that each of the study's went into, or None if nothing was averaged."""
    if record.settings.average == "none":
        return None
    return averaging_codes(allow_for(record.study.samples, record.dependence)[0], record.settings.average)


def describe_numbers(values: Floats) -> dict[str, float]:
    """The mean, SD and range of some values."""
    sd = values.std(ddof=1) if len(values) > 1 else np.nan
    return {"mean": values.mean(), "sd": sd, "min": values.min(), "max": values.max()}


def describe_scores(analysis: Analysis, validation: CrossValidation) -> dict[str, Any]:
    """Scores, pooled and by fold."""
    samples, folds = analysis.samples, validation.folds
    by_fold, chosen = [], iter(validation.chosen)
    scored = validation.decisions - validation.offsets * bool(samples.classes)
    for repeat, (outer, decisions) in enumerate(zip(folds.of_sample, scored, strict=True)):
        for index, name in enumerate(folds.names):
            test = outer == index
            scores = compute_scores(
                samples.target[None, test], decisions[None, :, test], len(samples.classes)
            )
            entry = {"repeat": repeat + 1, "fold": name, "n": test.sum()}
            by_fold.append(
                entry | {key: value[0] for key, value in scores.items()} | {"chosen": next(chosen)}
            )
    target = np.broadcast_to(samples.target, folds.of_sample.shape)
    return {
        "scores": validation.scores,
        "score_pvalues": validation.pvalues,
        **class_summary(samples.classes, target, scored),
        "repeat_scores": validation.repeat_scores,
        "folds": {
            "scheme": folds.scheme,
            "count": len(folds.names),
            "groups": len(np.unique(samples.group_codes)),
            "offsets": bool(validation.offsets.any()),
        },
        "fold_scores": by_fold,
    }


def describe_model(analysis: Analysis, model: TrainedModel, predictor: Predictor) -> dict[str, Any]:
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
    return {
        "machine": {
            "name": analysis.machine.name,
            "title": "adaptive " * analysis.settings.adapt + analysis.machine.title,
        },
        "chosen": {name: per_contrast(np.array(values)) for name, values in model.chosen.items()},
        "intercept": per_contrast(intercept),
        "confound_coefficients": {} if analysis.settings.normalise or analysis.samples.sites else terms,
        "regions_evened": corrects_region_sizes(analysis),
        "kernel_weights": name_kernel_weights(analysis, model),
    }


def describe_tuning(
    analysis: Analysis, model: TrainedModel, validation: CrossValidation
) -> dict[str, Any] | None:
    """The candidates, and their inner scores for the final model and in each fold."""
    curve = model.curve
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
        "fold_curves": sign * np.array(validation.curves),
    }


def describe_quality(
    record: TrainingRecord, analysis: Analysis, kernels: dict[str, Kernel], covariates: list[Covariate]
) -> dict[str, Any]:
    """Each modality's outlying, failed and nearly identical samples, and covariates tied to the target."""
    ids, origins = record.study.samples.ids, record.study.samples.origins
    identifying = [
        modality.name for modality in analysis.modalities if modality.n_features >= FEWEST_FEATURES
    ]
    failed = failed_rows(record.study.samples.ids, record.kernels.stores)
    outliers = []
    for name, kernel in kernels.items():
        rows = {row for row, _ in quality.outliers(kernel)}
        rows |= {one["sample"] - 1 for one in failed if one["modality"] == name}
        distances = quality.distances_from_mean(kernel)
        outliers += [
            {"id": ids[row], "modality": name, "distance": float(distances[row])}
            | ({"source": origins[row]} if origins else {})
            for row in sorted(rows, key=lambda row: (-distances[row], row))
        ]
    return {
        "identical": [[ids[first], ids[second]] for first, second in record.dependence.duplicates],
        "outliers": outliers,
        "failed_rows": failed,
        "near_duplicates": [
            {"ids": [ids[first], ids[second]], "modality": name, "distance": distance}
            for name in identifying
            for first, second, distance in record.dependence.closest[name]
        ],
        "confounds": [
            {"name": one.name, "levels": one.levels}
            | dict(zip(("r", "p"), quality.association(analysis.samples, one), strict=True))
            for one in covariates
        ],
    }


def notes(analysis: Analysis, validation: CrossValidation) -> list[str]:
    """Where the design, the folds or the scores are not the usual ones."""
    found = [*analysis.notes, *validation.folds.notes]
    if validation.offsets.any():
        scores = "the scores" if analysis.samples.classes else "the correlation"
        found.append(
            f"Each fold's model leans away from the labels that it left out, enough to lower {scores}. "
            f"That lean, `offset` in predictions.tsv, was subtracted for {scores}."
        )
    return found


def cautions(record: TrainingRecord, analysis: Analysis, shuffles: dict[str, dict[str, float]]) -> list[str]:
    """What a reader could otherwise miss."""
    samples, ids, found = analysis.samples, record.study.samples.ids, []
    duplicates = record.dependence.duplicates
    if len(duplicates):
        pairs = "; ".join(f"{ids[first]} and {ids[second]}" for first, second in duplicates[:10])
        more = f"; and {len(duplicates) - 10} more pairs" if len(duplicates) > 10 else ""
        found.append(f"Identical samples were kept in one fold: {pairs}{more}.")
    if failed := failed_rows(ids, record.kernels.stores):
        found.append(describe_failures(failed))
    # Columns may well share a unit, as thicknesses do, and only the user knows.
    found += [
        f"The {store.space.unit} of {store.name} are in several units, and with --scale none those with "
        "the largest numbers decide the model. Leave out --scale none."
        for store in record.kernels.stores
        if analysis.settings.scale == "none" and store.space.mixed_units and store.space.kind != "columns"
    ]
    for tested, scheme in shuffles.items():
        if scheme["distinct"] < analysis.validation.permutations:
            found.append(
                f"The design allows only {scheme['distinct']:.0f} distinct shuffles for the {tested}, "
                f"so their p-values cannot go much below {1 / scheme['distinct']:.2g}."
            )
    if (
        analysis.validation.permutations
        and (kept := max(scheme["kept"] for scheme in shuffles.values())) > 0.5
    ):
        found.append(
            f"{kept:.0%} of the target's variance lies between the groups, strata or folds that shuffles "
            "stay within, and the p-values test only the rest."
        )
    if samples.folds is not None and not constant_within(samples.group_codes, samples.folds).all():
        found.append(
            "The given folds split participants, so the scores hold only for people seen in training."
        )
    if samples.classes and np.ptp(record.model.decisions, axis=1).min() < 1e-3:
        found.append(
            "A model gives every training sample nearly one decision value, so its weights mean nothing. "
            "Try --class-weight balanced, a higher --cost or another machine."
        )
    weighted = samples.ipw or samples.weights is not None or analysis.settings.class_weight != "none"
    margins = record.model.decisions * analysis.machine_targets(samples.target[None])
    if weighted and analysis.machine.name == "svm" and not analysis.settings.adapt and np.all(margins > 0.99):
        found.append(
            "The weights change nothing here, because the margin is hard. Use --tune or a lower --cost."
        )
    return found


def name_kernel_weights(analysis: Analysis, model: TrainedModel) -> dict[str, float]:
    modalities = analysis.modalities
    if not analysis.learns_kernels:
        return {modality.name: 1 / len(modalities) for modality in modalities}
    names: list[str] = []
    for row in list_regions(analysis):
        named = (modalities[row.modality].name if len(modalities) > 1 or not row.name else None, row.name)
        name = "/".join(filter(None, named))
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return dict(zip(names, contributions(analysis, model.fits[:1], None)[0].mean(axis=0), strict=True))


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    """A machine's fields, with those of any machine inside it."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= _flat(vars(value)) if hasattr(value, "fit") else {name: value}
    return flat
