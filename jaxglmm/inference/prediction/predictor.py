"""From rows to their linear predictor, and from that to means."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np

from ...core import rows
from ...families import SCALE, Likelihood
from ...fitting import edges
from ...model import messages
from ...model.inputs import likelihood_operand
from ...model.linear_predictor import linear, margins
from ...model.new_rows import Rows, rows_of
from ...model.operands import operand
from ...model.problem import Problem
from ...model.traits import traits_of
from ...numerics.rules import hermite, trapezoid
from ...runtime import bucket, run
from ..estimates import Estimates, T

_NODES_AN_SD = 80


def effect_variances(fit: Estimates, at: Rows) -> list[np.ndarray]:
    """The variance (B, n) that each factor's effects give eta."""
    return [((factor.Z @ root) ** 2).sum(-1) for factor, root in zip(at.factors, fit.raw.roots, strict=True)]


def effect_variance(fit: Estimates, at: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The variance (B, n) that new random effects give eta, and its slopes (B, n, k) in chol."""
    shape = fit.size, at.X.shape[1]
    slopes = np.zeros((*shape, fit.raw.chol.shape[1]))
    for factor, root, turns in zip(at.factors, fit.raw.roots, fit.raw.root_slopes, strict=True):
        slopes += 2 * np.einsum("...ni,...ijk,...nj->...nk", factor.Z, turns, factor.Z @ root, optimize=True)
    return sum(effect_variances(fit, at), np.zeros(shape)), slopes


def means(fit: Estimates, eta: np.ndarray, variance: np.ndarray | None = None) -> rows.Mean:
    """The inverse link at eta (B, n), averaged over normal effects of this variance, with its slopes."""
    found = inverse_link(fit.likelihood, fit.raw.extra, eta, variance)
    if fit.solution.direction.any() and np.isnan(found.value).any():  # a plain formula overflowed
        limit = np.where(eta > 0, *traits_of(fit.likelihood).limits[::-1])
        far = np.isnan(found.value) & fit.solution.direction.any(1, keepdims=True) & ~np.isnan(eta)
        found = found._replace(value=np.where(far, limit, found.value))
    pole = eta**2 < 16 * variance if variance is not None and fit.link == "inverse" else np.False_
    if pole.any():
        messages.warn_caller(
            "Under the inverse link, these random effects can make a mean infinite, so some rows have no "
            'average. Use random="zero", or the log link.',
            UserWarning,
        )
        found = found._replace(value=np.where(pole, np.nan, found.value))
    return found


def inverse_link(
    likelihood: Likelihood, extra: np.ndarray, eta: np.ndarray, variance: np.ndarray | None = None
) -> rows.Mean:
    """`means` at any values (B or 1, extras) of the link's and the family's parameters."""
    n = eta.shape[1]
    shape = (bucket(n),)
    spread = np.zeros(shape) if variance is None else operand(variance, shape)
    rule = hermite(1)
    if variance is not None:
        widest = np.sqrt(np.nanmax(variance, initial=1.0))
        rule = trapezoid(_NODES_AN_SD * int(min(widest + 0.99, 25)) + 1, 12.0)
    arguments = operand(extra, extra.shape[1:]), operand(eta, shape), spread, rule
    found = run(rows.mean, likelihood_operand(likelihood), *arguments, work=200 * n)
    return rows.Mean(*(part[:, :n] for part in found))


def pieces(fit: Estimates, unscaled: bool = False) -> rows.Pieces:
    """The training rows' arrays (B, n) at the modes. `unscaled` puts a Gaussian or Gamma dispersion at 1."""
    at = rows_of(fit.model)
    extra = fit.raw.extra.copy()
    if unscaled and fit.likelihood.family.has_scale:
        extra[:, fit.likelihood.position(SCALE)] = 0.0
    eta = linear(fit.raw, at)
    found = _by_row(rows.pieces, fit.training, extra, eta)
    rounded = ~(found.deviance < -2 * np.log(edges.ROUNDED)) if edges.may_round(fit.likelihood) else np.False_
    if rounded.any():
        exact = _by_row(rows.pieces, edges.with_tails(fit.training), extra, eta)
        found = jax.tree.map(partial(np.where, rounded), exact, found)
    if fit.solution.direction.any():  # a separated row is fitted perfectly, and carries no information
        separated = margins(fit.raw, at) != 0
        found = rows.Pieces(*(np.where(separated, 0.0, part) for part in found))
        found = found._replace(mean=means(fit, eta).value)
    return found


def family_scores(fit: Estimates) -> np.ndarray:
    """The slopes (B, n, k) of the training rows' log-densities in the family's parameters."""
    at = rows_of(fit.model)
    found = _by_row(rows.family_scores, fit.training, fit.raw.extra, linear(fit.raw, at))
    return np.where(margins(fit.raw, at)[..., None] == 0, np.asarray(found), 0.0)


def _by_row(kernel: Callable[..., T], problem: Problem, extra: np.ndarray, eta: np.ndarray) -> T:
    inputs = problem.inputs
    arguments = problem.by_member(extra), inputs.by_row(eta), inputs.response()
    found = run(kernel, likelihood_operand(inputs.likelihood), *arguments)
    return jax.tree.map(lambda part: part[:, : inputs.n], found)
