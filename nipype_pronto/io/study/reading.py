"""A study: the samples that a table describes, and where their features are."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.dependence import with_blocks
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.data.samples import Covariate, Samples
from nipype_pronto.core.data.time_series import is_block_design
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.store.reading import header_problems
from nipype_pronto.io.study import covariates, grouping, missing, targets
from nipype_pronto.io.study.cells import Findings, Table, encode, listing, name_key, recode
from nipype_pronto.io.study.locate import open_series
from nipype_pronto.io.study.roles import ModelNeeds, Request, Roles, assign_roles
from nipype_pronto.io.study.selection import Selection, select_rows, select_volumes
from nipype_pronto.io.study.sources import ModalitySource
from nipype_pronto.io.study.tables import read_table
from nipype_pronto.settings import TableSettings, TaskSettings

__all__ = ["ModelNeeds", "Study", "control_class", "read_study", "study_from_lists"]

Values = Sequence[Any] | np.ndarray


@dataclass(frozen=True)
class Study:
    """Everything that the table says."""

    samples: Samples
    modalities: tuple[ModalitySource, ...]
    left_out: tuple[dict[str, Any], ...]
    """The `row` (its line in the file), `id` and `reason` of each row that is not used."""
    notes: tuple[str, ...]
    """Sentences for the log and the report."""
    target_name: str
    id_name: str
    """The header for the samples' ids."""
    request: Request
    """The settings that it was read with."""


def read_study(
    table: Path,
    columns: TableSettings,
    task: TaskSettings,
    *,
    regression: bool,
    fold_column: str | None = None,
    controls: str | None = None,
    separate_features: bool = False,
    trained: ModelNeeds | None = None,
) -> Study:
    """Read and check a table. With `trained`, it is a saved model's new cohort, and labels are optional."""
    names = (columns.target, task.events, *columns.image, *columns.features, "image", "participant_id")
    request = Request(columns, task, regression, fold_column, controls, separate_features, trained)
    return _study(read_table(table, filter(None, names)), request)


def study_from_lists(
    images: Sequence[str] | Sequence[Sequence[str]],
    labels: Values | None,
    *,
    regression: bool,
    classes: Values = (),
    ids: Values | None = None,
    groups: Values | None = None,
    strata: Values | None = None,
    folds: Values | None = None,
    weights: Values | None = None,
    confounds: Mapping[str, Values] | None = None,
    ipw: Mapping[str, Values] | None = None,
    categorical: Sequence[str] = (),
    missing: Values = (),
    controls: str | None = None,
    trained: ModelNeeds | None = None,
) -> Study:
    """The study of a list of images, or a list per modality. A 4-D file stands for a list of its volumes."""
    if isinstance(images, str | os.PathLike):
        images = [str(images)]
    if len(images) == 0:
        raise InputError("The list of images is empty.")
    per_modality: Any = [images] if isinstance(images[0], str | os.PathLike) else images
    given = {"participant_id": ids, "label": labels, "groups": groups, "strata": strata, "folds": folds}
    lists = {
        name: _texts(values) for name, values in (given | {"weights": weights}).items() if values is not None
    }
    present = {name: name for name in lists}
    for name, values in (*(confounds or {}).items(), *(ipw or {}).items()):
        if lists.setdefault(name, _texts(values)) != _texts(values):
            raise InputError(f"Two different lists are called {name!r}. Rename the confound.")
    n_rows = max(map(len, (*lists.values(), *per_modality)))
    if n_rows == 1 and not lists and per_modality[0]:
        # With no labels to count, only the file can say how many samples it holds. An array holds one.
        with suppress(InputError):
            n_rows = open_series(str(per_modality[0][0]))[1]
    sources = []
    for number, files in enumerate(per_modality, 1):
        name = covariates.unique_name("image" if len(per_modality) == 1 else f"image{number}", lists)
        if len(files) == 1 < n_rows:
            sources.append(f"{name}={files[0]}")
        else:
            lists[name] = _texts(files)
            sources.append(name)
    if any(len(values) != n_rows for values in lists.values()) or not n_rows:
        lengths = listing((f"{name} has {len(values)}" for name, values in lists.items()), 20)
        raise InputError(f"Each list needs one entry per sample, but {lengths}.")
    if labels is None and trained is None:
        raise InputError("Training needs a label for each image, but none were given.")
    columns = TableSettings(
        target="label",
        image=tuple(sources),
        classes=_texts(classes),
        confounds=tuple(confounds or ()),
        ipw=tuple(ipw or ()),
        categorical=tuple(categorical),
        missing=_texts(missing),
        groups=present.get("groups"),
        strata=("strata",) if strata is not None else (),
        sample_weights=present.get("weights"),
    )
    table = Table("The input", Path.cwd(), tuple(lists), tuple(lists.values()), tuple(range(1, n_rows + 1)))
    request = Request(columns, TaskSettings(), regression, present.get("folds"), controls, trained=trained)
    study = _study(table, request)
    return replace(study, request=replace(request, columns=replace(columns, target=None, image=())))


