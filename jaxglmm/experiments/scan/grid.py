"""The values of a link's parameters that a scan visits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...core import scan
from ...families import Family, Likelihood
from ...links import Link, LinkLike, logit
from ...model.checks import numbers
from ...model.inputs import check_likelihood, likelihood_operand
from ...runtime import bucket

MAX_POINTS = 100_000
_PUBLISHED = {"richards": {"m": np.arange(100, 301) / 100}}
_ETAS = np.linspace(-4, 4, 17)
_LARGEST_GAIN = 20  # of an extrapolation on its inputs' errors


@dataclass(frozen=True, eq=False)
class LinkGrid:
    """`points` (G + 1, k) has the grid, its last parameter moving fastest, and then the reference point."""

    likelihood: Likelihood
    names: tuple[str, ...]
    points: np.ndarray
    is_logit: bool  # whether the reference point is the logit

    @classmethod
    def of(
        cls, family: str | Family, link: LinkLike, grid: object, reference: Mapping[str, float] | None = None
    ) -> "LinkGrid":
        """The reference is the logit if the link includes it, and otherwise the parameters' starts."""
        likelihood = check_likelihood(family, link)
        axes = _axes(likelihood, _PUBLISHED.get(likelihood.link.name) if grid is None else grid)
        others = {name: value for name, value in likelihood.link.values.items() if name not in axes}
        likelihood = replace(likelihood, link=replace(likelihood.link, values=others))
        if any(len(value) > 1 for value in others.values()):
            raise ValueError("A link parameter has several values: pass them in grid.")
        unset = [p.name for p in likelihood.link.parameters if p.name not in {*axes, *others}]
        if unset:
            raise ValueError(f"Hold the link parameter {unset[0]} with link.fix(), or put it in grid.")
        names = tuple(axes)
        link = likelihood_operand(likelihood).link
        if reference is None:
            centre = _logit_or_start(link, names, likelihood.family.takes_trials)
        else:
            given = _axes(likelihood, reference, "reference")
            if set(given) != set(names) or any(len(value) > 1 for value in given.values()):
                raise ValueError(f"reference must hold one value for each of {', '.join(names)}.")
            centre = np.array([given[name][0] for name in names])
        points = np.stack(np.meshgrid(*axes.values(), indexing="ij"), -1).reshape(-1, len(names))
        return cls(likelihood, names, np.vstack([points, centre]), _is_logit(link, names, centre))

    @property
    def link(self) -> Link:
        """As a kernel's argument, with the grid's parameters free."""
        return likelihood_operand(self.likelihood).link

    def at(self, positions: ArrayLike) -> Likelihood:
        """With the link at these points, one for each member of a batch."""
        values = dict(zip(self.names, self.points[np.atleast_1d(positions)].T, strict=True))
        return replace(self.likelihood, link=self.likelihood.link.fix(**values))

    @property
    def reference(self) -> Likelihood:
        """The built-in logit where it applies, which is faster and has odds ratios."""
        return replace(self.likelihood, link=logit) if self.is_logit else self.at(-1)

    def values(self, position: int) -> dict[str, float]:
        return dict(zip(self.names, self.points[position].tolist(), strict=True))

    def label(self, position: int) -> str:
        return ", ".join(f"{name} = {value:g}" for name, value in self.values(position).items())

    @property
    def baseline(self) -> str:
        return "the logit" if self.is_logit else self.label(-1)

    @cached_property
    def padded(self) -> dict[str, np.ndarray]:
        """The points as a kernel's argument. Grids of about one size share compiled code."""
        extra = -len(self.points) % 16
        return dict(zip(self.names, np.pad(self.points, ((0, extra), (0, 0)), "edge").T.copy(), strict=True))

    def best(self, merit: np.ndarray) -> np.ndarray:
        """The position of the highest merit (..., G + 1). Ties go to the point nearest the reference."""
        distance = np.linalg.norm(self.points[:-1] - self.points[-1], axis=1)
        order = np.argsort(distance.round(12), kind="stable")
        return order[np.nan_to_num(merit[..., order], nan=-np.inf).round(9).argmax(-1)]

    def extrapolation(self) -> np.ndarray:
        """For each padded point, weights on the fits before it: Lagrange's, of the highest stable order."""
        points = np.column_stack(list(self.padded.values()))
        weights = np.eye(scan.HISTORY)[np.zeros(len(points), int)]
        for order in range(2, scan.HISTORY + 1):
            earlier = np.stack([points[order - lag : -lag] for lag in range(1, order + 1)], 1)
            gaps = earlier - points[order:, None]
            x = gaps[..., -1]
            own = np.eye(order, dtype=bool)
            with np.errstate(all="ignore"):
                lagrange = np.where(own, 1.0, x[:, None] / (x[:, None] - x[..., None])).prod(-1)
            usable = ~gaps[..., :-1].any((1, 2)) & (np.abs(lagrange).sum(1) < _LARGEST_GAIN)
            weights[order:, :order][usable] = lagrange[usable]
        return weights

    def means(self, position: ArrayLike, eta: np.ndarray) -> np.ndarray:
        """The link at one point, or at one for each eta (n,)."""
        points = self.points[np.broadcast_to(position, eta.shape)]
        return _means(self.link, self.names, points, eta)


