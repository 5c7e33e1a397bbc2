"""What the default tests add to a batch of mixed models with few groups: `python bench/small_sample.py`."""

import time
import warnings

import numpy as np
from levels import crossing

import jaxglmm as jg

FITS = 8000
TRIAL = crossing(g=8, row=16).eval("x = g % 2")
WIDE = crossing(g=40, row=12).eval("x = g % 2").eval("z = row / 6")
CASES = [
    ("8 x 16, binary", "y ~ x + (1 | g)", TRIAL, {}),
    ("8 x 16, Poisson", "y ~ x + (1 | g)", TRIAL, {"family": "poisson"}),
    ("8 x 16, negative binomial", "y ~ x + (1 | g)", TRIAL, {"family": "negative_binomial"}),
    ("8 x 16, Gaussian", "y ~ x + (1 | g)", TRIAL, {"family": "gaussian"}),
    ("8 x 16, REML", "y ~ x + (1 | g)", TRIAL, {"family": "gaussian", "reml": True}),
    ("40 x 12, binary", "y ~ x + z + (1 | g)", WIDE, {}),
    ("40 x 12, Gaussian", "y ~ x + z + (1 | g)", WIDE, {"family": "gaussian"}),
    ("40 x 12, Gaussian slopes", "y ~ x + z + (z | g)", WIDE, {"family": "gaussian"}),
    ("8 x 16 crossed, Poisson", "y ~ x + (1 | g) + (1 | row)", TRIAL, {"family": "poisson"}),
]


def responses(table, family, rng):
    eta = 0.6 * rng.normal(size=(FITS, table.g.max() + 1))[:, table.g]
    eta += 0.3 * rng.normal(size=(FITS, table.row.max() + 1))[:, table.row]
    if family == "gaussian":
        return eta + rng.normal(size=eta.shape)
    return rng.logistic(size=eta.shape) < eta if family == "binomial" else rng.poisson(np.exp(1 + eta))


def main():
    warnings.simplefilter("ignore", jg.FitWarning)
    for name, formula, table, options in CASES:
        y = responses(table, options.get("family", "binomial"), np.random.default_rng(0))
        first = jg.glmm(formula, table.assign(y=y[0]), **options)
        times = []
        for _ in range(4):
            start = time.perf_counter()
            fits = first.refit(y)
            fitted = time.perf_counter()
            assert fits.pvalues.shape == fits.confint().shape[:2]
            times.append((fitted - start, time.perf_counter() - fitted))
        fitting, testing = 1e6 * np.min(times[1:], 0) / FITS
        print(
            f"{name}: {fitting:.1f} us a fit, and {testing / fitting:.0%} more for p-values and intervals",
            flush=True,
        )


if __name__ == "__main__":
    main()
