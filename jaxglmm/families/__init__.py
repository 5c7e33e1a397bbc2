"""Response distributions, as pure functions of the linear predictor."""

from .binomial import Binomial
from .continuous import Gamma, Gaussian
from .counts import NegativeBinomial, Poisson
from .family import Family, Response
from .likelihood import Likelihood

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Binomial(), Poisson(), Gaussian(), Gamma(), NegativeBinomial())
}

__all__ = ["FAMILIES", "Family", "Likelihood", "Response", "resolve"]


def resolve(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family.lower() not in FAMILIES:
        raise ValueError(f"Unknown family {family!r}: choose from {', '.join(FAMILIES)}.")
    return FAMILIES[family.lower()]
