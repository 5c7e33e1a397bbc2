"""Models too large to fit or to compile, refused before anything large is built."""

import contextlib
import math
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..design import Spec
from .inputs import Inputs
from .structure import Factor, Layout

MAX_COLUMNS = 5_000
MAX_MIXED_COLUMNS = 1_000
MAX_GROUP_EFFECTS = 16  # a group's matrices are unrolled, and compiling this many already takes minutes
MAX_EFFECTS = 40
MAX_INTEGRATED = 3  # effects a group, by quadrature
MAX_HERMITE = 199
MAX_POINTS = 100_000  # nodes to the power of the dimensions
_FEW_COLUMNS = 500  # so few are quick to fit, however little the rows can say about them
_USE_RANDOM = "An identifier belongs in a random effect, as in (1 | id)."


class _Random(NamedTuple):
    name: str
    levels: int
    blocks: tuple[int, ...]


def check_design(spec: Spec, rows: int, members: int = 1) -> None:
    for term in spec.terms:
        columns = len(term.columns)
        # In a factor with this many levels, or an interaction with this many cells, most have a row at most.
        if columns > max(_FEW_COLUMNS, rows // 2 if len(term.variables) == 1 else rows):
            raise ValueError(
                f"{term.label} makes {columns:,} columns from {rows:,} rows, which cannot estimate them. "
                f"Simplify it. {_USE_RANDOM}"
            )
    for group in spec.groupings:
        _check_effects(group.name, group.effects)
    widest = max(spec.terms, key=lambda term: len(term.columns), default=None)
    cause = f"{widest.label} makes {len(widest.columns):,} of them. {_USE_RANDOM}" if widest else ""
    random = [_Random(group.name, len(group.levels), group.blocks) for group in spec.groupings]
    _check_size(rows, len(spec.columns), random, members, cause)


def check_arrays(inputs: Inputs) -> None:
    for factor in inputs.factors:
        _check_effects(factor.name, [f"z{j}" for j in range(factor.width)])
    random = [_Random(factor.name, factor.levels, factor.blocks) for factor in inputs.factors]
    _check_size(inputs.n, inputs.p, random, inputs.size, "They are those of X.")


def check_nodes(layout: Layout, factors: Sequence[Factor], nodes: int) -> None:
    """Refuse `n_agq=nodes` where it cannot apply."""
    names = ", ".join(factor.name for factor in factors)
    if layout.depth < len(layout.order):
        raise ValueError(
            f"n_agq={nodes} needs one grouping factor or nested intercepts, and the effects of {names} are "
            'neither. Use n_agq="auto" or 1.'
        )
    if layout.depth == 1 and layout.dimensions > MAX_INTEGRATED:
        raise ValueError(
            f"n_agq={nodes} allows {MAX_INTEGRATED} effects a group; {names} has {layout.dimensions}."
        )
    if nodes > MAX_HERMITE or nodes**layout.dimensions > MAX_POINTS:
        raise ValueError(
            f"n_agq={nodes} needs {nodes**layout.dimensions:,} points for the effects of {names}. The limits "
            f"are {MAX_HERMITE} nodes and {MAX_POINTS:,} points."
        )


def _check_effects(name: str, effects: Sequence[str]) -> None:
    if len(effects) > MAX_GROUP_EFFECTS:
        raise ValueError(
            f"Each level of {name} has {len(effects):,} random effects ({', '.join(effects[:3])}, ...), and "
            f"the limit is {MAX_GROUP_EFFECTS}. For a slope on a factor f with many levels, write "
            f"(1 | {name}) + (1 | {name}:f) instead."
        )


def _check_size(rows: int, columns: int, random: Sequence[_Random], members: int, cause: str) -> None:
    if (effects := sum(sum(factor.blocks) for factor in random)) > MAX_EFFECTS:
        raise ValueError(
            f"The factors {', '.join(factor.name for factor in random)} give each row {effects} random "
            f"effects, and the limit is {MAX_EFFECTS}."
        )
    kind, most = ("mixed model", MAX_MIXED_COLUMNS) if random else ("GLM", MAX_COLUMNS)
    if columns > most:
        remedy = "" if random else " For many predictors, use the lasso."
        raise ValueError(f"The {kind} has {columns:,} columns, and the limit is {most:,}. {cause}{remedy}")
    if (needed := _bytes_needed(rows, columns, random, members)) > memory():
        parts = [f"{members:,} members"] if members > 1 else []
        parts.append(f"{rows:,} rows")
        parts += [f"{sum(f.blocks) * f.levels:,} effects of {f.name}" for f in random]
        raise ValueError(
            f"The {kind} needs about {needed / 2**30:,.0f} GiB, and this machine has "
            f"{memory() / 2**30:,.0f}. It has {', '.join(parts)} and {columns:,} columns. {cause}"
        )


def _bytes_needed(rows: int, columns: int, random: Sequence[_Random], members: int) -> int:
    """A low estimate: arrays by row and by level for each parameter, and the results of every member."""
    parameters = columns + sum(size * (size + 1) // 2 for factor in random for size in factor.blocks)
    by_level = sum(factor.levels * sum(factor.blocks) ** 2 for factor in random)
    modes = sum(factor.levels * sum(factor.blocks) for factor in random)
    return 8 * (5 * (rows + by_level) * parameters + members * (parameters**2 + modes))


@cache
def memory() -> float:
    """The machine's bytes, or a container's if fewer; infinite where the system does not say."""
    sizes = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(ValueError, OSError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes)
