"""The kernels: one fit each, arrays in and named tuples out. `jit` and `vmap` them under float64."""

from functools import partial

from ..lazy import submodule

__getattr__ = partial(submodule, __name__)
