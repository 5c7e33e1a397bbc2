"""Predictions with their standard errors and intervals."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jax.typing import ArrayLike

from ...design.table import Table
from ...families import Likelihood
from ...fitting.link_slopes import link_slopes, moves_with_link
from ...model import messages
from ...model.checks import require_choice
from ...model.linear_predictor import linear, margins
from ...model.new_rows import Rows, rows_of
from ...model.operands import take
from .. import degrees, wald
from ..estimates import Estimates, Presented
from .errors import given_modes
from .predictor import effect_variance, inverse_link, means


class Prediction(NamedTuple):
    """What `predict(se=True)` gives where there are no labels: arrays with an entry for each row.

    Attributes:
        fit: the prediction.
        se: its standard error.
        lower: the lower limit of the mean. The interval is symmetric on the link's scale.
        upper: its upper limit.
    """

    fit: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        """The predictions as a tidy table.

        Returns:
            A row for each. A batch's are numbered in `member` and `row`.
        """
        shape = self.fit.shape
        places = dict(zip(("member", "row"), np.indices(shape), strict=True)) if len(shape) > 1 else {}
        return wald.flattened(places | self._asdict(), shape)


class Expected(NamedTuple):
    """Arrays (B, n). `shifts` (B, n, m) is how far each parameter after the coefficients moves eta."""

    eta: np.ndarray
    variance: np.ndarray | None  # of the effects that are averaged over
    value: np.ndarray
    by_eta: np.ndarray
    shifts: np.ndarray


def predict(
    fit: Estimates,
    data: object = None,
    *,
    type: str = "response",
    se: bool = False,
    level: float = 0.95,
    random: str = "modes",
    allow_new_groups: bool = False,
    offset: str | ArrayLike | None = None,
    groups: object = None,
    Z: object = None,
) -> Presented:
    """Predict the mean of some rows.

    Args:
        data: a table, or a matrix with the fit's columns. The default is the training rows.
        type: "response" for the mean, or "link" for the linear predictor.
        se: whether to add standard errors and confidence limits.
        level: those limits' coverage.
        random: "modes" (each group's own effects), "zero" (a typical group) or "average" (over the
            population of groups).
        allow_new_groups: give a group not seen in training effects of zero, where it would be refused.
        offset: what each new row adds to the linear predictor.
        groups: a matrix's group labels, as in `fit_glmm`. Without them its effects are zero.
        Z: the covariates of a matrix's random effects.

    Returns:
        A value for each row; with `se`, a `Prediction` or a table of one. An incomplete row gives NaN, as
        does one that the training rows do not determine.
    """
    require_choice("type", type, "response", "link")
    require_choice("random", random, "modes", "zero", "average")
    at = rows_of(fit.model, data, random, allow_new_groups, offset, groups, Z)
    found = expected(fit, at, type, random)
    columns = [found.value, *(_uncertainty(fit, at, found, type, random, level) if se else ())]
    undetermined = _undetermined(fit, at, data is None)
    if undetermined.any():
        columns = [np.where(undetermined, np.nan, column) for column in columns]
    index = fit.model.index
    if data is not None:
        columns, index = _with_incomplete_rows(columns, at, data)
    if not se:
        return fit.present(columns[0], index, copy=False)
    if fit.labelled and index is not None:
        return fit.present(np.stack(columns, -1), index, Prediction._fields)
    return Prediction(*map(fit.present, columns))


def expected(fit: Estimates, at: Rows, type: str, random: str) -> Expected:
    """The rows' predictions, with what the delta method needs."""
    eta = linear(fit.raw, at, random)
    if type == "link":
        value = np.where(margins(fit.raw, at) == 0, eta, np.copysign(np.inf, eta))
        shifts = np.broadcast_to(0.0, (*eta.shape, fit.solution.x.shape[1] - fit.raw.p))
        return Expected(eta, None, value, np.broadcast_to(1.0, eta.shape), shifts)
    variance = None
    by_chol = np.broadcast_to(0.0, (*eta.shape, fit.raw.chol.shape[1]))
    if random == "average" and fit.groups:
        variance, by_chol = effect_variance(fit, at)
    mean = means(fit, eta, variance)
    slopes = np.concatenate([mean.by_variance[..., None] * by_chol, mean.by_extra], -1)
    by_eta = np.asarray(mean.by_eta)
    return Expected(eta, variance, np.asarray(mean.value), by_eta, _as_shifts(slopes, by_eta))


def _as_shifts(slopes: np.ndarray, by_eta: np.ndarray) -> np.ndarray:
    return np.divide(slopes, by_eta[..., None], out=np.zeros_like(slopes), where=by_eta[..., None] != 0)


