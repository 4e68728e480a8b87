"""Applying a saved model to a new cohort."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.analysis.seen_scans import reuse_cautions
from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.dependence import allow_for, find_dependence
from nipype_pronto.core.data.features import ArrayFeatures
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.samples import FEWEST_AT_NEW_SITE, Samples
from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.core.model.prediction import Stage
from nipype_pronto.core.preprocessing.averaging import average_samples, averaging_codes
from nipype_pronto.core.preprocessing.kernels import linear_kernels
from nipype_pronto.core.preprocessing.site_scales import (
    SiteMaps,
    describe_sites_after,
    has_scale,
    site_of_rows,
)
from nipype_pronto.core.validation.scores import compute_scores, score_pvalue
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.results.documents import write_summary
from nipype_pronto.io.results.model import SavedModel
from nipype_pronto.io.results.predictions import class_summary, prediction_columns
from nipype_pronto.io.results.publish import check_inputs_stay, publishing
from nipype_pronto.io.store.reading import read_samples
from nipype_pronto.io.store.stamps import sample_files
from nipype_pronto.io.store.units import UnitCheck, feature_names
from nipype_pronto.io.study.reading import ModelNeeds, Study, read_study
from nipype_pronto.io.study.sources import ModalitySource
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.settings import TableSettings, TaskSettings, ValidationSettings, pick

COMPARED_FEATURES = 2048
"""Enough to tell which of the new samples are alike."""
UNCALIBRATED = "This model was saved in format 1, with no calibration. Train it again to quote probabilities."


def expectations(model: SavedModel) -> ModelNeeds:
    """What the model needs of a new table."""
    confounds = {name: tuple(levels) for name, levels in model.reading.confounds.items()}
    features = {one.name: one.columns for one in model.modalities if one.columns}
    return ModelNeeds(tuple(model.reading.classes), confounds, features, model.reading.class_names)


def read_cohort(model: SavedModel, table: Path, options: dict[str, Any]) -> Study:
    """Read a table as the training table was read, apart from the options given."""
    reading = model.reading
    if reading.image is None and not options.get("image"):
        raise InputError(
            "The model was trained on one 4-D file, so say where the new images are with --image."
        )
    has_files = any(not one.columns for one in model.modalities)
    image = reading.image or (["image"] if has_files else [])
    named_target = options.get("target")
    options = vars(reading) | {"image": image, "classes": (), "confounds": ()} | reading.task | options
    columns, task = pick(TableSettings, options), pick(TaskSettings, options)
    study = read_study(table, columns, task, regression=not reading.classes, trained=expectations(model))
    if named_target and np.isnan(study.samples.target).all():
        raise InputError(
            f"--target is {named_target!r}, but {table} has no labels of the model's under that name."
        )
    return study


def predict(
    model: SavedModel, study: Study, notes: list[str] | None = None
) -> tuple[Samples, Floats, Floats | None]:
    """The samples, averaged if the training ones were, with their (C, N) decision values and uncertainty.

    Samples in other units than the training ones are an `InputError`. Remarks on files are added to `notes`.
    """
    modalities, notes = _in_trained_order(model, study), [] if notes is None else notes
    samples, predictor = study.samples, model.predictor
    codes = averaging_codes(samples, model.reading.average)
    if codes is None:
        codes = np.arange(len(samples))
    else:
        samples = average_samples(samples, codes)
    design = predictor.coding.design(samples.confounds, np.arange(len(samples)))
    terms = np.zeros((len(samples), len(predictor.intercept) + 1 + len(predictor.stages[0].directions)))
    problems, sketches, checked = [], [], np.ones(len(samples), bool)
    if samples.sites:
        trained, site = len(model.reading.confounds[samples.sites.name]), site_of_rows(samples)
        counts = np.bincount(site, minlength=len(samples.sites.levels))
        # A new site that gets its own means and scales may be in any units.
        checked = (site < trained) | (counts[site] < FEWEST_AT_NEW_SITE)
        notes += describe_sites_after(samples, trained)
    for stage, saved, modality in zip(predictor.stages, model.modalities, modalities, strict=True):
        names = feature_names(saved.name, saved.space, saved.indices)
        units = UnitCheck(saved.ranges, stage.mean, stage.factors, _most_trained(model), names)
        some = slice(None, None, -(-len(saved.indices) // COMPARED_FEATURES))
        sketch = np.empty((len(codes), len(saved.indices[some])), np.float32)
        read = partial(read_samples, modality, saved.space, saved.indices)
        harmonising, average = replace(stage, sites=_site_maps(stage, samples, codes, read)), _averager(codes)
        for rows, values in read(notes):
            sketch[rows] = (values[:, some] - stage.mean[some]) * stage.factors[some]
            if (some_checked := checked[codes[rows]]).any():
                units.add(rows[some_checked].tolist(), values[some_checked])
            ready, means = average(rows, values)
            if ready:
                terms[ready] += harmonising.project(
                    means, design[ready], site[ready] if samples.sites else None
                )
        problems += units.problems(saved.name, modality.labels() if modality.sources else study.samples.ids)
        sketches.append(ArrayFeatures(sketch))
    raise_problems(problems)
    if model.reading.average == "none" and np.count_nonzero(~np.isnan(samples.target)) > 2:
        samples = _with_dependence(samples, sketches, notes)
    return samples, *predictor.decide(terms)


def _averager(codes: Ints) -> Callable[[Ints, Floats], tuple[list[int], Floats]]:
    """A function that takes rows as they are read, and gives the averages that they complete, with codes."""
    sizes, waiting = np.bincount(codes), dict[int, list[Floats]]()

    def add(rows: Ints, values: Floats) -> tuple[list[int], Floats]:
        for code, row in zip(codes[rows].tolist(), values, strict=True):
            waiting.setdefault(code, []).append(row)
        ready = [code for code, members in waiting.items() if len(members) == sizes[code]]
        return ready, np.array([sum(some[1:], some[0]) / len(some) for some in map(waiting.pop, ready)])

    return add


def _site_maps(
    stage: Stage, samples: Samples, codes: Ints, read: Callable[[None], Iterable[tuple[Ints, Floats]]]
) -> SiteMaps | None:
    """Those of all the samples' sites, if the model harmonises. New sites take one more reading."""
    if stage.sites is None or samples.sites is None:
        return None
    members = np.arange(len(stage.sites.factors), len(samples.sites.levels))[:, None] == site_of_rows(samples)
    sums, squares = np.zeros((2, len(members), len(stage.mean)))
    for ready, means in starmap(_averager(codes), read(None) if len(members) else ()):
        if ready:
            sums += members[:, ready] @ (means - stage.mean)
            squares += members[:, ready] @ (means - stage.mean) ** 2
    return stage.sites.with_new_sites(members.sum(axis=1), has_scale(members, samples), sums, squares)


