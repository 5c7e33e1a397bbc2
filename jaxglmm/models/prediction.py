"""Predictions and their standard errors."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..core import modes, rows
from ..design import Frame
from ..numerics.rules import hermite, trapezoid
from ..runtime import bucket, run
from . import wald
from .inputs import (
    by_rows,
    check_covariates,
    check_factors,
    likelihood_operand,
    listed_groups,
    numbers,
    require_finite,
)
from .problem import fixed_part, random_part
from .structure import Factor, lay_out, operand

if TYPE_CHECKING:
    from .fit import Fit

FAR = 1e9  # stands for infinity along a separating direction, and keeps the order within such rows


class Prediction(NamedTuple):
    """The interval is for the mean: symmetric on the link's scale, then transformed."""

    fit: Any
    se: Any
    lower: Any
    upper: Any


class Rows(NamedTuple):
    """Rows to predict, with batch axes like those of `Inputs`."""

    X: np.ndarray
    offset: np.ndarray | None
    factors: tuple[Factor, ...]
    frame: Frame | None = None


def factors_of(frame: Frame) -> tuple[Factor, ...]:
    return tuple(
        Factor(g.name, g.codes[None], max(len(g.levels), g.codes.max(initial=0) + 1), g.Z[None], g.blocks)
        for g in frame.random
    )


def rows_of(
    fit: "Fit",
    data: Any = None,
    random: str = "modes",
    allow_new_groups: bool = False,
    offset: Any = None,
    groups: Any = None,
    Z: Any = None,
    response: bool = False,
) -> Rows:
    """The training rows, a table's complete rows, or a matrix with its `groups`, `Z` and `offset`."""
    if data is None:
        if not (offset is None and groups is None and Z is None):
            raise ValueError("offset, groups and Z describe new rows, so they need new data too.")
        inputs = fit.training.inputs
        return Rows(inputs.X, inputs.offset, inputs.factors, fit.frame)
    if fit.spec is not None and not isinstance(data, np.ndarray):
        mode = {
            "modes": "allow" if allow_new_groups else "known",
            "zero": "ignore",
            "average": "none",
            "new": "own",
        }
        frame = fit.spec.apply(data, groups=mode[random], offset=offset, response=response)
        return Rows(
            frame.X[None], None if frame.offset is None else frame.offset[None], factors_of(frame), frame
        )
    X = numbers(data, "X")
    if (
        X.ndim not in (2, 3)
        or X.shape[-1] != len(fit.columns)
        or (X.ndim == 3 and len(X) not in (1, len(fit.rows_used)))
    ):
        raise ValueError(
            f"X must have shape (n, {len(fit.columns)}), or one such matrix a member, not {X.shape}."
        )
    X, n = X if X.ndim == 3 else X[None], X.shape[-2]
    require_finite(X, "X")
    if offset is None and fit.problem is not None and fit.problem.inputs.offset is not None:
        raise ValueError("The model was fitted with an offset, so new rows need offset= too (0 for none).")
    offset = None if offset is None else np.atleast_2d(by_rows(offset, "offset", n))
    if not fit.groups or (groups is None and random in ("modes", "zero")):
        return Rows(X, offset, ())
    if random == "new" and fit.groups:
        return Rows(X, offset, check_factors(groups, Z, n)[0])
    return Rows(X, offset, _array_factors(fit, groups, Z, n, allow_new_groups or groups is None))


