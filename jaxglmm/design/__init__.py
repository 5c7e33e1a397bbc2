"""Formulas and tables to arrays, with a JSON-able record of what was learnt in training."""

from .groups import Grouping, GroupingSpec
from .matrix import Term
from .shared import SharedCoding
from .spec import Frame, Predictor, Spec
from .tables.files import read_table, write_csv
from .training import build, build_together
