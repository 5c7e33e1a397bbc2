"""Categorical values: their labels, their order, and the signs that text is not what it seems."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

TRUTH_LEVELS = ("FALSE", "TRUE")
MISSING_MARKS = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "?", "#N/A", "<NA>")
UNCOMPUTED = "#UNCOMPUTED "  # with a cell's address, stands for a workbook's formula that has no stored value
MAX_NUMERIC_LABELS = 6  # text such as "0", "1", "2", "3+" is a factor; many more numbers are a measurement

# Numbers as people type them: with grouping, a currency, a unit, or an accountant's minus.
_NUMBER_LIKE = re.compile(r"[-+\u2212($€£]*\s?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[-)%€]?( [\w/°]{1,5})?")
# R's usual collation: punctuation in this order, then digits, then letters whatever their case or accent.
_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_COLLATION = {ord(mark): rank for rank, mark in enumerate(_PUNCTUATION)} | dict.fromkeys(range(0x300, 0x370))


class CodedColumn(NamedTuple):
    """A factor: codes into distinct labels.

    A "declared" factor has its own order. The other kinds are yet to be sorted: "text" and "dates" as they
    came from the table, and "wanted" once the formula has asked for them as categories.
    """

    codes: np.ndarray
    levels: tuple[str, ...]
    kind: str = "declared"

    def labels(self) -> np.ndarray:
        """Each row's label."""
        return np.array(self.levels, dtype=object)[self.codes]

    def recode(self, levels: Sequence[str]) -> np.ndarray:
        """The codes into other levels, -1 where a label is not among them."""
        place = dict(zip(levels, range(len(levels)), strict=True))
        return np.array([place.get(level, -1) for level in self.levels], np.int32)[self.codes]

    def used(self) -> "CodedColumn":
        """Without the levels that no row has."""
        present = np.bincount(self.codes, minlength=len(self.levels)) > 0
        if present.all():
            return self
        levels = tuple(compress(self.levels, present.tolist()))
        return CodedColumn((np.cumsum(present) - 1)[self.codes], levels, self.kind)

    def ordered(self) -> "CodedColumn":
        """With its levels in their declared order, or else sorted as R sorts them."""
        if self.kind == "declared":
            return self
        levels = tuple(sorted(self.levels, key=collation_key))
        return CodedColumn(self.recode(levels), levels)


def label(value: object) -> str:
    """A value's level name. 2 and 2.0 are one level, so a column's type may change between tables."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return TRUTH_LEVELS[bool(value)]
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else f"{float(str(value)):.15g}"
    return str(value).removesuffix(" 00:00:00")


def from_labels(codes: np.ndarray, labels: Sequence[str], kind: str = "declared") -> CodedColumn:
    """A factor in which equal labels are one level."""
    factor = CodedColumn(codes, tuple(labels), kind)
    levels = tuple(dict.fromkeys(labels))
    return factor if len(levels) == len(labels) else CodedColumn(factor.recode(levels), levels, kind)


def as_factor(values: object) -> CodedColumn:
    """A column as categories. Numbers become levels in rising order."""
    if isinstance(values, CodedColumn):
        return values
    if not isinstance(values, np.ndarray) or values.ndim != 1:
        raise ValueError("levels can be made only from a single column")
    if values.dtype == bool:
        return CodedColumn(values.astype(np.int32), TRUTH_LEVELS)
    codes, distinct = distinct_values(values)
    if values.dtype.kind in "iu":
        return CodedColumn(codes, tuple(map(str, distinct.tolist())))
    return from_labels(codes, [label(value) for value in distinct])


def distinct_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's rank among the sorted distinct values, and those."""
    if len(values) > 2000:  # hashing wins once its fixed cost is paid
        return pd.factorize(values, sort=True, use_na_sentinel=False)
    distinct, codes = np.unique(values, return_inverse=True)
    return codes, distinct


def listing(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message, with a count of the rest."""
    texts = [repr(item) for item in items]
    return ", ".join(texts[:limit]) + _and_more(len(texts) - limit)


def _and_more(count: int) -> str:
    """The end of a list in a message, of which `count` items are left out."""
    return f" and {count:,} more" if count > 0 else ""


def refuse_spoiled_numbers(factor: CodedColumn, name: str, index: pd.Index) -> None:
    """Refuse text that is mostly numbers, naming the cells that are not, even in rows that were dropped."""
    numeric = np.array([bool(_NUMBER_LIKE.fullmatch(level.strip())) for level in factor.levels], bool)
    text_rows = np.flatnonzero(~numeric[factor.codes])
    if 2 * len(text_rows) >= len(factor.codes):
        return
    words = {factor.levels[code].strip() for code in np.flatnonzero(~numeric)} - {""}
    words_mean_missing = words and words <= {*MISSING_MARKS, ".", "-"}
    if numeric.sum() <= MAX_NUMERIC_LABELS and not words_mean_missing:
        return
    escape = f"If they are categories, write factor({name})."
    if not (len(text_rows) or words):
        cause = f"{name} holds numbers stored as text, such as {listing(factor.levels[:3])}."
        raise ValueError(f"{cause} Make it a numeric column. {escape}")
    cells = ", ".join(
        f"{factor.levels[factor.codes[row]]!r} in row {index[row]}" for row in text_rows[:5].tolist()
    )
    cells = cells or f"{listing(sorted(words))} in an incomplete row, perhaps one of units or notes"
    more = _and_more(len(text_rows) - 5)
    raise ValueError(f"{name} holds numbers except for {cells}{more}. Correct or empty those cells. {escape}")


def refuse_lookalikes(factor: CodedColumn, name: str) -> None:
    """Refuse labels that differ only in case, spaces, a final full stop or Unicode form."""
    seen: dict[str, str] = {}
    for level in factor.levels:
        folded = "".join(unicodedata.normalize("NFKD", level).casefold().split()).rstrip(".")
        twin = seen.setdefault(folded, level)
        if twin != level:
            raise ValueError(
                f"{name} has labels that differ only in case, spaces or form: {twin!r} and {level!r}. "
                f"Correct them, or write factor({name}) to keep them apart."
            )


def collation_key(level: str) -> tuple[str, str, str]:
    """Sorts labels as R usually does."""
    plain = unicodedata.normalize("NFD", level)
    folded = plain.casefold()
    return folded.translate(_COLLATION), folded, plain.swapcase()
