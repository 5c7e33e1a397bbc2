"""How a quantity follows the uncertain values of a learnt link."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..families import Likelihood

_STEP = 0.01  # in the standard errors of the link's values


def link_slopes(
    likelihood: Likelihood, quantity: Callable[[Likelihood], np.ndarray], value: np.ndarray
) -> np.ndarray:
    """The slopes (..., k) of `quantity`, which is `value` here, along the k rows of `link.uncertainty`."""
    link, slopes = likelihood.link, []
    for direction in link.uncertainty:
        steps = zip(link.parameters, _STEP * direction, strict=True)
        nearby = link.fix(**{parameter.name: link.values[parameter.name] + step for parameter, step in steps})
        slopes.append((quantity(replace(likelihood, link=nearby)) - value) / _STEP)
    return np.stack(slopes, -1)
