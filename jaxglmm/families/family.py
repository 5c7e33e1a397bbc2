"""What a family is: one row's log-density, and optional pieces that some features need."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .. import links
from ..links import Link, LinkLike, Parameter
from ..links.freezing import Role, freeze
from ..links.parameter import ParametersLike, as_parameters
from ..numerics.derivatives import derivatives
from ..numerics.transforms import Transform, Values
from ..pickling import stamped
from .support import Support, SupportLike, as_support

_EXAMPLE = 'Family(lambda y, mean, sigma: ..., parameters={"sigma": (1.0, 0, None)})'
_ROLES = {
    "log_density": Role("This family's log-density", ("y", "mean"), "one number", _EXAMPLE),
    "sample": Role("This family's sample", ("key", "mean"), "one draw", "lambda key, mean, sigma: ..."),
    "variance": Role("This family's variance", ("mean",), "one number", "lambda mean, sigma: ..."),
}
_FURTHEST = 40.0  # on a log or logit scale, where a parameter has reached its bound for all purposes


class Response(NamedTuple):
    """One fit's outcomes. A row of weight zero counts for nothing, which is also how rows are padded."""

    y: Array
    weights: Array
    trials: Array | None = None  # binomial only; None is one trial a row
    log_y: Array | None = None  # log(y), or 0 at y = 0; see `Family.prepare`


class Extra(NamedTuple):
    """One number of a link or a family, as the optimiser searches for it."""

    key: str
    start: float
    lower: float
    upper: float
    name: str  # what users call it, and the next field takes it to their scale
    transform: Transform = Transform()


Searched = Mapping[str, Values]  # a family's parameters on the optimiser's scale, by `Extra.key`


