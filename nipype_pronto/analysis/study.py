"""Reading a study's table, and all the checks that need no image to be read."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.analysis.checks import check_model
from nipype_pronto.analysis.local import with_default_machine
from nipype_pronto.analysis.others import check_given_folds
from nipype_pronto.analysis.sizing import Size, check_limits, masks_for, measure_study
from nipype_pronto.core.local.searchlight import check_places
from nipype_pronto.core.machines import build_machine
from nipype_pronto.core.preprocessing.averaging import average_samples, averaging_codes
from nipype_pronto.core.validation.folds import make_folds
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.spaces.mesh import read_meshes
from nipype_pronto.io.store.atlas import atlas_fits, read_atlas
from nipype_pronto.io.store.reading import open_sources
from nipype_pronto.io.study.reading import Study, read_study
from nipype_pronto.settings import (
    LocalSettings,
    ModelSettings,
    TableSettings,
    TaskSettings,
    ValidationSettings,
    check_needs,
    pick,
)


def read_samples_table(options: Mapping[str, Any]) -> Study:
    """The study in `options["table"]`, read as the other options say."""
    if not options.get("target"):
        raise InputError("Name the column to predict with `target`.")
    return read_study(
        Path(options["table"]),
        pick(TableSettings, options),
        pick(TaskSettings, options),
        regression=options.get("regression", False),
        fold_column=pick(ValidationSettings, options).fold_column,
        controls=options.get("controls"),
        separate_features=options.get("separate_features", False),
    )


def reading_options(settings: ModelSettings) -> dict[str, bool]:
    """What the model decides about how the table is read."""
    return {
        "regression": build_machine(settings).task == "regression",
        "separate_features": settings.mkl is not None,
    }


def check_study(options: dict[str, Any]) -> tuple[Study, Size]:
    """The study and its size, after all the checks that its table, the settings and the headers allow."""
    check_needs(options := with_default_machine(options))
    local = pick(LocalSettings, options)
    settings, validation = pick(ModelSettings, options), pick(ValidationSettings, options)
    study = read_samples_table(options | reading_options(settings))
    masks, samples = masks_for(study.modalities, options.get("mask", [])), study.samples
    size = measure_study(study.modalities, masks, options.get("mask_threshold"))
    if study.others:
        check_given_folds(samples, study.others)
        # The other rows join the kernels when they are predicted.
        size = replace(size, n_samples=len(study.others.cohorts))
        check_limits(n_samples=size.n_samples)
        for own, other in zip(study.modalities, study.other_modalities, strict=True):
            raise_problems(open_sources(open_space(own), other.sources)[1])
    if check_model(samples, settings).needs_matrix:
        size = replace(size, factored=False)
    codes = averaging_codes(samples, settings.average)
    make_folds(samples if codes is None else average_samples(samples, codes), validation)
    meshes = read_meshes(options.get("mesh", ()))
    if local.searchlight:
        check_places(
            [one.places_of(np.arange(one.size), meshes) for one in map(open_space, study.modalities)]
        )
    if atlas := options.get("atlas"):
        spaces = [space for space in map(open_space, study.modalities) if atlas_fits(atlas, space)]
        atlases = [read_atlas(atlas, options.get("atlas_labels"), one, np.arange(one.size)) for one in spaces]
        if settings.mkl is not None:
            size = replace(size, n_kernels=size.n_kernels + sum(len(one.names) - 1 for one in atlases))
            check_limits(n_kernels=size.n_kernels)
    return study, replace(size, n_contrasts=samples.contrasts)
