"""New responses from a fitted model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ..core import rows
from ..families import Response
from ..runtime import Batched, bucket, pad, run
from . import prediction
from .inputs import by_rows, likelihood_operand, numbers

if TYPE_CHECKING:
    from .fit import Fit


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
    **new_rows: Any,
) -> np.ndarray:
    """`n` responses (n, rows); with trials, numbers of successes. Each depends only on `seed` and its place.

    `random` is "new" (fresh effects for every response), "modes" or "zero". `coef` (all of them, or some by
    name), `re_sd` or `re_cov` (by factor name), `dispersion` and `link_params` replace the estimates. `data`
    replaces the design, and may hold any groups; binomial counts then need `trials` too, unless it has them.
    """
    if fit.batched:
        raise ValueError("Simulate from one fit: pick a member, as in fits[0].simulate().")
    if random not in ("new", "modes", "zero"):
        raise ValueError(f'random must be "new", "modes" or "zero", not {random!r}.')
    if not isinstance(n, int | np.integer) or n < 1 or not isinstance(seed, int | np.integer):
        raise ValueError(
            f"n must be a positive whole number and seed a whole number, not {n!r} and {seed!r}."
        )
    fit = _with_values(fit, coef, dispersion, link_params or {})
    at = prediction.rows_of(fit, data, random, **new_rows)
    if at.frame is not None and data is not None and at.frame.n_dropped:
        raise ValueError(
            f"data has {at.frame.n_dropped} rows with missing values, which cannot be simulated."
        )
    count, length = at.X.shape[1], bucket(at.X.shape[1])
    terms = (
        tuple(
            rows.RandomTerm(
                pad(f.codes[0], (length,), np.int32),
                pad(f.Z[0].T, (f.width, length)),
                root,
                np.zeros(bucket(f.levels, 32)),
            )  # type: ignore[arg-type]
            for f, root in zip(at.factors, _roots(fit, re_sd, re_cov), strict=True)
        )
        if random == "new"
        else ()
    )
    response = _sizes(fit, data, at, trials, length)
    eta, likelihood = (
        pad(prediction.linear(fit, at, random)[0], (length,)),
        likelihood_operand(fit.likelihood),
    )
    places = Batched(np.arange(n), dtype=np.uint32)
    lanes = max(min(8192 // length, 16), 1)
    drawn, valid = run(
        _draw,
        np.int64(seed),
        places,
        np.int32(count),
        likelihood,
        fit._extra[0],
        eta,
        terms,
        response,
        lanes=lanes,
        work=200 * length,
    )
    if not valid.all():
        raise ValueError(
            f"In {np.count_nonzero(~valid)} of the draws, the {fit.link} link took a mean out of the {fit.family} family's range."
        )
    return drawn[:, :count]


def _draw(
    seed: Any, place: Any, count: Any, likelihood: Any, extra: Any, eta: Any, terms: Any, response: Response
) -> Any:
    y = rows.draw(jax.random.fold_in(jax.random.key(seed), place), likelihood, extra, eta, terms, response)
    valid = ~(jax.numpy.isnan(y) & (np.arange(len(y)) < count)).any()
    binary = likelihood.family.name == "binomial" and response.trials is None
    return y.astype(np.int8 if binary else np.int64 if likelihood.family.discrete else float), valid


def _sizes(fit: "Fit", data: Any, at: prediction.Rows, trials: Any, length: int) -> Response:
    """The weights and trials to draw with."""
    count, source = at.X.shape[1], fit.training.inputs if data is None else None
    if source is None and at.frame is not None and fit.spec is not None:
        sized = fit.spec.weights_column is not None or fit.spec.response.startswith("cbind")
        if sized and trials is None:
            frame = fit.spec.apply(data, groups="ignore", response=True, offset=at.frame.offset)
            shares = (
                frame.trials is None and fit.problem is not None and fit.problem.inputs.trials is not None
            )
            source = replace(frame, trials=frame.weights) if shares else frame  # type: ignore[assignment]
    elif (
        source is None
        and trials is None
        and fit.problem is not None
        and fit.problem.inputs.trials is not None
    ):
        raise ValueError("The model was fitted to counts out of trials, so new rows need trials= too.")
    weights = np.ones(count) if source is None or source.weights is None else source.weights
    trials = (source and source.trials) if trials is None else by_rows(trials, "trials", count)
    return Response(
        np.zeros(length),
        pad(np.ravel(weights), (length,)),
        None if trials is None else pad(np.ravel(trials), (length,)),
    )  # type: ignore[arg-type]


def _with_values(fit: "Fit", coef: Any, dispersion: float | None, link_params: Mapping[str, float]) -> "Fit":
    x, direction = fit.solution.x.copy(), fit.solution.direction
    if coef is not None:
        named = dict(coef.items()) if hasattr(coef, "items") else _positional(coef, fit.columns)
        for name, value in named.items():
            if name not in fit.columns or np.isinf(value):
                raise ValueError(
                    f"coef must give finite values for some of {list(fit.columns)}, not {name!r}: {value}."
                )
            x[0, fit.columns.index(name)] = np.nan_to_num(value)
        direction = direction * [name not in named for name in fit.columns]
    first = x.shape[1] - len(fit.likelihood.extras)
    free = {parameter.name: (first + k, parameter) for k, parameter in enumerate(fit.likelihood.link.free)}
    for name, value in link_params.items():
        if name not in free or not free[name][1].lower <= value <= free[name][1].upper:
            raise ValueError(
                f"link_params must give values within bounds for some of {list(free)}, not {name!r}: {value}."
            )
        x[0, free[name][0]] = value
    if dispersion is not None:
        if fit.likelihood.family.dispersion is None or not dispersion > 0:
            raise ValueError(
                f"dispersion must be positive, in a family that has one; got {dispersion} for {fit.family}."
            )
        x[0, -1] = dispersion if fit.likelihood.family.discrete else np.log(dispersion)
    return replace(fit, solution=fit.solution._replace(x=x, direction=direction))


def _positional(coef: Any, columns: tuple[str, ...]) -> dict[str, float]:
    values = numbers(coef, "coef")
    if values.shape != (len(columns),):
        raise ValueError(f"coef must have {len(columns)} values, for {list(columns)}.")
    return dict(zip(columns, values, strict=True))


def _roots(fit: "Fit", re_sd: Any, re_cov: Any) -> list[np.ndarray]:
    """Each factor's L. New SDs keep the estimated correlations."""
    roots = {group.name: root[0] for group, root in zip(fit.groups, fit._roots, strict=True)}
    for what, given in (("re_sd", re_sd), ("re_cov", re_cov)):
        by_name = (
            {} if given is None else given if isinstance(given, Mapping) else dict.fromkeys(roots, given)
        )
        for name, values in by_name.items():
            if name not in roots:
                raise ValueError(f"{what} names {name!r}, but the factors are {list(roots)}.")
            roots[name] = (_rescaled if what == "re_sd" else _square_root)(
                numbers(values, what), roots[name], name
            )
    return list(roots.values())


def _rescaled(sds: np.ndarray, root: np.ndarray, name: str) -> np.ndarray:
    if sds.size not in (1, len(root)) or not (np.isfinite(sds) & (sds >= 0)).all():
        raise ValueError(f"re_sd for {name} must be {len(root)} numbers that are not negative.")
    lengths = np.linalg.norm(root, axis=1, keepdims=True)
    return sds.reshape(-1, 1) * np.where(
        lengths > 0, root / np.where(lengths > 0, lengths, 1), np.eye(len(root))
    )


def _square_root(covariance: np.ndarray, root: np.ndarray, name: str) -> np.ndarray:
    covariance = np.atleast_2d(covariance).astype(float)
    if covariance.shape == root.shape and np.allclose(covariance, covariance.T):
        values, vectors = np.linalg.eigh(covariance)
        if values[0] >= -1e-10 * values[-1]:
            return vectors * np.sqrt(np.maximum(values, 0))
    raise ValueError(f"re_cov for {name} must be a {len(root)} x {len(root)} covariance matrix.")
