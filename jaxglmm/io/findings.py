"""What a worked study or a command produces, and the files that it can become."""

import base64
import html
import io
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..atomic import write_atomically
from ..design.tables.files import with_labels, write_csv
from ..pickling import Stamped
from .report import Report, Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Draw = Callable[..., Any]  # draws on the axes that it is given, and returns them

_ACRONYMS = ("aic", "bic", "caic", "auc", "roc", "cv", "copd")
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 68rem;
       margin: 2rem auto; padding: 0 1rem }}
h3 {{ font-size: 1.6rem; line-height: 1.2; margin: 0 0 1rem }}
h4 {{ font-size: 1.05rem; margin: 1.8rem 0 .3rem }}
p {{ max-width: 48rem }}
table {{ display: block; overflow-x: auto; border-collapse: collapse; margin: .6rem 0 1rem; font-size: .9rem;
        font-variant-numeric: tabular-nums }}
th, td {{ padding: .2rem .7rem; text-align: right; vertical-align: top; border-bottom: 1px solid #e3e7ec }}
th {{ font-weight: 600 }}
thead th {{ background: #f2f5f8; text-align: right }}
tbody th {{ text-align: left }}
.warning {{ background: #fff6e0; border-left: 4px solid #d99100; padding: .5rem .8rem }}
.plots {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr));
         gap: 1.5rem }}
figure {{ margin: 1rem 0 0 }}
figcaption {{ font-weight: 600 }}
figcaption::first-letter {{ text-transform: uppercase }}
img {{ width: 100% }}
</style>
{body}
<div class="plots">
{figures}
</div>
</html>
"""


@dataclass(frozen=True, repr=False)
class Findings(Stamped):
    """A report with the tables and plots behind it.

    Attributes:
        title: the report's title.
        sections: what is there to be read.
        tables: every figure, by name.
        plots: by name, functions that draw on the axes that they are given.
        warnings: those given while it was made.
    """

    title: str
    sections: Sequence[Section]
    tables: Mapping[str, pd.DataFrame]
    plots: Mapping[str, Draw]
    warnings: Sequence[str] = ()

    def report(self) -> Report:
        """Describe the findings.

        Returns:
            Text, which shows as HTML in a notebook.
        """
        return Report(self.title, self.sections)

    def __repr__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def figure(self, name: str) -> "Figure":
        """One plot on a figure of its own, which needs no display.

        Args:
            name: one of `plots`.

        Returns:
            The figure.
        """
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 4.6), layout="constrained")
        self.plots[name](figure.subplots())
        return figure

    def to_html(self) -> str:
        """The report and its plots as one page, which loads nothing from elsewhere.

        Returns:
            The page's text.
        """
        return self._page(self._images())

    def to_json(self) -> str:
        """Every table as a list of rows. JSON has no such numbers, so NaN is null and infinity is text.

        Returns:
            The document's text.
        """
        tables = {name: _records(table) for name, table in self.tables.items()}
        document = {"title": self.title, "warnings": list(self.warnings), "tables": tables}
        return json.dumps(document, indent=1, allow_nan=False) + "\n"

    def write(self, folder: str | Path, overwrite: bool = False) -> list[Path]:
        """Write the tables as CSV, the plots as PNG, and report.html.

        Args:
            folder: where to write them. It is made if need be.
            overwrite: whether to replace files. Otherwise nothing is written if one is in the way.

        Returns:
            The files.
        """
        images = self._images()
        contents = {f"{name}.csv": str(write_csv(table)).encode() for name, table in self.tables.items()}
        contents |= {f"{name}.png": image for name, image in images.items()}
        contents["report.html"] = self._page(images).encode()
        files = {Path(folder, name): content for name, content in contents.items()}
        taken = [path for path in files if os.path.lexists(path)]
        if taken and not overwrite:
            raise FileExistsError(f"{taken[0]} exists. Choose another folder, or pass overwrite=True.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            write_atomically(path, content, overwrite)
        return list(files)

    def _images(self) -> dict[str, bytes]:
        buffers = {name: io.BytesIO() for name in self.plots}
        for name, buffer in buffers.items():
            self.figure(name).savefig(buffer, format="png", dpi=130)
        return {name: buffer.getvalue() for name, buffer in buffers.items()}

    def _page(self, images: Mapping[str, bytes]) -> str:
        notices = "".join(f'<p class="warning">{html.escape(text)}</p>\n' for text in self.warnings)
        figures = "\n".join(_figure(name, image) for name, image in images.items())
        return _PAGE.format(title=html.escape(self.title), body=notices + self._repr_html_(), figures=figures)


def _figure(name: str, image: bytes) -> str:
    words = [word.upper() if word in _ACRONYMS else word for word in name.split("_")]
    caption = html.escape(" ".join(words))
    data = base64.b64encode(image).decode()
    picture = f'<img alt="{caption}" src="data:image/png;base64,{data}">'
    return f"<figure><figcaption>{caption}</figcaption>{picture}</figure>"


def _records(table: pd.DataFrame) -> list[dict[str, object]]:
    rows = with_labels(table).to_dict("records")
    return [{str(name): _plain(value) for name, value in row.items()} for row in rows]


def _plain(value: object) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    if pd.isna(value):
        return None
    if value in (np.inf, -np.inf):
        return "Infinity" if value == np.inf else "-Infinity"
    return value if isinstance(value, bool | int | float) else str(value)


def titled(draw: Draw, title: str, ax: "Axes | None" = None) -> "Axes":
    """One of `Findings.plots`, under a title."""
    drawn = draw(ax)
    drawn.set_title(title)
    return drawn
