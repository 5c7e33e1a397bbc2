"""The results of `stepwise` and `fit_stepwise`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...fitting.solve import solve
from ...inference.estimates import Estimates, Presented
from ...io.report import Report, Reported
from ...io.storage import Saveable
from ...model import messages
from ...model.description import NO_ROWS, Description, RowFacts
from ...model.inputs import Inputs, row_labels
from ...model.options import Options
from ...model.problem import Problem
from ...model.solution import Solution
from ...results.fit import Fit
from ...results.status import warn
from .moves import narrowed
from .scope import CRITERIA, StepwiseOptions, TermScope
from .search import SearchOutcome, Steps, search
from .stored import SELECTIONS, STEPWISE

_AS_IN_A_FIT = (
    "status", "loglik", "aic", "aicc", "bic", "caic", "criteria", "nobs", "n_parameters", "columns", "se",
    "cov", "diverging", "dispersion", "link_params", "family_params",
)  # fmt: skip
_CAVEAT = "The terms were chosen on these rows, so standard errors and p-values are too small."


def history_of(steps: Steps, scope: TermScope, fits: Estimates) -> pd.DataFrame:
    """A row for the start and for each step."""
    table = {
        "member": steps.member,
        "step": np.arange(len(steps.member)) - np.searchsorted(steps.member, steps.member),
        "action": np.select([steps.term < 0, steps.entered], ["start", "add"], "drop"),
        "term": np.array([*scope.labels, ""], object)[steps.term],
        "n_parameters": steps.rank + len(fits.likelihood.extras),
        scope.criterion: steps.criterion,
    }
    return pd.DataFrame(table).drop(columns=[] if fits.batched else "member")


@dataclass(frozen=True, eq=False, repr=False)
class StepwiseFit(Fit):
    """The model that `stepwise` chose, as an ordinary fit.

    Attributes:
        history: a row for the start and for each step: its action, term, parameters and criterion.
    """

    history: pd.DataFrame
    _schema = STEPWISE

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms that were chosen or kept."""
        spec = self._estimates.spec
        return tuple(term.label for term in spec.terms) if spec else ()

    def summary(self) -> Report:
        """The fit's summary, followed by the search.

        Returns:
            A report that prints as text, and shows as HTML in a notebook.
        """
        report = super().summary()
        heading = f"Stepwise selection by {CRITERIA[self.history.columns[-1]]}"
        return Report(report.title, [*report.sections, (heading, self.history), _CAVEAT])


@dataclass(frozen=True, eq=False, repr=False)
class Selections(Reported, Saveable):
    """The models that `fit_stepwise` chose. Arrays have the batch axis first if any input had one.

    As in a `Fit`, it has `status`, `loglik`, `aic`, `aicc`, `bic`, `caic`, `criteria()`, `nobs`,
    `n_parameters`, `columns`, `se`, `cov`, `diverging`, `dispersion`, `link_params` and `family_params`.
    """

    fits: Estimates  # over all of X's columns, where those left out count as aliased
    inputs: Inputs | None  # None if saved without rows
    scope: TermScope
    search: SearchOutcome
    _schema = SELECTIONS

    @property
    def training(self) -> Inputs:
        """The inputs, for whatever needs the rows."""
        if self.inputs is None:
            raise ValueError(NO_ROWS)
        self.inputs.require_unchanged()
        return self.inputs

    def __getattr__(self, name: str) -> Presented:
        if name in _AS_IN_A_FIT:
            return getattr(Fit(self.fits), name)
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
        return self.fits.present(np.where(self._active, self.fits.raw.coef, 0.0))

    @property
    def _active(self) -> np.ndarray:
        return self.scope.active(self.search.selected, len(self.fits.columns))

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each search's start and for each of its steps."""
        return history_of(self.search.steps, self.scope, self.fits)

    def predict(self, X: ArrayLike = None, *, type: str = "response", offset: ArrayLike = None) -> np.ndarray:
        """Predict rows under each member's chosen model.

        Args:
            X: new rows with all of the design's columns. By default the training rows, whatever their weight.
            type: "response" for the mean, or "link" for the linear predictor.
            offset: what each row adds to the linear predictor.

        Returns:
            A value for each row, and for each member of a batch.
        """
        if X is None:
            inputs = self.training
            X = inputs.X
            offset = inputs.offset if offset is None else row_labels(inputs, None).match(offset, "offset")
        return Fit(self.fits).predict(X, type=type, offset=offset)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficient table of the columns that each member chose.

        Args:
            level: the intervals' confidence level.

        Returns:
            A row for each member and chosen column.
        """
        return Fit(self.fits).to_frame(level)[self._active.ravel()].reset_index(drop=True)

    def summary(self) -> Report:
        """How often each term was chosen.

        Returns:
            A report that prints as text, and shows as HTML in a notebook.
        """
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
    size, width = solution.x.shape
    extras = width - index.shape[1]
    member = np.arange(size)[:, None]
    places = np.hstack([index, np.tile(p + np.arange(extras), (size, 1))])
    covariance = np.zeros((size, p + extras, p + extras))
    covariance[member[..., None], places[..., None], places[:, None]] = solution.covariance
    widened = {"covariance": covariance, "optima": np.zeros((size, 0, 1 + p))}
    for name, left_out in {"x": 0.0, "direction": 0.0, "aliased": True, "undetermined": False}.items():
        own = getattr(solution, name)
        widened[name] = np.full((size, p + own.shape[1] - index.shape[1]), left_out)
        widened[name][member, places[:, : own.shape[1]]] = own
    return solution._replace(**widened)


def selections_of(
    inputs: Inputs, columns: tuple[str, ...], scope: TermScope, options: StepwiseOptions
) -> Selections:
    """Search on checked inputs, fit the chosen models, and warn of any that did not converge."""
    problem = Problem.of(inputs, Options(n_starts=options.n_starts))
    found = search(problem, scope, options.max_steps, options.prune)
    own, index = narrowed(inputs, scope.active(found.selected, inputs.p))
    solution = _widened(solve(replace(problem, inputs=own)), index, inputs.p)
    facts = RowFacts(has_offset=inputs.offset is not None, has_trials=inputs.trials is not None)
    model = Description(
        inputs.likelihood, problem.options, columns, (), None, inputs.nobs, inputs.batched, facts=facts
    )
    return Selections(warn(Estimates(model, solution)), inputs, scope, found)