def all_shifts(fit: Estimates, found: Expected, type: str) -> np.ndarray:
    """`found.shifts`, and then those by which a learnt link's uncertainty moves a mean directly."""
    if type == "link" or fit.likelihood.link.uncertainty is None:
        return found.shifts

    def mean(likelihood: Likelihood) -> np.ndarray:
        return inverse_link(likelihood, fit.raw.extra, found.eta, found.variance).value

    slopes = link_slopes(fit.likelihood, mean, found.value)
    return np.concatenate([found.shifts, _as_shifts(slopes, found.by_eta)], -1)


def joint_covariance(fit: Estimates, type: str) -> np.ndarray:
    """That of the coefficients and of whatever `all_shifts` covers."""
    if type == "link" or fit.likelihood.link.uncertainty is None:
        return fit.solution.covariance
    if fit.model.problem is None:
        raise ValueError(
            "Under a learnt link, standard errors of means need the training rows. Save the fit with "
            'rows=True, or use type="link".'
        )
    moves = moves_with_link(fit.training, fit.solution)
    size, _, count = moves.shape
    of_link = np.broadcast_to(np.eye(count), (size, count, count))
    return np.block([[fit.solution.covariance, moves], [moves.mT, of_link]])


def _uncertainty(
    fit: Estimates, at: Rows, found: Expected, type: str, random: str, level: float
) -> list[np.ndarray]:
    """The standard error by the delta method, and the limits."""
    X = np.broadcast_to(at.X, (*found.eta.shape, fit.raw.p))
    own = np.zeros(1)  # the variance of the rows' own effects
    if random == "modes" and at.factors:
        if fit.model.problem is None:
            raise ValueError(
                "Standard errors given each group's own effects need the training rows. Save the fit with "
                'rows=True, or predict with random="zero" or "average".'
            )
        own, through_modes = given_modes(fit, at.factors)
        X = X + through_modes
    slopes = np.concatenate([X, all_shifts(fit, found, type)], -1)
    error = wald.standard_error(slopes, joint_covariance(fit, type))
    reference = degrees.of_contrasts(fit, at.X)
    tested = np.sqrt((error * reference.inflation) ** 2 + np.abs(own))
    error = np.where(margins(fit.raw, at) == 0, np.sqrt(error**2 + np.abs(own)), np.nan)
    limits = wald.interval(found.eta, np.where(np.isnan(error), np.nan, tested), reference.df, level)
    if type == "response":
        limits = _limits_of_mean(fit, found, limits)
    return [np.abs(found.by_eta) * error, limits[..., 0], limits[..., 1]]


def _limits_of_mean(fit: Estimates, found: Expected, limits: np.ndarray) -> np.ndarray:
    if fit.link in ("inverse", "sqrt"):  # past zero, these links turn round
        limits = np.where(limits * found.eta[..., None] < 0, np.copysign(0.0, found.eta[..., None]), limits)
    ends = np.stack([means(fit, limits[..., k], found.variance).value for k in (0, 1)], -1)
    return np.clip(np.sort(ends), *fit.likelihood.family.range)


def _with_incomplete_rows(
    columns: list[np.ndarray], at: Rows, data: object
) -> tuple[list[np.ndarray], pd.Index | None]:
    if at.frame is None:
        return columns, None
    total = len(at.frame.rows) + at.frame.n_dropped
    whole = np.full((len(columns), len(columns[0]), total), np.nan)
    whole[..., at.frame.rows] = columns
    return list(whole), Table(data).index


def _undetermined(fit: Estimates, at: Rows, training: bool) -> np.ndarray:
    """The predictions (B, n) that the training rows do not determine."""
    if not fit.knows_estimability or not (fit.solution.aliased.any() or fit.solution.direction.any()):
        return np.zeros((1, 1), bool)
    if training:  # only a row of weight zero can be one
        return np.isnan(fit.inestimable(at.X * (fit.training.inputs.weights == 0)[..., None]))
    undetermined = np.isnan(fit.inestimable(at.X))
    if undetermined.any():
        count = f"{undetermined.sum():,} predictions"
        messages.warn_caller(f"{count} {_cause(fit, at, undetermined)}, so they are NaN.", UserWarning)
    return undetermined


def _cause(fit: Estimates, at: Rows, undetermined: np.ndarray) -> str:
    """Of the first such prediction."""
    member, row = np.argwhere(undetermined)[0]
    moves = fit.estimability[member].aliased.components(take(at.X, [member])[0, row])
    if not moves.any():
        return "lie where separation leaves either outcome possible"
    column = np.array(fit.columns)[fit.solution.aliased[member]][np.argmax(moves != 0)]
    return f"depend on {column}, which the training rows could not estimate"
