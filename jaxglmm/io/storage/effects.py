"""Random effects. A file lists the factors in the user's order, whatever order the kernel gave them.

Each factor's L is `scaling @ triangle`, and its modes are L times the standardised ones.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...covariance import positions, roots
from ...design import Spec
from ...inference.estimates import Estimates
from ...inference.prediction import mode_sds
from ...model.description import Group
from ...model.structure import Covariances
from .kinds import Kind, distinct, finite, list_of, maybe, numbers, texts, wholes
from .labels import labels, to_json
from .schema import Constraint, Field, record, require


class Effects(NamedTuple):
    """One factor's, with the shapes that `RANDOM` declares."""

    name: str
    levels: pd.Index
    effects: tuple[str, ...]
    blocks: tuple[int, ...]
    scaling: np.ndarray
    triangle: np.ndarray
    root: np.ndarray
    standardised_modes: np.ndarray
    modes: np.ndarray
    mode_sds: np.ndarray | None


def free(blocks: tuple[int, ...]) -> np.ndarray:
    """Which entries of a factor's triangle are parameters."""
    return positions((blocks,))[0] >= 0


def _is_product(stored: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return ~(np.abs(stored - left @ right) > 1e-9 * (np.abs(left) @ np.abs(right)))


_FACTOR = record(
    Field("name", texts()),
    Field("levels", Kind(labels("levels").read, list)),  # `of` turns them into JSON, to name them in an error
    Constraint("levels", "be distinct", lambda f: len(f.levels) > 1 and f.levels.is_unique),
    Field("effects", texts("q")),
    Field("blocks", wholes("_", least=1).to(lambda sizes: tuple(sizes.tolist()))),
    Constraint("blocks", "add up to the number of effects", lambda f: sum(f.blocks) == len(f.effects) > 0),
    Field("scaling", finite("#B q q")),
    Field("triangle", numbers("B q q")),
    Constraint(
        "triangle", "be lower triangular", lambda f: np.nan_to_num(f.triangle[:, ~free(f.blocks)]) == 0
    ),
    Field("root", numbers("B q q")),
    Constraint("root", "be scaling times triangle", lambda f: _is_product(f.root, f.scaling, f.triangle)),
    Field("standardised_modes", numbers("B levels q")),
    Field("modes", numbers("B levels q")),
    Constraint(
        "modes",
        "match the standardised ones",
        lambda f: _is_product(f.modes, f.standardised_modes, f.root.mT),
    ),
    Field("mode_sds", maybe(numbers("1 levels q"))),
    into=Effects,
)
RANDOM = list_of(_FACTOR, "factors").must(
    "name each factor once", lambda all: distinct([f.name for f in all])
)


def of(fit: Estimates) -> list[Effects]:
    held = fit.model.covariances
    if held is None:
        return []
    triangles = roots(fit.raw.chol, held.blocks)
    modes = fit.raw.modes
    measured = fit.computed.mode_sds is not None or (fit.model.problem is not None and not fit.batched)
    sds = mode_sds(fit) if measured else [None] * len(modes)
    return [
        Effects(
            *group._replace(levels=to_json(group.levels, group.name)),
            held.blocks[k],
            held.scalings[k],
            triangles[k],
            fit.raw.roots[f],
            fit.solution.modes[k][..., : held.levels[k]].mT,
            modes[f],
            sds[f],
        )
        for f, (group, k) in enumerate(zip(fit.groups, np.argsort(held.order), strict=True))
    ]


def groups_of(factors: Sequence[Effects], spec: Spec | None) -> tuple[Group, ...]:
    if spec is None:
        return tuple(Group(f.name, np.asarray(f.levels), f.effects) for f in factors)
    described = [(f.name, tuple(f.levels), f.effects, f.blocks) for f in factors]
    require("random", described == list(spec.groupings), "match the formula")
    return tuple(Group(f.name, tuple(f.levels), f.effects) for f in factors)


def covariances_of(factors: Sequence[Effects], integrated: tuple[str, ...]) -> Covariances:
    """For a fit without rows. The kernel puts the `integrated` factors first."""
    names = [f.name for f in factors]
    require("fitting.integrated", bool(integrated) and {*integrated} <= {*names}, "name a factor")
    order = tuple(map(names.index, dict.fromkeys([*integrated, *names])))
    chosen = [factors[f] for f in order]
    sizes = tuple(len(f.levels) for f in chosen)
    return Covariances(order, tuple(f.blocks for f in chosen), sizes, tuple(f.scaling for f in chosen))


def file_order(held: Covariances | None, p: int, m: int) -> np.ndarray:
    """For each of a file's m parameters, its place in the kernel's vector."""
    places = np.arange(m)
    if held is not None:
        own = [at[at >= 0] for at in positions(held.blocks)]
        chol = np.concatenate([own[k] for k in np.argsort(held.order)])
        places[p : p + len(chol)] = p + chol
    return places


def on_scalings(
    factors: Sequence[Effects], held: Covariances, covariance: np.ndarray, p: int
) -> tuple[list[Effects], Covariances]:
    """The same effects on the kernel's scalings, and `held`. The file's `covariance` is changed to suit.

    Scalings that differ by rounding alone stay as stored, in `held` too, which keeps every digit.
    """
    moved = list(factors)
    end = p
    for f, k in enumerate(np.argsort(held.order)):
        own = slice(end, end + free(factors[f].blocks).sum())
        end = own.stop
        change = np.linalg.solve(held.scalings[k], factors[f].scaling)
        if not np.allclose(change, np.eye(change.shape[1]), 0, 1e-10):
            moved[f], slopes = _rescaled(factors[f]._replace(scaling=held.scalings[k]), change)
            covariance[:, own] = slopes @ covariance[:, own]
            covariance[:, :, own] = covariance[:, :, own] @ slopes.mT
    return moved, replace(held, scalings=tuple(moved[f].scaling for f in held.order))


def _rescaled(factor: Effects, change: np.ndarray) -> tuple[Effects, np.ndarray]:
    """With `change @ triangle` turned lower triangular, and the slopes of that in the stored triangle."""
    entries = free(factor.blocks)
    rotation, upper = np.linalg.qr((change @ np.nan_to_num(factor.triangle)).mT)
    # Both triangles describe one covariance, so their slopes follow from its.
    before = _covariance_slopes(change, factor.triangle, entries)
    slopes = np.linalg.pinv(_covariance_slopes(np.eye(len(entries))[None], upper.mT, entries)) @ before
    return factor._replace(triangle=upper.mT, standardised_modes=factor.standardised_modes @ rotation), slopes


def _covariance_slopes(scaling: np.ndarray, triangle: np.ndarray, free: np.ndarray) -> np.ndarray:
    """(B, q * q, k): of L L' in the triangle's free entries."""
    rows, columns = np.nonzero(free)
    half = scaling[:, :, None, rows] * (scaling @ np.nan_to_num(triangle))[:, None, :, columns]
    return (half + half.swapaxes(1, 2)).reshape(len(half), -1, len(rows))
