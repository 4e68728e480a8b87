"""Codes such as -9999 that stand for a missing value: those that the user declares, and those overlooked."""

from collections.abc import Iterable, Sequence

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.errors import InputError
from nipype_pronto.io.study.cells import ReadingLog, Table, label_key, listing, name_key

NO_OTHERS = "none"
"""Among --missing, it says that all other values are real."""
_USUAL = [float(digit * n) for digit in "6789" for n in range(3, 10)]
_USUAL += [float("9" * n + end) for n in range(2, 9) for end in ("7", "8", ".9", ".99", "9.9", "9.99")]


def _in_both_precisions(codes: Sequence[float]) -> Floats:
    """The codes, and what those with decimals become in a float32 array."""
    with np.errstate(over="ignore"):
        single = np.array(codes, np.float32)
    return np.append(codes, single[single != np.round(single)])


CODES = _in_both_precisions([*_USUAL, 99, *(-code for code in (*_USUAL, 99, 98, 97, 88, 77, 9))])


def blank_codes(table: Table, declared: Sequence[str], columns: Iterable[int]) -> Table:
    """The table with n/a for each declared code.

    Parameters
    ----------
    table
        As it was read.
    declared
        The values of --missing: CODE, or COLUMN=CODE for one column.
    columns
        The columns in which to replace them.
    """
    codes: dict[int | None, set[float | str]] = {}
    for text in declared:
        name, _, code = text.rpartition("=")
        column = table.find(name)
        if text != NO_OTHERS and (column is not None or not name):
            codes.setdefault(column, set()).add(label_key(code))
    gaps = {}
    for at in columns if codes else ():
        keys = codes.get(None, set()) | codes.get(at, set())
        coded = np.isin(table.numbers(at), _in_both_precisions([k for k in keys if isinstance(k, float)]))
        if any(isinstance(key, str) for key in keys):
            coded |= [label_key(cell) in keys for cell in table.cells[at]]
        if coded.any():
            gaps[at] = coded
    return table.blank(gaps)


def check_columns(table: Table, declared: Sequence[str], elsewhere: Iterable[str]) -> None:
    """Refuse a COLUMN=CODE whose column is neither in the table nor among those of the events in use."""
    known = {"", *map(name_key, elsewhere)}
    for name in (text.rpartition("=")[0] for text in declared):
        if name_key(name) not in known and table.find(name) is None:
            raise InputError(table.lacks(name, "--missing"))


def suspect_codes(values: Floats) -> list[float]:
    """The usual codes that lie far outside the other values, or are the only negative ones."""
    coded = np.isin(values, CODES)
    others = values[~coded & ~np.isnan(values)]
    codes = np.unique(values[coded]).tolist()
    if not len(others):
        return [code for code in codes if not -99 < code < 999]
    low, high = others.min(), others.max()
    return [
        code
        for code in codes
        if code > max(2 * high, 2 * high - low)
        or code < min(2 * low, 2 * low - high, -2)
        or (code < -9 and low >= 0)
    ]


def _lone_negative(values: Floats) -> list[float]:
    """-1 or -9 far below amounts that are never negative, such as ages."""
    levels = np.unique(values[~np.isnan(values) & (values >= -9)])
    if len(levels) < 10 or levels[0] not in (-1, -9) or levels[1] < 0:
        return []
    steps = np.diff(levels[~np.isin(levels, CODES[CODES > 0])])
    return [levels[0]] if steps[0] > max(3 * steps[1:].max(initial=0), steps[1:].sum() / 8) else []


def check_codes(table: Table, columns: Iterable[int], log: ReadingLog) -> None:
    """Add a problem for each of these columns that seems to hold a code for missing values."""
    for at in columns:
        values = table.numbers(at)
        _report(table, at, values, [*suspect_codes(values), *_lone_negative(values)], log)


def check_feature_codes(table: Table, columns: Sequence[int], values: Floats, log: ReadingLog) -> None:
    """`check_codes` for (N, columns) features, of which there may be very many."""
    # A count that is mostly zero has no range of its own, so it is judged among all such columns.
    sparse = np.mean(values == 0, axis=0) > 0.5
    among_sparse = suspect_codes(values[:, sparse].ravel())
    for index in np.flatnonzero(np.isin(values, CODES).any(axis=0)).tolist():
        codes = among_sparse if sparse[index] else suspect_codes(values[:, index])
        _report(table, columns[index], values[:, index], [code for code in codes if code != -9], log)


def _report(table: Table, column: int, values: Floats, codes: Sequence[float], log: ReadingLog) -> None:
    rows = np.flatnonzero(np.isin(values, codes))
    if len(rows):
        texts = [f"{code:.12g}" for code in np.unique(values[rows])]
        origin = table.origin(column)
        log.problems.append(
            f"{origin.name}, row {listing(dict.fromkeys(origin.lines[rows].tolist()))}: "
            f"{table.header[column]!r} is {' or '.join(texts)}, which looks like a code for a missing value. "
            f"To leave such rows out, add --missing {' '.join(texts)}. "
            f"If it is real, add --missing {NO_OTHERS}."
        )
