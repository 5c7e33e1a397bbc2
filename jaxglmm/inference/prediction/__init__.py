"""What a fit says about rows: their means, standard errors and classes."""

from ...model.linear_predictor import FAR, linear
from ...model.new_rows import Rows, rows_of
from .classes import auc, confusion, default_random, roc, scored
from .errors import mode_sds
from .predictions import Prediction, predict
from .predictor import effect_variance, means, pieces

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
