"""Which volumes or betas of fMRI runs become samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.groups import sorted_codes
from nipype_pronto.core.data.samples import RowOrder
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.bids.events import Run, overlapping_labels, read_runs
from nipype_pronto.io.study.beta_blocks import beta_blocks
from nipype_pronto.io.study.cells import ReadingLog, Table, encode, listing, recode
from nipype_pronto.io.study.class_names import asked_names
from nipype_pronto.io.study.conditions import meeting_all, unmatched
from nipype_pronto.io.study.grouping import SHORTEST_REST, label_blocks
from nipype_pronto.io.study.locate import Paths, locate
from nipype_pronto.io.study.roles import Request, Roles
from nipype_pronto.io.study.selection import (
    Selection,
    check_classes,
    in_classes,
    incomplete_rows,
    left_out_rows,
    remaining_rows,
)
from nipype_pronto.io.study.sources import ModalitySource, SampleFile


def select_volumes(whole: Table, offered: Ints, roles: Roles, request: Request, log: ReadingLog) -> Selection:
    """Make a sample of each volume or beta of a chosen condition, in the complete `offered` runs.

    The files of no other run are opened.
    """
    table = whole.take(offered)
    reasons = incomplete_rows(table, roles.needed(), roles)
    rows = remaining_rows(table, reasons, log)
    kept, unit = table.take(rows), "beta" if request.task.betas else "volume"
    files = [locate(kept, pattern, log) for pattern in roles.images.values()]
    runs = read_runs(kept, files, roles, request, log)
    events = _events_table(kept, runs, roles, request)
    _check_values(events, roles, len(offered) == len(whole), log)

    firsts = np.cumsum([0, *(len(run.events.labels) for run in runs)])
    run_of = np.repeat(np.arange(len(runs)), [len(run.volumes) for run in runs])
    candidates = events.take(firsts[run_of] + np.concatenate([run.event_of for run in runs]))
    volumes, target = np.concatenate([run.volumes for run in runs]), len(events.header) - 1
    codes = [code for run in runs for code in run.events.codes if code]
    check_classes(codes, events.header[target], request, log)
    if not (request.trained or request.regression):
        _check_overlap(events, candidates, runs, request, log)
    wanted = _wanted(candidates, roles, request, unit, log)
    censored = wanted & np.concatenate([run.censored for run in runs])
    _note_censored(censored, wanted, bool(request.task.betas), log)
    labels, usable = np.array(candidates.cells[target]), wanted & ~censored
    if request.task.betas:
        blocks = beta_blocks(runs, run_of[usable], volumes[usable], labels[usable].tolist(), request, log)
        positions = np.concatenate(
            [run.timing.times.searchsorted(run.events.onsets[run.event_of]) for run in runs]
        )
    else:
        # Blocks are formed before censoring, so that it splits none.
        blocks, positions = _volume_blocks(runs, run_of, labels, wanted, request)[usable], volumes
    run_of, volumes, positions = run_of[usable], volumes[usable], positions[usable]
    samples = candidates.take(np.flatnonzero(usable))
    if not request.trained:
        _check_classes_remain(events, samples, request, unit)
    if roles.folds is not None and roles.folds in roles.event_columns:
        _check_folds(samples, roles.folds, runs, run_of, volumes, log)

    held = {run: np.flatnonzero(run_of == run) for run in np.unique(run_of).tolist()}
    reasons |= {
        int(row): "no volume of a chosen condition" for run, row in enumerate(rows) if run not in held
    }
    images = [
        ModalitySource(
            modality,
            tuple(
                _run_file(paths[run], at, volumes[at], runs[run], request.task.zscore)
                for run, at in held.items()
            ),
        )
        for modality, paths in zip(roles.images, files, strict=True)
    ]
    log.notes.append(f"{len(volumes)} {unit}s from {len(held)} runs are used.")
    left_out = left_out_rows(whole, roles, {int(offered[row]): why for row, why in reasons.items()})
    order = RowOrder(sorted_codes(run_of), positions, sorted_codes(blocks), expected=True, certain=True)
    times = tuple(runs[run].timing.times for run in held)
    return Selection(samples, target, images, left_out, order.runs, order, times)


def _events_table(table: Table, runs: Sequence[Run], roles: Roles, request: Request) -> Table:
    """A row for each event: that of its run, then the events' columns in use, and last its label."""
    rows = table.take(np.repeat(np.arange(len(runs)), [len(run.events.labels) for run in runs]))
    names = (*(one.name for one in roles.event_columns.values()), request.columns.target or "")
    by_column = zip(*((*run.events.cells, run.events.labels) for run in runs), strict=True)
    cells = tuple(tuple(cell for of_run in column for cell in of_run) for column in by_column)
    return replace(rows, header=rows.header + names, cells=rows.cells + cells, values=dict(rows.values))


def _check_values(events: Table, roles: Roles, all_runs: bool, log: ReadingLog) -> None:
    """Refuse a value that no event has. One of --where may be in runs that were not opened."""
    where, train_on = roles.conditions(of_events=True)
    raise_problems(unmatched(events, [train_on, *(where if all_runs else ())], "event"))
    log.notes += unmatched(events, where, "event of the chosen runs")


