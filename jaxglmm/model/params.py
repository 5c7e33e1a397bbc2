"""A model's parameters as a dict of unconstrained arrays by name, for NumPy and JAX alike.

| Key | Holds |
|---|---|
| "coef" | the coefficients of X's columns |
| "chol(g)" | the lower triangle of the Cholesky factor of g's covariance, row by row |
| "m", "log_m", "logit_m" | a link's or family's parameter m, by how many bounds it has |
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from .. import covariance
from ..core.parameters import ParameterLayout
from ..families import Likelihood
from ..links.parameter import ArrayStart
from ..numerics.control import PyTree
from ..numerics.transforms import Transform, Values
from .description import Group
from .structure import Covariances

Params = dict[str, PyTree]


class _Entry(NamedTuple):
    """One key's share of the extra parameters."""

    key: str
    place: slice
    transform: Transform  # to the optimiser's scale
    like: ArrayStart | None = None


def _entries(likelihood: Likelihood) -> Iterator[_Entry]:
    place = 0
    for parameter in likelihood.link.parameters:
        if parameter.name not in likelihood.link.values:
            transform = Transform(parameter.lower, parameter.upper)
            span = slice(place, place + len(parameter.entries))
            like = parameter.start if parameter.is_array else None
            yield _Entry(transform.prefix + parameter.name, span, transform, like)
            place = span.stop
    for position, extra in enumerate(likelihood.family.extras, place):
        is_unconstrained = bool(extra.transform.prefix)
        transform = Transform() if is_unconstrained else Transform(extra.lower, extra.upper)
        yield _Entry(transform.prefix + extra.key, slice(position, position + 1), transform)


def cholesky_key(group: Group) -> str:
    return f"chol({group.name})"


def to_params(
    layout: ParameterLayout,
    groups: Sequence[Group],
    sizes: covariance.Blocks,
    roots: Sequence[Values],
    x: Values,
) -> Params:
    """From the vector `x` and each factor's lower triangular L, with the `sizes` of its blocks."""
    coef, _, extra = layout.split(x)
    params = {"coef": coef}
    for group, own, root in zip(groups, sizes, roots, strict=True):
        signs = 1 - 2 * (root.diagonal(0, -2, -1) < 0)  # a column's sign changes nothing
        params[cholesky_key(group)] = covariance.entries(root * signs[..., None, :], own)
    for entry in _entries(layout.likelihood):
        free = entry.transform.unconstrain(extra[..., entry.place])
        params[entry.key] = free[..., 0] if entry.like is None else entry.like.unravel(free)
    return params


def to_vector(
    layout: ParameterLayout, groups: Sequence[Group], covariances: Covariances | None, params: Params
) -> Array:
    """The inverse of `to_params`, for one model whose scalings are lower triangles."""
    entries = list(_entries(layout.likelihood))
    _require_keys(params, ["coef", *map(cholesky_key, groups), *(entry.key for entry in entries)], layout)
    parts = [_array(params, "coef", (layout.p,))]
    if covariances is not None:
        for factor, sizes, scaling in zip(
            covariances.order, covariances.blocks, covariances.scalings, strict=True
        ):
            triangle = _array(params, cholesky_key(groups[factor]), covariance.identity((sizes,)).shape)
            (root,) = covariance.roots(triangle, (sizes,))
            standard = root / scaling[0] if root.size == 1 else solve_triangular(scaling[0], root, lower=True)
            parts.append(covariance.entries(standard, sizes))
    for entry in entries:
        if entry.like is None:
            free = _array(params, entry.key, ())[None]
        else:
            free = jnp.asarray(entry.like.ravel(params[entry.key], entry.key))
        parts.append(entry.transform.constrain(free))
    return jnp.concatenate(parts)


def _require_keys(params: Params, keys: list[str], layout: ParameterLayout) -> None:
    """The keys of link parameters that are now held may stay, and are ignored."""
    link = layout.likelihood.link
    held = {Transform(p.lower, p.upper).prefix + p.name for p in link.parameters if p.name in link.values}
    if not isinstance(params, Mapping) or set(params) - held != set(keys):
        given = list(params) if isinstance(params, Mapping) else type(params).__name__
        raise ValueError(f"params must be a dict with the keys {keys}, not {given}.")


def _array(params: Params, key: str, shape: tuple[int, ...]) -> Array:
    value = params[key]
    array = jnp.asarray(value if isinstance(value, jax.Array | list | tuple) else np.asarray(value), float)
    if array.shape != shape:
        raise ValueError(f"params[{key!r}] must have shape {shape}, not {array.shape}.")
    return array
