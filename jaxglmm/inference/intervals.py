"""Confidence intervals, by Wald's method, the profile likelihood or the parametric bootstrap."""

from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np

from ..model.checks import Seed, as_seed, require_choice
from ..runtime import takes_executor
from . import bootstrap, degrees, profile, targets, wald
from .estimates import Estimates, Presented
from .targets import Target


@takes_executor
def confint(
    fit: Estimates,
    level: float = 0.95,
    method: str = "wald",
    parameters: str | Iterable[str] | None = None,
    *,
    n: int = 1000,
    seed: Seed = 0,
    executor: Executor | None = None,
) -> Presented:
    """Confidence intervals.

    Args:
        level: their coverage.
        method: "wald", "profile", or "bootstrap" for percentiles of parametric refits. A parameter on a
            boundary has no Wald interval, and needs one of the others.
        parameters: "coef" (Wald's default), "all" (the others' default) or some of `parameter_names`.
        n: how many refits the bootstrap makes.
        seed: a whole number or a JAX key, for the bootstrap.
        executor: where to run the searches or refits.

    Returns:
        The `lower` and `upper` limit of each parameter.
    """
    chosen = targets.of(fit.model) if parameters is None else targets.chosen(fit, parameters)
    if parameters is None and method == "wald":
        chosen = chosen[: fit.raw.p]
    limits = _limits(fit, chosen, level, method, n, as_seed(seed))
    return fit.present(limits, [target.name for target in chosen], ["lower", "upper"])


@takes_executor
def odds_ratios(
    fit: Estimates,
    level: float = 0.95,
    method: str = "wald",
    *,
    n: int = 1000,
    seed: Seed = 0,
    executor: Executor | None = None,
) -> Presented:
    """The exponentiated coefficients of a binomial fit with the logit link.

    Args:
        level: the intervals' coverage.
        method: "wald", "profile" or "bootstrap", as in `confint`.
        n: how many refits the bootstrap makes.
        seed: a whole number or a JAX key, for the bootstrap.
        executor: where to run the searches or refits.

    Returns:
        Each coefficient's `odds_ratio`, with its `lower` and `upper` limit.
    """
    if not (fit.likelihood.family.models_probability and fit.link == "logit"):
        raise ValueError(
            f"Odds ratios need a binomial fit with the logit link, not {fit.family} with {fit.link}."
        )
    limits = _limits(fit, targets.of(fit.model)[: fit.raw.p], level, method, n, as_seed(seed))
    with np.errstate(over="ignore"):
        ratios = np.exp(np.dstack([fit.raw.coef, limits]))
    return fit.present(ratios, fit.columns, ["odds_ratio", "lower", "upper"])


def _limits(fit: Estimates, chosen: list[Target], level: float, method: str, n: int, seed: int) -> np.ndarray:
    """(B, k, 2)."""
    wald.check_level(level)
    require_choice("method", method, "wald", "profile", "bootstrap")
    if not chosen:
        return np.zeros((fit.size, 0, 2))
    if method == "wald":
        of_coef = wald.interval(fit.raw.coef, degrees.tested_se(fit), degrees.of_coefficients(fit).df, level)
        return np.stack(
            [of_coef[:, t.at[0]] if t.kind == "coef" else _wald(fit, t, level) for t in chosen], 1
        )
    if fit.robust:
        raise ValueError(
            f"The {method} trusts the model, which robust errors do not. Use the plain fit for it."
        )
    fit.model.require_known_link(f"The {method}")
    if method == "profile":
        return profile.intervals(fit, chosen, level)
    return bootstrap.intervals(fit, chosen, level, n, seed)


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def _wald(fit: Estimates, target: Target, level: float) -> np.ndarray:
    """Symmetric in an SD's or a dispersion's logarithm and in a correlation's atanh. NaN on a boundary."""
    x = fit.solution.x

    def about(centre: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        se = wald.standard_error(slopes[:, None], fit.solution.covariance)[:, 0]
        return wald.interval(centre, np.where(se > 0, se, np.nan), np.inf, level)

    if target.extra is not None:
        limits = about(x[:, target.at[0]], np.eye(x.shape[1])[None, target.at[0]])
        return np.clip(targets.from_vector(target, limits), *targets.span(target))
    estimate = targets.estimates(fit, [target])
    maps = targets.root_rows(fit, target)
    rows = x[:, None] @ maps.mT
    variances = (rows**2).sum(-1)
    of_log_sds = ((rows @ maps)[:, :, 0] / variances).sum(0)
    if target.kind == "sd":
        return np.exp(about(np.log(estimate[:, 0]), of_log_sds))
    crossed = (rows[0] @ maps[1] + rows[1] @ maps[0])[:, 0] / np.sqrt(variances[0] * variances[1])
    return np.tanh(about(np.arctanh(estimate[:, 0]), (crossed - estimate * of_log_sds) / (1 - estimate**2)))
