"""What is kept of each replicate's fits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...numerics.status import Status

KEYS = ("model", "test", "term")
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
        """Of `size` replicates that were all invalid."""
        values = np.full((len(FIELDS), len(terms), size), np.nan)
        return cls(tuple(terms), np.full(size, INVALID, np.int8), values)

    def of_term(self, term: str) -> np.ndarray:
        """One term's fields (fields, B), which are NaN if the model lacks it."""
        if term in self.terms:
            return self.values[:, self.terms.index(term)]
        return np.full((len(FIELDS), len(self.status)), np.nan)


def all_terms(parts: Sequence[Records]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(term for part in parts for term in part.terms))


def joined(parts: Sequence[Records]) -> Records:
    """One after another. A term that some replicates lack is NaN there."""
    if len(parts) == 1:
        return parts[0]
    terms = all_terms(parts)
    values = [
        part.values if part.terms == terms else np.stack(list(map(part.of_term, terms)), 1) for part in parts
    ]
    return Records(terms, np.concatenate([part.status for part in parts]), np.concatenate(values, 2))


class Chunk(NamedTuple):
    """Consecutive replicates of one scenario."""

    scenario: int
    replicates: range
    records: dict[tuple[str, str], Records]  # by model and test
    refusals: dict[str, str]  # by model: why its first invalid replicate was
    digest: str | None = ""  # of the data that a function made for a folder; None in format 1

    def within(self, start: int, stop: int) -> "Chunk":
        """Only the replicates from `start` up to `stop`."""
        first = self.replicates.start
        at = slice(max(start - first, 0), max(stop - first, 0))
        records = {key: Records(r.terms, r.status[at], r.values[..., at]) for key, r in self.records.items()}
        return self._replace(replicates=self.replicates[at], records=records)

    def to_frame(self) -> pd.DataFrame:
        """A row for each model, test, term and replicate."""
        keys = [(*key, term) for key, own in self.records.items() for term in own.terms]
        size = len(self.replicates)
        table = {
            "scenario": np.full(size * len(keys), self.scenario, np.int32),
            "replicate": np.tile(np.arange(self.replicates.start, self.replicates.stop), len(keys)),
        }
        for name, labels in zip(KEYS, zip(*keys, strict=True), strict=True):
            codes, levels = pd.factorize(pd.Index(labels))
            table[name] = pd.Categorical.from_codes(np.repeat(codes, size), levels)
        status = np.concatenate([np.tile(own.status, len(own.terms)) for own in self.records.values()])
        table["status"] = pd.Categorical.from_codes(status, pd.Index(STATUSES))
        values = np.concatenate([own.values for own in self.records.values()], 1).reshape(len(FIELDS), -1)
        return pd.DataFrame(table | dict(zip(FIELDS, values, strict=True)), copy=False)

    @classmethod
    def from_frame(cls, table: pd.DataFrame, refusals: dict[str, str], digest: str | None) -> "Chunk":
        """The inverse of `to_frame`."""
        replicates = range(int(table["replicate"].min()), int(table["replicate"].max()) + 1)
        size = len(replicates)
        values = table[list(FIELDS)].to_numpy().T.reshape(len(FIELDS), -1, size)
        status = table["status"].cat.set_categories(STATUSES).cat.codes.to_numpy().reshape(-1, size)
        heads = table.iloc[::size].reset_index(drop=True)
        records = {}
        for key, rows in heads.groupby(["model", "test"], sort=False, observed=True):
            records[key] = Records(tuple(rows["term"]), status[rows.index[0]].copy(), values[:, rows.index])
        return cls(int(table["scenario"].iloc[0]), replicates, records, refusals, digest)


def in_order(chunks: Sequence[Chunk], total: int) -> list[Chunk]:
    """Sorted, with each of the first `total` replicates at most once, however the chunks overlap."""
    kept: list[Chunk] = []
    for chunk in sorted(chunks, key=lambda c: (c.scenario, c.replicates.start, -len(c.replicates))):
        covered = kept[-1].replicates.stop if kept and kept[-1].scenario == chunk.scenario else 0
        rest = chunk.within(covered, total)
        if rest.replicates:
            kept.append(rest)
    return kept
