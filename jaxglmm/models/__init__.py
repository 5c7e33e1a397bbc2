"""The public interface: checked inputs, the fitting strategy, results and inference."""

from functools import partial

from ..lazy import submodule

__getattr__ = partial(submodule, __name__)
