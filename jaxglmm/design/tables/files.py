"""Reading CSV, TSV, Excel and Parquet files as people save them, and writing CSV that is safe to open."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from ...atomic import write_atomically
from ..factors import MISSING_MARKS, label, listing
from .cells import NUMBER, plain_text, refuse_units, trimmed, typed_columns
from .sheets import sheet_rows

if TYPE_CHECKING:
    from pyarrow.csv import InvalidRow

_SEPARATORS = "\t;,|"  # ties go to the earlier: decimal commas also split rows evenly
_SAMPLE_ROWS = 100
_HEAD_LINES = 5000  # hold the sample, even with blank lines and cells of several lines
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def read_table(
    path: str | PathLike[str],
    *,
    sheet: str | int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    missing: Iterable[str] = MISSING_MARKS,
    text: Iterable[str] = (),
) -> pd.DataFrame:
    """A table from a file, without its title rows, blank rows and stray spaces.

    Where a file can be read in two ways, the error names the option that settles it.

    Args:
        path: A CSV, TSV, .xlsx or Parquet file.
        sheet: A workbook's sheet, by name or by position from 0. By default the only one that holds a table.
        sep: The separator. By default whichever of tab, ";", "," and "|" splits the rows evenly.
        decimal: The decimal mark, "." or ",". By default what the file's numbers show.
        encoding: A text file's encoding. By default UTF-8.
        header_row: The row of names, counted from 1. By default the first that names every column.
        missing: The cells that stand for a missing value, as an empty one always does.
        text: The columns to keep as written, so that 007 does not become 7.

    Returns:
        The table, with each column as numbers, booleans or text.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if header_row is not None and header_row < 1:
        raise ValueError(f"header_row counts from 1, so it cannot be {header_row}.")
    try:
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
            raise ValueError("this spreadsheet format is not supported; save it as .xlsx or CSV")
        if suffix in (".xlsx", ".xlsm"):
            names, cells = _excel_cells(path, sheet, header_row, decimal or ".")
        else:
            names, cells, sep = _text_cells(_text(path, encoding), sep, header_row)
        table = _tidy(names, cells)
        missing = _as_tuple(missing)
        refuse_units(table, missing)
        return typed_columns(table, decimal, missing, _as_tuple(text), dot_is_usual=sep != ";")
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet as pq

    # Only the reader of a single file allows a repeated name.
    stored = pq.read_table(path) if path.is_dir() else pq.ParquetFile(path).read()
    for place, column in enumerate(stored.schema):
        # A polars Categorical has no order of its own, so it is sorted like text.
        if any(key.startswith(b"_PL_CATEGORICAL") for key in column.metadata or ()):
            stored = stored.set_column(place, column.name, stored.column(place).cast(pa.large_string()))
    # Conversion picks each column's type by its name, so a repeated name needs a stand-in.
    names = stored.column_names
    repeated = np.flatnonzero(pd.Index(names).duplicated())
    stand_ins = {place: f"{names[place]} (column {place})" for place in repeated}
    if stand_ins:
        distinct = [stand_ins.get(place, name) for place, name in enumerate(names)]
        stored = stored.rename_columns(distinct)
    table = stored.to_pandas().rename(columns={text: names[place] for place, text in stand_ins.items()})
    return table.reset_index(drop=not any(table.index.names), allow_duplicates=True)


