"""A user's family is stored by its parameters, its support and the values of its log-density on a grid."""

from collections.abc import Sequence

import jax
import numpy as np

from ...families import FAMILIES, Family, resolve
from ...families.support import REAL, Support
from ...links import Parameter
from ...numerics.settings import standard_settings
from ...numerics.transforms import Transform
from .kinds import finite, flags, list_of, maybe, numbers, texts
from .links import trial_values
from .schema import Field, Parts, record, require

_GRID = np.array([-5.3, -2.1, -0.8, 0.2, 0.6, 1.4, 2.7, 5.1])  # on a scale that has no bounds


def _probes(family: Family) -> list[Parts]:
    """The outcomes include whole numbers, which may be all that a family without a `support` takes."""
    support = family.support or REAL
    y = np.append(Transform(support.lower, support.upper).constrain(_GRID), np.sinh(_GRID[::2] * 1.2))
    y = np.union1d(y, y.round())
    y = y[support.contains(y)]
    mean = Transform(*family.range).constrain(_GRID)
    return [
        Parts(parameters=values, y=y, mean=mean, log_density=_log_densities(family, values, y, mean))
        for values in trial_values(family.parameters, {})
    ]


def _log_densities(family: Family, values: Sequence[float], y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Of each outcome (a row) at each mean."""
    named = {parameter.name: float(value) for parameter, value in zip(family.parameters, values, strict=True)}
    pairs = [grid.ravel() for grid in np.meshgrid(y, mean, indexing="ij")]
    with standard_settings():
        return np.asarray(jax.jit(family.log_density)(*pairs, **named)).reshape(len(y), len(mean))


_BOUNDS = Field("lower", numbers()), Field("upper", numbers())
_PARAMETER = record(Field("name", texts()), Field("start", finite()), *_BOUNDS, into=Parameter)
_PROBE = record(
    Field("parameters", finite("family_parameters")),
    Field("y", finite("outcomes")),
    Field("mean", finite("means")),
    Field("log_density", numbers("outcomes means")),
)
_CUSTOM = record(
    Field("parameters", list_of(_PARAMETER, "family_parameters")),
    Field("support", maybe(record(*_BOUNDS, Field("discrete", flags()), into=Support))),
    Field("range", numbers("2").to(lambda ends: tuple(ends.tolist()))),
    Field("probes", list_of(_PROBE).must("hold values of the family", len), derive=_probes),
)
FAMILY = record(
    Field("name", texts()),
    Field("custom", maybe(_CUSTOM), derive=lambda family: None if family.known_by_class else family),
)


def restored(stored: Parts, given: str | Family | None) -> Family:
    """The family that was stored, with the functions of the one given if it is custom."""
    passed = None if given is None else resolve(given)
    if stored.custom is None:
        require("family.name", stored.name in FAMILIES, f"be one of {', '.join(FAMILIES)}")
        if passed is not None and passed is not FAMILIES[stored.name]:
            raise ValueError(
                f"It was fitted with the built-in {stored.name} family, not with the one passed."
            )
        return FAMILIES[stored.name]
    if passed is None or passed.known_by_class:
        raise ValueError(
            f"It was fitted with a custom family ({stored.name}). Pass it again: load(path, family=...)."
        )
    wanted = _described(stored.custom)
    for part, found in _described(passed).items():
        if found != wanted[part]:
            raise ValueError(
                f"Its family ({stored.name}) has the {part} {wanted[part]}, but the one passed has {found}."
            )
    pieces = {
        name: getattr(passed, name) for name in ("log_density", "link", "sample", "support", "variance")
    }
    family = Family(parameters=stored.custom.parameters, name=stored.name, **pieces)
    for probe in stored.custom.probes:
        _check(family, probe)
    return family


def _described(family: Family | Parts) -> dict[str, object]:
    """What must agree besides the density. Bounds set the scale on which the estimates are stored."""
    return {
        "parameters and bounds": {p.name: (p.lower, p.upper) for p in family.parameters},
        "support": family.support,
        "range of means": family.range,
    }


def _check(family: Family, probe: Parts) -> None:
    found = _log_densities(family, probe.parameters, probe.y, probe.mean)
    wrong = np.argwhere(~np.isclose(found, probe.log_density, 1e-9, 1e-9, equal_nan=True))
    if len(wrong):
        row, column = wrong[len(wrong) // 2]
        names = ["y", "mean", *(parameter.name for parameter in family.parameters)]
        values = [probe.y[row], probe.mean[column], *probe.parameters]
        place = ", ".join(f"{name} = {value:.3g}" for name, value in zip(names, values, strict=True))
        raise ValueError(
            f"The family passed is not the one it was fitted with: at {place} its log-density is "
            f"{found[row, column]:.10g}, not {probe.log_density[row, column]:.10g}."
        )
