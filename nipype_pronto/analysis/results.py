"""Putting the outputs of all the steps into one results folder."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.analysis import cohorts, covariates, summary
from nipype_pronto.analysis.cluster_table import (
    OF_SEARCHLIGHT,
    OF_WEIGHTS,
    cluster_rows,
    write_searchlight_clusters,
)
from nipype_pronto.analysis.features import Kernels
from nipype_pronto.analysis.local import tabulate_own_regions
from nipype_pronto.analysis.others import apply_to_other_rows
from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.blocks import MapResults
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.data.modalities import Regions
from nipype_pronto.core.data.quality import kernel_picture
from nipype_pronto.core.local.regions import RegionScores
from nipype_pronto.core.model.regions import list_regions
from nipype_pronto.core.model.training import map_permutations, tested_analysis
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.core.preprocessing.operations import Scale
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.io.results.clusters import write_clusters
from nipype_pronto.io.results.documents import write_summary
from nipype_pronto.io.results.maps import (
    Layout,
    contrasts,
    map_files,
    modality_prefixes,
    write_region_names,
    write_vector,
)
from nipype_pronto.io.results.model import MODEL_FOLDER
from nipype_pronto.io.results.predictions import offset_columns, prediction_columns
from nipype_pronto.io.results.publish import check_inputs_stay, publishing
from nipype_pronto.io.store.records import load_record
from nipype_pronto.io.store.stamps import sample_files
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.settings import LocalSettings

STEP_RECORDS = ("weights", "pvalues", "sphere_scores", "region_scores")
"""The records of the steps after cross-validation. The last two may be absent."""
MODALITY_MAPS = {
    "mask": "desc-analysis_mask",
    "mean": "stat-mean_statmap",
    "atlas": "desc-regions_dseg",
    "overlap": "stat-overlap_statmap",
}


def write_results(
    record: TrainingRecord,
    validation: CrossValidation,
    steps: Mapping[str, str],
    out_dir: Path,
    command: str | None,
) -> dict[str, Any]:
    """Publish the results, from the folders of the `STEP_RECORDS`, and return what `results.json` holds."""
    mapped = {name: load_record(steps[name], MapResults) for name in STEP_RECORDS[:3] if name in steps}
    weights, pvalues, weights_dir = mapped["weights"], mapped["pvalues"], steps["weights"]
    study, kernels, folds, both = record.study, record.kernels, validation.folds, reduce(or_, mapped.values())
    analysis = record.analysis(**weights.summary["settings"], **pvalues.summary["settings"])
    analysis = analysis.with_options(folds=folds.setting, repeats=len(folds.of_sample))
    schemes = {
        "scores": validation.permutations,
        "maps": map_permutations(tested_analysis(analysis)).describe(),
    }
    likeness = {one.name: one.likeness() for one in kernels.modalities()}  # Before any averaging.
    notes = [*study.notes, *(note for store in kernels.stores for note in store.notes), *kernels.notes]
    settings = asdict(study.request.columns) | asdict(study.request.task) | vars(analysis.settings)
    sites = covariates.averaged_sites(record)
    checked = covariates.list_covariates(analysis, sites)
    content = {
        "n_samples": len(analysis.samples),
        "n_features": sum(one.n_features for one in analysis.modalities),
        **summary.describe_scores(analysis, validation),
        "baselines": covariates.describe_baselines(analysis, validation, checked),
        "sites": covariates.describe_sites(analysis, validation, sites),
        "others": None,
        "gaps": None,
        "region_scores": None,
        "searchlight": None,
        **both.summary,
        "significant": reduce(or_, (one.summary.get("significant", {}) for one in mapped.values())),
        "tuning": summary.describe_tuning(analysis, record.model, validation),
        "shuffles": schemes,
        "maps": [one for step in mapped.values() for one in step.summary["maps"]],
        "notes": notes + summary.notes(analysis, validation) + both.notes,
        "cautions": summary.cautions(record, analysis, schemes) + weights.summary["cautions"],
        "quality": summary.describe_quality(record, analysis, likeness, checked),
        "settings": settings | asdict(analysis.validation) | kernels.settings,
        "command": command,
    }
    tables = {"predictions": tabulate_predictions(study.id_name, analysis, validation)}
    if "region_scores" in steps:
        scored = load_record(steps["region_scores"], RegionScores)
        content["region_scores"], tables["region_scores"] = tabulate_own_regions(record, scored)
    radius = content["searchlight"] and content["searchlight"]["radius"]
    content["settings"] |= asdict(LocalSettings("region_scores" in steps, radius))
    if content["sites"]:
        tables["sites"] = covariates.site_columns(content["sites"])
    if study.others:
        check_inputs_stay(out_dir, sample_files(study.other_modalities))
        # Beside the steps' own folders, since the work folder is the one that has room for features.
        others = apply_to_other_rows(record, analysis, folds, Path(weights_dir).parent)
        content["others"] = {"column": study.others.column} | cohorts.describe_others(analysis, others)
        content["others"]["by_site"] = sites and cohorts.count_by_site(others, sites.name)
        content["notes"] += others.notes
        if content["region_scores"] or content["searchlight"]:
            content["notes"].append("Regions and spheres alone are scored within the rows of --train-on.")
        tables["other_predictions"] = cohorts.other_columns(study.id_name, others, folds)
        if not study.samples.classes:
            content["gaps"], tables["gaps"] = cohorts.describe_gaps(study.id_name, analysis, others)
    with publishing(out_dir) as folder:
        for source, step in mapped.items():
            for name in (name for one in step.summary["maps"] for name in map_files(one)):
                shutil.copyfile(Path(steps[source], name), folder / name)
        shutil.copytree(Path(weights_dir, MODEL_FOLDER), folder / MODEL_FOLDER)
        content["modalities"] = _write_modalities(analysis, kernels, folder)
        for name, columns in tables.items():
            write_table(folder / f"{name}.tsv", columns)
        if analysis.validation.permutations:
            write_table(folder / "null_scores.tsv", validation.null_scores)
        if both.regions:
            write_table(folder / "regions.tsv", _regions(record, analysis, both.regions))
        written = content["maps"], folder, kernels.stores, kernels.regions
        if (clusters := content.pop("clusters", None)) is not None:
            content["n_clusters"] = len(clusters)
            write_clusters(cluster_rows(clusters, OF_WEIGHTS, *written), folder)
        if (clusters := content.pop("searchlight_clusters", None)) is not None:
            write_searchlight_clusters(cluster_rows(clusters, OF_SEARCHLIGHT, *written), folder)
        order = np.argsort(study.samples.target, kind="stable")
        np.save(folder / "similarity.npy", [kernel_picture(kernel, order) for kernel in likeness.values()])
        return write_summary(folder, "analysis", study, content)


def _write_modalities(analysis: Analysis, kernels: Kernels, folder: Path) -> list[dict[str, Any]]:
    records, vectors, stores = [], [], kernels.stores
    for modality, store in zip(analysis.modalities, stores, strict=True):
        record = {"name": modality.name, "kind": store.space.kind, "n_features": modality.n_features}
        records.append(record | {"scaled": Scale.wanted(analysis, modality)})
        used = np.ones(len(store.mean), bool) if modality.part_of is None else modality.part_of >= 0
        # A float32 mean would spoil the normalised samples of data with a large offset.
        mean = store.mean if analysis.settings.normalise else store.mean.astype(np.float32)
        vectors.append({"mask": used.astype(np.uint8), "mean": mean})
        if modality.overlap is not None:
            vectors[-1]["overlap"] = modality.overlap.astype(np.float32)
    return write_modalities(
        records, vectors, stores, list(zip(kernels.regions, kernels.codes, strict=True)), folder
    )


def write_modalities(
    records: list[dict[str, Any]],
    vectors: Sequence[dict[str, np.ndarray]],
    stores: Sequence[Layout],
    atlases: Sequence[tuple[Regions | None, Sequence[int]]],
    folder: Path,
) -> list[dict[str, Any]]:
    """Write each modality's `MODALITY_MAPS`, and return its entry of `results.json` with their files."""
    jobs = []
    for record, own, store, (regions, _), prefix in zip(
        records, vectors, stores, atlases, modality_prefixes(stores), strict=True
    ):
        record["regions"] = regions and regions.names
        own |= {"atlas": (regions.of_feature + 1).astype(np.float32)} if regions else {}
        jobs += [
            (record, key, store, one, folder / (prefix + MODALITY_MAPS[key])) for key, one in own.items()
        ]
    for job, written in zip(jobs, ordered_map(lambda job: write_vector(*job[2:]), jobs), strict=True):
        job[0][job[1]] = written
    for record, (regions, codes) in zip(records, atlases, strict=True):
        if regions:
            record["region_table"] = write_region_names(record["atlas"], regions.names, codes, folder)
    return records


