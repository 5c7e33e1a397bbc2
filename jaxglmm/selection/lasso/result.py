"""The result of `lasso` and `fit_lasso`."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...design import Spec
from ...design.table import Table
from ...families import Likelihood
from ...inference.estimates import Presented
from ...inference.prediction.predictor import inverse_link
from ...io.report import Report, Reported, Section
from ...io.storage import Saveable
from ...model import messages
from ...model.checks import require_choice
from ...model.description import Description, RowFacts
from ...model.inputs import take_link
from ...model.new_rows import rows_of
from ...model.options import Options
from ...model.problem import fixed_part
from ...results.summary import row_facts
from ..folds import fold_totals
from .paths import Paths
from .stored import LASSO

_RULES = ("min", "1se")
_MOST_ROWS = 50  # of coefficients in a summary
_TIED = 1e-12  # relative: scores this close differ by rounding alone
_ARRAYS = ("alpha", *Paths._fields, "status", "folds")
_EXPLANATIONS = {
    "separation": "Separation: the unpenalised columns predict some outcomes perfectly, so their "
    "coefficients have no finite estimate. Give them a penalty factor above zero.",
    "not_converged": "A path stopped early, at a lambda that it could not solve; the points reported are "
    "solved. A link that can take the mean out of its range is the usual cause.",
}


@dataclass(frozen=True, eq=False, repr=False)
class LassoFit(Reported, Saveable):
    """One penalised path or a batch, as `lasso` and `fit_lasso` return it.

    Arrays have the batch axis first if there is one, and NaN past a path's end. A batch can be indexed.

    Attributes:
        columns: the coefficients' names, the intercept first.
        measure: what cross-validation scored, or None without it.
        alpha: the mixture of penalties; of several, the one chosen.
        lambdas: the penalties (points,), falling.
        coef_path: the coefficients (points, columns), on the scale of the data.
        kkt: each point's largest violation of the optimality conditions, in standardised columns.
        deviance_ratio: the share of the null deviance that each point explains.
        cv_mean: each point's cross-validated score.
        cv_se: its standard error over the folds.
        status: "converged", "not_converged" or "separation".
        folds: each row's fold, or 0 if it was left out. None if saved without rows.
        candidates: a fit for each alpha, if there were several.
        n_dropped: how many of a table's rows were left out for a missing value.
    """

    _schema = LASSO

    likelihood: Likelihood
    columns: tuple[str, ...]
    spec: Spec | None
    measure: str | None
    has_offset: bool
    alpha: Presented
    lambdas: np.ndarray
    coef_path: np.ndarray
    kkt: np.ndarray
    deviance_ratio: np.ndarray
    cv_mean: np.ndarray
    cv_se: np.ndarray
    status: Presented
    folds: Presented
    candidates: tuple["LassoFit", ...] = ()
    saved_fold_sizes: np.ndarray | None = None
    n_dropped: int = 0

    def __post_init__(self) -> None:
        for name in _ARRAYS:  # users get these very arrays, from which the choices are made
            if isinstance(getattr(self, name), np.ndarray):
                getattr(self, name).setflags(write=False)

    @property
    def batched(self) -> bool:
        """Whether it is a batch."""
        return self.lambdas.ndim > 1

    @property
    def fold_sizes(self) -> np.ndarray:
        """The number of rows in each fold."""
        if self.saved_fold_sizes is not None:
            return self.saved_fold_sizes
        sizes = fold_totals(np.atleast_2d(self.folds)).astype(int)
        return sizes if self.batched else sizes[0]

    @property
    def nobs(self) -> Presented:
        """The rows that count: complete, with a weight, and not left out by `folds`."""
        return self.fold_sizes.sum(-1)

    @property
    def n_selected(self) -> np.ndarray:
        """The nonzero coefficients at each point, the intercept aside."""
        return (np.abs(self.coef_path[..., 1:]) > 0).sum(-1)

    @property
    def lambda_min(self) -> Presented:
        """The largest lambda with the best cross-validated score."""
        return self._pick(self.lambdas, "min")

    @property
    def lambda_1se(self) -> Presented:
        """The largest lambda that scores within one standard error of the best."""
        return self._pick(self.lambdas, "1se")

    @property
    def cv_best(self) -> Presented:
        """The best cross-validated score."""
        return self._pick(self.cv_mean, "min")

    @property
    def coef(self) -> Presented:
        """At `lambda_min`, the intercept first."""
        return self.coef_at("min")

    def lambda_at(self, at: str | float) -> Presented:
        """The penalty that `at` stands for.

        Args:
            at: "min", "1se" or a lambda.

        Returns:
            A number, or one for each member of a batch.
        """
        return self._pick(self.lambdas, at) if isinstance(at, str) else np.full_like(self.alpha, at)[()]

    def coef_at(self, at: str | float) -> Presented:
        """The coefficients at one point of the path.

        Args:
            at: "min", "1se" or a lambda. Between two of the path's, they are interpolated as in glmnet.

        Returns:
            A Series for one fit of a formula, and otherwise an array. The intercept is first.
        """
        coef = self._pick(self.coef_path, at) if isinstance(at, str) else self._interpolate(at)
        return coef if self.spec is None or self.batched else pd.Series(coef, list(self.columns), name="coef")

    def predict(
        self, data: object, *, at: str | float = "min", type: str = "response", offset: ArrayLike = None
    ) -> Presented:
        """Predict new rows.

        Args:
            data: a table, or a matrix without the intercept. An incomplete row of a table gives NaN.
            at: "min", "1se" or a lambda.
            type: "response" for the mean, or "link" for the linear predictor.
            offset: the new rows' offset, if the fit had one that its formula does not name.

        Returns:
            A value for each row, and for each member of a batch. One fit gives a Series for a table.
        """
        require_choice("type", type, "response", "link")
        if data is None:
            raise ValueError("A penalised fit keeps no rows: pass the data to predict.")
        rows = rows_of(self._predictors, data, offset=offset)
        coef = np.atleast_2d(self.coef_at(at))
        X = rows.X if rows.frame is None else rows.X[..., 1:]
        values = coef[:, :1] + fixed_part(X, coef[:, 1:], rows.offset)
        if type == "response":
            values = inverse_link(self.likelihood, self.likelihood.starts[None], values).value
        if rows.frame is None:
            return values if self.batched else values[0]
        whole = np.full((len(values), len(rows.frame.rows) + rows.frame.n_dropped), np.nan)
        whole[:, rows.frame.rows] = values
        return whole if self.batched else pd.Series(whole[0], Table(data).index)

    @cached_property
    def _predictors(self) -> Description:
        """The model without its intercept, by which new rows are read and checked."""
        model = Description(self.likelihood, Options(), self.columns[1:], (), None, np.ravel(self.nobs), True)
        return replace(model, spec=self.spec, facts=RowFacts(has_offset=self.has_offset))

    def to_frame(self) -> pd.DataFrame:
        """The paths as a table.

        Returns:
            A row for each point of each path, with its coefficients. Several alphas are all listed.
        """
        if self.candidates:
            return pd.concat([fit.to_frame() for fit in self.candidates], ignore_index=True)
        kept = np.isfinite(self.lambdas)
        facts = {"member": np.nonzero(kept)[0]} if self.batched else {}
        facts["alpha"] = np.broadcast_to(np.expand_dims(self.alpha, -1), kept.shape)[kept]
        facts["lambda"] = self.lambdas[kept]
        cv = ("cv_mean", "cv_se") if self.measure else ()
        facts |= {name: getattr(self, name)[kept] for name in ("n_selected", "deviance_ratio", "kkt", *cv)}
        # A predictor called "alpha" or "lambda" must not hide the column of that name.
        columns = [f"coef:{name}" if name in facts else name for name in self.columns]
        return pd.concat([pd.DataFrame(facts), pd.DataFrame(self.coef_path[kept], columns=columns)], axis=1)

    def summary(self) -> Report:
        """The chosen lambdas and their coefficients, or without cross-validation some points of the path.

        Returns:
            A report that prints as text, and shows as HTML in a notebook.
        """
        alphas = set(np.ravel([fit.alpha for fit in self.candidates or [self]]))
        kind = {(1,): "Lasso", (0,): "Ridge"}.get(tuple(alphas), "Elastic net")
        title = f"{kind}: {self.likelihood.family.name} family, {self.likelihood.link.name} link"
        if self.batched:
            return Report(title, [_facts(self), *(_across_members(self) if self.measure else ())])
        tables = _choices(self) if self.measure else _some_points(self)
        return Report(title, [_facts(self), _EXPLANATIONS.get(self.status, ""), *tables])

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.batched:
            raise TypeError("This is one fit, not a batch.")
        return len(self.lambdas)

    def __getitem__(self, which: int | slice | ArrayLike) -> "LassoFit":
        chosen = np.arange(len(self))[which]
        arrays = {name: getattr(self, name) for name in (*_ARRAYS, "saved_fold_sizes")}
        arrays = {name: array[chosen] for name, array in arrays.items() if array is not None}
        likelihood = take_link(self.likelihood, np.atleast_1d(chosen))
        candidates = tuple(fit[chosen] for fit in self.candidates)
        return _trimmed(replace(self, likelihood=likelihood, candidates=candidates, **arrays))

    def _pick(self, values: np.ndarray, rule: str) -> Presented:
        """`values` (..., points, ...) at the point that the rule chooses; NaN if no point has a score."""
        if rule not in _RULES:
            raise ValueError(f'at must be "min", "1se" or a lambda, not {rule!r}.')
        if self.measure is None:
            if self.lambdas.shape[-1] > 1:
                raise ValueError(
                    "No lambda was chosen, as there were no folds: name one, as in coef_at(0.01)."
                )
            return self._at(values, np.zeros(self.lambdas.shape[:-1], int))
        loss = _losses(self.cv_mean, self.measure)
        index = _first_best(loss)
        if rule == "1se":
            index = (loss <= np.expand_dims(self._at(loss + self.cv_se, index), -1)).argmax(-1)
        return (self._at(values, index).T * np.where(loss.min(-1) < np.inf, 1, np.nan)).T

    def _at(self, values: np.ndarray, index: np.ndarray) -> Presented:
        """Each member's values at its own point."""
        return values[np.arange(len(index)), index] if self.batched else values[index]

    def _interpolate(self, at: float) -> np.ndarray:
        if not isinstance(at, Real) or not np.isfinite(at):
            raise ValueError(f'at must be "min", "1se" or a lambda, not {at!r}.')
        last = np.maximum(np.isfinite(self.lambdas).sum(-1) - 1, 0)
        below = np.minimum((self.lambdas > at).sum(-1), last)
        above = np.maximum(below - 1, 0)
        high, low = self._at(self.lambdas, above), self._at(self.lambdas, below)
        empty = ~self.coef_path[..., 0, 1:].any(-1)  # then every larger lambda has the same fit
        inside = (at >= low * (1 - 1e-6)) & ((at <= high * (1 + 1e-6)) | empty)
        if not self.batched and not inside:
            first, final = self.lambdas[0], self.lambdas[last]
            raise ValueError(f"lambda {at:g} is off the path, which runs from {first:g} to {final:g}.")
        share = np.clip((at - low) / np.where(high > low, high - low, np.inf), 0, 1)
        share = np.where(inside, share, np.nan)[..., None]
        return share * self._at(self.coef_path, above) + (1 - share) * self._at(self.coef_path, below)


