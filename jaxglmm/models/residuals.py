"""Residuals and deviances of the training rows."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..core import rows
from ..runtime import run
from . import prediction
from .inputs import likelihood_operand
from .problem import Options, Problem
from .solve import solve

if TYPE_CHECKING:
    from .fit import Fit


def pieces(fit: "Fit", unscaled: bool = False) -> rows.Pieces:
    """Arrays (B, n) at the conditional modes. `unscaled` puts a Gaussian or Gamma dispersion at 1."""
    problem, extra = fit.training, fit._extra.copy()
    if unscaled and not fit.likelihood.family.discrete:
        extra[:, -1] = 0.0
    eta = problem.inputs.by_row(prediction.linear(fit, prediction.rows_of(fit)))
    found = run(
        rows.pieces, likelihood_operand(fit.likelihood), problem.each(extra), eta, problem.inputs.response()
    )
    return rows.Pieces(*(part[:, : problem.inputs.n] for part in found))


def of_type(fit: "Fit", type: str) -> np.ndarray:
    if type not in ("deviance", "pearson", "response", "working"):
        raise ValueError(f'type must be "deviance", "pearson", "response" or "working", not {type!r}.')
    inputs, found = fit.training.inputs, pieces(fit, unscaled=True)
    trials = 1.0 if inputs.trials is None else inputs.trials
    with np.errstate(invalid="ignore", divide="ignore"):
        gap = np.where(trials > 0, inputs.y / trials, found.mean) - found.mean
        if type == "deviance":  # by the score's sign, since the gap may have rounded to zero
            return np.sign(np.where(gap == 0, found.score * found.slope, gap)) * np.sqrt(
                np.abs(found.deviance)
            )
        if type == "pearson":
            return np.where(
                (gap == 0) | (inputs.weights == 0),
                0.0,
                gap * np.sqrt(inputs.weights * trials / found.variance),
            )
        return gap if type == "response" else gap / found.slope


def deviance(fit: "Fit") -> np.ndarray:
    return pieces(fit, unscaled=True).deviance.sum(1)


def null_deviance(fit: "Fit") -> np.ndarray:
    """Zeroing the other columns keeps the design's shape, and so reuses the compiled fit."""
    inputs, link = fit.training.inputs, fit.likelihood.link
    constant = (np.ptp(inputs.X.astype(float), axis=1) == 0)[:, None]
    fixed = link.fix(**{parameter.name: fit._extra[:, k] for k, parameter in enumerate(link.free)})
    likelihood = replace(fit.likelihood, link=fixed)
    null = Problem(
        replace(inputs, X=inputs.X * constant, factors=(), likelihood=likelihood),
        Options(n_starts=fit.options.n_starts),
    )
    solution = solve(null)
    if fit.family == "negative_binomial":  # deviances compare only under one theta
        solution.x[:, -1] = fit._extra[:, -1]
    return deviance(
        replace(fit, likelihood=likelihood, solution=solution, problem=null, groups=(), covariances=None)
    )