def _texts(values: Values) -> tuple[str, ...]:
    plain = (value.decode() if isinstance(value, bytes) else value for value in values)
    return tuple("" if value is None else str(value).strip() for value in plain)


def control_class(study: Study, controls: str | None) -> int | None:
    """The class that `controls` names, as CLASS or TARGET=CLASS. None if another column gives them."""
    if controls is None or study.samples.controls is not None:
        return None
    name, _, value = controls.partition("=")
    spellings = [controls, value] if name_key(name) == name_key(study.target_name) else [controls]
    if (code := int(recode(spellings, study.samples.classes).max())) < 0:
        raise InputError(
            f"--controls is {controls!r}, but must be COLUMN=VALUE for a column other than the target, or "
            f"one of the classes ({listing(study.samples.classes) or 'regression has none'})."
        )
    return code


def _study(table: Table, request: Request) -> Study:
    found = Findings()
    roles = assign_roles(table, request, found)
    table = _without_codes(table, roles, request)
    if roles.events:
        chosen = select_volumes(table, roles, roles.events, request, found)
    else:
        chosen = select_rows(table, roles, request, found)
    table = chosen.table
    id_name, ids, participants = _identify(chosen, roles, found)
    target, classes = _target(chosen, request, found)
    samples = Samples(
        ids,
        target,
        classes,
        participants,
        confounds=_confounds(table, roles, request, found),
    )
    samples = _with_design(samples, chosen, roles, request, found)
    features = covariates.read_features(table, roles.features, found)
    modalities = (*chosen.images, *features)
    if missing.NO_OTHERS not in request.columns.missing:
        _check_codes(chosen, roles, request, features, found)
    for modality in chosen.images if found.problems else ():
        present = [source for source in modality.sources if source.paths and Path(source.paths[0]).exists()]
        found.problems += header_problems(present)
    raise_problems(list(dict.fromkeys(found.problems)))
    if chosen.images and any(source.volumes for source in chosen.images[0].sources):
        samples = replace(samples, origins=tuple(chosen.images[0].labels()))
    target_name = (request.columns.target or "") if chosen.target is None else table.header[chosen.target]
    study = Study(samples, modalities, chosen.left_out, tuple(found.notes), target_name, id_name, request)
    if not request.trained:
        control_class(study, request.controls)
    return study


def _without_codes(table: Table, roles: Roles, request: Request) -> Table:
    """The table with n/a for the codes of --missing. A participant or a file may be called 999."""
    declared = request.columns.missing
    if not request.trained:
        missing.check_columns(table, declared, request.columns.target)
    names = {
        roles.participant,
        *(at for spec in (*roles.images, roles.events) if spec for at in spec.columns),
    }
    used = {roles.target, *roles.needed()} - names
    return missing.blank_codes(table, declared, [at for at in used if at is not None])


def _check_codes(
    chosen: Selection, roles: Roles, request: Request, features: Sequence[ModalitySource], found: Findings
) -> None:
    """Stop at codes for missing values that were not declared. Classes that are named are real."""
    named = request.columns.classes or (request.trained and not request.regression)
    columns = (None if named else chosen.target, roles.weights, *roles.confounds, *roles.ipw)
    missing.check_codes(chosen.table, [at for at in dict.fromkeys(columns) if at is not None], found)
    for positions, modality in zip(roles.features.values(), features, strict=True):
        assert modality.values is not None
        missing.check_feature_codes(chosen.table, positions, modality.values, found)


