"""The sheets of Excel's and LibreOffice's workbooks, as rows of text."""

import re
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
Sheets = Generator[Iterable[list[str]], None, None]


def unpacked_size(path: Path) -> int:
    """The bytes that reading a workbook goes through."""
    if not is_zipfile(path):
        return path.stat().st_size
    with ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def visible_sheets(path: Path) -> Sheets:
    """Yield the rows of each sheet that is not hidden, from its row 1."""
    # Only openpyxl tells a cell's format, without which an id that is shown as 007 would be 7.
    return _openpyxl_sheets(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _calamine_sheets(path)


def _openpyxl_sheets(path: Path) -> Sheets:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs record a wrong size.
                yield ([_text(cell.value, cell.number_format) for cell in row] for row in sheet.rows)


def _calamine_sheets(path: Path) -> Sheets:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        for sheet in book.sheets_metadata:
            if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
                rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                yield ([_text(value) for value in row] for row in rows)
    except BaseException as error:
        # Some damaged files make its Rust code panic, which is no Exception, and has no class to import.
        if type(error).__name__ != "PanicException":
            raise
        raise ValueError(str(error)) from None


def _text(value: Any, number_format: str | None = None) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and number_format and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value)
