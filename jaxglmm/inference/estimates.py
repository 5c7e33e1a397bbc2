"""A fit's parameters and criteria, on the scale and under the names that users know."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, wraps
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import pandas as pd

from ..core.small_sample import Adjustment
from ..design import Spec
from ..families import Likelihood
from ..fitting import estimability
from ..fitting.solve import solve
from ..model import limits
from ..model.description import Description, Group
from ..model.options import Options
from ..model.parameters import Parameters
from ..model.problem import Problem
from ..model.solution import Solution
from ..numerics.status import Status

T = TypeVar("T")
Presented = Any  # a number, an array or a pandas object, by whether the fit is a batch and has a formula

FACTS = ("status", "method", "nobs", "n_parameters", "loglik", "aic", "aicc", "bic", "caic")
STATUS_NAMES = np.array([status.name for status in Status], object)


@lru_cache(256)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _as_index(labels: Any) -> Presented:
    """Reading names into an Index costs more than the Series around it. A view can be renamed safely."""
    return _index_of(labels).view() if isinstance(labels, tuple) else labels


class Computed(NamedTuple):
    """What was worked out from the rows earlier: before they were left behind, or for a whole batch."""

    few_groups: np.ndarray | None = None  # for each member
    adjustment: Adjustment | None = None
    df: np.ndarray | None = None  # each coefficient's, which is all that a format 1 file has
    deviance: np.ndarray | None = None
    null_deviance: np.ndarray | None = None
    overdispersion: float | None = None
    estimability: np.ndarray | None = None
    mode_sds: list[np.ndarray] | None = None


class Robust(NamedTuple):
    """Marks a solution whose covariance is a sandwich."""

    description: str
    model_covariance: np.ndarray
    clusters: np.ndarray | None = None  # how many each member has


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
    """A model and its solution, with the quantities that `Fit` shows."""

    model: Description
    solution: Solution
    computed: Computed = Computed()  # noqa: RUF009
    robust: Robust | None = None

    @classmethod
    def of(cls, model: Description, executor: Executor | None = None) -> "Estimates":
        """Fit the model, without warning."""
        problem = model.problem or model.training
        if model.spec is None:
            limits.check_arrays(problem.inputs)
        else:
            limits.check_design(model.spec, problem.inputs.n, problem.inputs.size)
        return cls(model, solve(problem, executor))

    def refitted(self, problem: Problem, executor: Executor | None = None) -> "Estimates":
        """The fit of another problem that has these columns, groups and rows."""
        return Estimates.of(self.model.with_problem(problem), executor)

    def with_model(self, **changes: Any) -> "Estimates":
        """The same solution, with some fields of the model replaced."""
        return replace(self, model=replace(self.model, **changes))

    def with_test(self, test: str) -> "Estimates":
        return self.with_model(options=self.options._replace(test=test).checked())

    def take(self, chosen: int | np.ndarray) -> "Estimates":
        """One member by its position, or a batch by an array of them. One fit is its own member 0."""
        model = self.model.take(chosen)
        members = np.atleast_1d(chosen)
        computed = self.computed._replace(adjustment=vars(self).get("adjustment") or self.computed.adjustment)
        parts = self.solution, computed, self.robust
        return Estimates(model, *jax.tree.map(lambda part: part[members] if np.ndim(part) else part, parts))

    def members(self) -> list["Estimates"]:
        """Each member as one fit."""
        return [self.take(member) for member in range(self.size)] if self.batched else [self]

    # The parts of the model that nearly every function reads.

    @property
    def likelihood(self) -> Likelihood:
        return self.model.likelihood

    @property
    def options(self) -> Options:
        return self.model.options

    @property
    def columns(self) -> tuple[str, ...]:
        return self.model.columns

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.model.groups

    @property
    def spec(self) -> Spec | None:
        return self.model.spec

    @property
    def batched(self) -> bool:
        return self.model.batched

    @property
    def size(self) -> int:
        return self.model.size

    @property
    def training(self) -> Problem:
        return self.model.training

    # What the rows leave undetermined.

    @property
    def knows_estimability(self) -> bool:
        return self.model.problem is not None or self.computed.estimability is not None

    @cached_property
    def estimability(self) -> np.ndarray:
        """What each member's rows leave undetermined, as `estimability.of_members` gives it."""
        if self.computed.estimability is not None:
            return self.computed.estimability
        return estimability.of_members(self.training.inputs, self.solution.aliased, self.solution.direction)

    def limits(self, combinations: np.ndarray, aliasing: bool = True) -> np.ndarray:
        """(B, k) for combinations (B or 1, k, p): 0 if estimable, an infinity if that is the limit, or NaN.

        Without `aliasing`, the aliased coefficients are held at zero.
        """
        if self.knows_estimability:
            return estimability.limits(self.estimability, combinations, aliasing)
        in_doubt = ((combinations != 0) & ~np.isfinite(self.raw.coef)[:, None]).any(-1)
        return np.where(in_doubt, np.nan, 0.0)

    # Presenting arrays.

    @cached_property
    def raw(self) -> Parameters:
        """The estimates as plain arrays, batch first even for one fit."""
        return Parameters(self.solution, self.likelihood, self.model.covariances)

    @property
    def labelled(self) -> bool:
        return self.spec is not None and not self.batched

    def present(
        self, values: np.ndarray, index: Any = None, columns: Any = None, copy: bool = True
    ) -> Presented:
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
    def status(self) -> Presented:
        return self.present(STATUS_NAMES[self.solution.status])

    @property
    def nobs(self) -> Presented:
        """The rows that count: complete, with a weight and a trial."""
        return self.present(self.model.rows_used)

    @property
    def method(self) -> Presented:
        """What the estimates come from: "irls", "firth", "laplace", "quadrature", "ml" or "reml"."""
        names = ("laplace", "quadrature")
        if not self.groups:
            names = ("firth" if self.options.firth else "irls",) * 2
        elif self.likelihood.quadratic:
            names = ("reml" if self.options.reml else "ml",) * 2
        return self.present(np.array(names, object)[(self.solution.nodes > 1).astype(int)])

    @property
    def curvature(self) -> Presented:
        """Which curvature the Laplace approximation used."""
        return self.present(np.array(["observed", "expected"], object)[self.solution.expected.astype(int)])

    @property
    def laplace_error(self) -> Presented:
        """The accurate log-likelihood minus Laplace's, at Laplace's optimum. NaN where not measured."""
        return self.present(self.solution.error)

    @property
    def laplace_move(self) -> Presented:
        """The largest distance from a Laplace estimate to the accurate one, in standard errors."""
        return self.present(self.solution.move)

    @property
    def coef(self) -> Presented:
        """NaN where a column is aliased, and infinite where separation makes it diverge."""
        return self.present(self.raw.coef, self.columns)

    @property
    def se(self) -> Presented:
        return self.present(self.raw.se, self.columns)

    @property
    def cov(self) -> Presented:
        p, finite = len(self.columns), np.isfinite(self.raw.coef)
        known = np.where(finite[:, :, None] & finite[:, None], self.solution.covariance[:, :p, :p], np.nan)
        return self.present(known, self.columns, self.columns)

    @property
    def aliased(self) -> Presented:
        return self.present(self.solution.aliased, self.columns)

    @property
    def diverging(self) -> Presented:
        return self.present(self.solution.direction != 0, self.columns)

    def _by_link_parameter(self, values: np.ndarray) -> dict[str, Presented]:
        """From an array (B, extras)."""
        link = self.likelihood.link
        found = link.at(values).arguments
        free = [parameter.name for parameter in link.parameters if parameter.name not in link.values]
        return {name: jax.tree.map(self.present, found[name]) for name in free}

    @property
    def link_params(self) -> dict[str, Presented]:
        """The estimated link parameters, by name."""
        return self._by_link_parameter(self.raw.extra)

    @property
    def link_se(self) -> dict[str, Presented]:
        """The link parameters' standard errors; NaN at a bound."""
        return self._by_link_parameter(self.raw.extra_se)

    @property
    def family_params(self) -> dict[str, Presented]:
        """The family's estimated parameters, by name."""
        return {name: self.present(value) for name, value in self.raw.of_family.items()}

    @property
    def family_se(self) -> dict[str, Presented]:
        """The family parameters' standard errors, by the delta method; NaN at a bound."""
        found = {}
        for k, extra in enumerate(self.likelihood.family.extras, self.likelihood.of_family.start):
            found[extra.name] = self.present(
                extra.transform.slope(self.raw.extra[:, k]) * self.raw.extra_se[:, k]
            )
        return found

    @property
    def dispersion(self) -> Presented:
        """The Gaussian variance, one over the Gamma shape, or one over the negative binomial's theta."""
        return self.present(self.raw.dispersion)

    @property
    def theta(self) -> Presented:
        """The negative binomial's theta, as in MASS: the variance is mean + mean^2 / theta."""
        if "theta" not in self.raw.of_family:
            raise AttributeError("Only a negative binomial fit has a theta.")
        return self.family_params["theta"]

    # Random effects.

    def _by_group(self, matrices: list[np.ndarray]) -> dict[str, Presented]:
        return {
            g.name: self.present(m, g.effects, g.effects) for g, m in zip(self.groups, matrices, strict=True)
        }

    @property
    def re_sd(self) -> Presented:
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
    def re_cov(self) -> dict[str, Presented]:
        return self._by_group([root @ root.swapaxes(1, 2) for root in self.raw.roots])

    @property
    def re_corr(self) -> dict[str, Presented]:
        """NaN beside a variance of zero."""
        return self._by_group(self.raw.correlations)

    def by_level(self, values: list[np.ndarray]) -> dict[str, Presented]:
        """Each factor's array (B, levels, effects) as this fit presents it."""
        pairs = zip(self.groups, values, strict=True)
        return {g.name: self.present(v, pd.Index(g.levels, name=g.name), g.effects) for g, v in pairs}

    @property
    def ranef(self) -> dict[str, Presented]:
        """Each factor's conditional modes, (levels, effects)."""
        return self.by_level(self.raw.modes)

    # Criteria.

    @property
    def loglik(self) -> Presented:
        """With all its constants. Under REML it is the restricted log-likelihood."""
        return self.present(self.raw.loglik)

    @property
    def n_parameters(self) -> Presented:
        """Estimable coefficients, variances and correlations, link parameters and any dispersion."""
        return self.present(self.raw.count)

    @property
    def df_resid(self) -> Presented:
        """As in R, a GLM's dispersion costs no degree of freedom."""
        free = not self.groups and self.likelihood.family.exponential
        return self.present(self.model.rows_used - self.raw.count + free * len(self.likelihood.family.extras))

    def _criterion(self, cost: Any) -> Presented:
        return self.present(cost * self.raw.count - 2 * self.raw.loglik)

    @property
    def aic(self) -> Presented:
        return self._criterion(2)

    @property
    def aicc(self) -> Presented:
        spare = self.model.rows_used - self.raw.count - 1
        return self._criterion(np.where(spare > 0, 2 * self.model.rows_used / np.maximum(spare, 1), np.inf))

    @property
    def bic(self) -> Presented:
        return self._criterion(np.log(np.maximum(self.model.rows_used, 1)))

    @property
    def caic(self) -> Presented:
        """The consistent AIC, which costs log N + 1 a parameter."""
        return self._criterion(np.log(np.maximum(self.model.rows_used, 1)) + 1)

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


def remembered(function: Callable[[Estimates], T]) -> Callable[[Estimates], T]:
    """Like `cached_property`, for a function of some estimates."""

    @wraps(function)
    def cached(fit: Estimates) -> T:
        if function.__name__ not in vars(fit):
            vars(fit)[function.__name__] = function(fit)
        return vars(fit)[function.__name__]

    return cached
