"""Warnings that point at the user's own line."""

import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_quiet = ContextVar("quiet", default=False)


class FitWarning(UserWarning):
    """A fit's status is not "converged"."""


@contextmanager
def quietly() -> Iterator[None]:
    """Drop this package's warnings, for a caller that counts them itself. Warning filters would do so
    for every thread of the process.
    """
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def warn_caller(text: str, category: type[Warning] = FitWarning) -> None:
    """Point the warning at the first line outside this package."""
    if _quiet.get():
        return
    level = 1
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level = level + 1
        frame = frame.f_back
    warnings.warn(text, category, stacklevel=level)


def counts(statuses: np.ndarray) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(statuses).most_common())
