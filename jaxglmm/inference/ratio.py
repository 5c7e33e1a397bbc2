"""Tests between nested fits."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pandas as pd

from ..model.checks import Seed, as_seed, require_choice
from ..model.options import Options
from ..runtime import takes_executor
from . import bootstrap, degrees, dispersion, joint, nesting, residuals
from .estimates import Estimates, Robust

Label = TypeVar("Label")
Columns = dict[str, np.ndarray | str]  # of a table of tests, with a row for each member


def nested_tests(named: Mapping[Label, Estimates], test: str, n: int, seed: int) -> pd.DataFrame:
    """The table of `anova`, by `n` bootstrap refits if there are any."""
    named = dict(sorted(named.items(), key=lambda pair: pair[1].raw.count.max()))
    fits = named
    if all(fit.options.reml for fit in named.values()) and not nesting.share_fixed_effects(named.values()):
        fits = {name: by_maximum_likelihood(fit) for name, fit in named.items()}
    nesting.require_comparable(fits)
    tables = {name: fit.criteria()[["n_parameters", "loglik", "aic", "bic"]] for name, fit in fits.items()}
    largest = list(fits.values())[-1]
    for (a, small), (b, big) in pairwise(fits.items()):
        try:
            tables[b] = tables[b].assign(**_test(small, big, largest, n, seed))
        except nesting.NotNested as error:
            raise ValueError(f"{a!r} is not nested in {b!r}: {error}. Use compare() to rank them.") from None
        restriction = nesting.restriction(small, big) if prefers_wald(named[b], test) and not n else None
        if restriction:
            put_wald(tables[b], tables[b].index, named[b], *restriction)
    table = largest.stacked(tables, "model").fillna({"test": ""})
    last = [name for name in ("df_resid", "p_value", "test") if name in table]
    return table[[*table.columns.drop(last), *last]]


def prefers_wald(fit: Estimates, test: str) -> bool:
    """With few groups the likelihood ratio is as liberal as a z test, so a fit with t tests gets F."""
    require_choice("test", test, "auto", "lr")
    return test == "auto" and not dispersion.is_separate(fit) and degrees.rule(fit) != "z"


def put_wald(table: pd.DataFrame, rows: pd.Index, fit: Estimates, L: np.ndarray, null: np.ndarray) -> None:
    """Replace the likelihood-ratio tests in these rows, one for each member, by F of `L @ coef = null`.

    A member with z tests, or without standard errors as under separation, keeps its likelihood ratio.
    """
    found = joint.test(fit, L, null)
    tested = ~np.isnan(found.p_value) & ~fit.raw.failed & degrees.has_t_tests(fit)
    if "df_resid" not in table:
        table.insert(table.columns.get_loc("p_value"), "df_resid", np.nan)
    for name, values in found._asdict().items():
        table.loc[rows[tested], name] = values[tested]
    table.loc[rows[tested], "test"] = "F"


def require_likelihood(options: Options, robust: Robust | None = None) -> None:
    """Refuse a fit whose log-likelihood is no basis for a test."""
    if options.firth or robust:
        kind = "Firth's penalty" if options.firth else "robust errors"
        raise ValueError(f"Likelihood-ratio tests do not go with {kind}. Use contrast() to test terms.")


def _test(small: Estimates, big: Estimates, largest: Estimates, n: int, seed: int) -> Columns:
    require_likelihood(small.options, small.robust)
    require_likelihood(big.options, big.robust)
    edges = nesting.boundaries(small, big)
    df = big.raw.count - small.raw.count
    if not df.any():
        raise nesting.NotNested("they have equally many parameters")
    approximate = small.groups and not small.likelihood.quadratic
    if approximate and (small.options.n_agq == 1) != (big.options.n_agq == 1):
        raise ValueError("One fit has Laplace's log-likelihood and the other quadrature's: use one n_agq.")
    if n:
        p = np.full(small.size, np.nan)
        for member, observed, drawn in bootstrap.replicates([small, big], statistic, n, seed):
            p[member] = bootstrap.p_value(observed, drawn)
        return {"statistic": statistic(small, big), "df": df, "p_value": p, "test": "bootstrap"}
    if dispersion.is_separate(big):
        return by_f(small, big, df, largest.raw.dispersion, np.ravel(largest.df_resid))
    return by_chi_square(statistic(small, big), df, edges)


def statistic(small: Estimates, big: Estimates) -> np.ndarray:
    """Twice the gain in the log-likelihood."""
    gain = 2 * (dispersion.maximum_loglik(big) - dispersion.maximum_loglik(small))
    return np.where(bootstrap.failed(small, big), np.nan, np.where(gain < 1e-6, 0.0, gain))


def by_chi_square(gain: np.ndarray, df: np.ndarray, edges: int = 0) -> Columns:
    """With one parameter on its boundary, the null mixes this chi-square and the one below evenly."""
    from scipy.special import chdtrc

    p = np.where(df > 0, chdtrc(np.maximum(df, 1), gain), np.nan)
    test = "chi-square"
    if edges == 1:
        below = np.where(df > 1, chdtrc(np.maximum(df - 1, 1), gain), gain == 0)
        p = (p + below) / 2
        test = "chi-square mixture (null on a boundary)"
    elif edges:
        test = "chi-square, conservative (null on a boundary)"
    return {"statistic": gain, "df": df, "p_value": p, "test": test}


def by_f(
    small: Estimates, big: Estimates, df: np.ndarray, scale: np.ndarray, df_resid: np.ndarray
) -> Columns:
    """The test of the drop in deviance, in units of a dispersion that has `df_resid` degrees of freedom."""
    from scipy.special import fdtrc

    gain = np.maximum(residuals.deviance(small) - residuals.deviance(big), 0) / scale
    ratio = gain / np.where((df > 0) & ~bootstrap.failed(small, big), df, np.nan)
    p = fdtrc(df, df_resid, ratio)
    return {"statistic": ratio, "df": df, "df_resid": df_resid, "p_value": p, "test": "F"}


def by_maximum_likelihood(fit: Estimates) -> Estimates:
    """The fit itself, or a REML fit's refit."""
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
    seed: Seed = 0,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Test that random effects have no variance, by the likelihood ratio.

    Args:
        group: a grouping factor's name. By default each is tested in turn.
        effect: one of its effects. By default all are tested together.
        n: how many refits to make under the null. With 0, the test uses a mixture of chi-squares.
        seed: a whole number or a JAX key, for those refits.
        executor: where to run them.

    Returns:
        A row for each test.
    """
    names = [g.name for g in fit.groups]
    if not names or group not in (None, *names):
        raise ValueError(f"group must be one of the model's grouping factors {names}, not {group!r}.")
    full = by_maximum_likelihood(fit)
    tables = {}
    for name in names if group is None else [group]:
        test = _test(_without(full, names.index(name), effect), full, full, n, as_seed(seed))
        tables[name if effect is None else f"{effect} | {name}"] = pd.DataFrame(test)
    return fit.stacked(tables, "group")


def _without(fit: Estimates, f: int, effect: str | None) -> Estimates:
    """The refit without one effect of the factor at this place, or without them all."""
    groups = list(fit.groups)
    factors = list(fit.training.inputs.factors)
    effects = groups[f].effects
    if effect not in (None, *effects):
        raise ValueError(f"effect must be one of {groups[f].name}'s effects {list(effects)}, not {effect!r}.")
    kept = [j for j, name in enumerate(effects) if effect not in (None, name)]
    if kept:
        blocks = tuple(np.unique(fit.raw.blocks[f][kept], return_counts=True)[1].tolist())
        factors[f] = replace(factors[f], Z=factors[f].Z[..., kept], blocks=blocks)
        groups[f] = groups[f]._replace(effects=tuple(effects[j] for j in kept))
    else:
        del factors[f], groups[f]
    return fit.refitted_to(replace(fit.training.inputs, factors=tuple(factors)), tuple(groups))
