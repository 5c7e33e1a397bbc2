"""`simulation_study` and `power_curve`."""

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from ...families import Family
from ...inference import wald
from ...inference.simulation import require_draws
from ...links import LinkLike
from ...model import messages
from ...model.checks import require_count
from ...runtime import Progress, ProgressLike, bucket, current_executor, mapped, on_cpu, on_executor
from ...runtime.devices import cores
from .analysis import checked_tests
from .folder import Folder, Manifest
from .identity import fingerprint
from .jobs import Job, StudyArguments
from .power import Power
from .records import Chunk, in_order
from .result import RESERVED, Study
from .resuming import resumed
from .scenarios import RANDOMNESS, Scenario, grid
from .settings import named_models

MAX_REPLICATES = 2**31
_FEW = 10_000  # replicates
_SMALL = 2048  # rows


def simulation_study(
    generator: Any,
    scenarios: Any = None,
    models: Any = None,
    replicates: int = 1000,
    *,
    design: Any = None,
    coef: Any = None,
    re_sd: Any = None,
    re_cov: Any = None,
    dispersion: Any = None,
    link_params: Any = None,
    family: str | Family | None = None,
    link: LinkLike | None = None,
    weights: str | None = None,
    offset: str | None = None,
    truth: Any = None,
    terms: str | Sequence[str] | None = None,
    test: str | Sequence[str] = "auto",
    level: float = 0.95,
    seed: int = 0,
    output: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] = (0, 1),
    executor: Executor | None = None,
    progress: ProgressLike = None,
    chunk_size: int | None = None,
) -> Study:
    """Generate `replicates` data sets in each scenario, fit the `models`, and summarise the estimates.

    The `generator` is a formula with a `design` and true parameters, a fit (whose own they replace), or a
    function of `key` (JAX) or `rng` (NumPy) that returns a table, with its `truth`. `scenarios` maps settings
    to their values. Functions receive the settings that they name as arguments, and a true value may be a
    setting's name. `test` is one or more of "auto", "z", "t" and "lr".

    Finished chunks are saved in the folder `output`, from which a rerun resumes. `shard=(i, n)` runs the
    i-th of n parts, counting from 0.
    """
    require_draws(replicates, seed)
    wald.check_level(level)
    _check_pieces(replicates, shard, chunk_size)
    parameters = dict(coef=coef, re_sd=re_sd, re_cov=re_cov, dispersion=dispersion, link_params=link_params)  # noqa: C408
    request = StudyArguments(
        generator,
        models,
        design,
        {"family": family, "link": link, "weights": weights, "offset": offset},
        {name: value for name, value in parameters.items() if value is not None},
        truth,
        checked_tests(test),
        float(level),
        None if terms is None else (terms,) if isinstance(terms, str) else tuple(terms),
        seed,
    )
    jobs, description = _plan(request, grid(scenarios), int(replicates))
    share = range(replicates * shard[0] // shard[1], replicates * (shard[0] + 1) // shard[1])
    with on_executor(executor):
        folder = None if output is None else Folder(output)
        study = Study(description, _run(jobs, description, share, folder, progress, chunk_size), jobs)
    if study.trouble:
        messages.warn_caller(f"{study.trouble} See the counts in .table.")
    return study


def _check_pieces(replicates: int, shard: Any, chunk_size: Any) -> None:
    if replicates > MAX_REPLICATES:
        raise ValueError(f"A scenario takes at most {MAX_REPLICATES:,} replicates.")
    whole = isinstance(shard, tuple | list) and all(isinstance(part, int | np.integer) for part in shard)
    if not (whole and len(shard) == 2 and 0 <= shard[0] < shard[1]):
        raise ValueError(f"shard must be (i, n) with i from 0 to n - 1, not {shard!r}.")
    if chunk_size is not None:
        require_count("chunk_size", chunk_size)


def _plan(request: StudyArguments, scenarios: list[Scenario], replicates: int) -> tuple[list[Job], Manifest]:
    """Every scenario is checked before any runs."""
    if taken := set(scenarios[0].values) & {*RESERVED, *RANDOMNESS}:
        raise ValueError(f"A setting cannot be called {min(taken)!r}, which has a meaning of its own here.")
    jobs = [Job.of(request, number, scenario) for number, scenario in enumerate(scenarios)]
    if replicates <= _FEW:  # compiling for each size would take longer than fitting the padding
        rows = bucket(max((job.rows for job in jobs if job.rows <= _SMALL), default=0), 64)
        jobs = [job.padded_to(rows) for job in jobs]
    probe = Scenario(scenarios[0].values)
    stated = [m.get("truth") for m in named_models(request.models).values() if isinstance(m, Mapping)]
    probe.value([request.parameters.get("coef"), request.truth, stated], "coef")
    return jobs, Manifest(
        fingerprint([job.identity for job in jobs]),
        [scenario.labels for scenario in scenarios],
        [job.truths.values for job in jobs],
        sorted(probe.read),
        [name for name, analysis in jobs[0].analyses.items() if analysis.method != "fit"],
        request.level,
        replicates,
        [job.truths.off_scale for job in jobs],
    )


def _run(
    jobs: list[Job],
    description: Manifest,
    share: range,
    folder: Folder | None,
    progress: ProgressLike,
    chunk_size: int | None,
) -> list[Chunk]:
    chunks: list[Chunk] = []
    if folder is not None:
        jobs = [job.for_a_folder() for job in jobs]
        chunks = resumed(folder, description, jobs, share)
    done: list[list[range]] = [[] for _ in jobs]
    for chunk in chunks:
        done[chunk.scenario].append(chunk.replicates)
    # A small study is cut finer for an executor, so that all its workers have something to do.
    most = max(len(share) * len(jobs) // 16, 64) if current_executor() else MAX_REPLICATES
    tasks = [
        partial(job.run, piece)
        for job in jobs
        for piece in _pieces(share, done[job.number], chunk_size or min(job.chunk_size, most))
    ]
    with Progress(progress, len(share) * len(jobs), sum(len(chunk.replicates) for chunk in chunks)) as bar:
        kept = set[tuple[int, range]]()

        def keep(chunk: Chunk) -> None:
            if (chunk.scenario, chunk.replicates) not in kept:
                if folder is not None:
                    folder.save(chunk, description.identity)
                kept.add((chunk.scenario, chunk.replicates))
                chunks.append(chunk)
                bar.advance(len(chunk.replicates))

        # While one chunk is on the device, others are prepared and summarised.
        mapped(operator.call, tasks, keep, threads=max(min(cores(), 4 if on_cpu() else 8), 2))
    return in_order(chunks, share.stop)


def _pieces(wanted: range, done: list[range], size: int) -> Iterator[range]:
    """Cover the gaps between the sorted ranges that are `done`. No piece is a lone leftover."""
    for start, stop in zip(
        [wanted.start, *(part.stop for part in done)],
        [*(part.start for part in done), wanted.stop],
        strict=True,
    ):
        while start < stop:
            end = stop if stop - start <= size + (size > 1) else start + size
            yield range(start, start := end)


def power_curve(
    generator: Any,
    term: str,
    effects: Any,
    scenarios: Any = None,
    models: Any = None,
    replicates: int = 1000,
    **options: Any,
) -> Power:
    """The power to detect each of the `effects` of a term in each scenario, and the rate under no effect.

    It is a `simulation_study` with the further setting `effect`, which a function as the generator must take.
    """
    sizes = np.ravel(effects)
    if not len(sizes) or sizes.dtype.kind not in "iuf" or not np.isfinite(sizes).all():
        raise ValueError(f"effects must be one or more numbers, not {effects!r}.")
    rows, where = (
        [scenario.values for scenario in grid(scenarios)],
        "truth" if callable(generator) else "coef",
    )
    others = options.get(where) or {}
    if "effect" in rows[0] or not isinstance(others, Mapping):
        raise ValueError(f"power_curve adds the setting 'effect' itself, and needs {where} as a dict.")
    options |= {where: {**others, term: "effect"}, "terms": term}
    crossed = [row | {"effect": effect} for row in rows for effect in sorted({0.0, *map(float, sizes)})]
    return simulation_study(generator, crossed, models, replicates, **options).power(term)
