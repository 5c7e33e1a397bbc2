"""Whether a family's pieces are right, and agree with each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from .. import families
from ..families import Family
from ..families.support import NAMED, Support
from ..io.report import Report, Tabled
from ..model.checks import Seed, as_seed, numbers
from ..numerics.derivatives import derivatives
from ..numerics.transforms import Transform
from ..runtime import standard_settings

_POINTS = 40_001
_DRAWS = 20_000
_SHARES = np.array([0.05, 0.3, 0.5, 0.7, 0.95])  # the quantiles at which derivatives are compared
_STEP = 1e-5

# Each column's largest sound value, and what a larger one means.
_FAULTS = {
    "total_error": (1e-4, "Its probabilities add up to {total:.6g}, not 1: a constant may be missing"),
    "derivative_error": (1e-4, "Its derivatives are not finite, or disagree with its values"),
    "variance_error": (1e-3, "Its variance function disagrees with its density"),
    "sample_distance": (
        2.7 / np.sqrt(_DRAWS),
        "Its sampler draws from another distribution than its density",
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class FamilyCheck(Tabled):
    """What `check_family` found.

    Attributes:
        name: the family's.
        table: a row for each mean and set of parameters. It has the `total` probability, the outcome's
            `expectation`, the relative errors of the derivatives and of the variance function, and the
            largest gap between the draws' distribution function and the density's. NaN for a missing piece.
        problems: a sentence for each fault. Empty if all is well.
    """

    name: str
    table: pd.DataFrame
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether there are no problems."""
        return not self.problems

    def summary(self) -> Report:
        """Describe the check.

        Returns:
            The table and the problems as text, which shows as HTML in a notebook.
        """
        verdict = self.problems or ("No problems were found.",)
        return Report(
            f"Check of the {self.name} family", [("", self.table.dropna(axis=1, how="all")), *verdict]
        )


def check_family(
    family: str | Family,
    means: Sequence[float] | None = None,
    parameters: Mapping[str, float] | None = None,
    *,
    seed: Seed = 0,
) -> FamilyCheck:
    """Check a family's normalisation, its derivatives, and any sampler and variance against its density.

    Args:
        family: a `Family` or a name. Without a support, the one that suits its density best is assumed.
        means: where to check it. The default is three values inside the range.
        parameters: values by name. By default the starts are tried, and then other values, since a start
            such as 1 can hide a missing term.
        seed: a whole number or a JAX key, for the draws.

    Returns:
        The measurements, and a sentence for each problem.
    """
    family = families.resolve(family)
    default_means = Transform(*family.range).constrain(np.array([-1.0, 0.4, 2.0]))
    points = np.ravel(numbers(default_means if means is None else means, "means")).astype(float)
    if not (len(points) and Support(*family.range).contains(points).all()):
        raise ValueError(f"means must lie strictly between {family.range[0]:g} and {family.range[1]:g}.")
    cases = [(mean, values) for values in _parameter_sets(family, parameters) for mean in points]
    with standard_settings():
        supports = [family.support] if family.support else list(NAMED.values())
        support = min(
            supports, key=lambda own: sum(abs(_masses(family, own, *case)[1].sum() - 1) for case in cases)
        )
        key = jax.random.key(as_seed(seed))
        table = pd.DataFrame([_measure(family, support, key, *case) for case in cases])
    problems = []
    for column, (largest, text) in _FAULTS.items():
        if table[column].max() > largest:
            worst = table.loc[table[column].idxmax()]
            place = ", ".join(f"{name} = {worst[name]:.4g}" for name in ["mean", *cases[0][1]])
            problems.append(f"{text.format(total=worst['total'])} (at {place}).")
    return FamilyCheck(family.name, table.drop(columns="total_error"), tuple(problems))


def _parameter_sets(family: Family, given: Mapping[str, float] | None) -> list[dict[str, float]]:
    starts = family.starts
    if given is not None:
        bounds = {p.name: Support(p.lower, p.upper) for p in family.parameters}
        if not all(name in bounds and bounds[name].contains(value) for name, value in given.items()):
            raise ValueError(f"parameters must be some of {list(starts)}, within bounds, not {dict(given)}.")
        return [starts | {name: float(value) for name, value in given.items()}]
    moved = {}
    for name, start, lower, upper in family.parameters:
        transform = Transform(lower, upper)
        moved[name] = float(transform.constrain(transform.unconstrain(start) - 0.4))
    return [starts, moved] if starts else [starts]


