"""Grouping factors and their random-effect columns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .factors import CodedColumn, distinct_values
from .formula import GroupingTerms
from .matrix import Coding, MatrixLayout, lay_out


class GroupingSpec(NamedTuple):
    """A grouping factor without its rows. `blocks` are the sizes of the runs of correlated effects."""

    name: str
    levels: tuple[str, ...]
    effects: tuple[str, ...]
    blocks: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Grouping:
    """Every bar term on one factor. `codes` index `levels`, with -1 for a group new at prediction."""

    name: str
    levels: tuple[str, ...]
    effects: tuple[str, ...]
    blocks: tuple[int, ...]
    codes: np.ndarray
    Z: np.ndarray


def bar_layouts(group: GroupingTerms, codings: Mapping[str, Coding]) -> list[MatrixLayout]:
    """The columns of each of a factor's bar terms."""
    return [lay_out(terms.products, terms.intercept, codings) for terms, _ in group.bars]


def describe(group: GroupingTerms, levels: tuple[str, ...], layouts: Sequence[MatrixLayout]) -> GroupingSpec:
    """A factor's effects and blocks, from the layouts of its bar terms."""
    effects: dict[str, None] = {}
    blocks: list[int] = []
    for layout, (_, correlated) in zip(layouts, group.bars, strict=True):
        for effect in layout.columns:
            if effect in effects:
                raise ValueError(
                    f"The random effect {effect} appears twice for {group.name}. "
                    f"A term without an intercept is written (0 + x | {group.name})."
                )
            effects[effect] = None
        blocks += [len(layout.columns)] if correlated else [1] * len(layout.columns)
    return GroupingSpec(group.name, levels, tuple(effects), tuple(blocks))


def interact(factors: Sequence[CodedColumn]) -> CodedColumn:
    """The combinations that occur, the first factor varying slowest."""
    if len(factors) == 1:
        return factors[0]
    codes = factors[0].codes
    labels = _unambiguous(factors[0].levels)
    for factor in factors[1:]:
        inner = _unambiguous(factor.levels)
        codes, pairs = distinct_values(codes.astype(np.int64) * len(inner) + factor.codes)
        labels = [f"{labels[pair // len(inner)]}:{inner[pair % len(inner)]}" for pair in pairs.tolist()]
    return CodedColumn(codes, tuple(labels))


def _unambiguous(levels: Sequence[str]) -> list[str]:
    """Quote the labels that could make two combinations read alike."""
    return [json.dumps(text, ensure_ascii=False) if ":" in text or '"' in text else text for text in levels]
