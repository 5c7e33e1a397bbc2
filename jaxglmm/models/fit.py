"""The result of `glm`, `glmm`, `fit_glm` and `fit_glmm`."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..design import Frame
from . import degrees, messages, metrics, prediction, residuals, simulation, summary, wald
from .estimates import Estimates, Group
from .inputs import Names, check_inputs, take_link
from .problem import Options, Problem
from .report import Report
from .solve import solve


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimates):
    """One fit or a batch, with its training rows. `fits[i]` is one member, and `fits[mask]` several."""

    problem: Problem | None = None
    frame: Frame | None = None
    known: dict[str, Any] = field(default_factory=dict)  # results that would otherwise need the rows

    @classmethod
    def of(
        cls,
        problem: Problem,
        columns: tuple[str, ...],
        groups: tuple[Group, ...] = (),
        frame: Frame | None = None,
        executor: Executor | None = None,
    ) -> "Fit":
        """Solve the problem, without warning."""
        inputs, covariances = problem.inputs, problem.layout and problem.layout.covariances
        solution, spec = solve(problem, executor), frame and frame.spec
        estimates = inputs.likelihood, problem.options, solution, inputs.nobs, columns, groups, covariances
        return cls(*estimates, inputs.batched, spec, problem, frame)  # type: ignore[arg-type]

    @property
    def training(self) -> Problem:
        if self.problem is None:
            raise ValueError("This needs the training rows, and the fit was saved without them.")
        return self.problem

    @property
    def index(self) -> pd.Index | None:
        """The training rows' labels."""
        return self.frame and self.frame.index  # type: ignore[return-value]

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return self.known.get("n_dropped", self.frame.n_dropped if self.frame else 0)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.batched:
            raise TypeError("This is one fit, not a batch.")
        return len(self.rows_used)

    def __getitem__(self, which: Any) -> "Fit":
        chosen = np.arange(len(self))[which]
        members = np.atleast_1d(chosen)
        return replace(
            self,
            likelihood=take_link(self.likelihood, members),
            solution=self.solution.take(members),
            rows_used=self.rows_used[members],
            covariances=self.covariances and self.covariances.take(members),
            batched=np.ndim(chosen) > 0,
            problem=self.problem and self.problem.take(members).changed(batched=np.ndim(chosen) > 0),
            known={k: v[members] if isinstance(v, np.ndarray) else v for k, v in self.known.items()},
        )

    def __repr__(self) -> str:
        return str(self.summary()) if self.batched else summary.brief(self)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def summary(self) -> Report:
        """Prints as text, and shows as HTML in a notebook."""
        return summary.of_batch(self) if self.batched else summary.of_fit(self)

    # Tests and intervals.

    @cached_property
    def _df(self) -> np.ndarray:
        return self.known["df"] if "df" in self.known else degrees.of_coefficients(self)

    @property
    def df(self) -> Any:
        """Each coefficient's degrees of freedom; infinite for a z test."""
        return self.shown(self._df, self.columns)

    @property
    def statistic(self) -> Any:
        return self.shown(wald.statistic(self._coef, self._se), self.columns)

    @property
    def pvalues(self) -> Any:
        return self.shown(wald.p_values(wald.statistic(self._coef, self._se), self._df), self.columns)

    def with_test(self, test: str) -> "Fit":
        """The same fit with "z" or small-sample "t" tests and intervals, or the default, "auto"."""
        known = {name: value for name, value in self.known.items() if name != "df"}
        return replace(self, options=self.options._replace(test=test).checked(), known=known)

    def confint(self, level: float = 0.95) -> Any:
        """Wald intervals for the coefficients."""
        return self.shown(
            wald.interval(self._coef, self._se, self._df, level), self.columns, ["lower", "upper"]
        )

    def odds_ratios(self, level: float = 0.95) -> Any:
        """Exponentiated coefficients with their Wald limits. They are odds ratios under the logit only."""
        if (self.family, self.link) != ("binomial", "logit"):
            raise ValueError(
                f"Odds ratios need a binomial fit with the logit link, not {self.family} with {self.link}."
            )
        with np.errstate(over="ignore"):
            ratios = np.exp(np.dstack([self._coef, wald.interval(self._coef, self._se, self._df, level)]))
        return self.shown(ratios, self.columns, ["odds_ratio", "lower", "upper"])

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficient table: a row for each term, and in a batch for each member."""
        size, p = self._coef.shape
        table = wald.table(self._coef, self._se, self._df, level)
        table.insert(0, "term", np.tile(np.array(self.columns, object), size))
        if self.batched:
            table.insert(0, "member", np.repeat(np.arange(size), p))
            table["status"] = np.repeat(self.status, p)
        return table

    # Rows.

    def predict(self, data: Any = None, *, type: str = "response", se: bool = False, **options: Any) -> Any:
        """Predictions for a table (or a matrix X), by default the training rows. See `prediction.predict`."""
        return prediction.predict(self, data, type=type, se=se, **options)

    @property
    def fitted(self) -> Any:
        """The training rows' means, given the conditional modes."""
        return self.predict()

    def residuals(self, type: str = "deviance") -> Any:
        """ "deviance", "pearson", "response" or "working" residuals, given the conditional modes."""
        return self.shown(residuals.of_type(self, type), self.index)

    @property
    def deviance(self) -> Any:
        """The residual deviance, as in R; in a mixed model, given the conditional modes."""
        return self.shown(self.known["deviance"] if "deviance" in self.known else residuals.deviance(self))

    @property
    def null_deviance(self) -> Any:
        """The deviance of the GLM with only the intercept and the offset."""
        return self.shown(
            self.known["null_deviance"] if "null_deviance" in self.known else residuals.null_deviance(self)
        )

    @property
    def ranef_sd(self) -> dict[str, Any]:
        """The conditional standard deviations of `ranef`, given the estimates."""
        pairs = zip(self.groups, prediction.mode_sds(self), strict=True)
        return {g.name: self.shown(sd, pd.Index(g.levels, name=g.name), g.effects) for g, sd in pairs}

    def confusion(self, data: Any = None, cutoff: float = 0.5, **options: Any) -> metrics.Confusion:
        """The confusion matrix and its rates, on the training rows or a table that has the response."""
        y, probability, weights = prediction.scored(self, data, "response", **options)
        return metrics.confusion(y, probability, cutoff, weights)

    def roc(self, data: Any = None, **options: Any) -> metrics.Roc:
        return metrics.roc(*prediction.scored(self, data, "response", **options))

    def auc(self, data: Any = None, **options: Any) -> Any:
        return metrics.auc(*prediction.scored(self, data, "rank", **options))

    # New responses.

    def simulate(self, n: int = 1, seed: int = 0, **options: Any) -> np.ndarray:
        """`n` responses (n, rows) from the fitted model. See `simulation.simulate`."""
        return simulation.simulate(self, n, seed, **options)

    def refit(
        self,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        executor: Executor | None = None,
        **options: Any,
    ) -> "Fit":
        """The same model with other responses, weights or offsets, each (n,) or a batch (B, n), or options.

        They cover the rows that were kept. With trials, `y` counts successes.
        """
        old = self.training.inputs

        def kept(new: Any, array: np.ndarray | None) -> Any:
            return new if new is not None or array is None else array if len(array) > 1 else array[0]

        arrays = kept(None, old.X), kept(y, old.y), kept(weights, old.weights), kept(offset, old.offset)
        inputs = check_inputs(
            old.likelihood, *arrays, kept(None, old.trials), old.factors, Names(rows=self.index)
        )
        problem = Problem.of(inputs, Options(**self.options._asdict() | options))
        return messages.warn(Fit.of(problem, self.columns, self.groups, self.frame, executor))
