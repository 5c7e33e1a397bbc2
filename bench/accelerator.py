"""Time large batches on the accelerator and on the same machine's CPU, and check that they agree.

    python bench/accelerator.py [WORKLOAD ...]

Times are warm and end to end: NumPy arrays in, estimates and standard errors out.
"""

import sys
import warnings
from functools import partial

import jax
import numpy as np
import workloads as data
from harness import CORES, print_table, timed
from lasso import cohort

import jaxglmm as jg
from jaxglmm.runtime import in_threads


def arrays(size, n, p, **options):
    work = data.simulated(size, n, p, **options)
    y = work.y.astype(np.int8)
    if not work.groups:
        return lambda: jg.fit_glm(work.X, y, link=work.link).coef
    Z = [work.X[..., :2]] if work.slope else None
    return lambda: jg.fit_glmm(work.X, y, work.groups, Z, n_agq=work.n_agq).coef


def single(make):
    work = make()
    return lambda: jg.glmm(work.formula, work.data, work.family, n_agq=work.n_agq).coef.to_numpy()


def lassos(size):
    X, y, _ = cohort(None)
    folds = jg.draw_splits(len(y), size, 40, strata=y, seed=1)
    return lambda: jg.fit_lasso(X, y, folds=folds).coef


WORKLOADS = {
    "glm": ("131,072 GLMs, 500 x 10", partial(arrays, 131_072, 500, 10)),
    "glmm": ("65,536 GLMMs, 50 x 10, Laplace", partial(arrays, 65_536, 500, 4, group=data.even(50, 10))),
    "default": (
        "the same by default",
        partial(arrays, 65_536, 500, 4, group=data.even(50, 10), n_agq="auto"),
    ),
    "slopes": (
        "16,384 GLMMs with slopes, 60 x 20",
        partial(arrays, 16_384, 1200, 4, group=data.even(60, 20), slope=True),
    ),
    "lasso": ("1,000 resplits x 10-fold lasso, 99 x 50", partial(lassos, 1000)),
    "crossed": ("100,000 rows, 5,000 x 500 crossed", partial(single, data.crossed)),
    "million": ("a million rows in 100,000 groups", partial(single, partial(data.many_groups, 100_000))),
}


def on(platform, call):
    with jax.default_device(platform):
        return call()


def main():
    warnings.simplefilter("ignore")
    print(f"{jax.devices()[0].device_kind}, {CORES} CPU cores, JAX {jax.__version__}")
    chosen = [WORKLOADS[name] for name in sys.argv[1:] or WORKLOADS]
    calls = in_threads(lambda workload: workload[1](), chosen)
    platforms = (jax.default_backend(), "cpu")
    in_threads(
        lambda call: call(), [partial(on, platform, call) for platform in platforms for call in calls]
    )  # compile
    rows = []
    for (label, _), call in zip(chosen, calls, strict=True):
        (theirs, _, fast), (ours, _, slow) = (timed(partial(on, platform, call), 1) for platform in platforms)
        gap = np.nanmax(np.abs(theirs - ours))
        rows.append({"workload": label, "accelerator, s": fast, "CPU, s": slow, "largest difference": gap})
    print_table(rows)


if __name__ == "__main__":
    main()
