"""How a fit ended."""

from enum import IntEnum


class Status(IntEnum):
    """Where several apply, the largest wins."""

    converged = 0
    singular = 1
    boundary = 2
    approximation_failed = 3
    not_converged = 4
    separation = 5
