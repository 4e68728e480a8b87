"""Which rows become samples, and in which files they are."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.groups import sorted_codes
from nipype_pronto.core.data.samples import RowOrder
from nipype_pronto.errors import InputError, collecting, raise_problems
from nipype_pronto.io.bids.timing import read_timing
from nipype_pronto.io.spaces import count_volumes
from nipype_pronto.io.spaces.connectome import may_be_series
from nipype_pronto.io.study.cells import MISSING_AMONG_NUMBERS, ReadingLog, Table, encode, listing, recode
from nipype_pronto.io.study.class_names import asked_names, check_asked_classes, renamed
from nipype_pronto.io.study.grouping import label_blocks, participant_codes, run_column, table_runs
from nipype_pronto.io.study.locate import Located, PathPattern, locate_volumes, pattern_columns
from nipype_pronto.io.study.roles import Request, Roles
from nipype_pronto.io.study.sources import ModalitySource, SampleFile
from nipype_pronto.settings import TaskSettings

USUAL_TR = 2.5
_SUMMARIES = frozenset({"total", "totals", "sum", "mean", "average", "median", "std", "stdev"})


@dataclass(frozen=True)
class Selection:
    """The samples, as a table with a row for each."""

    table: Table
    target: int | None
    """The target's column. Labels from events are appended as the last."""
    images: list[ModalitySource]
    left_out: tuple[dict[str, Any], ...]
    runs: Ints | None
    """(N,) codes, if a column or the events name runs."""
    order: RowOrder
    times: tuple[Floats, ...] = ()
    """With events, when the volumes of each file of a modality were taken."""


def select_rows(whole: Table, offered: Ints, roles: Roles, request: Request, log: ReadingLog) -> Selection:
    """Make a sample of each of the `offered` rows that is complete and of a chosen class."""
    table = whole.take(offered)
    if roles.target is not None:
        table = _with_class_names(table, roles.target, request, log)
    runs = table_runs(table, roles.participant, roles.target)
    run = None if runs is None or request.trained else run_column(table)
    target = None if request.trained else roles.target
    reasons = incomplete_rows(table, [at for at in (target, *roles.needed(), run) if at is not None], roles)
    if roles.participant is not None:
        ids = table.cells[roles.participant]
        reasons |= {row: "a summary row" for row, one in enumerate(ids) if one.casefold() in _SUMMARIES}
    if target is not None:
        labelled = ~table.missing(target)
        wanted = in_classes(table, target, request.columns.classes)
        for row in np.flatnonzero(labelled & ~wanted).tolist():
            reasons[row] = f"{table.header[target]} is not in --classes"
        if not request.regression:
            _check_classes_remain(table, target, np.flatnonzero(wanted), reasons)
    rows = remaining_rows(table, reasons, log)
    kept = table.take(rows)
    images = [
        ModalitySource(name, _sources(kept, pattern, offered[rows], len(whole), log))
        for name, pattern in roles.images.items()
    ]
    if request.task.connectome and not log.problems:
        images = _as_connectomes(images, request.task, log)
    runs = None if runs is None else sorted_codes(runs[rows])
    order = _row_order(kept, roles, offered[rows], runs, images)
    left_out = left_out_rows(whole, roles, {int(offered[row]): why for row, why in reasons.items()})
    return Selection(kept, roles.target, images, left_out, runs, order)


def _as_connectomes(
    images: list[ModalitySource], task: TaskSettings, log: ReadingLog
) -> list[ModalitySource]:
    """Mark the modalities that can hold parcel time series. Images beside them are read as ever."""
    series = [one.name for one in images if may_be_series(one.sources[0].paths[0])]
    if not series:
        raise InputError(
            "--connectome needs a file of parcel time series in each row: text, .npy, .mat or .ptseries.nii. "
            "Extract them first, as with nilearn's NiftiLabelsMasker or XCP-D."
        )
    kind = "partial correlations" if task.connectome == "partial" else "correlations"
    log.notes.append(
        f"The time series of {listing(series)} are read as the Fisher z of their parcels' {kind}."
    )

    def marked(source: SampleFile) -> SampleFile:
        return replace(source, connectome=task.connectome, time_axis=task.time_axis)

    return [
        replace(one, sources=tuple(map(marked, one.sources))) if one.name in series else one for one in images
    ]


def _row_order(
    kept: Table, roles: Roles, rows: Ints, runs: Ints | None, images: list[ModalitySource]
) -> RowOrder:
    """The runs and blocks that the rows form if they prove to be consecutive fMRI volumes."""
    stacks = [one.sources[0] for one in images if not pattern_columns(roles.images[one.name])]
    expected, tr = bool(stacks) and runs is not None, USUAL_TR
    for path in stacks[0].paths[:1] if stacks else ():
        with suppress(InputError):
            timing = read_timing(path, None)
            tr = tr if (timing.tr, timing.origin) == (1, "the header") else timing.tr
    if runs is None:
        runs = participant_codes(
            [""] * len(kept) if roles.participant is None else kept.cells[roles.participant]
        )
    labels = [""] * len(kept) if roles.target is None else kept.cells[roles.target]
    return RowOrder(runs, rows, label_blocks(runs, (np.diff(rows) - 1) * tr, labels), expected)


