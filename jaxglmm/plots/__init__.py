"""Plots of tables and results. Each takes optional matplotlib axes and returns them."""

from .fits import calibration, coefficients, random_effects, residuals, roc
from .lasso import lasso_cv, lasso_path
from .links import curves as link_curves
from .resplit import boxes, frequencies
from .scan import against_grid
from .simulation import intervals, performance, power_curves
from .tables import bars, dots

__all__ = [
    "against_grid", "bars", "boxes", "calibration", "coefficients", "dots", "frequencies", "intervals",
    "lasso_cv", "lasso_path", "link_curves", "performance", "power_curves", "random_effects", "residuals",
    "roc",
]  # fmt: skip
