"""Timing tools shared by the benchmarks."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def timed(call, repeats=3):
    """The result, the first call's seconds, and the best seconds of `repeats` more."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, seconds[0], min(seconds[1:] or seconds)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def in_fresh_process(script, *arguments, one_core=False):
    """What the script prints last, as JSON. A new process makes first calls and peak memory honest."""
    pin = (
        (lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}))
        if one_core and sys.platform == "linux"
        else None
    )
    done = subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, preexec_fn=pin
    )
    if done.returncode:
        print(f"({' '.join(arguments)} did not run: {done.stderr.strip().splitlines()[-1]})", file=sys.stderr)
        return None
    return json.loads(done.stdout.strip().splitlines()[-1])


def in_r(code, rscript=None, **tables):
    """Run R code on one core with these DataFrames defined, and return its `result`. RSCRIPT names R."""
    rscript = rscript or os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if rscript is None:
        raise SystemExit("R was not found: set RSCRIPT")
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        reading = "".join(f'{name} <- read.csv("{name}.csv")\n' for name in tables)
        saving = '\njsonlite::write_json(result, "result.json", digits = NA, auto_unbox = TRUE)\n'
        Path(folder, "job.R").write_text(reading + code + saving)
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([rscript, "job.R"], cwd=folder, env=environment, check=True, capture_output=True)
        return json.loads(Path(folder, "result.json").read_text())


def print_table(rows):
    """A list of dicts as a Markdown table."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    for cells in [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]:
        print(
            "| "
            + " | ".join(
                f"{c:.3g}"
                if isinstance(c, float) and c < 1e3
                else f"{c:,.0f}"
                if isinstance(c, float)
                else str(c)
                for c in cells
            )
            + " |"
        )
