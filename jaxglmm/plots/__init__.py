"""Plots of tables and results. Each takes optional matplotlib axes and returns them.

Names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..lazy import submodule

if TYPE_CHECKING:
    from .fits import calibration as calibration
    from .fits import coefficients as coefficients
    from .fits import random_effects as random_effects
    from .fits import residuals as residuals
    from .fits import roc as roc
    from .lasso import lasso_cv as lasso_cv
    from .lasso import lasso_path as lasso_path

_HOMES = {
    **{
        name: ("fits", name) for name in ("calibration", "coefficients", "random_effects", "residuals", "roc")
    },
    "lasso_cv": ("lasso", "lasso_cv"),
    "lasso_path": ("lasso", "lasso_path"),
    "link_curves": ("links", "curves"),
    "power_curves": ("power", "curves"),
    "against_grid": ("scan", "against_grid"),
    "boxes": ("resplit", "boxes"),
    "frequencies": ("resplit", "frequencies"),
    "intervals": ("simulation", "intervals"),
    "performance": ("simulation", "performance"),
    "bars": ("tables", "bars"),
    "dots": ("tables", "dots"),
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        return submodule(__name__, name)
    module, function = _HOMES[name]
    return getattr(import_module(f".{module}", __name__), function)


def __dir__() -> list[str]:
    return sorted(__all__)
