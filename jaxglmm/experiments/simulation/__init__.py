"""Simulation studies: data drawn under a grid of scenarios, fitted by several models, and summarised."""

from .power import Power
from .result import Study, read_study
from .study import power_curve, simulation_study

__all__ = ["Power", "Study", "power_curve", "read_study", "simulation_study"]
