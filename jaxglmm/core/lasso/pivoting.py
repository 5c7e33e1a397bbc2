"""Proximal Newton steps by principal pivoting, for paths with few columns.

The Hessian, swept on the active set, gives in one product both the Newton step and the gradient that it
leaves on the other coefficients. One pivot then corrects the worst mistake in the active set. The tableau
only proposes steps, so it may be old and of low precision without harming the solution.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from . import tableau
from .lanes import LanePoint, Lanes, across
from .path import Turn

_INDEX_BITS = 0x3FF
_LEAVING = 1e30  # outranks every violation
_SLACK = 0.2  # of the tolerance: a smaller violation does not bring a column in


class _PivotMemory(NamedTuple):
    columns: Array  # in the tableau's precision
    pairs: Array | None
    tableau: Array  # of the Hessian over `size`
    size: Array
    signs: Array  # of the active set; 0 outside it
    damping: Array  # by which steps are shortened
    pivoted: Array  # whether the last step changed the active set


@dataclass(frozen=True)
class Pivoting:
    """`careful` keeps the tableau fresh and in float64, for tight tolerances and ill-conditioned columns."""

    careful: bool = False
    lenience = 0.0

    @property
    def period(self) -> int:
        return 2 if self.careful else 16

    def patience(self, p: int) -> int:
        return 200 + 8 * p if self.careful else 48 + p

    def start(self, lanes: Lanes, coef: Array) -> _PivotMemory:
        p, width = coef.shape
        columns = lanes.columns.astype(jnp.float64 if self.careful else jnp.float32)
        signs = jnp.where((lanes.l1 == 0) & (lanes.precision > 0), 1.0, jnp.sign(coef))
        empty = jnp.zeros((p, p, width), columns.dtype)
        ones = jnp.ones(width)
        return _PivotMemory(
            columns, tableau.outer_products(columns, width), empty, ones, signs, ones, ones < 0
        )

    def refresh(self, lanes: Lanes, memory: _PivotMemory, base: LanePoint, strength: Array) -> _PivotMemory:
        curvature = lanes.curvature(base.coef)
        dtype = memory.columns.dtype
        size = curvature.sum(0)
        squares = lanes.mean**2 + jnp.where(lanes.precision > 0, lanes.precision, 1.0) ** -2
        ridge = (1e-12 if self.careful else 1e-5) * squares + strength * lanes.l2 / size
        hessian = tableau.gram(memory.columns, memory.pairs, (curvature / size).astype(dtype))
        hessian += jnp.eye(len(ridge), dtype=dtype)[:, :, None] * ridge.astype(dtype)
        swept = tableau.sweep(hessian, memory.signs != 0)
        return memory._replace(tableau=swept, size=size / _fading(lanes, base))

    def step(self, lanes: Lanes, memory: _PivotMemory, turn: Turn) -> tuple[Array, _PivotMemory]:
        # A step that failed while the active set was still changing says less about its length.
        caution = jnp.where(turn.forecasted, 1.0, jnp.where(memory.pivoted, 1.3, 3.0))
        damping = jnp.where(turn.accepted, jnp.maximum(memory.damping / 2, 1.0), memory.damping * caution)
        unit = 1 / (memory.size * _fading(lanes, turn.base) * damping)
        coef = turn.origin.coef
        active = memory.signs != 0
        gradient = (turn.origin.gradient + turn.strength * lanes.l2 * coef) * unit
        bound = turn.strength * unit * lanes.l1
        # The quadratic model's solution: a coefficient where active, and minus the gradient elsewhere.
        target = jnp.where(active, coef, -gradient) + tableau.multiply(
            memory.tableau, jnp.where(active, gradient + bound * memory.signs, coef)
        )
        crossing = jnp.abs(target) / (jnp.abs(target) + jnp.abs(turn.base.coef))
        leaving = jnp.where((target * memory.signs < 0) & (lanes.l1 > 0), _LEAVING * (1 + crossing), 0.0)
        entering = (jnp.abs(target) - bound) * lanes.precision / (turn.tolerance * unit)
        target, memory = _pivot(memory, target, bound, jnp.where(active, leaving, entering))
        feasible = (memory.signs != 0) & ((target * memory.signs > 0) | (lanes.l1 == 0))
        return jnp.where(feasible, target, 0.0), memory._replace(damping=damping)


def _fading(lanes: Lanes, point: LanePoint) -> Array | float:
    """As classes separate, the whole Hessian shrinks in step with the loss."""
    if not lanes.likelihood.family.takes_trials:
        return 1.0
    return jnp.where(point.loss < jnp.inf, point.loss, 0.5)


def _pivot(memory: _PivotMemory, target: Array, bound: Array, urgency: Array) -> tuple[Array, _PivotMemory]:
    """Move the most urgent coefficient in or out, and solve the model again."""
    index, lane = (jnp.arange(size, dtype=jnp.int32) for size in target.shape)
    # With its index in its lowest bits, a plain maximum finds the winner, far faster than `argmax`.
    bits = lax.bitcast_convert_type(jnp.where(urgency > _SLACK, urgency, 0).astype(jnp.float32), jnp.int32)
    best = across(jnp.maximum, (bits & ~_INDEX_BITS) | index[:, None])
    k = best & _INDEX_BITS
    pivoted = best > _INDEX_BITS

    def pick(array: Array, *where: Array | slice) -> Array:
        return array.at[where].get(mode="promise_in_bounds", wrap_negative_indices=False)

    row = jnp.where(pivoted, pick(memory.tableau, k, slice(None), lane).T, 0)
    pivot = jnp.where(pivoted, pick(memory.tableau, k, k, lane), 1)
    value = pick(target, k, lane)
    enters = pick(memory.signs, k, lane) == 0
    move = (value - jnp.where(enters, pick(bound, k, lane) * jnp.sign(value), 0.0)) / pivot
    chosen = (index[:, None] == k) & pivoted
    return jnp.where(chosen, move, target - row * move), memory._replace(
        tableau=tableau.exchange(memory.tableau, row, chosen, pivot, enters),
        signs=jnp.where(chosen, jnp.where(enters, jnp.sign(value), 0.0), memory.signs),
        pivoted=pivoted,
    )
