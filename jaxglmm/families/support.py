"""The outcomes that a family allows."""

import math
from numbers import Real
from typing import NamedTuple

from ..numerics.transforms import Values


class Support(NamedTuple):
    """The whole numbers from `lower` to `upper` if `discrete`, and otherwise the open interval."""

    lower: float
    upper: float
    discrete: bool = False

    def contains(self, y: Values) -> Values:
        if not self.discrete:
            return (y > self.lower) & (y < self.upper)
        inside = y >= self.lower if self.upper == math.inf else (y >= self.lower) & (y <= self.upper)
        return inside & (y == y.round()) if y.dtype.kind == "f" else inside

    @property
    def rule(self) -> str:
        """Completes a sentence about the response."""
        if self == COUNTS:
            return "must hold counts, whole numbers that are not negative,"
        if self == POSITIVE:
            return "must be positive"
        if self.discrete:
            return f"must hold whole numbers from {self.lower:g} to {self.upper:g}"
        return f"must lie strictly between {self.lower:g} and {self.upper:g}"


REAL = Support(-math.inf, math.inf)
POSITIVE = Support(0.0, math.inf)
COUNTS = Support(0.0, math.inf, discrete=True)

SupportLike = Support | str | range | tuple[float | None, float | None]

NAMED = {
    "real": REAL,
    "positive": POSITIVE,
    "unit": Support(0.0, 1.0),
    "counts": COUNTS,
    "positive_counts": Support(1.0, math.inf, discrete=True),
    "binary": Support(0.0, 1.0, discrete=True),
}


def as_support(given: SupportLike) -> Support:
    if isinstance(given, Support):
        return given
    if isinstance(given, str) and given in NAMED:
        return NAMED[given]
    if isinstance(given, range) and given.step == 1 and len(given) > 1:
        return Support(float(given[0]), float(given[-1]), discrete=True)
    if isinstance(given, tuple | list) and len(given) == 2:
        lower = -math.inf if given[0] is None else given[0]
        upper = math.inf if given[1] is None else given[1]
        if isinstance(lower, Real) and isinstance(upper, Real) and lower < upper:
            return Support(float(lower), float(upper))
    raise ValueError(
        f"support must be one of {', '.join(map(repr, NAMED))}, an open interval (lower, upper) or a "
        f"range of whole numbers, not {given!r}."
    )
