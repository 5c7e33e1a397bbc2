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
from jax import Array, lax
from jax.extend import core, linear_util

from ..numerics.control import PyTree
from ..numerics.gamma import log_gamma_p
from ..numerics.settings import standard_settings
from ..pickling import stamped

Function = Callable[..., PyTree]
Trace = Any  # a closed jaxpr, whose class differs between JAX's versions

_HIGHEST_ORDER = 5  # of the derivatives that any kernel takes
_UNSUPPORTED = {
    "custom_vjp_call": "derivatives are taken in forward mode, so use jax.custom_jvp in place of custom_vjp",
    "pure_callback": "a callback cannot be frozen, so write that step with jax.numpy",
    "io_callback": "a callback cannot be frozen, so write that step with jax.numpy",
}
# Derivative rules from these folders read nothing that changes.
_STEADY_RULES = (
    *(str(Path(jax.__file__).parent / "_src" / part) for part in ("lax", "numpy", "scipy")),
    str(Path(__file__).parents[1] / "numerics"),
)
# JAX remembers the traces of `cond` branches and loop bodies too. A new value here makes it forget.
_occasion = jax.make_user_context()
_known: "WeakValueDictionary[bytes, Snapshot]" = WeakValueDictionary()


class Snapshot:
    """A function of one row's numbers and of named parameters. `Snapshot.of` makes one."""

    def __init__(
        self,
        function: Function,
        leading: tuple[np.ndarray, ...],
        named: dict[str, PyTree],
        trace: Trace,
        digest: bytes,
    ) -> None:
        self.digest = digest
        self._leading = leading
        self._named = named
        self._trace = _with_private_copies(trace, _HIGHEST_ORDER)
        self._source = _pickled(function)

    @classmethod
    def of(cls, function: Function, leading: tuple[np.ndarray, ...], named: dict[str, PyTree]) -> "Snapshot":
        """`function(*leading, **named)`, for arguments like these, must give one number or a tuple of them.

        A first argument of two whole numbers stands for a random key, and the result is then a draw.
        """
        with standard_settings(), jax.disable_jit():
            trace = _trace(function, leading, named)
            if any(eqn.primitive.name in ("cond", "while", "scan") for eqn in _equations(trace.jaxpr)):
                with _occasion(object()):
                    trace = _trace(function, leading, named)
            digest = _digest(trace, tuple(named))
            if (snapshot := _known.get(digest)) is None:
                snapshot = _known[digest] = cls(function, leading, named, trace, digest)
        return snapshot

    @property
    def outputs(self) -> int:
        return len(self._trace.out_avals)

    def _evaluate(self, *args: Array) -> PyTree:
        results = jax.core.eval_jaxpr(self._trace.jaxpr, self._trace.consts, *args)
        return results[0] if len(results) == 1 else tuple(results)

    def __call__(self, *leading: Array, **values: PyTree) -> PyTree:
        """Arguments that were traced as numbers are broadcast against each other."""
        given = jax.tree.leaves([*leading, *(values[name] for name in self._named)])
        traced = self._trace.in_avals
        with standard_settings():
            arguments = [jnp.asarray(value, like.dtype) for value, like in zip(given, traced, strict=True)]
            whole = frozenset(k for k, like in enumerate(traced) if like.shape)
            return jnp.vectorize(self._evaluate, excluded=whole)(*arguments)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self.digest == other.digest

    def __deepcopy__(self, _memo: object) -> "Snapshot":
        return self

    def __reduce__(self) -> tuple[object, ...]:
        if isinstance(self._source, str):
            raise pickle.PicklingError(
                f"The link or family reads a value that cannot be pickled: {self._source}."
            )
        return stamped(_traced_again, self._source, self._leading, self._named, self.digest)


class Unsupported(ValueError):
    """A function that traces, but is of no use in a fit."""


def _pickled(function: Function) -> bytes | str:
    """The function with the values that it reads now, or why there is no such copy. Fitting needs none."""
    import cloudpickle

    try:
        return cloudpickle.dumps(function)
    except Exception as error:  # any object can refuse, in its own way; `__reduce__` reports it
        return str(error)


def _traced_again(
    source: bytes, leading: tuple[np.ndarray, ...], named: dict[str, PyTree], digest: bytes
) -> Snapshot:
    snapshot = _known.get(digest) or Snapshot.of(pickle.loads(source), leading, named)
    if snapshot.digest != digest:
        raise pickle.UnpicklingError(
            "The link or family no longer computes what it did when it was fitted. A function or value that "
            "it imports from a module has changed, or JAX's version has. Restore that, or fit again."
        )
    return snapshot


def _trace(function: Function, leading: tuple[np.ndarray, ...], named: dict[str, PyTree]) -> Trace:
    def of_one_row(row: tuple[Array, ...], values: list[PyTree]) -> list[Array]:
        parameters = dict(zip(named, values, strict=True))
        if row[0].dtype == np.uint32:
            draw = function(jax.random.wrap_key_data(row[0]), *row[1:], **parameters)
            return [_number(draw if draw is None else jnp.asarray(draw, float))]
        result = function(*row, **parameters)
        return [_number(part) for part in (result if isinstance(result, tuple | list) else [result])]

    trace = jax.make_jaxpr(of_one_row)(leading, list(named.values()))
    for eqn in _equations(trace.jaxpr):
        if eqn.primitive.name in _UNSUPPORTED:
            raise Unsupported(_UNSUPPORTED[eqn.primitive.name])
    return trace


