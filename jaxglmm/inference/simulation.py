"""New responses from a fitted model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from ..core import rows
from ..design.labels import match_names
from ..families import Likelihood, Response
from ..model.checks import Names, numbers, require, require_choice, require_count
from ..model.inputs import likelihood_operand
from ..model.sizes import Sizes, given_sizes, sizes_of
from ..model.structure import Factor, operand
from ..runtime import Batched, bucket, run
from .prediction import Rows, linear, rows_of

if TYPE_CHECKING:
    from ..results.fit import Fit


def simulate(
    fit: "Fit",
    n: int = 1,
    seed: int = 0,
    *,
    random: str = "new",
    coef: Any = None,
    re_sd: Any = None,
    re_cov: Any = None,
    dispersion: float | None = None,
    link_params: Mapping[str, float] | None = None,
    data: Any = None,
    trials: Any = None,
    weights: Any = None,
    first: int = 0,
    **new_rows: Any,
) -> np.ndarray:
    """`n` responses (n, rows); with trials, numbers of successes.

    `random` is "new" (fresh effects for every response), "modes" or "zero". `coef` (all of them, or some by
    name), `re_sd` or `re_cov` (by factor name), `dispersion` and `link_params` replace the estimates. `data`
    replaces the design, and may hold any groups; binomial counts then need `trials`, and precisions
    `weights`, unless it has their columns. Each row gets one draw, however many rows its weight stands for.
    A response depends only on `seed` and its place, which counts from `first`.
    """
    if fit.batched:
        raise ValueError("Simulate from one fit: pick a member, as in fits[0].simulate().")
    require_choice("random", random, "new", "modes", "zero")
    require_draws(n, seed)
    if random != "new" and not (re_sd is None and re_cov is None):
        raise ValueError('re_sd and re_cov describe new random effects, so they need random="new".')
    fit = with_values(fit, coef, dispersion, link_params or {})
    at, roots = rows_of(fit, data, random, **new_rows), roots_with(fit, re_sd, re_cov)
    if data is not None and at.frame is not None and at.frame.n_dropped:
        raise ValueError(f"data has {at.frame.n_dropped} rows with missing values: they cannot be simulated.")
    count, length = at.X.shape[1], bucket(at.X.shape[1])
    terms = [_term(*pair, length) for pair in zip(at.factors, roots, strict=True)] if random == "new" else []
    sizes = _sizes(fit, data, at, weights, trials)
    weights, trials = (None if part is None else operand(np.atleast_2d(part), (length,)) for part in sizes)
    drawn, valid = run(
        _draw,
        (np.int64(seed), Batched(first + np.arange(n), dtype=np.uint32), np.int32(count)),
        likelihood_operand(fit.likelihood),
        fit.raw.extra[0],
        operand(linear(fit, at, random), (length,)),
        tuple(terms),
        (weights, trials),
        precise=fit.family == "gamma" and not fit.groups,
        lanes=max(min(8192 // length, 16), 1),
        work=200 * length,
    )
    if not valid.all():
        raise ValueError(
            f"In {np.count_nonzero(~valid)} of the draws, the {fit.link} link took a mean out of the "
            f"{fit.family} family's range."
        )
    return drawn[:, :count]


def require_draws(n: Any, seed: Any) -> None:
    require_count("The number of draws", n)
    require_count("seed", seed, 0, 2**63 - 1)


def _term(factor: Factor, root: Any, length: int) -> rows.RandomTerm:
    levels: Any = np.zeros(bucket(factor.levels, 32))
    Z = operand(factor.Z.swapaxes(1, 2), (factor.width, length))
    return rows.RandomTerm(operand(factor.codes, (length,), np.int32), Z, root, levels)


def _draw(
    counters: Any, likelihood: Likelihood, extra: Any, eta: Any, terms: Any, sizes: Any, *, precise: bool
) -> Any:
    """With `precise`, weights divide the dispersion, as a Gamma GLM's standard errors assume."""
    (seed, place, count), response = counters, Response(jnp.zeros_like(eta), *sizes)
    if precise:
        extra = [*extra[:-1], extra[-1] - jnp.log(jnp.where(response.weights > 0, response.weights, 1.0))]
    y = rows.draw(jax.random.fold_in(jax.random.key(seed), place), likelihood, extra, eta, terms, response)
    valid = ~(jnp.isnan(y) & (np.arange(len(y)) < count)).any()
    binary = likelihood.family.name == "binomial" and response.trials is None
    return y.astype(np.int8 if binary else np.int64 if likelihood.family.discrete else float), valid


