"""The one way that resplits and simulation studies call the lasso, stepwise selection or a plain GLM."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ..design import Frame
from ..inference import prediction
from ..inference.estimates import Estimates
from ..inference.prediction.predictor import inverse_link
from ..model.description import Description
from ..model.inputs import Inputs
from ..model.new_rows import Rows
from ..model.options import GLM_OPTIONS, Options
from ..model.problem import Problem, fixed_part
from ..results.fit import Fit
from .lasso import checks
from .lasso.checks import LassoOptions
from .lasso.interface import fit_penalised
from .lasso.result import LassoFit
from .stepwise.interface import require_no_random_effects
from .stepwise.result import Selections, selections_of
from .stepwise.scope import DesignOf, StepwiseOptions, searchable

Setting: TypeAlias = Any  # a user's value for an option, which the method checks

METHODS: dict[str, LassoOptions | StepwiseOptions | Options] = {  # with their default options
    "lasso": LassoOptions(),
    "elastic_net": LassoOptions(alpha=0.5),
    "ridge": LassoOptions(alpha=0.0),
    "stepwise": StepwiseOptions(),
    "glm": Options(),
}


@dataclass(frozen=True, eq=False)
class MethodFit:
    """What every method finds in a batch. Arrays have a row for each member."""

    terms: list[str]  # the formula's
    result: LassoFit | Selections | Fit  # as the method's own `fit_` function returns it
    inputs: Inputs  # whose X has the result's columns
    coef: np.ndarray  # 0 for a column left out
    selected: np.ndarray  # whether each term is in the model
    tuning: np.ndarray  # lambda, or the criterion
    estimates: Estimates | None = None  # a penalised fit has none

    @cached_property
    def predictions(self) -> tuple[np.ndarray, np.ndarray]:
        """Every row's eta and mean. This eta keeps the order among rows that separation sends to infinity."""
        inputs = self.inputs
        if self.estimates is None:
            eta = fixed_part(inputs.X, self.coef, inputs.offset)
            return eta, inverse_link(inputs.likelihood, inputs.likelihood.starts[None], eta).value
        eta = prediction.linear(self.estimates.raw, Rows(inputs.X, inputs.offset, ()))
        return eta, prediction.means(self.estimates, eta).value


@dataclass(frozen=True, eq=False)
class Procedure:
    """One of the `METHODS`, with a user's settings."""

    kind: str
    settings: Mapping[str, Setting]

    @property
    def is_penalised(self) -> bool:
        return isinstance(METHODS[self.kind], LassoOptions)

    def check_settings(self, name: str, others: Collection[str]) -> None:
        """Refuse any that neither the method reads nor, if they are among `others`, its caller."""
        own = (*GLM_OPTIONS, "n_starts", "test") if self.kind == "glm" else METHODS[self.kind]._fields
        allowed = sorted([*own, *others, *(["at"] if self.is_penalised else [])])
        if unknown := set(self.settings) - set(allowed):
            listed = ", ".join(allowed)
            raise ValueError(f"The method {name!r} has no option {min(unknown)!r}; it takes {listed}.")

    def options_for(self, frame: Frame) -> LassoOptions | StepwiseOptions | Options:
        """The method's options, with penalty factors by position. It refuses a formula that it cannot fit."""
        defaults = METHODS[self.kind]
        options = defaults._replace(**{k: v for k, v in self.settings.items() if k in defaults._fields})
        if isinstance(options, StepwiseOptions):
            require_no_random_effects(frame)
        if not isinstance(options, LassoOptions):
            return options
        checks.check_formula(frame)
        spec = frame.spec
        factors = checks.check_penalty_factors(options.penalty_factors, spec.columns[1:], spec.terms)
        return options._replace(penalty_factors=factors)

    def fit(self, frame: Frame, inputs: Inputs, folds: np.ndarray | None, design_of: DesignOf) -> MethodFit:
        """Fit a batch whose X has the frame's columns.

        Only a penalised method reads `folds`, and only stepwise selection calls `design_of`.
        """
        spec = frame.spec
        terms = [term.label for term in spec.terms]
        options = self.options_for(frame)
        if isinstance(options, LassoOptions):
            paths = fit_penalised(replace(inputs, X=inputs.X[..., 1:]), spec.columns[1:], options, folds)
            at = self.settings.get("at", "min")
            coef = paths.coef_at(at)
            selected = np.column_stack([(np.abs(coef[:, term.columns]) > 0).any(1) for term in spec.terms])
            return MethodFit(terms, paths, inputs, coef, selected, paths.lambda_at(at))
        if isinstance(options, StepwiseOptions):
            X, columns, scope = searchable(spec, inputs.X, design_of, options)
            inputs = replace(inputs, X=X)
            found = selections_of(inputs, columns, scope, options)
            criterion = getattr(found, scope.criterion)
            return MethodFit(terms, found, inputs, found.coef, found.selected, criterion, found.fits)
        fits = Estimates.of(Description.of(Problem.of(inputs, options), spec.columns))
        selected = np.ones((fits.size, len(terms)), bool)
        return MethodFit(terms, Fit(fits), inputs, fits.raw.coef, selected, fits.aic, fits)
