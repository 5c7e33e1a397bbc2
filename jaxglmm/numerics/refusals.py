"""Values through which a derivative raises an error, where it would otherwise be silently wrong."""

from functools import partial
from typing import NoReturn

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .control import PyTree

# The identity. It is a primitive since JAX can lose a `custom_jvp` rule, but never a primitive's.
_refusal = Primitive("without_derivative")
_refusal.def_impl(lambda value, reason: value)
_refusal.def_abstract_eval(lambda value, reason: value)
mlir.register_lowering(_refusal, lambda _context, value, reason: [value])
batching.defvectorized(_refusal)


def _refuse(_primals: list[Array], _tangents: list[Array], reason: str) -> NoReturn:
    raise ValueError(reason)


ad.primitive_jvps[_refusal] = _refuse


def without_derivative(values: PyTree, reason: str) -> PyTree:
    """The same values, which raise `ValueError(reason)` if anything is differentiated through them."""
    return jax.tree.map(partial(_refusal.bind, reason=reason), values)


def only_by_rule(values: PyTree) -> PyTree:
    """For the arguments of a `custom_jvp` function whose own body must never be differentiated."""
    return without_derivative(
        values,
        "This version of JAX drops derivative rules when it differentiates the gradient of a `lax.scan`, "
        "`lax.map` or `lax.fori_loop`, so the result would be wrong. Use `jax.vmap`, or upgrade JAX.",
    )
