"""Typed columns, from a file or from lists: each cell is a number, a label or missing."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.errors import InputError, listed

_ERROR_CELLS = ("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#spill!", "#calc!")
MISSING = frozenset({"", "n/a", "nan", *_ERROR_CELLS})
MISSING_AMONG_NUMBERS = MISSING | {"na", "<na>", "null", "."}
NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = r"[-+−]?[1-9]\d{0,2}%s\d{3}$"
_AMBIGUOUS = re.compile(_MAYBE_THOUSANDS % "([.,])")
_KEPT_AS_TEXT = re.compile(r"0\d|\d{16}|" + _MAYBE_THOUSANDS % ",")
_GROUPED_DIGITS = re.compile(r"[-+−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")


@dataclass
class ReadingLog:
    """Messages gathered while a study is read. Problems stop the run together; notes go to the report."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, each cut to a length that suits a message."""
    texts = [text if len(text := str(item)) <= 120 else text[:60] + "…" + text[-59:] for item in items]
    return listed(texts, most)


def name_key(name: str) -> str:
    """A column name in normal form: lower case, with `_` for spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", normalize("NFC", name).strip().casefold())


def label_key(label: str) -> float | str:
    """A label in normal form: `Patient` is `patient`, and `1.0` is `1`, but `01` is not."""
    number = label.strip().replace(",", ".").replace("−", "-")
    if NUMBER.fullmatch(number) and not _KEPT_AS_TEXT.match(label):
        return float(number)
    return " ".join(normalize("NFKC", label).casefold().split()).removesuffix(".")


def encode(labels: Sequence[str]) -> tuple[Ints, tuple[str, ...]]:
    """Each label's code, and the sorted levels in their commonest spelling. Row order has no effect."""
    counts = Counter(labels)
    keys = {label: label_key(label) for label in counts}
    spelling: dict[float | str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spelling.setdefault(keys[label], label)
    order = sorted(spelling, key=lambda key: (isinstance(key, str), key))
    code = {key: position for position, key in enumerate(order)}
    return np.array([code[keys[label]] for label in labels], int), tuple(spelling[key] for key in order)


def recode(labels: Sequence[str], levels: Sequence[str]) -> Ints:
    """Each label's position among the levels, or -1."""
    position = {label_key(level): index for index, level in enumerate(levels)}
    code = {label: position.get(label_key(label), -1) for label in set(labels)}
    return np.array([code[label] for label in labels], int)


def decimal_marks(columns: Iterable[Sequence[str]], usual: str) -> str:
    """The decimal marks in cells like `1,5`, which cannot be thousands separators; else `usual`."""
    text = "\n".join("\n".join(column) for column in columns)
    if "," not in text:
        return "."
    sure = r"^(?!%s)[-+−]?\d*%s\d+([eE][-+]?\d+)?$"
    marks = (m for m in ".," if re.search(sure % (_MAYBE_THOUSANDS % f"[{m}]", f"[{m}]"), text, re.MULTILINE))
    return "".join(marks) or usual


def parse_number(cell: str, marks: str = ".") -> float:
    """A cell's number, or NaN. One like `1,234` counts only if its mark is the table's only decimal mark."""
    if (ambiguous := _AMBIGUOUS.match(cell)) and ambiguous[1] != marks:
        return np.nan
    text = cell.replace(",", ".").replace("−", "-")
    return float(text) if NUMBER.fullmatch(text) else np.nan


def _parse_column(cells: Sequence[str], marks: str) -> Floats:
    text, values = "\0".join(cells), None
    # One mark throughout is the quick case. Python would read 1_2 as 12.
    if "_" not in text and (marks == "." or "." not in text) and len(marks) == 1:
        with suppress(ValueError):
            values = np.array(text.replace(marks, ".").split("\0"), float).reshape(len(cells))
    if values is None:
        values = np.array([parse_number(cell, marks) for cell in cells], float)
    return np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class Origin:
    """The file that a joined column comes from."""

    name: str
    folder: Path
    lines: Ints
    """(N,): the line there of each row, or 0 where it has none."""


@dataclass(frozen=True)
class Table:
    """Named columns of N rows. A column has `cells`, which serve as labels, and `numbers`.

    Methods take a column's position, which `find` and `column` give.
    """

    name: str
    """What messages call the table."""
    folder: Path
    """Where its relative paths start."""
    header: tuple[str, ...]
    cells: tuple[tuple[str, ...], ...]
    """One tuple per column."""
    lines: tuple[int, ...]
    """Each row's line in the file, from 1."""
    marks: str = "."
    """The decimal marks in use."""
    values: dict[int, Floats] = field(default_factory=dict, compare=False)
    """(N,) numbers by column: as Python gave them, or parsed from a file's cells when first needed."""
    origins: dict[int, Origin] = field(default_factory=dict, compare=False)
    """Those of the columns that were joined to it."""
    notes: tuple[str, ...] = ()
    """What a user should know of how it was read."""

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> tuple[str, ...]:
        return self.cells[self.column(name)]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            if name:
                positions.setdefault(name_key(name), []).append(position)
        return positions

    def find(self, *names: str) -> int | None:
        """The column of the first of these names that the table has, in any case."""
        for name in names:
            alike = self._positions.get(name_key(name), [])
            matches = [position for position in alike if self.header[position] == name] or alike
            if len(matches) > 1:
                numbers = listing(position + 1 for position in matches)
                raise InputError(
                    f"{self.name}: columns {numbers} are all called {name!r}. Rename all but one."
                )
            if matches:
                return matches[0]
        return None

    def column(self, name: str) -> int:
        """The column of this name, which must be there."""
        if (position := self.find(name)) is None:
            raise InputError(self.lacks(name))
        return position

    def lacks(self, name: str, use: str = "") -> str:
        """The message for a column that is not there."""
        close = get_close_matches(name[:100], [known[:100] for known in self.header[:2000]], 1)
        return (
            f"{self.name} has no column {name!r}{use and f' for {use}'}. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"Its columns are: {listing(filter(None, self.header), 12)}."
        )

    def match(self, pattern: str) -> list[int]:
        """The column of this name or, failing that, the columns that it matches as a glob."""
        if (position := self.find(pattern)) is not None:
            return [position]

        def matches(form: Callable[[str], str]) -> list[int]:
            glob = form(pattern)
            return [at for at, name in enumerate(self.header) if name and fnmatchcase(form(name), glob)]

        return matches(str.casefold) or matches(name_key)

    def take(self, rows: Ints) -> "Table":
        """The table of these rows."""
        chosen = rows.tolist()
        if chosen == list(range(len(self))):
            return self
        cells = tuple(tuple(map(column.__getitem__, chosen)) for column in self.cells)
        values = {column: numbers[rows] for column, numbers in self.values.items()}
        origins = {column: replace(one, lines=one.lines[rows]) for column, one in self.origins.items()}
        lines = tuple(self.lines[row] for row in chosen)
        return replace(self, cells=cells, lines=lines, values=values, origins=origins)

    def blank(self, gaps: Mapping[int, Bools]) -> "Table":
        """The table with missing values where `gaps`, (N,) for some columns, is true."""
        cells, values = list(self.cells), dict(self.values)
        for column, rows in gaps.items():
            cells[column] = tuple(
                "n/a" if gap else cell for cell, gap in zip(cells[column], rows, strict=True)
            )
            values[column] = np.where(rows, np.nan, self.numbers(column))
        return replace(self, cells=tuple(cells), values=values)

    def origin(self, column: int | None) -> Origin:
        """The file that holds a column's cells."""
        joined = None if column is None else self.origins.get(column)
        return joined or Origin(self.name, self.folder, np.array(self.lines))

    def where(self, row: int | np.integer, column: int | None = None) -> str:
        """The file and line of a row, or of one of its cells, for a message."""
        joined = None if column is None else self.origins.get(column)
        return f"{joined.name}, row {joined.lines[row]}" if joined else f"{self.name}, row {self.lines[row]}"

    def numbers(self, column: int) -> Floats:
        """A new (N,) array of the column's values, with NaN where a cell is not a finite number."""
        if column not in self.values:
            self.values[column] = _parse_column(self.cells[column], self.marks)
        return self.values[column].copy()

    def numeric_share(self, column: int) -> float:
        """The share of the filled cells that are written as numbers, readable or not."""
        cells = self.cells[column]
        others = [cells[row] for row in np.flatnonzero(np.isnan(self.numbers(column)))]
        filled = [cell for cell in others if cell.casefold() not in MISSING_AMONG_NUMBERS]
        numeric = len(cells) - len(others)
        grouped = sum(bool(_GROUPED_DIGITS.fullmatch(cell)) for cell in filled)
        return (numeric + grouped) / max(numeric + len(filled), 1)

    def missing(self, column: int) -> Bools:
        """Which cells hold no value. `NA` is a word like any other, except among numbers."""
        empty = np.isnan(self.numbers(column))
        if empty.any():
            words = MISSING_AMONG_NUMBERS if self.numeric_share(column) > 0.5 else MISSING
            empty = np.array([cell.casefold() in words for cell in self.cells[column]], bool)
        return empty

    def checked_numbers(self, column: int, problems: list[str], fix: str = "") -> Floats:
        """`numbers`, with a problem for the cells that are neither a number nor missing."""
        values, cells = self.numbers(column), self.cells[column]
        unread = np.flatnonzero(np.isnan(values))
        lines = self.origins[column].lines if column in self.origins else self.lines
        bad = {lines[row]: row for row in unread if cells[row].casefold() not in MISSING_AMONG_NUMBERS}
        if bad:
            first, *others = bad.values()
            if _GROUPED_DIGITS.fullmatch(cells[first]):
                fix = "Save the table with one decimal mark, a point, and no thousands separators."
            else:
                fix = f"Write a plain number, or n/a if it is unknown. {fix}".strip()
            more = listing((f"{lines[row]} ({cells[row]!r})" for row in others), 5)
            problems.append(
                f"{self.where(first, column)}: {self.header[column]!r} is {listing([repr(cells[first])])}, "
                f"but must be an unambiguous number{more and f'; likewise in row {more}'}. {fix}"
            )
        return values
