"""Tests between nested fits."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..model.checks import require_choice
from ..model.description import Description
from ..model.options import Options
from ..model.problem import Problem
from ..runtime import takes_executor
from . import bootstrap, degrees, dispersion, joint, nesting, residuals
from .estimates import Estimates, Robust


def nested_tests(named: Mapping[Any, Estimates], test: str, bootstrap: int, seed: int) -> pd.DataFrame:
    """The table of `anova`."""
    named = dict(sorted(named.items(), key=lambda pair: pair[1].raw.count.max()))
    comparable = named
    if all(fit.options.reml for fit in named.values()) and not nesting.share_fixed_effects(named.values()):
        comparable = {name: by_maximum_likelihood(fit) for name, fit in named.items()}
    nesting.require_comparable(comparable)
    tables = {
        name: fit.criteria()[["n_parameters", "loglik", "aic", "bic"]] for name, fit in comparable.items()
    }
    largest = list(comparable.values())[-1]
    for (a, small), (b, big) in pairwise(comparable.items()):
        try:
            tables[b] = tables[b].assign(**_test(small, big, largest, bootstrap, seed))
        except nesting.NotNested as error:
            raise ValueError(f"{a!r} is not nested in {b!r}: {error}. Use compare() to rank them.") from None
        if prefers_wald(named[b], test) and not bootstrap and (found := nesting.restriction(small, big)):
            tables[b] = with_wald(tables[b], tables[b].index, named[b], *found)
    table = largest.stacked(tables, "model").fillna({"test": ""})
    last = [name for name in ("df_resid", "p_value", "test") if name in table]
    return table[[*table.columns.drop(last), *last]]


def prefers_wald(fit: Estimates, test: str) -> bool:
    """With few groups the likelihood ratio is as liberal as a z test, so a fit with t tests gets F."""
    require_choice("test", test, "auto", "lr")
    return test == "auto" and not dispersion.is_separate(fit) and degrees.rule(fit) != "z"


def with_wald(
    table: pd.DataFrame, rows: pd.Index, fit: Estimates, L: np.ndarray, null: np.ndarray
) -> pd.DataFrame:
    """Likelihood-ratio tests, with the F test of `L @ coef = null` in these rows, one for each member.

    A member with z tests, or without standard errors as under separation, keeps its likelihood ratio.
    """
    found = joint.test(fit, L, null)
    tested = ~np.isnan(found.p_value) & ~fit.raw.failed & degrees.has_t_tests(fit)
    table = table.copy()
    if "df_resid" not in table:
        table.insert(table.columns.get_loc("p_value"), "df_resid", np.nan)
    for name, values in found._asdict().items():
        table.loc[rows[tested], name] = values[tested]
    table.loc[rows[tested], "test"] = "F"
    return table


def require_likelihood(options: Options, robust: Robust | None = None) -> None:
    if options.firth or robust:
        kind = "Firth's penalty" if options.firth else "robust errors"
        raise ValueError(f"Likelihood-ratio tests do not go with {kind}. Use contrast() to test terms.")


def _test(small: Estimates, big: Estimates, largest: Estimates, n: int, seed: int) -> dict[str, Any]:
    require_likelihood(small.options, small.robust)
    require_likelihood(big.options, big.robust)
    edges, df = nesting.boundaries(small, big), big.raw.count - small.raw.count
    if not df.any():
        raise nesting.NotNested("they have equally many parameters")
    if (
        small.groups
        and not small.likelihood.quadratic
        and (small.options.n_agq == 1) != (big.options.n_agq == 1)
    ):
        raise ValueError("One fit has Laplace's log-likelihood and the other quadrature's: use one n_agq.")
    if n:
        return _by_bootstrap(small, big, n, seed)
    if dispersion.is_separate(big):
        gain = residuals.deviance(small) - residuals.deviance(big)
        gain = np.where(small.raw.failed | big.raw.failed, np.nan, gain)
        return by_f(gain / largest.raw.dispersion, df, largest.model.rows_used - largest.raw.count + 1)
    return by_chi_square(statistic(small, big), df, edges)


def statistic(small: Estimates, big: Estimates) -> np.ndarray:
    gain = 2 * (dispersion.maximum_loglik(big) - dispersion.maximum_loglik(small))
    return np.where(small.raw.failed | big.raw.failed, np.nan, np.where(gain < 1e-6, 0.0, gain))


def by_chi_square(gain: np.ndarray, df: np.ndarray, edges: int = 0) -> dict[str, Any]:
    """With one parameter on its boundary, the null mixes this chi-square and the one below evenly."""
    from scipy.special import chdtrc

    p, test = np.where(df > 0, chdtrc(np.maximum(df, 1), gain), np.nan), "chi-square"
    if edges == 1:
        below = np.where(df > 1, chdtrc(np.maximum(df - 1, 1), gain), gain == 0)
        p, test = (p + below) / 2, "chi-square mixture (null on a boundary)"
    elif edges:
        test = "chi-square, conservative (null on a boundary)"
    return {"statistic": gain, "df": df, "p_value": p, "test": test}


def by_f(gain: np.ndarray, df: np.ndarray, df_resid: np.ndarray) -> dict[str, Any]:
    """For a drop in deviance, in units of the dispersion."""
    from scipy.special import fdtrc

    ratio = np.maximum(gain, 0) / np.where(df > 0, df, np.nan)
    return {
        "statistic": ratio,
        "df": df,
        "df_resid": df_resid,
        "p_value": fdtrc(df, df_resid, ratio),
        "test": "F",
    }


def _by_bootstrap(small: Estimates, big: Estimates, n: int, seed: int) -> dict[str, Any]:
    p = np.full(small.size, np.nan)
    for member, observed, drawn in bootstrap.replicates([small, big], statistic, n, seed):
        p[member] = bootstrap.p_value(observed, drawn)
    df = big.raw.count - small.raw.count
    return {"statistic": statistic(small, big), "df": df, "p_value": p, "test": "bootstrap"}


def by_maximum_likelihood(fit: Estimates) -> Estimates:
    if not fit.options.reml:
        return fit
    return fit.refitted(replace(fit.training, options=fit.options._replace(reml=False)))


@takes_executor
def test_variance(
    fit: Estimates,
    group: str | None = None,
    effect: str | None = None,
    *,
    n: int = 1000,
    seed: int = 0,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Test that a factor's effects, or one `effect`, have no variance, by `n` refits under that null.

    Without a `group`, each factor is tested in turn. `n=0` uses the chi-square mixture instead.
    """
    names = [g.name for g in fit.groups]
    if not names or group not in (None, *names):
        raise ValueError(f"group must be one of the model's grouping factors {names}, not {group!r}.")
    full, tables = by_maximum_likelihood(fit), {}
    for name in names if group is None else [group]:
        test = _test(_without(full, names.index(name), effect), full, full, n, seed)
        tables[name if effect is None else f"{effect} | {name}"] = pd.DataFrame(test)
    return fit.stacked(tables, "group")


def _without(fit: Estimates, f: int, effect: str | None) -> Estimates:
    inputs, groups = fit.training.inputs, list(fit.groups)
    factors, effects = list(inputs.factors), groups[f].effects
    if effect not in (None, *effects):
        raise ValueError(f"effect must be one of {groups[f].name}'s effects {list(effects)}, not {effect!r}.")
    kept = [j for j, name in enumerate(effects) if effect not in (None, name)]
    if kept:
        blocks = tuple(np.unique(fit.raw.blocks[f][kept], return_counts=True)[1].tolist())
        factors[f] = replace(factors[f], Z=factors[f].Z[..., kept], blocks=blocks)
        groups[f] = groups[f]._replace(effects=tuple(effects[j] for j in kept))
    else:
        del factors[f], groups[f]
    return Estimates.of(
        Description.of(
            Problem.of(replace(inputs, factors=tuple(factors)), fit.options), fit.columns, tuple(groups)
        )
    )
