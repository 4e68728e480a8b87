"""The sample table, with the tables of --join joined to it by participant."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import isfile
from pathlib import Path

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.study.cells import Origin, Table, label_key, listing, name_key
from nipype_pronto.io.study.grouping import PARTICIPANT_COLUMNS, RUN_COLUMNS, SESSION_COLUMNS, file_ids
from nipype_pronto.io.study.scan_names import ScanName, freesurfer_column, parse_scan_name, with_participants
from nipype_pronto.io.study.sources import split_frame, split_variable
from nipype_pronto.io.study.tables import read_table
from nipype_pronto.settings import TableSettings

VISIT_COLUMNS = {
    "ses": (*SESSION_COLUMNS, "visit", "visit_id", "viscode", "timepoint", "eventname"),
    "run": RUN_COLUMNS,
}
"""The columns that tell a participant's rows apart, by the BIDS entity that does so in a name."""
ROUNDING = 1e-5
"""FreeSurfer's tables give one measure, such as eTIV, to different numbers of digits."""
UNMATCHED = -1


def read_sample_table(path: str | Path, columns: TableSettings) -> Table:
    """Read the table of samples, and join the tables of `columns.join` to it. No other file is opened.

    Parameters
    ----------
    path
        The table.
    columns
        Its settings. The names in them help to find the header.

    Returns
    -------
    Table
        Every row of the table, with empty cells where a joined table has no match. A participant's only row
        is repeated for each of their visits in a joined table. Its `notes` say who is unmatched.
    """
    names = filter(
        None, (columns.target, *columns.image, *columns.features, "image", "events", "participant_id")
    )
    expected = (*names, *(PARTICIPANT_COLUMNS if columns.join else ()))
    table = read_table(path, expected)
    if columns.join:
        table = _join(table, [read_table(one, (*expected, *columns.confounds)) for one in columns.join])
    return with_participants(table)


def _join(table: Table, others: Sequence[Table]) -> Table:
    tables, scans = (table, *others), _scans(table)
    # For each table so far, the row of it that each row of the result takes.
    taken = np.arange(len(table))[None]
    notes = [note for one in tables for note in one.notes]
    for other in others:
        own, matches, scans = _match(scans, table.take(taken[0]), other, notes)
        taken = np.vstack([taken[:, own], matches])
    return _side_by_side(tables, taken, notes)


def _id_column(table: Table) -> int:
    """A first column under another name must be words, as row numbers would join the tables by order."""
    for column in (table.find(*PARTICIPANT_COLUMNS), freesurfer_column(table)):
        if column is not None:
            return column
    if table.numeric_share(0) < 0.5 and len(set(table.cells[0])) > len(table) / 2:
        return 0
    raise InputError(
        f"{table.name} has no column of participants to join by. Its columns are: "
        f"{listing(filter(None, table.header), 12)}. Rename that of the ids to participant_id."
    )


def _scans(table: Table) -> list[ScanName]:
    """Each row's participant and visit, in forms that compare: `Sub-01` is `01`, and `ses-02` is `2`."""
    ids, scans = _id_column(table), []
    visits = {key: at for key, names in VISIT_COLUMNS.items() if (at := table.find(*names)) is not None}
    gaps = {at: table.missing(at) for at in (ids, *visits.values())}
    for row, name in enumerate(table.cells[ids]):
        name = re.sub(r"^(\d+)\.0$", r"\1", name)  # pandas writes ids so once a column has had a gap.
        scan = parse_scan_name("" if gaps[ids][row] else name.casefold())
        visit = scan.visit | {key: table.cells[at][row] for key, at in visits.items() if not gaps[at][row]}
        visit = {key: value.casefold().removeprefix(f"{key}-").lstrip("0") for key, value in visit.items()}
        scans.append(ScanName(scan.participant.removeprefix("sub-"), visit))
    return scans


def _match(
    scans: Sequence[ScanName], table: Table, other: Table, notes: list[str]
) -> tuple[Ints, Ints, list[ScanName]]:
    """The pairs of rows that belong together, and what is then known of each pair's visit."""
    theirs, rows_of = _scans(other), dict[str, list[int]]()
    for row, scan in enumerate(theirs):
        if scan.participant:
            rows_of.setdefault(scan.participant, []).append(row)
    counts, ids = Counter(scan.participant for scan in scans), table.cells[_id_column(table)]
    pairs, joined, problems = [], [], []
    for row, scan in enumerate(scans):
        found = [
            one
            for one in rows_of.get(scan.participant, ())
            if all(scan.visit.get(key, value) == value for key, value in theirs[one].visit.items())
        ]
        visits = {frozenset(theirs[one].visit.items()) for one in found}
        if len(found) > 1 and (len(visits) < len(found) or counts[scan.participant] > 1 or scan.visit):
            problems.append(
                f"{other.name}, rows {listing(other.lines[one] for one in found)} all match {ids[row]} of "
                f"{table.name}. Keep one of them, or give both tables a session column that tells them apart."
            )
        for one in found or [UNMATCHED]:
            pairs.append((row, one))
            joined.append(replace(scan, visit=scan.visit | (theirs[one].visit if found else {})))
    raise_problems(dict.fromkeys(problems))
    own, matches = np.array(pairs).T
    _note_matches(table, other, own, matches, notes)
    return own, matches, joined


