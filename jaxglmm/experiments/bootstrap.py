"""The case and cluster bootstraps: a fit's own rows, drawn with replacement and refitted as a batch."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..inference import bootstrap as parametric
from ..inference import sandwich, targets, wald
from ..inference.estimates import Estimates
from ..inference.simulation import require_draws
from ..io.report import Report, Reported
from ..model import messages
from ..model.checks import require_choice
from ..model.inputs import Inputs
from ..model.problem import Problem
from ..model.structure import Factor, parents_of
from ..results.fit import Fit
from ..runtime import Progress, ProgressLike, mapped, takes_executor
from ..selection.folds import uniforms
from .many.problems import apart

_ENTRIES = 1 << 21  # of the resampled arrays in one task
_MEMBERS = 512


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Reported):
    """`estimates` has a row for each resample: NaN if its refit failed, and infinite where separated."""

    original: pd.Series
    estimates: pd.DataFrame
    status: pd.Series
    units: str

    def confint(self, level: float = 0.95, method: str = "percentile") -> pd.DataFrame:
        """The "percentile" limits, or the "basic" ones, which reflect them about the estimate."""
        wald.check_level(level)
        require_choice("method", method, "percentile", "basic")
        limits = np.array([parametric.percentiles(column, level) for column in self.estimates.to_numpy().T])
        centre = self.original.to_numpy()[:, None]
        centre = np.where(np.isfinite(centre), centre, np.nan)
        limits = limits + 0 * centre if method == "percentile" else 2 * centre - limits[:, ::-1]
        return pd.DataFrame(limits, self.original.index, ["lower", "upper"])

    @property
    def _finite(self) -> pd.DataFrame:
        return self.estimates.where(np.isfinite(self.estimates))

    @property
    def se(self) -> pd.Series:
        """Over the finite estimates."""
        return self._finite.std()

    @property
    def cov(self) -> pd.DataFrame:
        return self._finite.cov()

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter. `used` counts the finite estimates behind its `bias` and `se`."""
        columns = {"estimate": self.original, "bias": self._finite.mean() - self.original, "se": self.se}
        return pd.DataFrame(columns).join(self.confint(level)).assign(used=self._finite.count())

    def summary(self) -> Report:
        facts = {"Resampled": self.units, "Status": messages.counts(self.status.to_numpy())}
        table = "With 95% percentile limits", self.to_frame()
        return Report(f"Bootstrap of {len(self.status):,} refits", [facts, table])


