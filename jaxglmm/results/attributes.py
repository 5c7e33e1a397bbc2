"""The properties of a `Fit`: its numbers on the scale and under the names that users know."""

from dataclasses import dataclass
from operator import attrgetter

import jax
import numpy as np
import pandas as pd

from ..inference import degrees, dispersion, prediction, residuals, targets, wald
from ..inference.estimates import Estimates, Presented
from ..model.description import Description
from ..model.params import Params, to_params
from . import tidy


class ByFactor(np.ndarray):
    """An array whose last axis runs over all factors' effects. A factor's name selects its own."""

    spans: dict[str, slice]

    def __getitem__(self, key: Presented) -> Presented:
        return np.asarray(self)[(..., self.spans[key]) if isinstance(key, str) else key]

    def __array_wrap__(self, array: np.ndarray, context: object = None, scalar: bool = False) -> Presented:
        return np.asarray(array)[()]

    def __reduce__(self) -> str | tuple[object, ...]:
        return np.asarray(self).__reduce__()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _attribute(name: str, owner: type = Estimates) -> Presented:
    """A property of the estimates or of their model, with its docstring."""
    path = f"_estimates.{name}" if owner is Estimates else f"_estimates.model.{name}"
    return property(attrgetter(path), doc=getattr(owner, name).__doc__)


