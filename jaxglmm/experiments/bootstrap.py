"""The case and cluster bootstraps: a fit's own rows, drawn with replacement and refitted as a batch."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..design.table import ColumnSource
from ..inference import bootstrap as parametric
from ..inference import sandwich, targets, wald
from ..inference.estimates import Estimates
from ..inference.simulation import require_draws
from ..io.report import Report, Reported
from ..model import messages
from ..model.checks import Seed, require_choice
from ..model.inputs import Inputs
from ..model.problem import Problem
from ..model.structure import Factor, parents_of
from ..results.fit import Fit, estimates_of
from ..runtime import Progress, ProgressLike, chunks, mapped, takes_executor
from ..selection.folds import uniforms
from .many.problems import apart, row_arrays

_ENTRIES = 1 << 21  # of the resampled arrays in one task
_MEMBERS = 512


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Reported):
    """The refits of a fit's resampled rows or clusters.

    Attributes:
        original: The fit's own estimate of each parameter.
        estimates: A row for each resample: NaN if its refit failed, and infinite where separated.
        status: Each refit's status.
        units: What was resampled, in words.
    """

    original: pd.Series
    estimates: pd.DataFrame
    status: pd.Series
    units: str

    def confint(self, level: float = 0.95, method: str = "percentile") -> pd.DataFrame:
        """Confidence limits from the refits.

        Args:
            level: The confidence level.
            method: "percentile", or "basic" for those limits reflected about the estimate.

        Returns:
            `lower` and `upper` for each parameter. They are NaN if its own estimate is not finite.
        """
        wald.check_level(level)
        require_choice("method", method, "percentile", "basic")
        limits = np.array([parametric.percentiles(column, level) for column in self.estimates.to_numpy().T])
        limits[~np.isfinite(self.original.to_numpy())] = np.nan
        if method == "basic":
            limits = 2 * self.original.to_numpy()[:, None] - limits[:, ::-1]
        return pd.DataFrame(limits, self.original.index, ["lower", "upper"])

    @property
    def _finite(self) -> pd.DataFrame:
        return self.estimates.where(np.isfinite(self.estimates))

    @property
    def se(self) -> pd.Series:
        """The standard deviation of each parameter's finite estimates."""
        return self._finite.std()

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the finite estimates."""
        return self._finite.cov()

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Each parameter's estimate, bias, standard error and percentile limits.

        Args:
            level: The confidence level.

        Returns:
            A row for each parameter. `used` counts the finite estimates behind its `bias` and `se`.
        """
        columns = {"estimate": self.original, "bias": self._finite.mean() - self.original, "se": self.se}
        return pd.DataFrame(columns).join(self.confint(level)).assign(used=self._finite.count())

    def summary(self) -> Report:
        """What was resampled, the counts of the statuses, and the table of `to_frame`.

        Returns:
            Text that also shows as HTML in a notebook.
        """
        facts = {"Resampled": self.units, "Status": messages.counts(self.status.to_numpy())}
        table = "With 95% percentile limits", self.to_frame()
        return Report(f"Bootstrap of {len(self.status):,} refits", [facts, table])


