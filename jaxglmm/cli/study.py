"""`jaxglmm study`: the worked analyses."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

app = typer.Typer(help="Run a published analysis, and compare it with the paper.", no_args_is_help=True)

Out = Annotated[
    Path | None, typer.Option(help="A folder for the tables (CSV) and plots (PNG).", file_okay=False)
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]


def _present(run: Callable[[], Any], out: Path | None, overwrite: bool) -> None:
    with Console(stderr=True).status("Compiling and fitting"):
        findings = run()
    print(findings.report())
    if out is not None:
        print(f"\nWrote {len(findings.write(out, overwrite))} files to {out}.")


@app.command()
def wisconsin(out: Out = None, overwrite: Overwrite = False) -> None:
    """Four links by four random-effect structures on the Wisconsin breast cancer data."""
    from ..studies import wisconsin

    _present(wisconsin.run, out, overwrite)
