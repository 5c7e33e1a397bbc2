"""Summaries that print as text and show as HTML in a notebook."""

import html
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..pickling import Stamped

# A paragraph, labelled facts, or a table with its heading.
Section = str | Mapping[str, Any] | tuple[str, pd.DataFrame]

_WIDTH = 100


class Report(str):
    """The text of a summary. Users' names and labels stay text in its HTML."""

    title: Any  # text, in place of the string method
    sections: tuple[Section, ...]

    def __new__(cls, title: str, sections: Iterable[Section] = ()) -> "Report":
        sections = tuple(section for section in sections if len(section))
        report = super().__new__(cls, "\n\n".join([title, *map(_text, sections)]))
        report.title, report.sections = title, sections
        return report

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.title, self.sections

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        body = "\n".join(map(_html, self.sections))
        classes = "jaxglmm tex2jax_ignore mathjax_ignore"  # a name between dollar signs is no formula
        return f'<div class="{classes}">\n<h3>{html.escape(self.title)}</h3>\n{body}\n</div>'


class Reported(Stamped):
    """A result that prints, and shows in a notebook, as its summary."""

    def summary(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class Tabled(Reported):
    """A result whose figures are in a tidy `table`."""

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()  # type: ignore[attr-defined]


def number(value: Any) -> str:
    """A cell: about five significant digits, and anything that is no float as it is."""
    if value is None or value is pd.NA:
        return ""
    if not isinstance(value, float | np.floating):
        return str(value)
    value = float(value)
    if not np.isfinite(value):
        return "NA" if np.isnan(value) else "Inf" if value > 0 else "-Inf"
    if value == 0 or 1e-3 <= abs(value) < 1e9:
        return f"{value:.{5 if 0 < abs(value) < 0.1 else 4 if abs(value) < 100 else 3}f}"
    return f"{value:.3e}"


def p_value(value: float) -> str:
    return "NA" if np.isnan(value) else "<2e-16" if value < 2e-16 else f"{value:.3g}"


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(number)


def _text(section: Section) -> str:
    if isinstance(section, str):
        return textwrap.fill(section, _WIDTH, break_long_words=False, break_on_hyphens=False)
    if isinstance(section, Mapping):
        width = max(map(len, section)) + 1
        return "\n".join(f"{name + ':':<{width}} {number(value)}" for name, value in section.items())
    heading, table = section
    lines = _cells(table).to_string(index=_labelled(table)).splitlines() if table.size else ["(none)"]
    return "\n".join([f"{heading}:"] * bool(heading) + [line.rstrip() for line in lines])


def _html(section: Section) -> str:
    if isinstance(section, str):
        return f"<p>{html.escape(section)}</p>"
    if isinstance(section, Mapping):
        cell = '<{0} style="text-align:left">{1}</{0}>'.format
        rows = (
            cell("th", html.escape(name)) + cell("td", html.escape(number(v))) for name, v in section.items()
        )
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
    heading, table = section
    title = f"<h4>{html.escape(heading)}</h4>\n" if heading else ""
    return title + _cells(table).to_html(index=_labelled(table), border=0)


def _labelled(table: pd.DataFrame) -> bool:
    return not isinstance(table.index, pd.RangeIndex) or table.index.name is not None
