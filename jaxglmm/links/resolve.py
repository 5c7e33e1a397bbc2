"""From whatever a user passes as a link to one that is safe to key compiled code on."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
from jax import Array

from .builtin import BUILTIN
from .link import Link, Probability
from .parametric import PARAMETRIC
from .snapshot import Snapshot, Unsupported

LinkLike = str | Link | Callable[[Array], Array]

_OUR_MODULES = ("jaxglmm.links.", "jaxglmm.numerics.")
_OUTPUTS = {
    "inverse": (1, "one number, the mean"),
    "log_probs": (2, "a pair, log(p) and log(1 - p)"),
    "log_mean": (1, "one number, the log of the mean"),
}


def resolve(link: LinkLike) -> Link:
    """The link of that name, or a user's link with its functions frozen as they compute now."""
    if isinstance(link, str):
        if link not in BUILTIN and link not in PARAMETRIC:
            known = ", ".join([*BUILTIN, *PARAMETRIC])
            raise ValueError(f"Unknown link {link!r}: choose from {known}, or pass a function.")
        return BUILTIN[link] if link in BUILTIN else PARAMETRIC[link]()
    if not isinstance(link, Link):
        if not callable(link):
            raise ValueError(f"link must be a name, a Link or a function of eta, not {type(link).__name__}.")
        function: Any = link
        return resolve(function() if function in PARAMETRIC.values() else Link(function))
    names = tuple(p.name for p in link.parameters)
    return replace(link, **{part: _frozen(getattr(link, part), part, names) for part in _OUTPUTS})


def _frozen(function: Any, part: str, names: tuple[str, ...]) -> Any:
    if isinstance(function, Probability):
        return Probability(_frozen(function.log_probs, "log_probs", names))
    if function is None or _is_ours(function):
        return function
    subject = "This link" if part == "inverse" else f"This link's {part}"
    try:
        snapshot = Snapshot.of(function, names)
    except Exception as error:
        raise ValueError(f"{subject} {_advice(error, function, names)}") from error
    count, wanted = _OUTPUTS[part]
    if snapshot.outputs != count:
        raise ValueError(f"{subject} must return {wanted}; it returns {snapshot.outputs}.")
    return snapshot


def _is_ours(function: Any) -> bool:
    """This package's functions, snapshots among them, read nothing that changes."""
    return str(getattr(function, "__module__", "")).startswith(_OUR_MODULES)


def _advice(error: Exception, function: Any, names: tuple[str, ...]) -> str:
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
    if (mismatch := _mismatch(function, names)) is not None:
        return (
            f"cannot be called with ({', '.join(['eta', *names])}): {mismatch}. Its arguments are eta and "
            'the declared parameters, as in Link(lambda eta, m: ..., parameters={"m": 2.0}).'
        )
    return (
        f"failed when JAX traced it ({type(error).__name__}: {str(error).rstrip('.')}). It is given one eta "
        "at a time, as a JAX scalar: use jnp.where in place of masks and assignment, and eta[..., None] "
        "for a new axis."
    )


def _mismatch(function: Any, names: tuple[str, ...]) -> str | None:
    try:
        inspect.signature(function).bind(0.0, **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    except ValueError:  # it has no signature to read
        pass
    return None
