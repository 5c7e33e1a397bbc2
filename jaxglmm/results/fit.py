"""`Model` and `Fit`, the two faces that users hold. Each leads to the other, so they share a file."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from jax.typing import ArrayLike

from ..families import Family
from ..inference import checks, intervals, marginal, prediction, ratio, residuals, sandwich, simulation, terms
from ..inference.estimates import Estimates, Presented
from ..inference.variation import icc, r2
from ..io.report import Report, Reported
from ..io.storage import Saveable
from ..io.storage.fits import FIT
from ..links import LinkLike
from ..model import building
from ..model.description import Description
from ..model.inputs import Inputs
from ..model.options import Options
from ..model.problem import Problem
from ..model.pure import PureModel
from ..pickling import stamped
from . import contrasts, status, summary, tidy
from .attributes import FitAttributes

P = ParamSpec("P")
R = TypeVar("R")


class Model(PureModel):
    """A formula, its coding and its rows, without estimates. It is a pytree.

    `loglik`, `estimate`, `sample` and `predict` are pure, and run inside `jax.enable_x64()`. `fit` is the
    checked path that `glm` and `glmm` take.

    Args:
        formula: as in R, with any random effects written as in lme4.
        data: a pandas or polars table, or a dict of columns.
        family: a name or a `Family`.
        link: a name, an inverse link or a `Link`. The default is the family's.
        weights: a column's name, or a value for each row.
        offset: the same, to add to the linear predictor.
    """

    def __init__(
        self,
        formula: str,
        data: object,
        family: str | Family = "binomial",
        link: LinkLike | None = None,
        *,
        weights: str | ArrayLike | None = None,
        offset: str | ArrayLike | None = None,
    ) -> None:
        frame = building.frame_of(formula, data, weights, offset)
        self._description = building.from_frame(frame, family, link, Options())

    @classmethod
    def from_arrays(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        groups: object = None,
        Z: object = None,
        family: str | Family = "binomial",
        link: LinkLike | None = None,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        correlated: bool = True,
    ) -> Self:
        """The model of some arrays. One with a leading batch axis makes a batch, which only `fit` takes.

        Args:
            X: the design (n, p), with its own intercept column.
            y: the responses (n,). With `trials`, numbers of successes.
            groups: a label for each row, or a list of such arrays for several factors. None gives a GLM.
            Z: the covariates (n, q) of each group's effects, or a list of them. The default is an intercept.
            family: a name or a `Family`.
            link: a name, an inverse link or a `Link`. The default is the family's.
            weights: a weight for each row.
            offset: what each row adds to the linear predictor.
            trials: each row's number of trials, in the binomial family.
            correlated: whether a group's effects may be correlated.

        Returns:
            The model.
        """
        vectors = {"y": y, "weights": weights, "offset": offset, "trials": trials}
        return cls._of(building.from_arrays(X, vectors, groups, Z, correlated, family, link, Options()))

    def fit(self, *, executor: Executor | None = None, **options: object) -> "Fit":
        """Fit the model with every safeguard: restarts, separation, boundaries and the check of Laplace.

        Args:
            executor: where to run a batch's members.
            **options: those of `glm` or `glmm`, such as `n_agq` or `firth`. The model of a fit keeps its own.

        Returns:
            The fit. It warns unless the status is "converged".
        """
        model = self._checked()
        return fit_of(_with_options(model, model.training.inputs, options) if options else model, executor)

    def __repr__(self) -> str:
        if self._description is None:
            return f"Model({len(self.columns)} columns)"
        model = self._description
        terms = model.spec.formula if model.spec else f"{len(model.columns)} columns"
        return f"Model({terms}; {model.likelihood.family.name}, {model.likelihood.link.name} link)"

    def __reduce__(self) -> tuple[object, ...]:
        return stamped(type(self)._of, self._checked())


def _with_options(model: Description, inputs: Inputs, options: dict[str, object]) -> Description:
    changed = model.options.changed(options, glm=not model.groups, mixed=bool(model.groups))
    return model.with_problem(Problem.of(inputs, changed))


def fit_of(model: Description, executor: Executor | None = None) -> "Fit":
    """The fit, with a warning unless it converged."""
    return Fit(status.warn(Estimates.of(model, executor)))


def estimates_of(fit: object, purpose: str) -> Estimates:
    """What lies behind a user's fit."""
    if not isinstance(fit, Fit):
        raise ValueError(f"{purpose} takes a fit of glm() or glmm(), not {type(fit).__name__}.")
    return fit._estimates


