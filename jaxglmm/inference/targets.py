"""A fit's parameters as users think of them: by name, with standard deviations and correlations."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .. import covariance
from ..families import Extra
from ..fitting.verdicts import at_bounds
from ..model.description import Description
from ..model.drawing import Truth
from ..model.parameters import Parameters
from .estimates import Estimates


class Target(NamedTuple):
    """`at` is a place in the parameter vector, or for "sd" and "cor" a factor and its one or two effects."""

    name: str
    kind: str  # "coef", "sd", "cor", "bounded" (by the optimiser) or "transformed" (to a log or logit scale)
    at: tuple[int, ...]
    extra: Extra | None = None  # for a parameter of the link or the family
    place: int = 0  # and its place among those


def of(model: Description) -> list[Target]:
    """The coefficients, each factor's SDs and correlations, then the link's and the family's parameters."""
    found = [Target(name, "coef", (j,)) for j, name in enumerate(model.columns)]
    blocks = model.covariances.block_of_effects if model.covariances else []
    for f, (group, block) in enumerate(zip(model.groups, blocks, strict=True)):
        found += [Target(f"sd({name} | {group.name})", "sd", (f, i)) for i, name in enumerate(group.effects)]
        for (i, a), (j, b) in combinations(enumerate(group.effects), 2):
            if block[i] == block[j]:
                found.append(Target(f"cor({a}, {b} | {group.name})", "cor", (f, i, j)))
    for place, extra in enumerate(model.likelihood.extras):
        kind = "transformed" if extra.transform.prefix else "bounded"
        found.append(Target(extra.name, kind, (model.layout.extra.start + place,), extra, place))
    return found


def names(model: Description) -> tuple[str, ...]:
    return tuple(target.name for target in of(model))


def chosen(fit: Estimates, names: str | Iterable[str]) -> list[Target]:
    """By one name or several, or as "coef" or "all"."""
    every = of(fit.model)
    by_name = {target.name: target for target in reversed(every)}
    if isinstance(names, str) and names in ("all", "coef") and names not in by_name:
        return every if names == "all" else every[: len(fit.columns)]
    listed = [names] if isinstance(names, str) else list(names)
    if not listed or any(name not in by_name for name in listed):
        known = [target.name for target in every]
        raise ValueError(f'parameters must be "coef", "all" or some of {known}, not {names!r}.')
    return [by_name[name] for name in listed]


def estimates(fit: Estimates, targets: list[Target] | None = None) -> np.ndarray:
    """The values (B, k) of some targets, or of all."""
    chosen = of(fit.model) if targets is None else targets
    columns = [_value(target, fit.raw.coef, fit.raw) for target in chosen]
    return np.reshape(columns, (len(columns), fit.size)).T


def by_name(model: Description, truth: Truth) -> dict[str, float]:
    """The values that a simulation draws from."""
    coef = np.where(truth.aliased, np.nan, truth.beta)
    return {target.name: float(_value(target, coef, truth)[0]) for target in of(model)}


def _value(target: Target, coef: np.ndarray, others: Parameters | Truth) -> np.ndarray:
    first, *effects = target.at
    if target.kind == "coef":
        return coef[:, first]
    if target.kind in ("sd", "cor"):
        measure = covariance.sds if target.kind == "sd" else covariance.correlations
        return measure(others.roots[first])[:, *effects]
    return from_vector(target, others.extra[:, target.place])


def bounds_reached(fit: Estimates, target: Target) -> np.ndarray:
    """(B, 2): whether a transformed parameter tends to its lower or upper bound, and stopped short."""
    if target.kind != "transformed" or target.extra is None:
        return np.zeros((fit.size, 2), bool)
    stopped = at_bounds(fit.solution, fit.raw.layout)[:, [target.place]]
    return stopped & ((fit.solution.x[:, target.at] - target.extra.start) * [-1, 1] > 0)


@np.errstate(invalid="ignore")  # a limit that was not found is NaN
def from_vector(target: Target, entry: np.ndarray) -> np.ndarray:
    """An entry of the parameter vector on the target's own scale."""
    return entry if target.extra is None else target.extra.transform.constrain(entry)


def span(target: Target) -> tuple[float, float]:
    """The values that the target can take."""
    if target.extra is None:
        return {"coef": (-np.inf, np.inf), "cor": (-1.0, 1.0), "sd": (0.0, np.inf)}[target.kind]
    bounded = target.extra.transform if target.kind == "transformed" else target.extra
    return bounded.lower, bounded.upper


def root_rows(fit: Estimates, target: Target) -> np.ndarray:
    """For each of the target's effects, the map (B, q, m) from the parameter vector to its row of L."""
    factor, *effects = target.at
    slopes = fit.raw.root_slopes[factor]
    maps = np.zeros((len(effects), fit.size, slopes.shape[2], fit.raw.layout.size))
    maps[..., fit.raw.layout.chol] = slopes[:, effects].swapaxes(0, 1)
    return maps
