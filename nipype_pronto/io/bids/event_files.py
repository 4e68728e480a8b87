"""One BIDS events file: when each event happened, its label, and the other columns in use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.groups import combine
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.bids.timing import Timing
from nipype_pronto.io.study.cells import NUMBER, Table, encode, listing
from nipype_pronto.io.study.class_names import renamed
from nipype_pronto.io.study.missing import blank_codes
from nipype_pronto.io.study.roles import EventColumn, Request
from nipype_pronto.io.study.tables import read_table


@dataclass(frozen=True)
class Events:
    """The E events of a run."""

    onsets: Floats
    durations: Floats
    """(E,) in seconds, like the onsets."""
    labels: list[str]
    """Empty for an event that has none."""
    codes: list[str]
    """The labels as the file spells them, before --classes names any."""
    cells: tuple[list[str], ...]
    """Their values in each column that --where, --train-on or --folds names, empty where missing."""
    n_untimed: int
    """How many more the file lists with an onset of n/a."""

    @property
    def conditions(self) -> Ints:
        """(E,) a code for each combination of a label and those values."""
        return combine(*(encode(column)[0] for column in (self.labels, *self.cells)))


def read_events(path: str, timing: Timing, columns: Sequence[EventColumn], request: Request) -> Events:
    """Read and check the events of a run.

    Parameters
    ----------
    path
        The events file.
    timing
        The run's volumes, among which the events must lie.
    columns
        Those that are wanted beside the target.
    request
        How the study is read.

    Returns
    -------
    Events
    """
    table = read_table(path, ["onset"])
    if len(table.header) == 3 and all(map(NUMBER.fullmatch, table.header)):
        raise InputError(
            f"{path} has three columns and no header, as FSL's timing files do. Put all of a run's events in "
            "one table with the columns onset, duration and trial_type."
        )
    raise_problems(
        table.lacks(one.name, f"{one.option}, nor has the table of runs")
        for one in columns
        if table.find(one.name) is None
    )
    # BIDS allows an unknown onset, as of a response that never came.
    timed = np.flatnonzero(~table.missing(table.column("onset")))
    if not len(timed):
        raise InputError(f"{path} gives no event an onset. Fill them in, or leave the run out.")
    n_untimed, table = len(table) - len(timed), table.take(timed)
    cells = tuple(_values(table, table.column(one.name), request) for one in columns)
    codes = _labels(table, request)
    return Events(*_times(table, timing), renamed(codes, request.class_names(codes)), codes, cells, n_untimed)


def _values(table: Table, column: int, request: Request) -> list[str]:
    table = blank_codes(table, request.columns.missing, [column])
    return ["" if gap else cell for cell, gap in zip(table.cells[column], table.missing(column), strict=True)]


def _labels(table: Table, request: Request) -> list[str]:
    target = request.columns.target or ""
    if (column := table.find(target)) is None:
        if not request.trained:
            raise InputError(table.lacks(target, "--target, which with --events is a column of the events"))
        return [""] * len(table)
    if not request.regression:
        return _values(table, column, request)
    problems: list[str] = []
    values = blank_codes(table, request.columns.missing, [column]).checked_numbers(column, problems)
    raise_problems(problems)
    # In a form that reads the same whichever decimal mark the table of runs has.
    return ["" if np.isnan(value) else f"{value:.17e}" for value in values]


def _times(events: Table, timing: Timing) -> tuple[Floats, Floats]:
    """Onsets and durations in seconds. A duration of n/a is an instant."""
    problems: list[str] = []
    onsets, durations = (events.checked_numbers(events.column(n), problems) for n in ("onset", "duration"))
    seconds = timing.seconds
    faults = {
        "the duration is negative. Correct it.": durations < 0,
        f"the event lies outside the run, which lasts {seconds:g} s ({timing.n_volumes} volumes of "
        f"{timing.tr:g} s). Check the TR and that times are in seconds; if the run was cut short, delete "
        "the row.": (np.abs(onsets) > seconds + timing.tr) | (durations > 2 * seconds),
    }
    problems += [
        f"{events.name}, row {listing(events.take(np.flatnonzero(rows)).lines)}: {fault}"
        for fault, rows in faults.items()
        if rows.any()
    ]
    raise_problems(problems)
    return onsets, np.nan_to_num(durations)
