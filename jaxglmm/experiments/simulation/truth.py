"""A true model, from a formula with its parameters or from a fit, and the responses drawn from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...design import Frame, Spec
from ...design.formula import Formula, read_formula
from ...inference import targets
from ...inference.estimates import Estimates
from ...inference.simulation import truth_of
from ...model.description import Description
from ...model.drawing import Truth, draw, sizes_to_draw
from ...model.inputs import Inputs, factors_of
from ...model.new_rows import rows_of
from ...model.problem import Problem
from ...model.sizes import with_blank_successes
from ..many.problems import Recipe
from .samples import Sample, arrays_of, parsed, written_out
from .sources import TableSource

_WEIGHTED = "Weighted counts cannot be simulated: give each observation a row of its own."


@dataclass(frozen=True, eq=False)
class TrueModel:
    """Adds a response to each table of a design."""

    model: Description  # without rows
    truth: Truth
    design: TableSource
    weights: str | None
    seed: int

    @classmethod
    def of(
        cls,
        source: Estimates | Recipe,
        design: TableSource,
        weights: str | None,
        given: Mapping[str, Any],
        seed: int,
    ) -> "TrueModel":
        if isinstance(source, Recipe):
            table = design.draw(range(2))[0].first
            frame = source.frame(_with_blank_response(table, read_formula(source.formula)))
            problem = Problem.of(_inputs(source.likelihood, frame, {}), source.options)
            model = Description.of_frame(problem, frame)
            _require_parameters(model, given)
            truth = Truth.blank(model).changed(model, **given)
        else:
            model = source.model
            known = np.where(source.solution.undetermined, np.nan, source.raw.beta)
            truth = truth_of(source)._replace(beta=known).changed(model, **given)
            if truth.direction.any() or np.isnan(truth.beta).any() or source.raw.failed.any():
                raise ValueError(
                    f"A fit with the status {source.status!r} has no estimates to simulate from."
                )
        model.likelihood.family.require("sample", "Simulation")
        _require_blocks(model, truth)
        return cls(replace(model, problem=None, frame=None), truth, design, weights, seed)

    @property
    def spec(self) -> Spec:
        assert self.model.spec is not None
        return self.model.spec

    @property
    def recipe(self) -> Recipe:
        spec = self.spec
        formula = written_out(spec)
        return Recipe(formula, self.model.likelihood, self.model.options, self.weights, spec.offset_column)

    @property
    def aliased(self) -> tuple[str, ...]:
        """The columns that a pilot could not estimate, and that are no part of the true model."""
        return tuple(np.array(self.model.columns)[self.truth.aliased[0]].tolist())

    @property
    def values(self) -> dict[str, float]:
        return targets.by_name(self.model, self.truth)

    def draw(self, replicates: range) -> list[Sample]:
        grouping = parsed(self.spec).grouping_names
        return [
            self._respond(part)
            for sample in self.design.draw(replicates)
            for part in (sample.singles() if sample.varies(grouping) else [sample])
        ]

    def _frame(self, table: Any) -> Frame:
        spec = replace(self.spec, response_labels=None, weights_column=self.weights)
        frame = spec.apply(table, groups="own", response=True)
        if frame.n_dropped:
            raise ValueError(f"The design has {frame.n_dropped} rows with missing values.")
        return frame

    def _respond(self, sample: Sample) -> Sample:
        formula, likelihood = parsed(self.spec), self.model.likelihood
        if set(formula.response_names[:1] if self.is_plain else ()) & set(sample.varying):
            raise ValueError(f"The design must not draw the response, {formula.response.text}.")
        filled = replace(sample, shared=_with_blank_response(sample.shared, formula, sample.varying))
        frame = self._frame(filled.first)
        inputs = _inputs(likelihood, frame, arrays_of(frame, filled, self._frame))
        shares = inputs.trials is not None and self.is_plain
        on_design = replace(self.model, problem=Problem(inputs, self.model.options))
        if on_design.weights_count_rows:
            raise ValueError(_WEIGHTED)
        at = rows_of(on_design)
        y = draw(
            on_design, self.truth, at, sizes_to_draw(on_design, None, at), "new", self.seed, sample.replicates
        )
        columns = {formula.response_names[0]: y / np.maximum(inputs.trials, 1) if shares else y}
        if not self.is_plain and (failures := formula.response.args[1]).kind == "name":
            columns[str(failures.value)] = inputs.trials.astype(int) - y  # type: ignore[union-attr]
        return sample.with_columns(columns)

    @property
    def is_plain(self) -> bool:
        return parsed(self.spec).response.kind == "name"


def _with_blank_response(table: pd.DataFrame, formula: Formula, varying: Any = ()) -> pd.DataFrame:
    """Zeros for the outcome. Of cbind(), the design gives the trials: the sum of both parts."""
    response = formula.response
    outcome = response.args[0] if response.calls("cbind") else response
    if outcome.kind != "name":
        raise ValueError(
            f"To simulate {outcome.text}, give it a column of its own and use that in the formula."
        )
    name = str(outcome.value)
    if response.calls("cbind") and name in varying:
        return table
    if response.calls("cbind") and name in table:
        return with_blank_successes(response, table)
    return table.assign(**{name: 0})


def _inputs(likelihood: Any, frame: Frame, arrays: dict[str, Any]) -> Inputs:
    """Binomial weights are trials, so that each individual behind a row gets a draw of its own."""
    own = {name: getattr(frame, name) for name in ("weights", "trials", "offset")} | arrays
    weights, trials, offset = (
        None if own[name] is None else np.atleast_2d(own[name]) for name in ("weights", "trials", "offset")
    )
    ones, family = np.ones((1, len(frame.X))), likelihood.family
    if trials is not None and not family.takes_trials:
        raise ValueError(f"A cbind() response needs the binomial family, not {family.name}.")
    if not family.has_scale and weights is not None and not np.isin(weights, (0, 1)).all():
        if not family.takes_trials or trials is not None or (weights % 1).any():
            raise ValueError(_WEIGHTED)
        weights, trials = None, weights
    X, factors = arrays.get("X", frame.X[None]), arrays.get("factors", factors_of(frame))
    return Inputs(
        likelihood, X, 0 * ones, ones if weights is None else weights, trials, offset, factors, 1, False
    )


def _require_parameters(model: Description, given: Mapping[str, Any]) -> None:
    for group in model.groups:
        values = (given.get(name) for name in ("re_sd", "re_cov"))
        if not any(group.name in v if isinstance(v, Mapping) else v is not None for v in values):
            raise ValueError(f"The true model needs re_sd or re_cov for {group.name}.")
    family = model.likelihood.family
    for extra in family.extras:
        is_dispersion = family.has_scale or extra.name == "dispersion"
        if extra.name not in (given.get("family_params") or {}) and not (
            is_dispersion and given.get("dispersion") is not None
        ):
            wanted = "dispersion=" if is_dispersion else f"a value for {extra.name} in family_params"
            raise ValueError(f"A true model of the {family.name} family needs {wanted}.")
    link = model.likelihood.link
    for parameter in link.parameters:
        if parameter.name not in {*link.values, *(given.get("link_params") or {})}:
            raise ValueError(f"The true link needs a value for {parameter.name} in link_params.")


def _require_blocks(model: Description, truth: Truth) -> None:
    blocks = model.covariances.block_of_effects if model.covariances else []
    for group, (root,), block in zip(model.groups, truth.roots, blocks, strict=True):
        if (np.abs(root @ root.T)[block != block[:, None]] > 1e-9 * np.abs(root).max() ** 2).any():
            raise ValueError(f"re_cov correlates effects of {group.name} that the formula keeps apart.")
