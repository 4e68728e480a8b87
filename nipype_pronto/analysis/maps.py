"""The maps of a fit, written as each step finds them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nipype_pronto.analysis.fits import Fit
from nipype_pronto.analysis.summary import describe_model, fold_labels
from nipype_pronto.core.analytic import Check
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.blocks import BlockResults
from nipype_pronto.core.inference.regions import contributions, fold_summary, list_parts
from nipype_pronto.core.inference.voxels import conclude
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.model.disclosure import dominant_samples, exposed_samples
from nipype_pronto.core.model.prediction import Predictor, build_predictor
from nipype_pronto.core.preprocessing.averaging import averaging_codes
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.io.results.documents import LEVEL
from nipype_pronto.io.results.maps import MapRecord, write_maps
from nipype_pronto.io.results.model import MODEL_FOLDER, Reading, SavedModality, SavedModel, save_model

WEIGHT_STATS = ("weight", "pattern", "sign_stability", "fold_weight")
RECORDED_TASK_SETTINGS = ("events", "hrf_delay", "detrend", "run_confounds")


@dataclass(frozen=True)
class Weights:
    """The weight maps and the saved model are beside this record."""

    maps: list[MapRecord]
    described: dict[str, object]
    regions: dict[str, Floats]
    """(C, parts) columns of the region table."""
    fold_maps: bool
    cautions: list[str]


@dataclass(frozen=True)
class PValues:
    """The p-value maps are beside this record."""

    maps: list[MapRecord]
    check: Check | None
    regions: dict[str, Floats]
    significant: dict[str, int]
    min_p: float | None


def write_weights(
    fit: Fit, validated: CrossValidation | None, found: BlockResults, folder: Path, exact_variances: bool
) -> Weights:
    """Write what `recover_weights` found."""
    stores, analysis = fit.open()
    maps = [
        {stat: one[stat] for stat in WEIGHT_STATS if stat in one} for _, one in sorted(found.maps.items())
    ]
    regions = {}
    if parts := list_parts(analysis):
        duals = fit.trained.duals[:1]
        duals = duals.join([duals, validated.duals]) if validated else duals
        shares = contributions(analysis, duals, found.sums.get("regions"))
        regions = {"weight": shares[0]} | (fold_summary(shares[1:]) if validated else {})
        for index, view in enumerate(analysis.views):
            if view.regions:
                own = shares[0][:, [part.view == index for part in parts]]
                maps[index]["region_weight"] = np.pad(own, ((0, 0), (0, 1)))[:, view.regions.of_feature]
    study, predictor = fit.cohort.study, build_predictor(analysis, fit.trained, found, exact_variances)
    modalities = [
        SavedModality(store.name, store.space, store.indices, modality.columns, store.ranges)
        for store, modality in zip(stores, study.modalities, strict=True)
    ]
    described = describe_model(fit, analysis, predictor)
    withheld = None if exact_variances else _why_withheld(fit, analysis, predictor)
    if withheld:
        predictor = replace(predictor, stages=[replace(stage, steps={}) for stage in predictor.stages])
    save_model(SavedModel(predictor, modalities, _reading(fit), withheld), folder / MODEL_FOLDER)
    records = write_maps(study, stores, maps, folder, fold_labels(validated) if validated else ())
    cautions = [withheld] if withheld else []
    cautions += [
        f"A weight map is mostly the image of {name}. Share the results only as you would share that image."
        for name in dominant_samples(analysis.samples, fit.trained.duals.coefficients[0])
    ]
    return Weights(records, described, regions, "fold_weight" in maps[0], cautions)


def write_pvalues(fit: Fit, min_p: float | None, found: BlockResults, folder: Path) -> PValues:
    """Write the p-values for what `compare_with_shuffles` found."""
    stores, analysis = fit.open()
    validation = replace(fit.validation, min_p=min_p)
    inference = conclude(analysis, fit.trained, validation, found)
    significant: dict[str, int] = {
        stat: sum(int(np.sum(maps[stat] <= LEVEL)) for maps in inference.maps)
        for stat in ("p_fwe", "p_fdr", "analytic_p_fdr")
        if stat in inference.maps[0]
    }
    records = write_maps(fit.cohort.study, stores, inference.maps, folder)
    return PValues(records, inference.check, inference.regions, significant, min_p)


def _why_withheld(fit: Fit, analysis: Analysis, predictor: Predictor) -> str | None:
    """Why the maps of the steps that could not be folded must not be saved, if they must not."""
    if not any(stage.steps for stage in predictor.stages):
        return None
    codes = averaging_codes(fit.cohort.study.samples, fit.model.average)
    counts = np.ones(len(analysis.samples)) if codes is None else np.bincount(codes)
    if not (exposed := exposed_samples(analysis.samples, counts)):
        return None
    named = ", ".join(exposed[:3]) + f" and {len(exposed) - 3} more" * (len(exposed) > 3)
    return (
        f"The saved model cannot predict. With --normalise it needs maps from which the images of {named} "
        "could be rebuilt, since their confounds or their number of averaged scans set them apart. Train "
        "again without --normalise, or with fewer confounds and no rare level, or add --exact-variances to "
        "save those maps."
    )


def _reading(fit: Fit) -> Reading:
    study, columns, task = fit.cohort.study, fit.cohort.columns, fit.cohort.task
    stacked = not task.events and any(one.sources[0].volumes for one in study.modalities if one.sources)
    return Reading(
        study.target_name,
        list(study.samples.classes),
        {one.name: list(one.levels) for one in study.samples.confounds},
        None if stacked else list(columns.image),
        columns.groups,
        list(columns.strata),
        {name: getattr(task, name) for name in RECORDED_TASK_SETTINGS},
        fit.model.average,
        [] if study.samples.participants is None else sorted(set(study.samples.ids)),
        list(columns.missing),
    )
