"""From rows and parameters to the linear predictor."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .new_rows import Rows
from .problem import fixed_part, random_part

FAR = 1e9  # stands for infinity along a separating direction, and keeps the order within such rows


class Coefficients(Protocol):
    """Arrays with the batch axis first."""

    @property
    def beta(self) -> np.ndarray: ...

    @property
    def direction(self) -> np.ndarray: ...

    @property
    def modes(self) -> Sequence[np.ndarray]: ...


def margins(values: Coefficients, at: Rows) -> np.ndarray:
    """How fast (B, n) separation sends each row's eta to infinity; 0 where it stays finite."""
    direction = values.direction
    if not direction.any():
        return np.broadcast_to(0.0, (len(direction), at.X.shape[1]))
    margin = fixed_part(at.X, direction)
    size = fixed_part(np.abs(at.X), np.abs(direction))
    return np.where(np.abs(margin) > np.maximum(1e-8 * size, 1e-200), margin, 0.0)


def linear(values: Coefficients, at: Rows, random: str = "modes") -> np.ndarray:
    """eta (B, n), in which a separated row lies `FAR` away."""
    eta = fixed_part(at.X, values.beta, at.offset)
    if random == "modes" and at.factors:
        eta = eta + random_part(at.factors, values.modes)
    return eta + FAR * margins(values, at) if values.direction.any() else eta