@takes_executor
def bootstrap(
    fit: Fit,
    n: int = 1000,
    cluster: ColumnSource = None,
    *,
    seed: Seed = 0,
    executor: Executor | None = None,
    progress: ProgressLike = None,
) -> Bootstrap:
    """Refit a model to resamples of its rows, or of whole clusters.

    Args:
        fit: One fit of `glm` or `glmm`, with its rows.
        n: How many resamples.
        cluster: A column's name, or a label for each row. By default a GLM resamples its rows, and a mixed
            model its outermost groups. A group drawn twice counts as two groups.
        seed: A whole number or a JAX key. A resample depends only on it and on the resample's place.
        executor: Where to run the refits, in place of this process's threads.
        progress: True, False, a function of (done, total), or None for a bar where someone is watching.

    Returns:
        Every refit's estimates, with standard errors and intervals from them.
    """
    original = estimates_of(fit, "bootstrap")
    if original.batched:
        raise ValueError("bootstrap takes one fit. From a batch, pick a member, as in fits[0].")
    seed = require_draws(n, seed)
    original.model.require_known_link("The bootstrap")
    resampler, noun = _Resampler.of(original, cluster, seed)
    inputs = resampler.fit.training.inputs
    entries = inputs.n if resampler.by_weight else inputs.n * (inputs.p + 4)
    pieces = [range(n)[run] for run in chunks(n, max(entries, _ENTRIES // _MEMBERS), _ENTRIES)]
    with Progress(progress, n) as bar:
        found = mapped(resampler.estimates, pieces, lambda piece: bar.advance(len(piece[1])))
    estimates, status = map(np.concatenate, zip(*found, strict=True))
    parametric.warn_of_failures(int(np.isnan(estimates).all(1).sum()), n)
    own = pd.Series(targets.estimates(original)[0], targets.names(original.model))
    refits = pd.DataFrame(estimates, columns=own.index)
    return Bootstrap(own, refits, pd.Series(status, name="status"), f"{resampler.count:,} {noun}")


@dataclass(frozen=True)
class _Resampler:
    """Draws a fit's units, which are its rows or its clusters, and refits them."""

    fit: Estimates
    unit: np.ndarray  # each row's, or -1 for a row that counts for nothing
    seed: int

    @classmethod
    def of(cls, fit: Estimates, cluster: ColumnSource, seed: int) -> tuple["_Resampler", str]:
        """The resampler, and what to call its units."""
        noun = "clusters"
        codes = sandwich.cluster_codes(fit, cluster)
        if codes is None and fit.groups:
            outer = _outermost(fit.training.inputs.factors)
            noun = f"levels of {outer.name}"
            codes = outer.codes[0]
        elif codes is None:
            noun = "rows"
            # Whole weights on counts or binary outcomes stand for that many rows, each drawn on its own.
            if not fit.likelihood.family.has_scale and not (fit.training.inputs.weights % 1).any():
                fit = parametric.unweighted(fit)
            codes = np.arange(fit.training.inputs.n)
        used = fit.training.inputs.used
        unit = np.full(len(codes), -1)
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
        """The units (B, count) of these resamples."""
        return (uniforms(self.seed, members, self.count) * self.count).astype(int)

    def estimates(self, members: range) -> tuple[np.ndarray, np.ndarray]:
        """These resamples' estimates (B, parameters) and statuses (B,)."""
        estimates = np.full((len(members), len(targets.names(self.fit.model))), np.nan)
        status: np.ndarray = np.full(len(members), "invalid", object)
        for part, fits in apart(self._refit, members):
            if isinstance(fits, Estimates):
                at = np.array(part) - members.start
                # Without a column that the data have, the other coefficients mean something else.
                lost = (fits.solution.aliased > self.fit.solution.aliased).any(1)
                status[at] = np.where(lost, "aliased", fits.status)
                estimates[at] = np.where((lost | fits.raw.failed)[:, None], np.nan, targets.estimates(fits))
        return estimates, status

    def _refit(self, members: range) -> Estimates:
        resample = self._weighted if self.by_weight else self._gathered
        changed = resample(self.fit.training.inputs, self.drawn(members))
        inputs = replace(changed, size=len(members), batched=True, least_rows=64)
        return self.fit.refitted(Problem.of(inputs, self.fit.options))

    def _weighted(self, inputs: Inputs, drawn: np.ndarray) -> Inputs:
        """Every row, weighted by how often its unit was drawn."""
        cells = drawn + self.count * np.arange(len(drawn))[:, None]
        times = np.bincount(cells.ravel(), minlength=drawn.size).reshape(drawn.shape)
        return replace(inputs, weights=inputs.weights * times[:, self.unit])

    def _gathered(self, inputs: Inputs, drawn: np.ndarray) -> Inputs:
        """The drawn units' rows. A shorter resample repeats its last row, with weight zero."""
        sizes = np.bincount(self.unit + 1)  # of the idle rows, and then of each unit
        lengths = sizes[1:][drawn]
        totals = lengths.sum(1, keepdims=True)
        columns = np.arange(totals.max())
        # With all the draws' rows laid end to end: each entry's place there, and its flat place in `drawn`.
        place = np.cumsum(totals)[:, None] - totals + np.minimum(columns, totals - 1)
        draw = np.repeat(np.arange(drawn.size), lengths.ravel())[place]
        within_unit = place - (np.cumsum(lengths) - lengths.ravel())[draw]
        rows = np.argsort(self.unit, kind="stable")[np.cumsum(sizes)[drawn.ravel()[draw]] + within_unit]
        arrays = {name: array[0][rows] for name, array in row_arrays(inputs).items()}
        arrays["weights"] = arrays["weights"] * (columns < totals)
        factors = tuple(self._regrouped(factor, drawn, draw, rows) for factor in inputs.factors)
        return replace(inputs, factors=factors, **arrays)

    def _regrouped(self, factor: Factor, drawn: np.ndarray, draw: np.ndarray, rows: np.ndarray) -> Factor:
        """Levels that lie within the units get new labels in each copy. A crossed factor keeps its own."""
        used = self.unit >= 0
        codes = factor.codes[0]
        Z = np.ones((1, rows.shape[1], factor.width)) if (factor.Z == 1).all() else factor.Z[0][rows]
        pairs, pair = np.unique(self.unit[used] * factor.levels + codes[used], return_inverse=True)
        if len(pairs) > len(np.unique(codes[used])):
            return replace(factor, codes=codes[rows], Z=Z)
        held = np.bincount(pairs // factor.levels)  # how many levels each unit holds
        within = np.zeros_like(codes)
        within[used] = pair - (np.cumsum(held) - held)[self.unit[used]]
        before = np.cumsum(held[drawn], 1) - held[drawn]
        fresh = (before.ravel()[draw] + within[rows]).astype(np.int32)
        return replace(factor, codes=fresh, levels=int(fresh.max()) + 1, Z=Z)


def _outermost(factors: tuple[Factor, ...]) -> Factor:
    """The factor in which all the others are nested."""
    outer = min(factors, key=lambda factor: factor.levels)
    if any(parents_of(factor, outer) is None for factor in factors):
        names = " or ".join(factor.name for factor in factors)
        raise ValueError(f"The factors are crossed, so say which to resample with cluster=: {names}.")
    return outer
