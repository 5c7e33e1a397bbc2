"""A user's function, frozen as it computed when it was passed.

JAX keys compiled code on a function's identity. A re-created lambda would then compile again, and a reused
one whose global changed would give stale results. So the function is traced on every call, the trace stands
in for it, and two traces are the same when their operations, constants and derivative rules are.
"""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core

from ..numerics.settings import standard_settings
from ..pickling import refuse_unstamped, stamped

_HIGHEST_ORDER = 5  # of the derivatives that any kernel takes
_UNSUPPORTED = {
    "custom_vjp_call": "derivatives are taken in forward mode, so use jax.custom_jvp in place of custom_vjp",
    "pure_callback": "a callback cannot be frozen, so write that step with jax.numpy",
    "io_callback": "a callback cannot be frozen, so write that step with jax.numpy",
}
_JAX_FUNCTIONS = tuple(str(Path(jax.__file__).parent / "_src" / part) for part in ("lax", "numpy", "scipy"))
# JAX remembers the traces of `cond` branches and loop bodies too. A new value here makes it forget.
_occasion = jax.make_user_context()
_known: "WeakValueDictionary[bytes, Snapshot]" = WeakValueDictionary()


class Snapshot:
    """A function of eta and named parameters. `Snapshot.of` makes one."""

    def __init__(
        self, function: Callable[..., Any], names: tuple[str, ...], trace: Any, digest: bytes
    ) -> None:
        self.names, self.digest = names, digest
        self._jaxpr, self._constants = trace.jaxpr, [np.array(constant) for constant in trace.consts]
        self._source = _pickled(function)

    @classmethod
    def of(cls, function: Callable[..., Any], names: tuple[str, ...]) -> "Snapshot":
        """`function(eta, **parameters)` must give one number or a tuple of them."""
        with standard_settings(), jax.disable_jit():
            trace = _trace(function, names)
            if any(eqn.primitive.name in ("cond", "while", "scan") for eqn in _equations(trace.jaxpr)):
                with _occasion(object()):
                    trace = _trace(function, names)
            digest = _digest(trace, names)
            if (snapshot := _known.get(digest)) is None:
                _freeze_rules(trace.jaxpr, _HIGHEST_ORDER)
                snapshot = _known[digest] = cls(function, names, trace, digest)
        return snapshot

    @property
    def outputs(self) -> int:
        return len(self._jaxpr.outvars)

    def _evaluate(self, *args: Array) -> Any:
        results = jax.core.eval_jaxpr(self._jaxpr, self._constants, *args)
        return results[0] if len(results) == 1 else tuple(results)

    def __call__(self, eta: Array, **values: Array) -> Any:
        with standard_settings():
            arguments = [jnp.asarray(a, jnp.float64) for a in (eta, *(values[name] for name in self.names))]
            return jnp.vectorize(self._evaluate)(*arguments)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self.digest == other.digest

    def __deepcopy__(self, _: Any) -> "Snapshot":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._source, str):
            raise pickle.PicklingError(f"The link reads a value that cannot be pickled: {self._source}.")
        return stamped(_traced_again, self._source, self.names, self.digest)


class Unsupported(ValueError):
    """A function that traces, but is of no use as a link."""


def _pickled(function: Callable[..., Any]) -> bytes | str:
    """The function with the values that it reads now, or why there is no such copy. Fitting needs none."""
    import cloudpickle

    try:
        return cloudpickle.dumps(function)
    except Exception as error:
        return str(error)


_restore = refuse_unstamped  # pickles without a stamp ask this name to load their bytecode


def _traced_again(source: bytes, names: tuple[str, ...], digest: bytes) -> Snapshot:
    snapshot = _known.get(digest) or Snapshot.of(pickle.loads(source), names)
    if snapshot.digest != digest:
        raise pickle.UnpicklingError(
            "The link no longer computes what it did when it was fitted. A function or value that it "
            "imports from a module has changed, or JAX's version has. Restore that, or fit again."
        )
    return snapshot


def _trace(function: Callable[..., Any], names: tuple[str, ...]) -> Any:
    def scalar(eta: Array, *values: Array) -> list[Array]:
        result = function(eta, **dict(zip(names, values, strict=True)))
        return [_number(part) for part in (result if isinstance(result, tuple | list) else [result])]

    trace = jax.make_jaxpr(scalar)(*[np.float64(0)] * (1 + len(names)))
    for eqn in _equations(trace.jaxpr):
        if eqn.primitive.name in _UNSUPPORTED:
            raise Unsupported(_UNSUPPORTED[eqn.primitive.name])
    return trace


