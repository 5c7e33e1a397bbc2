"""A model to fit to every replicate, and what it finds in a sample."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import numpy as np

from ...design import Frame, Spec
from ...design.factors import TRUTH_LEVELS
from ...inference import degrees, hypotheses, ratio, targets, terms, wald
from ...inference.estimates import Estimates
from ...inference.intervals import confint
from ...model.description import Description
from ...model.inputs import Inputs
from ...model.limits import check_nodes
from ...model.problem import Problem
from ...selection.folds import replicate_folds
from ...selection.methods import Procedure, Setting
from ..many.coding import with_same_meaning
from ..many.problems import Recipe, apart, fit_tables, ready_to_test
from .records import FAILURES, STATUSES, Records, joined
from .samples import Sample, arrays_of, learns, parsed

TESTS = ("auto", "z", "t", "lr")
SELECTORS = ("lasso", "stepwise")

Found = dict[str, Records]  # by test


@dataclass(frozen=True, eq=False)
class Analysis:
    """One of a study's models. A folder's fingerprint describes this class's name and fields, in order."""

    recipe: Recipe
    method: str  # "fit", or one of the selectors
    settings: dict[str, Setting]  # the selector's
    tests: tuple[str, ...]
    level: float
    only: tuple[str, ...] | None  # the terms to keep
    seed: int
    absent: tuple[str, ...] = ()  # columns that the true model lacks, as its pilot had them aliased
    least_rows: int = 0  # to pad to, so that scenarios share compiled code

    @classmethod
    def of(cls, given: Mapping[str, Setting], tests: tuple[str, ...], *rest: Setting) -> "Analysis":
        """From a formula, family, link, weights, offset, method and that method's options."""
        options = dict(given)
        method = options.pop("method", "fit")
        parts = [options.pop(name, None) for name in ("formula", "family", "link", "weights", "offset")]
        if method == "fit":
            if "test" in options:
                tests = checked_tests(options.pop("test"))
            options["test"] = options.pop("default_test", "auto")
            return cls(Recipe.of(*parts, options), method, {}, tests, *rest)  # type: ignore[call-arg]
        if method not in SELECTORS:
            raise ValueError(f'method must be "fit", "lasso" or "stepwise", not {method!r}.')
        Procedure(method, options).check_settings(method, ["folds"] if method == "lasso" else [])
        tests = ("",) if method == "lasso" else ("auto",)
        return cls(Recipe.of(*parts, {}), method, options, tests, *rest)  # type: ignore[call-arg]

    def template(self, samples: Sequence[Sample]) -> Description:
        """The model of the first valid replicate. A model that refuses them all is a mistake."""
        errors = []
        for single in (single for sample in samples for single in sample.singles()):
            try:
                frame = self.recipe.frame(single.first)
                problem = Problem.of(self.recipe.inputs(frame), self.recipe.options)
            except ValueError as error:
                errors.append(error)
                continue
            if self.method != "fit":
                Procedure(self.method, self.settings).options_for(frame)
            if frame.random and problem.options.n_agq not in ("auto", 1):
                check_nodes(problem.random, problem.inputs.factors, int(problem.options.n_agq))
            if "lr" in self.tests:
                ratio.require_likelihood(problem.options)
            return Description.of_frame(problem, frame)
        raise errors[0]

    def kept(self, model: Description) -> list[str]:
        """The names of the parameters that the study records."""
        names = targets.names(model) if self.method == "fit" else model.columns
        return [name for name in names if self.only is None or name in self.only]

    def apply(self, samples: Sequence[Sample], names: Sequence[str]) -> tuple[Found, str]:
        """The results, and the reason for the first refusal."""
        results: list[tuple[range, Found | ValueError]] = []
        alone: list[Sample] = []
        for sample in samples:
            if len(sample) > 1 and self._stackable(sample):
                results += apart(partial(self._together, sample), sample.replicates)
            else:
                alone += sample.singles()
        results = sorted([*results, *self._one_by_one(alone)], key=lambda result: result[0].start)
        refusal = next((f"replicate {r.start}: {e}" for r, e in results if isinstance(e, ValueError)), "")
        found = {}
        for test in self.tests:
            parts = [f[test] if isinstance(f, dict) else Records.empty(names, len(r)) for r, f in results]
            found[test] = joined(parts)
        return found, refusal

    def _stackable(self, sample: Sample) -> bool:
        """Whether the replicates have the same rows, groups and meaning of columns."""
        if any(array.dtype.kind == "f" and np.isnan(array).any() for array in sample.varying.values()):
            return False
        try:
            frame = self.recipe.frame(sample.first)
        except ValueError:
            return False
        regrouped = sample.varies(parsed(frame.spec).grouping_names)
        return not (frame.n_dropped or regrouped or learns(frame.spec, self.recipe.coding, sample))

    def _one_by_one(self, singles: list[Sample]) -> Iterator[tuple[range, Found | ValueError]]:
        """The results of replicates that differ in their rows or coding."""
        if self.method != "fit":
            for single in singles:
                yield from apart(partial(self._together, single), single.replicates)
            return
        fits = ready_to_test(fit_tables([self.recipe] * len(singles), [single.first for single in singles]))
        for single, fit in zip(singles, fits, strict=True):
            yield single.replicates, self._of_fit(fit) if isinstance(fit, Estimates) else fit

    def _together(self, whole: Sample, replicates: range) -> Found:
        """The results of some replicates of a sample, as one batch."""
        sample = whole.take(replicates)
        frame = self.recipe.frame(sample.first)
        if frame.n_dropped and len(sample) > 1:
            raise ValueError("Some rows have missing values.")
        arrays = arrays_of(frame, sample, partial(frame.spec.apply, response=True))
        y = arrays.get("y", frame.y)
        inputs = self.recipe.inputs(frame, **arrays | {"y": np.broadcast_to(y, (len(sample), len(frame.X)))})
        if self.method != "fit":
            return {self.tests[0]: self._select(frame, inputs, sample)}
        padded = replace(inputs, least_rows=max(inputs.least_rows, self.least_rows))
        problem = Problem.of(padded, self.recipe.options)
        return self._of_fit(Estimates.of(Description.of_frame(problem, frame)))

    def _of_fit(self, fit: Estimates) -> Found:
        """Each kept parameter's estimate, error, limits and p-value, under each test."""
        fit = with_same_meaning(fit, self.absent)
        names = self.kept(fit.model)
        chosen = [target for target in targets.of(fit.model) if target.name in names]
        columns = [target.at[0] for target in chosen if target.kind == "coef"]
        k = len(columns)
        others = names[k:]
        shared = Records.empty(names, fit.size).values
        shared[0] = targets.estimates(fit, chosen).T
        shared[1, :k] = fit.raw.se[:, columns].T
        if others:
            shared[2:4, k:] = confint(fit.with_model(batched=True), self.level, parameters=others).T
        found = {}
        for test in self.tests:
            values = shared if test == self.tests[-1] else shared.copy()
            if columns:
                tested = _with_test(fit, test)
                se = degrees.tested_se(tested)[:, columns].T
                df = degrees.of_coefficients(tested).df[:, columns].T
                values[2:, :k] = _wald(values[0, :k], se, df, self.level)
            if test == "lr":
                for at, column in enumerate(columns):  # one at a time, so that the members still share X
                    zeroed = hypotheses.of_column(column, fit.raw.p)
                    values[4, at] = terms.likelihood_ratios(fit, [zeroed]).p_value
            found[test] = _records(names, fit.solution.status, values)
        return found

    def _select(self, frame: Frame, inputs: Inputs, sample: Sample) -> Records:
        """A term left out has the estimate 0 and, after stepwise selection, that interval too."""
        spec = frame.spec
        _require_reference_levels(spec, inputs)
        procedure = Procedure(self.method, self.settings)
        folds = self.settings.get("folds", 10)
        if procedure.is_penalised and isinstance(folds, int):
            binary = inputs.likelihood.family.takes_trials and inputs.trials is None
            folds = replicate_folds(self.seed, sample.replicates, binary * inputs.y, folds)
        found = procedure.fit(frame, inputs, folds, _refuse_recoding)
        values = Records.empty(spec.columns, len(sample)).values
        values[0] = found.coef.T
        if found.estimates is not None:
            values[1] = found.estimates.raw.se.T
            df = degrees.of_coefficients(found.estimates).df.T
            values[2:] = _wald(values[0], values[1], df, self.level)
            values[2:4, values[0] == 0] = 0.0
        status = np.array([STATUSES.index(name) for name in found.result.status])
        kept = [j for j, name in enumerate(spec.columns) if self.only is None or name in self.only]
        return _records([spec.columns[j] for j in kept], status, values[:, kept])


