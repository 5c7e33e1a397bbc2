"""Tests of whether a fit's link suits its data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...inference import prediction, ratio
from ...inference.estimates import Estimates
from ...model.description import Description
from ...model.linear_predictor import margins
from ...model.problem import Problem
from ...results.fit import Fit, estimates_of


def goodness_of_link(fit: Fit) -> pd.DataFrame:
    """Likelihood-ratio tests of the fit against one with functions of its own linear predictor added.

    Pregibon's adds its square. For a binomial fit, Stukel's adds the square on each side of zero, to test
    the tails apart. A small p-value means a wrong link, or a missing transform or interaction.

    Args:
        fit: a GLM, a mixed model or a batch, with its rows.

    Returns:
        A row for each test, with its `statistic`, `df` and `p_value`.
    """
    return _tests(estimates_of(fit, "goodness_of_link"))


def _tests(fit: Estimates) -> pd.DataFrame:
    ratio.require_likelihood(fit.options, fit.robust)
    fit = ratio.by_maximum_likelihood(fit)
    at = prediction.rows_of(fit.model)
    # Separated rows are fitted perfectly under any link, and say nothing about it.
    eta = np.where(margins(fit.raw, at) == 0, prediction.linear(fit.raw, at, "zero"), 0.0)
    square = np.nan_to_num(eta**2)
    added = {"pregibon": (square, 0 * square)}  # an aliased column lets both tests share compiled code
    if fit.likelihood.family.models_probability:
        added["stukel"] = square * (eta > 0), square * (eta < 0)
    return fit.stacked({name: _test(fit, columns) for name, columns in added.items()}, "test")


def _test(fit: Estimates, columns: tuple[np.ndarray, ...]) -> pd.DataFrame:
    inputs = fit.training.inputs
    X = np.dstack([np.broadcast_to(inputs.X, (inputs.size, inputs.n, inputs.p)), *columns])
    wider = Estimates.of(
        Description.of(Problem.of(replace(inputs, X=X), fit.options), (*fit.columns, "", ""), fit.groups)
    )
    found = ratio.by_chi_square(ratio.statistic(fit, wider), wider.raw.count - fit.raw.count)
    return pd.DataFrame(found).drop(columns="test")
