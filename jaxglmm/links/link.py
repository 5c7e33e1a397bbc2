"""What a link is."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..numerics.control import PyTree
from ..numerics.elementary import log, log1p
from ..numerics.rowwise import rowwise
from ..numerics.settings import standard_settings
from ..numerics.transforms import Values
from ..pickling import stamped
from .freezing import Role, freeze
from .parameter import ArrayStart, Parameter, as_parameters, is_traced

_EXAMPLE = 'Link(lambda eta, m: ..., parameters={"m": 2.0})'
_ROLES = {
    "inverse": Role("This link", ("eta",), "one number, the mean", _EXAMPLE),
    "log_probs": Role("This link's log_probs", ("eta",), "a pair, log(p) and log(1 - p)", _EXAMPLE, 2),
    "log_mean": Role("This link's log_mean", ("eta",), "one number, the log of the mean", _EXAMPLE),
}
_STATIC = {"static": True}


class Shape(NamedTuple):
    """What is known of a link without probing it."""

    limits: tuple[float, float]  # the mean as eta falls, and as it rises, without bound
    concave_for: tuple[str, ...]  # the families whose log-likelihood is concave in eta


@dataclass(frozen=True)
class Probability:
    """The inverse link that belongs to a function for log-probabilities."""

    log_probs: Callable[..., tuple[Array, Array]]

    def __call__(self, eta: Array, **values: Array) -> Array:
        return jnp.exp(self.log_probs(eta, **values)[0])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Link:
    """A link, given by its inverse: `inverse(eta, **parameters)` is the mean.

    Args:
        inverse: a JAX function of one eta and of the parameters, by keyword.
        name: what summaries call it.
        parameters: each name's start, or (start, lower, upper). A start is a number, an array or a pytree
            of arrays. Parameters are estimated unless `fix` gives them values.
        log_probs: gives log(p) and log(1 - p) from the same arguments. It keeps the tails accurate where
            the mean rounds off, and can stand in for `inverse`.
        log_mean: gives the log of the mean, to the same end.
        shape: the limits and concavity of a link that ships. A user's link is probed for them.
        values: those that `fix` gave. An array parameter's are flattened to a vector.
        uncertainty: for values that were estimated elsewhere, as by `learn_link`, a matrix R with a column
            for each parameter, where R'R is their covariance. A fit's standard errors then allow for it.
    """

    inverse: PyTree = field(default=None, metadata=_STATIC)
    name: str = field(default="custom", metadata=_STATIC)
    parameters: tuple[Parameter, ...] = field(default=(), metadata=_STATIC)
    log_probs: Callable[..., tuple[Array, Array]] | None = field(default=None, metadata=_STATIC)
    log_mean: Callable[..., Array] | None = field(default=None, metadata=_STATIC)
    shape: Shape | None = field(default=None, metadata=_STATIC)
    values: Mapping[str, Values] = field(default_factory=dict)
    uncertainty: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.inverse is None and self.log_probs is not None:
            object.__setattr__(self, "inverse", Probability(self.log_probs))
        for part in _ROLES:
            function = getattr(self, part)
            if not callable(function) and (function is not None or part == "inverse"):
                raise ValueError(f"A link's {part} must be a function of eta, not {function!r}.")
        if not isinstance(self.name, str):
            raise ValueError(f"A link's name must be text, not {self.name!r}. Pass parameters by keyword.")
        object.__setattr__(self, "parameters", as_parameters(self.parameters))
        known = [p.name for p in self.parameters]
        if unknown := sorted(set(self.values) - set(known)):
            raise ValueError(
                f"The {self.name} link has no parameter {unknown[0]!r}; it has {known or 'none'}."
            )

    def frozen(self) -> "Link":
        """This link with its functions as they compute now, whatever changes later in what they read."""
        derived = self.inverse == Probability(self.log_probs) if self.log_probs else False
        given = {part: getattr(self, part) for part in _ROLES} | ({"inverse": None} if derived else {})
        parts: PyTree = {part: freeze(given[part], role, self.parameters) for part, role in _ROLES.items()}
        return replace(self, **parts)

    def __hash__(self) -> int:
        """By identity, since its values may be arrays. `jax.jit(link)` needs one."""
        return id(self)

    def __reduce__(self) -> tuple[object, ...]:
        frozen = self.frozen()  # a lambda pickles only as a snapshot
        return stamped(Link, *(getattr(frozen, part.name) for part in fields(self)))

    def __repr__(self) -> str:
        settings = [f"{p.name}={_in_words(self.values.get(p.name, '?'))}" for p in self.parameters]
        return f"{self.name}({', '.join(settings)})" if settings else self.name

    @property
    def free(self) -> tuple[Parameter, ...]:
        """The numbers left to estimate: one for each entry of an array parameter."""
        return tuple(entry for p in self.parameters if p.name not in self.values for entry in p.entries)

    @property
    def _array_starts(self) -> dict[str, ArrayStart]:
        return {p.name: p.start for p in self.parameters if p.is_array}

    def fix(self, **values: PyTree) -> "Link":
        """Hold some parameters.

        Args:
            **values: by name, each shaped like its start, or with a leading axis for a batch's members.

        Returns:
            The same link with those values. Other values compile nothing new.
        """
        arrays = self._array_starts
        flat = {name: arrays[name].ravel(v, name) if name in arrays else v for name, v in values.items()}
        return replace(self, values={**self.values, **flat})

    def at(self, free: Values) -> "Link":
        """This link with no parameter left free, from the numbers of `free` on a last axis."""
        values = dict(self.values)
        place = 0
        for parameter in self.parameters:
            if parameter.name not in self.values:
                size = len(parameter.entries)
                values[parameter.name] = free[
                    ..., slice(place, place + size) if parameter.is_array else place
                ]
                place += size
        return replace(self, values=values) if place else self

    @property
    def arguments(self) -> dict[str, PyTree]:
        """The values by name, shaped as the link's functions take them."""
        arrays = self._array_starts
        return {name: arrays[name].unravel(v) if name in arrays else v for name, v in self.values.items()}

    def __call__(self, eta: ArrayLike) -> Values:
        """The mean.

        Args:
            eta: the linear predictor. The values of scalar parameters are broadcast against it.

        Returns:
            A NumPy array in float64. Inside a JAX transformation, or another link, it is a JAX array.
        """
        if self.free:
            name = next(p.name for p in self.parameters if p.name not in self.values)
            raise ValueError(f"Give {name} a value first, as in link.fix({name}=...).")
        traced = is_traced([eta, *self.values.values()])
        as_array = jnp.asarray if traced else np.asarray
        values = {name: as_array(value, float) for name, value in self.values.items()}
        scalars = {p.name: values.pop(p.name) for p in self.parameters if not p.is_array}
        if any(math.prod(vector.shape[:-1]) > 1 for vector in values.values()):
            raise ValueError("To call a link, its array parameters must have one value each, not a batch.")
        vectors = {name: vector.ravel() for name, vector in values.items()}
        link = replace(self.frozen(), values=vectors, uncertainty=None)
        if not traced:
            with standard_settings():
                return np.asarray(_compiled_mean(link, np.asarray(eta, float), scalars))
        eta, *broadcast = jnp.broadcast_arrays(as_array(eta, float), *scalars.values())
        return rowwise(_mean, link, eta, dict(zip(scalars, broadcast, strict=True)))

    def mean(self, eta: Array) -> Array:
        """The inverse link as kernels call it, to be differentiated in forward mode only."""
        return self.inverse(eta, **self.arguments)

    def log_of_mean(self, eta: Array) -> Array:
        """NaN where the mean is negative."""
        if self.log_mean is not None:
            return self.log_mean(eta, **self.arguments)
        if self.log_probs is not None:
            return self.log_probs(eta, **self.arguments)[0]
        return log(self.mean(eta))

    def log_of_probs(self, eta: Array) -> tuple[Array, Array]:
        """log p and log(1 - p). One is NaN where p is no probability."""
        if self.log_probs is not None:
            return self.log_probs(eta, **self.arguments)
        p = self.mean(eta)
        # Where an outcome is certain to rounding, a plain formula's derivatives are 0 * infinity.
        return jnp.where(p == 1, 0.0, self.log_of_mean(eta)), jnp.where(p < 1e-30, 0.0, log1p(-p))


def _mean(link: Link, eta: Array, scalars: Mapping[str, Array]) -> Array:
    mean = link.fix(**scalars).mean(eta)
    # Where a probability underflows, its slope would be 0 * infinity.
    return jnp.where(mean == 0, 0.0, mean) if isinstance(link.inverse, Probability) else mean


_compiled_mean = jax.jit(_mean)


def _in_words(value: object) -> str:
    if not isinstance(value, np.ndarray | list | tuple):
        return str(value)
    return str(np.ravel(value)[0]) if np.size(value) == 1 else f"<{np.size(value)} values>"