@dataclass(frozen=True, eq=False, repr=False)
class FitAttributes:
    """The properties of `Fit`, which adds the methods."""

    _estimates: Estimates

    # What was fitted, and how that went.

    family = _attribute("family")
    link = _attribute("link")
    formula = _attribute("formula")
    columns = _attribute("columns")
    groups = _attribute("groups")
    nobs = _attribute("nobs")
    n_dropped = _attribute("n_dropped", Description)
    status = _attribute("status")
    method = _attribute("method")
    curvature = _attribute("curvature")

    @property
    def laplace_error(self) -> Presented:
        """The accurate log-likelihood minus Laplace's, at Laplace's optimum. NaN where not measured."""
        return self._estimates.present(self._estimates.solution.error)

    @property
    def laplace_move(self) -> Presented:
        """The largest distance from a Laplace estimate to the accurate one, in standard errors."""
        return self._estimates.present(self._estimates.solution.move)

    @property
    def optima(self) -> pd.DataFrame:
        """The distinct optima that the starts found, best first, with how many starts led to each."""
        return tidy.optima(self._estimates)

    # The coefficients and their tests.

    def _by_coefficient(self, values: np.ndarray) -> Presented:
        return self._estimates.present(values, self.columns)

    @property
    def coef(self) -> Presented:
        """The coefficients: NaN where a column is aliased, and infinite where separation makes it diverge."""
        return self._by_coefficient(self._estimates.raw.coef)

    @property
    def se(self) -> Presented:
        """The coefficients' standard errors."""
        return self._by_coefficient(self._estimates.raw.se)

    @property
    def cov(self) -> Presented:
        """The coefficients' covariance matrix; NaN beside one that is not finite."""
        raw = self._estimates.raw
        finite = np.isfinite(raw.coef)
        known = np.where(
            finite[:, :, None] & finite[:, None], raw.solution.covariance[:, : raw.p, : raw.p], np.nan
        )
        return self._estimates.present(known, self.columns, self.columns)

    @property
    def aliased(self) -> Presented:
        """Whether each column is a combination of earlier ones, and so has no estimate."""
        return self._by_coefficient(self._estimates.solution.aliased)

    @property
    def diverging(self) -> Presented:
        """Whether separation sends each coefficient to infinity."""
        return self._by_coefficient(self._estimates.solution.direction != 0)

    @property
    def df(self) -> Presented:
        """Each coefficient's degrees of freedom; infinite for a z test."""
        return self._by_coefficient(degrees.of_coefficients(self._estimates).df)

    @property
    def test_se(self) -> Presented:
        """The standard errors behind tests and intervals: `se`, unless few groups call for a correction."""
        return self._by_coefficient(degrees.tested_se(self._estimates))

    @property
    def statistic(self) -> Presented:
        """Each coefficient over its `test_se`."""
        return self._by_coefficient(degrees.statistics(self._estimates))

    @property
    def pvalues(self) -> Presented:
        """Two-sided, from `statistic` and `df`."""
        df = degrees.of_coefficients(self._estimates).df
        return self._by_coefficient(wald.p_values(degrees.statistics(self._estimates), df))

    # The link's and the family's parameters.

    link_params = _attribute("link_params")
    link_se = _attribute("link_se")

    @property
    def family_params(self) -> dict[str, Presented]:
        """The family's estimated parameters, by name."""
        return {name: self._estimates.present(value) for name, value in self._estimates.raw.of_family.items()}

    @property
    def family_se(self) -> dict[str, Presented]:
        """The family parameters' standard errors, by the delta method; NaN at a bound."""
        fit = self._estimates
        extras = enumerate(fit.likelihood.family.extras, fit.likelihood.of_family.start)
        return {extra.name: fit.present(fit.extra_se[:, k]) for k, extra in extras}

    @property
    def dispersion(self) -> Presented:
        """The Gaussian variance, one over the Gamma shape, or one over the negative binomial's theta."""
        return self._estimates.present(self._estimates.raw.dispersion)

    @property
    def theta(self) -> Presented:
        """The negative binomial's theta, as in MASS: the variance is mean + mean^2 / theta."""
        if "theta" not in self.family_params:
            raise AttributeError("Only a negative binomial fit has a theta.")
        return self.family_params["theta"]

    # Random effects.

    def _by_effect(self, values: list[np.ndarray]) -> dict[str, Presented]:
        """From each factor's array (B, effects) or (B, effects, effects)."""
        pairs = zip(self.groups, values, strict=True)
        return {g.name: self._estimates.present(own, g.effects, g.effects) for g, own in pairs}

    def _by_level(self, values: list[np.ndarray]) -> dict[str, Presented]:
        """From each factor's array (B, levels, effects)."""
        pairs = zip(self.groups, values, strict=True)
        return {
            g.name: self._estimates.present(v, pd.Index(g.levels, name=g.name), g.effects) for g, v in pairs
        }

    @property
    def re_sd(self) -> Presented:
        """The effects' standard deviations: Series by factor name, or an array that also takes the names."""
        fit = self._estimates
        if fit.labelled or not fit.groups:
            return self._by_effect(fit.raw.sds)
        joined = fit.present(np.concatenate(fit.raw.sds, -1)).view(ByFactor)
        ends = np.cumsum([0] + [len(group.effects) for group in fit.groups])
        joined.spans = {group.name: slice(ends[f], ends[f + 1]) for f, group in enumerate(fit.groups)}
        return joined

    @property
    def re_cov(self) -> dict[str, Presented]:
        """The effects' covariance matrix, by factor name."""
        return self._by_effect([root @ root.mT for root in self._estimates.raw.roots])

    @property
    def re_corr(self) -> dict[str, Presented]:
        """The effects' correlation matrix, by factor name; NaN beside a variance of zero."""
        return self._by_effect(self._estimates.raw.correlations)

    @property
    def ranef(self) -> dict[str, Presented]:
        """Each factor's conditional modes, (levels, effects)."""
        return self._by_level(self._estimates.raw.modes)

    @property
    def ranef_sd(self) -> dict[str, Presented]:
        """The conditional standard deviations of `ranef`, given the estimates."""
        return self._by_level(prediction.mode_sds(self._estimates))

    # All the parameters.

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The coefficients, standard deviations, correlations, and the link's and family's parameters."""
        return targets.names(self._estimates.model)

    @property
    def parameters(self) -> Presented:
        """The estimates of `parameter_names`."""
        return self._estimates.present(targets.estimates(self._estimates), self.parameter_names)

    @property
    def params(self) -> Params:
        """The estimates as a dict of unconstrained arrays, as `Model.estimate` gives them.

        An aliased coefficient is 0, and a separated fit has only the finite part of its limit. A Gaussian or
        Gamma GLM's dispersion is the one behind its `loglik`, and not Pearson's.
        """
        fit = self._estimates
        x = fit.solution.x.copy()
        if dispersion.is_separate(fit):
            x[:, fit.raw.layout.scale] = dispersion.behind_loglik(fit)
        triangles = [np.linalg.qr(root.mT, mode="r").mT for root in fit.raw.roots]
        sizes = tuple(tuple(np.bincount(blocks).tolist()) for blocks in fit.raw.blocks)
        found = to_params(fit.raw.layout, fit.groups, sizes, triangles, x)
        return found if fit.batched else jax.tree.map(lambda part: part[0], found)

    # How well it fits.

    loglik = _attribute("loglik")
    n_parameters = _attribute("n_parameters")
    df_resid = _attribute("df_resid")
    aic = _attribute("aic")
    aicc = _attribute("aicc")
    bic = _attribute("bic")
    caic = _attribute("caic")

    @property
    def fitted(self) -> Presented:
        """The training rows' means, given the conditional modes."""
        return prediction.predict(self._estimates)

    @property
    def deviance(self) -> Presented:
        """The residual deviance, as in R; in a mixed model, given the conditional modes."""
        return self._estimates.present(residuals.deviance(self._estimates))

    @property
    def null_deviance(self) -> Presented:
        """The deviance of the GLM with only the intercept and the offset."""
        return self._estimates.present(residuals.null_deviance(self._estimates))
