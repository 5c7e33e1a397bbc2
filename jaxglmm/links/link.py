"""What a link is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics.elementary import log, log1p
from ..numerics.settings import standard_settings
from ..pickling import stamped
from .parameter import Parameter, as_parameters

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

    `parameters` maps each name to its start or to (start, lower, upper). They are estimated unless `fix`
    gives them `values`. `log_probs` (log p and log(1 - p)) and `log_mean` take the same arguments. They keep
    the tails accurate where the mean itself rounds off, and `log_probs` can stand in for `inverse`.

    `uncertainty` is for values that were estimated elsewhere, as by `learn_link`: a matrix R with a column
    for each parameter, where R'R is their covariance. A fit's standard errors then allow for it.
    """

    inverse: Any = field(default=None, metadata=_STATIC)
    name: str = field(default="custom", metadata=_STATIC)
    parameters: tuple[Parameter, ...] = field(default=(), metadata=_STATIC)
    log_probs: Callable[..., tuple[Array, Array]] | None = field(default=None, metadata=_STATIC)
    log_mean: Callable[..., Array] | None = field(default=None, metadata=_STATIC)
    shape: Shape | None = field(default=None, metadata=_STATIC)
    values: Mapping[str, Any] = field(default_factory=dict)
    uncertainty: Any = None

    def __post_init__(self) -> None:
        if self.inverse is None and self.log_probs is not None:
            object.__setattr__(self, "inverse", Probability(self.log_probs))
        for part, function in (
            ("inverse", self.inverse),
            ("log_probs", self.log_probs),
            ("log_mean", self.log_mean),
        ):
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

    def __reduce__(self) -> tuple[Any, ...]:
        from .resolve import resolve  # a lambda pickles only as a snapshot

        frozen = resolve(self)
        return stamped(Link, *(getattr(frozen, part.name) for part in fields(self)))

    def __repr__(self) -> str:
        settings = [f"{p.name}={_shown(self.values.get(p.name, '?'))}" for p in self.parameters]
        return f"{self.name}({', '.join(settings)})" if settings else self.name

    @property
    def free(self) -> tuple[Parameter, ...]:
        """The parameters left to estimate."""
        return tuple(p for p in self.parameters if p.name not in self.values)

    def fix(self, **values: Any) -> "Link":
        """The same link with these parameters held, each at a number or at one for each member of a batch."""
        return replace(self, values={**self.values, **values})

    def __call__(self, eta: Any) -> np.ndarray:
        """The mean in float64, with the link's values broadcast against eta. Kernels use `mean`."""
        if self.free:
            raise ValueError(
                f"Give {self.free[0].name} a value first, as in link.fix({self.free[0].name}=...)."
            )
        from .resolve import resolve

        values = {name: np.asarray(value, float) for name, value in self.values.items()}
        with standard_settings():
            return np.asarray(_mean(replace(resolve(self), values=values), np.asarray(eta, float)))

    def mean(self, eta: Array) -> Array:
        return self.inverse(eta, **self.values)

    def log_of_mean(self, eta: Array) -> Array:
        """NaN where the mean is negative."""
        if self.log_mean is not None:
            return self.log_mean(eta, **self.values)
        if self.log_probs is not None:
            return self.log_probs(eta, **self.values)[0]
        return log(self.mean(eta))

    def log_of_probs(self, eta: Array) -> tuple[Array, Array]:
        """log p and log(1 - p). One is NaN where p is no probability."""
        if self.log_probs is not None:
            return self.log_probs(eta, **self.values)
        p = self.mean(eta)
        # Where an outcome is certain to rounding, a plain formula's derivatives are 0 * infinity.
        return jnp.where(p == 1, 0.0, self.log_of_mean(eta)), jnp.where(p < 1e-30, 0.0, log1p(-p))


_mean = jax.jit(Link.mean)


def _shown(value: Any) -> str:
    if not isinstance(value, np.ndarray | list | tuple):
        return str(value)
    return str(np.ravel(value)[0]) if np.size(value) == 1 else f"<{np.size(value)} values>"