def _means(link: Link, names: tuple[str, ...], points: np.ndarray, eta: np.ndarray) -> np.ndarray:
    size = bucket(len(eta), 256)
    values = {name: np.resize(column, size) for name, column in zip(names, points.T, strict=True)}
    return link.fix(**values)(np.resize(eta, size))[: len(eta)]


def _axes(likelihood: Likelihood, grid: object, argument: str = "grid") -> dict[str, np.ndarray]:
    """Each named parameter's values, checked and sorted."""
    link = likelihood.link
    if not link.parameters:
        raise ValueError(f"The {link.name} link has no parameter to scan: see Link(f, parameters=...).")
    if not isinstance(grid, Mapping) or not grid:
        example = link.parameters[0].name
        raise ValueError(f'{argument} must map parameters to values, as in {{"{example}": ...}}.')
    if arrays := [p.name for p in link.parameters if p.is_array and p.name in grid]:
        raise ValueError(f"The link parameter {arrays[0]} is an array, and a scan takes single numbers only.")
    axes = {name: np.atleast_1d(numbers(values, f"{argument}[{name!r}]")) for name, values in grid.items()}
    if any(axis.ndim != 1 or not axis.size for axis in axes.values()):
        raise ValueError(f"Each entry of {argument} must be a flat list of at least one number.")
    size = math.prod(map(len, axes.values()))
    if size > MAX_POINTS:
        raise ValueError(f"{argument} has {size:,} points; the limit is {MAX_POINTS:,}.")
    check_likelihood(likelihood.family, link.fix(**axes))
    return {name: np.unique(axis).astype(float) for name, axis in axes.items()}


def _gap(point: np.ndarray, link: Link, names: tuple[str, ...]) -> np.ndarray:
    """How far the link at this point lies from the logistic curve."""
    gap = _means(link, names, point[None], _ETAS) - 1 / (1 + np.exp(-_ETAS))
    return np.nan_to_num(gap, posinf=9, neginf=9, nan=9)


def _is_logit(link: Link, names: tuple[str, ...], point: np.ndarray) -> bool:
    return bool(np.abs(_gap(point, link, names)).max() < 1e-7)


def _logit_or_start(link: Link, names: tuple[str, ...], binomial: bool) -> np.ndarray:
    by_name = {p.name: p[1:] for p in link.parameters}
    start, *bounds = np.array([by_name[name] for name in names]).T
    if not binomial or _is_logit(link, names, start):
        return start
    from scipy.optimize import least_squares

    nearest = least_squares(_gap, start, bounds=bounds, args=(link, names), method="dogbox", gtol=1e-14)
    found = nearest.x.round(7)
    return found if _is_logit(link, names, found) else start
