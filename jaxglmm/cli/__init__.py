"""The `jaxglmm` command. The library loads only once a command runs, so that `--help` is instant."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from ..version import __version__
from . import models, predict, resplit, scan, study, terminal
from .command import add_command, group

app = group(
    """Generalised linear and mixed models on JAX.

    \b
    Examples:
      jaxglmm fit trial.csv "cured ~ dose + (1 | site)" --out report.html
      jaxglmm study wisconsin
      jaxglmm fit --help
    """
)
for _command in (models.fit, models.compare, resplit.resplit, scan.scan, predict.predict):
    add_command(app, _command)
app.add_typer(study.app, name="study")


def _version(asked: bool) -> None:
    if asked:
        terminal.show(f"jaxglmm {__version__}\n")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:  # the process is ours, and collecting garbage would take a fifth of a short run
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    sys.exit(_status(arguments))


def _status(arguments: Sequence[str] | None) -> int:
    try:
        return app(arguments, prog_name="jaxglmm", standalone_mode=False) or 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        if context and error.format_message() == "Missing command.":
            terminal.show(context.get_help() + "\n")
            return 2
        hint = f" See {context.command_path} --help." if context else ""
        terminal.note(f"error: {error.format_message().rstrip('.')}.".replace("?.", "?") + hint)
        return 2
    except OSError as error:
        terminal.note(f"error: {error.filename}: {error.strerror}." if error.filename else f"error: {error}")
    except ValueError as error:
        terminal.note(f"error: {error}")
    except MemoryError:
        terminal.note("error: There is not enough memory. Try fewer rows, terms or splits.")
    return 1
