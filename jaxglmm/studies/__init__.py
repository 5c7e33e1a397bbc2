"""Three published analyses, and their data."""

from functools import partial

from ..lazy import submodule

__getattr__ = partial(submodule, __name__)
