"""When does a Richards link pay? A simulation over sample size, predictors and the true m."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from .. import links
from ..experiments.scan.batch import ScanBatch, linear_predictor
from ..experiments.scan.grid import LinkGrid
from ..inference import prediction, ratio
from ..inference.estimates import Estimates
from ..model.building import from_arrays
from ..model.checks import Seed, as_seed
from ..model.options import Options

KINDS = ("continuous", "binary", "mixed")
DESIGN = ["n", "predictors", "kind", "true_m"]
SPREAD = 2.0  # the standard deviation of the true linear predictor
_CHI_SQUARE_95 = 3.841458820694124


def simulate(
    sizes: Sequence[int] = (250, 500, 1000),
    predictors: Sequence[int] = (2, 5, 10),
    kinds: Sequence[str] = KINDS,
    true_m: Sequence[float] = (1.2, 2.0, 3.0),
    replicates: int = 100,
    test_rows: int = 250,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Fit the logit and the Richards link to data sets from each combination of four factors.

    Args:
        sizes: The numbers of training rows.
        predictors: The numbers of predictors.
        kinds: The types of predictor: some of "continuous", "binary" and "mixed".
        true_m: The true values of the link's parameter.
        replicates: How many data sets for each combination.
        test_rows: How many fresh rows score each fit.
        seed: A whole number or a JAX key.

    Returns:
        A row for each data set. Gains on the logit are in percentage points of the test rows.
    """
    if unknown := set(kinds) - set(KINDS):
        raise ValueError(f"kinds must be some of {KINDS}, not {unknown.pop()!r}.")
    counts = {"sizes": sizes, "predictors": predictors, "replicates": [replicates], "test_rows": [test_rows]}
    for name, values in counts.items():
        if not (len(values) and all(isinstance(value, int | np.integer) and value > 0 for value in values)):
            raise ValueError(f"{name} must hold positive whole numbers, not {values!r}.")
    generator = np.random.default_rng(as_seed(seed))
    grid = LinkGrid.of("binomial", "richards", None)
    tables = {}
    # Every cell is padded to the largest, with idle rows and zero columns, so that all share compiled code.
    rows = max(sizes) + test_rows
    for n, p, kind, m in product(sizes, predictors, kinds, true_m):
        X = _predictors(generator, (replicates, rows, max(predictors)), p, kind)
        y = generator.random(X.shape[:2]) < links.richards(m)(X[..., 1:].sum(-1) * SPREAD / np.sqrt(p))
        tables[n, p, kind, m] = _analyse(grid, X, y, np.arange(rows) < n, np.arange(rows) >= max(sizes), m)
    return pd.concat(tables, names=[*DESIGN, "replicate"]).reset_index()


def summarise(results: pd.DataFrame, by: Sequence[str] = DESIGN) -> pd.DataFrame:
    """Average a simulation's results.

    Args:
        results: What `simulate` gave.
        by: The factors to keep apart.

    Returns:
        Means over the data sets, and the standard errors of the mean gains.
    """
    return results.groupby(list(by), sort=False).agg(
        failed=("failed", "sum"),
        median_m=("m", "median"),
        at_bound=("at_bound", "mean"),
        coverage=("covered", "mean"),
        rejects_logit=("rejects_logit", "mean"),
        frozen_gain=("frozen_gain", "mean"),
        frozen_se=("frozen_gain", "sem"),
        refit_gain=("refit_gain", "mean"),
        refit_se=("refit_gain", "sem"),
    )


def _predictors(generator: np.random.Generator, shape: tuple[int, int, int], p: int, kind: str) -> np.ndarray:
    """An intercept, then p independent columns of variance 1. Binary ones have unequal shares."""
    X = np.zeros((*shape[:2], 1 + shape[2]))
    X[..., 0] = 1
    for j, share in enumerate(np.linspace(0.3, 0.6, p)):
        if kind == "binary" or (kind == "mixed" and j % 2):
            X[..., 1 + j] = ((generator.random(shape[:2]) < share) - share) / np.sqrt(share * (1 - share))
        else:
            X[..., 1 + j] = generator.standard_normal(shape[:2])
    return X


def _analyse(
    grid: LinkGrid, X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, m: float
) -> pd.DataFrame:
    """A row for each of a batch of data sets, whose true link has this `m`."""

    def fit(link: links.Link) -> Estimates:
        vectors = {"y": y, "weights": train}
        return Estimates.of(from_arrays(X, vectors, None, None, True, "binomial", link, Options()))

    logit = fit(links.logit)
    true = fit(links.richards(m))
    free = fit(links.richards())
    correct = ScanBatch(grid, logit, test[None], 0.5).frozen().correct
    frozen = correct[np.arange(len(X)), grid.best(correct[..., 0]), 1]
    plain = correct[:, -1, 1]
    probability = prediction.means(free, linear_predictor(free)).value
    failed = logit.raw.failed | true.raw.failed | free.raw.failed
    columns = {
        "m": free.link_params["m"],
        "at_bound": free.status == "boundary",
        # The profile interval holds a value exactly when the likelihood-ratio test accepts it.
        "covered": ratio.statistic(true, free) < _CHI_SQUARE_95,
        "rejects_logit": ratio.statistic(logit, free) > _CHI_SQUARE_95,
        "frozen_gain": 100 * (frozen - plain) / test.sum(),
        "refit_gain": 100 * (((probability > 0.5) == y)[:, test].sum(1) - plain) / test.sum(),
    }
    known = {name: np.where(failed, np.nan, values) for name, values in columns.items()}
    return pd.DataFrame(known).assign(failed=failed)
