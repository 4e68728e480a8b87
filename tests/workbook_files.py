"""Workbooks in the formats of older Excel and of LibreOffice."""

import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P


def save_workbook(path, *sheets):
    """Write an .xls or .ods file. A sheet is a list of rows, of text and numbers."""
    book = xlwt.Workbook() if path.suffix == ".xls" else OpenDocumentSpreadsheet()
    for number, rows in enumerate(sheets):
        (_add_xls_sheet if path.suffix == ".xls" else _add_ods_sheet)(book, f"Sheet{number}", rows)
    book.save(str(path))
    return path


def _add_xls_sheet(book, name, rows):
    sheet = book.add_sheet(name)
    for line, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(line, column, value)


def _add_ods_sheet(book, name, rows):
    book.spreadsheet.addElement(sheet := Table(name=name))
    for row in rows:
        sheet.addElement(cells := TableRow())
        for value in row:
            kind = (
                {"valuetype": "string"} if isinstance(value, str) else {"valuetype": "float", "value": value}
            )
            cells.addElement(cell := TableCell(**kind))
            cell.addElement(P(text=str(value)))
