"""Penalised GLMs with glmnet's conventions: the lasso, the elastic net and ridge."""

from .interface import fit_lasso, lasso
from .result import LassoFit

__all__ = ["LassoFit", "fit_lasso", "lasso"]