def _identify(chosen: Selection, roles: Roles, found: Findings) -> tuple[str, tuple[str, ...], Ints | None]:
    """The header for the ids, the ids, and the participants."""
    table = chosen.table
    if roles.participant is not None:
        ids = table.cells[roles.participant]
        return table.header[roles.participant], ids, grouping.participant_codes(ids)
    for spec, modality in zip(roles.images, chosen.images, strict=True):
        if spec.columns and all(source.paths for source in modality.sources):
            paths = [source.paths[0] for source in modality.sources for _ in source.rows]
            return "image", tuple(grouping.file_ids(paths)), grouping.participants_in_names(paths, found)
    if chosen.images and (volumes := chosen.images[0].sources[0].volumes) and len(volumes) == len(table):
        return "volume", tuple(str(volume + 1) for volume in volumes), None
    return "row", tuple(map(str, table.lines)), None


def _target(chosen: Selection, request: Request, found: Findings) -> tuple[Floats, tuple[str, ...]]:
    table, column, trained = chosen.table, chosen.target, request.trained
    classes = tuple(trained.classes) if trained else ()
    if column is None:
        return np.full(len(table), np.nan), classes
    if request.regression:
        return targets.read_numbers(table, column, found, training=not trained), ()
    classes = classes or targets.read_classes(table, column, request.columns.classes, found)
    return targets.class_indices(table, column, classes, found), classes


def _confounds(table: Table, roles: Roles, request: Request, found: Findings) -> tuple[Covariate, ...]:
    if request.trained:
        return tuple(
            covariates.read_trained_covariate(table, at, name, levels, found)
            for at, (name, levels) in zip(roles.confounds, request.trained.confounds.items(), strict=True)
        )
    return tuple(
        covariates.read_covariate(table, at, "Confound", at in roles.categorical, found)
        for at in roles.confounds
    )


def _with_design(
    samples: Samples, chosen: Selection, roles: Roles, request: Request, found: Findings
) -> Samples:
    """Add what folds, shuffles and training need."""
    table, runs, order, people = chosen.table, chosen.runs, chosen.order, samples.participants
    # A new cohort has no folds, so what is said about them does not apply.
    on_folds = Findings() if request.trained else found
    # Its blocks may be averaged before they are seen, so a 4-D file is a series if its design suggests one.
    stacked = roles.participant is None and any(not spec.columns for spec in roles.images)
    suggested = order.expected or (stacked and is_block_design(samples, order))
    series = order.certain or bool(request.trained and suggested)
    # Until the data show whether people have rows in several runs, the runs cannot be made the groups.
    by_run = not (series or request.trained) and roles.groups is None and roles.participant is None
    units = None if by_run else runs, order.blocks if series else None
    groups = grouping.choose_groups(table, roles.groups, people, *units, on_folds)
    strata = [encode(table.cells[at])[0] for at in roles.strata]
    folds, fold_names = (None, ()) if roles.folds is None else encode(table.cells[roles.folds])
    samples = replace(
        samples,
        groups=groups,
        strata=grouping.combine(*strata),
        folds=folds,
        fold_names=fold_names,
        weights=None if roles.weights is None else covariates.read_weights(table, roles.weights, found),
        controls=None if roles.controls is None else _controls(table, roles.controls, request, found),
        ipw=tuple(
            covariates.read_covariate(table, at, "Balanced column", at in roles.categorical, found)
            for at in roles.ipw
        ),
    )
    if series:
        samples = with_blocks(samples, order)
        found.notes.append(
            f"Neighbouring volumes of one label form {order.blocks.max() + 1} blocks, shuffled whole."
        )
    if request.trained and series:
        return samples
    if grouping.repeats(people):
        assert people is not None
        runs, blocks = (combine(codes, people) for codes in (order.runs, order.blocks))
        return replace(samples, order=replace(order, runs=runs, blocks=blocks))
    taken = {chosen.target, roles.folds, roles.weights, grouping.run_column(table)}
    taken.update(roles.confounds, roles.ipw, *roles.features.values())
    free = [] if series else [at for at in range(len(table.header)) if at not in taken]
    order = replace(order, folds_by_run=by_run and runs is not None and bool(runs.any()))
    return replace(samples, order=order, repeating=grouping.repeating_columns(table, free))


def _controls(table: Table, column: int, request: Request, found: Findings) -> Bools:
    value = str(request.controls).partition("=")[2]
    members = recode(table.cells[column], [value]) == 0
    if not members.any():
        found.problems.append(
            f"--controls {request.controls} matches no row in use. "
            f"{table.header[column]!r} holds: {listing(encode(table.cells[column])[1])}."
        )
    return members
