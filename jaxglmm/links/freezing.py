"""Freezing a user's function, with advice where JAX cannot trace it."""

import inspect
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from ..numerics.control import PyTree
from .parameter import Parameter
from .snapshot import Function, Snapshot, Unsupported

F = TypeVar("F", bound=Function | None)

_OUR_MODULES = ("jaxglmm.links.", "jaxglmm.numerics.", "jaxglmm.families.")


class Role(NamedTuple):
    """What a function is for: its arguments before the parameters, and its results."""

    subject: str
    arguments: tuple[str, ...]
    returns: str
    example: str
    n_outputs: int = 1


def freeze(function: F, role: Role, parameters: tuple[Parameter, ...]) -> F | Snapshot:
    """The function as it computes now. This package's own, snapshots among them, never change."""
    if function is None or str(getattr(function, "__module__", "")).startswith(_OUR_MODULES):
        return function
    leading = tuple(np.zeros(2, np.uint32) if name == "key" else np.float64(0) for name in role.arguments)
    named = {parameter.name: _example(parameter) for parameter in parameters}
    try:
        snapshot = Snapshot.of(function, leading, named)
    except Exception as error:  # whatever the user's code raises, it is raised again with advice
        raise ValueError(f"{role.subject} {_advice(error, function, role, tuple(named))}") from error
    if snapshot.outputs != role.n_outputs:
        raise ValueError(f"{role.subject} must return {role.returns}; it returns {snapshot.outputs}.")
    return snapshot


def _example(parameter: Parameter) -> PyTree:
    return parameter.start.unravel(np.zeros(len(parameter.entries))) if parameter.is_array else np.float64(0)


def _advice(error: Exception, function: Function, role: Role, names: tuple[str, ...]) -> str:
    if isinstance(error, Unsupported):
        return f"cannot be used: {error}."
    if isinstance(error, jax.errors.TracerBoolConversionError):
        return (
            "cannot be traced by JAX, since it branches on a value. Use jnp.where(condition, a, b) in "
            "place of `if`, jnp.maximum and jnp.minimum in place of max and min, and & and | in place of "
            "`and` and `or`."
        )
    if isinstance(error, jax.errors.JAXTypeError):
        return (
            "cannot be traced by JAX, since it turns its argument into a plain number or array. Use "
            "jax.numpy (jnp.exp) and jax.scipy in place of math, NumPy and SciPy, and leave out float() "
            "and int()."
        )
    if (mismatch := _mismatch(function, role, names)) is not None:
        return (
            f"cannot be called with ({', '.join([*role.arguments, *names])}): {mismatch}. Its arguments are "
            f"{', '.join(role.arguments)} and the declared parameters, as in {role.example}."
        )
    last = role.arguments[-1]
    return (
        f"failed when JAX traced it ({type(error).__name__}: {str(error).rstrip('.')}). It is given one "
        f"{last} at a time, as a JAX scalar: use jnp.where in place of masks and assignment, and "
        f"{last}[..., None] for a new axis."
    )


def _mismatch(function: Callable[..., object], role: Role, names: tuple[str, ...]) -> str | None:
    try:
        inspect.signature(function).bind(*role.arguments, **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    except ValueError:  # it has no signature to read
        pass
    return None
