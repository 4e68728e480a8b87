"""Table files: reading them as users save them, and writing results that are safe in a spreadsheet."""

import csv
import io
import re
import warnings
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np

from nipype_pronto.errors import InputError, raise_problems, reading
from nipype_pronto.io.study.cells import NUMBER, Table, decimal_marks, name_key
from nipype_pronto.io.study.grouping import PARTICIPANT_COLUMNS
from nipype_pronto.io.study.scan_names import FREESURFER_ID_HEADER
from nipype_pronto.io.study.workbooks import WORKBOOKS, unpacked_size, visible_sheets

__all__ = ["Table", "read_table", "read_text", "read_written_table", "write_table"]

MOST_BYTES = 250_000_000
MOST_CELLS = 30_000_000
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
OTHER_PROGRAMS = {
    **{".sav": "SPSS", ".dta": "Stata", ".sas7bdat": "SAS", ".xpt": "SAS", ".numbers": "Numbers"},
    **{".rds": "R", ".rdata": "R", ".rda": "R", ".parquet": "Parquet", ".feather": "Arrow"},
}
_TOP_ROWS = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")

Row = tuple[int, list[str]]
"""A line number and its cells, up to the last that is filled."""


def read_text(path: Path, most_bytes: int = MOST_BYTES) -> str:
    """The text of a user's file, in UTF-8, UTF-16 or Windows-1252. Lines end in a line feed."""
    from charset_normalizer import from_bytes

    try:
        _check_size(path, path.stat().st_size, most_bytes)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    # A few accents are too little to judge a code page by, so of those that fit, the first listed is taken.
    fitting = from_bytes(content, cp_isolation=ENCODINGS, threshold=np.inf, preemptive_behaviour=False)
    decoded = min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if decoded is None or "\0" in str(decoded) or str(decoded).startswith(BOM_UTF8.decode("cp1252")):
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it with the UTF-8 encoding "
            "(in Excel: CSV UTF-8)."
        )
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n")


def _check_size(path: Path, size: int, most: int) -> None:
    if size > most:
        raise InputError(f"{path} holds {size / 1e6:.0f} MB, over the limit of {most / 1e6:.0f} MB for it.")


def read_table(path: str | Path, expect: Iterable[str] = ()) -> Table:
    """Read a workbook, or text that is separated by tabs, commas, semicolons or spaces.

    Parameters
    ----------
    path
        The file.
    expect
        Columns that may be there, which tells the header from a title and picks the sheet.

    Returns
    -------
    Table
    """
    path, keys = Path(path), {name_key(name) for name in expect}
    if kind := OTHER_PROGRAMS.get(path.suffix.lower()):
        raise InputError(
            f"{path} is in the format of {kind}, which is not read. Export it as .xlsx, CSV or TSV."
        )
    if path.suffix.lower() in (".gz", ".zip"):
        raise InputError(f"{path} is compressed. Unpack it, and give the table.")
    if path.suffix.lower() in WORKBOOKS:
        rows, text, delimiter = _workbook_rows(path, keys), "", ""
    else:
        text = read_text(path)
        delimiter = max("\t;, ", key=lambda delimiter: _delimiter_score(text, delimiter, keys))
        rows = _non_empty_rows(path, _text_rows(path, text, delimiter))
    start = _header_row(rows, keys) if rows else 0
    # Files that were joined end to end repeat their header.
    body = [(line, cells) for line, cells in rows[start + 1 :] if cells != rows[start][1]]
    if not body:
        raise InputError(f"{path} has no rows. Expected a header that names the columns, and rows below it.")
    (header_line, header), notes = rows[start], []
    if text and _has_row_names(rows[start], body, text, delimiter):
        header = ["", *header]
        notes.append(
            f"The header of {path.name} is one short, so each row's first cell is taken as R's row name."
        )
    fix = "Name every column, and put quotes round cells that hold the separator."
    if all(len(cells) == len(header) + 1 for _, cells in body):
        fix += " If the first cells are R's row names, start the header with a name for them."
    raise_problems(
        f"{path}, row {line}: there are {len(cells)} cells, but the header (row {header_line}) names "
        f"{len(header)}. {fix}{' Between spaces, write n/a for an empty cell.' * (delimiter == ' ')}"
        for line, cells in body
        if len(cells) > len(header) or (delimiter == " " and len(cells) < len(header))
    )
    _check_cells(path, len(header) * len(body))
    columns = tuple(zip(*(cells + [""] * (len(header) - len(cells)) for _, cells in body), strict=True))
    marks, lines = decimal_marks(columns, usual="," if delimiter == ";" else "."), tuple(n for n, _ in body)
    return Table(str(path), path.absolute().parent, tuple(header), columns, lines, marks, notes=tuple(notes))