def _with_dependence(samples: Samples, sketches: list[ArrayFeatures], notes: list[str]) -> Samples:
    """The samples with the participants and blocks that their features show, as in training."""
    modalities = [Modality("", features, linear_kernels(features)) for features in sketches]
    searched = replace(samples, target=np.nan_to_num(samples.target, nan=len(samples.classes)))
    try:
        bound = allow_for(searched, find_dependence(searched, modalities))[0]
    except InputError as error:  # The predictions stand. With every sample a stratum, no label moves.
        notes.append(f"The scores cannot be tested, and get a p-value of 1. {error}")
        return replace(samples, strata=np.arange(len(samples)))
    if (count := len(np.unique(bound.group_codes))) < len(np.unique(samples.group_codes)):
        notes.append(
            f"The samples are not independent. The p-values allow for the {count} groups that they form."
        )
    return replace(bound, target=samples.target)


def _most_trained(model: SavedModel) -> int:
    """About the most training samples there can have been. A few people, or runs, give many each."""
    people = len(model.reading.participants)
    return 10_000 if model.reading.task["events"] or people < 10 else people


def _in_trained_order(model: SavedModel, study: Study) -> list[ModalitySource]:
    """Modalities that have the model's names go by them, and the others by their order."""
    names, given = [one.name for one in model.modalities], study.modalities
    if len(given) != len(names):
        raise InputError(
            f"The model needs {len(names)} modalities ({', '.join(names)}), and got {len(given)}."
        )
    named, others = {one.name: one for one in given}, iter(one for one in given if one.name not in names)
    return [named.get(name) or next(others) for name in names]


def write_predictions(
    model: SavedModel,
    study: Study,
    validation: ValidationSettings,
    out_dir: Path,
    inputs: Iterable[str | Path] = (),
    origin: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Predict, score the samples that have labels, publish, and return what `results.json` holds.

    `inputs` are the files beside the images that must not be replaced. `origin` is from
    `describe_saved_model`, if the model came from a folder.
    """
    check_inputs_stay(out_dir, [*inputs, *study.request.columns.join, *sample_files(study.modalities)])
    if (out_dir / "model" / "model.json").exists():
        raise InputError(
            f"{out_dir} holds a trained model, which predictions would replace. Choose another --out."
        )
    notes = list(study.notes)
    samples, decisions, uncertainty = predict(model, study, notes)
    cautions = reuse_cautions(model, study, _in_trained_order(model, study)[0])
    content = {
        "n_samples": len(samples),
        "n_features": sum(int(np.count_nonzero(stage.factors)) for stage in model.predictor.stages),
        **score_cohort(samples, decisions, validation),
        "model": origin,
        "maps": [],
        "notes": notes,
        "cautions": cautions + [UNCALIBRATED] * model.predictor.uncalibrated,
        "settings": {"permutations": validation.permutations, "seed": validation.seed},
    }
    with publishing(out_dir) as folder:
        columns = prediction_columns(samples, decisions, uncertainty)
        columns["unit"] = (1 + combine(samples.group_codes)).tolist()
        write_table(folder / "predictions.tsv", {study.id_name: samples.ids, **columns})
        return write_summary(folder, "prediction", study, content)


def score_cohort(samples: Samples, decisions: Floats, validation: ValidationSettings) -> dict[str, Any]:
    """The model is fixed, so the null needs only shuffled labels against the same predictions."""
    known = np.flatnonzero(~np.isnan(samples.target))
    if not len(known):
        return {"n_scored": 0, "scores": {}, "score_pvalues": {}}
    codes = {name: getattr(samples, name) for name in ("participants", "groups", "strata", "blocks")}
    labelled = Samples(
        tuple(samples.ids[row] for row in known),
        samples.target[known],
        samples.classes,
        confounds=tuple(replace(one, values=one.values[known]) for one in samples.confounds),
        ipw=tuple(replace(one, values=one.values[known]) for one in samples.ipw),
        **{name: values[known] for name, values in codes.items() if values is not None},
    )
    targets = Permutations(labelled, validation.seed)[0 : validation.permutations + 1].target
    decisions = np.broadcast_to(decisions[:, known], (len(targets), len(decisions), len(known)))
    scores = compute_scores(targets, decisions, len(samples.classes))
    pvalues = {name: score_pvalue(name, values[0], values[1:]) for name, values in scores.items()}
    return {
        "n_scored": len(known),
        "scores": {name: values[0] for name, values in scores.items()},
        "score_pvalues": pvalues if validation.permutations else {},
        **class_summary(samples.classes, targets[:1], decisions[:1]),
    }
