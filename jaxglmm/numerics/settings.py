"""The JAX settings that this package's programs are traced and run under."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from operator import attrgetter
from typing import Self

import jax

# JAX's defaults, but for float64. A setting that the installed JAX lacks is passed over.
_STANDARD: dict[str, object] = {
    # What arithmetic means.
    "enable_x64": True,
    "numpy_rank_promotion": "allow",
    "numpy_dtype_promotion": "standard",
    "default_matmul_precision": None,
    # What a key draws.
    "default_prng_impl": "threefry2x32",
    "threefry_partitionable": True,
    "random_seed_offset": 0,
    "enable_custom_prng": False,
    "high_dynamic_range_gumbel": False,
    "legacy_random_uniform": True,
    "random_normal_mode": "low",
    "accurate_erf_inv": True,
    # How functions are traced.
    "disable_jit": False,
    "eager_constant_folding": False,
    "custom_jvp3": False,
    "no_tracing": False,
    "no_execution": False,
    # Checks that sound kernels fail: they take NumPy arrays, and use NaN and infinity as values.
    "debug_nans": False,
    "debug_infs": False,
    "debug_key_reuse": False,
    "legacy_prng_key": "allow",
    "enable_checks": False,
    "check_tracer_leaks": False,
    "check_static_indices": False,
    "error_checking_behavior_nan": "ignore",
    "error_checking_behavior_divide": "ignore",
    "error_checking_behavior_oob": "ignore",
    "transfer_guard_host_to_device": "allow",
    "transfer_guard_device_to_device": "allow",
    "transfer_guard_device_to_host": "allow",
}

_Switch = Callable[[object], AbstractContextManager[None]]


def _switches() -> dict[str, tuple[_Switch, object]]:
    """By each setting's name in `jax.config`: the context manager that sets it, and its standard value."""
    # Some, such as the seed offset, can be set for the process but have no public switch for one thread.
    private = getattr(jax.config, "_value_holders", {})
    found = {}
    for name, standard in _STANDARD.items():
        option = f"jax_{name}" if hasattr(jax.config, f"jax_{name}") else name
        switch = getattr(jax, name, private.get(option))
        if callable(switch) and hasattr(jax.config, option):
            found[option] = switch, standard
    return found


_SWITCHES = _switches()
_read_settings = attrgetter(*_SWITCHES)


class standard_settings(ExitStack):
    """A `with` block in float64 and otherwise at JAX's defaults, whatever the caller has set.

    It holds in this thread only. The caller's choice of device, cache and logging stands.
    """

    def __enter__(self) -> Self:
        for value, (switch, standard) in zip(_read_settings(jax.config), _SWITCHES.values(), strict=True):
            if value != standard and value is not None:  # None is a setting that nobody has made
                self.enter_context(switch(standard))
        if not jax.sharding.get_abstract_mesh().empty:  # each program runs on one device
            with suppress(ValueError):  # inside the caller's own `jit`, the mesh cannot change
                self.enter_context(jax.set_mesh(None))
        return self
