"""Writing the results folder."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto import __version__
from nipype_pronto.analysis import summary
from nipype_pronto.analysis.fits import Fit
from nipype_pronto.analysis.kernels import Kernels
from nipype_pronto.analysis.maps import PValues, Weights
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.data.quality import kernel_picture
from nipype_pronto.core.inference.regions import list_parts
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.model.training import map_permutations
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.io.results.documents import FORMAT_VERSION, write_document
from nipype_pronto.io.results.maps import contrasts, map_files, modality_prefixes, write_vector
from nipype_pronto.io.results.model import MODEL_FOLDER
from nipype_pronto.io.results.predictions import offset_columns, prediction_columns
from nipype_pronto.io.results.publish import publishing
from nipype_pronto.io.store.records import load_record
from nipype_pronto.io.store.store import Store
from nipype_pronto.io.study.tables import write_table


def write_results(
    model: str, validation: str, weights: str, pvalues: str, *, out_dir: Path, command: str | None
) -> dict[str, Any]:
    """Publish the folders of the four steps as one results folder, and return what `results.json` holds."""
    fit: Fit = load_record(model, Fit)
    validated: CrossValidation = load_record(validation, CrossValidation)
    weighed: Weights = load_record(weights, Weights)
    tested: PValues = load_record(pvalues, PValues)
    kernels: Kernels = load_record(fit.kernel, Kernels)
    (stores, analysis), study = fit.open(), fit.cohort.study
    settings = replace(
        fit.validation,
        folds=validated.folds.setting,
        repeats=len(validated.folds.of_sample),
        min_p=tested.min_p,
        fold_maps=weighed.fold_maps,
    )
    shuffles = {"scores": validated.shuffles, "maps": map_permutations(analysis, settings.seed).describe()}
    whole_kernels = {view.name: view.likeness() for view in kernels.open()[1]}  # Before any averaging.
    content = {
        "format_version": FORMAT_VERSION,
        "kind": "analysis",
        "task": analysis.machine.task,
        "target": study.target_name,
        "classes": study.samples.classes,
        "n_samples": len(analysis.samples),
        "n_features": sum(view.n_features for view in analysis.views),
        **summary.describe_scores(analysis, validated),
        **weighed.described,
        "tuning": summary.describe_tuning(fit, analysis, validated),
        "shuffles": shuffles,
        "analytic": summary.describe_check(analysis, tested.check),
        "significant": tested.significant,
        "maps": weighed.maps + tested.maps,
        "left_out": study.left_out,
        "notes": [
            *study.notes,
            *(note for store in stores for note in store.notes),
            *kernels.notes,
            *summary.notes(analysis, validated, tested.check),
        ],
        "cautions": summary.cautions(fit, analysis, shuffles) + weighed.cautions,
        "quality": summary.describe_quality(fit, analysis, whole_kernels),
        "settings": summary.describe_settings(fit, settings) | kernels.settings,
        "command": command,
        "versions": summary.versions(),
    }
    with publishing(out_dir) as folder:
        for source, records in ((weights, weighed.maps), (pvalues, tested.maps)):
            for name in (name for record in records for name in map_files(record)):
                shutil.copyfile(Path(source, name), folder / name)
        shutil.copytree(Path(weights, MODEL_FOLDER), folder / MODEL_FOLDER)
        content["modalities"] = _write_modalities(analysis, stores, folder)
        write_table(folder / "predictions.tsv", _predictions(study.id_name, analysis, validated))
        if settings.permutations:
            write_table(folder / "null_scores.tsv", validated.null_scores)
        if weighed.regions:
            write_table(
                folder / "regions.tsv", _regions(fit, analysis, kernels, weighed.regions | tested.regions)
            )
        order = np.argsort(study.samples.target, kind="stable")
        pictures = [kernel_picture(kernel, order) for kernel in whole_kernels.values()]
        np.save(folder / "similarity.npy", pictures)
        write_description(folder)
        write_document(folder / "results.json", content)
    return content


def write_description(folder: Path) -> None:
    """Mark the folder as a BIDS derivative."""
    content = {"Name": "nipype_pronto results", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    made_by = [{"Name": "nipype_pronto", "Version": __version__}]
    write_document(folder / "dataset_description.json", content | {"GeneratedBy": made_by})


def _write_modalities(analysis: Analysis, stores: Sequence[Store], folder: Path) -> list[dict[str, Any]]:
    records, jobs = [], []
    for view, store, prefix in zip(analysis.views, stores, modality_prefixes(stores), strict=True):
        record = {"name": view.name, "kind": store.space.kind, "n_features": view.n_features}
        records.append(
            record | {"scaled": analysis.is_scaled(view), "regions": view.regions and view.regions.names}
        )
        used = np.ones(len(store.mean), bool) if view.part_of is None else view.part_of >= 0
        # A float32 mean would spoil the normalised samples of data with a large offset.
        mean = store.mean if analysis.model.normalise else store.mean.astype(np.float32)
        vectors = {"mask": ("desc-analysis_mask", used.astype(np.uint8)), "mean": ("stat-mean_statmap", mean)}
        if view.regions:
            vectors["atlas"] = "desc-regions_dseg", (view.regions.of_feature + 1).astype(np.float32)
        jobs += [
            (records[-1], key, store, values, folder / (prefix + stem))
            for key, (stem, values) in vectors.items()
        ]
    for job, written in zip(jobs, ordered_map(lambda job: write_vector(*job[2:]), jobs), strict=True):
        job[0][job[1]] = written
    return records


def _predictions(id_name: str, analysis: Analysis, validated: CrossValidation) -> dict[str, list[Any]]:
    samples, folds = analysis.samples, validated.folds
    table: dict[str, list[Any]] = {}
    for repeat, outer in enumerate(folds.of_sample):
        uncertainty = None if validated.uncertainty is None else validated.uncertainty[repeat]
        columns: dict[str, Any] = {id_name: samples.ids, "fold": [folds.names[fold] for fold in outer]}
        columns |= prediction_columns(samples, validated.decisions[repeat], uncertainty)
        if validated.offsets.any():
            columns |= offset_columns(samples.classes, validated.offsets[repeat])
        columns |= {
            "unit": (combine(samples.group_codes) + 1).tolist(),
            "repeat": [repeat + 1] * len(samples),
        }
        for name, values in columns.items():
            table.setdefault(name, []).extend(values)
    return table


def _regions(
    fit: Fit, analysis: Analysis, kernels: Kernels, columns: dict[str, Floats]
) -> dict[str, list[Any]]:
    """A row for each contrast and part, the heaviest part first."""
    parts, codes = list_parts(analysis), [iter(one) for one in kernels.codes]
    named = [
        {
            "region": part.region or analysis.views[part.view].name,
            "code": next(codes[part.view], None),
            "modality": analysis.views[part.view].name,
            "n_features": part.n_features,
        }
        for part in parts
    ]
    rows = [
        named[part]
        | {"contrast": contrast.name}
        | {name: values[index, part] for name, values in columns.items()}
        for index, contrast in enumerate(contrasts(fit.cohort.study))
        for part in np.argsort(-columns["weight"][index], kind="stable")
    ]
    return {name: [row[name] for row in rows] for name in rows[0]}
