"""What a fit says about rows: their means, standard errors and classes."""

from ...model.new_rows import Rows, rows_of
from .classes import auc, confusion, default_random, roc, scored
from .errors import mode_sds
from .predictions import Prediction, predict
from .predictor import FAR, effect_variance, linear, means, pieces

__all__ = [
    "FAR",
    "Prediction",
    "Rows",
    "auc",
    "confusion",
    "default_random",
    "effect_variance",
    "linear",
    "means",
    "mode_sds",
    "pieces",
    "predict",
    "roc",
    "rows_of",
    "scored",
]
