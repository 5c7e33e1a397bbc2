"""What a fit says about rows: their means, standard errors and classes."""

from ...model.linear_predictor import linear
from ...model.new_rows import rows_of
from .classes import auc, confusion, default_random, roc, scored
from .errors import mode_sds
from .predictions import predict
from .predictor import means, pieces
