"""Rank fits of the same rows, and fit a grid of links by models."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .. import links as link_library
from ..design import build_together
from ..families import Family
from ..inference.nesting import require_comparable
from ..io.report import Report, Reported
from ..model import limits, messages
from ..model.checks import require_choice
from ..model.problem import Options
from ..runtime import in_threads
from .fit import Fit
from .regression import fit_frame

CRITERIA = ("aic", "aicc", "bic", "caic")
_RATES = ("accuracy", "sensitivity", "specificity", "ppv", "npv", "f1")


def compare(
    fits: Mapping[Any, Fit] | Sequence[Fit], by: str = "aic", *, random: str = "zero"
) -> pd.DataFrame:
    """Criteria, and for binomial fits classification metrics, a row a fit, best first.

    A fit that did not converge, or whose approximation failed, is listed last without a rank. The metrics
    are for the training rows at a cut-off of 0.5. They leave the random effects at "zero", since with
    "modes" each group's prediction has already seen its outcomes.
    """
    named = dict(fits) if isinstance(fits, Mapping) else dict(enumerate(fits))
    require_choice("by", by, *CRITERIA)
    if not named or any(not isinstance(fit, Fit) or fit.batched for fit in named.values()):
        raise ValueError("compare takes a dict or a list of single fits.")
    require_comparable(named)
    table = pd.concat([fit.criteria() for fit in named.values()]).set_axis(pd.Index(list(named)))
    ranked = table[by].mask(np.concatenate([fit.raw.failed for fit in named.values()]))
    table.insert(0, "rank", ranked.rank(method="min").astype("Int64"))
    table["delta"] = ranked - ranked.min()
    table["weight"] = np.exp(-table.delta / 2) / np.exp(-table.delta / 2).sum()
    if all(fit.family == "binomial" for fit in named.values()):
        confusions = [fit.confusion(random=random) for fit in named.values()]
        table[list(_RATES)] = [[getattr(confusion, rate) for rate in _RATES] for confusion in confusions]
        table["auc"] = [fit.auc(random=random) for fit in named.values()]
    return table.sort_values("rank", kind="stable")


@dataclass(frozen=True, eq=False, repr=False)
class Grid(Reported):
    """Fits by (model, link)."""

    fits: dict[tuple[str, str], Fit]

    def __getitem__(self, key: tuple[str, str]) -> Fit:
        return self.fits[key]

    @cached_property
    def table(self) -> pd.DataFrame:
        """`compare` of all the fits."""
        return compare(self.fits).rename_axis(["model", "link"])

    def to_frame(self) -> pd.DataFrame:
        return self.table.reset_index()

    def wide(self, value: str = "aic") -> pd.DataFrame:
        """One column of `table`, with models down and links across."""
        models, links = (list(dict.fromkeys(names)) for names in zip(*self.fits, strict=True))
        return self.table[value].unstack().loc[models, links]

    def summary(self) -> Report:
        shown = [
            name for name in ("rank", "status", "method", "loglik", "aic", "bic", "auc") if name in self.table
        ]
        return Report("Links by models", [("AIC", self.wide()), ("Ranked by AIC", self.table[shown])])


def grid(
    formulas: str | Iterable[str] | Mapping[str, str],
    data: Any,
    links: Iterable[link_library.LinkLike] | Mapping[str, link_library.LinkLike] = (
        "logit",
        "probit",
        "cloglog",
        "cauchit",
    ),
    family: str | Family = "binomial",
    *,
    weights: Any = None,
    offset: Any = None,
    **options: Any,
) -> Grid:
    """Every formula, with or without random effects, under every link, on the rows complete for them all."""
    formulas = [formulas] if isinstance(formulas, str) else formulas
    models = dict(formulas) if isinstance(formulas, Mapping) else {formula: formula for formula in formulas}
    named = _named_links(links)
    if not models or not named:
        raise ValueError("grid needs at least one formula and one link.")
    frames = build_together(models, data, weights=weights, offset=offset, check=limits.check_design)
    kinds = {bool(frame.random) for frame in frames.values()}
    settings = Options().changed(options, glm=False in kinds, mixed=True in kinds)
    keys = [(model, link) for model in models for link in named]
    fits = in_threads(lambda key: fit_frame(frames[key[0]], family, named[key[1]], settings), keys)
    if any(fit.solution.status.any() for fit in fits):
        messages.warn_caller(
            f"Of {len(fits)} fits: {messages.counts(np.array([fit.status for fit in fits]))}. See .table."
        )
    return Grid(dict(zip(keys, fits, strict=True)))


def _named_links(links: Any) -> dict[str, link_library.LinkLike]:
    if isinstance(links, Mapping):
        return dict(links)
    several = isinstance(links, Iterable) and not isinstance(links, str)
    listed = [link_library.resolve(link) for link in (links if several else [links])]
    named: dict[str, Any] = {repr(link): link for link in listed}
    if len(named) < len(listed):
        raise ValueError("Two of the links have the same name: pass a dict that names each.")
    return named
