"""An array as text: numbers between tabs, semicolons, commas or spaces, with any names in its margins."""

import csv
import re
from pathlib import Path

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.errors import InputError, reading
from nipype_pronto.io.spaces.base import NamedArray
from nipype_pronto.io.spaces.matrices import undirected_edges
from nipype_pronto.io.study.tables import read_text

MISSING = frozenset({"", "n/a", "N/A", "NA"})
SPREADSHEET_ERROR = re.compile(r"#(N/A\b|NAME\?|[A-Z/0]+!)")
COMMENT = re.compile(rf"%|sep=.$|(?!{SPREADSHEET_ERROR.pattern})#")
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([,.]\d{3})+")
WHOLE = re.compile(r"\d+\.0+")
AFNI_REGIONS = re.compile(r"# *(\d{1,9}) *# Number of network ROIs")
RISING_BY_CHANCE = 10
"""Fewer counts than this may be in rising order by chance."""

Rows = list[list[str]]


def read_text_array(path: str) -> NamedArray:
    """Read a matrix or a vector from a text file.

    Parameters
    ----------
    path
        The file. Comments and a title above the array are passed over.

    Returns
    -------
    NamedArray
        With the names of the columns, or else those of the rows of a square matrix or of one column.
    """
    with reading(path, "an array of numbers", 'Look for a stray quote (").'):
        rows, delimiter = _split(text := read_text(Path(path)))
    if (stated := AFNI_REGIONS.match(text)) and len(rows) > int(stated[1]) + 2:  # Names and codes.
        raise InputError(f"{path} is AFNI's file of several matrices. Delete all but one, such as CC or FZ.")
    _plain_codes(rows)
    if rows and rows[0][:2] == ["data", "data"]:  # DSI Studio's connectogram has totals outside the names.
        rows = [row[1:] for row in rows[1:]]
    header = rows.pop(0) if rows and _is_header(rows) else []
    if not rows:
        raise InputError(f"{path} has no row of numbers between tabs, semicolons, commas or spaces.")
    row_names = [row.pop(0) for row in rows] if _has_row_names(header, rows) else []
    rows = _without_empty_column(header, rows, named=bool(row_names))
    values = _numbers(rows, delimiter, path)
    header = header[-values.shape[1] :]
    if not row_names:
        values, header = _without_region_numbers(values, header)
    if header != row_names and sorted(header) == sorted(row_names):
        raise InputError(f"{path} lists its rows in another order than its columns. Put both in one order.")
    if len(header) > 1 and header == row_names[:-1]:
        raise InputError(f"{path} has a row {row_names[-1]!r} below its matrix. Remove it.")
    if values.shape[1] == 1 or (not header and len(values) == values.shape[1]):
        header = row_names
    return NamedArray(values, tuple(header))


def _split(text: str) -> tuple[Rows, str]:
    """The cells of the lines that hold the array, and what separates them."""
    lines = [line for line in text.splitlines() if line.strip(" ") and not COMMENT.match(line)]
    filled = [line for line in lines if line.strip("\t;, ")]
    if not filled:
        return [], ""
    last = re.sub(r'"[^"]*"', "", filled[-1]).rstrip(" ")
    delimiter = next((mark for mark in "\t;," if mark in last), " ")
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [list(map(str.strip, row)) for row in cells]
    return _without_titles_and_gaps(rows), delimiter


def _plain_codes(rows: Rows) -> None:
    """Where the top row and the first column hold the same codes, as 4.0, drop their decimals in place."""
    codes = [row[0] for row in rows[1:] if row]
    if rows and rows[0][1:] == codes and len(set(codes)) == len(codes) and all(map(WHOLE.fullmatch, codes)):
        for at, code in enumerate(codes, 1):
            rows[0][at] = rows[at][0] = code.partition(".")[0]


def _without_titles_and_gaps(rows: Rows) -> Rows:
    """Drop the title and the empty rows that a spreadsheet may have."""
    last = next((row for row in reversed(rows) if any(row)), [""])
    width, start = len(last), 0
    for at, row in enumerate(rows[:-1]):
        lone = not any(row[1:])
        if _is_name(row[0]) and ((lone and width > 2) or abs(len(row) - width) > 1):
            # The first row of a lower triangle has only its name, and completes the square.
            if not (_is_name(last[0]) and len(rows) - at == width - 1):
                start = at + 1
        elif any(row):
            break
    rows = rows[start:]
    filled = [row for row in rows if any(row)]
    has_header = any(_is_name(cell) for row in filled[:1] for cell in row[1:])
    if has_header:
        rows = rows[rows.index(filled[0]) :]
    if _is_square_with_gaps(rows[has_header:]):
        return rows
    if _is_name(last[0]) or abs(len(filled) - has_header - width) <= 1 < width or not filled:
        return filled
    # With no names and no square to place the rows, dropping an empty one would shift those below it.
    return rows[: max(at for at, row in enumerate(rows) if any(row)) + 1]


def _is_square_with_gaps(rows: Rows) -> bool:
    """Whether empty rows and columns are in a matrix: a parcel has no values, or a triangle no diagonal."""
    if any(len(row) != len(rows) for row in rows):
        return False
    if not any(row[at] for at, row in enumerate(rows)):
        return True
    return all(any(row) == any(other[at] for other in rows) for at, row in enumerate(rows))


def _is_name(cell: str) -> bool:
    try:
        float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return cell not in MISSING
    return False


