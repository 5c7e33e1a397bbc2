"""From a file's text cells to numbers, booleans and labels."""

import numpy as np
import pandas as pd

NUMBER = r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?"
_EITHER_WAY = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 may be a thousand or little more than one
_GROUPING = {".": ",' \u00a0\u202f\u2019", ",": ".' \u00a0\u202f\u2019"}


def typed_columns(
    table: pd.DataFrame, decimal: str | None, missing: tuple[str, ...], *, dot_is_usual: bool
) -> pd.DataFrame:
    """A column with any cell that is not a number stays text, for `build` to name that cell."""
    columns = {str(name): cells.mask(cells.isin(["", *missing])) for name, cells in table.items()}
    marks = {name: _possible_marks(cells, decimal or ".,") for name, cells in columns.items()}
    evident = {mark for mark in marks.values() if len(mark) == 1}
    typed = {}
    for name, cells in columns.items():
        mark = marks[name]
        if len(mark) == 2:
            mark = _settle_mark(name, cells, evident, dot_is_usual)
        typed[name] = _numbers(cells, mark) if mark else _labels(cells)
    return pd.DataFrame(typed)


def _possible_marks(cells: pd.Series, marks: str) -> str:
    """The decimal marks under which every cell is a number."""

    def all_numbers(sample: pd.Series, mark: str) -> bool:
        whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{_GROUPING[mark]}][0-9]{{3}})+)"
        pattern = rf"[-+{chr(0x2212)}]?(({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?|[iI]nf)"
        return bool(sample.str.fullmatch(pattern).all())

    return "".join(mark for mark in marks if all_numbers(cells.head(20), mark) and all_numbers(cells, mark))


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
    if plain.str.len().gt(18).any():
        return _labels(cells)
    whole = plain.astype("int64[pyarrow]")
    if plain.str.match("0[0-9]").any() and whole.nunique() < plain.nunique():
        return _labels(cells)
    return whole.astype("Int64" if whole.hasnans else "int64")


def _labels(cells: pd.Series) -> pd.Series:
    lower = cells.str.lower()
    if lower.dropna().isin(["true", "false"]).all():
        return lower.eq("true").astype("boolean" if cells.hasnans else "bool")
    return pd.Series(cells.to_numpy(object, na_value=np.nan)).infer_objects()
