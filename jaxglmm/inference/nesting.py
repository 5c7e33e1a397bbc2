"""Whether fits can be compared, and whether one is a special case of another."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from ..families import Likelihood
from ..model.inputs import Inputs, take_link
from ..model.structure import Factor, parents_of
from .estimates import Estimates, T
from .prediction.predictor import inverse_link

_ROUNDING = 1e-12
_ETAS = np.linspace(-3.05, 2.95, 16)[None]


class NotNested(ValueError):
    """One fit is no special case of another. The message says why."""


def require_comparable(fits: Mapping[T, Estimates]) -> None:
    """Likelihoods compare only on the same rows, responses and weights, and of the same kind."""
    (first_name, first), *others = fits.items()
    for name, fit in others:
        reason = _difference(first, fit)
        if reason:
            raise ValueError(f"{first_name!r} and {name!r} cannot be compared: {reason}.")


def _difference(a: Estimates, b: Estimates) -> str | None:
    one, two = a.training.inputs, b.training.inputs
    if one.size != two.size:
        return f"they are batches of {one.size} and {two.size}"
    different = "they were fitted to different rows"
    if one.n != two.n or _labels_differ(a, b):
        return f"{different} ({one.n} and {two.n}). Drop the rows that either lacks first"
    for part, name in (("y", "response"), ("trials", "trials"), ("weights", "weights")):
        mine, theirs = getattr(one, part), getattr(two, part)
        if not np.all((1 if mine is None else mine) == (1 if theirs is None else theirs)):
            return f"{different}, which differ in their {name}"
    families = a.likelihood.family, b.likelihood.family
    if {family.discrete for family in families if family.support} == {True, False}:
        return "one has probabilities and the other densities"
    if a.options.reml != b.options.reml or (a.options.reml and not _same_columns(one.X, two.X)):
        return "REML fits compare only with each other, and with the same fixed effects. Use reml=False"
    return None


def _labels_differ(a: Estimates, b: Estimates) -> bool:
    """Labels 0, 1, ... say nothing of where rows came from, and a polars table has only positions."""
    one, two = a.model.frame, b.model.frame
    if one is None or two is None or one.index.equals(two.index):
        return False
    if one.n_dropped and np.array_equal(one.rows, two.rows):
        return False
    return not any(frame.index.equals(pd.RangeIndex(len(frame.index))) for frame in (one, two))


def share_fixed_effects(fits: Iterable[Estimates]) -> bool:
    first, *others = (fit.training.inputs.X for fit in fits)
    return all(_same_columns(first, other) for other in others)


def _same_columns(one: np.ndarray, two: np.ndarray) -> bool:
    return one.shape == two.shape and np.array_equal(np.unique(one, axis=2), np.unique(two, axis=2))


def boundaries(small: Estimates, big: Estimates) -> int:
    """How many of the bigger model's parameters the smaller one holds at the edge of their range."""
    dispersed = type(small.likelihood.family) is big.likelihood.family.limit
    if small.likelihood.family != big.likelihood.family and not dispersed:
        raise NotNested("their families differ")
    one, two = small.training.inputs, big.training.inputs
    lacking = "the smaller model has {} that the bigger one lacks".format
    if not (_spans(two.X, one.X, one.used) and _spans(two.X, _shift(one, two), one.used)):
        raise NotNested(lacking("fixed effects, or an offset,"))
    for factor in one.factors:
        if not _contained(factor, two.factors, one.used):
            raise NotNested(lacking(f"random effects for {factor.name}"))
    effects = sum(f.width for f in two.factors) - sum(f.width for f in one.factors)
    return effects + dispersed + _link_boundaries(small, big)


def _shift(small: Inputs, big: Inputs) -> np.ndarray:
    """The difference between the offsets, as a column (B, n, 1)."""
    offsets = [np.zeros((1, small.n)) if inputs.offset is None else inputs.offset for inputs in (small, big)]
    return (offsets[0].astype(float) - offsets[1])[..., None]