def _is_header(rows: Rows) -> bool:
    top = rows[0][:-1] if len(rows[0]) > 1 and not rows[0][-1] else rows[0]
    if all(map(_is_name, top[-2:])):
        return True
    if len(rows) == 1 or len(top) == 1 or not all(cell.isdigit() or _is_name(cell) for cell in top[1:]):
        return False
    # Region numbers, after a corner that is empty or a word, or with none as R writes them.
    first_column = [row[0] for row in rows[1:]]
    numbered_rows = first_column == top[1:] and len(set(first_column)) == len(first_column)
    if top[0] == "":  # Unless it starts the empty diagonal of a matrix of counts.
        diagonal = [cell for at, row in enumerate(rows) for cell in row[at : at + 1]]
        return all(first_column) and (any(diagonal) or len(rows) != len(top) or _counts_up(top[1:]))
    has_corner = _is_name(top[0]) and not SPREADSHEET_ERROR.match(top[0])
    return (has_corner and numbered_rows) or (first_column == top and len(rows[1]) > len(top))


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(first + at) for at in range(len(cells))] for first in (0, 1))


def _has_row_names(header: list[str], rows: Rows) -> bool:
    first_column = [row[0] for row in rows]
    if len(rows[0]) == 1:
        return False
    if header[:1] == [""] or first_column in (header, header[1:]):
        return True
    if header and len(rows[0]) == len(header) + 1 and any(row[-1] for row in rows):  # R omits the corner.
        return all(cell.isdigit() or _is_name(cell) for cell in first_column)
    # A stray word at the top of a column of numbers does not make that a column of names.
    return 2 * sum(map(_is_name, first_column)) > len(rows)


def _without_empty_column(header: list[str], rows: Rows, named: bool) -> Rows:
    """Drop what follows a delimiter that ends each line, from the header too."""
    if header and not header[-1]:
        header.pop()
    if any(row[-1:] != [""] for row in rows):
        return rows
    has_name = len(header) == len(rows[0]) + named  # As a parcel with no values does.
    return rows if has_name or _is_square_with_gaps(rows) else [row[:-1] for row in rows]


def _numbers(rows: Rows, delimiter: str, path: str) -> Floats:
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]) or not row:
            raise InputError(
                f"{path} has {len(row)} values in row {number} of its numbers, and {len(rows[0])} in row 1. "
                "Give every row all its cells, with 0 or nan in the unused half of a matrix."
            )
    _check_decimal_marks(rows, delimiter, path)
    cells = [
        ["nan" if cell in MISSING else cell.replace(",", ".").replace("−", "-") for cell in row]
        for row in rows
    ]
    try:
        return np.array(cells, float)
    except ValueError:
        number, cell = next((n, cell) for n, row in enumerate(rows, 1) for cell in row if _is_name(cell))
        raise InputError(
            f"{path} has {cell[:40]!r} in row {number} of its numbers. Expected only numbers, with nan for "
            "a missing one, and names only in the top row and the first column."
        ) from None


def _check_decimal_marks(rows: Rows, delimiter: str, path: str) -> None:
    """Refuse numbers that could be read in two ways. Any comma that is left is a decimal one."""
    if delimiter == "," and len(rows[0]) == 2 and any(re.fullmatch(r"0\d+", row[1]) for row in rows):
        raise InputError(f"{path} seems to be one column with decimal commas. Save it with decimal points.")
    cells = [cell for row in rows for cell in row]
    commas, points = ([cell for cell in cells if mark in cell and cell[-1].isdigit()] for mark in ",.")
    # Counts such as 1.250 stand beside smaller ones that have no mark at all.
    grouped = all(map(THOUSANDS.fullmatch, commas + points)) and (
        any(len(cell) > 1 and cell.isdigit() for cell in cells) or (bool(commas) and delimiter != ";")
    )
    if (commas and points) or (grouped and commas + points):
        raise InputError(
            f"{path} has {(commas + points)[0][:40]!r}, whose mark could be for decimals or thousands. "
            "Save the numbers with decimal points and no thousands separators."
        )


def _without_region_numbers(values: Floats, header: list[str]) -> tuple[Floats, list[str]]:
    """Take the region numbers above or beside a square matrix as its names. As data they shift every edge."""
    rows, columns = values.shape
    if columns == rows + 1:
        codes, matrix = values[:, 0], values[:, 1:]
    elif rows == columns + 1 and (not header or undirected_edges(values[1:]) is not None):
        codes, matrix = values[0], values[1:]  # AFNI writes the codes below the names.
    elif rows == columns > 3 and not header and np.array_equal(values[0, 1:], values[1:, 0]):
        codes, matrix = values[0, 1:], values[1:, 1:]
    else:
        return values, header
    if len(codes) < 2 or len(set(codes)) < len(codes) or not all(c >= 0 and c.is_integer() for c in codes):
        return values, header
    steps, finite = np.diff(codes), matrix[np.isfinite(matrix)]
    # Streamline counts are whole numbers too, so among those the codes need another sign.
    if (
        np.any(finite != np.round(finite))
        or (codes[0] <= 1 and np.all(steps == 1))
        or (len(codes) >= RISING_BY_CHANCE and np.all(steps > 0))
        or (rows != columns and undirected_edges(matrix) is not None)
    ):
        return matrix, header[-len(codes) :] or [f"{code:.0f}" for code in codes]
    return values, header
