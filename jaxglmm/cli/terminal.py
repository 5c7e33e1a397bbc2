"""Writing to a terminal or a pipe, whatever its encoding and whether or not anyone still reads it."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(content: str | bytes) -> None:
    """Text for reading, or the bytes of a document that stays UTF-8 in any locale, on standard output."""
    _write(sys.stdout, content)


def note(message: str) -> None:
    """One line on standard error."""
    _write(sys.stderr, " ".join(message.splitlines()) + "\n")


def _write(stream: TextIO | None, content: str | bytes) -> None:
    if stream is None:
        return
    if isinstance(content, str):  # a file's labels must not drive the terminal
        content = _CONTROLS.sub("?", content).encode(stream.encoding, "backslashreplace")
    try:
        stream.flush()
        stream.buffer.write(content)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python flushes again as it exits
        if not isinstance(error, BrokenPipeError):
            raise


@contextmanager
def working(activity: str) -> Iterator[None]:
    """A spinner and the time so far, if someone is watching."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn("line"), activity, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        progress.add_task(activity, total=None)
        yield
