"""Standard errors of a GLM that trust neither its variance function nor independence within clusters."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..model.checks import require_choice
from ..model.inputs import row_labels
from .estimates import Estimates, Robust
from .prediction import pieces, rows_of
from .prediction.predictions import expected

_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}  # of one minus the leverage, which divides a score
_ENTRIES = 1 << 22
_ALONE = 1e-8  # with leverage this close to 1, a row or cluster determines a coefficient by itself


def robust(fit: Estimates, type: str, cluster: object) -> Estimates:
    """The same fit with the sandwich covariance that `Fit.robust` describes."""
    require_choice("type", type, *_POWERS)
    fit.model.require_known_link("Robust errors")
    if fit.groups:
        raise ValueError("Robust errors are for GLMs: fit glm() and pass the grouping factor as cluster.")
    model_covariance = covariance = fit.robust.model_covariance if fit.robust else fit.solution.covariance
    plain = replace(fit, solution=fit.solution._replace(covariance=covariance))
    codes = cluster_codes(fit, cluster)
    size, step = len(covariance), max(_ENTRIES // (fit.training.inputs.n * covariance[0].size + 1), 1)
    parts = [
        _sandwich(plain.take(np.arange(at, min(at + step, size))), type, codes) for at in range(0, size, step)
    ]
    covariance, units = map(np.concatenate, zip(*parts, strict=True))
    if codes is None:
        robust = Robust(f"robust standard errors ({type})", model_covariance)
    elif units.max() < 2:
        raise ValueError("cluster must have at least two levels.")
    else:
        robust = Robust(f"cluster-robust standard errors ({type})", model_covariance, units)
    return replace(fit, solution=fit.solution._replace(covariance=covariance), robust=robust)


def cluster_codes(fit: Estimates, cluster: Any) -> np.ndarray | None:
    if cluster is None:
        return None
    inputs = fit.training.inputs
    frame = fit.model.frame
    n = inputs.n
    if isinstance(cluster, str):
        if frame is None or cluster not in frame.data:
            raise ValueError(
                f"The model has no column {cluster!r}: pass its values, as in data[{cluster!r}]."
            )
        cluster = frame.data[cluster]
    labels = np.asarray(row_labels(inputs, frame).match(cluster, "cluster"))
    if labels.shape != (n,):
        raise ValueError(f"cluster must have a label for each of the {n} rows, not shape {labels.shape}.")
    codes = pd.factorize(labels)[0]
    if (missing := np.flatnonzero(codes < 0)).size:
        raise ValueError(
            f"cluster is missing in row {missing[0] if frame is None else frame.index[missing[0]]}."
        )
    return codes


def _sandwich(fit: Estimates, type: str, codes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The covariance, in which any dispersion is held fixed, and the number of rows or clusters."""
    inputs, found, free = fit.training.inputs, pieces(fit), len(fit.likelihood.link.free)
    if fit.likelihood.family.extras and not fit.likelihood.family.exponential:
        raise ValueError(
            f"Robust errors would take the {fit.family} family's parameters as known. Use bootstrap()."
        )
    design, k = np.broadcast_to(inputs.X, (inputs.size, inputs.n, inputs.p)), inputs.p + free
    if free:
        design = np.dstack([design, expected(fit, rows_of(fit.model), "response", "zero").shifts[..., :free]])
    root = _root(fit.solution.covariance[:, :k, :k])
    rows = (design @ root).swapaxes(0, 1)  # whitened, and rows first
    weights = (found.curvature if fit.options.information == "observed" else found.information).T[..., None]
    scores, units = rows * found.score.T[..., None], fit.model.rows_used
    if codes is None:
        scores *= _inflation((weights * rows**2).sum(-1, keepdims=True), type)
    else:
        scores = _level_sums(scores, codes)
        units = np.broadcast_to((_level_sums(inputs.weights.T, codes) > 0).sum(0), inputs.size)
        if _POWERS[type]:
            products = _level_sums(np.nan_to_num((weights * rows)[..., None] * rows[..., None, :]), codes)
            leverages, axes = np.linalg.eigh(products)
            scores = (
                axes @ (_inflation(leverages, type) * (scores[..., None, :] @ axes)[..., 0, :])[..., None]
            )[..., 0]
    influence = root @ scores.transpose(1, 2, 0)
    covariance = fit.solution.covariance.copy()
    covariance[:, :k, :k] = (
        influence @ influence.swapaxes(1, 2) * _correction(fit, type, codes, units)[:, None, None]
    )
    return covariance, units


def _level_sums(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Sums over the first axis, by level."""
    sums = np.zeros((codes.max(initial=0) + 1, *values.shape[1:]))
    np.add.at(sums, codes, values)
    return sums


def _root(covariance: np.ndarray) -> np.ndarray:
    """R with R R' the covariance, whatever the scales, and with zeros for aliased columns."""
    se = np.sqrt(np.abs(np.diagonal(covariance, 0, 1, 2)))[..., None]
    safe = np.where(se > 0, se, 1.0)
    sizes, axes = np.linalg.eigh(np.nan_to_num(covariance / safe / safe.swapaxes(1, 2)))
    return se * axes * np.sqrt(np.maximum(sizes, 0))[:, None]


def _inflation(leverage: np.ndarray, type: str) -> np.ndarray:
    left = 1 - leverage
    return np.where(left > _ALONE, left, 1.0) ** -_POWERS[type]


def _correction(fit: Estimates, type: str, codes: np.ndarray | None, units: np.ndarray) -> np.ndarray:
    n, spare = fit.model.rows_used, np.reshape(fit.df_resid, -1) + 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for_clusters = np.ones(len(n)) if codes is None or _POWERS[type] else units / (units - 1)
        return for_clusters * ((n - (codes is not None)) / spare if type == "HC1" else 1.0)
