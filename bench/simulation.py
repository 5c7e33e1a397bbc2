"""Simulation studies: throughput against mcpower, scaling, memory, and Dask against threads.

    python bench/simulation.py [--only glm glmm ...] [--replicates N]

"glm", "laplace" and "glmm" (the default method) each time a study of N replicates, on the accelerator if
there is one. Times run from the call to the summary table, after a warm-up that compiles.
"""

import argparse
import json
import warnings
from functools import partial

import numpy as np
from harness import CORES, in_fresh_process, peak_megabytes, print_table, timed

SLOPES = {"glm": 9, "glmm": 3}
EFFECT, SD = 0.3, 1.0
LABELS = {"glm": "GLM, 500 x 10", "laplace": "GLMM, 50 x 10, Laplace", "glmm": "GLMM, 50 x 10, default"}


def names(kind):
    return [f"x{j}" for j in range(1, 1 + SLOPES["glm" if kind == "glm" else "glmm"])]


def formula(kind):
    return "y ~ " + " + ".join(names(kind) + ["(1 | g)"] * (kind != "glm"))


def study(kind, replicates, redraw=False, **options):
    """With `redraw`, every replicate has covariates of its own."""
    import jax

    import jaxglmm as jg

    groups, shape = {"g": np.arange(500) // 10}, (len(names(kind)), 500)

    def table(covariates):
        return groups | dict(zip(names(kind), covariates, strict=True))

    fixed = table(np.random.default_rng(0).normal(size=shape))
    return jg.simulation_study(
        formula(kind),
        models={"fit": {"n_agq": 1} if kind == "laplace" else {}},
        replicates=replicates,
        design=(lambda key: table(jax.random.normal(key, shape))) if redraw else fixed,
        coef=dict.fromkeys(names(kind), EFFECT),
        re_sd=None if kind == "glm" else SD,
        progress=False,
        **options,
    ).table


def ours(kind, replicates):
    """A tenth of the replicates, then all of them, to show that time is linear."""
    _, first, tenth = timed(partial(study, kind, replicates // 10), 1)
    table, _, seconds = timed(partial(study, kind, replicates), 1 if kind == "glm" else 0)
    return {
        "study": LABELS[kind],
        "replicates": f"{replicates:,}",
        "seconds": seconds,
        "a tenth, s": tenth,
        "compiling, s": first - tenth,
        "coverage": table.coverage[1],
        "peak MB": peak_megabytes(),
    }


def mcpower(kind, replicates):
    from mcpower import MCPower

    model = MCPower(formula(kind).replace("~", "="), family="logit")
    model.set_effects(dict.fromkeys(names(kind), EFFECT))
    model.set_baseline_probability(0.5)
    if kind != "glm":
        model.set_cluster("g", ICC=SD**2 / (SD**2 + np.pi**2 / 3), n_clusters=50)
    return model.find_power(500, n_sims=replicates, progress_callback=False, verbose=False)


def peer(_):
    """mcpower uses every core and fits by Laplace's method."""
    rows = []
    for kind, replicates in (("glm", 32_768), ("laplace", 8192), ("glmm", 8192)):
        theirs = timed(partial(mcpower, kind, replicates // 4), 1)[2] * 4
        fixed, redrawn = (timed(partial(study, kind, replicates, redraw), 1)[2] for redraw in (False, True))
        each = {"mcpower": theirs, "fixed design": fixed, "redrawn design": redrawn}
        rows.append(
            {"study": LABELS[kind]}
            | {f"{name}, us": 1e6 * seconds / replicates for name, seconds in each.items()}
            | {"speed-up, fixed": theirs / fixed, "speed-up, redrawn": theirs / redrawn}
        )
    return rows


def dask(_):
    from distributed import Client

    call = partial(study, "laplace", 65_536)
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": {"JAX_PLATFORMS": "cpu"}}
    threads = timed(call, 1)[2]
    with Client(n_workers=2, threads_per_worker=max(CORES // 2, 1), **options) as client:
        workers = timed(partial(call, executor=client), 1)[2]
    return {"threads, s": threads, "two Dask workers, s": workers, "share of the rate": threads / workers}


def responses(_):
    import jaxglmm as jg

    rng, y = np.random.default_rng(0), np.empty((200_000, 240), np.int8)
    X, groups = np.column_stack([np.ones(240), rng.normal(size=240)]), np.arange(240) // 8
    for part in np.split(y, 100):
        eta = 0.5 * X[:, 1] + rng.normal(size=(len(part), 30))[:, groups]
        part[:] = rng.logistic(size=part.shape) < eta
    seconds = timed(lambda: jg.fit_glmm(X, y, groups), 0)[1]
    return {"fit_glmm": "200,000 int8 responses of 240 rows", "seconds": seconds, "peak MB": peak_megabytes()}


PARTS = {kind: partial(ours, kind) for kind in LABELS} | {"peer": peer, "dask": dask, "responses": responses}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--replicates", type=int, default=1_000_000)
    parser.add_argument("--child", choices=PARTS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        warnings.simplefilter("ignore")
        print(json.dumps(PARTS[arguments.child](arguments.replicates)))
        return
    print(f"{CORES} CPU cores")
    for name in arguments.only:
        if rows := in_fresh_process(__file__, "--child", name, "--replicates", str(arguments.replicates)):
            print()
            print_table(rows if isinstance(rows, list) else [rows])


if __name__ == "__main__":
    main()
