"""Batched, jit-compiled generalised linear and mixed models on JAX.

Names load on first use, so that importing the package is instant and changes no JAX setting.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .collector import collector_paused
from .lazy import submodule
from .version import __version__ as __version__

if TYPE_CHECKING:
    from . import core as core
    from . import links as links
    from . import plots as plots
    from .design.tables.files import read_table as read_table
    from .experiments.bootstrap import bootstrap as bootstrap
    from .experiments.family_check import check_family as check_family
    from .experiments.link_tools.check import check_link as check_link
    from .experiments.link_tools.goodness import goodness_of_link as goodness_of_link
    from .experiments.link_tools.learning import learn_link as learn_link
    from .experiments.many.interface import fit_many as fit_many
    from .experiments.preparation import pool_readers as pool_readers
    from .experiments.preparation import quantile_bins as quantile_bins
    from .experiments.resplit.interface import resplit as resplit
    from .experiments.scan.interface import scan_link as scan_link
    from .experiments.simulation import power_curve as power_curve
    from .experiments.simulation import read_study as read_study
    from .experiments.simulation import simulation_study as simulation_study
    from .families import Family as Family
    from .inference import metrics as metrics
    from .links import Link as Link
    from .links import Parameter as Parameter
    from .loading import load as load
    from .model.messages import FitWarning as FitWarning
    from .results.comparison import anova as anova
    from .results.comparison import compare as compare
    from .results.comparison import grid as grid
    from .results.fit import Fit as Fit
    from .results.fit import Model as Model
    from .results.regression import fit_glm as fit_glm
    from .results.regression import fit_glmm as fit_glmm
    from .results.regression import glm as glm
    from .results.regression import glmm as glmm
    from .runtime.cache import enable_cache as enable_cache
    from .runtime.executors import on_executor as on_executor
    from .selection.folds import draw_folds as draw_folds
    from .selection.folds import draw_splits as draw_splits
    from .selection.lasso import LassoFit as LassoFit
    from .selection.lasso import fit_lasso as fit_lasso
    from .selection.lasso import lasso as lasso
    from .selection.screening import risk_factors as risk_factors
    from .selection.screening import screen as screen
    from .selection.stepwise.interface import fit_stepwise as fit_stepwise
    from .selection.stepwise.interface import stepwise as stepwise

_MODULES = {
    "core": "core",
    "links": "links",
    "metrics": "inference.metrics",
    "plots": "plots",
}
_HOMES = {
    "experiments.bootstrap": ("bootstrap",),
    "experiments.link_tools.check": ("check_link",),
    "experiments.link_tools.goodness": ("goodness_of_link",),
    "experiments.link_tools.learning": ("learn_link",),
    "experiments.many.interface": ("fit_many",),
    "experiments.preparation": ("pool_readers", "quantile_bins"),
    "experiments.resplit.interface": ("resplit",),
    "experiments.scan.interface": ("scan_link",),
    "experiments.simulation": ("power_curve", "read_study", "simulation_study"),
    "loading": ("load",),
    "design.tables.files": ("read_table",),
    "links": ("Link", "Parameter"),
    "model.messages": ("FitWarning",),
    "results.comparison": ("anova", "compare", "grid"),
    "results.fit": ("Fit", "Model"),
    "families": ("Family",),
    "experiments.family_check": ("check_family",),
    "results.regression": ("fit_glm", "fit_glmm", "glm", "glmm"),
    "runtime.cache": ("enable_cache",),
    "runtime.executors": ("on_executor",),
    "selection.folds": ("draw_folds", "draw_splits"),
    "selection.lasso": ("LassoFit", "fit_lasso", "lasso"),
    "selection.screening": ("risk_factors", "screen"),
    "selection.stepwise.interface": ("fit_stepwise", "stepwise"),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

__all__ = [*_MODULES, *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{_MODULES[name]}", __name__)
    if name in _HOME_OF:
        with collector_paused():
            globals()[name] = getattr(import_module(f".{_HOME_OF[name]}", __name__), name)
        return globals()[name]
    return submodule(__name__, name)


def __dir__() -> list[str]:
    return sorted(__all__)