def _method(function: Callable[Concatenate[Estimates, P], R]) -> Callable[Concatenate["Fit", P], R]:
    """A function of estimates, with its signature and docstring, as a method of `Fit`."""

    @wraps(function)
    def method(fit: "Fit", /, *args: P.args, **keywords: P.kwargs) -> R:
        return function(fit._estimates, *args, **keywords)

    return method


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitAttributes, Reported, Saveable):
    """One fit or a batch, as `glm`, `glmm`, `fit_glm`, `fit_glmm` and `Model.fit` return it.

    One fit of a formula gives pandas objects, one fit of arrays gives NumPy arrays, and a batch gives NumPy
    arrays with the member first. `fits[i]` is one member, and `fits[mask]` a smaller batch.
    """

    _schema = FIT

    # Tables, tests and intervals.
    criteria = _method(Estimates.criteria)
    to_frame = _method(tidy.to_frame)
    confint = _method(intervals.confint)
    odds_ratios = _method(intervals.odds_ratios)
    contrast = _method(contrasts.contrast)
    drop1 = _method(terms.drop1)
    test_variance = _method(ratio.test_variance)
    test_dispersion = _method(checks.test_dispersion)
    marginal_effects = _method(marginal.marginal_effects)
    icc = _method(icc)
    r2 = _method(r2)

    # Rows.
    predict = _method(prediction.predict)
    confusion = _method(prediction.confusion)
    roc = _method(prediction.roc)
    auc = _method(prediction.auc)
    quantile_residuals = _method(checks.quantile_residuals)
    simulate = _method(simulation.simulate)

    @property
    def model(self) -> Model:
        """The model without its estimates, to differentiate or to fit again."""
        return Model._of(self._estimates.model)

    def residuals(self, type: str = "deviance") -> Presented:
        """The training rows' residuals, given the conditional modes.

        Args:
            type: "deviance", "pearson", "response" or "working".

        Returns:
            A value for each row.
        """
        fit = self._estimates
        return fit.present(residuals.of_type(fit, type), fit.model.index, copy=False)

    def summary(self) -> Report:
        """Describe the fit, or the spread of a batch's estimates.

        Returns:
            Text, which shows as HTML in a notebook.
        """
        fit = self._estimates
        return summary.of_batch(fit) if fit.batched else summary.of_fit(fit)

    def with_test(self, test: str) -> Self:
        """Choose what tests and intervals refer to.

        Args:
            test: "z", small-sample "t", or the default, "auto".

        Returns:
            The same fit with those tests.
        """
        return replace(self, _estimates=self._estimates.with_test(test))

    def robust(self, type: str = "HC3", cluster: object = None) -> Self:
        """Sandwich standard errors for a GLM, which its tests, intervals and predictions then use.

        Args:
            type: "HC0" to "HC3", as in R's sandwich. A user's family's parameters get robust errors too.
            cluster: a label for each row, or the name of a column of the model. Tests are then t on one
                degree of freedom fewer than there are clusters.

        Returns:
            The same fit with those errors.
        """
        return replace(self, _estimates=sandwich.robust(self._estimates, type, cluster))

    def refit(
        self,
        y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        executor: Executor | None = None,
        **options: object,
    ) -> "Fit":
        """Fit the same model to other values. Each is (n,), or (B, n) for a batch.

        They cover the rows that were kept or the whole table, and a Series is matched by label.

        Args:
            y: new responses; with trials, numbers of successes. Where a weight counts rows that shared an
                outcome, they must bring their own `weights`.
            weights: new weights.
            offset: new offsets.
            executor: where to run a batch's members.
            **options: those of `glm` or `glmm` to change.

        Returns:
            The new fit, or a batch of them.
        """
        model = self._estimates.model
        if y is not None and weights is None and model.weights_count_rows:
            raise ValueError(
                "The fit's weights count rows that shared an outcome, and a new y need not share them: one "
                "simulated draw counted w times makes the tests far too liberal. To simulate, fit one row "
                "for each observation, or cbind() counts. If y does stand for such rows, pass weights= too."
            )
        return fit_of(_with_options(model, model.inputs_with(y, weights, offset), options), executor)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self._estimates.batched:
            raise TypeError("This is one fit, not a batch.")
        return self._estimates.size

    def __getitem__(self, which: int | slice | ArrayLike) -> "Fit":
        return Fit(self._estimates.take(np.arange(len(self))[which]))

    def __repr__(self) -> str:
        return str(self.summary() if self._estimates.batched else summary.brief(self._estimates))
