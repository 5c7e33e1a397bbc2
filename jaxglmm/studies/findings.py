"""What a worked study produces."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..design import write_csv
from ..models.report import Report, Section


@dataclass(frozen=True, repr=False)
class Findings:
    """`sections` are for reading, `tables` hold every figure, and each of `plots` draws on given axes."""

    title: str
    sections: Sequence[Section]
    tables: Mapping[str, pd.DataFrame]
    plots: Mapping[str, Callable[[Any], Any]]

    def report(self) -> Report:
        return Report(self.title, self.sections)

    def __repr__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def figure(self, name: str) -> Any:
        """One plot on a figure of its own, which needs no display."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 5), layout="constrained")
        self.plots[name](figure.subplots())
        return figure

    def write(self, folder: str | Path, overwrite: bool = False) -> list[Path]:
        """The tables as CSV and the plots as PNG. Nothing is written if a file is in the way."""
        tables = {Path(folder, f"{name}.csv"): table for name, table in self.tables.items()}
        plots = {Path(folder, f"{name}.png"): name for name in self.plots}
        if not overwrite and (taken := [path for path in (*tables, *plots) if path.exists()]):
            raise FileExistsError(f"{taken[0]} exists. Choose another folder, or ask to overwrite.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, table in tables.items():
            write_csv(table, path)
        for path, name in plots.items():
            self.figure(name).savefig(path, dpi=130)
        return [*tables, *plots]
