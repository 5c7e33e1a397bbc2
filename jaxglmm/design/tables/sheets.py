"""The cells of an Excel sheet."""

import itertools
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..factors import UNCOMPUTED, listing

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

_TOP_ROWS = 100


def sheet_rows(path: Path, sheet: str | int | None) -> list[list[object]]:
    """A sheet's values, straight from openpyxl: pandas would make an error such as #DIV/0! a missing value.

    A formula without a stored value becomes a mark that names its cell, which no model accepts.
    """
    from openpyxl.cell.read_only import EMPTY_CELL

    rows = []
    blanks: set[str] = set()
    with _opened(path, data_only=True) as sheets:
        titles = {title: title for title in sheets} | dict(enumerate(sheets))
        if sheet is not None and sheet not in titles:
            raise ValueError(f"it has no sheet {sheet!r}, only {listing(sheets, 12)}")
        title = titles[_only_table(sheets) if sheet is None else sheet]
        for row in sheets[title].rows:
            rows.append([cell.value for cell in row])
            # A formula that gave empty text has the type "str".
            empty = (cell for cell in row if cell.value is None and cell.data_type != "str")
            blanks.update(cell.coordinate for cell in empty if cell is not EMPTY_CELL)
    if blanks:
        _mark_formulas(path, title, rows, blanks)
    return rows


def _mark_formulas(path: Path, title: str, rows: list[list[object]], blanks: set[str]) -> None:
    """openpyxl gives a workbook's values or its formulas, so telling them from blanks takes a second pass."""
    marked = []
    with _opened(path, data_only=False) as sheets:
        for cell in itertools.chain.from_iterable(sheets[title].rows):
            if cell.data_type == "f" and cell.coordinate in blanks:
                rows[cell.row - 1][cell.column - 1] = UNCOMPUTED + cell.coordinate
                marked.append(cell.coordinate)
    if marked:
        warnings.warn(
            f"{path} has formulas without stored values, in cells {listing(marked)}, so a model cannot use "
            "their columns. Open it in a spreadsheet program and save it.",
            stacklevel=5,
        )


@contextmanager
def _opened(path: Path, data_only: bool) -> Iterator[dict[str, "Worksheet"]]:
    """A workbook's sheets by title."""
    import openpyxl

    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs record too small a size
            yield {sheet.title: sheet for sheet in book.worksheets}
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise ValueError("it is not an Excel workbook, or is damaged or password-protected") from error


def _only_table(sheets: dict[str, "Worksheet"]) -> str | int:
    """The one sheet that holds a table, and not just lines of notes."""
    widths = {
        name: [sum(cell is not None for cell in row) for row in itertools.islice(sheet.values, _TOP_ROWS)]
        for name, sheet in sheets.items()
    }
    tables = [name for name in sheets if sum(width > 1 for width in widths[name]) > 1]
    found = tables or [name for name in sheets if any(widths[name])]
    if len(found) > 1:
        raise ValueError(f"it has several sheets; pass sheet=NAME with one of {listing(found, 12)}")
    return found[0] if found else 0
