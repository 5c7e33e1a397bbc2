"""A family and a link. A built-in link is stored by name, and a custom one by its values on a grid."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ... import links
from ...families import FAMILIES, Likelihood
from ...links import Link, LinkLike, Parameter
from ...model.inputs import check_likelihood
from .values import Entry, listed

_GRID = np.sinh(np.linspace(-9, 9, 120))  # dense where probabilities change, and out to 4,000


def to_json(likelihood: Likelihood) -> dict[str, Any]:
    link, family = likelihood.link, likelihood.family
    if not family.known_by_class:
        raise ValueError(f"A model of the custom family {family.name} cannot be saved.")
    parameters = [
        {"name": p.name, "start": p.start, "bounds": listed(p[2:]), "fixed": listed(link.values.get(p.name))}
        for p in link.parameters
    ]
    probes = None if _is_built_in(link) else _probes(link)
    stored = {"name": link.name, "parameters": parameters, "probes": probes}
    return {"family": family.name, "link": stored | {"uncertainty": listed(link.uncertainty)}}


def _built_in(name: str, n_parameters: int) -> Link | None:
    if name == "spline" and n_parameters >= 4:
        return links.spline([0.0] * (n_parameters - 2))
    return links.resolve(name) if name in links.BUILTIN or name in links.PARAMETRIC else None


def _is_built_in(link: Link) -> bool:
    """A user's link may have any name."""
    known = _built_in(link.name, len(link.parameters))
    parts = ("inverse", "log_probs", "log_mean")
    return known is not None and all(getattr(known, part) == getattr(link, part) for part in parts)


def _probes(link: Link) -> list[dict[str, Any]]:
    """A start such as 0 can hide how a parameter acts, so each is also tried somewhere else."""
    start = [float(link.values[p.name][0]) if p.name in link.values else p.start for p in link.parameters]
    moved = [link.values[p.name][-1] if p.name in link.values else _beside_start(p) for p in link.parameters]
    return [
        {"parameters": listed(values), "eta": listed(_GRID), "mean": listed(_means(link, values, _GRID))}
        for values in ([start] if moved == start else [start, moved])
    ]


def _beside_start(parameter: Parameter) -> float:
    _, start, lower, upper = parameter
    return start + min((upper - start) / 3, 0.7) if upper > start else start - min((start - lower) / 3, 0.7)


def _means(link: Link, values: Any, eta: np.ndarray) -> np.ndarray:
    return link.fix(**{p.name: value for p, value in zip(link.parameters, values, strict=True)})(eta)


def from_json(stored: Entry, given: LinkLike | None, members: int) -> Likelihood:
    family, entry = stored["family"].choice(FAMILIES), stored["link"]
    name, described = entry["name"].text(), entry["parameters"].entries()
    parameters = tuple(
        Parameter(p["name"].text(), float(p["start"].finite()), *p["bounds"].numbers(2).tolist())
        for p in described
    )
    fixed = {p["name"].text(): p["fixed"].finite((1, members)) for p in described if p["fixed"]}
    probes = entry["probes"]
    link = _passed(given, name, parameters, fixed) if given is not None else None
    known = _built_in(name, len(parameters))
    if probes and link is None and name in links.BUILTIN and not parameters:
        with suppress(ValueError):  # a file may hold a built-in link by its values too
            return from_json(stored, known, members)
    if not probes:
        if known is None or _names(known.parameters) != _names(parameters):
            entry.refuse(f"describes no built-in link called {name!r}")
        probes, chosen = Entry(_probes(known) if link else []), known
    elif link is None:
        raise ValueError(f"It was fitted with a custom link ({name}). Pass it again: load(path, link=...).")
    else:
        probes.require(len(probes.entries()), "hold values of the link")
        chosen = link
    for probe in probes.entries():
        _check(link or chosen, probe)
    uncertainty = entry["uncertainty"].finite(None, len(parameters)) if entry["uncertainty"] else None
    entry["uncertainty"].require(uncertainty is None or len(fixed) == len(parameters), "go with fixed values")
    chosen = replace(chosen, name=name, parameters=parameters, values=fixed, uncertainty=uncertainty)
    return check_likelihood(family, chosen)


def _names(parameters: tuple[Parameter, ...]) -> list[str]:
    return [parameter.name for parameter in parameters]


def _passed(given: LinkLike, name: str, parameters: tuple[Parameter, ...], fixed: dict[str, Any]) -> Link:
    link = links.resolve(given)
    if sorted(_names(link.parameters)) != sorted(_names(parameters)):
        raise ValueError(
            f"Its link ({name}) has the parameters {_names(parameters)}, but the one passed has "
            f"{_names(link.parameters)}."
        )
    for parameter, value in link.values.items():
        if parameter not in fixed or not set(fixed[parameter]) <= set(np.ravel(value)):
            raise ValueError(f"The link passed holds {parameter} at a value that the model did not.")
    return replace(link, parameters=parameters)


def _check(link: Link, probe: Entry) -> None:
    eta = probe["eta"].finite(None)
    wanted = probe["mean"].numbers(len(eta))
    found = _means(link, probe["parameters"].finite(len(link.parameters)), eta)
    # Where either form overflows to NaN in a far tail, it says nothing about the other.
    compared = ~np.isnan(wanted) & (~np.isnan(found) | (np.abs(eta) < 30))
    if (wrong := np.flatnonzero(compared & ~np.isclose(found, wanted, 1e-9, 1e-12))).size:
        at = wrong[np.abs(eta[wrong]).argmin()]
        raise ValueError(
            f"The link passed is not the one it was fitted with: at eta = {eta[at]:.3g} it gives "
            f"{found[at]:.10g}, not {wanted[at]:.10g}."
        )