def _check_overlap(
    events: Table, candidates: Table, runs: Sequence[Run], request: Request, log: ReadingLog
) -> None:
    """Say why a class that the events list has no volume. It is an error if the analysis needs the class."""
    asked, target = request.columns.classes, len(events.header) - 1
    listed = encode(events.take(np.flatnonzero(in_classes(events, target, asked))).cells[target])[1]
    lost = [name for name, at in zip(listed, recode(listed, candidates.cells[target]), strict=True) if at < 0]
    messages = [
        f"Every volume of {name!r} is dropped, because {listing(map(repr, rivals))} claims it too. To ignore "
        "events that overlap the trials, give n/a as their label or name it in --missing; or use --betas."
        if (rivals := overlapping_labels(runs, name, request.task.hrf_delay))
        else f"No volume was taken during the events of {name!r}, once delayed. Check --hrf-delay."
        for name in lost
    ]
    if asked or len(listed) - len(lost) < 2:
        raise_problems(messages)
    log.notes += messages


def _check_classes_remain(events: Table, samples: Table, request: Request, unit: str) -> None:
    names = asked_names(request.columns.classes, events.cells[-1])
    raise_problems(
        f"--classes names {name!r}, but none of its {unit}s is left to train on. Check --where, --train-on "
        "and --run-confounds, or leave the class out."
        for name, at in zip(names, recode(names, samples.cells[-1]), strict=True)
        if at < 0
    )


def _wanted(candidates: Table, roles: Roles, request: Request, unit: str, log: ReadingLog) -> Bools:
    """Which volumes or betas have a chosen class, and the chosen values in the events' other columns."""
    target = len(candidates.header) - 1
    wanted = np.ones(len(candidates), bool)
    if not request.trained:
        wanted = in_classes(candidates, target, request.columns.classes)
    if not wanted.any():
        raise InputError(f"No event has a value for {request.columns.target!r}. Check --target.")

    where, train_on = roles.conditions(of_events=True)
    if where:
        offered, asked = wanted.sum(), "--where " + " ".join(one.text for one in where)
        if not (wanted := wanted & meeting_all(candidates, where)).any():
            raise InputError(f"No {unit} of the classes in use meets all of {asked}. Check the events.")
        log.notes.append(f"{wanted.sum()} of {offered} {unit}s meet {asked}.")
    for column in dict.fromkeys((train_on.column if train_on else None, roles.folds)):
        if column in roles.event_columns and (unknown := wanted & candidates.missing(column)).any():
            name, wanted = candidates.header[column], wanted & ~unknown
            if not wanted.any():
                raise InputError(f"No event in use has a value for {name!r}. Fill it in, or name another.")
            log.notes.append(f"{unknown.sum()} {unit}s are left out, as their events have no {name!r}.")
    if train_on and not (wanted := wanted & (train_on.met(candidates) != roles.only_predicts)).any():
        raise InputError(
            f"{train_on} chooses every {unit} in use, so none is left to predict. Leave it out."
            if roles.only_predicts
            else f"{train_on} chooses no {unit} in use, so there is nothing to train on."
        )
    return wanted


def _volume_blocks(
    runs: Sequence[Run], run_of: Ints, labels: np.ndarray, wanted: Bools, request: Request
) -> Ints:
    """A code for the block of each wanted volume. As in training, one that is not scored ends no block."""
    starts: Floats = np.concatenate([run.timing.times[run.volumes] for run in runs])
    ends = starts + np.array([run.timing.tr for run in runs])[run_of]
    scored = labels != ""
    if request.trained and request.trained.classes:
        scored = recode(labels.tolist(), request.trained.classes) >= 0
    blocks = np.full(len(labels), -1)
    for rows in (wanted & scored, wanted & ~scored):
        if rows.any():
            gaps = starts[rows][1:] - ends[rows][:-1]
            blocks[rows] = blocks.max() + 1 + label_blocks(run_of[rows], gaps, labels[rows].tolist())
    return blocks


def _check_folds(
    samples: Table, column: int, runs: Sequence[Run], run_of: Ints, volumes: Ints, log: ReadingLog
) -> None:
    """Refuse folds from the events that split a run, unless it is the only one and rests part them."""
    name, cells = samples.header[column], samples.cells[column]
    changes = np.flatnonzero((np.diff(run_of) == 0) & (np.diff(encode(cells)[0]) != 0))
    cause = "The samples of one run depend on each other. Give each run one value"
    if not np.ptp(run_of):
        timing = runs[run_of[0]].timing
        changes = changes[np.diff(timing.times[volumes])[changes] - timing.tr < SHORTEST_REST - 1e-3]
        cause = f"Neighbouring volumes are correlated. Part the folds by {SHORTEST_REST:g} s with no sample"
    log.problems += [
        f"{samples.where(row)}: --folds {name} puts events of this run into folds "
        f"{listing(map(repr, cells[row : row + 2]))}, so the test data would leak into training. {cause}, or "
        f"leave --folds out. To train on one value and test on the others, use --train-on {name}=VALUE."
        for row in changes[:1]
    ]


def _run_file(paths: Paths, rows: Ints, volumes: Ints, run: Run, zscore: bool) -> SampleFile:
    weights = run.betas.weights if run.betas else None
    return SampleFile(paths, tuple(rows.tolist()), tuple(volumes.tolist()), run.nuisance, zscore, weights)


def _note_censored(censored: Bools, wanted: Bools, betas: bool, log: ReadingLog) -> None:
    cause = (
        "their events coincide with others, with flagged volumes or with the end of the run"
        if betas
        else "a regressor such as motion_outlier removes all of their signal"
    )
    if censored.sum() == wanted.sum():
        raise InputError(
            f"No beta can be estimated, as {cause}. Check the events and --run-confounds."
            if betas
            else "--run-confounds flags every volume of the chosen conditions. Choose fewer."
        )
    if censored.any():
        log.notes.append(f"{censored.sum()} {'betas' if betas else 'volumes'} are dropped because {cause}.")
