"""Successes out of trials."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..links import Link
from ..numerics.derivatives import with_slope
from ..numerics.elementary import log, log_factorial_excess, times
from .family import Family, Response


def _trials(response: Response) -> Any:
    return 1.0 if response.trials is None else response.trials


class Binomial(Family):
    name = "binomial"
    default_link = canonical_link = "logit"
    range = (0.0, 1.0)

    def kernel(self, link: Link, eta: Array, dispersion: Any, response: Response) -> Array:
        return self._from_logs(*link.log_of_probs(eta), response)

    def _from_logs(self, log_p: Array, log_q: Array, response: Response) -> Array:
        return response.weights * (times(response.y, log_p) + times(_trials(response) - response.y, log_q))

    def saturated(self, response: Response) -> Array:
        if response.trials is None:
            return super().saturated(response)
        trials = jnp.where(response.trials > 0, response.trials, 1.0)
        return self._from_logs(log(response.y / trials), log((trials - response.y) / trials), response)

    def constant(self, dispersion: Any, response: Response) -> Array:
        if response.trials is None:
            return jnp.zeros_like(response.y)
        y, trials = response.y, response.trials
        excess = log_factorial_excess(trials) - log_factorial_excess(y) - log_factorial_excess(trials - y)
        return response.weights * excess - self.saturated(response)

    def variance(self, mean: Array, dispersion: Any) -> Array:
        return mean * (1 - mean)

    def information(self, link: Link, eta: Array, dispersion: Any, response: Response) -> Array:
        # p'^2 / (p q) as a product of log-derivatives, which do not round off in the tails.
        (log_p, log_q), (up, down) = with_slope(link.log_of_probs, eta)
        certain = (log_p == 0) | (log_q == 0)
        return response.weights * _trials(response) * jnp.where(certain, 0.0, -up * down)

    def sample(self, key: Array, mean: Array, dispersion: Any, response: Response) -> Array:
        if response.trials is None:
            return (jax.random.uniform(key, mean.shape) < mean).astype(mean.dtype)
        return jax.random.binomial(key, response.trials, mean)
