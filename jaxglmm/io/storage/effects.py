"""Random effects. A file lists the factors in the user's order, whatever order the kernel gave them.

Each factor's L is `scaling @ triangle`, and its modes are L times the standardised ones.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...covariance import positions, roots
from ...design import Spec
from ...inference.estimates import Estimates
from ...inference.prediction import mode_sds
from ...model.description import Group
from ...model.structure import Covariances
from . import labels
from .values import Entry, listed


class Effects(NamedTuple):
    """One factor's, with the batch first."""

    group: Group
    blocks: tuple[int, ...]
    scaling: np.ndarray
    triangle: np.ndarray
    standardised: np.ndarray  # (B, q, levels)

    @property
    def free(self) -> np.ndarray:
        """Which entries of the triangle are parameters."""
        return positions((self.blocks,))[0] >= 0


def to_json(fit: Estimates) -> list[dict[str, Any]]:
    if (held := fit.model.covariances) is None:
        return []
    triangles, modes = roots(fit.raw.theta, held.blocks), fit.raw.modes
    measured = fit.computed.mode_sds is not None or (fit.model.problem is not None and not fit.batched)
    sds = mode_sds(fit) if measured else [None] * len(modes)
    return [
        {
            "name": group.name,
            "levels": labels.to_json(group.levels, group.name),
            "effects": list(group.effects),
            "blocks": listed(held.blocks[k]),
            "root": listed(fit.raw.roots[f]),
            "modes": listed(modes[f]),
            "mode_sds": listed(sds[f]),
            "scaling": listed(held.scalings[k]),
            "triangle": listed(triangles[k]),
            "standardised_modes": listed(fit.solution.modes[k][..., : held.levels[k]].swapaxes(1, 2)),
        }
        for f, (group, k) in enumerate(zip(fit.groups, np.argsort(held.order), strict=True))
    ]


def from_json(stored: Entry, spec: Spec | None, members: int) -> list[Effects]:
    found = [_factor(entry, members) for entry in stored.entries()]
    stored.require(len({f.group.name for f in found}) == len(found), "name each factor once")
    if spec is None:
        return [f._replace(group=f.group._replace(levels=np.asarray(f.group.levels))) for f in found]
    described = [(f.group.name, tuple(f.group.levels), f.group.effects, f.blocks) for f in found]
    stored.require(described == list(spec.groupings), "match the formula")
    return [f._replace(group=Group(*own[:3])) for f, own in zip(found, described, strict=True)]


def _factor(entry: Entry, members: int) -> Effects:
    group = Group(entry["name"].text(), labels.from_json(entry["levels"]), entry["effects"].texts())
    q, count, blocks = len(group.effects), len(group.levels), entry["blocks"].wholes(None, least=1).tolist()
    entry["levels"].require(count > 1 and group.levels.is_unique, "be distinct")
    entry["blocks"].require(sum(blocks) == q > 0, "add up to the number of effects")
    found = Effects(
        group,
        tuple(blocks),
        entry["scaling"].finite((1, members), q, q),
        entry["triangle"].numbers(members, q, q),
        np.ascontiguousarray(entry["standardised_modes"].numbers(members, count, q).swapaxes(1, 2)),
    )
    entry["triangle"].require(np.nan_to_num(found.triangle[:, ~found.free]) == 0, "be lower triangular")
    with np.errstate(all="ignore"):
        root = entry["root"].numbers(members, q, q)
        modes = entry["modes"].numbers(members, count, q).swapaxes(1, 2)
        entry["root"].require(_is_product(root, found.scaling, found.triangle), "be scaling times triangle")
        entry["modes"].require(_is_product(modes, root, found.standardised), "match the standardised ones")
    return found


def _is_product(stored: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return ~(np.abs(stored - left @ right) > 1e-9 * (np.abs(left) @ np.abs(right)))


def covariances_of(factors: list[Effects], order: tuple[int, ...]) -> Covariances:
    chosen = [factors[f] for f in order]
    sizes = tuple(len(f.group.levels) for f in chosen)
    return Covariances(order, tuple(f.blocks for f in chosen), sizes, tuple(f.scaling for f in chosen))


def file_order(held: Covariances | None, p: int, m: int) -> np.ndarray:
    """For each of a file's m parameters, its place in the kernel's vector."""
    places = np.arange(m)
    if held is not None:
        own = [at[at >= 0] for at in positions(held.blocks)]
        theta = np.concatenate([own[k] for k in np.argsort(held.order)])
        places[p : p + len(theta)] = p + theta
    return places


def on_scalings(factors: list[Effects], held: Covariances) -> tuple[list[Effects], list[np.ndarray], Any]:
    """The same effects on the kernel's scalings, each triangle's slopes in the stored one, and `held`.

    Scalings that differ by rounding alone stay as stored, in `held` too, which keeps every digit.
    """
    pairs = [_rescaled(f, held.scalings[k]) for f, k in zip(factors, np.argsort(held.order), strict=True)]
    moved, slopes = map(list, zip(*pairs, strict=True))
    return moved, slopes, replace(held, scalings=tuple(moved[f].scaling for f in held.order))


def _rescaled(factor: Effects, scaling: np.ndarray) -> tuple[Effects, np.ndarray]:
    change, free = np.linalg.solve(scaling, factor.scaling), factor.free
    if np.allclose(change, np.eye(len(free)), 0, 1e-10):
        return factor, np.eye(free.sum())
    rotation, upper = np.linalg.qr((change @ np.nan_to_num(factor.triangle)).swapaxes(1, 2))
    triangle = upper.swapaxes(1, 2)
    # Both triangles describe one covariance, so their slopes follow from its.
    before = _covariance_slopes(change, factor.triangle, free)
    slopes = np.linalg.pinv(_covariance_slopes(np.eye(len(free))[None], triangle, free)) @ before
    standardised = rotation.swapaxes(1, 2) @ factor.standardised
    return factor._replace(scaling=scaling, triangle=triangle, standardised=standardised), slopes


def _covariance_slopes(scaling: np.ndarray, triangle: np.ndarray, free: np.ndarray) -> np.ndarray:
    """(B, q * q, k): of L L' in the triangle's free entries."""
    rows, columns = np.nonzero(free)
    half = scaling[:, :, None, rows] * (scaling @ np.nan_to_num(triangle))[:, None, :, columns]
    return (half + half.swapaxes(1, 2)).reshape(len(half), -1, len(rows))