def _has_row_names(top: Row, body: list[Row], text: str, delimiter: str) -> bool:
    """Whether R's `write.table` wrote it, whose header has no cell above the names of the rows.

    A last column with no name, or a bare decimal comma in every row, must not pass for that.
    """
    (header_line, header), names = top, [cells[0] for _, cells in body]
    if len(header) < 2 or any(len(cells) != len(header) + 1 for _, cells in body):
        return False
    lines = text.split("\n")
    if len(set(names)) < len(names) or lines[header_line - 1].rstrip(" ").endswith((delimiter, '""')):
        return False
    if all(lines[line - 1].startswith('"') for line, _ in (top, *body)):
        return True
    if all(map(str.isdecimal, names)):
        return delimiter != ","
    return delimiter == "\t" and name_key(header[0]) not in PARTICIPANT_COLUMNS


def _check_cells(path: Path, count: int) -> None:
    if count > MOST_CELLS:
        raise InputError(
            f"{path} has over {MOST_CELLS:,} cells. Give so many features as an array per sample."
        )


def _non_empty_rows(path: Path, rows: Iterable[Row]) -> list[Row]:
    kept, count = [], 0
    for line, raw in rows:
        _check_cells(path, count := count + len(raw))
        cells = list(map(str.strip, raw))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            kept.append((line, cells))
    return kept


def _text_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            # Two stray quotes would swallow the rows between them without a word.
            if reader.line_num > line and any(
                "\n" in cell and cell.count(delimiter) >= max(len(cells) - 1, 2) for cell in cells
            ):
                raise csv.Error("a quoted cell runs into the next row")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}, row {line} cannot be read ({error}). Look for a stray quote (").'
        ) from None


def _delimiter_score(text: str, delimiter: str, keys: set[str]) -> tuple[bool, int]:
    """How well a delimiter suits the top rows: an expected header, then many rows of one width."""
    lines = islice(
        (line[0].rstrip(" ") for line in re.finditer(r".+", text) if line[0].strip("\t;, ")), _TOP_ROWS
    )
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return False, -1
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))
    named = any(len(cells) >= width - (width > 2) and _names_any(cells, keys) for cells in rows)
    # Spaces also stand within cells, so they separate only where nothing else does.
    return named, (min(count, 1) if delimiter == " " else count) * (width > 1)


def _names_any(cells: list[str], keys: set[str]) -> bool:
    return any(name_key(cell) in keys for cell in cells if not cell[:1].isdigit()) or bool(keys & set(cells))


def _header_row(rows: list[Row], keys: set[str]) -> int:
    """The first row that is no title: titles fill few of the columns."""
    top = [cells for _, cells in rows[:_TOP_ROWS]]
    # FreeSurfer's rows may be named like columns, as eTIV is.
    if FREESURFER_ID_HEADER.match(top[0][0]) and len(top[0]) > 1:
        return 0
    filled = [len(cells) - cells.count("") for cells in top]
    half, width = median_high(filled) / 2, median_high(map(len, top))
    wide = [
        row for row, cells in enumerate(top) if filled[row] > half or (len(cells) == width and not cells[0])
    ]
    named = [row for row in wide if _names_any(top[row], keys)]
    words = [row for row in wide if len(top[row]) >= width and not any(map(NUMBER.fullmatch, top[row]))]
    return ([row for row in named if len(top[row]) >= width] or named or words or wide)[0]


def _workbook_rows(path: Path, keys: set[str]) -> list[Row]:
    """The first visible sheet that names an expected column, or else the first that is filled."""
    first: list[Row] = []
    with reading(path, "a workbook", "Check it, or save as CSV."), warnings.catch_warnings(action="ignore"):
        _check_size(path, unpacked_size(path), MOST_BYTES)
        with closing(visible_sheets(path)) as sheets:
            for sheet in sheets:
                rows = _non_empty_rows(path, enumerate(sheet, 1))
                if any(_names_any(cells, keys) for _, cells in rows[:_TOP_ROWS]):
                    return rows
                first = first or rows
    return first


def write_table(path: str | Path, columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
    """Write a tab-separated UTF-8 file.

    Parameters
    ----------
    path
        The file to write.
    columns
        Equally long columns, by name. None and NaN become n/a, floats keep eight digits, and text that
        a spreadsheet would run as a formula gets a leading apostrophe.
    """
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        for row in (tuple(columns), *zip(*columns.values(), strict=True)):
            file.write(("\t".join(map(_written, row)) or '""') + "\n")


def _written(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "n/a" if value != value else f"{value:.8g}"
    text = "n/a" if value is None else str(value)
    if text.lstrip(" ").startswith(_FORMULA_STARTS) and not NUMBER.fullmatch(text) and text != "-inf":
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'["\t\r\n]', text) else text


def read_written_table(path: str | Path) -> dict[str, list[str]]:
    """Read a file from `write_table`.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    dict
        Each column's cells by its name, as text without the added apostrophes.
    """
    with Path(path).open(encoding="utf-8", newline="") as file:
        header, *rows = ([cell.removeprefix("'") for cell in row] for row in csv.reader(file, delimiter="\t"))
    return {name: [row[position] for row in rows] for position, name in enumerate(header)}
