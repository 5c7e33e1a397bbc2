"""Tail probabilities for a link whose formula rounds to 0 or 1.

Its density, by autodiff, usually stays accurate long after: 1 - exp(-exp(eta)) is 1 from eta = 3.7, while
its derivative is exact until it underflows. Integrating that density outwards recovers the tail.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..numerics.derivatives import derivatives, with_slope
from ..numerics.elementary import log, log1p
from .link import Link

_TAIL = 1e-6


@dataclass(frozen=True)
class _IntegratedTails:
    inverse: Callable[..., Array]
    nodes: int

    def __call__(self, eta: Array, **values: Array) -> tuple[Array, Array]:
        def mean(eta: Array) -> Array:
            return self.inverse(eta, **values)

        p, density, bend = derivatives(mean, eta, 2)
        length = lax.stop_gradient(-density / bend)  # over which the density falls by e, outwards
        nodes, weights = np.polynomial.laguerre.laggauss(self.nodes)
        beyond = jnp.abs(with_slope(mean, eta[..., None] + length[..., None] * nodes)[1])
        tail = jnp.abs(length) * (jnp.where(beyond > 1e-300, beyond, 0.0) * (weights * np.exp(nodes))).sum(-1)
        tail = jnp.where(tail > 1e-150, tail, 0.0)  # below this its derivatives' squares underflow
        near = jnp.where(tail > 0, log1p(-tail), 0.0)
        far = log(tail)
        is_low = p < _TAIL
        is_high = p > 1 - _TAIL
        log_p = jnp.where(is_low, far, jnp.where(is_high, near, log(p)))
        log_q = jnp.where(is_high, far, jnp.where(is_low, near, log1p(-p)))
        return log_p, log_q


def with_integrated_tails(link: Link, nodes: int = 14) -> Link:
    """For a link onto (0, 1). Two numbers of nodes agree only where the density can be trusted."""
    return replace(link, log_probs=_IntegratedTails(link.inverse, nodes))