def tabulate_predictions(
    id_name: str, analysis: Analysis, validation: CrossValidation
) -> dict[str, list[Any]]:
    samples, folds = analysis.samples, validation.folds
    table: dict[str, list[Any]] = {}
    for repeat, outer in enumerate(folds.of_sample):
        uncertainty = None if validation.uncertainty is None else validation.uncertainty[repeat]
        columns: dict[str, Any] = {id_name: samples.ids, "fold": [folds.names[fold] for fold in outer]}
        columns |= prediction_columns(samples, validation.decisions[repeat], uncertainty)
        if validation.offsets.any():
            columns |= offset_columns(samples.classes, validation.offsets[repeat])
        columns |= {
            "unit": (combine(samples.group_codes) + 1).tolist(),
            "repeat": [repeat + 1] * len(samples),
        }
        for name, values in columns.items():
            table.setdefault(name, []).extend(values)
    return table


def _regions(record: TrainingRecord, analysis: Analysis, columns: dict[str, Floats]) -> dict[str, list[Any]]:
    """A row for each contrast and part, the heaviest part first."""
    parts, codes = list_regions(analysis), [iter(one) for one in record.kernels.codes]
    named = [
        {
            "region": part.name or analysis.modalities[part.modality].name,
            "code": next(codes[part.modality], None),
            "modality": analysis.modalities[part.modality].name,
            "n_features": part.n_features,
        }
        for part in parts
    ]
    rows = [
        named[part] | {"contrast": contrast} | {name: values[index, part] for name, values in columns.items()}
        for index, (contrast, _) in enumerate(contrasts(record.study))
        for part in np.argsort(-columns["weight"][index], kind="stable")
    ]
    return {name: [row[name] for row in rows] for name in rows[0]}
