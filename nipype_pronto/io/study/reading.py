"""From typed columns to a study: its samples, and where their features are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.dependence import with_blocks
from nipype_pronto.core.data.groups import combine, sorted_codes
from nipype_pronto.core.data.others import OtherSamples
from nipype_pronto.core.data.samples import Covariate, Samples
from nipype_pronto.core.data.time_series import is_block_design
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.store.reading import header_problems
from nipype_pronto.io.study import covariates, grouping, lesion_volume, missing, targets
from nipype_pronto.io.study.cells import ReadingLog, Table, encode, listing, name_key, recode
from nipype_pronto.io.study.class_names import renamed
from nipype_pronto.io.study.conditions import choose_rows
from nipype_pronto.io.study.joining import read_sample_table
from nipype_pronto.io.study.locate import PathPattern, pattern_columns
from nipype_pronto.io.study.others import relate_others
from nipype_pronto.io.study.roles import ModelNeeds, Request, Roles, assign_roles
from nipype_pronto.io.study.run_selection import select_volumes
from nipype_pronto.io.study.scan_names import freesurfer_column
from nipype_pronto.io.study.selection import Selection, left_out_rows, select_rows
from nipype_pronto.io.study.sites import indicators, site_column
from nipype_pronto.io.study.sources import ModalitySource
from nipype_pronto.settings import TableSettings, TaskSettings

__all__ = ["ModelNeeds", "Study", "build_study", "control_class", "read_study"]


@dataclass(frozen=True)
class Study:
    """The checked samples of a table or of lists, and the files or columns that hold their features."""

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
    sites: Covariate | None = None
    """Each sample's site, if a column of the design gives it."""
    others: OtherSamples | None = None
    """The samples that --train-on leaves to be predicted."""
    other_modalities: tuple[ModalitySource, ...] = ()

    @property
    def class_names(self) -> dict[str, str]:
        """The class that each code in the table stands for, where --classes names codes."""
        return dict(self.request.class_names(self.samples.classes))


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
    """Read and check a table. All its problems are listed in one `InputError`.

    Parameters
    ----------
    table
        Text or a workbook, with a row per sample, or with `task.events` per fMRI run.
    columns, task
        What the columns are for, and how runs become samples.
    regression
        Whether the target is a number to predict.
    fold_column
        The column that names each row's test fold.
    controls
        The control group, as CLASS or COLUMN=VALUE.
    separate_features
        Whether each pattern of `columns.features` is a modality of its own.
    trained
        What a saved model needs, if the table is its new cohort. Labels are then optional.

    Returns
    -------
    Study
    """
    request = Request(columns, task, regression, fold_column, controls, separate_features, trained)
    return build_study(read_sample_table(table, columns), request)


def control_class(study: Study, controls: str | None) -> int | None:
    """Find the control group among the classes.

    Parameters
    ----------
    study
        As it was read.
    controls
        CLASS, TARGET=CLASS or COLUMN=VALUE.

    Returns
    -------
    int or None
        An index into the classes. None if there are no controls, or another column gives them.
    """
    if controls is None or study.samples.controls is not None:
        return None
    name, _, value = controls.partition("=")
    spellings = [controls, value] if name_key(name) == name_key(study.target_name) else [controls]
    classes = study.samples.classes
    if (code := int(recode(spellings, classes).max())) < 0:
        code = int(recode(renamed(spellings, study.class_names), classes).max())
    if code < 0:
        raise InputError(
            f"--controls is {controls!r}, but must be COLUMN=VALUE for a column other than the target, or "
            f"one of the classes ({listing(study.samples.classes) or 'regression has none'})."
        )
    return code


def build_study(table: Table, request: Request, images: dict[str, PathPattern] | None = None) -> Study:
    """Choose, check and code the samples. Tables and lists both come here, so each check stands once.

    Parameters
    ----------
    table
        Typed columns.
    request
        What they are for.
    images
        Where each modality's files are, in place of the request's --image.

    Returns
    -------
    Study
    """
    log = ReadingLog(notes=list(table.notes))
    roles = assign_roles(table, request, images, log)
    early = list(log.problems)
    try:
        return _build(table, roles, request, log)
    except InputError as error:
        # A check that cannot go on raises its own problem alone.
        if early and early[0] not in str(error):
            raise_problems([*early, str(error)])
        raise


