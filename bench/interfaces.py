"""Time every feature through arrays, formulas and the command line, at three sizes.

    python bench/interfaces.py [--rows 300 5000 50000] [--through arrays formula command] [--only TEXT ...]

A cell is "first / again", in seconds, from a process of its own. In Python those are the first call, which
compiles, and the best of later ones. On the command line they are whole processes: with an empty cache, and
with the one that the first left. Change --seed for other data.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import features
from harness import in_fresh_process, print_table, timed

import jaxglmm as jg

CALLS = {"arrays": features.by_arrays, "formula": features.by_formula}


def in_python(interface, name, rows, seed):
    call = CALLS[interface](jg, features.table(int(rows), int(seed)))[name]
    if isinstance(call, tuple):
        call = partial(call[1], call[0]())
    _, first, again = timed(call, 1)
    return first, min(again, timed(call, min(int(0.3 / again), 50))[2]) if again < 0.3 else again


def on_command_line(name):
    def run(arguments, cache):
        environment = os.environ | {"JAXGLMM_CACHE_DIR": cache}
        command = [sys.executable, "-m", "jaxglmm", *arguments]
        subprocess.run(command, env=environment, check=True, capture_output=True)

    if "model.json" in features.COMMANDS[name]:
        run([*features.SAVE_MODEL, "--overwrite"], "cache")
    with tempfile.TemporaryDirectory() as cache:
        return timed(partial(run, features.COMMANDS[name], cache), 1)[1:]


def cell(interface, name, rows, seed):
    features.table(rows, seed).to_csv("data.csv", index=False)
    if interface == "command":
        seconds = on_command_line(name)
    else:
        seconds = in_fresh_process(__file__, "--measure", interface, name, str(rows), str(seed))
    text = "failed" if seconds is None else " / ".join(f"{float(f'{part:.2g}'):g}" for part in seconds)
    print(f"{interface}, {name}, {rows:,} rows: {text}", file=sys.stderr, flush=True)
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 5000, 50_000])
    parser.add_argument("--through", nargs="+", choices=[*CALLS, "command"], default=[*CALLS, "command"])
    parser.add_argument("--only", nargs="+", default=[""], help="the features whose name holds one of these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--measure", nargs=4, help=argparse.SUPPRESS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.measure:
        print(json.dumps(in_python(*args.measure)))
        return
    for name in ("JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    names = {name: calls(jg, features.table(300, 0)) for name, calls in CALLS.items()}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for interface in args.through:
            wanted = [n for n in names.get(interface, features.COMMANDS) if any(t in n for t in args.only)]
            cells = partial(cell, interface, seed=args.seed)
            print_table([{interface: n} | {f"{r:,} rows": cells(n, r) for r in args.rows} for n in wanted])
            print()


if __name__ == "__main__":
    main()