@dataclass(frozen=True, init=False, repr=False)
class Family:
    """A distribution of the response, given by the log-density of one row.

    Args:
        log_density: a JAX function `(y, mean, **parameters)` of one row, with all its constants. `mean` is
            what the link gives. A weight of w counts the row w times.
        link: the link to use where a fit names none. The means that it reaches are those allowed.
        parameters: each name's start, or (start, lower, upper) with None for no bound. All are estimated.
        sample: a function `(key, mean, **parameters)` that draws one outcome. Simulation needs it.
        support: the possible outcomes, which are then checked by row: "real", "positive", "unit" (between
            0 and 1), "counts", "positive_counts", "binary", an open interval (lower, upper), or a `range`.
        variance: a function `(mean, **parameters)`. Pearson residuals, R2 and the ICC need it.
        name: what summaries call it.
    """

    log_density: Callable[..., Array]
    link: Link = field(compare=False)
    parameters: tuple[Parameter, ...]
    sample: Callable[..., Array] | None
    support: Support | None
    variance: Callable[..., Array] | None
    name: str
    range: tuple[float, float]  # of the mean

    # What only the families that ship can promise.
    known_by_class: ClassVar[bool] = False  # so that compiled code and studies need no other description
    exponential: ClassVar[bool] = False  # so the variance gives the expected information
    canonical_link: ClassVar[str | None] = None
    takes_trials: ClassVar[bool] = False  # y counts successes, and the mean is their probability
    has_scale: ClassVar[bool] = False  # its one parameter only scales the deviance, so a GLM profiles it out
    is_normal: ClassVar[bool] = False
    frequency_weights: ClassVar[bool] = True  # whether a weight of w is the likelihood of w equal rows
    limit: ClassVar[type["Family"] | None] = None  # what it becomes when its parameter is at its bound

    def __init__(
        self,
        log_density: Callable[..., Array],
        link: LinkLike = "identity",
        parameters: ParametersLike = (),
        sample: Callable[..., Array] | None = None,
        support: SupportLike | None = None,
        variance: Callable[..., Array] | None = None,
        name: str = "custom",
    ) -> None:
        functions = {"log_density": log_density, "sample": sample, "variance": variance}
        for part, function in functions.items():
            if not callable(function) and (function is not None or part == "log_density"):
                raise ValueError(f"A family's {part} must be a function, not {function!r}.")
        if not isinstance(name, str):
            raise ValueError(f"A family's name must be text, not {name!r}.")
        vars(self).update(
            functions,
            link=links.resolve(link),
            parameters=_checked(as_parameters(parameters, "family")),
            support=None if support is None else as_support(support),
            name=name,
        )
        vars(self)["range"] = _range_of_means(self.link, self.support)

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)

    def __repr__(self) -> str:
        return f"Family({', '.join([self.name, *(parameter.name for parameter in self.parameters)])})"

    def frozen(self) -> "Family":
        """This family with its functions as they compute now, whatever changes later in what they read."""
        parts = {part: freeze(getattr(self, part), role, self.parameters) for part, role in _ROLES.items()}
        return Family(
            link=self.link, parameters=self.parameters, support=self.support, name=self.name, **parts
        )

    def __reduce__(self) -> tuple[object, ...]:
        frozen = self.frozen()  # a lambda pickles only as a snapshot
        return stamped(Family, *(getattr(frozen, part.name) for part in fields(self) if part.name != "range"))

    @property
    def discrete(self) -> bool:
        """Whether its outcomes are known to be whole numbers."""
        return self.support is not None and self.support.discrete

    @property
    def models_probability(self) -> bool:
        """Whether the mean is the probability of a success."""
        return self.support == Support(0.0, 1.0, discrete=True)

    def require(self, piece: str, purpose: str) -> None:
        """Refuse a `purpose` for which the optional `piece` was not given."""
        if getattr(self, piece) is None:
            arguments = ", ".join([*_ROLES[piece].arguments, *(p.name for p in self.parameters)])
            raise ValueError(
                f"{purpose} needs the {self.name} family's {piece}: "
                f"pass Family(..., {piece}=lambda {arguments}: ...)."
            )

    def is_concave_under(self, link: Link) -> bool | None:
        """Whether the log-density is concave in eta, or None if only probing can tell."""
        return None

    # The parameters.

    @cached_property
    def extras(self) -> tuple[Extra, ...]:
        """A bounded parameter is searched for on a log or logit scale, since its bound may be no density."""
        found = []
        for name, start, lower, upper in self.parameters:
            transform = Transform(lower, upper)
            centre = float(transform.unconstrain(start))
            found.append(Extra(transform.prefix + name, centre, -math.inf, math.inf, name, transform))
        return tuple(found)

    @property
    def starts(self) -> dict[str, float]:
        """Each parameter's start, by name."""
        return {parameter.name: parameter.start for parameter in self.parameters}

    def unconstrained(self, natural: Mapping[str, Values]) -> Searched:
        """Take parameters by name to the optimiser's scale.

        Args:
            natural: a value for each, as the family's functions take them.

        Returns:
            The values by `Extra.key`: the inverse of `natural`.
        """
        return {extra.key: extra.transform.unconstrain(natural[extra.name]) for extra in self.extras}

    def natural(self, searched: Searched) -> dict[str, Values]:
        """The parameters by name, as the family's functions take them."""
        return {extra.name: extra.transform.constrain(searched[extra.key]) for extra in self.extras}

    def reported(self, searched: Searched) -> dict[str, Values]:
        """`natural`, and any other form in which users know a parameter."""
        return self.natural(searched)

    # Rows. Their weighted log-density is `kernel`, which depends on eta, plus `constant`, which does not.

    def prepare(self, response: Response) -> Response:
        """Add what every iteration would otherwise compute again."""
        return response

    def kernel(self, link: Link, eta: Array, searched: Searched, response: Response) -> Array:
        return response.weights * self._at_mean(link.mean(eta), searched, response.y)

    def _at_mean(self, mean: Array, searched: Searched, y: Array) -> Array:
        allowed = (mean >= self.range[0]) & (mean <= self.range[1])
        return jnp.where(allowed, self.log_density(y, mean, **self.natural(searched)), jnp.nan)

    def constant(self, searched: Searched, response: Response) -> Array:
        return jnp.zeros_like(response.y)

    def saturated(self, searched: Searched, response: Response) -> Array:
        """The kernel's highest value over all means, from ever finer grids about the outcome."""
        y = response.y
        transform = Transform(*self.range)
        own = jnp.clip(transform.unconstrain(jnp.clip(y, *self.range)), -_FURTHEST, _FURTHEST)
        centre = own if transform.prefix else y

        def refine(step: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            places = best[1] + jnp.linspace(-20.0, 20.0, 21)[:, None] / 10.0**step
            values = self._at_mean(transform.constrain(centre + jnp.sinh(places)), searched, y)
            values = jnp.where(jnp.isnan(values), -jnp.inf, values)
            return values.max(0), jnp.take_along_axis(places, values.argmax(0)[None], 0)[0]

        return response.weights * lax.fori_loop(0, 10, refine, (jnp.zeros_like(y), jnp.zeros_like(y)))[0]

    def information(self, link: Link, eta: Array, searched: Searched, response: Response) -> Array:
        """A positive curvature in eta. Without an expectation, it is the observed one with a floor."""
        _, score, bend = derivatives(lambda eta: self.kernel(link, eta, searched, response), eta, 2)
        return jnp.maximum(-bend, 1e-3 * (jnp.abs(bend) + score**2 / response.weights))

    def draw(self, key: Array, mean: Array, searched: Searched, trials: Array | None) -> Array:
        """An outcome for each row."""
        sample = self.sample
        assert sample is not None
        keys = jax.random.key_data(jax.random.split(key, len(mean)))
        return jax.vmap(lambda key, mean: sample(key, mean, **self.natural(searched)))(keys, mean)


jax.tree_util.register_static(Family)


def _checked(parameters: tuple[Parameter, ...]) -> tuple[Parameter, ...]:
    for parameter in parameters:
        if parameter.is_array or not parameter.lower < parameter.start < parameter.upper:
            raise ValueError(
                f"The family parameter {parameter.name} must start at one number, strictly inside its bounds."
            )
    return parameters


def _range_of_means(link: Link, support: Support | None) -> tuple[float, float]:
    """What the default link reaches, if that is bounded, and otherwise the span of the outcomes."""
    if link.shape is not None and link.shape.limits[0] == 0:
        return link.shape.limits
    if link.log_probs is not None and link.log_mean is None:
        return 0.0, 1.0
    return (-math.inf, math.inf) if support is None else (support.lower, support.upper)
