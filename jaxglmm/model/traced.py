"""A model as JAX sees it: its arrays as leaves, and its labels as static data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core.differentiable import Data, Settings, require
from ..core.glmm import Method
from ..design import Spec
from ..families import Response
from ..links.parameter import is_traced
from ..numerics.control import PyTree
from ..numerics.refusals import without_derivative
from .checks import numbers, require_choice, require_count
from .description import Description, Group, RowFacts
from .inputs import check_inputs, check_likelihood, likelihood_operand
from .limits import check_nodes
from .options import Options
from .problem import Problem
from .structure import Covariances, Factor, Layout, lay_out
from .traits import traits_of


@dataclass(frozen=True)
class Labels:
    """All of a model that is no array. Models that agree in it, and in their shapes, share compiled code."""

    columns: tuple[str, ...]
    groups: tuple[Group, ...]
    spec: Spec | None
    has_offset: bool
    weights_are_precisions: bool
    discrete: bool  # whether y may be: without a support, whole numbers are taken for counts
    settings: Settings  # for Laplace's approximation


class Arrays(NamedTuple):
    data: Data
    covariances: Covariances | None
    factors: tuple[Factor, ...]


def traced(model: Description) -> tuple[Arrays, Labels]:
    """Unpadded, and laid out on all rows, since any weight may be replaced."""
    if model.batched:
        raise ValueError(
            "This model is a batch, which only fit() takes. Build the model of one member, and use jax.vmap "
            "over what differs, as in jax.vmap(lambda y: model.estimate(y=y))."
        )
    inputs = model.training.inputs
    X, y, weights = (array[0].astype(float) for array in (inputs.X, inputs.y, inputs.weights))
    trials, offset = (
        None if array is None else array[0].astype(float) for array in (inputs.trials, inputs.offset)
    )
    layout = (
        lay_out(inputs.factors, np.ones(inputs.n, bool), inputs.n, lower=True) if inputs.factors else None
    )
    data = Data(
        likelihood_operand(inputs.likelihood),
        X,
        Response(y, weights, trials),
        np.zeros(inputs.n) if offset is None else offset,
        layout.structure if layout else None,
    )
    groups = tuple(group._replace(levels=tuple(group.levels)) for group in model.groups)
    family = inputs.likelihood.family
    discrete = family.discrete or (family.support is None and not (y % 1).any())
    labels = Labels(
        model.columns,
        groups,
        model.spec,
        model.has_offset,
        model.weights_are_precisions,
        discrete,
        _settings(model),
    )
    return Arrays(data, layout.covariances if layout else None, inputs.factors), labels


def _settings(model: Description) -> Settings:
    likelihood = model.likelihood
    traits = traits_of(likelihood)
    problem = model.training.with_defaults(bool(traits.concave[0]))
    # A user's link was probed at its own values only, and those can be replaced.
    is_sure = likelihood.link.shape is not None or not likelihood.link.parameters
    method = Method(problem.method.expected, problem.method.concave and is_sure)
    return Settings(method, 1, 0, problem.n_starts, traits.may_separate)


def settings_for(arrays: Arrays, labels: Labels, n_agq: int, curvature: str | None) -> Settings:
    require_count("n_agq", n_agq)
    settings = labels.settings
    likelihood = arrays.data.likelihood
    if arrays.data.structure is None or arrays.covariances is None:
        Options().changed(
            {"curvature": curvature, "n_agq": "auto" if n_agq == 1 else n_agq}, glm=True, mixed=False
        )
        return settings
    if curvature is not None:
        require_choice(
            "curvature",
            curvature,
            *(("observed", "expected") if likelihood.family.exponential else ("observed",)),
        )
        expected = curvature == "expected" and not likelihood.canonical
        settings = settings._replace(method=settings.method._replace(expected=expected))
    if n_agq == 1 or likelihood.quadratic:
        return settings
    layout = Layout(arrays.data.structure, arrays.covariances)
    check_nodes(layout, arrays.factors, n_agq)
    return settings._replace(nodes=int(n_agq), depth=layout.depth)


def described(arrays: Arrays, labels: Labels) -> Description:
    """The model that some concrete arrays stand for. It has no table, and so no formula."""
    if is_traced(jax.tree.leaves(arrays)):
        raise ValueError("fit() checks its inputs and results on the host. Inside JAX, use estimate().")
    (likelihood, X, response, offset, _), _, factors = jax.tree.map(np.asarray, arrays)
    likelihood = check_likelihood(likelihood.family, likelihood.link)
    offset = offset if labels.has_offset or offset.any() else None
    inputs = check_inputs(likelihood, X, response.y, response.weights, offset, response.trials, factors)
    return Description.of(Problem.of(inputs.owned(), Options()), labels.columns, labels.groups)


def without_rows(arrays: Arrays, labels: Labels) -> Description:
    """Enough of the model to code new rows with."""
    facts = RowFacts(has_offset=labels.has_offset)
    return Description(
        arrays.data.likelihood,
        Options(),
        labels.columns,
        labels.groups,
        None,
        np.zeros(1),
        False,
        labels.spec,
        facts=facts,
    )


def replaced(data: Data, given: dict[str, PyTree], discrete: bool) -> Data:
    """With a user's y, X, weights, offset or link_params. Bad values raise, or inside `jit` give NaN."""
    own = {"y": data.response.y, "X": data.X, "weights": data.response.weights, "offset": data.offset}
    if unknown := sorted(set(given) - {*own, "link_params"}):
        raise TypeError(f"A model can replace {', '.join(own)} and link_params, but not {unknown[0]!r}.")
    arrays = {name: _like(given.get(name), value, name) for name, value in own.items()}
    link = data.likelihood.link.fix(**(given.get("link_params") or {}))
    link = replace(link, values={name: jnp.asarray(value, float) for name, value in link.values.items()})
    family = data.likelihood.family
    response = Response(arrays["y"], arrays["weights"], data.response.trials)
    if discrete:
        reason = "The outcomes are whole numbers, so there is no derivative in y."
        if family.support is None:
            reason += " If the family is continuous, give it a support."
        y, trials = without_derivative((response.y, response.trials), reason)
        response = response._replace(y=y, trials=trials)
    data = Data(replace(data.likelihood, link=link), arrays["X"], response, arrays["offset"], data.structure)
    valid = jnp.array(True)
    for condition, message in _conditions(data, {name for name, value in given.items() if value is not None}):
        require(condition, message)
        valid &= condition
    # The offset reaches every result, so it carries the NaN of a bad input to them all.
    taint = jnp.where(valid, 0.0, jnp.nan)
    if not family.frequency_weights:  # and an infinite slope: the likelihood jumps as a precision leaves zero
        taint += jnp.where(response.weights > 0, 0.0, jnp.sqrt(response.weights)).sum()
    return data._replace(offset=data.offset + taint)


