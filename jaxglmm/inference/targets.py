"""A fit's parameters as users think of them: by name, with standard deviations and correlations."""

from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from ..results.fit import Fit


class Target(NamedTuple):
    """`at` is a place in the parameter vector, or for "sd" and "cor" a factor and its one or two effects."""

    name: str
    kind: str  # "coef", "sd", "cor", "bounded" (by the optimiser) or "scale" (which it sees as a logarithm)
    at: tuple[int, ...]


def of(fit: "Fit") -> list[Target]:
    found = [Target(name, "coef", (j,)) for j, name in enumerate(fit.columns)]
    for f, (group, block) in enumerate(zip(fit.groups, fit.raw.blocks, strict=True)):
        found += [Target(f"sd({name} | {group.name})", "sd", (f, i)) for i, name in enumerate(group.effects)]
        found += [
            Target(f"cor({a}, {b} | {group.name})", "cor", (f, i, j))
            for (i, a), (j, b) in combinations(enumerate(group.effects), 2)
            if block[i] == block[j]
        ]
    free, family = fit.likelihood.link.free, fit.likelihood.family
    found += [Target(p.name, "bounded", (k,)) for k, p in enumerate(free, fit.raw.first_extra)]
    if family.dispersion is not None:
        name = "sigma" if family.name == "gaussian" else "dispersion"
        found.append(Target(name, "bounded" if family.discrete else "scale", (fit.solution.x.shape[1] - 1,)))
    return found


def chosen(fit: "Fit", names: Any) -> list[Target]:
    """By one name or several, or as "coef" or "all"."""
    every = of(fit)
    by_name = {target.name: target for target in reversed(every)}
    if isinstance(names, str) and names in ("all", "coef") and names not in by_name:
        return every if names == "all" else every[: len(fit.columns)]
    listed = [names] if isinstance(names, str) else list(names)
    if not listed or any(name not in by_name for name in listed):
        known = [target.name for target in every]
        raise ValueError(f'parameters must be "coef", "all" or some of {known}, not {names!r}.')
    return [by_name[name] for name in listed]


def estimates(fit: "Fit", targets: list[Target] | None = None) -> np.ndarray:
    """(B, k)."""
    columns = [_estimate(fit, target) for target in (of(fit) if targets is None else targets)]
    return np.reshape(columns, (len(columns), len(fit.rows_used))).T


def by_name(fit: "Fit") -> dict[str, float]:
    """One fit's estimates."""
    return {target.name: float(_estimate(fit, target)[0]) for target in of(fit)}


def _estimate(fit: "Fit", target: Target) -> np.ndarray:
    first, *effects = target.at
    if target.kind in ("sd", "cor"):
        return (fit.raw.sds if target.kind == "sd" else fit.raw.correlations)[first][:, *effects]
    return from_vector(target, (fit.raw.coef if target.kind == "coef" else fit.solution.x)[:, first])


def from_vector(target: Target, entry: np.ndarray) -> np.ndarray:
    """An entry of the parameter vector on the target's own scale."""
    return np.exp(entry / (2 if target.name == "sigma" else 1)) if target.kind == "scale" else entry


def span(fit: "Fit", target: Target) -> tuple[float, float]:
    """The values that the target can take."""
    if target.kind == "bounded":
        parameter = fit.likelihood.extras[target.at[0] - fit.raw.first_extra]
        return parameter.lower, parameter.upper
    return {"coef": (-np.inf, np.inf), "cor": (-1.0, 1.0)}.get(target.kind, (0.0, np.inf))


def root_rows(fit: "Fit", target: Target) -> list[np.ndarray]:
    """For each of the target's effects, the map (B, q, m) from the parameter vector to its row of L."""
    slopes, (size, m) = fit.raw.root_slopes[target.at[0]], fit.solution.x.shape
    padding = (0, 0), (0, 0), (fit.raw.p, m - fit.raw.first_extra)
    return [np.broadcast_to(np.pad(slopes[:, i], padding), (size, slopes.shape[1], m)) for i in target.at[1:]]
