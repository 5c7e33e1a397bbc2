"""The cells of an Excel sheet."""

import itertools
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

from .factors import listing

_TOP_ROWS = 100


def sheet_rows(path: Path, sheet: str | int | None) -> list[tuple[Any, ...]]:
    """Straight from openpyxl, since pandas would turn an error such as #DIV/0! into a missing value."""
    import openpyxl

    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = {each.title: each for each in book.worksheets}
            for each in sheets.values():
                each.reset_dimensions()  # some programs record too small a size
            choices = sheets | dict(enumerate(sheets.values()))
            if sheet is not None and sheet not in choices:
                raise ValueError(f"it has no sheet {sheet!r}, only {listing(sheets, 12)}")
            return list(choices[_only_table(sheets) if sheet is None else sheet].values)
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise ValueError("it is not an Excel workbook, or is damaged or password-protected") from error


def _only_table(sheets: dict[str, Any]) -> str | int:
    """The one sheet that holds a table, and not just lines of notes."""
    widths = {
        name: [sum(cell is not None for cell in row) for row in itertools.islice(each.values, _TOP_ROWS)]
        for name, each in sheets.items()
    }
    tables = [name for name in sheets if sum(width > 1 for width in widths[name]) > 1]
    found = tables or [name for name in sheets if any(widths[name])]
    if len(found) > 1:
        raise ValueError(f"it has several sheets; pass sheet=NAME with one of {listing(found, 12)}")
    return found[0] if found else 0
