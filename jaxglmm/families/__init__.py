"""Response distributions, as pure functions of the linear predictor."""

from .binomial import Binomial
from .continuous import SCALE, Gamma, Gaussian
from .counts import NegativeBinomial, Poisson
from .family import Extra, Family, Response
from .likelihood import Likelihood

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Binomial(), Poisson(), Gaussian(), Gamma(), NegativeBinomial())
}

__all__ = ["FAMILIES", "SCALE", "Extra", "Family", "Likelihood", "Response", "resolve"]


def resolve(family: str | Family) -> Family:
    """The family of that name, or a user's with its functions frozen as they compute now."""
    if isinstance(family, Family):
        return family.frozen()
    if not isinstance(family, str) or family.lower() not in FAMILIES:
        raise ValueError(f"Unknown family {family!r}: choose from {', '.join(FAMILIES)}, or pass a Family.")
    return FAMILIES[family.lower()]
