"""The steps that write maps: the weights with the saved model, and the p-values."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nipype_pronto.analysis import steps
from nipype_pronto.analysis.seen_scans import training_scans
from nipype_pronto.analysis.summary import describe_model, fold_labels
from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.inference.corrections import count_significant
from nipype_pronto.core.model.disclosure import dominant_samples, exposed_samples
from nipype_pronto.core.model.prediction import Predictor
from nipype_pronto.core.preprocessing.averaging import averaging_codes
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.errors import listed
from nipype_pronto.io.results.maps import contrasts, write_maps
from nipype_pronto.io.results.model import MODEL_FOLDER, Reading, SavedModality, SavedModel, save_model

RECORDED_TASK_SETTINGS = (
    "events",
    "hrf_delay",
    "detrend",
    "run_confounds",
    "betas",
    "zscore",
    "connectome",
    "time_axis",
)


def write_weights(
    record: TrainingRecord,
    analysis: Analysis,
    validation: CrossValidation | None,
    parts: Sequence[BlockResults],
    folder: Path,
) -> MapResults:
    """Write the weight maps and the saved model. What is returned lists the maps in its summary."""
    results, predictor = steps.recover_weights(analysis, record.model, validation, parts)
    study, stores, options = record.study, record.kernels.stores, analysis.validation
    summary = describe_model(analysis, record.model, predictor)
    withheld = None if options.exact_variances else _why_withheld(record, analysis, predictor)
    if withheld:
        predictor = replace(
            predictor, stages=[replace(stage, steps={}, sites=None) for stage in predictor.stages]
        )
    modalities = [
        SavedModality(store.name, store.space, store.indices, modality.columns, store.ranges)
        for store, modality in zip(stores, study.modalities, strict=True)
    ]
    save_model(SavedModel(predictor, modalities, _reading(record), withheld), folder / MODEL_FOLDER)
    summary["maps"] = write_maps(
        contrasts(study), stores, results.maps, folder, fold_labels(validation) if validation else ()
    )
    summary["settings"] = {"fold_maps": options.fold_maps, "exact_variances": options.exact_variances}
    summary["cautions"] = [withheld] * bool(withheld) + [
        f"A weight map is mostly the image of {name}. Share the results only as you would share that image."
        for name in dominant_samples(analysis.samples, record.model.fits.coefficients[0])
    ]
    return replace(results, maps={}, summary=summary)


def write_pvalues(
    record: TrainingRecord, analysis: Analysis, parts: Sequence[BlockResults], folder: Path
) -> MapResults:
    """Write the p-value maps. What is returned lists them in its summary."""
    results = steps.map_pvalues(analysis, record.model, parts)
    summary = results.summary | {
        "significant": count_significant(results.maps),
        "maps": write_maps(contrasts(record.study), record.kernels.stores, results.maps, folder),
        "settings": {name: getattr(analysis.validation, name) for name in ("tests", "min_p", "min_overlap")},
    }
    return replace(results, maps={}, summary=summary)


def _why_withheld(record: TrainingRecord, analysis: Analysis, predictor: Predictor) -> str | None:
    """Why the maps of the steps that are not affine must not be saved, if they must not."""
    if not any(stage.steps for stage in predictor.stages):
        return None
    codes = averaging_codes(record.study.samples, record.settings.average)
    counts = np.ones(len(analysis.samples)) if codes is None else np.bincount(codes)
    if not (exposed := exposed_samples(analysis.samples, counts)):
        return None
    named = listed(exposed, 3)
    return (
        f"The saved model cannot predict. With --normalise it needs maps from which the images of {named} "
        "could be rebuilt, since their confounds or their number of averaged scans set them apart. Train "
        "again without --normalise, or with fewer confounds and no rare level, or add --exact-variances to "
        "save those maps."
    )


def _reading(record: TrainingRecord) -> Reading:
    study, columns, task = record.study, record.study.request.columns, record.study.request.task
    stacked = not task.events and any(one.sources[0].volumes for one in study.modalities if one.sources)
    scans = training_scans(study, record.kernels.stores[0].space)
    return Reading(
        study.target_name,
        list(study.samples.classes),
        {one.name: list(one.levels) for one in study.samples.confounds},
        None if stacked else list(columns.image),
        columns.groups,
        list(columns.strata),
        {name: getattr(task, name) for name in RECORDED_TASK_SETTINGS},
        record.settings.average,
        [] if scans or study.samples.participants is None else sorted(set(study.samples.ids)),
        list(columns.missing),
        study.samples.sites.name if study.samples.sites else None,
        scans,
        study.class_names,
    )
