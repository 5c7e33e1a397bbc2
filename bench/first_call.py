"""Time a fresh process from its start to one fitted 50 x 10 GLMM, beside Rust glmm and lme4.

    python bench/first_call.py [--repeats 3] [--only TEXT ...]

Cold has no compiled code, and warm has the cache that one earlier run left. `seconds` is the best of the
repeats, with the interpreter's start and exit; `import` and `fit` are timed inside it. R needs lme4.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table

FORMULA = "y ~ x + (1 | g)"
PYTHON = """
import csv, time
rows = list(csv.DictReader(open("data.csv")))
data = {{name: [kind(row[name]) for row in rows] for name, kind in dict(y=int, x=float, g=str).items()}}
start = time.perf_counter()
{load}
loaded = time.perf_counter()
slope = {slope}
print(loaded - start, time.perf_counter() - loaded, slope)
"""
LME4 = f"""
data <- read.csv("data.csv")
load <- system.time(suppressMessages(library(lme4)))[[3]]
fit <- system.time(model <- glmer({FORMULA}, data, binomial))[[3]]
cat(load, fit, fixef(model)[[2]])
"""


def python(load, slope):
    return [sys.executable, "-c", PYTHON.format(load=load, slope=slope)]


def jobs():
    """Each name's command, and whether a first run is to fill the cache."""
    found = {}
    for name, options in {"default": "", "n_agq=1": ", n_agq=1"}.items():
        slope = f"jg.glmm({FORMULA!r}, data{options}).coef['x']"
        found[f"jaxglmm, {name}, cold"] = python("import jaxglmm as jg; jg.glmm", slope), False
        cached = "import jaxglmm as jg; jg.glmm; jg.enable_cache()"
        found[f"jaxglmm, {name}, warm cache"] = python(cached, slope), True
    found["Rust glmm"] = python("import glmm", f"glmm.fit(data, {FORMULA!r}, 'binomial').beta[1]"), False
    if rscript := os.environ.get("RSCRIPT") or shutil.which("Rscript"):
        found["lme4"] = [rscript, "-e", LME4.strip().replace("\n", "; ")], False
    command = [sys.executable, "-m", "jaxglmm"]
    found["jaxglmm --help"] = [*command, "--help"], False
    for state, warm in {"cold": False, "warm cache": True}.items():
        found[f"jaxglmm fit, {state}"] = [*command, "fit", "data.csv", FORMULA], warm
        found[f"jaxglmm study wisconsin, {state}"] = [*command, "study", "wisconsin"], warm
    return found


def data():
    generator, groups = np.random.default_rng(0), np.repeat(np.arange(50), 10)
    x = generator.normal(size=500)
    y = generator.logistic(size=500) < 0.5 * x + generator.normal(size=50)[groups]
    return pd.DataFrame({"y": y.astype(int), "x": x, "g": [f"g{group}" for group in groups]})


def once(command, warm):
    with tempfile.TemporaryDirectory() as folder:
        data().to_csv(Path(folder, "data.csv"), index=False)
        inherited = ("JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE")
        environment = {name: value for name, value in os.environ.items() if name not in inherited}
        environment["JAXGLMM_CACHE_DIR"] = folder
        for _ in range(1 + warm):
            start = time.perf_counter()
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            row = {"seconds": time.perf_counter() - start}
    if done.returncode:
        return row | {"seconds": np.nan, "failed": done.stderr.strip().splitlines()[-1]}
    if len(printed := done.stdout.split()) == 3:
        row |= zip(("import", "fit", "slope"), map(float, printed), strict=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="run the rows whose name holds one of these")
    arguments = parser.parse_args()
    rows = []
    for name, job in jobs().items():
        if any(text in name for text in arguments.only):
            runs = [once(*job) for _ in range(1 if "study" in name else arguments.repeats)]
            rows.append({"process": name} | min(runs, key=lambda run: run["seconds"]))
    print_table(rows)


if __name__ == "__main__":
    main()
