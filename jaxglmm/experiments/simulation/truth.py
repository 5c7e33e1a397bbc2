"""A true model, from a formula with its parameters or from a fit, and the responses drawn from it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...design import Frame, Spec
from ...design.formula import read_formula
from ...design.syntax import Node
from ...design.table import TableLike
from ...families import Likelihood
from ...inference import targets
from ...inference.estimates import Estimates
from ...inference.simulation import truth_of
from ...model.description import Description
from ...model.drawing import Truth, draw, sizes_to_draw
from ...model.inputs import Inputs, factors_of
from ...model.new_rows import rows_of
from ...model.ownership import is_binary
from ...model.problem import Problem
from ...model.sizes import with_blank_successes
from ..many.problems import Recipe
from .samples import Batches, Sample, arrays_of, parsed, written_out
from .scenarios import Given
from .sources import TableSource


@dataclass(frozen=True, eq=False)
class TrueModel:
    """Adds a response to each table of a design."""

    model: Description  # without rows
    truth: Truth
    design: TableSource
    weights: str | None
    seed: int
    constants: dict[str, float]  # columns to add to the design

    @classmethod
    def of_recipe(
        cls, recipe: Recipe, given: Mapping[str, Given], design: TableSource, seed: int
    ) -> "TrueModel":
        """From a formula and the `given` parameters. Its coding is learnt from the first replicate."""
        table = design.draw(range(2))[0].first
        frame = recipe.frame(_with_blank_response(table, read_formula(recipe.formula).response))
        model = Description.of_frame(Problem.of(_inputs(recipe.likelihood, frame, {}), recipe.options), frame)
        _require_parameters(model, given)
        truth = Truth.blank(model).changed(model, **given)
        return cls(_without_rows(model, truth), truth, design, recipe.weights, seed, {})

    @classmethod
    def of_fit(
        cls,
        fit: Estimates,
        given: Mapping[str, Given],
        design: TableSource,
        weights: str | None,
        seed: int,
        constants: dict[str, float],
    ) -> "TrueModel":
        """From a fit's estimates, or the `given` parameters in their place."""
        known = np.where(fit.solution.undetermined, np.nan, fit.raw.beta)
        truth = truth_of(fit)._replace(beta=known).changed(fit.model, **given)
        if truth.direction.any() or np.isnan(truth.beta).any() or fit.raw.failed.any():
            raise ValueError(f"A fit with the status {fit.status!r} has no estimates to simulate from.")
        return cls(_without_rows(fit.model, truth), truth, design, weights, seed, constants)

    @property
    def spec(self) -> Spec:
        assert self.model.spec is not None
        return self.model.spec

    @property
    def recipe(self) -> Recipe:
        model = self.model
        return Recipe(
            written_out(self.spec), model.likelihood, model.options, self.weights, self.spec.offset_column
        )

    @property
    def aliased(self) -> tuple[str, ...]:
        """The columns that a pilot could not estimate, and that are no part of the true model."""
        return tuple(np.array(self.model.columns)[self.truth.aliased[0]].tolist())

    @property
    def values(self) -> dict[str, float]:
        """Every parameter's true value, by name."""
        return targets.by_name(self.model, self.truth)

    def draw(self, replicates: range) -> list[Sample]:
        found: list[Sample] = []
        for sample in self.design.draw(replicates):
            regrouped = sample.varies(parsed(self.spec).grouping_names)
            found += map(self._with_response, sample.singles() if regrouped else [sample])
        return found

    def _frame(self, table: TableLike) -> Frame:
        spec = replace(self.spec, response_labels=None, weights_column=self.weights)
        frame = spec.apply(table, groups="own", response=True)
        if frame.n_dropped:
            raise ValueError(f"The design has {frame.n_dropped} rows with missing values.")
        return frame

    def _with_response(self, sample: Sample) -> Sample:
        response = parsed(self.spec).response
        if response.kind == "name" and response.value in sample.varying:
            raise ValueError(f"The design must not draw the response, {response.text}.")
        if self.constants:
            sample = replace(sample, shared=sample.shared.assign(**self.constants))
        filled = replace(sample, shared=_with_blank_response(sample.shared, response, sample.varying))
        frame = self._frame(filled.first)
        inputs = _inputs(self.model.likelihood, frame, arrays_of(frame, filled, self._frame))
        model = replace(self.model, problem=Problem(inputs, self.model.options))
        if model.weights_count_rows:
            raise ValueError("Weighted counts cannot be simulated: give each observation a row of its own.")
        at = rows_of(model)
        y = draw(model, self.truth, at, sizes_to_draw(model, None, at), "new", self.seed, sample.replicates)
        outcome = str(outcome_of(response).value)
        columns = {outcome: y}
        if inputs.trials is not None and response.kind == "name":
            columns[outcome] = y / np.maximum(inputs.trials, 1)
        elif inputs.trials is not None and response.args[1].kind == "name":
            columns[str(response.args[1].value)] = inputs.trials.astype(int) - y
        return sample.with_columns(columns)


