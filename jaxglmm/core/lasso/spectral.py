"""Proximal gradient steps of Barzilai-Borwein length, for paths with many columns. No Hessian is formed."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from .lanes import LanePoint, Lanes
from .path import Turn

_ALIGNED = 0.7  # the ratio of the two lengths above which the step was near an eigenvector


class _SpectralMemory(NamedTuple):
    length: Array
    short: Array  # the last three short lengths


@dataclass(frozen=True)
class Spectral:
    """A stepper that needs no refresh, and may rise for a while."""

    period = 1 << 30
    lenience = 0.9

    def patience(self, p: int) -> int:
        return 20_000

    def start(self, lanes: Lanes, coef: Array) -> _SpectralMemory:
        length = 0.25 / lanes.curvature(coef).sum(0)
        return _SpectralMemory(length, jnp.stack([length] * 3))

    def refresh(
        self, lanes: Lanes, memory: _SpectralMemory, base: LanePoint, strength: Array
    ) -> _SpectralMemory:
        return memory

    def step(self, lanes: Lanes, memory: _SpectralMemory, turn: Turn) -> tuple[Array, _SpectralMemory]:
        memory = _adapt(lanes, memory, turn)
        coef = turn.origin.coef
        reach = memory.length * lanes.precision**2
        moved = coef - reach * lanes.centred(turn.origin.gradient)
        reach *= turn.strength
        shrunk = jnp.sign(moved) * jnp.maximum(jnp.abs(moved) - reach * lanes.l1, 0.0)
        shrunk /= 1 + reach * lanes.l2
        return shrunk.at[0].add(-(lanes.mean * (shrunk - coef)).sum(0)), memory


def _adapt(lanes: Lanes, memory: _SpectralMemory, turn: Turn) -> _SpectralMemory:
    """The long length along an eigenvector, and otherwise the least of the recent short ones."""
    move = turn.trial.coef - turn.previous.coef
    change = turn.trial.gradient - turn.previous.gradient
    slope = (move * change).sum(0)
    centred = move.at[0].add((lanes.mean * move).sum(0))
    standardised = centred / jnp.where(lanes.precision > 0, lanes.precision, 1)
    long = (standardised**2).sum(0) / slope
    short = slope / (jnp.where(move != 0, lanes.centred(change) * lanes.precision, 0.0) ** 2).sum(0)
    recent = jnp.concatenate([short[None], memory.short[:-1]])
    length = jnp.where(short < _ALIGNED * long, recent.min(0), long)
    informative = (slope > 0) & (length > 0) & (length < jnp.inf) & (turn.previous.loss < jnp.inf)
    length = jnp.where(informative, length, memory.length)
    return _SpectralMemory(
        jnp.where(turn.accepted, length, jnp.minimum(length, memory.length / 2)),
        jnp.where(informative, recent, memory.short),
    )
