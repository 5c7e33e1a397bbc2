"""The `jaxglmm` command. The library loads only once a command runs, so that `--help` is instant."""

import sys

import typer

from . import study

app = typer.Typer(
    help="Generalised linear and mixed models on JAX.", no_args_is_help=True, add_completion=False
)
app.add_typer(study.app, name="study")


def main() -> None:
    try:
        app()
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