def incomplete_rows(table: Table, columns: Sequence[int], roles: Roles) -> dict[int, str]:
    """The reason to leave out each row that lacks a value in these columns."""
    paths = {pattern[0] for pattern in roles.images.values() if len(pattern) == 1}
    gaps: dict[int, list[str]] = {}
    for column in dict.fromkeys(columns):
        missing = table.missing(column)
        if column in paths:
            missing |= [cell.casefold() in MISSING_AMONG_NUMBERS for cell in table.cells[column]]
        for row in np.flatnonzero(missing).tolist():
            gaps.setdefault(row, []).append(table.header[column])
    return {row: f"no value for {listing(names, 3)}" for row, names in gaps.items()}


def in_classes(table: Table, target: int, asked: Sequence[str]) -> Bools:
    """Which rows have a label that is among --classes, if that is given. Codes have their names by now."""
    labelled, labels = ~table.missing(target), table.cells[target]
    return labelled & (recode(labels, asked_names(asked, labels)) >= 0) if asked else labelled


def check_classes(labels: Sequence[str], column: str, request: Request, log: ReadingLog) -> None:
    """Refuse --classes that do not suit these labels, with all the problems so far."""
    asked = () if request.trained else request.columns.classes
    if asked and (problems := check_asked_classes(asked, labels, column)):
        raise_problems([*log.problems, *problems])


def _with_class_names(table: Table, target: int, request: Request, log: ReadingLog) -> Table:
    """The table with names in place of the target's codes."""
    labels = [
        "" if gap else cell for cell, gap in zip(table.cells[target], table.missing(target), strict=True)
    ]
    check_classes(list(filter(None, labels)), table.header[target], request, log)
    if not (names := request.class_names(labels)):
        return table
    cells = (*table.cells[:target], tuple(renamed(labels, names)), *table.cells[target + 1 :])
    return replace(table, cells=cells, values={at: one for at, one in table.values.items() if at != target})


def _commonest(reasons: Sequence[str]) -> str:
    return listing((f"{reason} ({count})" for reason, count in Counter(reasons).most_common()), 3)


def _check_classes_remain(table: Table, target: int, rows: Ints, reasons: dict[int, str]) -> None:
    codes, levels = encode([table.cells[target][row] for row in rows])
    remaining = {code for code, row in zip(codes.tolist(), rows.tolist(), strict=True) if row not in reasons}
    raise_problems(
        f"{table.name}: every row of class {levels[code]!r} is left out: "
        f"{_commonest([reasons[row] for row in rows[codes == code]])}. "
        "Fill in the values, do without those columns, or choose other --classes."
        for code in sorted(set(range(len(levels))) - remaining)[:100]
        if remaining and len(levels) <= len(rows) / 2
    )


def remaining_rows(table: Table, reasons: dict[int, str], log: ReadingLog) -> Ints:
    why = _commonest(list(reasons.values()))
    if len(reasons) == len(table):
        raise InputError(
            f"{table.name}: every row is left out: {why}. Fill in the values, or use other columns."
        )
    if reasons:
        log.notes.append(f"{len(reasons)} of {len(table)} rows are left out: {why}.")
    return np.array([row for row in range(len(table)) if row not in reasons])


def left_out_rows(table: Table, roles: Roles, reasons: dict[int, str]) -> tuple[dict[str, Any], ...]:
    """The rows that are left out, each named by its participant, file, volume or line."""
    columns = (roles.participant, *pattern_columns(*roles.images.values()))
    numbers = range(1, len(table) + 1) if roles.images else table.lines
    ids = next((table.cells[at] for at in columns if at is not None), numbers)
    return tuple(
        {"row": table.lines[row], "id": str(ids[row]), "reason": reasons[row]} for row in sorted(reasons)
    )


def _sources(
    kept: Table, pattern: PathPattern, rows: Ints, n_rows: int, log: ReadingLog
) -> tuple[SampleFile, ...]:
    """A file for each sample, or one whose volumes follow all `n_rows` rows of the table."""
    located = locate_volumes(kept, pattern, log)
    if pattern_columns(pattern):
        return _row_files(located)
    files, _, variable = located[0]  # SPM's file picker names a 4-D file by its first volume.
    volumes = tuple(rows.tolist()) if n_rows > 1 else None
    source = SampleFile(files, tuple(range(len(rows))), volumes, variable=variable)
    for path in source.addresses:
        with collecting(log.problems):
            if (count := count_volumes(path, n_rows)) != n_rows:
                raise InputError(
                    f"{path} has {count} volumes, but {kept.name} has {n_rows} rows. "
                    "Give one row per volume, with n/a as the label of those to leave out."
                )
    return (source,)


def _row_files(located: Sequence[Located]) -> tuple[SampleFile, ...]:
    """A file for each row. Rows that name ascending volumes of one file share one pass over it."""
    sources: list[SampleFile] = []
    for row, (paths, volume, variable) in enumerate(located):
        last = sources[-1] if sources and sources[-1].paths == paths else None
        if last and last.volumes and volume is not None and last.volumes[-1] < volume:
            sources[-1] = replace(last, rows=(*last.rows, row), volumes=(*last.volumes, volume))
        else:
            sources.append(
                SampleFile(paths, (row,), None if volume is None else (volume,), variable=variable)
            )
    for index, source in enumerate(sources):
        with suppress(InputError):  # The check of all the headers reports it.
            if source.volumes == (0,) and count_volumes(source.paths[0]) == 1:
                sources[index] = replace(source, volumes=None)
    return tuple(sources)
