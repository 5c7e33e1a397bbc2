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
    from .design import read_table as read_table
    from .links import Link as Link
    from .links import Parameter as Parameter
    from .models import metrics as metrics
    from .models.comparison import compare as compare
    from .models.comparison import grid as grid
    from .models.fit import Fit as Fit
    from .models.folds import draw_folds as draw_folds
    from .models.folds import draw_splits as draw_splits
    from .models.inference.ratio import anova as anova
    from .models.lasso import LassoFit as LassoFit
    from .models.lasso import fit_lasso as fit_lasso
    from .models.lasso import lasso as lasso
    from .models.link_check import check_link as check_link
    from .models.link_goodness import goodness_of_link as goodness_of_link
    from .models.link_learning import learn_link as learn_link
    from .models.messages import FitWarning as FitWarning
    from .models.regression import fit_glm as fit_glm
    from .models.regression import fit_glmm as fit_glmm
    from .models.regression import glm as glm
    from .models.regression import glmm as glmm
    from .models.stepwise import fit_stepwise as fit_stepwise
    from .models.stepwise import stepwise as stepwise
    from .models.storage import load as load
    from .runtime.cache import enable_cache as enable_cache
    from .runtime.executors import on_executor as on_executor
    from .studies.many import fit_many as fit_many
    from .studies.preparation import pool_readers as pool_readers
    from .studies.preparation import quantile_bins as quantile_bins
    from .studies.refits import bootstrap as bootstrap
    from .studies.resplit import resplit as resplit
    from .studies.scan import scan_link as scan_link
    from .studies.screening import risk_factors as risk_factors
    from .studies.screening import screen as screen
    from .studies.simulation import power_curve as power_curve
    from .studies.simulation import read_study as read_study
    from .studies.simulation import simulation_study as simulation_study

_MODULES = {
    "core": "core",
    "links": "links",
    "metrics": "models.metrics",
    "plots": "plots",
}
_HOMES = {
    "design": ("read_table",),
    "links": ("Link", "Parameter"),
    "models.comparison": ("compare", "grid"),
    "models.fit": ("Fit",),
    "models.inference.ratio": ("anova",),
    "models.folds": ("draw_folds", "draw_splits"),
    "models.lasso": ("LassoFit", "fit_lasso", "lasso"),
    "models.link_check": ("check_link",),
    "models.link_goodness": ("goodness_of_link",),
    "models.link_learning": ("learn_link",),
    "models.messages": ("FitWarning",),
    "models.regression": ("fit_glm", "fit_glmm", "glm", "glmm"),
    "models.stepwise": ("fit_stepwise", "stepwise"),
    "models.storage": ("load",),
    "runtime.cache": ("enable_cache",),
    "runtime.executors": ("on_executor",),
    "studies.many": ("fit_many",),
    "studies.preparation": ("pool_readers", "quantile_bins"),
    "studies.refits": ("bootstrap",),
    "studies.resplit": ("resplit",),
    "studies.scan": ("scan_link",),
    "studies.screening": ("risk_factors", "screen"),
    "studies.simulation": ("power_curve", "read_study", "simulation_study"),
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
