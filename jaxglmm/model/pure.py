"""A model's pure methods, which work under `jit`, `vmap` and any derivative."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.typing import ArrayLike

from .. import covariance
from ..core import differentiable, rows
from ..core.basis import orthonormalise
from ..core.differentiable import Data
from ..core.model import Model, flat_start
from ..design.labels import match_columns, match_names
from ..numerics.control import PyTree
from ..numerics.linalg import added
from ..numerics.refusals import without_derivative
from ..numerics.rules import trapezoid
from . import params as by_name
from . import traced
from .checks import require_choice
from .description import Description
from .inputs import row_labels
from .new_rows import Rows, rows_of
from .params import Params
from .problem import random_part
from .traced import Arrays, Labels

_AVERAGE_NODES = 321  # ample for a standard deviation of 10 on the logit scale


class Estimated(NamedTuple):
    """What `Model.estimate` finds.

    Attributes:
        params: the estimates, as a dict of unconstrained arrays.
        loglik: the log-likelihood there.
        converged: False if the search failed, or if the data are separated.
    """

    params: Params
    loglik: Array
    converged: Array


class PureModel:
    """The part of `Model` that needs no result of a fit."""

    _description: Description | None  # None once JAX has rebuilt the model from its leaves

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    @classmethod
    def _of(cls, description: Description | None) -> Self:
        model = object.__new__(cls)
        model._description = description
        return model

    @cached_property
    def _traced(self) -> tuple[Arrays, Labels]:
        assert self._description is not None
        return traced.traced(self._description)

    def _flatten(self) -> tuple[Arrays, Labels]:
        return self._traced

    @classmethod
    def _unflatten(cls, labels: Labels, parts: PyTree) -> Self:
        model = cls._of(None)
        model._traced = Arrays(*parts), labels
        return model

    def _checked(self) -> Description:
        return self._description or traced.described(*self._traced)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the entries of `params["coef"]`."""
        return (self._description or self._traced[1]).columns

    @property
    def X(self) -> ArrayLike:
        """The design matrix of the rows that were kept."""
        return self._traced[0].data.X

    @property
    def y(self) -> ArrayLike:
        """Their responses. With trials, these count successes."""
        return self._traced[0].data.response.y

    @property
    def weights(self) -> ArrayLike:
        """Their weights."""
        return self._traced[0].data.response.weights

    @property
    def offset(self) -> ArrayLike:
        """Their offsets, or zeros."""
        return self._traced[0].data.offset

    @property
    def groups(self) -> dict[str, ArrayLike]:
        """For each grouping factor, every row's position among its `levels`."""
        return {factor.name: factor.codes[0] for factor in self._traced[0].factors}

    @property
    def levels(self) -> dict[str, tuple[object, ...]]:
        """Each grouping factor's labels."""
        return {group.name: tuple(group.levels) for group in (self._description or self._traced[1]).groups}

    def _data(self, replacements: dict[str, PyTree]) -> Data:
        if not jax.enable_x64.value:
            raise ValueError("A model computes in float64: call it inside `with jax.enable_x64():`.")
        data = self._traced[0].data
        if data.X.dtype != np.float64:
            raise ValueError(
                "The model passed through JAX in float32: keep it inside `with jax.enable_x64():`."
            )
        return traced.replaced(
            data,
            {name: self._matched(name, value) for name, value in replacements.items()},
            self._traced[1].discrete,
        )

    def _matched(self, name: str, values: PyTree) -> PyTree:
        """Labelled values, or those for the whole table, as `refit` takes them. JAX arrays go by position."""
        model = self._description
        if model is None or name not in ("y", "weights", "offset", "X") or isinstance(values, str | None):
            return values
        labels = row_labels(model.training.inputs, model.frame)
        if isinstance(values, jax.Array):
            is_whole_table = model.n_dropped and values.shape[:1] == (
                model.training.inputs.n + model.n_dropped,
            )
            return values[model.frame.rows] if model.frame and is_whole_table else values
        if name == "X":
            return labels.match_matrix(match_columns(values, model.columns), name)
        return labels.match(values, name)

    def _vector(self, data: Data, params: Params) -> Array:
        arrays, labels = self._traced
        if isinstance(params, Mapping) and isinstance(params.get("coef"), pd.Series):
            params = {**params, "coef": match_names(params["coef"], labels.columns, "coef")}
        return by_name.to_vector(data.layout, labels.groups, arrays.covariances, params)

    def _roots(self, data: Data, x: Array) -> list[Array]:
        """Each factor's L on its own covariates."""
        covariances = self._traced[0].covariances
        return [root[0] for root in covariances.roots(x[data.layout.chol])] if covariances else []

    def _params(self, data: Data, x: Array) -> Params:
        arrays, labels = self._traced
        sizes = tuple(factor.blocks for factor in arrays.factors)
        return by_name.to_params(data.layout, labels.groups, sizes, self._roots(data, x), x)

    def loglik(
        self, params: Params, *, n_agq: int = 1, curvature: str | None = None, **replacements: PyTree
    ) -> Array:
        """The log-likelihood, with any random effects integrated out.

        Args:
            params: a dict like `estimate().params`.
            n_agq: 1 for Laplace's approximation, or the number of adaptive Gauss-Hermite nodes.
            curvature: "observed" or "expected". The default is that of `glmm`.
            **replacements: `y`, `X`, `weights`, `offset` or `link_params` in place of the model's own. A
                link parameter that is given here is held, and is then no part of `params`.

        Returns:
            One number, with all constants. NaN if the modes of the random effects were not found.
        """
        data = self._data(replacements)
        settings = traced.settings_for(*self._traced, n_agq, curvature)
        return differentiable.loglik(settings, data, self._vector(data, params))

    def estimate(
        self,
        *,
        start: Params | None = None,
        n_agq: int = 1,
        curvature: str | None = None,
        **replacements: PyTree,
    ) -> Estimated:
        """Maximise `loglik`. Unlike `fit`, this makes no restarts of a mixed model and takes no limits.

        Derivatives come from the implicit function theorem. One that does not exist raises a ValueError, or
        is NaN where `jit` or `vmap` hides the values that would show it.

        Args:
            start: a dict like the result's `params`, from which to search.
            n_agq: as in `loglik`.
            curvature: as in `loglik`.
            **replacements: as in `loglik`.

        Returns:
            The `params`, their `loglik`, and whether the search `converged`. An aliased coefficient is 0.
        """
        data = self._data(replacements)
        settings = traced.settings_for(*self._traced, n_agq, curvature)
        first = jnp.full(data.layout.size, jnp.nan) if start is None else self._vector(data, start)
        found = differentiable.maximise(settings, data, jax.lax.stop_gradient(first))
        return Estimated(self._params(data, found.x), found.loglik, found.converged)

    def initial_params(self, **replacements: PyTree) -> Params:
        """A start for an optimiser or a sampler of your own.

        Args:
            **replacements: as in `loglik`.

        Returns:
            The coefficients of a constant mean, modest variances, and the other parameters' starts.
        """
        data = self._data(replacements)
        chol = covariance.identity(data.layout.blocks) / 2
        params = self._params(data, jnp.concatenate([_flat_coefficients(data), chol, data.likelihood.starts]))
        # A start on its bound would be infinite here.
        return jax.tree.map(lambda part: jnp.nan_to_num(part, nan=jnp.nan, posinf=4.0, neginf=-4.0), params)

    def constrain(self, params: Params, link_params: Mapping[str, PyTree] | None = None) -> dict[str, PyTree]:
        """The parameters on their own scales.

        Args:
            params: a dict like `estimate().params`.
            link_params: any that were held to get those.

        Returns:
            "coef", "sd(g)" and "cov(g)" for each factor g, and the link's and family's parameters by name.
        """
        data = self._data({"link_params": link_params})
        x = self._vector(data, params)
        found = {"coef": x[data.layout.coef]}
        for group, root in zip(self._traced[1].groups, self._roots(data, x), strict=True):
            found[f"sd({group.name})"] = jnp.linalg.norm(root, axis=1)
            found[f"cov({group.name})"] = root @ root.T
        link, searched = data.likelihood.at(x[data.layout.extra])
        return found | link.arguments | data.likelihood.family.reported(searched)

    def sample(self, key: Array | int, params: Params, **replacements: PyTree) -> Array:
        """Draw one response, with new random effects.

        Args:
            key: a JAX random key, or a whole number as its seed.
            params: a dict like `estimate().params`.
            **replacements: as in `loglik`. Weights matter only where they are precisions.

        Returns:
            An outcome for each row, as floats; NaN where the link takes the mean out of its range. Only
            a continuous family's draws have derivatives.
        """
        data = self._data(replacements)
        family = data.likelihood.family
        family.require("sample", "Simulation")
        x = self._vector(data, params)
        if family.support is None or family.discrete:
            reason = (
                f"Draws from the {family.name} family have no derivative, which needs a continuous support."
            )
            data, x = without_derivative((data, x), reason)
        key = jax.random.key(key) if isinstance(key, int | np.integer) else key
        return _sample(key, data, x, self._traced[1].weights_are_precisions)

    def predict(
        self,
        params: Params,
        data: object = None,
        *,
        type: str = "response",
        random: str = "modes",
        allow_new_groups: bool = False,
        groups: object = None,
        Z: object = None,
        **replacements: PyTree,
    ) -> Array:
        """Predict the model's own rows, or new ones.

        Args:
            params: a dict like `estimate().params`.
            data: a table or a matrix of new rows. A matrix may be a JAX array.
            type: "response" for the mean, or "link" for the linear predictor.
            random: "modes" for each group's own effects, given the model's rows; "zero" for a typical
                group; or "average" for the population of groups.
            allow_new_groups: give a group that the model has not seen effects of zero.
            groups: the labels of a matrix's rows. Without them its random effects are zero.
            Z: their covariates.
            **replacements: as in `loglik`. With `data`, `offset` is that of the new rows.

        Returns:
            A value for each row; NaN for one of a table's that has a missing value.
        """
        require_choice("type", type, "response", "link")
        require_choice("random", random, "modes", "zero", "average")
        if data is None and not (groups is None and Z is None):
            raise ValueError("groups and Z describe new rows, so they need new data too.")
        offset = None if data is None else replacements.pop("offset", None)
        own = self._data(replacements)
        arrays, labels = self._traced
        x = self._vector(own, params)
        at = Rows(own.X[None], own.offset[None], arrays.factors)
        if data is not None:
            at = self._new_rows(data, random, allow_new_groups, offset, groups, Z)
        coef, chol, extra = own.layout.split(x)
        eta = at.X[0] @ coef + (0.0 if at.offset is None else at.offset[0])
        if random == "modes" and at.factors and arrays.covariances is not None:
            u = _modes(labels.settings.method.concave, own, x)
            eta += random_part(at.factors, arrays.covariances.effects(chol, [part[None] for part in u]))[0]
        if type == "link":
            value = eta
        elif random == "average" and at.factors:
            pairs = zip(at.factors, self._roots(own, x), strict=True)
            value = _average(own, extra, eta, added(((f.Z[0] @ root) ** 2).sum(1) for f, root in pairs))
        else:
            value = differentiable.mean(own.likelihood, extra, eta)
        if at.frame is None or not at.frame.n_dropped:
            return value
        return jnp.full(len(value) + at.frame.n_dropped, jnp.nan).at[at.frame.rows].set(value)

    def _new_rows(
        self, data: object, random: str, allow_new_groups: bool, offset: object, groups: object, Z: object
    ) -> Rows:
        """Zeros stand in for JAX arrays while the rows are checked and coded."""
        plain = [np.zeros(part.shape) if isinstance(part, jax.Array) else part for part in (data, offset)]
        at = rows_of(
            traced.without_rows(*self._traced), plain[0], random, allow_new_groups, plain[1], groups, Z
        )
        if isinstance(data, jax.Array):
            at = at._replace(X=data[None])
        if isinstance(offset, jax.Array):
            at = at._replace(
                offset=at.offset + (offset[at.frame.rows] if at.frame and offset.ndim else offset)
            )
        return at


