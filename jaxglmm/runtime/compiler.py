"""Compiling with XLA's options, which only buy speed and change from one JAX to the next."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.stages import Compiled, Lowered

from .devices import single_device

_rejected: set[tuple[str, object]] = set()


def compile_with(lowered: Lowered, options: Mapping[str, Any], device: jax.Device) -> Compiled:
    """Compile for `device` with those `options` that XLA accepts. A rejected one is not offered again."""
    offered = {name: value for name, value in options.items() if (name, value) not in _rejected}
    try:
        return lowered.compile(offered)
    except Exception:  # its type depends on the option and on JAX's version
        if not offered:
            raise
    accepted = {name: value for name, value in offered.items() if _is_accepted(name, value, device)}
    if accepted == offered:  # none fails by itself, so there is no telling which to keep
        accepted = {}
    compiled = compile_with(lowered, accepted, device)
    _rejected.update(offered.items() - accepted.items())  # only now is the program known not to be at fault
    return compiled


def _is_accepted(name: str, value: Any, device: jax.Device) -> bool:
    number = jax.ShapeDtypeStruct((), np.float32, sharding=single_device(device))
    try:
        jax.jit(lambda x: -x).lower(number).compile({name: value})
    except Exception:
        return False
    return True
