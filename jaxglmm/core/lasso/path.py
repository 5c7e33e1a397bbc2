"""The loop that takes every lane down its path, each at its own pace.

An iteration evaluates one trial point a lane. A lane that meets the optimality conditions records the point
and moves to its next lambda. Its next step then leaves from a forecast, which extrapolates the last three
solutions together with their gradients and so costs no evaluation.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from ...numerics.control import PyTree, choose, require_float64
from .lanes import AnyArray, LanePoint, Lanes, across


class Schedule(NamedTuple):
    """Where the lanes go. Points past a lane's `length` are padding."""

    strengths: AnyArray  # (points,) lambda
    forecast: AnyArray  # (points, 3) the weights of the solutions before each point, latest first
    tolerance: AnyArray  # (points, lanes) on the largest violation
    length: AnyArray  # (lanes,)
    floor: AnyArray  # (lanes,) a path ends early once its loss is below this


class Path(NamedTuple):
    """Only a lane's first `length` points hold solutions."""

    coef: AnyArray  # (lanes, points, p)
    loss: AnyArray  # (lanes, points)
    residual: AnyArray  # (lanes, points)
    length: AnyArray
    failed: AnyArray  # whether the lane gave up at the next point
    iterations: AnyArray


class Turn(NamedTuple):
    """What a method is told before it steps."""

    origin: LanePoint  # where the step leaves from: `base`, or a forecast
    base: LanePoint  # the last accepted point
    previous: LanePoint  # the accepted point before the trial
    trial: LanePoint
    strength: Array
    tolerance: Array
    accepted: Array
    forecasted: Array  # whether the trial had left from a forecast


class Stepper(Protocol):
    """A way to step. It is hashable, since compiled code depends on it."""

    @property
    def period(self) -> int:
        """The iterations between calls of `refresh`."""

    @property
    def lenience(self) -> float:
        """The weight of past objectives in the value that a trial must beat; 0 demands descent."""

    def patience(self, p: int) -> int:
        """The iterations after which a lane gives up on a point."""

    def start(self, lanes: Lanes, coef: Array) -> PyTree: ...

    def refresh(self, lanes: Lanes, memory: PyTree, base: LanePoint, strength: Array) -> PyTree: ...

    def step(self, lanes: Lanes, memory: PyTree, turn: Turn) -> tuple[Array, PyTree]: ...


class _PathState(NamedTuple):
    trial: Array  # the coefficients to evaluate next
    base: LanePoint  # the last accepted point
    ceiling: Array  # the objective that a trial must beat
    history: tuple[LanePoint, LanePoint]  # the last two solutions, latest first
    tries: Array  # at the current lambda
    running: Array
    memory: PyTree  # the method's own
    path: Path


def follow(lanes: Lanes, schedule: Schedule, coef: Array, *, method: Stepper) -> Path:
    """Solve each lane at each of its lambdas, starting from `coef` (p, lanes)."""
    require_float64()
    lanes = lanes.prepared()
    if lanes.columns.ndim == 2 and coef.shape[1] > 1:
        lanes = lanes._replace(rows=lax.optimization_barrier(lanes.columns.T))

    def stretch(state: _PathState) -> _PathState:
        """One refresh, and the iterations until the next is due."""
        strength = _at(schedule.strengths, state.path.length)
        state = state._replace(memory=method.refresh(lanes, state.memory, state.base, strength))
        return lax.while_loop(
            lambda carry: (carry[0] < method.period) & carry[1].running.any(),
            lambda carry: (carry[0] + 1, _iterate(lanes, schedule, method, carry[1])),
            (0, state),
        )[1]

    p, width = coef.shape
    count = jnp.zeros(width, jnp.int32)
    values = jnp.zeros((width, len(schedule.strengths)))
    path = Path(jnp.zeros((*values.shape, p)), values, values, count, count > 0, count)
    point = LanePoint(coef, jnp.zeros_like(coef), jnp.zeros(width))
    unknown = jnp.full(width, jnp.inf)
    base = point._replace(loss=unknown)
    memory = method.start(lanes, coef)
    first = _PathState(coef, base, unknown, (point, point), count, schedule.length > 0, memory, path)
    return lax.while_loop(lambda state: state.running.any(), stretch, first).path


def _at(table: Array, position: Array, *lane: Array) -> Array:
    """A table's entry at each lane's position along its path."""
    return table.at[position, *lane].get(mode="clip", wrap_negative_indices=False)


def _iterate(lanes: Lanes, schedule: Schedule, method: Stepper, state: _PathState) -> _PathState:
    """Judge each lane's trial, record it if it solves its point, and propose the next."""
    path = state.path
    lane = jnp.arange(len(state.tries), dtype=jnp.int32)
    strength = _at(schedule.strengths, path.length)
    trial = lanes.evaluate(state.trial)
    value = lanes.objective(trial, strength)
    rounding = 16 * jnp.finfo(lanes.columns.dtype).eps * jnp.abs(value)
    accepted = (value <= state.ceiling + rounding) & (value < jnp.inf)
    base = choose(accepted, trial, state.base)
    violations = lanes.violations(base, strength)
    residual = across(jnp.maximum, jnp.where(jnp.isnan(violations), jnp.inf, violations))
    solved = state.running & (base.loss < jnp.inf) & (residual <= _at(schedule.tolerance, path.length, lane))

    failed = state.running & ~solved & (state.tries >= method.patience(len(base.coef)))
    path = _record(path, base, residual, solved)
    path = path._replace(failed=path.failed | failed, iterations=path.iterations + state.running)
    running = state.running & ~failed & (path.length < schedule.length)
    running &= ~(solved & (base.loss < schedule.floor))

    strength = _at(schedule.strengths, path.length)
    weights = _at(schedule.forecast, path.length).T
    recent = (base, *state.history)
    forecast = jax.tree.map(lambda a, b, c: weights[0] * a + weights[1] * b + weights[2] * c, *recent)
    tolerance = _at(schedule.tolerance, path.length, lane)
    origin = choose(solved, forecast, base)
    turn = Turn(origin, base, state.base, trial, strength, tolerance, accepted, forecasted=state.tries == 0)
    coef, memory = method.step(lanes, state.memory, turn)
    current = lanes.objective(base, strength)
    stale = solved | (state.ceiling == jnp.inf)
    ceiling = jnp.where(stale, current, current + method.lenience * (state.ceiling - current))
    history = choose(solved, recent[:2], state.history)
    tries = jnp.where(solved, 0, state.tries + 1)
    return _PathState(coef, base, ceiling, history, tries, running, memory, path)


def _record(path: Path, point: LanePoint, residual: Array, solved: Array) -> Path:
    """Every lane writes to its next slot, which it keeps only if it has solved the point."""
    lane = jnp.arange(len(solved), dtype=jnp.int32)

    def write(table: Array, values: Array) -> Array:
        slots = table.at[lane, path.length]
        return slots.set(values, mode="drop", unique_indices=True, wrap_negative_indices=False)

    return path._replace(
        coef=write(path.coef, point.coef.T),
        loss=write(path.loss, point.loss),
        residual=write(path.residual, residual),
        length=path.length + solved,
    )
