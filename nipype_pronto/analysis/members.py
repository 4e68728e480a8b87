"""The members of a group analysis: the values of a column, each of which is analysed on its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nipype_pronto.analysis.independence import groups_in_several
from nipype_pronto.analysis.sizing import Size
from nipype_pronto.analysis.study import check_study
from nipype_pronto.core.arrays import Ints
from nipype_pronto.errors import InputError, listed, raise_problems
from nipype_pronto.io.results.maps import entities
from nipype_pronto.io.study.cells import ReadingLog, encode, label_key, name_key
from nipype_pronto.io.study.conditions import choose_rows, parse_conditions
from nipype_pronto.io.study.grouping import PARTICIPANT_COLUMNS
from nipype_pronto.io.study.joining import read_sample_table
from nipype_pronto.io.study.reading import Study
from nipype_pronto.settings import TableSettings, pick

MOST_MEMBERS = 1_000


@dataclass(frozen=True)
class Members:
    """The values of `column` that are analysed."""

    column: str
    names: tuple[str, ...]
    where: tuple[str, ...] = ()
    """The conditions on other columns, which apply to every member."""
    notes: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    """The values that the table has and --where leaves out."""
    shared_groups: tuple[str, ...] = ()
    """The values of --groups that several members have."""

    def __post_init__(self) -> None:
        if not 2 <= len(set(self.names)) == len(self.names) <= MOST_MEMBERS:
            raise InputError(
                f"--by {self.column} gives {len(self.names):,} value(s): {listed(self.names, 5)}. "
                f"A group takes from 2 to {MOST_MEMBERS:,} different ones. For one, use --where."
            )

    def conditions(self, name: str) -> list[str]:
        """The `where` that chooses a member's rows."""
        return [*self.where, f"{self.column}={name}"]


def member_labels(names: Sequence[str]) -> list[str]:
    """The names of the members' folders: their own names, unless a file system could not keep them apart."""
    plain = all(re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", name, re.ASCII) for name in names)
    if plain and len({name.lower() for name in names}) == len(names):
        return list(names)
    return [label for _, label in entities(names, "member")]


def list_members(by: str, options: Mapping[str, Any]) -> Members:
    """The values of a column of `options["table"]`, in the rows that `where` keeps."""
    settings, log = pick(TableSettings, options), ReadingLog()
    table = read_sample_table(options["table"], settings)
    if (column := table.find(by)) is None:
        raise InputError(table.lacks(by, "--by"))
    if name_key(by) == name_key(settings.target or ""):
        raise InputError(f"--by and --target are both {by!r}, so each analysis would have one label.")
    # Conditions on other columns are about events, or are mistakes that each member's reading reports.
    conditions = parse_conditions("--where", settings.where, lambda name, _: table.find(name), log)
    raise_problems(log.problems)
    rows, unknown = choose_rows(table, conditions, None, log).analysed, table.missing(column)
    if lines := [str(table.lines[row]) for row in rows if unknown[row]]:
        log.notes.append(f"Rows with no {table.header[column]} were left out: {listed(lines)}.")
    cells, rows = np.array(table.cells[column], object), rows[~unknown[rows]]
    codes, names = encode(cells[rows].tolist())
    if column == table.find(*PARTICIPANT_COLUMNS):
        _check_told_apart(cells[rows].tolist(), codes, by)
    chosen = set(map(label_key, names))
    excluded = tuple(name for name in encode(cells[~unknown].tolist())[1] if label_key(name) not in chosen)
    shared = tuple(groups_in_several(table, column, rows.tolist(), settings.groups))
    # Several values for one column are alternatives, so these would let in other members' rows.
    settled = {one.text for one in conditions if one.column == column}
    where = tuple(text for text in settings.where if text not in settled)
    return Members(table.header[column], names, where, tuple(log.notes), excluded, shared)


def _check_told_apart(ids: Sequence[str], codes: Ints, by: str) -> None:
    """Conditions compare numbers by value, so they would take `1.1` and `1.10` for one person."""
    spellings: dict[int, set[str]] = {}
    for code, name in zip(codes.tolist(), ids, strict=True):
        spellings.setdefault(code, set()).add(name.casefold())
    raise_problems(
        f"--by {by} cannot tell {listed(sorted(own))} apart, as they are one number. If they are one person, "
        "write them alike. If not, put a letter before each id."
        for own in spellings.values()
        if len(own) > 1
    )


def check_members(members: Members, options: dict[str, Any]) -> tuple[list[Study], Size]:
    """Each member's study, and the size of the largest. All the members' problems are listed at once."""
    studies, sizes, failed = [], [], dict[str, list[str]]()
    for name in members.names:
        try:
            study, size = check_study(options | {"where": members.conditions(name)})
        except InputError as error:
            failed.setdefault(str(error), []).append(name)
        else:
            studies.append(study)
            sizes.append(size)
    problems = [f"{members.column} {listed(names, 5)}: {message}" for message, names in failed.items()]
    if problems and studies:
        problems[-1] += f"\nTo go on without one, add --where {members.column}!=VALUE."
    raise_problems(problems)
    check_same_classes(members.names, studies)
    largest = {key: max(getattr(one, key) for one in sizes) for key in vars(sizes[0])}
    return studies, replace(sizes[0], **largest | {"factored": all(one.factored for one in sizes)})


def check_same_classes(names: Sequence[str], studies: Sequence[Study]) -> None:
    """Refuse members whose scores have different chance levels, or whose maps have opposite signs."""
    classes = studies[0].samples.classes
    raise_problems(
        f"{name} has the classes {listed(study.samples.classes) or 'of a regression'}, but {names[0]} has "
        f"{listed(classes) or 'none'}. Choose shared ones with --classes, or leave it out with --where."
        for name, study in zip(names, studies, strict=True)
        if [one.casefold() for one in study.samples.classes] != [one.casefold() for one in classes]
    )