def _trimmed(fit: LassoFit) -> LassoFit:
    """Without the points that lie past the end of every path."""
    points = slice(np.isfinite(fit.lambdas).sum(-1).max(initial=1))
    kept = (slice(None), points) if fit.batched else points
    arrays = {name: getattr(fit, name)[kept] for name in Paths._fields}
    return replace(fit, candidates=tuple(map(_trimmed, fit.candidates)), **arrays)


def _losses(scores: np.ndarray, measure: str | None) -> np.ndarray:
    """Smaller is better, and a missing score is worst."""
    return np.where(np.isnan(scores), np.inf, -scores if measure == "auc" else scores)


def _first_best(losses: np.ndarray) -> np.ndarray:
    least = losses.min(-1, keepdims=True)
    return (losses <= least + _TIED * np.abs(least)).argmax(-1)


def best_of(candidates: list[LassoFit]) -> LassoFit:
    """For each member, the alpha with the best cross-validated score; of equals, the first."""
    first = candidates[0]
    if len(candidates) == 1:
        return _trimmed(first)
    best = _first_best(_losses(np.stack([fit.cv_best for fit in candidates], -1), first.measure))
    chosen = {}
    for name in _ARRAYS:
        by_alpha = np.stack([getattr(fit, name) for fit in candidates], int(first.batched))
        chosen[name] = first._at(by_alpha, best)
    return _trimmed(replace(first, candidates=tuple(candidates), **chosen))


