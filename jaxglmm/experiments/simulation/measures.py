"""Performance measures of an estimator over replicates, each with its Monte Carlo standard error."""

import numpy as np

from ...numerics.status import Status
from .records import FAILURES, STATUSES

WITH_ERRORS = ("bias", "empirical_se", "model_se", "rmse", "coverage", "rejection", "selected")
MEASURES = ("mean", *(name + suffix for name in WITH_ERRORS for suffix in ("", "_mcse")), "used")
COUNTS = ("replicates", "singular", "boundary", "separation", "failed")
_UNDEFINED = (np.nan, np.nan)


def counts(status: np.ndarray) -> list[int]:
    """The `COUNTS` of some fits' statuses."""
    found = np.bincount(status, minlength=len(STATUSES))
    kinds = found[[Status.singular, Status.boundary, Status.separation]]
    return [len(status), *kinds, found[list(FAILURES)].sum()]


def measures(values: np.ndarray, truth: float, level: float, selects: bool) -> list[float]:
    """The `MEASURES` of one term's fields (fields, B).

    Moments and coverage are over the finite estimates. Rejections are out of all replicates, since an
    analysis that fails finds no effect.
    """
    used = np.isfinite(values[0])
    estimate, se, lower, upper = values[:4] if used.all() else values[:4, used]
    size = len(estimate)
    mean, mean_mcse = _mean(estimate)
    variance = np.multiply(_mean((estimate - mean) ** 2), size / (size - 1)) if size > 1 else _UNDEFINED
    known = not np.isnan(truth)
    found = {
        "bias": (mean - truth, mean_mcse) if known else _UNDEFINED,
        "empirical_se": _root(*variance),
        "model_se": _root(*_mean(se[np.isfinite(se)] ** 2)),
        "rmse": _root(*_mean((estimate - truth) ** 2)),
        "coverage": _share((lower <= truth) & (truth <= upper), known and not np.isnan(lower).all()),
        "rejection": _share(values[4] < 1 - level, not np.isnan(values[4]).all()),
        "selected": _share(np.abs(values[0]) > 0, selects),
    }
    return [mean, *(part for name in WITH_ERRORS for part in found[name]), size]


def _mean(values: np.ndarray) -> tuple[float, float]:
    """With its standard error."""
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return values.mean() if len(values) else np.nan, error


def _root(mean: float, error: float) -> tuple[float, float]:
    """A mean's square root, with an error by the delta method, which needs no normal estimates."""
    return np.sqrt(mean), error / (2 * np.sqrt(mean)) if mean else error


def _share(events: np.ndarray, defined: bool) -> tuple[float, float]:
    """With its binomial standard error."""
    share = np.count_nonzero(events) / len(events) if defined else np.nan
    return share, np.sqrt(share * (1 - share) / max(len(events), 1))
