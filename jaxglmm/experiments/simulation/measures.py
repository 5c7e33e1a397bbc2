"""Performance measures of an estimator over replicates, each with its Monte Carlo standard error."""

import numpy as np

from ...numerics.status import Status
from .records import FAILURES, STATUSES

_MEASURES = ("bias", "empirical_se", "model_se", "rmse", "coverage", "rejection", "selected")
MEASURES = ("mean", *(name + suffix for name in _MEASURES for suffix in ("", "_mcse")))
COUNTS = ("replicates", "singular", "boundary", "separation", "failed")


def counts(status: np.ndarray) -> dict[str, int]:
    found = np.bincount(status, minlength=len(STATUSES))
    kinds = found[[Status.singular, Status.boundary, Status.separation]]
    return dict(zip(COUNTS, map(int, (len(status), *kinds, found[list(FAILURES)].sum())), strict=True))


def measures(values: np.ndarray, truth: float, level: float, selects: bool) -> dict[str, float]:
    """From one term's fields (fields, B). Moments and coverage are over the finite estimates. Rejections
    are out of all replicates, since an analysis that fails finds no effect.
    """
    used = np.isfinite(values[0])
    estimate, se, lower, upper = values[:4] if used.all() else values[:4, used]
    (mean, mean_mcse), size = _mean(estimate), len(estimate)
    found = {
        "bias": (mean - truth, mean_mcse + 0 * truth),
        "empirical_se": _root(*np.multiply(_mean((estimate - mean) ** 2), size / max(size - 1, 1)))
        if size > 1
        else (np.nan, np.nan),
        "model_se": _root(*_mean(se[np.isfinite(se)] ** 2)),
        "rmse": _root(*_mean((estimate - truth) ** 2)),
        "coverage": _share((lower <= truth) & (truth <= upper), truth == truth and not np.isnan(lower).all()),
        "rejection": _share(values[4] < 1 - level, not np.isnan(values[4]).all()),
        "selected": _share(np.abs(values[0]) > 0, selects),
    }
    flat = (mean, *(float(part) for name in _MEASURES for part in found[name]))
    return dict(zip(MEASURES, flat, strict=True)) | {"used": size}


def _mean(values: np.ndarray) -> tuple[float, float]:
    size = len(values)
    return values.mean() if size else np.nan, values.std(ddof=1) / np.sqrt(size) if size > 1 else np.nan


def _root(mean: float, error: float) -> tuple[float, float]:
    """By the delta method, which needs no normal estimates."""
    return np.sqrt(mean), error / (2 * np.sqrt(mean)) if mean else error


def _share(events: np.ndarray, defined: bool) -> tuple[float, float]:
    if not defined:
        return np.nan, np.nan
    share = np.count_nonzero(events) / len(events)
    return share, np.sqrt(share * (1 - share) / len(events))