def _build(table: Table, roles: Roles, request: Request, log: ReadingLog) -> Study:
    table = _without_codes(table, roles, request)
    choice = choose_rows(table, *roles.conditions(of_events=False), log)
    study, chosen = _read_rows(table, choice.analysed, roles, request, log)
    sites = None if request.trained else site_column(chosen.table, roles, study.samples)
    study = replace(study, sites=None if sites is None else indicators(chosen.table, sites))
    left_out = [*study.left_out, *left_out_rows(table, roles, choice.reasons)]
    if roles.train_on:
        # If the events say what is trained on, any run may hold both kinds of sample.
        within_runs = roles.train_on.column in roles.event_columns
        cohort, rest = _read_others(table, choice.analysed if within_runs else choice.others, roles, study)
        log.notes += [f"Other rows: {note}" for note in cohort.notes if note not in study.notes]
        others = relate_others(chosen, rest, study.samples, cohort.samples, roles, sites, log)
        study = replace(study, others=others, other_modalities=cohort.modalities)
        # A run that serves only one of the two is not left out.
        used = {*chosen.table.lines, *rest.table.lines}
        by_row = {one["row"]: one for one in (*cohort.left_out, *left_out)}
        left_out = [one for row, one in by_row.items() if row not in used]
    return replace(
        study, left_out=tuple(sorted(left_out, key=lambda one: one["row"])), notes=tuple(log.notes)
    )


def _read_others(table: Table, rows: Ints, roles: Roles, training: Study) -> tuple[Study, Selection]:
    """The rows that are only predicted, read as a saved model's new cohort is."""
    samples = training.samples
    needs = ModelNeeds(
        samples.classes,
        {one.name: one.levels for one in samples.confounds},
        {},
        training.class_names,
        {one.name: one.levels for one in samples.ipw},
    )
    roles = replace(roles, only_predicts=True, folds=None, weights=None, controls=None)
    try:
        return _read_rows(table, rows, roles, replace(training.request, trained=needs), ReadingLog())
    except InputError as error:
        raise InputError(f"In the rows that {roles.train_on} leaves to predict: {error}") from None


def _read_rows(
    table: Table, rows: Ints, roles: Roles, request: Request, log: ReadingLog
) -> tuple[Study, Selection]:
    """The study of some rows, as if the table had no others."""
    chosen = (select_volumes if roles.events else select_rows)(table, rows, roles, request, log)
    table = chosen.table
    id_name, ids, participants = _identify(chosen, roles, log)
    target, classes = _target(chosen, request, log)
    samples = Samples(ids, target, classes, participants, confounds=_confounds(table, roles, request, log))
    samples = _with_design(samples, chosen, roles, request, log)
    features = covariates.read_features(table, roles.features, log)
    modalities = (*chosen.images, *features)
    if missing.NO_OTHERS not in request.columns.missing:
        _check_codes(chosen, roles, request, features, log)
    for modality in chosen.images if log.problems else ():
        present = [source for source in modality.sources if source.paths and Path(source.paths[0]).exists()]
        log.problems += header_problems(present)
    raise_problems(list(dict.fromkeys(log.problems)))
    if roles.measures_lesions:
        volumes = lesion_volume.measure_lesions(modalities[0], log)
        samples = replace(samples, confounds=(*samples.confounds, volumes))
    if chosen.images and any(source.volumes for source in chosen.images[0].sources):
        samples = replace(samples, origins=tuple(chosen.images[0].labels()))
    target_name = (request.columns.target or "") if chosen.target is None else table.header[chosen.target]
    study = Study(samples, modalities, chosen.left_out, tuple(log.notes), target_name, id_name, request)
    if not request.trained:
        control_class(study, request.controls)
    return study, chosen


def _without_codes(table: Table, roles: Roles, request: Request) -> Table:
    """The table with n/a for the codes of --missing. A participant or a file may be called 999."""
    declared = request.columns.missing
    if not request.trained:
        elsewhere = (request.columns.target or "", *(one.name for one in roles.event_columns.values()))
        missing.check_columns(table, declared, elsewhere)
    used = {roles.target, *roles.needed()} - {roles.participant, *roles.file_columns()}
    return missing.blank_codes(table, declared, [at for at in used if at is not None])


def _check_codes(
    chosen: Selection, roles: Roles, request: Request, features: Sequence[ModalitySource], log: ReadingLog
) -> None:
    """Stop at codes for missing values that were not declared. Classes that are named are real."""
    named = request.columns.classes or (request.trained and not request.regression)
    columns = (None if named else chosen.target, roles.weights, *roles.confounds, *roles.ipw)
    missing.check_codes(chosen.table, [at for at in dict.fromkeys(columns) if at is not None], log)
    for positions, modality in zip(roles.features.values(), features, strict=True):
        assert modality.values is not None
        missing.check_feature_codes(chosen.table, positions, modality.values, log)


