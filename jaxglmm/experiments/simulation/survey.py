"""The levels of the factors that differ between replicates, found before any replicate is fitted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ...design import SharedCoding
from ...design.levels import factors_in
from ..many.coding import with_levels
from ..many.problems import Recipe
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

    def coded(self, recipe: Recipe, coding: SharedCoding) -> Recipe:
        """The recipe with this coding, and with the levels of any further factors that vary."""
        if not isinstance(self.source, FixedTable):
            sample, *others = self._first
            factors = factors_in(recipe.formula, sample.first)
            varying = [node for node in factors if others or sample.varies(node.names())]
            if unknown := [node for node in varying if node.text not in coding.levels]:
                coding = with_levels(coding, recipe.formula, unknown, self._tables, whole=True)
        return replace(recipe, coding=coding)
