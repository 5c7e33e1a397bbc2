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
from ..model.description import Description
from ..model.inputs import check_inputs, check_likelihood
from ..model.options import Options
from ..model.problem import Problem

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
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each data set. Gains on the logit are in percentage points of fresh test rows."""
    if unknown := set(kinds) - set(KINDS):
        raise ValueError(f"kinds must be some of {KINDS}, not {unknown.pop()!r}.")
    counts = {"sizes": sizes, "predictors": predictors, "replicates": [replicates], "test_rows": [test_rows]}
    for name, values in counts.items():
        if not (len(values) and all(isinstance(value, int | np.integer) and value > 0 for value in values)):
            raise ValueError(f"{name} must hold positive whole numbers, not {values!r}.")
    generator, grid, tables = np.random.default_rng(seed), LinkGrid.of("binomial", "richards", None), {}
    # Every cell is padded to the largest, with idle rows and zero columns, so that all share compiled code.
    rows, width = max(sizes) + test_rows, max(predictors)
    for n, p, kind, m in product(sizes, predictors, kinds, true_m):
        X = _predictors(generator, (replicates, rows, width), p, kind)
        y = generator.random(X.shape[:2]) < links.richards(m)(X[..., 1:].sum(-1) * SPREAD / np.sqrt(p))
        tables[n, p, kind, m] = _analyse(grid, X, y, np.arange(rows) < n, np.arange(rows) >= max(sizes), m)
    return pd.concat(tables, names=[*DESIGN, "replicate"]).reset_index()


def summarise(results: pd.DataFrame, by: Sequence[str] = DESIGN) -> pd.DataFrame:
    """Means over the data sets, and the standard errors of the mean gains."""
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
    def fit(link: links.Link) -> Estimates:
        inputs = check_inputs(check_likelihood("binomial", link), X, y, train)
        return Estimates.of(Description.of(Problem.of(inputs, Options()), ("",) * X.shape[2]))

    logit, true, free = fit(links.logit), fit(links.richards(m)), fit(links.richards())
    correct = ScanBatch(grid, logit, test[None], 0.5).frozen().correct
    frozen, plain = (correct[np.arange(len(X)), at, 1] for at in (grid.best(correct[..., 0]), -1))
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
    return pd.DataFrame({name: np.where(failed, np.nan, values) for name, values in columns.items()}).assign(
        failed=failed
    )