def _number(value: Any) -> Array:
    if value is None:
        raise Unsupported("it returns nothing")
    value = jnp.asarray(value)
    if value.size != 1:
        raise Unsupported(f"for one eta it must give one number, not an array of shape {value.shape}")
    if value.dtype != jnp.float64:
        raise Unsupported(f"it must give real numbers in float64, not {value.dtype}")
    return value.reshape(())


def _derivatives(trace: Any) -> Iterator[Any]:
    """The traces of ever higher derivatives."""

    def slopes(trace: Any, *args: Array) -> Any:
        return jax.jvp(core.jaxpr_as_fun(trace), args, args)[1]

    for _ in range(_HIGHEST_ORDER):
        trace = jax.make_jaxpr(partial(slopes, trace))(*[np.float64(0)] * len(trace.in_avals))
        yield trace


def _digest(trace: Any, names: tuple[str, ...]) -> bytes:
    """Custom rules can differ where values agree, so derivatives count until they show no new rule."""
    parts, seen, rules, higher = (
        [names, described_trace(trace)],
        set[str](),
        _rules(trace),
        _derivatives(trace),
    )
    while not rules <= seen and (trace := next(higher, None)) is not None:
        parts.append(described_trace(trace))
        seen, rules = seen | rules, _rules(trace)
    return hashlib.sha256(repr(parts).encode()).digest()


def _with_rules(jaxpr: Any) -> Iterator[Any]:
    """The calls of functions that bring a derivative rule. JAX's own rules read nothing that changes."""
    for eqn in _equations(jaxpr):
        rule = eqn.params.get("jvp_jaxpr_fun")
        if rule is not None and not str(rule.debug_info.func_filename).startswith(_JAX_FUNCTIONS):
            yield eqn


def _rules(trace: Any) -> set[str]:
    pairs = ((eqn.params["jvp_jaxpr_fun"], eqn.params["call_jaxpr"]) for eqn in _with_rules(trace.jaxpr))
    return {
        repr((rule.debug_info.func_src_info, body.jaxpr.debug_info.func_src_info, described_trace(body)))
        for rule, body in pairs
    }


def _freeze_rules(jaxpr: Any, orders: int) -> None:
    """JAX traces a rule when it first needs it, and keeps that trace with views of the arrays it read."""
    for eqn in _with_rules(jaxpr) if orders else ():
        no_zeros = [False] * (len(eqn.invars) - eqn.params["num_consts"])
        rule, constants, _ = eqn.params["jvp_jaxpr_fun"].call_wrapped(*no_zeros)
        constants[:] = [np.array(constant) for constant in constants]
        _freeze_rules(rule, orders - 1)


def _equations(jaxpr: Any) -> Iterator[Any]:
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in core.jaxprs_in_params(eqn.params):
            yield from _equations(inner)


def described_trace(thing: Any) -> Any:
    """All that a trace computes with, free of names and addresses. Its printed form omits constants."""
    if isinstance(thing, core.ClosedJaxpr | core.Jaxpr):
        jaxpr = getattr(thing, "jaxpr", thing)
        made: tuple[Any, ...] = (
            *jaxpr.constvars,
            *jaxpr.invars,
            *(var for eqn in jaxpr.eqns for var in eqn.outvars),
        )
        places = {var: (k, var.aval.shape) for k, var in enumerate(made)}

        def read(atoms: Any) -> list[Any]:
            return [_constant(a.val) if isinstance(a, core.Literal) else places[a] for a in atoms]

        steps = [(e.primitive.name, read(e.invars), described_trace(_settings(e))) for e in jaxpr.eqns]
        return [*map(_constant, getattr(thing, "consts", ()))], steps, read(jaxpr.outvars)
    if isinstance(thing, tuple | list):
        return [*map(described_trace, thing)]
    return repr(thing)


def _settings(eqn: Any) -> list[Any]:
    return [item for item in sorted(eqn.params.items()) if item[0] != "jvp_jaxpr_fun"]


def _constant(value: Any) -> Any:
    array = np.asarray(value)
    return array.dtype.str, array.shape, array.tobytes()
