"""The result of `glm`, `glmm`, `fit_glm` and `fit_glmm`."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..design import Frame
from . import limits, messages, prediction, residuals, simulation, summary, tidy, wald
from .checks import Names
from .degrees import of_contrasts
from .estimates import Estimates, Group
from .inference import checks, contrasts, intervals, marginal, ratio, sandwich, targets, terms, variation
from .inputs import Inputs, check_inputs, take_link
from .problem import Options, Problem, Solution
from .report import Report, Reported
from .solve import solve
from .storage import NO_ROWS, Saveable


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimates, Reported, Saveable):
    """One fit or a batch, with its training rows. `fits[i]` is one member, and `fits[mask]` several.

    Without the rows, `problem` is None and `known` holds what was computed from them (see
    `storage.facts`). `robust` leaves its own entries there.
    """

    problem: Problem | None = None
    frame: Frame | None = None
    known: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        problem: Problem,
        columns: tuple[str, ...],
        groups: tuple[Group, ...] = (),
        frame: Frame | None = None,
        executor: Executor | None = None,
        solution: Solution | None = None,
    ) -> "Fit":
        """Solve the problem, unless its `solution` is known, without warning."""
        if solution is None:
            if frame is None:
                limits.check_arrays(problem.inputs)
            else:
                limits.check_design(frame.spec, problem.inputs.n, problem.inputs.size)
            solution = solve(problem, executor)
        return cls(
            likelihood=problem.inputs.likelihood,
            options=problem.options,
            solution=solution,
            rows_used=problem.inputs.nobs,
            columns=columns,
            groups=groups,
            covariances=problem.layout.covariances if problem.layout else None,
            batched=problem.inputs.batched,
            spec=frame.spec if frame else None,
            problem=problem,
            frame=frame,
        )

    @classmethod
    def of_frame(cls, problem: Problem, frame: Frame, solution: Solution | None = None) -> "Fit":
        """`of`, with a table's names."""
        groups = tuple(Group(g.name, g.levels, g.effects) for g in frame.random)
        return cls.of(problem, frame.spec.columns, groups, frame, solution=solution)

    def solved(self, problem: Problem, executor: Executor | None = None) -> "Fit":
        """The fit of another problem that has these columns, groups and rows, without warning."""
        return Fit.of(problem, self.columns, self.groups, self.frame, executor)

    @property
    def training(self) -> Problem:
        if self.problem is None:
            raise ValueError(NO_ROWS)
        return self.problem

    @property
    def index(self) -> pd.Index | None:
        """The training rows' labels."""
        return self.frame.index if self.frame else None

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return self.known.get("n_dropped", self.frame.n_dropped if self.frame else 0)

    @property
    def has_offset(self) -> bool:
        return self.problem.inputs.offset is not None if self.problem else self.known.get("has_offset", False)

    @property
    def has_trials(self) -> bool:
        """Whether the responses were counts out of trials."""
        return self.problem.inputs.trials is not None if self.problem else self.known.get("has_trials", False)

    @property
    def has_intercept(self) -> bool:
        if self.spec is not None:
            return self.spec.has_intercept
        if self.problem is None:
            return self.known.get("has_intercept", True)
        return bool(self.problem.inputs.intercepts.any())

    @property
    def integrated(self) -> tuple[str, ...]:
        """The factors that quadrature covers where it is used, the biggest first."""
        if self.problem is None or (layout := self.problem.layout) is None:
            return self.known.get("integrated", ())
        return tuple(self.groups[f].name for f in layout.order[: layout.depth])

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.batched:
            raise TypeError("This is one fit, not a batch.")
        return len(self.rows_used)

    def __getitem__(self, which: Any) -> "Fit":
        return self.take(np.arange(len(self))[which])

    def take(self, chosen: Any) -> "Fit":
        """One member by its position, or a batch by an array of them. One fit is its own member 0."""
        members, batched = np.atleast_1d(chosen), np.ndim(chosen) > 0
        if not len(members):
            raise ValueError("That selects no member of the batch.")
        return replace(
            self,
            likelihood=take_link(self.likelihood, members),
            solution=self.solution.take(members),
            rows_used=self.rows_used[members],
            covariances=self.covariances.take(members) if self.covariances else None,
            batched=batched,
            problem=self.problem.take(members).changed(batched=batched) if self.problem else None,
            known={k: v[members] if isinstance(v, np.ndarray) else v for k, v in self.known.items()},
        )

    def members(self) -> list["Fit"]:
        """Each member as one fit."""
        return [self.take(member) for member in range(len(self))] if self.batched else [self]

    def __repr__(self) -> str:
        return str(self.summary() if self.batched else summary.brief(self))

    def summary(self) -> Report:
        """Prints as text, and shows as HTML in a notebook."""
        return summary.of_batch(self) if self.batched else summary.of_fit(self)

    # Tests and intervals.

    @cached_property
    def degrees(self) -> np.ndarray:
        """`df` as an array (B, p)."""
        return self.known["df"] if "df" in self.known else of_contrasts(self, np.eye(len(self.columns))[None])

    @property
    def df(self) -> Any:
        """Each coefficient's degrees of freedom; infinite for a z test."""
        return self.shown(self.degrees, self.columns)

    @property
    def statistic(self) -> Any:
        return self.shown(wald.statistic(self.raw.coef, self.raw.se), self.columns)

    @property
    def pvalues(self) -> Any:
        ratios = wald.statistic(self.raw.coef, self.raw.se)
        return self.shown(wald.p_values(ratios, self.degrees), self.columns)

    def with_test(self, test: str) -> "Fit":
        """The same fit with "z" or small-sample "t" tests and intervals, or the default, "auto"."""
        known = {name: value for name, value in self.known.items() if name != "df"}
        return replace(self, options=self.options._replace(test=test).checked(), known=known)

    to_frame = tidy.to_frame

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The coefficients, standard deviations, correlations, link parameters and any dispersion."""
        return tuple(target.name for target in targets.of(self))

    @property
    def parameters(self) -> Any:
        """The estimates of `parameter_names`."""
        return self.shown(targets.estimates(self), self.parameter_names)

    confint = intervals.confint
    odds_ratios = intervals.odds_ratios
    contrast = contrasts.contrast
    robust = sandwich.robust
    drop1 = terms.drop1
    test_variance = ratio.test_variance
    test_dispersion = checks.test_dispersion
    marginal_effects = marginal.marginal_effects
    icc = variation.icc
    r2 = variation.r2

    # Rows.

    predict = prediction.predict
    confusion = prediction.confusion
    roc = prediction.roc
    auc = prediction.auc
    quantile_residuals = checks.quantile_residuals

    @property
    def fitted(self) -> Any:
        """The training rows' means, given the conditional modes."""
        return self.predict()

    def residuals(self, type: str = "deviance") -> Any:
        """The "deviance", "pearson", "response" or "working" residuals, given the conditional modes."""
        return self.shown(residuals.of_type(self, type), self.index)

    @property
    def deviance(self) -> Any:
        """The residual deviance, as in R; in a mixed model, given the conditional modes."""
        return self.shown(self.known["deviance"] if "deviance" in self.known else residuals.deviance(self))

    @cached_property
    def null_deviance(self) -> Any:
        """The deviance of the GLM with only the intercept and the offset."""
        known = self.known.get("null_deviance")
        return self.shown(residuals.null_deviance(self) if known is None else known)

    @property
    def ranef_sd(self) -> dict[str, Any]:
        """The conditional standard deviations of `ranef`, given the estimates."""
        return self.by_level(prediction.mode_sds(self))

    # New responses.

    simulate = simulation.simulate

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
        problem = Problem.of(
            self.inputs_with(y, weights, offset), Options.of(self.options._asdict() | options)
        )
        return messages.warn(self.solved(problem, executor))

    def inputs_with(self, y: Any = None, weights: Any = None, offset: Any = None) -> Inputs:
        """The training inputs with some replaced, checked as a user's are."""
        old = self.training.inputs

        def kept(new: Any, array: np.ndarray | None) -> Any:
            return new if new is not None or array is None else array if len(array) > 1 else array[0]

        arrays = kept(None, old.X), kept(y, old.y), kept(weights, old.weights), kept(offset, old.offset)
        return check_inputs(
            old.likelihood, *arrays, kept(None, old.trials), old.factors, Names(rows=self.index)
        )
