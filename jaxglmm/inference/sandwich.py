"""Standard errors of a GLM that trust neither its variance function nor independence within clusters."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..model.checks import require_choice
from ..model.inputs import row_labels
from .prediction import pieces, rows_of
from .prediction.predictions import expected

if TYPE_CHECKING:
    from ..results.fit import Fit

_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}  # of one minus the leverage, which divides a score
_ENTRIES = 1 << 22
_ALONE = 1e-8  # with leverage this close to 1, a row or cluster determines a coefficient by itself


def robust(fit: "Fit", type: str = "HC3", cluster: Any = None) -> "Fit":
    """The same fit with sandwich standard errors, which its tests, intervals and predictions then use.

    `type` is "HC0" to "HC3", as in R's sandwich. `cluster` labels the rows, or names a column of the model;
    tests are then t on one degree of freedom fewer than there are clusters.
    """
    require_choice("type", type, *_POWERS)
    fit.require_known_link("Robust errors")
    if fit.groups:
        raise ValueError("Robust errors are for GLMs: fit glm() and pass the grouping factor as cluster.")
    known = {name: value for name, value in fit.known.items() if name not in ("df", "clusters")}
    covariance = known.setdefault("model_covariance", fit.solution.covariance)
    plain, codes = (
        replace(fit, solution=fit.solution._replace(covariance=covariance)),
        cluster_codes(fit, cluster),
    )
    size, step = len(covariance), max(_ENTRIES // (fit.training.inputs.n * covariance[0].size + 1), 1)
    parts = [
        _sandwich(plain.take(np.arange(at, min(at + step, size))), type, codes) for at in range(0, size, step)
    ]
    covariance, units = map(np.concatenate, zip(*parts, strict=True))
    known["errors"] = f"{'robust' if codes is None else 'cluster-robust'} standard errors ({type})"
    if codes is not None:
        if units.max() < 2:
            raise ValueError("cluster must have at least two levels.")
        known["clusters"] = units
    return replace(fit, solution=fit.solution._replace(covariance=covariance), known=known)


def cluster_codes(fit: "Fit", cluster: Any) -> np.ndarray | None:
    if cluster is None:
        return None
    inputs = fit.training.inputs
    frame = fit.frame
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


def _sandwich(fit: "Fit", type: str, codes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The covariance, in which any dispersion is held fixed, and the number of rows or clusters."""
    inputs, found, free = fit.training.inputs, pieces(fit), len(fit.likelihood.link.free)
    design, k = np.broadcast_to(inputs.X, (inputs.size, inputs.n, inputs.p)), inputs.p + free
    if free:
        design = np.dstack([design, expected(fit, rows_of(fit), "response", "zero").shifts[..., :free]])
    root = _root(fit.solution.covariance[:, :k, :k])
    rows = (design @ root).swapaxes(0, 1)  # whitened, and rows first
    weights = (found.curvature if fit.options.information == "observed" else found.information).T[..., None]
    scores, units = rows * found.score.T[..., None], fit.rows_used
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


def _correction(fit: "Fit", type: str, codes: np.ndarray | None, units: np.ndarray) -> np.ndarray:
    n, spare = fit.rows_used, np.reshape(fit.df_resid, -1) + 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for_clusters = np.ones(len(n)) if codes is None or _POWERS[type] else units / (units - 1)
        return for_clusters * ((n - (codes is not None)) / spare if type == "HC1" else 1.0)
