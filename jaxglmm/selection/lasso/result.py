"""The result of `lasso` and `fit_lasso`."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...design import Spec
from ...design.labels import labels_of, match_columns
from ...design.table import Table
from ...families import Likelihood
from ...io.report import Report, Reported
from ...io.storage import Saveable
from ...links import Link
from ...model import messages
from ...model.checks import by_rows, numbers, require_choice, require_finite
from ...model.inputs import likelihood_operand, take_link
from ...runtime import Batched, bucket, run
from .paths import Paths
from .stored import LASSO
from .summary import summarise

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
    """One path or a batch. Arrays have the batch axis first if there is one, and NaN past a path's end.

    Wherever a point is chosen, `at` is "min", "1se" or a lambda.
    """

    _schema = LASSO

    likelihood: Likelihood
    columns: tuple[str, ...]  # the intercept first
    spec: Spec | None
    measure: str | None  # None without cross-validation
    has_offset: bool
    alpha: Any
    lambdas: np.ndarray  # (points,), falling
    coef_path: np.ndarray  # (points, columns), on the scale of the data
    kkt: np.ndarray  # the largest violation of the optimality conditions, in standardised columns
    deviance_ratio: np.ndarray  # the share of the null deviance explained
    cv_mean: np.ndarray
    cv_se: np.ndarray
    status: Any
    folds: Any  # each row's fold, or 0 if it was left out; None if saved without rows
    candidates: tuple["LassoFit", ...] = ()  # one for each alpha, if there were several
    saved_fold_sizes: np.ndarray | None = None
    n_dropped: int = 0  # a table's rows that were left out for a missing value

    def __post_init__(self) -> None:
        for name in _ARRAYS:  # users get these very arrays, from which the choices are made
            if isinstance(array := getattr(self, name), np.ndarray):
                array.setflags(write=False)

    @property
    def batched(self) -> bool:
        return self.lambdas.ndim > 1

    @property
    def fold_sizes(self) -> np.ndarray:
        """The number of rows in each fold."""
        if self.saved_fold_sizes is not None:
            return self.saved_fold_sizes
        count = int(self.folds.max(initial=1))
        sizes = [np.bincount(own, minlength=count + 1)[1:] for own in np.atleast_2d(self.folds)]
        return np.array(sizes, int).reshape(*self.folds.shape[:-1], count)

    @property
    def nobs(self) -> Any:
        return self.fold_sizes.sum(-1)

    @property
    def n_selected(self) -> np.ndarray:
        """The nonzero coefficients at each point, the intercept aside."""
        return (np.abs(self.coef_path[..., 1:]) > 0).sum(-1)

    @property
    def lambda_min(self) -> Any:
        """The largest lambda with the best cross-validated score."""
        return self._pick(self.lambdas, "min")

    @property
    def lambda_1se(self) -> Any:
        """The largest lambda that scores within one standard error of the best."""
        return self._pick(self.lambdas, "1se")

    @property
    def cv_best(self) -> Any:
        return self._pick(self.cv_mean, "min")

    @property
    def coef(self) -> Any:
        """At `lambda_min`, the intercept first."""
        return self.coef_at("min")

    def coef_at(self, at: str | float) -> Any:
        """Between two lambdas of the path it is interpolated linearly, as in glmnet."""
        coef = self._pick(self.coef_path, at) if isinstance(at, str) else self._interpolate(at)
        return coef if self.spec is None or self.batched else pd.Series(coef, list(self.columns), name="coef")

    def predict(
        self, data: Any, *, at: str | float = "min", type: str = "response", offset: Any = None
    ) -> Any:
        """The mean ("response") or the linear predictor ("link"). An incomplete row of a table gives NaN."""
        require_choice("type", type, "response", "link")
        if self.spec is None or isinstance(data, np.ndarray):
            X = self._check_matrix(data, offset)
            rows = labels_of(data, X.shape[-2], {"offset": offset})
            return self._predict(X, rows.match(offset, "offset"), at, type)
        frame = self.spec.apply(data, offset=offset)
        values = np.full((*self.lambdas.shape[:-1], len(frame.rows) + frame.n_dropped), np.nan)
        values[..., frame.rows] = self._predict(frame.X[:, 1:], frame.offset, at, type)
        return values if self.batched else pd.Series(values, Table(data).index)

    def to_frame(self) -> pd.DataFrame:
        """A row for each point of each path, with its coefficients. Several alphas are all listed."""
        if self.candidates:
            return pd.concat([fit.to_frame() for fit in self.candidates], ignore_index=True)
        kept = np.isfinite(self.lambdas)
        facts = {"member": np.nonzero(kept)[0]} if self.batched else {}
        facts["alpha"] = np.broadcast_to(np.expand_dims(self.alpha, -1), kept.shape)[kept]
        names = ("n_selected", "deviance_ratio", "kkt", *(("cv_mean", "cv_se") if self.measure else ()))
        facts |= {"lambda": self.lambdas[kept]} | {name: getattr(self, name)[kept] for name in names}
        # A predictor called "alpha" or "lambda" must not hide the column of that name.
        columns = [f"coef:{name}" if name in facts else name for name in self.columns]
        return pd.concat([pd.DataFrame(facts), pd.DataFrame(self.coef_path[kept], columns=columns)], axis=1)

    def summary(self) -> Report:
        """Prints as text, and shows as HTML in a notebook."""
        return summarise(self, "" if self.batched else _EXPLANATIONS.get(self.status, ""))

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.batched:
            raise TypeError("This is one fit, not a batch.")
        return len(self.lambdas)

    def __getitem__(self, which: Any) -> "LassoFit":
        chosen = np.arange(len(self))[which]
        arrays = {name: getattr(self, name) for name in (*_ARRAYS, "saved_fold_sizes")}
        return replace(
            self,
            likelihood=take_link(self.likelihood, np.atleast_1d(chosen)),
            candidates=tuple(fit[chosen] for fit in self.candidates),
            **{name: array[chosen] for name, array in arrays.items() if array is not None},
        ).trimmed()

    def trimmed(self) -> "LassoFit":
        """Without the points that lie past the end of every path."""
        kept = (slice(None),) * self.batched + (slice(np.isfinite(self.lambdas).sum(-1).max(initial=1)),)
        candidates = tuple(fit.trimmed() for fit in self.candidates)
        return replace(
            self, candidates=candidates, **{name: getattr(self, name)[kept] for name in Paths._fields}
        )

    def _pick(self, values: np.ndarray, rule: str) -> Any:
        """`values` (..., points, ...) at the point that the rule chooses; NaN if no point has a score."""
        if rule not in ("min", "1se"):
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

    def _at(self, values: np.ndarray, index: np.ndarray) -> Any:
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
        share = np.where(
            inside, np.clip((at - low) / np.where(high > low, high - low, np.inf), 0, 1), np.nan
        )[..., None]
        return share * self._at(self.coef_path, above) + (1 - share) * self._at(self.coef_path, below)

    def _check_matrix(self, data: Any, offset: Any) -> np.ndarray:
        names = list(self.columns[1:])
        X = numbers(match_columns(data, names), "X")
        members = (len(self), 1) if self.batched else ()
        if X.ndim < 2 or X.shape[-1] != len(names) or (X.ndim > 2 and (X.ndim > 3 or len(X) not in members)):
            raise ValueError(
                f"X must have shape (n, {len(names)}), or one such matrix a member, not {X.shape}."
            )
        require_finite(X if X.ndim == 3 else X[None], "X")
        if offset is None and self.has_offset:
            raise ValueError(
                "The model was fitted with an offset, so new rows need offset= too (0 for none)."
            )
        return X

    def _predict(self, X: np.ndarray, offset: Any, at: str | float, type: str) -> np.ndarray:
        coef, n = np.asarray(self.coef_at(at)), X.shape[-2]
        eta = coef[..., :1] + (coef[..., 1:] @ X.T if X.ndim == 2 else np.vecdot(X, coef[:, None, 1:]))
        if offset is not None:
            eta = eta + by_rows(offset, "offset", n)
        if type == "link":
            return eta
        link = likelihood_operand(self.likelihood).link
        return run(Link.mean, link, Batched(np.atleast_2d(eta), (bucket(n),)))[:, :n].reshape(eta.shape)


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
        return first
    best = _first_best(_losses(np.stack([fit.cv_best for fit in candidates], -1), first.measure))
    stacked = {
        name: np.stack([getattr(fit, name) for fit in candidates], int(first.batched)) for name in _ARRAYS
    }
    return replace(
        first, candidates=tuple(candidates), **{name: first._at(a, best) for name, a in stacked.items()}
    )


def warn(fit: LassoFit) -> LassoFit:
    """Warn once, in words for one fit and in counts for a batch."""
    if not fit.batched and fit.status != "converged":
        messages.warn_caller(_EXPLANATIONS[fit.status])
    elif np.any(fit.status != "converged"):
        messages.warn_caller(f"Of {len(fit)} penalised fits: {messages.counts(fit.status)}. See .status.")
    return fit