def _identify(chosen: Selection, roles: Roles, log: ReadingLog) -> tuple[str, tuple[str, ...], Ints | None]:
    """The header for the ids, the ids, and the participants."""
    table = chosen.table
    if roles.participant is not None:
        # Copies, since a cell from each row would keep all the memory of a large table in use.
        ids = tuple(map("".join, table.cells[roles.participant]))
        return table.header[roles.participant], ids, grouping.participant_codes(ids)
    for modality in chosen.images:
        if pattern_columns(roles.images[modality.name]) and all(source.paths for source in modality.sources):
            paths = modality.scan_paths(bool(roles.events))
            return "image", tuple(grouping.file_ids(paths)), grouping.participants_in_names(paths, log)
    if chosen.images and (volumes := chosen.images[0].sources[0].volumes) and len(volumes) == len(table):
        return chosen.images[0].sources[0].unit, tuple(str(volume + 1) for volume in volumes), None
    if (names := freesurfer_column(table)) is not None:
        return table.header[names], table.cells[names], None
    return "row", tuple(map(str, table.lines)), None


def _target(chosen: Selection, request: Request, log: ReadingLog) -> tuple[Floats, tuple[str, ...]]:
    table, column, trained = chosen.table, chosen.target, request.trained
    classes = tuple(trained.classes) if trained else ()
    if column is None:
        return np.full(len(table), np.nan), classes
    if request.regression:
        return targets.read_numbers(table, column, log, training=not trained), ()
    classes = classes or targets.read_classes(table, column, request.columns.classes, log)
    return targets.class_indices(table, column, classes, log), classes


def _confounds(table: Table, roles: Roles, request: Request, log: ReadingLog) -> tuple[Covariate, ...]:
    if request.trained:
        # A measured lesion volume comes last, and has no column.
        return tuple(
            covariates.read_sites(table, at, log, name, levels)
            if at == roles.sites
            else covariates.read_trained_covariate(table, at, name, levels, log)
            for at, (name, levels) in zip(roles.confounds, request.trained.confounds.items(), strict=False)
        )
    return tuple(
        covariates.read_sites(table, at, log)
        if at == roles.sites
        else covariates.read_covariate(table, at, "Confound", at in roles.categorical, log)
        for at in roles.confounds
    )


def _balanced(table: Table, roles: Roles, request: Request, log: ReadingLog) -> tuple[Covariate, ...]:
    if request.trained:
        levels = request.trained.ipw
        return tuple(covariates.read_balanced(table, at, levels[table.header[at]], log) for at in roles.ipw)
    return tuple(
        covariates.read_covariate(table, at, "Balanced column", at in roles.categorical, log)
        for at in roles.ipw
    )


def _with_design(
    samples: Samples, chosen: Selection, roles: Roles, request: Request, log: ReadingLog
) -> Samples:
    """Add the groups, strata, folds, weights, controls and fMRI blocks."""
    table, runs, order, people = chosen.table, chosen.runs, chosen.order, samples.participants
    # A new cohort has no folds, so what is said about them does not apply.
    fold_log = ReadingLog() if request.trained else log
    # A new cohort has no kernel to show serial correlation, so the order of its labels decides.
    stacked = roles.participant is None and not all(map(pattern_columns, roles.images.values()))
    suggested = order.expected or (stacked and is_block_design(samples, order))
    series = order.certain or bool(request.trained and suggested)
    # Until the data show whether people have rows in several runs, the runs cannot be made the groups.
    by_run = not (series or request.trained) and roles.groups is None and roles.participant is None
    if roles.groups is None:
        units = None if by_run else runs, order.blocks if series else None
        groups = grouping.largest_unit(people, *units, fold_log)
    else:
        groups = grouping.read_groups(table, roles.groups, people, fold_log)
    strata = [encode(table.cells[at])[0] for at in roles.strata]
    folds, fold_names = (None, ()) if roles.folds is None else encode(table.cells[roles.folds])
    samples = replace(
        samples,
        groups=groups,
        strata=sorted_codes(*strata) if strata else None,
        folds=folds,
        fold_names=fold_names,
        weights=None if roles.weights is None else covariates.read_weights(table, roles.weights, log),
        controls=None if roles.controls is None else _controls(table, roles.controls, request, log),
        ipw=_balanced(table, roles, request, log),
    )
    if series:
        samples = with_blocks(samples, order)
    if series and not request.task.betas:
        log.notes.append(
            f"Neighbouring volumes of one label form {order.blocks.max() + 1} blocks, shuffled whole."
        )
    if request.trained and series:
        return samples
    if people is not None and grouping.repeats(people):
        runs, blocks = (combine(codes, people) for codes in (order.runs, order.blocks))
        return replace(samples, order=replace(order, runs=runs, blocks=blocks))
    free = [] if series else roles.free_columns(table, chosen.target)
    order = replace(order, folds_by_run=by_run and runs is not None and bool(runs.any()))
    return replace(samples, order=order, repeating=grouping.repeating_columns(table, free))


def _controls(table: Table, column: int, request: Request, log: ReadingLog) -> Bools:
    value = str(request.controls).partition("=")[2]
    members = recode(table.cells[column], [value]) == 0
    if not members.any():
        log.problems.append(
            f"--controls {request.controls} matches no row in use. "
            f"{table.header[column]!r} holds: {listing(encode(table.cells[column])[1])}."
        )
    return members
