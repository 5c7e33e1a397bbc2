"""The JAX settings that this package's programs are traced and run under."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def standard_settings() -> Iterator[None]:
    """Float64, whatever the caller has set. It holds in this thread only."""
    with jax.enable_x64():
        yield
