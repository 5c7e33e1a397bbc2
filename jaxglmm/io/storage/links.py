"""A built-in link is stored by name, and a custom one by the means that it gives on a grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import jax
import numpy as np

from ... import links
from ...links import Link, Parameter
from .kinds import Entry, dict_of, finite, list_of, maybe, numbers, texts, wholes
from .schema import Field, Parts, record, require

_GRID = np.sinh(np.linspace(-9, 9, 120))  # dense where probabilities change, and out to 4,000


def _shapes(parameter: Parameter) -> dict[str, list[int]] | None:
    """The shape of each array in a parameter, by its path in the pytree. None for one number."""
    if not parameter.is_array:
        return None
    leaves = jax.tree.leaves_with_path(parameter.start.unravel(np.array(parameter.start.numbers)))
    return {parameter.name + jax.tree_util.keystr(path): list(leaf.shape) for path, leaf in leaves}


def _built_in(name: str, n_parameters: int) -> Link | None:
    if name == "spline" and n_parameters >= 4:
        return links.spline([0.0] * (n_parameters - 2))
    return links.resolve(name) if name in links.BUILTIN or name in links.PARAMETRIC else None


def _is_built_in(link: Link) -> bool:
    """A user's link may have any name."""
    known = _built_in(link.name, len(link.parameters))
    parts = ("inverse", "log_probs", "log_mean")
    return known is not None and all(getattr(known, part) == getattr(link, part) for part in parts)


def trial_values(parameters: Sequence[Parameter], held: Mapping[str, np.ndarray]) -> list[list[float]]:
    """Vectors of all the parameters' numbers, at which to probe a function.

    A start such as 0 can hide how a parameter acts, so each number also takes a step, of a size of its own.
    Values that are `held` are tried as the first and the last member have them.
    """
    first: list[float] = []
    second: list[float] = []
    for parameter in parameters:
        if parameter.name in held:
            first.extend(np.ravel(held[parameter.name][0]))
            second.extend(np.ravel(held[parameter.name][-1]))
            continue
        for _, start, lower, upper in parameter.entries:
            room = upper - start if upper > start else lower - start
            first.append(start)
            second.append(start + np.clip(room / 3, -0.7, 0.7) / len(first) ** 0.5)
    return [first] if first == second else [first, second]


def _probes(link: Link) -> list[Parts]:
    return [
        Parts(parameters=values, eta=_GRID, mean=_means(link, values, _GRID))
        for values in trial_values(link.parameters, link.values)
    ]


def _means(link: Link, values: Sequence[float], eta: np.ndarray) -> np.ndarray:
    return np.asarray(replace(link, values={}).at(np.array(values))(eta))


def _described(link: Link) -> Iterator[Parts]:
    for parameter in link.parameters:
        fixed = link.values.get(parameter.name)
        yield Parts(
            name=parameter.name,
            shapes=_shapes(parameter),
            start=[entry.start for entry in parameter.entries],
            bounds=(parameter.lower, parameter.upper),
            fixed=None if fixed is None else fixed.reshape(len(fixed), -1),
        )


_PARAMETER = record(
    Field("name", texts()),
    Field("shapes", maybe(dict_of(wholes("_").to(np.ndarray.tolist)))),
    Field("start", finite("size")),
    Field("bounds", numbers("2")),
    Field("fixed", maybe(finite("#B size"))),
)
_PROBE = record(
    Field("parameters", finite("_")), Field("eta", finite("etas")), Field("mean", numbers("etas"))
)
PROBES = maybe(list_of(_PROBE).must("hold values of the link", len))
LINK = record(
    Field("name", texts()),
    Field("parameters", list_of(_PARAMETER), derive=_described),
    Field("probes", PROBES, derive=lambda link: None if _is_built_in(link) else _probes(link)),
    Field("uncertainty", maybe(finite("_ _"))),
)


def restored(stored: Parts, given: Link | None) -> Link:
    """The link that was stored, with the functions of the one given if it is custom."""
    if stored.probes is None:
        known = _built_in(stored.name, len(stored.parameters))
        if known is None or [p.name for p in known.parameters] != [p.name for p in stored.parameters]:
            Entry(stored, "link").refuse(f"describes no built-in link called {stored.name!r}")
        link = _with_stored_parameters(replace(known, values={}), stored)
        if given is not None:
            check(_with_stored_parameters(given, stored), _probes(link))
    elif given is None:
        raise ValueError(
            f"It was fitted with a custom link ({stored.name}). Pass it again: load(path, link=...)."
        )
    else:
        link = _with_stored_parameters(given, stored)
        check(link, stored.probes)
    if stored.uncertainty is not None:
        suits = not link.free and stored.uncertainty.shape[1] == sum(len(p.entries) for p in link.parameters)
        require("link.uncertainty", suits, "have a column for each fixed value")
    return replace(link, name=stored.name, uncertainty=stored.uncertainty)


def _with_stored_parameters(link: Link, stored: Parts) -> Link:
    """The link's functions with the file's starts, bounds and fixed values, in the file's order."""
    own = {parameter.name: parameter for parameter in link.parameters}
    names = [parameter.name for parameter in stored.parameters]
    if sorted(own) != sorted(names):
        raise ValueError(
            f"Its link ({stored.name}) has the parameters {names}, but the one passed has {list(own)}."
        )
    parameters = []
    values = {}
    for described in stored.parameters:
        name = described.name
        if _shapes(own[name]) != described.shapes:
            raise ValueError(
                f"Its link's parameter {name} is {described.shapes or 'one number'}, but in the one passed "
                f"it is {_shapes(own[name]) or 'one number'}."
            )
        size = len(own[name].entries)
        require("link.parameters", len(described.start) == size, "have a start for each number")
        if name in link.values:
            passed = set(map(tuple, np.reshape(link.values[name], (-1, size))))
            if described.fixed is None or not passed.issuperset(map(tuple, described.fixed)):
                raise ValueError(f"The link passed holds {name} at a value that the model did not.")
        is_array = own[name].is_array
        start = own[name].start.unravel(described.start) if is_array else described.start.item()
        parameters.append(Parameter(name, start, *described.bounds.tolist()))
        if described.fixed is not None:
            values[name] = described.fixed if is_array else described.fixed[:, 0]
    return replace(link, parameters=tuple(parameters), values=values)


def check(link: Link, probes: Sequence[Parts]) -> None:
    """Refuse a link that does not give these probes' means."""
    size = sum(len(parameter.entries) for parameter in link.parameters)
    for probe in probes:
        require("link.probes", len(probe.parameters) == size, "give every parameter a value")
        found = _means(link, probe.parameters, probe.eta)
        # Where either form overflows to NaN in a far tail, it says nothing about the other.
        compared = ~np.isnan(probe.mean) & (~np.isnan(found) | (np.abs(probe.eta) < 30))
        wrong = np.flatnonzero(compared & ~np.isclose(found, probe.mean, 1e-9, 1e-12))
        if wrong.size:
            at = wrong[np.abs(probe.eta[wrong]).argmin()]
            raise ValueError(
                f"The link passed is not the one it was fitted with: at eta = {probe.eta[at]:.3g} it gives "
                f"{found[at]:.10g}, not {probe.mean[at]:.10g}."
            )
