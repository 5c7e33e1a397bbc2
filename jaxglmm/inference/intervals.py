"""Confidence intervals, by Wald's method, the profile likelihood or the parametric bootstrap."""

from concurrent.futures import Executor
from typing import Any

import numpy as np

from ..model.checks import require_choice
from ..runtime import takes_executor
from . import bootstrap, degrees, profile, targets, wald
from .estimates import Estimates
from .targets import Target


@takes_executor
def confint(
    fit: Estimates,
    level: float = 0.95,
    method: str = "wald",
    parameters: Any = None,
    *,
    n: int = 1000,
    seed: int = 0,
    executor: Executor | None = None,
) -> Any:
    """Lower and upper limits by "wald", "profile" or "bootstrap" (percentiles of `n` refits).

    `parameters` is "coef" (Wald's default), "all" (the others' default) or some of `parameter_names`.
    """
    wald.check_level(level)
    require_choice("method", method, "wald", "profile", "bootstrap")
    default = targets.of(fit.model)[: len(fit.columns) if method == "wald" else None]
    chosen = default if parameters is None else targets.chosen(fit, parameters)
    return fit.present(
        _limits(fit, chosen, level, method, n, seed), [t.name for t in chosen], ["lower", "upper"]
    )


@takes_executor
def odds_ratios(
    fit: Estimates,
    level: float = 0.95,
    method: str = "wald",
    *,
    n: int = 1000,
    seed: int = 0,
    executor: Executor | None = None,
) -> Any:
    """Exponentiated coefficients with their limits, as in `confint`. They need the logit link."""
    if not (fit.likelihood.family.models_probability and fit.link == "logit"):
        raise ValueError(
            f"Odds ratios need a binomial fit with the logit link, not {fit.family} with {fit.link}."
        )
    wald.check_level(level)
    require_choice("method", method, "wald", "profile", "bootstrap")
    limits = _limits(fit, targets.of(fit.model)[: len(fit.columns)], level, method, n, seed)
    with np.errstate(over="ignore"):
        return fit.present(
            np.exp(np.dstack([fit.raw.coef, limits])), fit.columns, ["odds_ratio", "lower", "upper"]
        )


def _limits(fit: Estimates, chosen: list[Target], level: float, method: str, n: int, seed: int) -> np.ndarray:
    if not chosen:
        return np.zeros((fit.size, 0, 2))
    if method == "wald":
        of_coefficients = wald.interval(
            fit.raw.coef, degrees.tested_se(fit), degrees.of_coefficients(fit).df, level
        )
        found = [of_coefficients[:, t.at[0]] if t.kind == "coef" else _wald(fit, t, level) for t in chosen]
        return np.stack(found, 1)
    if fit.robust:
        raise ValueError(
            f"The {method} trusts the model, which robust errors do not. Use the plain fit for it."
        )
    fit.model.require_known_link(f"The {method}")
    if method == "profile":
        return profile.intervals(fit, chosen, level)
    return bootstrap.intervals(fit, chosen, level, n, seed)


def _wald(fit: Estimates, target: Target, level: float) -> np.ndarray:
    """Symmetric in an SD's or a dispersion's logarithm and in a correlation's atanh. NaN on a boundary."""
    x, covariance = fit.solution.x, fit.solution.covariance

    def about(centre: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        se = wald.standard_error(slopes[:, None], covariance)[:, 0]
        return wald.interval(centre, np.where(se > 0, se, np.nan), np.full(len(x), np.inf), level)

    if target.kind in ("bounded", "transformed"):
        limits = about(x[:, target.at[0]], np.eye(x.shape[1])[None, target.at[0]])
        return np.clip(targets.from_vector(target, limits), *targets.span(target))
    estimate, maps = targets.estimates(fit, [target]), targets.root_rows(fit, target)
    rows = [x[:, None] @ part.swapaxes(1, 2) for part in maps]
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        squares = [(row**2).sum(-1) for row in rows]
        of_logs = [(row @ part)[:, 0] / square for row, part, square in zip(rows, maps, squares, strict=True)]
        if target.kind == "sd":
            return np.exp(about(np.log(estimate[:, 0]), of_logs[0]))
        crossed = (rows[0] @ maps[1] + rows[1] @ maps[0])[:, 0] / np.sqrt(squares[0] * squares[1])
        slopes = (crossed - estimate * (of_logs[0] + of_logs[1])) / (1 - estimate**2)
        return np.tanh(about(np.arctanh(estimate[:, 0]), slopes))