def _sizes(fit: "Fit", data: Any, at: Rows, weights: Any, trials: Any) -> Sizes:
    """The weights and trials to draw with."""
    if trials is not None and fit.family != "binomial":
        raise ValueError(f"trials need the binomial family, not {fit.family}.")
    if weights is not None and not fit.weights_are_precisions:
        raise ValueError("weights change the draws only where they are precisions, and here they count rows.")
    own = (
        Sizes(fit.training.inputs.weights, fit.training.inputs.trials)
        if data is None
        else sizes_of(fit, data, at)
    )
    trials = own.trials if trials is None else given_sizes(fit, trials, "trials", data, at)
    weights = own.weights if weights is None else given_sizes(fit, weights, "weights", data, at)
    if trials is None and fit.has_trials:
        raise ValueError("The model was fitted to counts out of trials, so new rows need trials= too.")
    if trials is not None and (data is not None or trials is not own.trials):
        rule = "must be whole numbers that are not missing"
        require(np.atleast_2d(trials), lambda t: t % 1 == 0, "trials", rule, Names())
    if not fit.weights_are_precisions or (weights is None and not fit.has_weights):
        return Sizes(np.ones(at.X.shape[1]), trials)
    if weights is None:
        column = at.frame and at.frame.spec.weights_column
        raise ValueError(
            "The model was fitted with weights, which set each row's variance, so new rows need "
            + f"the column {column!r} or " * bool(column)
            + "weights= too."
        )
    require(np.atleast_2d(weights), np.isfinite, "weights", "cannot be missing", Names())
    return Sizes(weights, trials)


def with_values(fit: "Fit", coef: Any, dispersion: float | None, link_params: Mapping[str, float]) -> "Fit":
    x, direction, family = fit.solution.x.copy(), fit.solution.direction.copy(), fit.likelihood.family
    undetermined = fit.solution.undetermined.copy()
    named = {} if coef is None else coef if hasattr(coef, "items") else _positional(coef, fit.columns)
    for name, value in named.items():
        if name not in fit.columns or np.isinf(value):
            raise ValueError(
                f"coef must give finite values for some of {fit.columns}, not {name!r}: {value}."
            )
        column = fit.columns.index(name)
        if np.isnan(value) and not fit.solution.aliased[0, column]:
            raise ValueError(f"coef is missing for {name}.")
        x[0, column], direction[0, column] = np.nan_to_num(value), 0.0
        undetermined[0, column] = False
    free = {p.name: (column, p) for column, p in enumerate(fit.likelihood.link.free, fit.raw.first_extra)}
    for name, value in link_params.items():
        if name not in free or not free[name][1].lower <= value <= free[name][1].upper:
            raise ValueError(
                f"link_params must be some of {list(free)}, within bounds, not {name!r}: {value}."
            )
        x[0, free[name][0]] = value
    if dispersion is not None:
        if family.dispersion is None or not dispersion > 0:
            raise ValueError(
                f"dispersion must be positive, in a family that has one: {dispersion}, {fit.family}."
            )
        x[0, -1] = dispersion if family.discrete else np.log(dispersion)
    return replace(fit, solution=fit.solution._replace(x=x, direction=direction, undetermined=undetermined))


def _positional(coef: Any, columns: tuple[str, ...]) -> dict[str, float]:
    values = numbers(coef, "coef")
    if values.shape != (len(columns),):
        raise ValueError(f"coef must have {len(columns)} values, for {list(columns)}.")
    return dict(zip(columns, values, strict=True))


def roots_with(fit: "Fit", re_sd: Any, re_cov: Any) -> list[np.ndarray]:
    """Each factor's L. New SDs keep the estimated correlations."""
    roots = {group.name: root[0] for group, root in zip(fit.groups, fit.raw.roots, strict=True)}
    effects = {group.name: group.effects for group in fit.groups}
    for what, given, change in (("re_sd", re_sd, _rescaled), ("re_cov", re_cov, _square_root)):
        if given is None:
            continue
        if not roots:
            raise ValueError(f"{what} needs a model with random effects.")
        by_factor = isinstance(given, Mapping) or (
            isinstance(given, pd.Series) and given.index.isin(roots).all()
        )
        for name, values in (given if by_factor else dict.fromkeys(roots, given)).items():
            if name not in roots:
                raise ValueError(f"{what} names {name!r}, but the factors are {list(roots)}.")
            if isinstance(values, Mapping):
                values = pd.Series(values)
            roots[name] = change(numbers(match_names(values, effects[name], what), what), roots[name], name)
    return list(roots.values())


def _rescaled(sds: np.ndarray, root: np.ndarray, name: str) -> np.ndarray:
    if sds.size not in (1, len(root)) or not (np.isfinite(sds) & (sds >= 0)).all():
        raise ValueError(f"re_sd for {name} must be {len(root)} numbers that are not negative.")
    lengths = np.linalg.norm(root, axis=1, keepdims=True)
    return sds.reshape(-1, 1) * np.divide(root, lengths, out=np.eye(len(root)), where=lengths > 0)


def _square_root(covariance: np.ndarray, root: np.ndarray, name: str) -> np.ndarray:
    covariance = np.atleast_2d(covariance).astype(float)
    if covariance.shape == root.shape and np.allclose(covariance, covariance.T):
        values, vectors = np.linalg.eigh(covariance)
        if values[0] >= -1e-10 * values[-1]:
            return vectors * np.sqrt(np.maximum(values, 0))
    raise ValueError(f"re_cov for {name} must be a {len(root)} x {len(root)} covariance matrix.")