@takes_executor
def bootstrap(
    fit: Fit,
    n: int = 1000,
    cluster: Any = None,
    *,
    seed: int = 0,
    executor: Executor | None = None,
    progress: ProgressLike = None,
) -> Bootstrap:
    """Refit `n` resamples of the rows, or of whole clusters, given as a column name or a label for each row.

    A mixed model resamples its outermost groups by default. A group drawn twice counts as two groups.
    """
    if not isinstance(fit, Fit) or fit._estimates.batched:
        raise ValueError(
            "bootstrap takes one fit of glm or glmm. From a batch, pick a member, as in fits[0]."
        )
    estimated = fit._estimates
    seed = require_draws(n, seed)
    estimated.model.require_known_link("The bootstrap")
    resampler, noun = _Resampler.of(estimated, cluster, seed)
    inputs = resampler.fit.training.inputs
    step = int(np.clip(_ENTRIES // (inputs.n * (1 if resampler.by_weight else inputs.p + 4)), 2, _MEMBERS))
    pieces = [range(first, min(first + step, n)) for first in range(0, n, step)]
    with Progress(progress, n) as bar:
        found = mapped(partial(_refit, resampler), pieces, lambda piece: bar.advance(len(piece[1])))
    estimates, status = map(np.concatenate, zip(*found, strict=True))
    parametric.warn_of_failures(int(np.isnan(estimates).all(1).sum()), n)
    names = list(fit.parameter_names)
    original, units = pd.Series(targets.estimates(estimated)[0], names), f"{resampler.count:,} {noun}"
    return Bootstrap(
        original, pd.DataFrame(estimates, columns=names), pd.Series(status, name="status"), units
    )


def _refit(resampler: "_Resampler", members: range) -> tuple[np.ndarray, np.ndarray]:
    estimates = np.full((len(members), len(targets.names(resampler.fit.model))), np.nan)
    status: np.ndarray = np.full(len(members), "invalid", object)
    for part, fits in apart(resampler.refit, members):
        if isinstance(fits, Estimates):
            at = slice(part.start - members.start, part.stop - members.start)
            status[at] = fits.status
            estimates[at] = np.where(fits.raw.failed[:, None], np.nan, targets.estimates(fits))
            # Without a column that the data have, the other coefficients mean something else.
            lost = at.start + np.flatnonzero((fits.solution.aliased > resampler.fit.solution.aliased).any(1))
            status[lost], estimates[lost] = "aliased", np.nan
    return estimates, status


@dataclass(frozen=True)
class _Resampler:
    fit: Estimates
    unit: np.ndarray  # each row's, or -1 for a row that counts for nothing
    seed: int

    @classmethod
    def of(cls, fit: Estimates, cluster: Any, seed: int) -> tuple["_Resampler", str]:
        noun, codes = "clusters", sandwich.cluster_codes(fit, cluster)
        if codes is None and fit.groups:
            outer = _outermost(fit.training.inputs.factors)
            noun, codes = f"levels of {outer.name}", outer.codes[0]
        elif codes is None:
            noun, fit = "rows", _expanded(fit)
            codes = np.arange(fit.training.inputs.n)
        used, unit = fit.training.inputs.used, np.full(len(codes), -1)
        unit[used] = np.unique(codes[used], return_inverse=True)[1]
        if unit.max() < 1:
            raise ValueError("A bootstrap needs at least two rows or clusters to draw from.")
        return cls(fit, unit, seed), noun

    @property
    def count(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def by_weight(self) -> bool:
        """Whether a weight of w is the same as w copies of a row, so that resamples can share a design."""
        return not self.fit.groups and not self.fit.likelihood.family.has_scale

    def drawn(self, members: range) -> np.ndarray:
        """(B, count) units."""
        return (uniforms(self.seed, members, self.count) * self.count).astype(int)

    def refit(self, members: range) -> Estimates:
        inputs, drawn = self.fit.training.inputs, self.drawn(members)
        changed = self._weighted(inputs, drawn) if self.by_weight else self._gathered(inputs, drawn)
        resampled = replace(inputs, size=len(drawn), batched=True, least_rows=64, **changed)
        return self.fit.refitted(Problem.of(resampled, self.fit.options))

    def _weighted(self, inputs: Inputs, drawn: np.ndarray) -> dict[str, Any]:
        cells = drawn + self.count * np.arange(len(drawn))[:, None]
        times = np.bincount(cells.ravel(), minlength=drawn.size).reshape(drawn.shape)
        return {"weights": inputs.weights * times[:, self.unit]}

    def _gathered(self, inputs: Inputs, drawn: np.ndarray) -> dict[str, Any]:
        """The drawn units' rows. A shorter resample repeats its last row, with weight zero."""
        order, sizes = np.argsort(self.unit, kind="stable"), np.bincount(self.unit + 1)
        starts, lengths = np.cumsum(sizes)[:-1], sizes[1:][drawn]
        ends, totals = np.cumsum(lengths).reshape(drawn.shape), lengths.sum(1, keepdims=True)
        columns = np.arange(totals.max())
        place = ends[:, -1:] - totals + np.minimum(columns, totals - 1)
        draw = np.repeat(np.arange(drawn.size), lengths.ravel())[place]  # as a flat position in `drawn`
        rows = order[starts[drawn.ravel()[draw]] + place - (ends - lengths).ravel()[draw]]
        names = [
            name for name in ("X", "y", "weights", "trials", "offset") if getattr(inputs, name) is not None
        ]
        arrays = {name: getattr(inputs, name)[0][rows] for name in names}
        arrays["weights"] = arrays["weights"] * (columns < totals)
        return arrays | {"factors": tuple(self._regrouped(f, drawn, draw, rows) for f in inputs.factors)}

    def _regrouped(self, factor: Factor, drawn: np.ndarray, draw: np.ndarray, rows: np.ndarray) -> Factor:
        """Levels that lie within the units get new labels in each copy. A crossed factor keeps its own."""
        used, codes, Z = self.unit >= 0, factor.codes[0], factor.Z[0][rows]
        Z = np.ones((1, *Z.shape[1:])) if (factor.Z == 1).all() else Z
        pairs, pair = np.unique(self.unit[used] * factor.levels + codes[used], return_inverse=True)
        if len(pairs) > len(np.unique(codes[used])):
            return replace(factor, codes=codes[rows], Z=Z)
        held, within = np.bincount(pairs // factor.levels), np.zeros_like(codes)
        within[used] = pair - (np.cumsum(held) - held)[self.unit[used]]
        before = np.cumsum(held[drawn], 1) - held[drawn]
        fresh = (before.ravel()[draw] + within[rows]).astype(np.int32)
        return replace(factor, codes=fresh, levels=int(fresh.max()) + 1, Z=Z)


def _outermost(factors: tuple[Factor, ...]) -> Factor:
    outer = min(factors, key=lambda factor: factor.levels)
    if any(parents_of(factor, outer) is None for factor in factors):
        names = " or ".join(factor.name for factor in factors)
        raise ValueError(f"The factors are crossed, so say which to resample with cluster=: {names}.")
    return outer


def _expanded(fit: Estimates) -> Estimates:
    """Whole weights on counts or binary outcomes stand for that many rows, each to be drawn on its own."""
    counted = not fit.likelihood.family.has_scale and not (fit.training.inputs.weights % 1).any()
    return parametric.unweighted(fit) if counted else fit
