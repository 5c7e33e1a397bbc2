"""Where results go, and in what form."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from ..atomic import is_stream, write_atomically
from . import terminal

if TYPE_CHECKING:
    from ..io.findings import Findings

_FORMATS = {".txt": "text", ".csv": "csv", ".json": "json", ".html": "html", ".htm": "html"}


@dataclass(frozen=True)
class Output:
    format: Annotated[Literal["text", "csv", "json"], Option(help="What to print.")] = "text"
    out: Annotated[
        list[Path] | None,
        Option(
            "--out",
            "-o",
            metavar="PATH",
            help="Write a report with plots (.html), every table (.json), one table (.csv), the text (.txt), "
            "or a folder with the report, the tables and the plots. Repeatable.",
        ),
    ] = None
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table that CSV holds, if not the main one.")
    ] = None
    overwrite: Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")] = False

    def check(self, inputs: Sequence[Path], model: Path | None = None) -> None:
        """Refuse, before any slow work, an output that could not or must not be written."""
        targets = {path: _format(path) for path in self.out or ()}
        if self.table is not None and "csv" not in (self.format, *targets.values()):
            raise ValueError("--table chooses the table for CSV: add --format csv or --out FILE.csv.")
        paths = [path for path in (*(self.out or ()), model) if path is not None]
        places = [Path(os.path.realpath(path)) for path in paths]
        for path, place in zip(paths, places, strict=True):
            if places.count(place) > 1 or place.parent in places:
                raise ValueError(f"{path} would be written over by another output. Give each its own place.")
            self._check_one(path, targets.get(path) == "folder", inputs)

    def _check_one(self, path: Path, is_folder: bool, inputs: Sequence[Path]) -> None:
        if path.exists() and path.is_dir() != is_folder:
            raise ValueError(f"{path} is {'not a' if is_folder else 'a'} folder. Choose another name.")
        at_risk = list(filter(os.path.lexists, path.iterdir() if path.is_dir() else [path]))
        for source in inputs:
            if source.exists() and any(each.exists() and each.samefile(source) for each in at_risk):
                raise ValueError(f"Writing to {path} could replace the input {source}. Choose another place.")
        if at_risk and not self.overwrite:
            state = "is not empty" if is_folder else "exists"
            raise ValueError(f"{path} {state}. Choose another name, or add --overwrite.")
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
            raise ValueError(f"Cannot write {path}: {nearest} is read-only, or is not a folder.")
        if path.is_file() and not is_stream(path) and not os.access(path.resolve().parent, os.W_OK):
            raise ValueError(f"Cannot replace {path}: its folder is read-only.")

    def write(self, findings: "Findings") -> None:
        formats = {path: _format(path) for path in self.out or ()}
        # All are rendered first, so that a mistake in one leaves no file written.
        texts = {path: self._render(findings, form) for path, form in formats.items() if form != "folder"}
        for path in formats:
            if path in texts:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, texts[path].encode(), self.overwrite)
            else:
                findings.write(path, self.overwrite)

    def print(self, findings: "Findings") -> None:
        text = self._render(findings, self.format)
        terminal.show(text if self.format == "text" else text.encode())

    def _render(self, findings: "Findings", format: str) -> str:
        from ..design.tables.files import write_csv

        if format == "text":
            return f"{findings.report()}\n"
        if format != "csv":
            return findings.to_json() if format == "json" else findings.to_html()
        name = self.table or next(iter(findings.tables))
        if name not in findings.tables:
            raise ValueError(f"There is no table {name!r}: choose from {', '.join(findings.tables)}.")
        return str(write_csv(findings.tables[name]))


def _format(path: Path) -> str:
    if path.suffix.lower() in _FORMATS:
        return _FORMATS[path.suffix.lower()]
    if path.is_dir() or not path.suffix[1:].isalpha():
        return "folder"
    raise ValueError(
        f"--out cannot write {path}: end its name in .html, .json, .csv or .txt, or name a folder."
    )