def _number(value: Array | None) -> Array:
    if value is None:
        raise Unsupported("it returns nothing")
    value = jnp.asarray(value)
    if value.size != 1:
        raise Unsupported(f"for one row it must give one number, not an array of shape {value.shape}")
    if value.dtype != jnp.float64:
        raise Unsupported(f"it must give real numbers in float64, not {value.dtype}")
    return value.reshape(())


def _derivatives(trace: Trace) -> Iterator[Trace]:
    """The traces of ever higher derivatives."""

    def slopes(trace: Trace, *args: Array) -> list[Array]:
        return jax.jvp(core.jaxpr_as_fun(trace), args, args)[1]

    for _ in range(_HIGHEST_ORDER):
        trace = jax.make_jaxpr(partial(slopes, trace))(*(np.zeros(like.shape) for like in trace.in_avals))
        yield trace


def _digest(trace: Trace, names: tuple[str, ...]) -> bytes:
    """Custom rules can differ where values agree, so derivatives count until they show no new rule."""
    parts = [names, described_trace(trace)]
    is_draw = trace.in_avals[0].dtype == np.uint32
    rules = set() if is_draw else _rules(trace)
    seen: set[str] = set()
    derivatives = _derivatives(trace)
    while not rules <= seen and (trace := next(derivatives, None)) is not None:
        parts.append(described_trace(trace))
        seen |= rules
        rules = _rules(trace)
    return hashlib.sha256(repr(parts).encode()).digest()


def _has_users_rule(eqn: core.JaxprEqn) -> bool:
    rule = eqn.params.get("jvp_jaxpr_fun")
    return rule is not None and not str(rule.debug_info.func_filename).startswith(_STEADY_RULES)


def _rules(trace: Trace) -> set[str]:
    found = set()
    for eqn in filter(_has_users_rule, _equations(trace.jaxpr)):
        body = eqn.params["call_jaxpr"]
        places = eqn.params["jvp_jaxpr_fun"].debug_info.func_src_info, body.jaxpr.debug_info.func_src_info
        found.add(repr((*places, described_trace(body))))
    return found


def _with_private_copies(thing: PyTree, orders: int) -> PyTree:
    """A trace that reads nothing of the user's: its arrays are copied, and its rules are traced now.

    JAX would trace a rule when it first needs it, and keep views of the arrays that the rule read.
    Log-gamma gives way to one whose derivatives compile quickly.
    """
    if type(thing) is tuple:
        return tuple(_with_private_copies(part, orders) for part in thing)
    if not isinstance(thing, core.ClosedJaxpr | core.Jaxpr):
        return thing
    jaxpr: Trace = getattr(thing, "jaxpr", thing)
    equations = []
    for eqn in jaxpr.eqns:
        params = {name: _with_private_copies(value, orders) for name, value in eqn.params.items()}
        if orders and _has_users_rule(eqn):
            params["jvp_jaxpr_fun"] = _traced_rule(eqn, orders)
        if eqn.primitive is lax.lgamma_p:
            equations.append(eqn.replace(primitive=log_gamma_p, params={"order": 0}))
        else:
            equations.append(eqn.replace(params=params))
    jaxpr = jaxpr.replace(eqns=equations)
    if not isinstance(thing, core.ClosedJaxpr):
        return jaxpr
    return core.ClosedJaxpr(jaxpr, [np.array(constant) for constant in thing.consts])


def _traced_rule(eqn: core.JaxprEqn, orders: int) -> linear_util.WrappedFun:
    """The equation's derivative rule, for when no tangent is a symbolic zero."""
    live = eqn.params["jvp_jaxpr_fun"]
    rule, constants, zeros = live.call_wrapped(*[False] * (len(eqn.invars) - eqn.params["num_consts"]))
    traced = _with_private_copies(rule, orders - 1), [np.array(constant) for constant in constants], zeros

    def thunk(*are_zero: bool) -> tuple[Trace, list[np.ndarray], list[bool]]:
        return live.call_wrapped(*are_zero) if any(are_zero) else traced

    return linear_util.wrap_init(thunk, debug_info=live.debug_info)


def _equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in core.jaxprs_in_params(eqn.params):
            yield from _equations(inner)


def described_trace(thing: PyTree) -> PyTree:
    """All that a trace computes with, free of names and addresses. Its printed form omits constants."""
    if isinstance(thing, core.ClosedJaxpr | core.Jaxpr):
        jaxpr = getattr(thing, "jaxpr", thing)
        made: tuple[Trace, ...] = (
            *jaxpr.constvars,
            *jaxpr.invars,
            *(var for eqn in jaxpr.eqns for var in eqn.outvars),
        )
        places = {var: (k, var.aval.shape) for k, var in enumerate(made)}

        def read(atoms: list[Trace]) -> list[PyTree]:
            return [_constant(a.val) if isinstance(a, core.Literal) else places[a] for a in atoms]

        steps = [(e.primitive.name, read(e.invars), described_trace(_settings(e))) for e in jaxpr.eqns]
        return [*map(_constant, getattr(thing, "consts", ()))], steps, read(jaxpr.outvars)
    if hasattr(thing, "key_shape"):  # a random generator, whose functions would print their addresses
        return thing.name
    if isinstance(thing, tuple | list):
        return [*map(described_trace, thing)]
    return repr(thing)


def _settings(eqn: core.JaxprEqn) -> list[tuple[str, object]]:
    return [item for item in sorted(eqn.params.items()) if item[0] != "jvp_jaxpr_fun"]


def _constant(value: object) -> tuple[str, tuple[int, ...], bytes]:
    array = np.asarray(value)
    return array.dtype.str, array.shape, array.tobytes()
