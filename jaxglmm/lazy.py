"""A package's modules as its attributes, each imported when it is first asked for."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from .collector import collector_paused


def submodule(package: str, name: str) -> ModuleType:
    """For a package's `__getattr__`: its module of that name, or else an AttributeError."""
    is_public = name.isidentifier() and not name.startswith("_")  # importing __main__ would run it
    if not is_public or find_spec(f"{package}.{name}") is None:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    with collector_paused():
        return import_module(f"{package}.{name}")