def _array_factors(fit: "Fit", groups: Any, Z: Any, n: int, allow_new: bool) -> tuple[Factor, ...]:
    given = listed_groups([np.full(n, None)] * len(fit.groups) if groups is None else groups, Z)
    if len(given) != len(fit.groups):
        raise ValueError(f"groups must have an entry for each of the model's {len(fit.groups)} factors.")
    factors = []
    for group, (_, labels, covariates) in zip(fit.groups, given, strict=True):
        labels, covariates = np.asarray(labels), check_covariates(covariates, "Z", n)
        if labels.shape[-1:] != (n,) or covariates.shape[-1] != len(group.effects):
            raise ValueError(f"{group.name} needs {n} labels and a Z of {len(group.effects)} columns.")
        codes = pd.Index(group.levels).get_indexer(labels.ravel())
        if not allow_new and (codes < 0).any():
            new = labels.ravel()[codes < 0].tolist()[0]
            raise ValueError(
                f"{group.name} has the new level {new!r}. Pass allow_new_groups=True to give it effects of zero."
            )
        factors.append(Factor(group.name, codes.reshape(-1, n), len(group.levels), covariates, ()))
    return tuple(factors)


def linear(fit: "Fit", at: Rows, random: str = "modes") -> np.ndarray:
    """eta (B, n), in which a separated row lies `FAR` away."""
    eta, direction = fixed_part(at.X, fit._beta, at.offset), fit.solution.direction
    if random == "modes" and at.factors:
        eta = eta + random_part(at.factors, fit._modes)
    if direction.any():
        margin = fixed_part(at.X, direction)
        eta = eta + FAR * margin * (np.abs(margin) > 1e-8 * fixed_part(np.abs(at.X), np.abs(direction)))
    return eta