@jax.jit
def _log_density(family: Family, y: Array, mean: Array, values: dict[str, Array]) -> Array:
    return family.log_density(y, mean, **values)


def _masses(
    family: Family, support: Support, mean: float, values: dict[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Rising outcomes, and the probability that each stands for."""
    if support.discrete:
        y = max(support.lower, np.round(mean) - _POINTS // 2) + np.arange(_POINTS)
        widths = 1.0 * (y <= support.upper)
    else:  # steps that grow with the distance from the mean suit any scale
        transform = Transform(support.lower, support.upper)
        centre = transform.unconstrain(mean) if support.contains(mean) else 0.0
        places, step = np.linspace(-1, 1, _POINTS, retstep=True)
        reach = np.arcsinh(1e6 * (200 if transform.prefix else 1e12))
        free = centre + 1e-6 * np.sinh(reach * places)
        y = transform.constrain(free)
        widths = transform.slope(free) * 1e-6 * np.cosh(reach * places) * reach * step * support.contains(y)
    logs = np.asarray(_log_density(family, y, mean, values))
    return y, np.exp(np.where(np.isfinite(logs), np.minimum(logs, 300), -np.inf)) * widths


def _measure(
    family: Family, support: Support, key: Array, mean: float, values: dict[str, float]
) -> dict[str, float]:
    y, masses = _masses(family, support, mean, values)
    total = masses.sum()
    masses = masses / max(total, 1e-300)
    below = np.cumsum(masses)
    expectation = masses @ y
    quantiles = y[np.minimum(np.searchsorted(below, _SHARES), len(y) - 1)]
    found = {
        "mean": mean,
        **values,
        "total": total,
        "total_error": abs(total - 1),
        "expectation": expectation,
    }
    found["derivative_error"] = np.nan_to_num(_derivative_error(family, quantiles, mean, values), nan=np.inf)
    found["variance_error"] = found["sample_distance"] = np.nan
    if family.variance is not None:
        stated = float(family.variance(jnp.asarray(mean), **values))
        found["variance_error"] = np.nan_to_num(
            abs(stated / (masses @ (y - expectation) ** 2) - 1), nan=np.inf
        )
    if family.sample is not None:
        draws = np.sort(_draws(family, key, mean, values))
        found["sample_distance"] = np.abs(np.searchsorted(draws, y, "right") / _DRAWS - below).max()
        if support.discrete and not support.contains(draws).all():
            found["sample_distance"] = 1.0
    return found


@jax.jit
def _draws(family: Family, key: Array, mean: Array, values: dict[str, Array]) -> Array:
    return family.draw(key, jnp.full(_DRAWS, mean), family.unconstrained(values), None)


@jax.jit
def _derivative_error(family: Family, y: Array, mean: Array, values: dict[str, Array]) -> Array:
    """The largest gap between a derivative and the central difference of the one below it."""
    arguments = {"mean": mean, **values}

    def along(name: str, value: Array) -> Array:
        moved = arguments | {name: value}
        return family.log_density(y, moved.pop("mean"), **moved)

    errors = []
    for name, value in arguments.items():
        step = _STEP * jnp.maximum(jnp.abs(value), 1e-3)
        points = value + step * jnp.array([-1.0, 0.0, 1.0])[:, None] + jnp.zeros_like(y)
        # Laplace's approximation takes four derivatives in the mean, and two in a parameter.
        orders = jnp.stack(derivatives(partial(along, name), points, 4 if name == "mean" else 2))
        exact = orders[1:, 1]
        differences = (orders[:-1, 2] - orders[:-1, 0]) / (2 * step)
        size = jnp.abs(exact).max(1, keepdims=True) + 1e-9 * (1 + jnp.abs(orders[:-1, 1])) / step
        errors.append((jnp.abs(exact - differences) / size).max())
    return jnp.stack(errors).max()