def outcome_of(response: Node) -> Node:
    """The successes of a cbind(), and otherwise the response itself."""
    return response.args[0] if response.calls("cbind") else response


def _with_blank_response(table: pd.DataFrame, response: Node, varying: Collection[str] = ()) -> pd.DataFrame:
    """Zeros for the outcome. Of cbind(), the design gives the trials: the sum of both parts."""
    outcome = outcome_of(response)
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


def _inputs(likelihood: Likelihood, frame: Frame, batches: Batches) -> Inputs:
    """A design's arrays, with `batches` of those that vary, and no checks of its blank response."""
    ones = np.ones((1, len(frame.X)))
    own = {"weights": frame.weights, "trials": frame.trials, "offset": frame.offset} | batches
    arrays = {
        name: np.atleast_2d(own[name]) for name in ("weights", "trials", "offset") if own[name] is not None
    }
    weights = arrays.get("weights", ones)
    trials = arrays.get("trials")
    if trials is not None and not likelihood.family.takes_trials:
        raise ValueError(f"A cbind() response needs the binomial family, not {likelihood.family.name}.")
    if likelihood.family.takes_trials and trials is None and not (is_binary(weights) or (weights % 1).any()):
        trials = weights  # so that each individual behind a row gets a draw of its own
        weights = ones
    X = batches.get("X", frame.X[None])
    factors = batches.get("factors", factors_of(frame))
    return Inputs(likelihood, X, 0 * ones, weights, trials, arrays.get("offset"), factors, 1, False)


def _require_parameters(model: Description, given: Mapping[str, Given]) -> None:
    """Only coefficients have a default true value."""
    for group in model.groups:
        spreads = [given[name] for name in ("re_sd", "re_cov") if given.get(name) is not None]
        if not any(not isinstance(spread, Mapping) or group.name in spread for spread in spreads):
            raise ValueError(f"The true model needs re_sd or re_cov for {group.name}.")
    family = model.likelihood.family
    for extra in family.extras:
        is_dispersion = family.has_scale or extra.name == "dispersion"
        as_dispersion = is_dispersion and given.get("dispersion") is not None
        if not as_dispersion and extra.name not in (given.get("family_params") or {}):
            wanted = "dispersion=" if is_dispersion else f"a value for {extra.name} in family_params"
            raise ValueError(f"A true model of the {family.name} family needs {wanted}.")
    link = model.likelihood.link
    for parameter in link.parameters:
        if parameter.name not in {*link.values, *(given.get("link_params") or {})}:
            raise ValueError(f"The true link needs a value for {parameter.name} in link_params.")


def _without_rows(model: Description, truth: Truth) -> Description:
    """The model as a study keeps it, once it is clear that it can draw from this truth."""
    model.likelihood.family.require("sample", "Simulation")
    blocks = model.covariances.block_of_effects if model.covariances else []
    for group, (root,), block in zip(model.groups, truth.roots, blocks, strict=True):
        if (np.abs(root @ root.T)[block != block[:, None]] > 1e-9 * np.abs(root).max() ** 2).any():
            raise ValueError(f"re_cov correlates effects of {group.name} that the formula keeps apart.")
    return replace(model, problem=None, frame=None)
