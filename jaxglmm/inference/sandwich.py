"""Standard errors of a GLM that trust neither its variance function nor independence within clusters."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..model.checks import require_choice
from ..model.inputs import row_labels
from ..model.new_rows import rows_of
from ..runtime import chunks
from .estimates import Estimates, Robust
from .prediction.predictions import expected
from .prediction.predictor import family_scores, pieces

_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}  # of one minus the leverage, which divides a score
_ENTRIES = 1 << 22
_ALONE = 1e-8  # with leverage this close to 1, a row or cluster determines a coefficient by itself


def robust(fit: Estimates, type: str, cluster: object) -> Estimates:
    """The same fit with the sandwich covariance that `Fit.robust` describes."""
    require_choice("type", type, *_POWERS)
    fit.model.require_known_link("Robust errors")
    if fit.groups:
        raise ValueError("Robust errors are for GLMs: fit glm() and pass the grouping factor as cluster.")
    model_covariance = fit.robust.model_covariance if fit.robust else fit.solution.covariance
    plain = replace(fit, solution=fit.solution._replace(covariance=model_covariance))
    codes = cluster_codes(fit, cluster)
    parts = chunks(fit.size, fit.training.inputs.n * model_covariance[0].size, _ENTRIES)
    found = [_sandwich(plain.take(np.arange(fit.size)[part]), type, codes) for part in parts]
    covariance, units = map(np.concatenate, zip(*found, strict=True))
    robust = Robust(f"robust standard errors ({type})", model_covariance)
    if codes is not None:
        if units.max() < 2:
            raise ValueError("cluster must have at least two levels.")
        robust = Robust(f"cluster-{robust.description}", model_covariance, units)
    return replace(fit, solution=fit.solution._replace(covariance=covariance), robust=robust)


def cluster_codes(fit: Estimates, cluster: object) -> np.ndarray | None:
    """0, 1, ... for each training row's cluster, from a column's name or from labels."""
    if cluster is None:
        return None
    inputs = fit.training.inputs
    frame = fit.model.frame
    if isinstance(cluster, str):
        if frame is None or cluster not in frame.data:
            raise ValueError(
                f"The model has no column {cluster!r}: pass its values, as in data[{cluster!r}]."
            )
        cluster = frame.data[cluster]
    labels = np.asarray(row_labels(inputs, frame).match(cluster, "cluster"))
    if labels.shape != (inputs.n,):
        raise ValueError(
            f"cluster must have a label for each of the {inputs.n} rows, not shape {labels.shape}."
        )
    codes = pd.factorize(labels)[0]
    if (codes < 0).any():
        row = np.argmax(codes < 0)
        raise ValueError(f"cluster is missing in row {row if frame is None else frame.index[row]}.")
    return codes


def _sandwich(fit: Estimates, type: str, codes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The covariance, and the number of rows or clusters.

    An exponential family's dispersion is orthogonal to the mean's parameters, so it is held fixed. A user's
    family's parameters join the sandwich, but only the scores through the mean are corrected for leverage.
    """
    inputs = fit.training.inputs
    found = pieces(fit)
    design = np.broadcast_to(inputs.X, (fit.size, inputs.n, inputs.p))
    if fit.likelihood.link.free:
        shifts = expected(fit, rows_of(fit.model), "response", "zero").shifts
        design = np.dstack([design, shifts[..., fit.likelihood.of_link]])
    of_mean = design.shape[2]
    k = of_mean if fit.likelihood.family.exponential else fit.raw.layout.size
    root = _root(fit.solution.covariance[:, :k, :k])
    rows = (design @ root[:, :of_mean]).swapaxes(0, 1)  # whitened, and rows first
    weights = (found.curvature if fit.options.information == "observed" else found.information).T[..., None]
    scores = _level_sums(rows * found.score.T[..., None], codes)
    if codes is None:
        scores *= _inflation((weights * rows**2).sum(-1, keepdims=True), type)
    elif _POWERS[type]:
        products = _level_sums(np.nan_to_num((weights * rows)[..., None] * rows[..., None, :]), codes)
        leverages, axes = np.linalg.eigh(products)
        along_axes = np.vecdot(axes.mT, scores[..., None, :]) * _inflation(leverages, type)
        scores = np.vecdot(axes, along_axes[..., None, :])
    if k > of_mean:
        scores += _level_sums((family_scores(fit) @ root[:, of_mean:]).swapaxes(0, 1), codes)
    units = np.broadcast_to((_level_sums(inputs.weights.T, codes) > 0).sum(0), fit.size)
    influence = root @ scores.transpose(1, 2, 0)
    covariance = fit.solution.covariance.copy()
    covariance[:, :k, :k] = influence @ influence.mT * _correction(fit, type, codes, units)[:, None, None]
    return covariance, units


def _level_sums(values: np.ndarray, codes: np.ndarray | None) -> np.ndarray:
    """Sums over the first axis, by cluster. Without clusters, each row is its own."""
    if codes is None:
        return values
    sums = np.zeros((codes.max(initial=0) + 1, *values.shape[1:]))
    np.add.at(sums, codes, values)
    return sums


def _root(covariance: np.ndarray) -> np.ndarray:
    """R with R R' the covariance, whatever the scales, and with zeros for aliased columns."""
    se = np.sqrt(np.abs(np.diagonal(covariance, 0, 1, 2)))[..., None]
    safe = np.where(se > 0, se, 1.0)
    sizes, axes = np.linalg.eigh(np.nan_to_num(covariance / safe / safe.mT))
    return se * axes * np.sqrt(np.maximum(sizes, 0))[:, None]


def _inflation(leverage: np.ndarray, type: str) -> np.ndarray:
    left = 1 - leverage
    return np.where(left > _ALONE, left, 1.0) ** -_POWERS[type]


@np.errstate(divide="ignore", invalid="ignore")
def _correction(fit: Estimates, type: str, codes: np.ndarray | None, units: np.ndarray) -> np.ndarray:
    """The factor (B,) by which R's sandwich allows for few rows or clusters."""
    factor = np.ones(fit.size) if codes is None or _POWERS[type] else units / (units - 1)
    rows = fit.model.rows_used - (codes is not None)
    return factor * rows / np.ravel(fit.df_resid) if type == "HC1" else factor