def checked_tests(test: object) -> tuple[str, ...]:
    tests = tuple(test) if isinstance(test, list | tuple) else (test,)
    if not tests or any(name not in TESTS for name in tests):
        raise ValueError(f"test must be one or more of {TESTS}, not {test!r}.")
    return tuple(dict.fromkeys(tests))


def _refuse_recoding(labels: list[str]) -> NoReturn:
    """A term whose columns depend on the model could not be compared with its true values."""
    raise ValueError(f"Stepwise selection in a study needs an intercept and the margins of {labels[0]}.")


def _wald(estimate: np.ndarray, se: np.ndarray, df: np.ndarray, level: float) -> list[np.ndarray]:
    """The lower and upper limits and the p-values, each (terms, replicates)."""
    alike = (df == df[:, :1]).all()  # then each term needs one quantile
    limits = wald.interval(estimate, se, df[:, :1] if alike else df, level)
    return [limits[..., 0], limits[..., 1], wald.p_values(wald.statistic(estimate, se), df)]


def _with_test(fit: Estimates, test: str) -> Estimates:
    """The fit itself where the rule is its own, which keeps what it has worked out."""
    other = fit if test in ("auto", "lr") else fit.with_test(test)
    return fit if np.array_equal(degrees.has_t_tests(other), degrees.has_t_tests(fit)) else other


def _require_reference_levels(spec: Spec, inputs: Inputs) -> None:
    """Without one, a selector would measure the other levels from whichever it likes."""
    for term in spec.terms:
        levels = spec.codings.get(term.label)
        if isinstance(levels, tuple) and levels != TRUTH_LEVELS and len(term.columns) < len(levels):
            at_reference = ~inputs.X[..., term.columns].any(-1) & (inputs.weights > 0)
            if not at_reference.any(1).all():
                raise ValueError(f"{term.label} lacks its reference level, {levels[0]!r}.")


def _records(names: Sequence[str], status: np.ndarray, values: np.ndarray) -> Records:
    """A failed fit's numbers are not estimates."""
    values[..., np.isin(status, FAILURES)] = np.nan
    return Records(tuple(names), status.astype(np.int8), values)
