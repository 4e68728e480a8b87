"""Which samples belong together: participants, runs, blocks, groups and strata."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.groups import constant_within, join_pairs, link_rows, sorted_codes
from nipype_pronto.io.study.cells import ReadingLog, Table, encode
from nipype_pronto.io.study.covariates import names_sites

PARTICIPANT_COLUMNS = (
    *(
        noun + ending
        for noun in ("participant", "subject", "subj", "sub")
        for ending in ("_id", "id", "", "_number", "_code")
    ),
    *("src_subject_id", "subjectkey", "subjects", "participants", "patient_id", "patientid", "ptid", "rid"),
    *("eid", "pid", "id"),
)
RUN_COLUMNS = ("run", "run_id", "runs", "run_number", "chunk", "chunks")
SESSION_COLUMNS = ("session_id", "session", "ses", "sess", "sessions")
SHORTEST_REST = 10.0
"""A gap of this many seconds ends a block. Shorter ones lie between the trials of one block."""
MOST_WORDS = 12
BIDS_PARTICIPANT = re.compile(r"(?<![^\W_])sub-[^\W_]+")
_WORD = re.compile(r"[^\W_]+")


def participant_codes(ids: Sequence[str]) -> Ints:
    """A code for each person: `Sub-01` is `sub-01`, but `01` is not `1`."""
    return sorted_codes([one.casefold() for one in ids])


def repeats(codes: Ints | None) -> bool:
    """Whether some code has several rows."""
    return codes is not None and len(np.unique(codes)) < len(codes)


def run_column(table: Table) -> int | None:
    """The column that names the runs. SPM calls them sessions."""
    if (run := table.find(*RUN_COLUMNS)) is not None:
        return run
    session = table.find(*SESSION_COLUMNS)
    return None if session is None or table.missing(session).any() else session


def table_runs(table: Table, participant: int | None, target: int | None) -> Ints | None:
    """Each row's run, if a column names runs of several rows. Run 1 of each participant is its own run."""
    if (run := run_column(table)) is None:
        return None
    session = table.find(*SESSION_COLUMNS)
    people = [] if participant is None else [participant_codes(table.cells[participant])]
    runs = sorted_codes(*people, *(encode(table.cells[at])[0] for at in (session, run) if at is not None))
    # A session that has one label, such as before or after, is a visit.
    if run == session and target is not None and constant_within(runs, encode(table.cells[target])[0]).all():
        return None
    return runs if repeats(runs[~table.missing(run)]) else None


def label_blocks(runs: Ints, gaps: Floats, labels: Sequence[str]) -> Ints:
    """A code for each stretch of samples with one run, one label and no rest.

    `gaps`, (N - 1,), are the seconds from the end of each sample to the start of the next.
    """
    breaks = (np.diff(runs) != 0) | (gaps > SHORTEST_REST - 1e-3) | (np.diff(encode(labels)[0]) != 0)
    return np.concatenate([[0], np.cumsum(breaks)])


def repeating_columns(table: Table, columns: Iterable[int]) -> tuple[tuple[str, Ints], ...]:
    """Candidate participant ids: a description and (N,) codes for each distinct grouping of the rows.

    A column gives one by its whole values. Names such as `P01_visit2` or `sub-01_ses-1.long.sub-01` give
    more, by each prefix and each word. Sites and measurements with decimals are passed over.
    """
    groupings: dict[bytes, tuple[str, Ints]] = {}
    parts: list[tuple[str, str, list[str]]] = []
    for at in columns:
        if names_sites(name := table.header[at]) or np.mean(table.numbers(at) % 1 > 0) > 0.5:
            continue
        cells = [
            "" if gap else c.casefold() for c, gap in zip(table.cells[at], table.missing(at), strict=True)
        ]
        _add_grouping(groupings, f"a value of {name!r}", cells)
        if len(set(cells)) > len(cells) / 2 and table.numeric_share(at) < 0.5:
            shared = len(re.sub(r"[^\W_]+$", "", os.path.commonprefix(cells)))  # noqa: RUF071
            words = [list(_WORD.finditer(cell, shared)) for cell in cells]
            for n in range(min(max(map(len, words)), MOST_WORDS)):
                nth = [one[n] if n < len(one) else None for one in words]
                parts.append(("a start", name, [word.string[: word.end()] if word else "" for word in nth]))
                parts.append(("a word", name, [word[0] if word else "" for word in nth]))
    for part, name, cells in parts:
        _add_grouping(groupings, f"{part} such as {max(cells, key=bool)!r} in {name!r}", cells)
    return tuple(groupings.values())


def _add_grouping(groupings: dict[bytes, tuple[str, Ints]], phrase: str, cells: Sequence[str]) -> None:
    known: dict[str | int, int] = {}
    codes = np.array([known.setdefault(cell or row, len(known)) for row, cell in enumerate(cells)])
    if 1 < len(known) < len(cells):
        groupings.setdefault(codes.tobytes(), (phrase, codes))


def file_ids(paths: Sequence[str]) -> list[str]:
    """The files' names, with as much of their folders as tells them apart."""
    names = [Path(path).name for path in paths]
    if len(set(names)) == len(set(paths)):
        return names
    start = os.path.commonprefix(list(paths)).rfind(os.sep) + 1  # noqa: RUF071 - drives may differ
    return [path[start:] for path in paths]


def participants_in_names(paths: Sequence[str], log: ReadingLog) -> Ints | None:
    """The participants that BIDS file names show, if one has several files."""
    matches = [BIDS_PARTICIPANT.search(Path(path).name) for path in paths]
    names = [match[0] for match in matches if match]
    if len(names) < len(paths) or len(set(names)) == len(set(paths)):
        return None
    log.notes.append(
        "The table has no participant_id, so participants are taken from sub- in the file names."
    )
    return sorted_codes(names)


def read_groups(table: Table, column: int, participants: Ints | None, log: ReadingLog) -> Ints:
    """What stays in one fold by --groups. Values that share a participant form one group."""
    name = table.header[column]
    groups = encode(table.cells[column])[0]
    if participants is not None and participants.any():
        # Joined in sorted order, so that the new codes do not depend on the order of the rows.
        count, order = groups.max(), np.argsort(groups)
        groups[order] = join_pairs(groups[order], link_rows(participants[order]))
        if groups.max() < count:
            log.notes.append(f"Values of {name!r} that share a participant form one group.")
    if not groups.any():
        log.problems.append(
            f"{table.name}: --groups {name} puts all rows in one group, as rows that share its value or "
            "a participant stay together. Cross-validation needs several: choose another column."
        )
    log.notes.append(f"Each of the {groups.max() + 1} groups in {name!r} stays within one fold.")
    return groups


def largest_unit(people: Ints | None, runs: Ints | None, blocks: Ints | None, log: ReadingLog) -> Ints | None:
    """What stays in one fold otherwise: the largest unit of which there are several."""
    for unit, codes in (("participants", people), ("runs", runs), ("blocks", blocks)):
        if codes is not None and codes.any() and (repeats(codes) or unit != "participants"):
            log.notes.append(f"Each of the {codes.max() + 1} {unit} stays within one fold.")
            return codes
    return None
