"""Elastic-net paths, many at once. Each path is a lane, and lanes lie on every array's last axis."""

from .lanes import Lanes, inspect
from .null import NullFit, fit_null
from .path import Path, Schedule, follow
from .pivoting import Pivoting
from .spectral import Spectral
