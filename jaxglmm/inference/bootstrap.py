"""The parametric bootstrap: responses drawn from one fit, and refitted as a batch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..model import messages
from ..model.description import Description
from ..model.problem import Problem
from . import targets
from .estimates import Estimates
from .simulation import require_draws, simulate
from .targets import Target

MAX_ROWS = 2_000_000
_ENTRIES = 1 << 23  # responses drawn at a time
_HUGE = 1e300


def unweighted(fit: Estimates) -> Estimates:
    """A row of weight w as w rows, where that is what it means: each of them needs a draw of its own."""
    inputs = fit.training.inputs
    if not fit.model.weights_count_rows:
        return fit
    copies = inputs.weights[0]
    if (copies % 1).any() or copies.sum() > MAX_ROWS:
        raise ValueError(
            "To simulate the study, weights must count rows: whole numbers that add up to "
            f"{MAX_ROWS:,} at most. For sampling weights, use robust()."
        )
    rows = np.repeat(np.arange(inputs.n), copies.astype(int))
    arrays = {name: getattr(inputs, name) for name in ("X", "y", "trials", "offset")}
    arrays = {name: None if array is None else array[:, rows] for name, array in arrays.items()}
    factors = tuple(replace(f, codes=f.codes[:, rows], Z=f.Z[:, rows]) for f in inputs.factors)
    inputs = replace(inputs, weights=np.ones((1, len(rows))), factors=factors, **arrays)
    return Estimates.of(Description.of(Problem.of(inputs, fit.options), fit.columns, fit.groups))


def draws(fit: Estimates, n: int, seed: int, random: str = "new") -> Iterator[np.ndarray]:
    """`fit.simulate(n, seed)` in pieces of bounded size."""
    require_draws(n, seed)
    step = max(_ENTRIES // fit.training.inputs.n, 2)
    for first in range(0, n, step):
        yield simulate(fit, min(step, n - first), seed, random=random, first=first)


def refit(fit: Estimates, y: np.ndarray) -> Estimates:
    return fit.refitted(Problem.of(fit.model.inputs_with(y), fit.options))


def warn_of_failures(failed: int, total: int) -> None:
    if failed > 0.01 * total:
        messages.warn_caller(f"{failed} of {total} bootstrap refits failed, and are left out.")


def p_value(observed: float, replicates: np.ndarray) -> float:
    """The share of statistics at least as large, counting the observed one."""
    replicates = replicates[~np.isnan(replicates)]
    if np.isnan(observed) or not len(replicates):
        return np.nan
    return (1 + np.count_nonzero(replicates >= observed - 1e-6)) / (1 + len(replicates))


def intervals(fit: Estimates, chosen: list[Target], level: float, n: int, seed: int) -> np.ndarray:
    """Percentile limits (B, k, 2)."""
    limits, members, failed = np.full((fit.size, len(chosen), 2), np.nan), fit.members(), 0
    for at in np.flatnonzero(~fit.raw.failed):
        member, found = unweighted(members[at]), []
        for y in draws(member, n, seed):
            refits = refit(member, y)
            found.append(targets.estimates(refits, chosen)[~refits.raw.failed])
        failed += n - sum(map(len, found))
        limits[at] = [percentiles(column, level) for column in np.concatenate(found).T]
    warn_of_failures(failed, n * len(members))
    # Draws from a separated fit are all separated too, so they say nothing of what diverges.
    return np.where(_diverging(fit, chosen)[..., None], np.nan, limits)


def _diverging(fit: Estimates, chosen: list[Target]) -> np.ndarray:
    is_coefficient = np.array([target.kind == "coef" for target in chosen])
    return is_coefficient & ~np.isfinite(targets.estimates(fit, chosen))


def percentiles(values: np.ndarray, level: float) -> np.ndarray:
    """A separated refit's infinite estimate counts as the largest."""
    values = np.clip(values[~np.isnan(values)], -_HUGE, _HUGE)
    if not len(values):
        return np.full(2, np.nan)
    limits = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], method="weibull")
    return np.where(np.abs(limits) > np.sqrt(_HUGE), np.copysign(np.inf, limits), limits)
