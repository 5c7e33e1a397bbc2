"""The result of `glm`, `glmm`, `fit_glm` and `fit_glmm`."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.small_sample import Adjustment
from ..design import Frame
from ..fitting import estimability
from ..fitting.solve import solve
from ..inference import (
    checks,
    degrees,
    intervals,
    marginal,
    prediction,
    ratio,
    residuals,
    sandwich,
    simulation,
    targets,
    terms,
    variation,
    wald,
)
from ..inference.estimates import Estimates, Group
from ..io.report import Report, Reported
from ..io.storage import NO_ROWS, Saveable
from ..model import limits, messages
from ..model.inputs import Inputs, replaced_inputs, take_link
from ..model.ownership import is_binary
from ..model.problem import Problem, Solution
from . import contrasts, summary, tidy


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
        self.problem.inputs.require_unchanged()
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

    @cached_property
    def has_weights(self) -> bool:
        """Whether any row has a weight other than 0 or 1."""
        if self.problem is None:
            return self.known.get("has_weights", False)
        return not is_binary(self.training.inputs.weights)

    @property
    def weights_are_precisions(self) -> bool:
        """A Gamma GLM's standard errors take them so, though its likelihood counts them as rows."""
        family = self.likelihood.family
        return not family.frequency_weights or not (family.discrete or self.groups)

    @property
    def weights_count_rows(self) -> bool:
        """Whether some row stands for several observations, or for a share of one."""
        return not self.weights_are_precisions and self.has_weights

    @property
    def has_intercept(self) -> bool:
        if self.spec is not None:
            return self.spec.has_intercept
        if self.problem is None:
            return self.known.get("has_intercept", True)
        return bool(self.training.inputs.intercepts.any())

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
            known={name: _of_members(value, members) for name, value in self.known.items()},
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
    def few_groups(self) -> bool:
        """Whether a mixed model's default tests are t tests."""
        if self.problem is None:
            return self.known.get("few_groups", False)
        return degrees.has_few_groups(self.training.inputs)

    @cached_property
    def adjustment(self) -> Adjustment | None:
        """What a mixed model's t tests need; None under any other rule."""
        if degrees.rule(self) != "Satterthwaite" or "df" in self.known:
            return None
        return self.known.get("adjustment") or degrees.adjustment_of(self.training, self.solution)

    @cached_property
    def reference(self) -> wald.Reference:
        """Each coefficient's, as arrays (B, p)."""
        return degrees.of_coefficients(self)

    @property
    def degrees(self) -> np.ndarray:
        """`df` as an array (B, p)."""
        return self.reference.df

    @property
    def tested_se(self) -> np.ndarray:
        """`test_se` as an array (B, p)."""
        return self.reference.tested(self.raw.se)

    @property
    def df(self) -> Any:
        """Each coefficient's degrees of freedom; infinite for a z test."""
        return self.present(self.degrees, self.columns)

    @property
    def test_se(self) -> Any:
        """The standard errors behind tests and intervals: `se`, unless few groups call for a correction."""
        return self.present(self.tested_se, self.columns)

    @property
    def statistic(self) -> Any:
        return self.present(wald.statistic(self.raw.coef, self.tested_se), self.columns)

    @property
    def pvalues(self) -> Any:
        ratios = wald.statistic(self.raw.coef, self.tested_se)
        return self.present(wald.p_values(ratios, self.degrees), self.columns)

    def require_known_link(self, what: str) -> None:
        if self.likelihood.link.uncertainty is not None:
            raise ValueError(
                f"{what} would take the learnt link as known. The fit's own standard errors and Wald "
                "intervals allow for its uncertainty."
            )

    def with_test(self, test: str) -> "Fit":
        """The same fit with "z" or small-sample "t" tests and intervals, or the default, "auto"."""
        return replace(self, options=self.options._replace(test=test).checked())

    @property
    def knows_estimability(self) -> bool:
        return self.problem is not None or "estimability" in self.known

    @cached_property
    def estimability(self) -> np.ndarray:
        """What each member's rows leave undetermined, as `estimability.of_members` gives it."""
        if "estimability" in self.known:
            return self.known["estimability"]
        return estimability.of_members(self.training.inputs, self.solution.aliased, self.solution.direction)

    def limits(self, combinations: np.ndarray, aliasing: bool = True) -> np.ndarray:
        """(B, k) for combinations (B or 1, k, p): 0 if estimable, an infinity if that is the limit, or NaN.

        Without `aliasing`, the aliased coefficients are held at zero.
        """
        if self.knows_estimability:
            return estimability.limits(self.estimability, combinations, aliasing)
        in_doubt = ((combinations != 0) & ~np.isfinite(self.raw.coef)[:, None]).any(-1)
        return np.where(in_doubt, np.nan, 0.0)

    to_frame = tidy.to_frame

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The coefficients, standard deviations, correlations, link parameters and any dispersion."""
        return tuple(target.name for target in targets.of(self))

    @property
    def parameters(self) -> Any:
        """The estimates of `parameter_names`."""
        return self.present(targets.estimates(self), self.parameter_names)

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
        return self.present(residuals.of_type(self, type), self.index, copy=False)

    @property
    def deviance(self) -> Any:
        """The residual deviance, as in R; in a mixed model, given the conditional modes."""
        return self.present(self.known["deviance"] if "deviance" in self.known else residuals.deviance(self))

    @cached_property
    def _null_deviance(self) -> np.ndarray:
        known = self.known.get("null_deviance")
        return residuals.null_deviance(self) if known is None else known

    @property
    def null_deviance(self) -> Any:
        """The deviance of the GLM with only the intercept and the offset."""
        return self.present(self._null_deviance)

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

        They cover the rows that were kept or the whole table, and a Series is matched by label. With trials,
        `y` counts successes. Where a weight counts rows that shared an outcome, a new `y` must bring its own
        `weights`.
        """
        if y is not None and weights is None and self.weights_count_rows:
            raise ValueError(
                "The fit's weights count rows that shared an outcome, and a new y need not share them: one "
                "simulated draw counted w times makes the tests far too liberal. To simulate, fit one row "
                "for each observation, or cbind() counts. If y does stand for such rows, pass weights= too."
            )
        changed = self.options.changed(options, glm=not self.groups, mixed=bool(self.groups))
        problem = Problem.of(self.inputs_with(y, weights, offset), changed)
        return messages.warn(self.solved(problem, executor))

    def inputs_with(self, y: Any = None, weights: Any = None, offset: Any = None) -> Inputs:
        """The training inputs with some replaced, checked as a user's are."""
        return replaced_inputs(self.training.inputs, self.frame, y, weights, offset)


def _of_members(known: Any, members: np.ndarray) -> Any:
    if isinstance(known, Adjustment):
        return known.take(members)
    return known[members] if isinstance(known, np.ndarray) else known
