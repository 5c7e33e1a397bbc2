"""A binomial model together with a penalised spline link, by optax's L-BFGS."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import block_diag

from ..links.spline import log_odds, spline_of_array
from ..numerics.control import PyTree, choose
from ..numerics.linalg import eliminate
from . import differentiable
from .differentiable import Data, Settings
from .effects import Effects
from .glmm import Method
from .model import Model, from_coordinates, to_coordinates

_MAX_STEPS = 500
_TOLERANCE = 1e-8  # of the squared distance to the optimum, in standard errors
# What `glmm` uses for a link that need not be log-concave.
_LAPLACE = Settings(Method(expected=True, concave=False), nodes=1, depth=0, n_starts=1, may_separate=False)


class Learnt(NamedTuple):
    """The optimum under one penalty. `x`, `covariance` and `modes` are as in `Estimate`."""

    x: Array
    covariance: Array
    modes: Effects
    log_slopes: Array
    slopes_covariance: Array
    loglik: Array
    edf: Array
    evidence: Array  # the log marginal likelihood by Laplace's method, up to a constant
    converged: Array


def learn(
    model: Model,
    start: Array,
    chol_variance: Array,
    penalties: Array,
    centre: Array,
    spacing: Array,
    *,
    pieces: int,
) -> Learnt:
    """Each penalty's optimum in turn, from the logit fit `start`.

    The search is over the model's parameters and the differences of neighbouring log-slopes. Those slopes
    sum to zero, since the coefficients carry the scale.
    """
    basis = model.basis
    size = model.layout.size
    no_extra = jnp.zeros(0)
    to_log_slopes = np.tri(pieces, pieces - 1, -1)
    to_log_slopes -= to_log_slopes.mean(0)

    def data(x: Array) -> Data:
        link = spline_of_array(to_log_slopes @ x[size:], centre, spacing)
        offset = jnp.zeros(len(basis.by_row)) if model.offset is None else model.offset
        return Data(
            replace(model.likelihood, link=link), basis.by_row, model.response, offset, model.structure
        )

    def loglik(x: Array) -> Array:
        if model.structure is not None:
            return differentiable.loglik(_LAPLACE, data(x), x[:size])
        # The logit of the spline is safe in reverse mode, which is several times quicker.
        odds = log_odds(model.fixed(x[:size]), to_log_slopes @ x[size:], centre, spacing)
        kernel = model.likelihood.kernel(odds, no_extra, model.response)
        return kernel.sum() + model.likelihood.remainder(no_extra, model.response)

    def step(state: tuple[Array, Array], penalty: Array) -> tuple[tuple[Array, Array], Learnt]:
        x, information = state
        ridge = jnp.concatenate([basis.aliased, 0 * chol_variance, jnp.full(pieces - 1, penalty)])

        def objective(x: Array) -> Array:
            return ridge @ x**2 / 2 - loglik(x)

        def gradient_twice(x: Array) -> tuple[Array, tuple[Array, Array]]:
            value, gradient = jax.value_and_grad(objective)(x)
            return gradient, (value, gradient)

        x = _minimise(objective, x, eliminate(information + jnp.diag(ridge)).root())
        matrix, (value, gradient) = jax.jacfwd(gradient_twice, has_aux=True)(x)
        information = matrix - jnp.diag(ridge)
        hessian = eliminate(matrix)
        covariance = hessian.inverse()
        converged = (hessian.pivots > 0).all() & (gradient @ covariance @ gradient < 100 * _TOLERANCE)
        estimates, own_covariance, _ = from_coordinates(basis, x[:size], covariance[:size, :size])
        found = Learnt(
            x=estimates,
            covariance=own_covariance,
            modes=()
            if model.structure is None
            else differentiable.conditional_modes(False, data(x), x[:size]),
            log_slopes=to_log_slopes @ x[size:],
            slopes_covariance=to_log_slopes @ covariance[size:, size:] @ to_log_slopes.T,
            loglik=ridge @ x**2 / 2 - value,
            edf=(covariance * information).sum(),
            evidence=((pieces - 1) * jnp.log(penalty) - jnp.log(hessian.pivots).sum()) / 2 - value,
            converged=converged,
        )
        return choose(converged, (x, information), state), found

    x = jnp.concatenate([to_coordinates(basis, start), jnp.zeros(pieces - 1)])
    weights = model.likelihood.information(model.fixed(x[model.layout.coef]), no_extra, model.response)
    rough = block_diag(basis.gram(weights), jnp.diag(jnp.pad(1 / chol_variance, (0, pieces - 1))))
    return lax.scan(step, (x, rough), penalties)[1]


def _minimise(objective: Callable[[Array], Array], start: Array, root: Array) -> Array:
    """L-BFGS needs a well-scaled problem, so it moves in standard errors: x = start + z @ root."""
    import optax

    def scaled(z: Array) -> Array:
        return objective(start + z @ root)

    solver = optax.lbfgs(linesearch=optax.scale_by_backtracking_linesearch(40))

    def iterate(carry: PyTree) -> PyTree:
        z, state, _, steps = carry
        value, gradient = jax.value_and_grad(scaled)(z)
        change, state = solver.update(gradient, state, z, value=value, grad=gradient, value_fn=scaled)
        return z + change, state, gradient @ gradient, steps + 1

    def unfinished(carry: PyTree) -> Array:
        *_, distance, steps = carry
        return (distance > _TOLERANCE) & (steps < _MAX_STEPS)

    zero = jnp.zeros_like(start)
    return start + lax.while_loop(unfinished, iterate, (zero, solver.init(zero), jnp.inf, 0))[0] @ root
