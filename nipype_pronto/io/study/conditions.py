"""Conditions such as `sex=f`, with which --where and --train-on choose rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Bools, Ints
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.study.cells import ReadingLog, Table, encode, listing, recode

ROWS_MEET, NOT_CHOSEN = "rows meet", "not chosen by --where"
"""In the note on --where, and as a row's reason for being left out. A group drops its members'."""


@dataclass(frozen=True)
class Condition:
    """COLUMN=VALUE, or COLUMN!=VALUE if it is `negated`."""

    option: str
    text: str
    column: int
    value: str
    negated: bool

    def __str__(self) -> str:
        return f"{self.option} {self.text}"

    def has_value(self, table: Table) -> Bools:
        """Which rows hold the value. Values are compared as class labels are."""
        return recode(table.cells[self.column], [self.value]) == 0

    def met(self, table: Table) -> Bools:
        """Which rows meet it. A row with a missing value meets no condition."""
        return (self.has_value(table) != self.negated) & ~table.missing(self.column)


@dataclass(frozen=True)
class RowChoice:
    """The positions of the rows that are analysed, and of those that are only predicted."""

    analysed: Ints
    others: Ints
    reasons: dict[int, str]
    """Why each of the remaining rows is left out."""


def parse_conditions(
    option: str, texts: Sequence[str], find: Callable[[str, str], int | None], log: ReadingLog
) -> list[Condition]:
    """The conditions that an option gives. Those that are malformed become problems.

    `find` takes a column's name and the option, and gives its position or reports that there is none.
    """
    conditions = []
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        bare = name.removesuffix("!").strip()
        if not (bare and value) or bare.endswith(("<", ">")):
            log.problems.append(
                f"{option} is {text!r}, but must be COLUMN=VALUE or COLUMN!=VALUE, such as sex=f. "
                "For a range, add a column that says which rows are in it."
            )
        elif (column := find(bare, option)) is not None:
            conditions.append(Condition(option, text, column, value, name.endswith("!")))
    return conditions


def meeting_all(table: Table, where: Sequence[Condition]) -> Bools:
    """Which rows meet every condition. Of several values for one column, a row needs only one."""
    kept = np.ones(len(table), bool)
    for one in where:
        alternatives = [other for other in where if other.column == one.column and not other.negated]
        kept &= one.met(table) if one.negated else np.any([other.met(table) for other in alternatives], 0)
    return kept


def unmatched(table: Table, conditions: Iterable[Condition | None], unit: str = "row") -> list[str]:
    """A message for each condition whose value is in no row."""
    return [
        f"{one} matches no {unit}. {table.header[one.column]!r} holds: "
        f"{listing(filter(None, encode(table.cells[one.column])[1]), 12)}."
        for one in filter(None, conditions)
        if not one.has_value(table).any()
    ]


def choose_rows(
    table: Table, where: Sequence[Condition], train_on: Condition | None, log: ReadingLog
) -> RowChoice:
    """Apply --where, and then --train-on.

    Raises
    ------
    InputError
        If a value is in no row, or no row is left to analyse or to predict.
    """
    raise_problems(unmatched(table, (*where, train_on)))
    kept, asked = meeting_all(table, where), "--where " + " ".join(one.text for one in where)
    if not kept.any():
        raise InputError(f"No row of {table.name} meets all of {asked}.")
    if where:
        log.notes.append(f"{kept.sum()} of {len(table)} {ROWS_MEET} {asked}.")
    reasons = dict.fromkeys(np.flatnonzero(~kept).tolist(), NOT_CHOSEN)
    if train_on is None:
        return RowChoice(np.flatnonzero(kept), np.empty(0, np.intp), reasons)

    met, unknown = train_on.met(table), kept & table.missing(train_on.column)
    reasons |= dict.fromkeys(
        np.flatnonzero(unknown).tolist(), f"no value for {table.header[train_on.column]}"
    )
    analysed, others = np.flatnonzero(kept & met), np.flatnonzero(kept & ~met & ~unknown)
    among = f" that meets {asked}" * bool(where)
    if not len(analysed):
        raise InputError(f"{train_on} chooses no row{among}, so there is nothing to train on.")
    if not len(others):
        raise InputError(f"{train_on} chooses every row{among}, so none is left to predict. Leave it out.")
    return RowChoice(analysed, others, reasons)
