"""The parametric bootstrap: responses drawn from one fit, and refitted as a batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..model import messages
from ..model.checks import Seed
from ..model.problem import Problem
from ..runtime import chunks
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
    given = [name for name in ("X", "y", "trials", "offset") if getattr(inputs, name) is not None]
    arrays = {name: getattr(inputs, name)[:, rows] for name in given}
    factors = tuple(replace(f, codes=f.codes[:, rows], Z=f.Z[:, rows]) for f in inputs.factors)
    return fit.refitted_to(
        replace(inputs, weights=np.ones((1, len(rows))), factors=factors, **arrays), fit.groups
    )


def draws(fit: Estimates, n: int, seed: Seed, random: str = "new") -> Iterator[np.ndarray]:
    """`fit.simulate(n, seed)` in pieces of bounded size."""
    seed = require_draws(n, seed)
    for part in chunks(n, fit.training.inputs.n, _ENTRIES):
        yield simulate(fit, part.stop - part.start, seed, random=random, first=part.start)


def refit(fit: Estimates, y: np.ndarray) -> Estimates:
    return fit.refitted(Problem.of(fit.model.inputs_with(y), fit.options))


def replicates(
    fits: Sequence[Estimates], statistic: Callable[..., np.ndarray], n: int, seed: Seed
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Draw `n` responses from the first of some fits of the same rows, and fit them all to each.

    `statistic(*fits)` gives an array with the batch first. For each member whose fits did not fail, this
    yields its position, its own statistic, and those of the refits that did not fail.
    """
    lost = 0
    for member in np.flatnonzero(~failed(*fits)):
        originals = [unweighted(fit.take(member)) for fit in fits]
        found = []
        for y in draws(originals[0], n, seed):
            refits = [refit(original, y) for original in originals]
            found.append(statistic(*refits)[~failed(*refits)])
        lost += n - sum(map(len, found))
        yield member, statistic(*originals)[0], np.concatenate(found)
    warn_of_failures(lost, n * fits[0].size)


def failed(*fits: Estimates) -> np.ndarray:
    """The members in which any of the fits failed."""
    return np.any([fit.raw.failed for fit in fits], 0)


def warn_of_failures(lost: int, total: int) -> None:
    if lost > 0.01 * total:
        messages.warn_caller(f"{lost} of {total} bootstrap refits failed, and are left out.")


def p_value(observed: np.ndarray, drawn: np.ndarray) -> float:
    """The share of statistics at least as large, counting the observed one."""
    drawn = drawn[~np.isnan(drawn)]
    if np.isnan(observed) or not len(drawn):
        return np.nan
    return (1 + np.count_nonzero(drawn >= observed - 1e-6)) / (1 + len(drawn))


def intervals(fit: Estimates, chosen: list[Target], level: float, n: int, seed: Seed) -> np.ndarray:
    """Percentile limits (B, k, 2)."""
    limits = np.full((fit.size, len(chosen), 2), np.nan)
    is_coefficient = np.array([target.kind == "coef" for target in chosen])
    for member, observed, drawn in replicates([fit], partial(_limiting, chosen), n, seed):
        limits[member] = [percentiles(column, level) for column in drawn.T]
        # Draws from a separated fit are all separated too, so they say nothing of what diverges.
        limits[member, is_coefficient & ~np.isfinite(observed)] = np.nan
    return limits


def _limiting(chosen: list[Target], fit: Estimates) -> np.ndarray:
    """The estimates (B, k), with its bound in place of a parameter that tends to one."""
    values = targets.estimates(fit, chosen)
    for k, target in enumerate(chosen):
        member, side = np.nonzero(targets.bounds_reached(fit, target))
        values[member, k] = np.take(targets.span(target), side)
    return values


def percentiles(values: np.ndarray, level: float) -> np.ndarray:
    """A separated refit's infinite estimate counts as the largest."""
    values = np.clip(values[~np.isnan(values)], -_HUGE, _HUGE)
    if not len(values):
        return np.full(2, np.nan)
    limits = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], method="weibull")
    return np.where(np.abs(limits) > np.sqrt(_HUGE), np.copysign(np.inf, limits), limits)
