"""A model without estimates. Fitting, simulation, prediction and studies all start from this record."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.parameters import ParameterLayout
from ..design import Frame, Spec
from ..families import Likelihood
from .inputs import Inputs, replaced_inputs, take_link
from .options import Options
from .ownership import is_binary
from .problem import Problem
from .structure import Covariances

NO_ROWS = "This needs the training rows, and the fit was saved without them: save it with rows=True."


class Group(NamedTuple):
    """A grouping factor's labels."""

    name: str
    levels: pd.Index
    effects: tuple[str, ...]


class RowFacts(NamedTuple):
    """What a model remembers of rows that it no longer holds. `Description` says what each means."""

    n_dropped: int = 0
    has_offset: bool = False
    has_trials: bool = False
    has_weights: bool = False
    has_intercept: bool = True
    integrated: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """One model or a batch: its likelihood, labels, options and rows.

    Without the rows, `problem` and `frame` are None, and `facts` answers for them.
    """

    likelihood: Likelihood
    options: Options
    columns: tuple[str, ...]
    groups: tuple[Group, ...]
    covariances: Covariances | None
    rows_used: np.ndarray  # for each member
    batched: bool
    spec: Spec | None = None
    problem: Problem | None = None
    frame: Frame | None = None
    facts: RowFacts = RowFacts()  # noqa: RUF009

    @classmethod
    def of(
        cls,
        problem: Problem,
        columns: tuple[str, ...],
        groups: tuple[Group, ...] = (),
        frame: Frame | None = None,
    ) -> "Description":
        return cls(
            likelihood=problem.inputs.likelihood,
            options=problem.options,
            columns=columns,
            groups=groups,
            covariances=problem.layout.covariances if problem.layout else None,
            rows_used=problem.inputs.nobs,
            batched=problem.inputs.batched,
            spec=frame.spec if frame else None,
            problem=problem,
            frame=frame,
        )

    @classmethod
    def of_frame(cls, problem: Problem, frame: Frame) -> "Description":
        """`of`, with a table's names."""
        groups = tuple(Group(group.name, group.levels, group.effects) for group in frame.random)
        return cls.of(problem, frame.spec.columns, groups, frame)

    def with_problem(self, problem: Problem) -> "Description":
        """Another problem that has these columns, groups and rows."""
        return Description.of(problem, self.columns, self.groups, self.frame)

    def take(self, chosen: int | np.ndarray) -> "Description":
        """One member by its position, or a batch by an array of them. One model is its own member 0."""
        members = np.atleast_1d(chosen)
        if not len(members):
            raise ValueError("That selects no member of the batch.")
        batched = np.ndim(chosen) > 0
        return replace(
            self,
            likelihood=take_link(self.likelihood, members),
            rows_used=self.rows_used[members],
            covariances=self.covariances.take(members) if self.covariances else None,
            batched=batched,
            problem=self.problem.take(members).changed(batched=batched) if self.problem else None,
        )

    @property
    def size(self) -> int:
        """The number of members."""
        return len(self.rows_used)

    @property
    def layout(self) -> ParameterLayout:
        blocks = self.covariances.blocks if self.covariances else ()
        return ParameterLayout(self.likelihood, len(self.columns), blocks)

    @property
    def training(self) -> Problem:
        """The problem, for whatever needs the rows."""
        if self.problem is None:
            raise ValueError(NO_ROWS)
        self.problem.inputs.require_unchanged()
        return self.problem

    def inputs_with(self, y: object = None, weights: object = None, offset: object = None) -> Inputs:
        """The training inputs with some replaced, checked as a user's are."""
        return replaced_inputs(self.training.inputs, self.frame, y, weights, offset)

    @property
    def index(self) -> pd.Index | None:
        """The training rows' labels."""
        return self.frame.index if self.frame else None

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return self.frame.n_dropped if self.frame else self.facts.n_dropped

    @property
    def has_offset(self) -> bool:
        return self.problem.inputs.offset is not None if self.problem else self.facts.has_offset

    @property
    def has_trials(self) -> bool:
        """Whether the responses were counts out of trials."""
        return self.problem.inputs.trials is not None if self.problem else self.facts.has_trials

    @cached_property
    def has_weights(self) -> bool:
        """Whether any row has a weight other than 0 or 1."""
        return not is_binary(self.training.inputs.weights) if self.problem else self.facts.has_weights

    @property
    def has_intercept(self) -> bool:
        if self.spec is not None:
            return self.spec.has_intercept
        return bool(self.training.inputs.intercepts.any()) if self.problem else self.facts.has_intercept

    @property
    def integrated(self) -> tuple[str, ...]:
        """The factors that quadrature covers where it is used, the biggest first."""
        if self.problem is None or (layout := self.problem.layout) is None:
            return self.facts.integrated
        return tuple(self.groups[f].name for f in layout.order[: layout.depth])

    @property
    def weights_are_precisions(self) -> bool:
        """A Gamma GLM's standard errors take them so, though its likelihood counts them as rows."""
        family = self.likelihood.family
        return not family.frequency_weights or (family.has_scale and not self.groups)

    @property
    def weights_count_rows(self) -> bool:
        """Whether some row stands for several observations, or for a share of one."""
        return not self.weights_are_precisions and self.has_weights

    def require_known_link(self, what: str) -> None:
        if self.likelihood.link.uncertainty is not None:
            raise ValueError(
                f"{what} would take the learnt link as known. The fit's own standard errors and Wald "
                "intervals allow for its uncertainty."
            )
