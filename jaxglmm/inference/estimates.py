"""A fit's parameters and criteria, on the scale and under the names that users know."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..design import Spec
from ..families import Likelihood
from ..model.parameters import Parameters
from ..model.problem import Options, Solution
from ..model.structure import Covariances
from ..numerics.status import Status

FACTS = ("status", "method", "nobs", "n_parameters", "loglik", "aic", "aicc", "bic", "caic")
STATUS_NAMES = np.array([status.name for status in Status], object)


@lru_cache(256)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _as_index(labels: Any) -> Any:
    """Reading names into an Index costs more than the Series around it. A view can be renamed safely."""
    return _index_of(labels).view() if isinstance(labels, tuple) else labels


class Group(NamedTuple):
    """A grouping factor's labels."""

    name: str
    levels: Any
    effects: tuple[str, ...]


class ByFactor(np.ndarray):
    """An array whose last axis runs over all factors' effects. A factor's name selects its own."""

    spans: dict[str, slice]

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[(..., self.spans[key]) if isinstance(key, str) else key]

    def __array_wrap__(self, array: np.ndarray, context: Any = None, scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """One fit or a batch. A batch gives NumPy arrays, batch first; one fit of a formula gives pandas."""

    likelihood: Likelihood
    options: Options
    solution: Solution
    rows_used: np.ndarray
    columns: tuple[str, ...]
    groups: tuple[Group, ...]
    covariances: Covariances | None
    batched: bool
    spec: Spec | None

    @cached_property
    def raw(self) -> Parameters:
        """The estimates as plain arrays, batch first even for one fit."""
        return Parameters(self.solution, self.likelihood, self.covariances)

    @property
    def labelled(self) -> bool:
        return self.spec is not None and not self.batched

    def present(self, values: np.ndarray, index: Any = None, columns: Any = None, copy: bool = True) -> Any:
        """An array with a batch axis as this fit presents it: whole, without that axis, or labelled.

        It is a `copy`, so that a caller who writes to it does not change the fit.
        """
        if copy:
            values = values.copy()
        if self.batched:
            return values
        if values.ndim == 1:
            return values.tolist()[0]
        if not self.labelled or index is None:
            return values[0]
        index, columns = _as_index(index), _as_index(columns)
        return pd.Series(values[0], index) if values.ndim == 2 else pd.DataFrame(values[0], index, columns)

    def indexed(self, table: pd.DataFrame, labels: Any, name: Any) -> pd.DataFrame:
        """Label a table that has these rows for each member in turn. A batch's index starts with `member`."""
        index = (labels if isinstance(labels, pd.Index) else pd.Index(labels)).set_names(name)
        if not self.batched:
            return table.set_axis(index)
        member, row = np.divmod(np.arange(len(table)), max(len(index), 1))
        levels = [index.get_level_values(k)[row] for k in range(index.nlevels)]
        return table.set_axis(pd.MultiIndex.from_arrays([member, *levels], names=["member", *index.names]))

    def stacked(self, tables: dict[Any, pd.DataFrame], name: str) -> pd.DataFrame:
        """One table from several that have a row for each member."""
        joined = pd.concat(tables.values()).sort_index(kind="stable")
        return self.indexed(joined, pd.Index(list(tables), tupleize_cols=False), name)

    @property
    def family(self) -> str:
        return self.likelihood.family.name

    @property
    def link(self) -> str:
        return self.likelihood.link.name

    @property
    def formula(self) -> str | None:
        return self.spec.formula if self.spec else None

    @property
    def status(self) -> Any:
        return self.present(STATUS_NAMES[self.solution.status])

    @property
    def nobs(self) -> Any:
        """The rows that count: complete, with a weight and a trial."""
        return self.present(self.rows_used)

    @property
    def method(self) -> Any:
        """What the estimates come from: "irls", "firth", "laplace", "quadrature", "ml" or "reml"."""
        names = ("laplace", "quadrature")
        if not self.groups:
            names = ("firth" if self.options.firth else "irls",) * 2
        elif self.likelihood.quadratic:
            names = ("reml" if self.options.reml else "ml",) * 2
        return self.present(np.array(names, object)[(self.solution.nodes > 1).astype(int)])

    @property
    def curvature(self) -> Any:
        """Which curvature the Laplace approximation used."""
        return self.present(np.array(["observed", "expected"], object)[self.solution.expected.astype(int)])

    @property
    def laplace_error(self) -> Any:
        """The accurate log-likelihood minus Laplace's, at Laplace's optimum. NaN where not measured."""
        return self.present(self.solution.error)

    @property
    def laplace_move(self) -> Any:
        """The largest distance from a Laplace estimate to the accurate one, in standard errors."""
        return self.present(self.solution.move)

    @property
    def coef(self) -> Any:
        """NaN where a column is aliased, and infinite where separation makes it diverge."""
        return self.present(self.raw.coef, self.columns)

    @property
    def se(self) -> Any:
        return self.present(self.raw.se, self.columns)

    @property
    def cov(self) -> Any:
        p, finite = len(self.columns), np.isfinite(self.raw.coef)
        known = np.where(finite[:, :, None] & finite[:, None], self.solution.covariance[:, :p, :p], np.nan)
        return self.present(known, self.columns, self.columns)

    @property
    def aliased(self) -> Any:
        return self.present(self.solution.aliased, self.columns)

    @property
    def diverging(self) -> Any:
        return self.present(self.solution.direction != 0, self.columns)

    @property
    def link_params(self) -> dict[str, Any]:
        """The estimated link parameters."""
        return {p.name: self.present(self.raw.extra[:, k]) for k, p in enumerate(self.likelihood.link.free)}

    @property
    def link_se(self) -> dict[str, Any]:
        """Their standard errors; NaN at a bound."""
        variance = self.raw.variances[:, self.raw.first_extra :]
        se = np.sqrt(np.where(variance > 0, variance, np.nan))
        return {p.name: self.present(se[:, k]) for k, p in enumerate(self.likelihood.link.free)}

    @property
    def dispersion(self) -> Any:
        """The Gaussian variance, one over the Gamma shape, or one over the negative binomial's theta."""
        return self.present(self.raw.dispersion)

    @property
    def theta(self) -> Any:
        """The negative binomial's theta, as in MASS: the variance is mean + mean^2 / theta."""
        if self.family != "negative_binomial":
            raise AttributeError("Only a negative binomial fit has a theta.")
        with np.errstate(divide="ignore"):
            return self.present(1 / self.raw.extra[:, -1])

    # Random effects.

    def _by_group(self, matrices: list[np.ndarray]) -> dict[str, Any]:
        return {
            g.name: self.present(m, g.effects, g.effects) for g, m in zip(self.groups, matrices, strict=True)
        }

    @property
    def re_sd(self) -> Any:
        """The effects' standard deviations: Series by factor name, or an array that also takes the names."""
        sds = self.raw.sds
        if self.labelled or not sds:
            return self._by_group(sds)
        joined = self.present(np.concatenate(sds, -1)).view(ByFactor)
        ends = np.cumsum([sd.shape[1] for sd in sds])
        joined.spans = {
            g.name: slice(end - len(g.effects), end) for g, end in zip(self.groups, ends, strict=True)
        }
        return joined

    @property
    def re_cov(self) -> dict[str, Any]:
        return self._by_group([root @ root.swapaxes(1, 2) for root in self.raw.roots])

    @property
    def re_corr(self) -> dict[str, Any]:
        """NaN beside a variance of zero."""
        return self._by_group(self.raw.correlations)

    def by_level(self, values: list[np.ndarray]) -> dict[str, Any]:
        """Each factor's array (B, levels, effects) as this fit presents it."""
        pairs = zip(self.groups, values, strict=True)
        return {g.name: self.present(v, pd.Index(g.levels, name=g.name), g.effects) for g, v in pairs}

    @property
    def ranef(self) -> dict[str, Any]:
        """Each factor's conditional modes, (levels, effects)."""
        return self.by_level(self.raw.modes)

    # Criteria.

    @property
    def loglik(self) -> Any:
        """With all its constants. Under REML it is the restricted log-likelihood."""
        return self.present(self.raw.loglik)

    @property
    def n_parameters(self) -> Any:
        """Estimable coefficients, variances and correlations, link parameters and any dispersion."""
        return self.present(self.raw.count)

    @property
    def df_resid(self) -> Any:
        """As in R, a GLM's dispersion costs no degree of freedom."""
        free = not self.groups and self.likelihood.family.dispersion is not None
        return self.present(self.rows_used - self.raw.count + free)

    def _criterion(self, cost: Any) -> Any:
        return self.present(cost * self.raw.count - 2 * self.raw.loglik)

    @property
    def aic(self) -> Any:
        return self._criterion(2)

    @property
    def aicc(self) -> Any:
        spare = self.rows_used - self.raw.count - 1
        return self._criterion(np.where(spare > 0, 2 * self.rows_used / np.maximum(spare, 1), np.inf))

    @property
    def bic(self) -> Any:
        return self._criterion(np.log(np.maximum(self.rows_used, 1)))

    @property
    def caic(self) -> Any:
        """The consistent AIC, which costs log N + 1 a parameter."""
        return self._criterion(np.log(np.maximum(self.rows_used, 1)) + 1)

    def criteria(self) -> pd.DataFrame:
        """A row for each member."""
        return pd.DataFrame({name: np.atleast_1d(getattr(self, name)) for name in FACTS})

    @property
    def optima(self) -> pd.DataFrame:
        """The distinct optima that the starts found, best first, with how many starts led to each."""
        found = self.solution.optima
        if not found.shape[1]:
            found = np.column_stack([self.raw.loglik, self.raw.beta])[:, None]
        member, start = np.nonzero(~np.isnan(found[..., 0]))
        order = np.lexsort((-found[member, start, 0], member))
        member, values = member[order], found[member, start][order]
        first = np.flatnonzero(
            (np.diff(values[:, 0], prepend=np.inf) < -1e-5) | (np.diff(member, prepend=-1) > 0)
        )
        member, values, starts = member[first], values[first], np.diff(first, append=len(member))
        aic = 2 * self.raw.count[member] - 2 * values[:, 0]
        head = {"member": member} if self.batched else {}
        table = pd.DataFrame(head | {"loglik": values[:, 0], "aic": aic, "starts": starts})
        coef = np.where(self.solution.aliased[member], np.nan, values[:, 1:])
        return pd.concat([table, pd.DataFrame(coef, columns=self.columns)], axis=1)
