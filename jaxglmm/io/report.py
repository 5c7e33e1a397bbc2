"""Summaries that print as text and show as HTML in a notebook."""

import html
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..pickling import Stamped

# A paragraph, labelled facts, or a table with its heading.
Section = str | Mapping[str, object] | tuple[str, pd.DataFrame]

_WIDTH = 100
_NOT_FINITE = {"nan": "NA", "inf": "Inf", "-inf": "-Inf"}
_FACT = '<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>'


class Report(str):
    """The text of a summary. Users' names and labels stay text in its HTML."""

    title: Any  # text; typed so because it takes the place of the string method
    sections: tuple[Section, ...]

    def __new__(cls, title: str, sections: Iterable[Section] = ()) -> "Report":
        sections = tuple(section for section in sections if len(section))
        report = super().__new__(cls, "\n\n".join([title, *map(_text, sections)]))
        report.title = title
        report.sections = sections
        return report

    def __getnewargs__(self) -> tuple[str, tuple[Section, ...]]:  # type: ignore[override]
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
        """The figures.

        Returns:
            A copy of `table`.
        """
        return self.table.copy()  # type: ignore[attr-defined]


def number(value: object) -> str:
    """A cell: about five significant digits, and anything that is no float as it is."""
    if value is None or value is pd.NA:
        return ""
    if not isinstance(value, float | np.floating):
        return str(value)
    value = float(value)
    size = abs(value)
    if not np.isfinite(value):
        return _NOT_FINITE[str(value)]
    if 0 < size < 1e-3 or size >= 1e9:
        return f"{value:.3e}"
    if 0 < size < 0.1:
        return f"{value:.5f}"
    return f"{value:.4f}" if size < 100 else f"{value:.3f}"


def p_value(value: float) -> str:
    if np.isnan(value):
        return "NA"
    return "<2e-16" if value < 2e-16 else f"{value:.3g}"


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
    text = "\n".join(line.rstrip() for line in lines)
    return f"{heading}:\n{text}" if heading else text


def _html(section: Section) -> str:
    if isinstance(section, str):
        return f"<p>{html.escape(section)}</p>"
    if isinstance(section, Mapping):
        rows = [
            _FACT.format(html.escape(name), html.escape(number(value))) for name, value in section.items()
        ]
        return f"<table>{''.join(rows)}</table>"
    heading, table = section
    title = f"<h4>{html.escape(heading)}</h4>\n" if heading else ""
    return title + _cells(table).to_html(index=_labelled(table), border=0)


def _labelled(table: pd.DataFrame) -> bool:
    return not isinstance(table.index, pd.RangeIndex) or table.index.name is not None