def restriction(small: Estimates, big: Estimates) -> tuple[np.ndarray, np.ndarray] | None:
    """L and null, where `L @ coef = null` makes the bigger fit the nested one. None if more differs."""
    if small.solution.x.shape[1] - small.raw.p != big.solution.x.shape[1] - big.raw.p:
        return None
    one, two = small.training.inputs, big.training.inputs
    parts = two.X, one.X, _shift(one, two)
    members = max(map(len, parts))
    X, *wanted = (np.vstack(np.broadcast_to(part, (members, *part.shape[1:]))[:, one.used]) for part in parts)
    scale = np.linalg.norm(X, axis=0)
    scale[scale == 0] = 1.0
    X = X / scale
    columns = np.hstack(wanted)
    if not _spans(X[None], columns[None], np.ones(len(X), bool)):  # the members are nested in different ways
        return None
    weights = np.linalg.lstsq(X, columns)[0]
    allowed = weights[:, :-1] / np.maximum(np.linalg.norm(weights[:, :-1], axis=0), 1e-300)
    axes, sizes, _ = np.linalg.svd(allowed)
    L = axes[:, np.count_nonzero(sizes > 1e-11) :].T
    L = np.where(np.abs(L) > _ROUNDING, L, 0.0)
    return (L * scale, L @ weights[:, -1]) if len(L) else None


def _spans(big: np.ndarray, small: np.ndarray, used: np.ndarray) -> bool:
    """Whether each member's `small` columns are combinations of its `big` ones."""
    big, small = (part[:, used].astype(float) for part in (big, small))
    big = big / np.maximum(np.linalg.norm(big, axis=1, keepdims=True), 1e-300)
    directions, sizes, _ = np.linalg.svd(big, full_matrices=False)
    directions = directions * (sizes > 1e-13)[:, None]
    left = small - directions @ (directions.mT @ small)
    return bool((np.linalg.norm(left, axis=1) <= 1e-7 * np.linalg.norm(small, axis=1)).all())


def _contained(factor: Factor, others: tuple[Factor, ...], used: np.ndarray) -> bool:
    """Whether each block of its effects lies within one of a factor that groups the rows alike."""
    alike = [f for f in others if parents_of(f, factor) is not None and parents_of(factor, f) is not None]
    offered = [block for other in alike for block in _blocks(other)]
    return all(any(_spans(big, block, used) for big in offered) for block in _blocks(factor))


def _blocks(factor: Factor) -> list[np.ndarray]:
    return np.split(factor.Z, np.cumsum(factor.blocks)[:-1], -1)


def _link_boundaries(small: Estimates, big: Estimates) -> int:
    one = small.take(0)
    values = matching_link_values(one.likelihood, one.raw.extra, take_link(big.likelihood, [0]))
    if values is None:
        raise NotNested("their links differ")
    pairs = zip(values, big.likelihood.link.free, strict=True)
    return sum(not p.lower + 1e-5 <= value <= p.upper - 1e-5 for value, p in pairs)


def matching_link_values(small: Likelihood, extra: np.ndarray, big: Likelihood) -> np.ndarray | None:
    """The values of the bigger link's free parameters that give the smaller link at `extra`, if any do."""
    from scipy.optimize import least_squares

    wanted = inverse_link(small, extra, _ETAS).value[0]

    def gap(values: np.ndarray) -> np.ndarray:
        tried = np.concatenate([values, big.starts[big.of_family]])[None]
        return np.nan_to_num(inverse_link(big, tried, _ETAS).value[0] - wanted)

    values = big.starts[big.of_link]
    if len(values):
        bounds = [p.lower for p in big.link.free], [p.upper for p in big.link.free]
        values = least_squares(gap, values, bounds=bounds, method="dogbox", gtol=1e-14).x
    return None if np.abs(gap(values)).max() > 1e-6 else values