_modes = jax.jit(differentiable.conditional_modes, static_argnums=0)


@jax.jit
def _flat_coefficients(data: Data) -> Array:
    basis = orthonormalise(data.X, data.response.weights)
    return flat_start(Model(data.likelihood, data.response, basis, data.offset)) @ basis.transform


def _average(data: Data, extra: Array, eta: Array, variance: Array) -> Array:
    """The mean over a normal shift of eta. The floor keeps derivatives right at a variance of zero."""
    nodes, log_weights, count = trapezoid(_AVERAGE_NODES, 12.0)
    shifted = eta + jnp.sqrt(variance + 1e-14) * nodes[:count, None]
    return np.exp(log_weights[:count]) @ differentiable.mean(data.likelihood, extra, shifted)


def _draw(key: Array, data: Data, x: Array, with_precisions: bool) -> Array:
    outcome_key, *keys = jax.random.split(key, 1 + len(data.layout.blocks))
    shapes = zip(map(sum, data.layout.blocks), data.structure.levels, strict=True) if data.structure else ()
    u = tuple(jax.random.normal(own, shape) for own, shape in zip(keys, shapes, strict=True))
    extra = x[data.layout.extra]
    mean = differentiable.mean(data.likelihood, extra, differentiable.linear_predictor(data, x, u))
    precisions = data.response.weights if with_precisions else None
    return rows.outcomes(outcome_key, data.likelihood, extra, mean, precisions, data.response.trials)


_sample = jax.jit(_draw, static_argnums=3)