def warn(fit: LassoFit) -> LassoFit:
    """Warn once, in words for one fit and in counts for a batch."""
    if not fit.batched and fit.status != "converged":
        messages.warn_caller(_EXPLANATIONS[fit.status])
    elif np.any(fit.status != "converged"):
        messages.warn_caller(f"Of {len(fit)} penalised fits: {messages.counts(fit.status)}. See .status.")
    return fit


# The parts of a summary.


def _facts(fit: LassoFit) -> Section:
    facts: dict[str, object] = {"Formula": fit.spec.formula} if fit.spec else {}
    facts |= row_facts(fit.spec, fit.nobs, fit.n_dropped)
    if fit.batched:
        facts |= {"Members": len(fit), "Status": messages.counts(fit.status)}
    else:
        facts |= {"Alpha": f"{fit.alpha:g}", "Status": fit.status}
    facts["Predictors"] = len(fit.columns) - 1
    facts["Largest KKT residual"] = f"{np.nanmax(fit.kkt, initial=0):.1e}"
    if fit.measure:
        facts["Cross-validation"] = f"{fit.measure}, {np.atleast_2d(fit.fold_sizes).any(0).sum()} folds"
    return facts


def _some_points(fit: LassoFit) -> list[Section]:
    table = fit.to_frame()[["lambda", "n_selected", "deviance_ratio"]]
    points = np.unique(np.linspace(0, len(table) - 1, min(len(table), 12)).astype(int))
    return [(f"Path ({len(table)} lambdas)", table.iloc[points].reset_index(drop=True))]


