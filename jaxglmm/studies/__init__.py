"""Resplit studies, link scans, simulation studies and the three worked analyses."""

from functools import partial

from ..lazy import submodule

__getattr__ = partial(submodule, __name__)
