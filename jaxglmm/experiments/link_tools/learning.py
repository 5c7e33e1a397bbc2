"""A monotone spline link, learnt from the data together with the coefficients."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax

from ...core.model import Model, to_coordinates
from ...design import build
from ...inference import prediction, wald
from ...inference.estimates import Estimates
from ...io.report import Report, Reported
from ...links import Link, spline
from ...links.spline import log_odds
from ...model.building import from_frame
from ...model.checks import require_count
from ...model.limits import check_design
from ...model.options import Options
from ...numerics.control import choose
from ...numerics.linalg import eliminate
from ...results import status
from ...results.fit import Fit

_PENALTIES = np.geomspace(1e4, 0.1, 11)
_MAX_PIECES = 40
_MAX_STEPS = 500
_TOLERANCE = 1e-8  # of the squared distance to the optimum, in standard errors


class _Optimum(NamedTuple):
    coef: Any
    log_slopes: Any
    covariance: Any
    slopes_covariance: Any
    loglik: Any
    edf: Any
    evidence: Any  # the log marginal likelihood by Laplace's method, up to a constant
    converged: Any


@dataclass(frozen=True, eq=False, repr=False)
class LearnedLink(Reported):
    """`se`, `edf` and `aic` allow for the link having been learnt, as do the errors of a fit with `link`."""

    link: Link
    coef: pd.Series
    se: pd.Series
    loglik: float
    edf: float  # the effective number of parameters, coefficients included
    penalty: float
    logit: Fit
    _held: Fit  # with these coefficients and this link, to predict with

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"estimate": self.coef, "se": self.se}).rename_axis("term").reset_index()

    @property
    def aic(self) -> float:
        return 2 * self.edf - 2 * self.loglik

    def predict(self, data: Any = None, *, type: str = "response", offset: Any = None) -> Any:
        return self._held.predict(data, type=type, offset=offset)

    def summary(self) -> Report:
        facts = {"Formula": self.logit.formula, "Rows": self.logit.nobs, "Penalty": self.penalty}
        criteria = pd.DataFrame(
            [[self.loglik, self.edf, self.aic], [self.logit.loglik, self.logit.n_parameters, self.logit.aic]],
            ["spline", "logit"],
            ["loglik", "parameters", "aic"],
        )
        table = wald.table(self.coef.to_numpy(), self.se.to_numpy(), wald.NORMAL, 0.95)
        coefficients = table.set_axis(self.coef.index)[["estimate", "se", "lower", "upper"]]
        return Report("Monotone spline link", [facts, ("", criteria), ("Coefficients", coefficients)])


def learn_link(
    formula: str,
    data: Any,
    pieces: int = 8,
    penalty: float | None = None,
    *,
    weights: Any = None,
    offset: Any = None,
) -> LearnedLink:
    """A binomial GLM whose link is `links.spline`, with `pieces` slopes across the bulk of the data.

    `penalty` weighs the squared differences of neighbouring log-slopes, and a large one gives the logit. By
    default the marginal likelihood chooses it.
    """
    require_count("pieces", pieces, 2, _MAX_PIECES)
    if not (penalty is None or (isinstance(penalty, Real) and 0 < float(penalty) < np.inf)):
        raise ValueError(f"penalty must be a positive number, not {penalty!r}.")
    logit, eta = _logit(formula, data, weights, offset)
    low, high = (
        np.quantile(eta, [0.025, 0.975])
        if np.ptp(np.quantile(eta, [0.025, 0.975]))
        else (eta.min(), eta.max())
    )
    centre, spacing = (low + high) / 2, (high - low) / pieces
    penalties = _PENALTIES if penalty is None else np.array([float(penalty)])
    arguments = logit.raw.beta[0], penalties, np.float64(centre), np.float64(spacing)
    path = jax.tree.map(lambda part: part[0], logit.training.run(_learn, *arguments, pieces=int(pieces)))
    if not path.converged.any():
        raise ValueError(
            f"No optimum was found with penalty={penalties.max():g}: try a larger one, or fewer pieces."
        )
    chosen = np.where(path.converged, path.evidence, -np.inf).argmax()
    best = jax.tree.map(lambda part: part[chosen], path)
    link = spline(best.log_slopes.tolist(), float(centre), float(spacing))
    variances, axes = np.linalg.eigh(best.slopes_covariance)
    root = (axes[:, 1:] * np.sqrt(variances[1:])).T  # the log-slopes sum to zero, so one variance is 0
    link = replace(link, uncertainty=np.pad(root, ((0, 0), (len(link.parameters) - pieces, 0))))
    values = {name: np.array([value]) for name, value in link.values.items()}
    held = replace(
        logit.with_model(likelihood=replace(logit.likelihood, link=link.fix(**values))),
        solution=logit.solution._replace(x=best.coef[None], covariance=best.covariance[None]),
    )
    return LearnedLink(
        link,
        held.coef,
        held.se,
        float(best.loglik),
        float(best.edf),
        float(penalties[chosen]),
        Fit(logit),
        Fit(held),
    )


def _logit(formula: str, data: Any, weights: Any, offset: Any) -> tuple[Estimates, np.ndarray]:
    """The starting fit, and the linear predictor of the rows that count."""
    frame = build(formula, data, weights=weights, offset=offset, check=check_design)
    if frame.random:
        raise ValueError(
            "learn_link takes no random effects. Learn the link without them, then pass it to glmm()."
        )
    fit = Estimates.of(from_frame(frame, "binomial", "logit", Options()))
    if fit.status != "converged":
        raise ValueError(f"A link cannot be learnt from these data. {status.explain(fit)}")
    eta = prediction.linear(fit.raw, prediction.rows_of(fit.model))[0, fit.training.inputs.used]
    if np.ptp(eta) < 1e-8:
        raise ValueError("The linear predictor is the same on every row, so it says nothing of the link.")
    return fit, eta


def _learn(
    model: Model, start: Array, penalties: Array, centre: Array, spacing: Array, pieces: int
) -> _Optimum:
    """Each penalty's optimum in turn. The log-slopes sum to zero, since the coefficients carry the scale."""
    basis, response, p = model.basis, model.response, len(start)
    levels = np.tri(pieces, pieces - 1, -1)
    levels -= levels.mean(0)

    def loglik(x: Array) -> Array:
        odds = log_odds(model.fixed(x[:p]), levels @ x[p:], centre, spacing)
        return model.likelihood.kernel(odds, jnp.zeros(0), response).sum()

    def step(state: tuple[Array, Array], penalty: Array) -> tuple[tuple[Array, Array], _Optimum]:
        (x, information), ridge = state, jnp.concatenate([basis.aliased * 1.0, jnp.full(pieces - 1, penalty)])

        def objective(x: Array) -> Array:
            return ridge @ x**2 / 2 - loglik(x)

        x = _minimise(objective, x, eliminate(information + jnp.diag(ridge)).root())
        information = -jax.hessian(loglik)(x)
        hessian = eliminate(information + jnp.diag(ridge))
        (value, gradient), covariance = jax.value_and_grad(objective)(x), hessian.inverse()
        converged = (hessian.pivots > 0).all() & (gradient @ covariance @ gradient < 100 * _TOLERANCE)
        found = _Optimum(
            coef=x[:p] @ basis.transform,
            log_slopes=levels @ x[p:],
            covariance=basis.transform.T @ covariance[:p, :p] @ basis.transform,
            slopes_covariance=levels @ covariance[p:, p:] @ levels.T,
            loglik=ridge @ x**2 / 2 - value + model.likelihood.remainder(jnp.zeros(0), response),
            edf=(covariance * information).sum(),
            evidence=((pieces - 1) * jnp.log(penalty) - jnp.log(hessian.pivots).sum()) / 2 - value,
            converged=converged,
        )
        return choose(converged, (x, information), state), found

    x = jnp.concatenate([to_coordinates(basis, start), jnp.zeros(pieces - 1)])
    weights = model.likelihood.information(model.fixed(x[:p]), jnp.zeros(0), response)
    return lax.scan(step, (x, jnp.pad(basis.gram(weights), (0, pieces - 1))), penalties)[1]


def _minimise(objective: Any, start: Array, root: Array) -> Array:
    """L-BFGS needs a well-scaled problem, so it moves in standard errors: x = start + z @ root."""
    import optax

    def scaled(z: Array) -> Array:
        return objective(start + z @ root)

    solver = optax.lbfgs(linesearch=optax.scale_by_backtracking_linesearch(40))

    def iterate(carry: Any) -> Any:
        z, state, _, steps = carry
        value, gradient = jax.value_and_grad(scaled)(z)
        change, state = solver.update(gradient, state, z, value=value, grad=gradient, value_fn=scaled)
        return z + change, state, gradient @ gradient, steps + 1

    zero = jnp.zeros_like(start)
    first = zero, solver.init(zero), jnp.inf, 0
    return (
        start + lax.while_loop(lambda c: (c[2] > _TOLERANCE) & (c[3] < _MAX_STEPS), iterate, first)[0] @ root
    )