def _note_matches(table: Table, other: Table, own: Ints, matches: Ints, notes: list[str]) -> None:
    ids, their_ids = (np.array(one.cells[_id_column(one)]) for one in (table, other))
    name, lacking = Path(other.name).name, ids[own[matches == UNMATCHED]].tolist()
    if len(lacking) == len(matches) and set(other.header) & set(lacking) - {""}:
        raise InputError(
            f"{other.name} has a column for each participant, where a row is expected. Transpose it, or run "
            "FreeSurfer's command without --transpose."
        )
    if len(lacking) == len(matches):
        raise InputError(
            f"No row of {other.name} matches one of {table.name}. Its ids are {listing(their_ids, 3)}, and "
            f"the table's are {listing(ids, 3)}. Write ids and sessions alike in both: 01 is not 1."
        )
    notes.append(f"{name} is joined to {len(matches) - len(lacking)} of {len(matches)} rows.")
    if len(own) > len(table):
        notes.append(f"A participant's row is repeated for each of their visits in {name}.")
    if lacking:
        notes.append(f"{name} has no row for: {listing(dict.fromkeys(lacking), 20)}.")
    if unused := np.delete(their_ids, matches[matches != UNMATCHED]).tolist():
        notes.append(
            f"These rows of {name} match none of the table, and are not used: {listing(unused, 20)}."
        )


@dataclass(frozen=True)
class _Column:
    """A column of one of the tables, in the rows of the result."""

    name: str
    table: int
    cells: tuple[str, ...]
    numbers: Floats
    missing: Bools
    origin: Origin


def _side_by_side(tables: Sequence[Table], taken: Ints, notes: list[str]) -> Table:
    """A column that several tables have is kept once if they agree, and else named NAME@FILE for each."""
    by_name: dict[str, list[_Column]] = {}
    for number, (table, rows) in enumerate(zip(tables, taken, strict=True)):
        # The columns that it was matched by are there already, in the first table's spelling.
        visits = (table.find(*names) for names in VISIT_COLUMNS.values() if by_name.keys() & set(names))
        for column in _columns(table, number, rows, {_id_column(table), *visits} if number else set()):
            by_name.setdefault(name_key(column.name), []).append(column)

    files = [name.rpartition(".")[0] or name for name in file_ids([one.name for one in tables])]
    columns, renamed = [], []
    for alike in by_name.values():
        if not alike[0].name or len({one.table for one in alike}) == 1:
            columns += alike
        elif merged := _merged(alike):
            columns.append(merged)
        else:
            columns += [replace(one, name=f"{one.name}@{files[one.table]}") for one in alike]
            renamed += [one.name for one in columns[-len(alike) :]]
    if renamed:
        notes.append(f"Columns of one name that differ between the tables are called {listing(renamed)}.")
    return replace(
        tables[0].take(taken[0]),
        header=tuple(one.name for one in columns),
        cells=tuple(one.cells for one in columns),
        values={at: one.numbers for at, one in enumerate(columns)},
        origins={at: one.origin for at, one in enumerate(columns) if one.table},
        notes=tuple(notes),
    )


def _columns(table: Table, number: int, rows: Ints, skipped: set[int | None]) -> list[_Column]:
    """Numbers are parsed here, as each table has its own decimal mark. `UNMATCHED` takes what is appended."""
    origin = Origin(table.name, table.folder, np.append(table.lines, 0)[rows])
    return [
        _Column(
            name,
            number,
            tuple(np.array([*table.cells[at], ""], object)[rows]),
            np.append(table.numbers(at), np.nan)[rows],
            np.append(table.missing(at), True)[rows],
            origin,
        )
        for at, name in enumerate(table.header)
        if at not in skipped and (name or not number)
    ]


def _merged(alike: Sequence[_Column]) -> _Column | None:
    """The first column with its gaps filled from the others, unless two give one row different values."""
    merged = alike[0]
    for other in alike[1:]:
        close = np.isclose(merged.numbers, other.numbers, rtol=ROUNDING, atol=0)
        compared = np.flatnonzero(~(merged.missing | other.missing | close))
        if any(label_key(merged.cells[row]) != label_key(other.cells[row]) for row in compared):
            return None
        filled = merged.missing & ~other.missing
        cells = list(merged.cells)
        for row in np.flatnonzero(filled):
            cells[row] = _as_seen_from(merged.origin.folder, other.cells[row], other.origin.folder)
        merged = replace(
            merged,
            cells=tuple(cells),
            numbers=np.where(filled, other.numbers, merged.numbers),
            missing=merged.missing & other.missing,
        )
    return merged


def _as_seen_from(folder: Path, cell: str, own_folder: Path) -> str:
    """The cell, as a whole path if it would name another file in that folder than beside its own table."""
    name = split_variable(split_frame(cell)[0])[0]
    # Unlike Path.is_file, this does not fail on a text that is too long for a name.
    is_path = folder != own_folder and any(map(isfile, (folder / name, own_folder / name)))
    return str(own_folder.absolute() / cell) if is_path else cell
