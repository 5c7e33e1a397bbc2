"""What a scan says of the link's parameters, and of its gain on a single split."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...core.scan import TIE
from ...inference import wald
from ...inference.estimates import Estimates
from ...model.options import Options
from ...model.problem import Problem

if TYPE_CHECKING:
    from .result import Scan

GAIN_COLUMNS = ["reference", "chosen", "gain", "lower", "upper", "p_value"]


def joint_fit(scan: "Scan") -> Estimates:
    """If the grid holds a better point than the usual start leads to, the search begins again from there."""
    base, likelihood = scan.batch.base.take(len(scan.train)), scan.grid.likelihood

    def fit(starts: dict[str, float]) -> Estimates:
        parameters = tuple(p._replace(start=starts.get(p.name, p.start)) for p in likelihood.link.parameters)
        moved = replace(likelihood, link=replace(likelihood.link, parameters=parameters))
        return base.refitted(Problem.of(replace(base.training.inputs, likelihood=moved), Options()))

    first, logliks = fit({}), np.nan_to_num(scan.scores.loglik[-1, :, 0], nan=-np.inf)
    if not first.raw.failed[0] and first.loglik > logliks.max() - 1e-6:
        return first
    return fit(dict(zip(scan.grid.names, scan.grid.points[logliks.argmax()].tolist(), strict=True)))


def threshold(scan: "Scan", level: float) -> float:
    """The profile log-likelihood at the limits of an interval."""
    from scipy.special import chdtri

    wald.check_level(level)
    return np.fmax.reduce([scan.fit.loglik, *scan.scores.loglik[-1, :, 0]]) - chdtri(1, 1 - level) / 2


def estimate(scan: "Scan", level: float) -> pd.DataFrame:
    """The limits are exact and may lie beyond the grid. They span every stretch of it that is good enough."""
    fit, names = scan.fit, list(scan.grid.names)
    limits = fit.confint(level, "profile", names)
    inside = scan.grid.points[scan.scores.loglik[-1, :, 0] >= threshold(scan, level)]
    if not scan.grid.likelihood.family.has_scale:  # the others' intervals allow for an estimated scale
        limits["lower"] = np.minimum(limits.lower, inside.min(0, initial=np.inf))
        limits["upper"] = np.maximum(limits.upper, inside.max(0, initial=-np.inf))
    table = pd.DataFrame({"estimate": fit.link_params, "se": fit.link_se}).loc[names]
    return table.join(limits).assign(status=fit.status)


def gain_on_one_split(scan: "Scan", level: float) -> pd.DataFrame:
    """Test cases are independent, so their differences give the interval. Accuracy has McNemar's test."""
    from scipy.special import betainc

    table, bar = scan.probabilities(split=1), scan.batch.cutoff * (1 + TIE)
    counts, p = np.concatenate([table.successes, table.failures]), table[["p_reference", "p_link"]].to_numpy()
    with np.errstate(divide="ignore"):
        by_case = {"accuracy": np.vstack([p > bar, p <= bar]) * 1.0, "loglik": np.log(np.vstack([p, 1 - p]))}
    rows, total, counts, seen = {}, counts.sum(), counts[counts > 0], counts > 0
    for name, values in by_case.items():
        with np.errstate(invalid="ignore", divide="ignore"):
            change = np.diff(values[seen])[:, 0]
            mean = counts @ change / total
            se = np.sqrt(counts @ (change - mean) ** 2 / (total * (total - 1)))
        reference = wald.NORMAL._replace(df=np.array(total - 1.0))
        test = wald.table(np.array([mean]), np.array([se]), reference, level).iloc[0]
        p_value = test.p_value if change.any() else 1.0
        if name == "accuracy" and change.any():
            fewer, more = sorted([counts @ (change > 0), counts @ (change < 0)])
            p_value = min(2 * betainc(more, fewer + 1, 0.5), 1.0)
        rows[name] = *(counts @ values[seen] / total), mean, test.lower, test.upper, p_value
    return pd.DataFrame.from_dict(rows, "index", columns=GAIN_COLUMNS)
