"""Columns that become numbers: confounds, training weights and features."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.samples import Covariate
from nipype_pronto.errors import InputError
from nipype_pronto.io.study.cells import ReadingLog, Table, encode, listing, recode
from nipype_pronto.io.study.sources import ModalitySource

MOST_LEVELS = 1000
_SITE_NAME = re.compile(r"(?<![a-z])(site|scanner|centre|center|batch|cohort)(s|id|no|code)?(?![a-z])")
_FEW_NUMBERS = 0.1
"""Up to this share of a column of words may be numbers, as where one site is called 7."""


def names_sites(name: str) -> bool:
    """Whether a column's name says that it holds sites, scanners or the like."""
    return bool(_SITE_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold()))


def read_covariate(table: Table, column: int, role: str, categorical: bool, log: ReadingLog) -> Covariate:
    """A column of numbers as it is, or one of words or site codes as an indicator per level."""
    name, values = table.header[column], table.numbers(column)
    site_codes = names_sites(name) and bool(np.all(values == np.round(values)))
    if not (categorical or site_codes) and table.numeric_share(column) > _FEW_NUMBERS:
        values = table.checked_numbers(column, log.problems, f"If these are codes, add --categorical {name}.")
        log.notes.append(f"{role} {name!r} is numeric, from {values.min():g} to {values.max():g}.")
        return Covariate(name, values[:, None])
    codes, levels = encode(table.cells[column])
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"{table.name}: {name!r} has {len(levels)} different values ({listing(levels, 4)}), over the "
            f"limit of {MOST_LEVELS} categories. Write amounts as plain numbers, or merge categories."
        )
    if not categorical and len(levels) > max(len(set(table.lines)) / 2, 5):
        log.problems.append(
            f"{table.name}: {name!r} has {len(levels)} different values ({listing(levels, 4)}), too many for "
            f"categories. Write amounts as plain numbers with no unit, or confirm with --categorical {name}."
        )
        return Covariate(name, values[:, None])
    log.notes.append(f"{role} {name!r} is categorical, with {len(levels)} levels: {listing(levels)}.")
    return Covariate(name, (codes[:, None] == np.arange(len(levels))).astype(float), levels)


def read_trained_covariate(
    table: Table, column: int, name: str, levels: Sequence[str], log: ReadingLog
) -> Covariate:
    """A confound, coded as it was for training. A new level has no indicator."""
    if not levels:
        return Covariate(name, table.checked_numbers(column, log.problems)[:, None])
    codes = recode(table.cells[column], levels)
    if unseen := [table.cells[column][row] for row in np.flatnonzero(codes < 0)]:
        log.notes.append(
            f"{len(unseen)} samples have a level of {name!r} that the model was not trained on "
            f"({listing(encode(unseen)[1])}), so that level's own effect cannot be removed."
        )
    return Covariate(name, (codes[:, None] == np.arange(len(levels))).astype(float), tuple(levels))


def read_sites(
    table: Table, column: int, log: ReadingLog, name: str = "", trained: Sequence[str] = ()
) -> Covariate:
    """The column to harmonise. In a new cohort the `trained` sites come first, and then any others."""
    if not trained:
        sites = replace(read_covariate(table, column, "Harmonised column", True, log), harmonised=True)
        if not 1 < len(sites.levels) <= len(set(table.lines)) / 2:
            log.problems.append(
                f"{table.name}: --harmonise {sites.name} has {len(sites.levels)} different values "
                f"({listing(sites.levels, 4)}). It needs two sites or more, with several rows each."
            )
        return sites
    cells = table.cells[column]
    codes = recode(cells, trained)
    new_codes, new_levels = encode([cells[row] for row in np.flatnonzero(codes < 0)])
    codes[codes < 0] = len(trained) + new_codes
    levels = (*trained, *new_levels)
    return Covariate(name, np.eye(len(levels))[codes], levels, harmonised=True)


def read_balanced(table: Table, column: int, levels: Sequence[str], log: ReadingLog) -> Covariate:
    """An --ipw column of rows that are only predicted. Only their tests use it, so a value may be missing."""
    name = table.header[column]
    if levels:
        return replace(read_sites(table, column, log, name, levels), harmonised=False)
    values = table.checked_numbers(column, log.problems)
    if (unknown := np.isnan(values)).any():
        values[unknown] = 0 if unknown.all() else values[~unknown].mean()
        log.notes.append(f"{unknown.sum()} samples have no {name!r}, so their tests cannot allow for it.")
    return Covariate(name, values[:, None])


def read_weights(table: Table, column: int, log: ReadingLog) -> Floats:
    """(N,) training weights, which must be positive."""
    weights = table.checked_numbers(column, log.problems)
    log.problems += [
        f"{table.where(row, column)}: the weight {table.header[column]!r} is {weights[row]:g}, but must be "
        "above 0. To leave the row out, write n/a."
        for row in np.flatnonzero(weights <= 0)
    ]
    return weights


def choose_features(
    table: Table, patterns: Sequence[str], reserved: Collection[int], separate: bool, log: ReadingLog
) -> dict[str, list[int]]:
    """The columns of each feature modality. Globs pass over `reserved` columns, row numbers and words."""
    chosen: dict[str, list[int]] = {}
    owner: dict[int, str] = {}
    passed: set[int] = set()
    for pattern in dict.fromkeys(patterns):
        matches = table.match(pattern)
        if table.find(pattern) is None:
            unfit = {
                at
                for at in matches
                if at in reserved
                or table.header[at].startswith("Unnamed: ")
                or table.numeric_share(at) <= _FEW_NUMBERS
            }
            passed |= unfit
            matches = [at for at in matches if at not in unfit]
        if not matches:
            log.problems.append(table.lacks(pattern, "--features, nor a free numeric one that it matches"))
        if separate and (shared := [at for at in matches if at in owner]):
            log.problems.append(
                f"--features {owner[shared[0]]!r} and {pattern!r} both match "
                f"{listing(table.header[at] for at in shared)}. Make each column belong to one pattern."
            )
        name = unique_name(pattern.strip("*?_-. ") or "features", chosen) if separate else "features"
        chosen.setdefault(name, []).extend(at for at in matches if at not in owner)
        owner.update(dict.fromkeys(matches, pattern))
    if names := [table.header[at] for at in sorted(passed - set(owner))]:
        log.notes.append(
            f"--features passes over columns with another role or no numbers: {listing(names, 20)}."
        )
    return chosen


def unique_name(name: str, taken: Collection[str]) -> str:
    """The name, numbered if it is taken."""
    candidates = (name if number == 1 else f"{name}{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def read_features(table: Table, chosen: Mapping[str, Sequence[int]], log: ReadingLog) -> list[ModalitySource]:
    """A modality for each set of columns."""
    return [
        ModalitySource(
            name,
            columns=tuple(table.header[at] for at in columns),
            values=np.column_stack([table.checked_numbers(at, log.problems) for at in columns]),
        )
        for name, columns in chosen.items()
    ]
