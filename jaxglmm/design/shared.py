"""A coding that several tables share, so that a column's name means the same in each."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .factors import CodedColumn


@dataclass(frozen=True)
class SharedCoding:
    """What `build` takes as given. It learns the rest from its own table."""

    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by variable, the reference first
    learned: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # by transform
    response_labels: tuple[str, ...] | None = None

    def recoded(self, label: str, factor: CodedColumn) -> CodedColumn:
        """A variable on the shared levels, followed by any others that it has."""
        levels = tuple(dict.fromkeys([*self.levels[label], *factor.used().ordered().levels]))
        return CodedColumn(factor.recode(levels), levels)


UNSHARED = SharedCoding()
