"""From rows to their linear predictor, and from that to means."""

from typing import TYPE_CHECKING

import numpy as np

from ...core import rows
from ...families import Likelihood
from ...fitting import edges
from ...fitting.edges import ROUNDED
from ...model import messages
from ...model.inputs import likelihood_operand
from ...model.new_rows import Rows, rows_of
from ...model.problem import Problem, fixed_part, random_part
from ...model.structure import operand
from ...model.traits import traits_of
from ...numerics.rules import hermite, trapezoid
from ...runtime import bucket, run

if TYPE_CHECKING:
    from ...results.fit import Fit

FAR = 1e9  # stands for infinity along a separating direction, and keeps the order within such rows
_NODES_AN_SD = 80


def margins(fit: "Fit", at: Rows) -> np.ndarray:
    """How fast (B, n) separation sends each row's eta to infinity; 0 where it stays finite."""
    direction = fit.solution.direction
    if not direction.any():
        return np.broadcast_to(0.0, (len(direction), at.X.shape[1]))
    margin, size = fixed_part(at.X, direction), fixed_part(np.abs(at.X), np.abs(direction))
    return np.where(np.abs(margin) > np.maximum(1e-8 * size, 1e-200), margin, 0.0)


def linear(fit: "Fit", at: Rows, random: str = "modes") -> np.ndarray:
    """eta (B, n), in which a separated row lies `FAR` away."""
    eta = fixed_part(at.X, fit.raw.beta, at.offset)
    if random == "modes" and at.factors:
        eta = eta + random_part(at.factors, fit.raw.modes)
    return eta + FAR * margins(fit, at) if fit.solution.direction.any() else eta


def effect_variances(fit: "Fit", at: Rows) -> list[np.ndarray]:
    """The variance (B, n) that each factor's effects give eta."""
    return [((factor.Z @ root) ** 2).sum(-1) for factor, root in zip(at.factors, fit.raw.roots, strict=True)]


def effect_variance(fit: "Fit", at: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The variance (B, n) that new random effects give eta, and its slopes (B, n, k) in theta."""
    shape = len(fit.rows_used), at.X.shape[1]
    slopes = np.zeros((*shape, fit.raw.theta.shape[1]))
    for factor, root, turns in zip(at.factors, fit.raw.roots, fit.raw.root_slopes, strict=True):
        slopes += 2 * np.einsum("...ni,...ijk,...nj->...nk", factor.Z, turns, factor.Z @ root, optimize=True)
    return sum(effect_variances(fit, at), np.zeros(shape)), slopes


def means(fit: "Fit", eta: np.ndarray, variance: np.ndarray | None = None) -> rows.Mean:
    """The inverse link at eta (B, n), averaged over normal effects of this variance, with its slopes."""
    found = inverse_link(fit.likelihood, fit.raw.extra, eta, variance)
    if fit.solution.direction.any() and np.isnan(found.value).any():  # a plain formula overflowed
        limit = np.where(eta > 0, *traits_of(fit.likelihood).limits[::-1])
        far = np.isnan(found.value) & fit.solution.direction.any(1, keepdims=True) & ~np.isnan(eta)
        found = found._replace(value=np.where(far, limit, found.value))
    if variance is not None and fit.link == "inverse" and (pole := eta**2 < 16 * variance).any():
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
    n, shape = eta.shape[1], (bucket(eta.shape[1]),)
    spread, rule = np.zeros(shape), hermite(1)
    if variance is not None:
        widest = np.sqrt(np.nanmax(variance, initial=1.0))
        spread, rule = (
            operand(variance, shape),
            trapezoid(_NODES_AN_SD * int(min(widest + 0.99, 25)) + 1, 12.0),
        )
    arguments = operand(extra, extra.shape[1:]), operand(eta, shape), spread, rule
    found = run(rows.mean, likelihood_operand(likelihood), *arguments, work=200 * n)
    return rows.Mean(*(part[:, :n] for part in found))


def may_round(likelihood: Likelihood) -> bool:
    """Whether this is a probability by a plain formula, which can round to 0 or 1 in a tail."""
    plain = likelihood.family.name == "binomial" and likelihood.link.log_probs is None
    return plain and not traits_of(likelihood).reachable_edges


def pieces(fit: "Fit", unscaled: bool = False) -> rows.Pieces:
    """The training rows' arrays (B, n) at the modes. `unscaled` puts a Gaussian or Gamma dispersion at 1."""
    at, extra = rows_of(fit), fit.raw.extra.copy()
    if unscaled and not fit.likelihood.family.discrete:
        extra[:, -1] = 0.0
    eta, problem = linear(fit, at), fit.training
    found = _pieces(problem, extra, eta)
    if may_round(fit.likelihood) and (rounded := ~(found.deviance < -2 * np.log(ROUNDED))).any():
        exact = _pieces(edges.with_tails(problem), extra, eta)
        found = rows.Pieces(*(np.where(rounded, new, old) for new, old in zip(exact, found, strict=True)))
    if fit.solution.direction.any():  # a separated row is fitted perfectly, and carries no information
        separated = margins(fit, at) != 0
        found = rows.Pieces(*(np.where(separated, 0.0, part) for part in found))
        found = found._replace(mean=means(fit, eta).value)
    return found


def _pieces(problem: Problem, extra: np.ndarray, eta: np.ndarray) -> rows.Pieces:
    inputs = problem.inputs
    arguments = problem.by_member(extra), inputs.by_row(eta), inputs.response()
    found = run(rows.pieces, likelihood_operand(inputs.likelihood), *arguments)
    return rows.Pieces(*(part[:, : inputs.n] for part in found))
