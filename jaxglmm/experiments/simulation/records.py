"""What is kept of each replicate's fits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...numerics.status import Status

FIELDS = ("estimate", "se", "lower", "upper", "p_value")
STATUSES = (*(status.name for status in Status), "invalid")
INVALID = len(Status)  # the model refused the replicate's data
FAILURES = (Status.not_converged, Status.approximation_failed, INVALID)


class Records(NamedTuple):
    """One model's results, under one test."""

    terms: tuple[str, ...]
    status: np.ndarray  # (B,)
    values: np.ndarray  # (fields, terms, B)

    @classmethod
    def empty(cls, terms: Sequence[str], size: int) -> "Records":
        return cls(
            tuple(terms), np.full(size, INVALID, np.int8), np.full((len(FIELDS), len(terms), size), np.nan)
        )

    def of_term(self, term: str) -> np.ndarray:
        if term in self.terms:
            return self.values[:, self.terms.index(term)]
        return np.full((len(FIELDS), len(self.status)), np.nan)


def all_terms(blocks: Sequence[Records]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(term for block in blocks for term in block.terms))


def joined(blocks: Sequence[Records]) -> Records:
    """A term that some replicates lack is NaN there."""
    if len(blocks) == 1:
        return blocks[0]
    terms, start = all_terms(blocks), 0
    whole = Records.empty(terms, sum(len(block.status) for block in blocks))
    for block in blocks:
        at = slice(start, start := start + len(block.status))
        whole.status[at], whole.values[:, [terms.index(term) for term in block.terms], at] = block[1:]
    return whole


class Chunk(NamedTuple):
    """Consecutive replicates of one scenario."""

    scenario: int
    replicates: range
    blocks: dict[tuple[str, str], Records]  # by model and test
    refusals: dict[str, str]  # by model: why its first invalid replicate was
    digest: str | None = ""  # of the data that a function made for a folder; None in format 1

    def within(self, start: int, stop: int) -> "Chunk":
        first = self.replicates.start
        at = slice(max(start - first, 0), max(stop - first, 0))
        blocks = {key: Records(b.terms, b.status[at], b.values[..., at]) for key, b in self.blocks.items()}
        return self._replace(replicates=self.replicates[at], blocks=blocks)

    def to_frame(self) -> pd.DataFrame:
        """A row for each model, test, term and replicate."""
        keys = [(*key, term) for key, block in self.blocks.items() for term in block.terms]
        blocks, size = self.blocks.values(), len(self.replicates)
        table = {
            "scenario": np.full(size * len(keys), self.scenario, np.int32),
            "replicate": np.tile(np.arange(self.replicates.start, self.replicates.stop), len(keys)),
        }
        for name, labels in zip(("model", "test", "term"), zip(*keys, strict=True), strict=True):
            codes, levels = pd.factorize(pd.Index(labels))
            table[name] = pd.Categorical.from_codes(np.repeat(codes, size), levels)
        status = np.concatenate([np.tile(block.status, len(block.terms)) for block in blocks])
        table["status"] = pd.Categorical.from_codes(status, pd.Index(STATUSES))
        values = np.concatenate([block.values for block in blocks], 1).reshape(len(FIELDS), -1)
        return pd.DataFrame(table | dict(zip(FIELDS, values, strict=True)), copy=False)

    @classmethod
    def from_frame(cls, table: pd.DataFrame, refusals: dict[str, str], digest: str | None) -> "Chunk":
        replicates, blocks = range(int(table["replicate"].min()), int(table["replicate"].max()) + 1), {}
        size = len(replicates)
        values = table[list(FIELDS)].to_numpy().T.reshape(len(FIELDS), -1, size)
        status = table["status"].cat.set_categories(STATUSES).cat.codes.to_numpy().reshape(-1, size)
        heads = table.iloc[::size].reset_index(drop=True)
        for key, rows in heads.groupby(["model", "test"], sort=False, observed=True):
            blocks[key] = Records(tuple(rows["term"]), status[rows.index[0]].copy(), values[:, rows.index])
        return cls(int(table["scenario"].iloc[0]), replicates, blocks, refusals, digest)


def in_order(chunks: Sequence[Chunk], total: int) -> list[Chunk]:
    """Sorted, with each of the first `total` replicates at most once, however the chunks overlap."""
    kept: list[Chunk] = []
    for chunk in sorted(chunks, key=lambda c: (c.scenario, c.replicates.start, -len(c.replicates))):
        covered = kept[-1].replicates.stop if kept and kept[-1].scenario == chunk.scenario else 0
        if (rest := chunk.within(covered, total)).replicates:
            kept.append(rest)
    return kept