def _choices(fit: LassoFit) -> list[Section]:
    by_point = np.column_stack([fit.lambdas, fit.cv_mean, fit.cv_se])
    chosen = [fit._pick(by_point, rule) for rule in _RULES]
    choices = pd.DataFrame(chosen, _RULES, ["lambda", fit.measure, "se"])
    coef = pd.DataFrame({rule: np.asarray(fit.coef_at(rule)) for rule in _RULES}, list(fit.columns))
    choices["selected"] = (coef.iloc[1:].abs() > 0).sum()
    sections = [("Chosen lambdas", choices), *_first_rows("Nonzero coefficients", coef[coef.any(axis=1)])]
    if fit.candidates:
        rows = [(f"{each.alpha:g}", each.lambda_min, each.cv_best) for each in fit.candidates]
        sections.insert(0, ("Alphas", pd.DataFrame(rows, columns=["alpha", "lambda_min", fit.measure])))
    return sections


def _across_members(fit: LassoFit) -> list[Section]:
    solved = np.isfinite(fit.lambda_min)
    coef = pd.DataFrame(fit.coef[solved, 1:], columns=list(fit.columns[1:]))
    choices = {"lambda_min": fit.lambda_min, "lambda_1se": fit.lambda_1se, fit.measure: fit.cv_best}
    members = pd.DataFrame(choices)[solved].assign(selected=(coef != 0).sum(axis=1).to_numpy(float))
    spread = members.quantile([0.25, 0.5, 0.75]).T.set_axis(["25%", "median", "75%"], axis=1)
    chosen = pd.DataFrame({"share selected": (coef != 0).mean(), "mean": coef.mean()})
    chosen = chosen[(coef != 0).any()].sort_values("share selected", ascending=False, kind="stable")
    return [("Across members", spread), *_first_rows("Coefficients at lambda_min", chosen)]


def _first_rows(heading: str, table: pd.DataFrame) -> list[Section]:
    rest = len(table) - _MOST_ROWS
    return [(heading, table.head(_MOST_ROWS)), f"... and {rest} more: see .coef." if rest > 0 else ""]
