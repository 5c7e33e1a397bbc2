"""Rank fits of the same rows, and fit a grid of links by models."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from ..design import build_together
from ..families import Family
from ..inference.estimates import Estimates
from ..inference.nesting import require_comparable
from ..inference.ratio import Label, nested_tests
from ..io.report import Report, Reported
from ..links import LinkLike, resolve
from ..model import limits, messages
from ..model.building import from_frame
from ..model.checks import Seed, as_seed, require_choice
from ..model.options import Options
from ..runtime import in_threads, takes_executor
from .fit import Fit, estimates_of

CRITERIA = ("aic", "aicc", "bic", "caic")
_RATES = ("accuracy", "sensitivity", "specificity", "ppv", "npv", "f1")
_USUAL_LINKS = ("logit", "probit", "cloglog", "cauchit")


def compare(
    fits: Mapping[Label, Fit] | Sequence[Fit], by: str = "aic", *, random: str = "zero"
) -> pd.DataFrame:
    """Rank fits of the same rows by a criterion.

    Args:
        fits: a dict or a list of single fits.
        by: "aic", "aicc", "bic" or "caic".
        random: the random effects in the metrics, as in `predict`. With "modes", each group's prediction has
            already seen its outcomes.

    Returns:
        A row for each fit, best first, with its criteria and their weight. Binomial fits also have metrics
        for the training rows, at a cut-off of 0.5. A fit that failed is listed last, without a rank.
    """
    named = dict(fits) if isinstance(fits, Mapping) else dict(enumerate(fits))
    require_choice("by", by, *CRITERIA)
    if not named or any(not isinstance(fit, Fit) or fit._estimates.batched for fit in named.values()):
        raise ValueError("compare takes a dict or a list of single fits.")
    estimates = {name: fit._estimates for name, fit in named.items()}
    require_comparable(estimates)
    table = pd.concat([fit.criteria() for fit in named.values()]).set_axis(pd.Index(list(named)))
    ranked = table[by].mask(np.concatenate([fit.raw.failed for fit in estimates.values()]))
    table.insert(0, "rank", ranked.rank(method="min").astype("Int64"))
    table["delta"] = ranked - ranked.min()
    table["weight"] = np.exp(-table.delta / 2) / np.exp(-table.delta / 2).sum()
    if all(fit.likelihood.family.models_probability for fit in estimates.values()):
        confusions = [fit.confusion(random=random) for fit in named.values()]
        table[list(_RATES)] = [[getattr(confusion, rate) for rate in _RATES] for confusion in confusions]
        table["auc"] = [fit.auc(random=random) for fit in named.values()]
    return table.sort_values("rank", kind="stable")


@takes_executor
def anova(
    *fits: Fit | Mapping[Label, Fit],
    test: str = "auto",
    bootstrap: int = 0,
    seed: Seed = 0,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Test each of some nested fits against the next smaller one.

    Args:
        *fits: two or more, or one dict of them. REML fits with different fixed effects show the criteria
            of maximum likelihood.
        test: "auto" gives F for fixed effects where the bigger fit has t tests, and otherwise the likelihood
            ratio's chi-square, adjusted where the null is on a boundary. "lr" asks for the latter always.
        bootstrap: a number of refits, to refer the likelihood ratio to the parametric bootstrap.
        seed: a whole number or a JAX key, for those draws.
        executor: where to run the refits.

    Returns:
        A row for each fit, the smallest first. The `test` column says what each p-value comes from.
    """
    named = dict(fits[0]) if len(fits) == 1 and isinstance(fits[0], Mapping) else dict(enumerate(fits))
    if len(named) < 2 or not all(isinstance(fit, Fit) for fit in named.values()):
        raise ValueError("anova takes two or more fits, or a dict of them. For one fit's terms, use drop1().")
    estimates = {name: estimates_of(fit, "anova") for name, fit in named.items()}
    return nested_tests(estimates, test, bootstrap, as_seed(seed))


@dataclass(frozen=True, eq=False, repr=False)
class FitGrid(Reported):
    """What `grid` returns. `grid[model, link]` is one fit.

    Attributes:
        fits: every fit, by (model, link).
    """

    fits: dict[tuple[str, str], Fit]

    def __getitem__(self, key: tuple[str, str]) -> Fit:
        return self.fits[key]

    @cached_property
    def table(self) -> pd.DataFrame:
        """`compare` of all the fits."""
        return compare(self.fits).rename_axis(["model", "link"])

    def to_frame(self) -> pd.DataFrame:
        """The comparison as a tidy table.

        Returns:
            `table`, with the model and the link as columns.
        """
        return self.table.reset_index()

    def wide(self, value: str = "aic") -> pd.DataFrame:
        """Lay out one column of `table` as a grid.

        Args:
            value: the column's name.

        Returns:
            Its values, with models down and links across.
        """
        models, links = (list(dict.fromkeys(names)) for names in zip(*self.fits, strict=True))
        return self.table[value].unstack().loc[models, links]

    def summary(self) -> Report:
        """Describe the fits by their AIC.

        Returns:
            Text, which shows as HTML in a notebook.
        """
        ranked = self.table.filter(["rank", "status", "method", "loglik", "aic", "bic", "auc"])
        return Report("Links by models", [("AIC", self.wide()), ("Ranked by AIC", ranked)])


def grid(
    formulas: str | Iterable[str] | Mapping[str, str],
    data: object,
    links: Iterable[LinkLike] | Mapping[str, LinkLike] = _USUAL_LINKS,
    family: str | Family = "binomial",
    *,
    weights: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
    **options: object,
) -> FitGrid:
    """Fit every formula under every link, on the rows that are complete for them all.

    Args:
        formulas: one, several, or a dict that names them. Any may have random effects.
        data: a pandas or polars table, or a dict of columns.
        links: several, or a dict that names them.
        family: a name or a `Family`.
        weights: a column's name, or a value for each row.
        offset: the same, to add to the linear predictor.
        **options: those of `glm` or `glmm`, such as `n_agq`.

    Returns:
        The fits by (model, link), with a `table` that ranks them.
    """
    formulas = [formulas] if isinstance(formulas, str) else formulas
    models = dict(formulas) if isinstance(formulas, Mapping) else {formula: formula for formula in formulas}
    named = _named_links(links)
    if not models or not named:
        raise ValueError("grid needs at least one formula and one link.")
    frames = build_together(models, data, weights=weights, offset=offset, check=limits.check_design)
    mixed = [bool(frame.random) for frame in frames.values()]
    settings = Options().changed(options, glm=not all(mixed), mixed=any(mixed))
    keys = [(model, link) for model in models for link in named]
    fits = in_threads(
        lambda key: Estimates.of(from_frame(frames[key[0]], family, named[key[1]], settings)), keys
    )
    if any(fit.solution.status.any() for fit in fits):
        statuses = messages.counts(np.array([fit.status for fit in fits]))
        messages.warn_caller(f"Of {len(fits)} fits: {statuses}. See .table.")
    return FitGrid(dict(zip(keys, map(Fit, fits), strict=True)))


def _named_links(links: Iterable[LinkLike] | Mapping[str, LinkLike]) -> Mapping[str, LinkLike]:
    if isinstance(links, Mapping):
        return links
    if isinstance(links, str) or not isinstance(links, Iterable):
        links = [links]
    listed = list(map(resolve, links))
    named = {repr(link): link for link in listed}
    if len(named) < len(listed):
        raise ValueError("Two of the links have the same name: pass a dict that names each.")
    return named
