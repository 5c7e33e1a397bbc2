"""Functions of rows that are safe under any mix of forward and reverse differentiation.

A formula such as `where(x > 0, log(x), 0)` has the right slope in forward mode, and NaN in reverse mode.
`rowwise` finds each slope in forward mode, and leaves only products with them for JAX to transpose.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from .control import PyTree
from .derivatives import partials, with_slope
from .refusals import only_by_rule


class _Derivative(NamedTuple):
    """A function of some leaves, differentiated in those that `taken` lists."""

    function: Callable[..., Array]
    tree: jax.tree_util.PyTreeDef
    n_shared: int
    taken: tuple[int, ...] = ()

    def __call__(self, *leaves: Array) -> Array:
        if not self.taken:
            shared, rows = jax.tree.unflatten(self.tree, leaves)
            return self.function(shared, *rows)
        *earlier, last = self.taken
        lower = self._replace(taken=tuple(earlier))
        leaf = leaves[last]

        def at(values: Array) -> Array:
            return _evaluate(lower, *leaves[:last], values.reshape(leaf.shape), *leaves[last + 1 :])

        return partials(at, leaf.ravel()) if last < self.n_shared else with_slope(at, leaf)[1]


_evaluate = jax.jit(_Derivative.__call__, static_argnums=0)


def rowwise(function: Callable[..., Array], shared: PyTree, *rows: PyTree) -> Array:
    """`function(shared, *rows)`, in whose result each row depends only on its own entries of `rows`.

    Rows lie on the result's last axes. `function` keys compiled code, and must close over no traced value.
    """
    leaves, tree = jax.tree.flatten((shared, rows))
    derivative = _Derivative(function, tree, len(jax.tree.leaves(shared)))
    return _guarded(derivative, *(jnp.asarray(leaf, float) for leaf in leaves))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _guarded(derivative: _Derivative, *leaves: Array) -> Array:
    return _evaluate(derivative, *only_by_rule(leaves))


@partial(_guarded.defjvp, symbolic_zeros=True)
def _(derivative: _Derivative, leaves: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    value = _guarded(derivative, *leaves)
    change = jnp.zeros_like(value)
    for position, tangent in enumerate(tangents):
        if isinstance(tangent, SymbolicZero) or not tangent.size:
            continue
        slope = _guarded(derivative._replace(taken=(*derivative.taken, position)), *leaves)
        if position < derivative.n_shared:
            change += jnp.tensordot(tangent.ravel(), slope, 1)
        else:
            change += slope * tangent
    return value, change


def jvp_where_perturbed(function: Callable[[PyTree], PyTree], primal: PyTree, tangent: PyTree) -> PyTree:
    """`jax.jvp`'s change, for a rule that gets symbolic zeros. Those leaves count as constants."""
    leaves, tree = jax.tree.flatten(primal)
    tangents = jax.tree.leaves(tangent)
    moving = [k for k, part in enumerate(tangents) if not isinstance(part, SymbolicZero)]

    def of_moving(*values: Array) -> PyTree:
        replaced = dict(zip(moving, values, strict=True))
        return function(jax.tree.unflatten(tree, [replaced.get(k, leaf) for k, leaf in enumerate(leaves)]))

    return jax.jvp(of_moving, [leaves[k] for k in moving], [tangents[k] for k in moving])[1]
