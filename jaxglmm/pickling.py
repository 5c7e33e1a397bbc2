"""Pickles carry objects between processes of one Python and one jaxglmm, and are refused elsewhere.

They can hold bytecode, which crashes another Python. Unpickling works from the first byte on, so a stamp
that comes first is checked before any of that is loaded.
"""

import pickle
import platform
import sys
from collections.abc import Callable
from typing import TypeVar

from . import version

T = TypeVar("T")


class _Stamp:
    def __reduce__(self) -> tuple[Callable[[str], None], tuple[str]]:
        return _check, (_versions(),)


STAMP = _Stamp()  # unpickling it raises an error under other versions


def stamped(make: Callable[..., object], *args: object) -> tuple[object, ...]:
    """What a `__reduce__` returns so that unpickling checks the versions, and then calls `make(*args)`."""
    return _after_stamp, (STAMP, make, *args)


class Stamped:
    """A class whose pickles begin with the stamp."""

    def __reduce__(self) -> tuple[object, ...]:
        return *stamped(object.__new__, type(self)), self.__getstate__()


def _versions() -> str:
    major, minor = sys.version_info[:2]
    return f"jaxglmm {version.__version__} on {platform.python_implementation()} {major}.{minor}"


def _check(written_by: str) -> None:
    if written_by != _versions():
        raise pickle.UnpicklingError(
            f"This pickle was written by {written_by}, and this is {_versions()}. A pickle only carries "
            "objects between processes of the same versions, such as an executor's workers. To keep a "
            "result, open it where it was written and use its save method, or a study's output folder."
        )


def _after_stamp(_stamp: object, make: Callable[..., T], *args: object) -> T:
    return make(*args)
