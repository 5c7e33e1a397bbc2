"""From whatever a user passes as a link to one that is safe to key compiled code on.

JAX keys on a function's identity. A re-created lambda would then compile again, and a reused one whose
global changed would give stale results. So a user's function is traced once a call, the trace stands in
for it, and two traces are equal when they lower to the same program.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .builtin import BUILTIN
from .link import Link

LinkLike = str | Link | Callable[[Array], Array]


class Snapshot:
    """A function of eta and named parameters, as it computed when it was traced."""

    def __init__(self, function: Callable[..., Any], names: tuple[str, ...]) -> None:
        self.function, self.names = function, names
        arguments = [np.float64(0)] * (1 + len(names))

        def scalar(eta: Array, *values: Array) -> Any:
            result = function(eta, **dict(zip(names, values, strict=True)))
            return jax.tree.map(lambda value: jnp.asarray(value, jnp.float64).reshape(()), result)

        with jax.enable_x64():
            self._trace = jax.make_jaxpr(scalar)(*arguments)
            # With the derivative, since custom rules can differ where the values agree.
            program = jax.jit(lambda *args: jax.jvp(self._evaluate, args, args)).lower(*arguments).as_text()
        self._digest = hashlib.sha256(repr(names).encode() + program.encode()).digest()

    def _evaluate(self, *args: Array) -> Any:
        results = jax.core.eval_jaxpr(self._trace.jaxpr, self._trace.consts, *args)
        return results[0] if len(results) == 1 else tuple(results)

    def __call__(self, eta: Array, **values: Array) -> Any:
        arguments = (eta, *(values[name] for name in self.names))
        return jnp.vectorize(self._evaluate)(*(jnp.asarray(a, jnp.float64) for a in arguments))

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._digest == other._digest

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.function, self.names)


def resolve(link: LinkLike) -> Link:
    """The link of that name, or a user's link with its functions traced as they compute now."""
    if isinstance(link, str):
        if link not in BUILTIN:
            raise ValueError(f"Unknown link {link!r}: choose from {', '.join(BUILTIN)}, or pass a function.")
        return BUILTIN[link]
    if not isinstance(link, Link):
        if not callable(link):
            raise ValueError(f"link must be a name, a Link or a function of eta, not {type(link).__name__}.")
        link = Link(link)
    if link.shape is not None:
        return link
    names = tuple(p.name for p in link.parameters)
    functions = {part: getattr(link, part) for part in ("inverse", "log_probs", "log_mean")}
    return replace(link, **{part: _snapshot(function, names) for part, function in functions.items()})


def _snapshot(function: Callable[..., Any] | None, names: tuple[str, ...]) -> Any:
    if function is None or isinstance(function, Snapshot):
        return function
    try:
        return Snapshot(function, names)
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            "JAX cannot trace this link. Write it with jax.numpy or jax.scipy in place of math, NumPy or "
            "SciPy, and with jnp.where in place of `if`."
        ) from error
