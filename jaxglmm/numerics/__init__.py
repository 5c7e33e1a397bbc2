"""Stable special functions, small solves and the one Newton loop."""

from functools import partial

from ..lazy import submodule

__getattr__ = partial(submodule, __name__)
