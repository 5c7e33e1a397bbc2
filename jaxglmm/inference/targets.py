"""A fit's parameters as users think of them: by name, with standard deviations and correlations."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .. import covariance
from ..core.parameters import ParameterLayout
from ..families import Extra
from ..model.description import Description
from ..model.drawing import Truth
from .estimates import Estimates


class Target(NamedTuple):
    """`at` is a place in the parameter vector, or for "sd" and "cor" a factor and its one or two effects."""

    name: str
    kind: str  # "coef", "sd", "cor", "bounded" (by the optimiser) or "transformed" (to a log or logit scale)
    at: tuple[int, ...]
    extra: Extra | None = None


def of(model: Description) -> list[Target]:
    found = [Target(name, "coef", (j,)) for j, name in enumerate(model.columns)]
    blocks = model.covariances.block_of_effects if model.covariances else []
    for f, (group, block) in enumerate(zip(model.groups, blocks, strict=True)):
        found += [Target(f"sd({name} | {group.name})", "sd", (f, i)) for i, name in enumerate(group.effects)]
        found += [
            Target(f"cor({a}, {b} | {group.name})", "cor", (f, i, j))
            for (i, a), (j, b) in combinations(enumerate(group.effects), 2)
            if block[i] == block[j]
        ]
    for position, extra in enumerate(model.likelihood.extras, model.layout.extra.start):
        kind = "transformed" if extra.transform.prefix else "bounded"
        found.append(Target(extra.name, kind, (position,), extra))
    return found


def names(model: Description) -> tuple[str, ...]:
    return tuple(target.name for target in of(model))


def chosen(fit: Estimates, names: Any) -> list[Target]:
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
    """(B, k)."""
    raw = fit.raw
    chosen = of(fit.model) if targets is None else targets
    columns = [_value(target, raw.coef, raw.roots, raw.extra, raw.layout) for target in chosen]
    return np.reshape(columns, (len(columns), fit.size)).T


def by_name(model: Description, truth: Truth) -> dict[str, float]:
    """The values that a simulation draws from."""
    coef = np.where(truth.aliased, np.nan, truth.beta)
    return {t.name: float(_value(t, coef, truth.roots, truth.extra, model.layout)[0]) for t in of(model)}


def _value(
    target: Target, coef: np.ndarray, roots: list[np.ndarray], extra: np.ndarray, layout: ParameterLayout
) -> np.ndarray:
    first, *effects = target.at
    if target.kind == "coef":
        return coef[:, first]
    if target.kind in ("sd", "cor"):
        measure = covariance.sds if target.kind == "sd" else covariance.correlations
        return measure(roots[first])[:, *effects]
    return from_vector(target, extra[:, first - layout.extra.start])


def from_vector(target: Target, entry: np.ndarray) -> np.ndarray:
    """An entry of the parameter vector on the target's own scale."""
    return entry if target.extra is None else target.extra.transform.constrain(entry)


def span(target: Target) -> tuple[float, float]:
    """The values that the target can take."""
    if target.extra is None:
        return {"coef": (-np.inf, np.inf), "cor": (-1.0, 1.0), "sd": (0.0, np.inf)}[target.kind]
    bounded = target.extra.transform if target.kind == "transformed" else target.extra
    return bounded.lower, bounded.upper


def root_rows(fit: Estimates, target: Target) -> list[np.ndarray]:
    """For each of the target's effects, the map (B, q, m) from the parameter vector to its row of L."""
    slopes, (size, m) = fit.raw.root_slopes[target.at[0]], fit.solution.x.shape
    padding = (0, 0), (0, 0), (fit.raw.p, m - fit.raw.layout.extra.start)
    return [np.broadcast_to(np.pad(slopes[:, i], padding), (size, slopes.shape[1], m)) for i in target.at[1:]]
