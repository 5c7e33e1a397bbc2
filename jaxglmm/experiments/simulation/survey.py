"""The levels of the factors that differ between replicates, found before any replicate is fitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ...design import SharedCoding
from ...design.levels import factors_in
from ..many.coding import with_levels
from .samples import Sample, tables_of
from .sources import FixedTable, TableSource

FIRST = 8  # replicates drawn at the start, to check the models and to recognise the study later
_MOST = 256  # replicates searched for rare levels
_MOST_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class LevelSurvey:
    """Draws its replicates once for all the models, and only if one of them needs that."""

    source: TableSource

    @cached_property
    def _first(self) -> list[Sample]:
        return self.source.draw(range(FIRST))

    @cached_property
    def _tables(self) -> list[pd.DataFrame]:
        rows = max(len(self._first[0].shared), 1)
        return tables_of(self.source.draw(range(np.clip(_MOST_ROWS // rows, FIRST, _MOST))))

    def completed(self, coding: SharedCoding, formula: str) -> SharedCoding:
        """With the levels of the formula's further factors."""
        if isinstance(self.source, FixedTable):
            return coding
        sample, *others = self._first
        factors = [
            node
            for node in factors_in(formula, sample.first)
            if node.text not in coding.levels and (others or sample.varies(node.names()))
        ]
        return with_levels(coding, formula, factors, self._tables, whole=True) if factors else coding
