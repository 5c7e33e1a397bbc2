"""A true model, from a formula with its parameters or from a fit, and the responses drawn from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...core import effects
from ...design import Frame, Spec
from ...design.formula import Formula, read_formula
from ...inference import simulation, targets
from ...model.inputs import Inputs, factors_of
from ...model.problem import Problem, Solution
from ...model.sizes import with_blank_successes
from ...results.fit import Fit
from ..many.problems import Recipe
from .samples import Sample, arrays_of, parsed, written_out
from .sources import Source

_WEIGHTED = "Weighted counts cannot be simulated: give each observation a row of its own."


def blank(problem: Problem, frame: Frame) -> Fit:
    """One unsolved fit, which knows its parameters' names. Coefficients and variances are zero."""
    x, p = np.zeros((1, problem.n_parameters)), problem.inputs.p
    x[0, problem.theta.stop :] = [parameter.start for parameter in problem.inputs.likelihood.extras]
    known = {"x": x, "aliased": np.zeros((1, p), bool), "direction": np.zeros((1, p)), "modes": ()}
    known["undetermined"] = known["aliased"]
    solution = Solution(**(dict.fromkeys(Solution._fields, np.zeros(1, np.int8)) | known))
    return Fit.of_frame(problem, frame, solution)


@dataclass(frozen=True, eq=False)
class TrueModel:
    """Adds a response to each table of a design."""

    fit: Fit  # without rows, and with the true parameters
    design: Source
    weights: str | None
    seed: int

    @classmethod
    def of(
        cls, model: Fit | Recipe, design: Source, weights: str | None, given: Mapping[str, Any], seed: int
    ) -> "TrueModel":
        if isinstance(model, Recipe):
            table = design.draw(range(2))[0].first
            frame = model.frame(_with_blank_response(table, read_formula(model.formula)))
            fit = blank(Problem.of(_inputs(model.likelihood, frame, {}), model.options), frame)
            _require_parameters(fit, given)
        else:
            fit = model
        fit = _with_parameters(fit, **given)
        if fit.solution.direction.any() or fit.solution.undetermined.any() or fit.raw.failed.any():
            raise ValueError(f"A fit with the status {fit.status!r} has no estimates to simulate from.")
        return cls(replace(fit, problem=None, frame=None), design, weights, seed)

    @property
    def spec(self) -> Spec:
        assert self.fit.spec is not None
        return self.fit.spec

    @property
    def recipe(self) -> Recipe:
        spec = self.spec
        formula = written_out(spec)
        return Recipe(formula, self.fit.likelihood, self.fit.options, self.weights, spec.offset_column)

    @property
    def aliased(self) -> tuple[str, ...]:
        """The columns that a pilot could not estimate, and that are no part of the true model."""
        return tuple(np.array(self.fit.columns)[self.fit.solution.aliased[0]].tolist())

    @property
    def values(self) -> dict[str, float]:
        return targets.by_name(self.fit)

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
        formula, likelihood = parsed(self.spec), self.fit.likelihood
        if set(formula.response_names[:1] if self.is_plain else ()) & set(sample.varying):
            raise ValueError(f"The design must not draw the response, {formula.response.text}.")
        filled = replace(sample, shared=_with_blank_response(sample.shared, formula, sample.varying))
        frame = self._frame(filled.first)
        inputs = _inputs(likelihood, frame, arrays_of(frame, filled, self._frame))
        shares = inputs.trials is not None and self.is_plain
        on_design = replace(self.fit, problem=Problem(inputs, self.fit.options))
        if on_design.weights_count_rows:
            raise ValueError(_WEIGHTED)
        y = on_design.simulate(len(sample), self.seed, first=sample.replicates.start)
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
    if trials is not None and family.name != "binomial":
        raise ValueError(f"A cbind() response needs the binomial family, not {family.name}.")
    if family.discrete and weights is not None and not np.isin(weights, (0, 1)).all():
        if family.name != "binomial" or trials is not None or (weights % 1).any():
            raise ValueError(_WEIGHTED)
        weights, trials = None, weights
    X, factors = arrays.get("X", frame.X[None]), arrays.get("factors", factors_of(frame))
    return Inputs(
        likelihood, X, 0 * ones, ones if weights is None else weights, trials, offset, factors, 1, False
    )


def _require_parameters(fit: Fit, given: Mapping[str, Any]) -> None:
    for group in fit.groups:
        values = (given.get(name) for name in ("re_sd", "re_cov"))
        if not any(group.name in v if isinstance(v, Mapping) else v is not None for v in values):
            raise ValueError(f"The true model needs re_sd or re_cov for {group.name}.")
    if fit.likelihood.family.dispersion is not None and given.get("dispersion") is None:
        raise ValueError(f"A true model of the {fit.family} family needs dispersion=.")
    for parameter in fit.likelihood.link.free:
        if parameter.name not in (given.get("link_params") or {}):
            raise ValueError(f"The true link needs a value for {parameter.name} in link_params.")


def _with_parameters(
    fit: Fit,
    coef: Any = None,
    re_sd: Any = None,
    re_cov: Any = None,
    dispersion: Any = None,
    link_params: Any = None,
) -> Fit:
    fit = simulation.with_values(fit, coef, dispersion, link_params or {})
    roots, old, x = simulation.roots_with(fit, re_sd, re_cov), fit.covariances, fit.solution.x.copy()
    if old is None:
        return fit
    for group, root, block in zip(fit.groups, roots, fit.raw.blocks, strict=True):
        if (np.abs(root @ root.T)[block != block[:, None]] > 1e-9 * np.abs(root).max() ** 2).any():
            raise ValueError(f"re_cov correlates effects of {group.name} that the formula keeps apart.")
    x[0, fit.raw.p : fit.raw.first_extra] = effects.identity(old.blocks)
    covariances = replace(old, scalings=tuple(roots[f][None] for f in old.order))
    return replace(fit, solution=fit.solution._replace(x=x), covariances=covariances)
