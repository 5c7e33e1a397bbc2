"""The results of `stepwise` and `fit_stepwise`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...fitting.solve import solve
from ...inference.estimates import Estimates
from ...io.report import Report, Reported
from ...io.storage import Saveable
from ...model import messages
from ...model.description import NO_ROWS, Description, RowFacts
from ...model.inputs import Inputs, row_labels
from ...model.problem import Problem
from ...model.solution import Solution
from ...results.fit import Fit
from .moves import narrowed
from .search import CRITERIA, SearchOutcome, Steps, TermScope
from .stored import SELECTIONS, STEPWISE

_AS_IN_A_FIT = (
    "status", "loglik", "aic", "aicc", "bic", "caic", "criteria", "nobs", "n_parameters", "columns", "se",
    "cov", "diverging", "dispersion", "link_params",
)  # fmt: skip
_CAVEAT = "The terms were chosen on these rows, so standard errors and p-values are too small."


def history_of(steps: Steps, scope: TermScope, model: Inputs | Estimates, batched: bool) -> pd.DataFrame:
    """A row for the start and for each step."""
    table = {
        "member": steps.member,
        "step": np.arange(len(steps.member)) - np.searchsorted(steps.member, steps.member),
        "action": np.where(steps.term < 0, "start", np.where(steps.entered, "add", "drop")),
        "term": np.array([*scope.labels, ""], object)[steps.term],
        "n_parameters": steps.rank + len(model.likelihood.extras),
        scope.criterion: steps.criterion,
    }
    return pd.DataFrame(table).drop(columns=[] if batched else "member")


@dataclass(frozen=True, eq=False, repr=False)
class StepwiseFit(Fit):
    """The chosen model, with the `history` of its search."""

    history: pd.DataFrame
    _schema = STEPWISE

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms that were chosen or kept."""
        spec = self._estimates.spec
        return tuple(term.label for term in spec.terms) if spec else ()

    def summary(self) -> Report:
        report, heading = super().summary(), f"Stepwise selection by {CRITERIA[self.history.columns[-1]]}"
        return Report(report.title, [*report.sections, (heading, self.history), _CAVEAT])


@dataclass(frozen=True, eq=False, repr=False)
class Selections(Reported, Saveable):
    """Each member's chosen model. Arrays have the batch axis first if any input had one."""

    fits: Estimates  # over all of X's columns, where those left out count as aliased
    inputs: Inputs | None  # None if saved without rows
    scope: TermScope
    search: SearchOutcome
    _schema = SELECTIONS

    @classmethod
    def of(
        cls, problem: Problem, columns: tuple[str, ...], scope: TermScope, search: SearchOutcome
    ) -> "Selections":
        inputs = problem.inputs
        own, index = narrowed(inputs, scope.active(search.selected, inputs.p))
        solution = _widened(solve(replace(problem, inputs=own)), index, inputs.p)
        facts = RowFacts(has_offset=inputs.offset is not None, has_trials=inputs.trials is not None)
        model = Description(
            inputs.likelihood, problem.options, columns, (), None, inputs.nobs, inputs.batched, facts=facts
        )
        return cls(Estimates(model, solution), inputs, scope, search)

    @property
    def training(self) -> Inputs:
        if self.inputs is None:
            raise ValueError(NO_ROWS)
        self.inputs.require_unchanged()
        return self.inputs

    def __getattr__(self, name: str) -> Any:
        if name in _AS_IN_A_FIT:
            return getattr(self.fits, name)
        raise AttributeError(f"Stepwise selections have no attribute {name!r}.")

    def __len__(self) -> int:
        return len(self.search.selected)

    @property
    def terms(self) -> tuple[str, ...]:
        """The names along the last axis of `selected`."""
        return self.scope.labels

    @property
    def selected(self) -> np.ndarray:
        """Whether each term is in the model."""
        return self.fits.present(self.search.selected)

    @property
    def frequency(self) -> pd.Series:
        """The share of members that chose each term."""
        return pd.Series(self.search.selected.mean(0), self.terms, name="frequency")

    @property
    def coef(self) -> np.ndarray:
        """0 for a column left out. As in a `Fit`, NaN where aliased and infinite where separated."""
        return np.where(
            self.fits.present(self.scope.active(self.search.selected, len(self.fits.columns))),
            self.fits.present(self.fits.raw.coef, self.fits.columns),
            0.0,
        )

    @cached_property
    def history(self) -> pd.DataFrame:
        return history_of(self.search.steps, self.scope, self.fits, self.fits.batched)

    def predict(self, X: Any = None, *, type: str = "response", offset: Any = None) -> np.ndarray:
        """The mean or the linear predictor ("link") of new rows, by default of X's, whatever their weight."""
        if X is None:
            inputs = self.training
            X = inputs.X
            offset = inputs.offset if offset is None else row_labels(inputs, None).match(offset, "offset")
        return Fit(self.fits).predict(X, type=type, offset=offset)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficient table of the columns that each member chose."""
        chosen = self.scope.active(self.search.selected, len(self.fits.columns))
        return Fit(self.fits).to_frame(level)[chosen.ravel()].reset_index(drop=True)

    def summary(self) -> Report:
        facts = {
            "Family": f"{self.fits.family}, {self.fits.link} link",
            "Status": messages.counts(np.atleast_1d(self.status)),
            "Mean number of terms": self.search.selected.sum(1).mean(),
        }
        chosen = self.frequency[self.frequency > 0].sort_values(ascending=False, kind="stable")
        title = f"Stepwise selection by {CRITERIA[self.scope.criterion]}: a batch of {len(self)}"
        return Report(title, [facts, ("Share of members that chose each term", chosen.to_frame())])


def _widened(solution: Solution, index: np.ndarray, p: int) -> Solution:
    """A solution on each member's own columns `index`, put back among all p."""
    size, extras = len(index), solution.x.shape[1] - index.shape[1]
    member = np.arange(size)[:, None]
    places = np.hstack([index, np.tile(p + np.arange(extras), (size, 1))])
    x, covariance = np.zeros((size, p + extras)), np.zeros((size, p + extras, p + extras))
    aliased, direction = np.ones((size, p), bool), np.zeros((size, p))
    x[member, places], aliased[member, index], direction[member, index] = (
        solution.x,
        solution.aliased,
        solution.direction,
    )
    covariance[member[..., None], places[..., None], places[:, None]] = solution.covariance
    undetermined = np.zeros((size, p), bool)
    undetermined[member, index] = solution.undetermined
    return solution._replace(
        x=x,
        covariance=covariance,
        aliased=aliased,
        direction=direction,
        undetermined=undetermined,
        optima=np.zeros((size, 0, 1 + p)),
    )
