"""Successes out of trials."""

import jax
import jax.numpy as jnp
from jax import Array

from ..links import Link
from ..numerics.derivatives import with_slope
from ..numerics.elementary import log, log_factorial_excess, times
from .exponential import ExponentialFamily
from .family import Response, Searched
from .support import Support


def _variance(mean: Array) -> Array:
    return mean * (1 - mean)


def _sample(key: Array, mean: Array) -> Array:
    return (jax.random.uniform(key, mean.shape) < mean).astype(mean.dtype)


def _trials(response: Response) -> Array | float:
    return 1.0 if response.trials is None else response.trials


class Binomial(ExponentialFamily):
    """Its support, variance and sampler are those of one trial."""

    canonical_link = "logit"
    takes_trials = True

    def __init__(self) -> None:
        super().__init__("binomial", "logit", Support(0.0, 1.0, discrete=True), _variance, _sample)

    def kernel(self, link: Link, eta: Array, searched: Searched, response: Response) -> Array:
        return self._from_logs(*link.log_of_probs(eta), response)

    def _from_logs(self, log_p: Array, log_q: Array, response: Response) -> Array:
        return response.weights * (times(response.y, log_p) + times(_trials(response) - response.y, log_q))

    def saturated(self, searched: Searched, response: Response) -> Array:
        if response.trials is None:
            return super().saturated(searched, response)
        trials = jnp.where(response.trials > 0, response.trials, 1.0)
        return self._from_logs(log(response.y / trials), log((trials - response.y) / trials), response)

    def constant(self, searched: Searched, response: Response) -> Array:
        if response.trials is None:
            return jnp.zeros_like(response.y)
        y = response.y
        trials = response.trials
        excess = log_factorial_excess(trials) - log_factorial_excess(y) - log_factorial_excess(trials - y)
        return response.weights * excess - self.saturated(searched, response)

    def information(self, link: Link, eta: Array, searched: Searched, response: Response) -> Array:
        # p'^2 / (p q) as a product of log-derivatives, which do not round off in the tails.
        (log_p, log_q), (up, down) = with_slope(link.log_of_probs, eta)
        certain = (log_p == 0) | (log_q == 0)
        return response.weights * _trials(response) * jnp.where(certain, 0.0, -up * down)

    def draw(self, key: Array, mean: Array, searched: Searched, trials: Array | None) -> Array:
        return _sample(key, mean) if trials is None else jax.random.binomial(key, trials, mean)
