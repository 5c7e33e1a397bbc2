"""Control flow that stays cheap under `vmap`."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

PyTree: TypeAlias = Any
T = TypeVar("T")


def when(condition: Array, compute: Callable[[], T], otherwise: T) -> T:
    """Like `lax.cond`, but a batch skips `compute` unless a member needs it, where `cond` never would."""
    start = condition, otherwise
    return lax.while_loop(lambda state: state[0], lambda _: (jnp.array(False), compute()), start)[1]


def choose(condition: Array, this: T, that: T) -> T:
    """`jnp.where` over each leaf of two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), this, that)


def blank(function: Callable[..., T], *args: object) -> T:
    """Zeros shaped like the function's result, to start a loop with."""
    return jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), jax.eval_shape(function, *args))


def stored(x: Array) -> Array:
    """x, computed once. XLA would repeat cheap arithmetic inside every broadcast, but never a division."""
    return x / jnp.where(jnp.isnan(x), 2.0, 1.0)


def require_float64() -> None:
    """Refuse to trace a kernel in JAX's default float32."""
    if not jax.enable_x64.value:
        raise ValueError("jaxglmm.core computes in float64: call it inside `with jax.enable_x64():`.")