def effect_variance(fit: "Fit", at: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The variance (B, n) that new random effects give eta, and its slopes (B, n, k) in theta."""
    variance, slopes = np.zeros((len(fit.rows_used), at.X.shape[1])), []
    if fit.covariances is None:
        return variance, np.zeros((*variance.shape, 0))
    loaded = [factor.Z @ root for factor, root in zip(at.factors, fit._roots, strict=True)]
    for turn in np.eye(fit._theta.shape[1]):
        turned = zip(at.factors, fit.covariances.roots(turn[None]), loaded, strict=True)
        slopes.append(variance + sum(2 * (factor.Z @ root * load).sum(-1) for factor, root, load in turned))
    return variance + sum((load**2).sum(-1) for load in loaded), np.stack(slopes, -1)


def means(fit: "Fit", eta: np.ndarray, variance: np.ndarray | None = None) -> rows.Mean:
    """The inverse link at eta (B, n), averaged over normal effects of this variance, with its slopes."""
    n, shape = eta.shape[1], (bucket(eta.shape[1]),)
    spread = np.zeros(shape) if variance is None else operand(variance, shape)
    widest = 0 if variance is None else np.sqrt(np.nanmax(variance, initial=0))
    rule = hermite(1) if variance is None else trapezoid(81 if widest < 2.5 else 801, 12.0)
    extra = operand(fit._extra, fit._extra.shape[1:])
    found = run(
        rows.mean, likelihood_operand(fit.likelihood), extra, operand(eta, shape), spread, rule, work=200 * n
    )
    return rows.Mean(*(part[:, :n] for part in found))


def predict(
    fit: "Fit",
    data: Any = None,
    *,
    type: str = "response",
    se: bool = False,
    level: float = 0.95,
    random: str = "modes",
    **new_rows: Any,
) -> Any:
    """The mean ("response") or the linear predictor ("link"); with `se`, a `Prediction` or a table of one.

    `random` is "modes" (each group's own effects), "zero" (a typical group) or "average" (over the
    population of groups). A group not seen in training is refused unless `allow_new_groups`. A matrix X
    takes `groups`, `Z` and `offset`; without `groups` its effects are zero. An incomplete row gives NaN.
    """
    if type not in ("response", "link") or random not in ("modes", "zero", "average"):
        raise ValueError(
            f'type is "response" or "link", and random "modes", "zero" or "average"; got {type!r} and {random!r}.'
        )
    at = rows_of(fit, data, random, **new_rows)
    if data is not None:
        _warn_if_not_estimable(fit, at)
    eta = linear(fit, at, random)
    averaging = random == "average" and type == "response" and bool(fit.groups)
    variance, by_theta = effect_variance(fit, at) if averaging else (None, None)
    if type == "link":
        far = (np.abs(eta) > 1e-3 * FAR) & fit.solution.direction.any(1, keepdims=True)
        mean = rows.Mean(np.where(far, np.copysign(np.inf, eta), eta), np.where(far, np.nan, 1.0), None, None)  # type: ignore[arg-type]
    else:
        mean = means(fit, eta, variance)
    columns = [mean.value]
    if se:
        eta_se = _eta_se(fit, at, random, mean, by_theta)
        eta_se = np.where(
            np.abs(eta) > 1e-3 * FAR,
            np.where(fit.solution.direction.any(1, keepdims=True), np.nan, eta_se),
            eta_se,
        )
        limits = wald.interval(eta, eta_se, fit._df.min(1, keepdims=True, initial=np.inf), level)
        if type == "response":
            limits = np.sort(np.stack([means(fit, limits[..., k], variance).value for k in (0, 1)], -1))
        columns += [np.abs(mean.by_eta) * eta_se, limits[..., 0], limits[..., 1]]
    index = fit.index
    if data is not None and at.frame is not None:
        total = len(at.frame.rows) + at.frame.n_dropped
        index, whole = (
            data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(total),
            np.full((len(columns), len(eta), total), np.nan),
        )
        whole[..., at.frame.rows] = columns
        columns = list(whole)
    elif data is not None:
        index = None
    if not se:
        return fit.shown(columns[0], index)
    if fit.labelled and index is not None:
        return fit.shown(np.stack(columns, -1), index, Prediction._fields)
    return Prediction(*(fit.shown(column) for column in columns))


def _eta_se(fit: "Fit", at: Rows, random: str, mean: rows.Mean, by_theta: np.ndarray | None) -> np.ndarray:
    """By the delta method, with other parameters' effects on the mean expressed as shifts of eta."""
    size, n = mean.value.shape
    slopes, own = np.zeros((size, n, fit.solution.x.shape[1])), 0.0
    p, end = len(fit.columns), len(fit.columns) + fit._theta.shape[1]
    slopes[..., :p] = at.X
    if random == "modes" and at.factors:
        own, through_modes = _given_modes(fit, at.factors, n)
        slopes[..., :p] += through_modes
    with np.errstate(invalid="ignore", divide="ignore"):
        if by_theta is not None:
            slopes[..., p:end] = np.nan_to_num(mean.by_variance / mean.by_eta)[..., None] * by_theta
        if mean.by_extra is not None:
            slopes[..., end:] = np.nan_to_num(mean.by_extra / mean.by_eta[..., None])
    return np.sqrt(np.abs(((slopes @ fit.solution.covariance) * slopes).sum(-1) + own))


def _given_modes(fit: "Fit", new: tuple[Factor, ...], n: int) -> tuple[np.ndarray, np.ndarray]:
    """The new rows' variance of Z b and its slopes in the coefficients: they join the fit at weight zero."""
    from .residuals import pieces

    inputs, found = fit.training.inputs, pieces(fit)
    weights = np.where(fit.solution.expected[:, None], found.information, found.curvature)
    factors, prior = [], np.zeros((1, n))
    for old, added, root in zip(inputs.factors, new, fit._roots, strict=True):
        unseen = added.codes < 0
        prior = prior + unseen * ((added.Z @ root) ** 2).sum(-1)
        codes, Z = (
            _joined(old.codes, np.maximum(added.codes, 0)),
            _joined(old.Z, added.Z * ~unseen[..., None]),
        )
        factors.append(replace(old, codes=codes, Z=Z))
    length = bucket(inputs.n + n)
    layout = lay_out(factors, np.pad(inputs.used, (0, n)), length)
    roots = [
        np.linalg.solve(s, fit._roots[f])
        for f, s in zip(layout.order, layout.covariances.scalings, strict=True)
    ]
    arguments = tuple(operand(root, root.shape[1:]) for root in roots), operand(weights, (length,))
    variance, slopes = run(
        modes.uncertainty, layout.structure, *arguments, operand(inputs.X, (length, inputs.p))
    )
    return prior + variance[:, inputs.n : inputs.n + n], slopes[:, inputs.n : inputs.n + n]


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    size = max(len(first), len(second))
    return np.concatenate([np.broadcast_to(part, (size, *part.shape[1:])) for part in (first, second)], 1)


def mode_sds(fit: "Fit") -> list[np.ndarray]:
    """Each factor's conditional SDs (B, levels, q): the variance of a row that has only that one effect."""
    factors, sds = fit.training.inputs.factors, []
    for chosen in factors:
        # A row of each level lends its other codes, which keeps nested factors nested.
        example = np.zeros((len(chosen.codes), chosen.levels), int)
        np.put_along_axis(example, chosen.codes, np.arange(chosen.codes.shape[1]), 1)
        example, unit = np.repeat(example, chosen.width, 1), np.tile(np.eye(chosen.width), (chosen.levels, 1))
        new = []
        for factor in factors:
            codes = np.take_along_axis(factor.codes, example, 1)
            own = np.repeat(np.arange(chosen.levels), chosen.width)[None]
            new.append(
                replace(factor, codes=own, Z=unit[None])
                if factor is chosen
                else replace(factor, codes=codes, Z=np.zeros((1, len(unit), factor.width)))
            )
        sds.append(
            np.sqrt(np.abs(_given_modes(fit, tuple(new), len(unit))[0])).reshape(
                -1, chosen.levels, chosen.width
            )
        )
    return sds


def _warn_if_not_estimable(fit: "Fit", at: Rows) -> None:
    aliased = fit.solution.aliased[0]
    if fit.batched or fit.problem is None or not aliased.any():
        return
    X = fit.problem.inputs.X[0, fit.problem.inputs.used]
    scale = np.linalg.norm(X[:, ~aliased], axis=0)
    relation = np.linalg.lstsq(X[:, ~aliased] / scale, X[:, aliased])[0] / scale[:, None]
    kept, dropped = at.X[0][:, ~aliased], at.X[0][:, aliased]
    broken = np.abs(kept @ relation - dropped) > 1e-6 * (
        np.abs(kept) @ np.abs(relation) + np.abs(X[:, aliased]).max(0)
    )
    if broken.any():
        name = np.array(fit.columns)[aliased][broken.any(0)][0]
        warnings.warn(
            f"{broken.any(1).sum()} predictions depend on {name}, which the training rows could not estimate; "
            "it is taken as zero.",
            stacklevel=4,
        )


def scored(fit: "Fit", data: Any, type: str, random: str = "modes", **new_rows: Any) -> tuple[Any, Any, Any]:
    """The share of successes, the probability (or for "rank" any score in its order) and the trials."""
    if fit.family != "binomial":
        raise ValueError(f"Classification metrics need a binomial fit, not {fit.family}.")
    at = rows_of(fit, data, random, response=True, **new_rows)
    source: Any = fit.training.inputs if data is None else at.frame
    if source is None:
        raise ValueError("A matrix has no response: pass fit.predict(X) and y to jaxglmm.metrics instead.")
    trials = 1.0 if source.trials is None else source.trials
    weights = np.ones(at.X.shape[1]) * trials * (1.0 if source.weights is None else source.weights)
    score = linear(fit, at, random)
    if type == "response" or random == "average":
        score = means(fit, score, effect_variance(fit, at)[0] if random == "average" else None).value
    else:  # probabilities round into ties; eta does not, but a link may run downhill
        ends = means(fit, np.column_stack([score.min(1), score.max(1)])).value
        score = np.where(ends[:, :1] > ends[:, 1:], -score, score)
    arrays = source.y / np.maximum(trials, 1e-300), score, weights
    return tuple(np.atleast_2d(array) if fit.batched else np.ravel(array) for array in arrays)  # type: ignore[return-value]
