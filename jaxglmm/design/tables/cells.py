"""From a file's text cells to numbers, booleans and labels."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from ..factors import listing

NUMBER = r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?"
_EITHER_WAY = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 may be a thousand or little more than one
_HEAD = 200  # cells that rule out most readings
_MOST_DIGITS = 18  # that always fit in an integer
_GROUPING = {".": ",' \u2019", ",": ".' \u2019"}
# Spaces that do not break, characters that do not show, and the wide digits of East Asian keyboards.
_LOOKALIKES = str.maketrans(
    "\u00a0\u2007\u2009\u202f" + "".join(chr(ord(mark) + 0xFEE0) for mark in "0123456789+-."),
    "    0123456789+-.",
    "\u00ad\u200b\u2060\ufeff",
)


def trimmed(cells: pd.Series) -> pd.Series:
    """`plain_text` of each cell, without the cost of a call for each."""
    buffers = (chunk.buffers()[2] for chunk in pa.table([cells], [""])[0].chunks)
    if all(np.frombuffer(buffer or b"", np.int8).min(initial=127) > ord(" ") for buffer in buffers):
        return cells  # all ASCII, and no space among it
    if cells.str.startswith(' "').any():  # a space after the separator hides the quotes from the parser
        cells = cells.str.replace(r'^ +"(.*)" *$', r"\1", regex=True)
    if cells.str.contains("[^ -~]").any():
        cells = cells.map({cell: plain_text(cell) for cell in cells.unique()}).astype(cells.dtype)
    return cells.str.strip()


def plain_text(text: str) -> str:
    """Without outer spaces, and with ordinary characters for those that only look like them."""
    return unicodedata.normalize("NFC", text).translate(_LOOKALIKES).strip()


def typed_columns(
    table: pd.DataFrame,
    decimal: str | None,
    missing: tuple[str, ...],
    text: Collection[str],
    *,
    dot_is_usual: bool,
) -> pd.DataFrame:
    """Columns of text cells as numbers, booleans or labels.

    A column with any cell that is not a number stays text, for `build` to name that cell.
    """
    columns = [_with_gaps(cells, missing) for _, cells in table.items()]
    typed = {}  # by position, since names may repeat
    marks = {}  # the decimal marks that each unsettled column could have
    evident = set()  # the marks that some column must have
    for place, cells in enumerate(columns):
        if cells.name in text:
            typed[place] = _text(cells)
            continue
        typed[place] = numbers = _plain_numbers(cells, decimal)
        if numbers is None:
            marks[place] = _possible_marks(cells, decimal or ".,")
        elif numbers.dtype.kind == "f":
            evident.add(".")
    evident |= {mark for mark in marks.values() if len(mark) == 1}
    for place, mark in marks.items():
        cells = columns[place]
        if len(mark) == 2:
            mark = _settle_mark(str(cells.name), cells, evident, dot_is_usual)
        typed[place] = _numbers(cells, mark) if mark else _labels(cells)
    result = pd.DataFrame(typed, copy=False)
    result.columns = table.columns
    return result


def refuse_units(table: pd.DataFrame, missing: tuple[str, ...]) -> None:
    """Refuse a first row that has no number, and text over several columns of numbers."""
    columns = [cells for _, cells in table.items()]
    if len(table) < 4 or any(re.fullmatch(NUMBER, cells.iloc[0]) for cells in columns):
        return
    units = []
    for cells in columns:
        below = _with_gaps(cells.iloc[1:_HEAD], missing).dropna()
        is_text = cells.iloc[0] not in ("", *missing) and not _possible_marks(cells.head(1), ".,")
        if is_text and len(below) and _possible_marks(below, ".,"):
            units.append(cells.iloc[0])
    if len(units) > 1:
        raise ValueError(
            f"the row below the header holds {listing(units)} over numbers, so it seems to give units or "
            "notes; delete it"
        )


def _with_gaps(cells: pd.Series, missing: tuple[str, ...]) -> pd.Series:
    gaps = cells.isin(["", *missing])
    return cells.mask(gaps) if gaps.any() else cells


def _plain_numbers(cells: pd.Series, decimal: str | None) -> pd.Series | None:
    """Numbers as programs write them, which need no pattern matched cell by cell; or else None."""
    text = pa.array(cells)
    head = cells.head(_HEAD).dropna()
    with suppress(pa.ArrowInvalid):
        if head.str.fullmatch("-?[0-9]+").all():
            whole = text.cast(pa.int64())
            if whole.cast(pa.string()).equals(text) and not cells.str.len().gt(_MOST_DIGITS).any():
                return _integers(pd.Series(pd.arrays.ArrowExtensionArray(whole)))
        elif decimal != "," and _possible_marks(head, ".") and head.str.contains(".", regex=False).any():
            numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if np.isfinite(numbers).sum() == cells.count() and not _possible_marks(cells, ","):
                return pd.Series(numbers, copy=True)
    return None


def _possible_marks(cells: pd.Series, marks: str) -> str:
    """The decimal marks under which every cell is a number."""
    head = cells.head(_HEAD)
    return "".join(mark for mark in marks if _all_numbers(head, mark) and _all_numbers(cells, mark))


def _all_numbers(cells: pd.Series, mark: str) -> bool:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{_GROUPING[mark]}][0-9]{{3}})+)"
    pattern = rf"[-+{chr(0x2212)}]?(({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?|[iI]nf)"
    return bool(cells.str.fullmatch(pattern).all())


def _settle_mark(name: str, cells: pd.Series, evident: set[str], dot_is_usual: bool) -> str:
    """Choose for a column that reads both ways, from what the other columns show."""
    doubtful = cells[cells.str.fullmatch(_EITHER_WAY).fillna(False)]
    if len(evident) == 1:
        return next(iter(evident))
    if doubtful.empty or (dot_is_usual and not evident and not doubtful.str.contains(",").any()):
        return "."
    raise ValueError(
        f"{doubtful.iloc[0]!r} in column {name!r} may have a decimal mark or a thousands separator; "
        "say which with decimal='.' or decimal=','"
    )


def _numbers(cells: pd.Series, mark: str) -> pd.Series:
    plain = cells
    if cells.str.contains(r"[^-0-9.eE]" if mark == "." else r"[^-0-9]").any():
        plain = cells.str.replace(rf"^\+|[{_GROUPING[mark]}]", "", regex=True)
        plain = plain.str.replace(mark, ".").str.replace("\u2212", "-")
    if not plain.str.fullmatch(r"-?[0-9]+").all():
        return pd.Series(plain.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan))
    # Identifiers stay text where numbers would merge them: very long ones, or 01 beside 1.
    if plain.str.len().gt(_MOST_DIGITS).any():
        return _labels(cells)
    whole = plain.astype("int64[pyarrow]")
    if plain.str.match("0[0-9]").any() and whole.nunique() < plain.nunique():
        return _labels(cells)
    return _integers(whole)


def _integers(whole: pd.Series) -> pd.Series:
    return whole.astype("Int64" if whole.hasnans else "int64")


def _labels(cells: pd.Series) -> pd.Series:
    if all(label.lower() in ("true", "false") for label in cells.dropna().unique()):
        return cells.str.lower().eq("true").astype("boolean" if cells.hasnans else "bool")
    return _text(cells)


def _text(cells: pd.Series) -> pd.Series:
    """In the type that this version of pandas gives to text."""
    return pa.array(cells).to_pandas()