def _as_tuple(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def write_csv(
    frame: pd.DataFrame, path: str | PathLike[str] | TextIO | None = None, *, index: bool | None = None
) -> str | None:
    """Write a table as CSV that is safe to open: text that a spreadsheet would run gets a leading '.

    Args:
        frame: The table.
        path: A file, which is replaced whole and compressed if its name ends in .gz or the like, or a stream.
        index: Whether to write the index. By default it is written unless it is unnamed row numbers.

    Returns:
        The text if there is no `path`, and otherwise None.
    """
    safe = with_labels(frame, index)
    for at, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "biufMm":
            safe.isetitem(at, safe.iloc[:, at].astype(object).map(_inert).array)
    safe = safe.rename(columns=_inert)
    safe.columns.names = [_inert(name) for name in safe.columns.names]
    # Quoting all text keeps it in one cell where a spreadsheet splits on semicolons.
    write = partial(safe.to_csv, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    if not isinstance(path, str | PathLike):
        return write(path)
    target = Path(path).expanduser()
    with TemporaryDirectory() as folder:
        draft = Path(folder, target.name)  # pandas compresses according to the name
        write(draft)
        write_atomically(target, draft.read_bytes())
    return None


def with_labels(frame: pd.DataFrame, index: bool | None = None) -> pd.DataFrame:
    """A copy whose first columns are the index, unless that is unnamed row numbers."""
    if index is None:
        index = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    return frame.reset_index(allow_duplicates=True) if index else frame.copy()


def _inert(value: object) -> object:
    """A cell that a spreadsheet will not take for a formula."""
    runs = isinstance(value, str) and re.match(r"[\t\r]|\s*[-=+@]", value)
    return f"'{value}" if runs else value


def _text(path: Path, encoding: str | None) -> str:
    advice = "save it as CSV UTF-8, or name its encoding: Windows uses encoding='cp1252' or encoding='utf-16'"
    try:
        text = path.read_text(encoding or "utf-8")
    except UnicodeError as error:
        raise ValueError(f"it is not {encoding or 'UTF-8'} text; {advice}") from error
    except LookupError as error:
        raise ValueError(f"{encoding!r} is not a known encoding") from error
    if "\0" in text:
        raise ValueError(f"it holds null characters, so it is not {encoding or 'UTF-8'} text; {advice}")
    return text.lstrip("\ufeff").rstrip("\x1a") + "\n"


def _text_cells(text: str, sep: str | None, header_row: int | None) -> tuple[list[str], pd.DataFrame, str]:
    """The header's names, the cells below it, and the separator."""
    if sep is not None:
        sep = sep.replace("\\t", "\t")
        if len(sep) != 1:
            raise ValueError(f"sep must be one character, not {sep!r}")
    stream = io.StringIO(_head(text, (header_row or 1) + _HEAD_LINES))
    for _ in itertools.islice(stream, (header_row or 1) - 1):
        pass
    start = stream.tell()
    samples = {mark: _sample(stream, start, mark) for mark in sep or _SEPARATORS}
    sep = max(samples, key=lambda mark: _evenness([row for row, _ in samples[mark]]))
    rows = [row for row, _ in samples[sep]]
    names, end = samples[sep][0 if header_row and rows else _find_header(rows)]
    width = _usual_width(rows)[0]  # not the header's: only one of the two may end in a separator
    if any(names[width:]) or (width > len(names) and any(any(row[len(names) :]) for row in rows)):
        raise ValueError(f"the header has {len(names)} names, but the rows have {width} cells")
    return [*names, *[""] * width][:width], _split_body(text, end, sep, width), sep


def _head(text: str, lines: int) -> str:
    last = next(itertools.islice(re.finditer("\n", text), lines, None), None)
    return text[: last.end()] if last else text


def _split_body(text: str, start: int, sep: str, width: int) -> pd.DataFrame:
    import pyarrow.csv

    ragged = []

    def on_ragged(row: "InvalidRow") -> str:
        if row.text.replace(sep, "").strip():
            ragged.append(row)
        return "skip"

    keys = [str(at) for at in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader((text[start:] + "\n").encode()),
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=sep, newlines_in_values=True, invalid_row_handler=on_ragged),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )
    if ragged:
        row = ragged[0]
        line = text.count("\n", 0, text.find(f"\n{row.text}\n", start - 1)) + 2
        raise ValueError(f"line {line} has {row.actual_columns} cells, not {width}: {row.text[:80]!r}")
    if table.num_rows and table[-1][-1].as_py().endswith("\n\n"):
        raise ValueError(f"a quote is never closed, at {table[-1][-1].as_py()[:40]!r}")
    return table.to_pandas(types_mapper=pd.ArrowDtype)


def _sample(stream: io.StringIO, start: int, sep: str) -> list[tuple[list[str], int]]:
    """The first rows that are not blank, each with the place where it ends."""
    stream.seek(start)
    reader = csv.reader(stream, delimiter=sep, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader)
    return [(row, stream.tell()) for row in itertools.islice(filter(any, rows), _SAMPLE_ROWS)]


def _usual_width(rows: Sequence[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    return max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))


def _evenness(rows: Sequence[list[str]]) -> int:
    """How many rows a separator splits into the usual number of cells, if it splits them at all."""
    width, count = _usual_width(rows)
    return count if width > 1 else 0


def _find_header(rows: Sequence[list[str]]) -> int:
    """The first row that has a name over every column in regular use. The first may hold row names."""
    if not rows:
        raise ValueError("it is empty")
    filled = [{at for at, cell in enumerate(row) if cell} for row in rows]
    uses = Counter(itertools.chain(*filled))
    regular = sorted(at for at in uses if 2 * uses[at] > len(rows))
    header = next((at for at, places in enumerate(filled) if places.issuperset(regular[1:])), 0)
    numbers = sum(bool(re.fullmatch(NUMBER, cell)) for cell in rows[header])
    passed_over_names = any(2 * len(places) > len(regular) > 2 for places in filled[:header])
    if 2 * numbers > len(filled[header]) or (numbers and passed_over_names):
        raise ValueError(
            f"no row names every column: the first full row holds {listing(rows[header])}. "
            "Add the missing names, or give its number with header_row=N"
        )
    return header


def _excel_cells(
    path: Path, sheet: str | int | None, header_row: int | None, decimal: str
) -> tuple[list[str], pd.DataFrame]:
    def text(value: object) -> str:
        if isinstance(value, float) and not (value.is_integer() and abs(value) < 1e15):
            return repr(value).replace(".", decimal)
        return "" if value is None else label(value)

    rows = [[*map(text, row)] for row in sheet_rows(path, sheet)[(header_row or 1) - 1 :]]
    width = max(map(len, rows), default=0)
    rows = [row for row in rows if "".join(row).strip()]
    grid = pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=object)
    top = grid.head(_SAMPLE_ROWS).map(str.strip).to_numpy().tolist()
    header = 0 if header_row and top else _find_header(top)
    return top[header], grid.iloc[header + 1 :]


def _tidy(names: list[str], cells: pd.DataFrame) -> pd.DataFrame:
    """Trim the cells, and drop blank rows and the columns that have neither name nor contents."""
    columns = []
    for at, name in enumerate(map(plain_text, names)):
        text = trimmed(cells.iloc[:, at].astype(pd.ArrowDtype(pa.string())))
        if name or text.ne("").any():
            columns.append(text.rename(name or f"Unnamed: {at}"))
    table = pd.concat(columns, axis=1) if columns else pd.DataFrame()
    if len(columns) and table.iloc[:, 0].eq("").any():
        table = table[table.ne("").any(axis=1)]
    table = table.reset_index(drop=True)
    if table.empty:
        raise ValueError("it has no rows below the header")
    first = table.iloc[:, 0]
    last = first.iloc[-1]
    if _TOTAL.fullmatch(last) and first.eq(last).sum() == 1:
        raise ValueError(f"the last row is a {last!r} row, not an observation; delete it")
    return table
