"""Stable special functions, small solves and Newton's method."""

from functools import partial

from ..lazy import submodule

__getattr__ = partial(submodule, __name__)