def _like(value: PyTree, own: Array, name: str) -> Array:
    if value is None:
        return jnp.asarray(own, float)
    if isinstance(value, str):
        raise ValueError(f"{name} takes values here, and no column name: pass data[{value!r}].")
    array = jnp.asarray(value if isinstance(value, jax.Array) else numbers(value, name), float)
    if array.shape != own.shape and (array.ndim or name in ("y", "X")):
        raise ValueError(f"{name} must have shape {own.shape}, not {array.shape}. For a batch, use jax.vmap.")
    return jnp.broadcast_to(array, own.shape)


def _conditions(data: Data, names: set[str]) -> list[tuple[Array, str]]:
    """What must hold of the replaced inputs."""
    family = data.likelihood.family
    y, weights, trials, _ = data.response
    arrays = {"y": y, "X": data.X, "weights": weights, "offset": data.offset}
    found = [
        (jnp.isfinite(arrays[name]).all(), f"{name} must not be missing or infinite.")
        for name in arrays
        if name in names
    ]
    if "weights" in names:
        found.append(((weights >= 0).all() & weights.any(), "weights cannot be negative, or all zero."))
    if "y" in names and trials is not None:
        found.append(
            (((y >= 0) & (y <= trials) & (y % 1 == 0)).all(), "y must count successes, up to the trials.")
        )
    elif "y" in names and family.support is not None:
        found.append(
            (family.support.contains(y).all(), f"y {family.support.rule} for the {family.name} family.")
        )
    link = data.likelihood.link
    for parameter in link.parameters:
        if "link_params" in names and parameter.name in link.values:
            value = link.values[parameter.name]
            message = f"{parameter.name} must be one value, from {parameter.lower:g} to {parameter.upper:g}."
            inside = ((value >= parameter.lower) & (value <= parameter.upper)).all()
            if value.ndim != parameter.is_array:
                raise ValueError(message)
            found.append((inside, message))
    return found
