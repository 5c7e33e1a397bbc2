"""A model with its solution: the record that every function of inference takes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, wraps
from typing import Any, NamedTuple, TypeAlias, TypeVar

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
from ..model.inputs import Inputs
from ..model.options import Options
from ..model.parameters import Parameters
from ..model.problem import Problem
from ..model.solution import Solution
from ..numerics.status import Status

T = TypeVar("T")
Presented = Any  # a number, an array or a pandas object, by whether the fit is a batch and has a formula
Labels: TypeAlias = Sequence[Hashable] | pd.Index | None
RowOption = Any  # a keyword argument that is passed on to `rows_of`

FACTS = ("status", "method", "nobs", "n_parameters", "loglik", "aic", "aicc", "bic", "caic")
STATUS_NAMES = np.array([status.name for status in Status], object)


@lru_cache(256)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _as_index(labels: Labels) -> Labels:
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


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """A model and its solution, with the facts and criteria that tables of fits share."""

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

    def refitted_to(self, inputs: Inputs, groups: tuple[Group, ...]) -> "Estimates":
        """The fit of other rows or random effects, with these columns and options."""
        return Estimates.of(Description.of(Problem.of(inputs, self.options), self.columns, groups))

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

    # The parts of the model that nearly every function reads.

    @property
    def likelihood(self) -> Likelihood:
        return self.model.likelihood

    @property
    def options(self) -> Options:
        return self.model.options

    @property
    def columns(self) -> tuple[str, ...]:
        """The coefficients' names."""
        return self.model.columns

    @property
    def groups(self) -> tuple[Group, ...]:
        """Each grouping factor's `name`, `levels` and `effects`. A GLM has none."""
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

    def inestimable(self, combinations: np.ndarray, aliasing: bool = True) -> np.ndarray:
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
        self, values: np.ndarray, index: Labels = None, columns: Labels = None, copy: bool = True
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
        if values.ndim == 2:
            return pd.Series(values[0], _as_index(index))
        return pd.DataFrame(values[0], _as_index(index), _as_index(columns))

    def indexed(self, table: pd.DataFrame, labels: Labels, name: str | list[str]) -> pd.DataFrame:
        """Label a table that has these rows for each member in turn. A batch's index starts with `member`."""
        index = (labels if isinstance(labels, pd.Index) else pd.Index(labels)).set_names(name)
        if not self.batched:
            return table.set_axis(index)
        member, row = np.divmod(np.arange(len(table)), max(len(index), 1))
        levels = [index.get_level_values(k)[row] for k in range(index.nlevels)]
        return table.set_axis(pd.MultiIndex.from_arrays([member, *levels], names=["member", *index.names]))

    def stacked(self, tables: Mapping[T, pd.DataFrame], name: str) -> pd.DataFrame:
        """One table from several that have a row for each member."""
        joined = pd.concat(tables.values()).sort_index(kind="stable")
        return self.indexed(joined, pd.Index(list(tables), tupleize_cols=False), name)

    # What was fitted, and how that went.

    @property
    def family(self) -> str:
        """The family's name."""
        return self.likelihood.family.name

    @property
    def link(self) -> str:
        """The link's name."""
        return self.likelihood.link.name

    @property
    def formula(self) -> str | None:
        """The formula, or None for a fit of arrays."""
        return self.spec.formula if self.spec else None

    @property
    def status(self) -> Presented:
        """How the fit ended: "converged", "singular", "boundary", "separation", or a failure.

        The failures are "not_converged" and "approximation_failed".
        """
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
        """Which curvature the Laplace approximation used: "observed" or "expected"."""
        return self.present(np.array(["observed", "expected"], object)[self.solution.expected.astype(int)])

    @property
    def extra_se(self) -> np.ndarray:
        """The standard errors (B, extras) of the link's and family's parameters, on users' scale."""
        errors = self.raw.extra_se
        for k, extra in enumerate(self.likelihood.extras):
            errors[:, k] *= extra.transform.slope(self.raw.extra[:, k])
        return errors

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

    # Criteria.

    @property
    def loglik(self) -> Presented:
        """The log-likelihood, with all its constants. Under REML it is the restricted one."""
        return self.present(self.raw.loglik)

    @property
    def n_parameters(self) -> Presented:
        """Estimable coefficients, variances and correlations, link parameters and any dispersion."""
        return self.present(self.raw.count)

    @property
    def df_resid(self) -> Presented:
        """The residual degrees of freedom. As in R, a GLM's dispersion costs none."""
        spare = self.model.rows_used - self.raw.count
        if not self.groups and self.likelihood.family.exponential:
            spare += len(self.likelihood.family.extras)
        return self.present(spare)

    def _criterion(self, cost: np.ndarray | int) -> Presented:
        return self.present(cost * self.raw.count - 2 * self.raw.loglik)

    @property
    def aic(self) -> Presented:
        """Akaike's information criterion, which costs 2 a parameter."""
        return self._criterion(2)

    @property
    def aicc(self) -> Presented:
        """The AIC corrected for few rows."""
        spare = self.model.rows_used - self.raw.count - 1
        return self._criterion(np.where(spare > 0, 2 * self.model.rows_used / np.maximum(spare, 1), np.inf))

    @property
    def bic(self) -> Presented:
        """The Bayesian information criterion, which costs log N a parameter."""
        return self._criterion(np.log(np.maximum(self.model.rows_used, 1)))

    @property
    def caic(self) -> Presented:
        """The consistent AIC, which costs log N + 1 a parameter."""
        return self._criterion(np.log(np.maximum(self.model.rows_used, 1)) + 1)

    def criteria(self) -> pd.DataFrame:
        """The status, method, size, log-likelihood and information criteria.

        Returns:
            A row for each member.
        """
        return pd.DataFrame({name: np.atleast_1d(getattr(self, name)) for name in FACTS})


def distinct_optima(optima: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the distinct `Solution.optima`, best first by member: their members, entries and starts."""
    optima = np.take_along_axis(optima, np.argsort(-optima[..., :1], 1, kind="stable"), 1)
    member, start = np.nonzero(~np.isnan(optima[..., 0]))
    found = optima[member, start]
    first = np.flatnonzero((start == 0) | (np.diff(found[:, 0], prepend=np.inf) < -1e-5))
    return member[first], found[first], np.diff(first, append=len(member))


def remembered(function: Callable[[Estimates], T]) -> Callable[[Estimates], T]:
    """Like `cached_property`, for a function of some estimates."""

    @wraps(function)
    def cached(fit: Estimates) -> T:
        if function.__name__ not in vars(fit):
            vars(fit)[function.__name__] = function(fit)
        return vars(fit)[function.__name__]

    return cached
