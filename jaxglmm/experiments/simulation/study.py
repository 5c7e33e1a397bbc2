"""`simulation_study` and `power_curve`."""

import operator
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ...design.table import TableLike
from ...families import Family
from ...inference import wald
from ...inference.simulation import require_draws
from ...links import LinkLike
from ...model import messages
from ...model.checks import Seed, require_count
from ...results.fit import Fit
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
from .scenarios import RANDOMNESS, Given, Scenario, grid
from .settings import named_models

MAX_REPLICATES = 2**31
_FEW = 10_000  # replicates
_SMALL = 2048  # rows


def simulation_study(
    generator: str | Fit | Callable[..., TableLike],
    scenarios: Given = None,
    models: Given = None,
    replicates: int = 1000,
    *,
    design: TableLike | Callable[..., TableLike] = None,
    coef: Given = None,
    re_sd: Given = None,
    re_cov: Given = None,
    dispersion: Given = None,
    link_params: Given = None,
    family_params: Given = None,
    family: str | Family | None = None,
    link: LinkLike | None = None,
    weights: str | None = None,
    offset: str | None = None,
    truth: Given = None,
    terms: str | Sequence[str] | None = None,
    test: str | Sequence[str] = "auto",
    level: float = 0.95,
    seed: Seed = 0,
    output: str | os.PathLike[str] | None = None,
    shard: tuple[int, int] = (0, 1),
    executor: Executor | None = None,
    progress: ProgressLike = None,
    chunk_size: int | None = None,
) -> Study:
    """Generate data sets in each scenario, fit some models to each, and summarise the estimates.

    A function receives the scenario's settings that it names as arguments. Each true value, from `coef` to
    `family_params` and in `truth`, may be a number, a setting's name or such a function.

    Args:
        generator: A formula, with a `design` and true parameters; a fit, whose own those replace; or a
            function of `key` (JAX) or `rng` (NumPy) that returns a table, with its `truth`.
        scenarios: A dict of each setting's values, whose every combination is run, or a list of dicts or a
            DataFrame with a row for each scenario.
        models: One model, a list of them or a dict by name; by default the true model. Each is a formula,
            "lasso", "stepwise", or a dict of whatever differs from the true model.
        replicates: How many data sets in each scenario.
        design: The predictors' table, or a function that makes one. If that takes `key` or `rng`, each
            replicate has a design of its own.
        coef: The true coefficients, all in order or some by name. A formula's others are 0.
        re_sd: The random effects' true standard deviations, for all factors or by factor.
        re_cov: Their true covariance matrices, in place of `re_sd`.
        dispersion: The true dispersion. A Gaussian one is the variance.
        link_params: The true values of the link's parameters, by name.
        family_params: The true values of the family's parameters, by name.
        family: A family's name, a `Family` or a setting's name; by default "binomial". To generate data, a
            `Family` needs its `sample`.
        link: A link or a setting's name; by default the family's.
        weights: The name of a column of weights.
        offset: The name of a column of offsets.
        truth: True values by term, in place of any that follow from the generator.
        terms: The parameters to keep; by default all.
        test: One or more of "auto", "z", "t" and "lr".
        level: The intervals' confidence level. Tests reject at 1 - `level`.
        seed: A whole number or a JAX key. With its scenario and its number, it fixes a replicate's data.
        output: A folder in which finished chunks are saved, and from which a rerun resumes.
        shard: (i, n) runs the i-th of n parts of the replicates, counting from 0.
        executor: Where to run the chunks, in place of this process's threads.
        progress: True, False, a function of (done, total), or None for a bar where someone is watching.
        chunk_size: How many replicates to run and save at a time; by default, by the size of the data.

    Returns:
        The study, whose `table` has each measure of performance with its Monte Carlo error.
    """
    seed = require_draws(replicates, seed)
    wald.check_level(level)
    share = _share(replicates, shard)
    if chunk_size is not None:
        require_count("chunk_size", chunk_size)
    parameters = {"coef": coef, "re_sd": re_sd, "re_cov": re_cov, "dispersion": dispersion}
    parameters |= {"link_params": link_params, "family_params": family_params}
    if terms is not None:
        terms = (terms,) if isinstance(terms, str) else tuple(terms)
    arguments = StudyArguments(
        generator,
        named_models(models),
        design,
        {"family": family, "link": link, "weights": weights, "offset": offset},
        {name: value for name, value in parameters.items() if value is not None},
        truth,
        checked_tests(test),
        float(level),
        terms,
        seed,
        output is not None,
    )
    jobs, manifest = _plan(arguments, grid(scenarios), int(replicates))
    with on_executor(executor):
        folder = None if output is None else Folder(output)
        study = Study(manifest, _run(jobs, manifest, share, folder, progress, chunk_size), jobs)
    if study.trouble:
        messages.warn_caller(f"{study.trouble} See the counts in .table.")
    return study


def _share(replicates: int, shard: tuple[int, int]) -> range:
    """The replicates of a shard."""
    if replicates > MAX_REPLICATES:
        raise ValueError(f"A scenario takes at most {MAX_REPLICATES:,} replicates.")
    whole = isinstance(shard, tuple | list) and all(isinstance(part, int | np.integer) for part in shard)
    if not (whole and len(shard) == 2 and 0 <= shard[0] < shard[1]):
        raise ValueError(f"shard must be (i, n) with i from 0 to n - 1, not {shard!r}.")
    return range(replicates * shard[0] // shard[1], replicates * (shard[0] + 1) // shard[1])


def _plan(
    arguments: StudyArguments, scenarios: list[Scenario], replicates: int
) -> tuple[list[Job], Manifest]:
    """Every scenario is checked before any runs."""
    if taken := set(scenarios[0].values) & {*RESERVED, *RANDOMNESS}:
        raise ValueError(f"A setting cannot be called {min(taken)!r}, which has a meaning of its own here.")
    jobs = [Job.of(arguments, number, scenario) for number, scenario in enumerate(scenarios)]
    if replicates <= _FEW:  # compiling for each size would take longer than fitting the padding
        rows = bucket(max((job.rows for job in jobs if job.rows <= _SMALL), default=0), 64)
        jobs = [job.padded_to(rows) for job in jobs]
    probe = Scenario(scenarios[0].values)  # which notes the settings that true coefficients read
    stated = [model.get("truth") for model in arguments.models.values() if isinstance(model, Mapping)]
    probe.value([arguments.parameters.get("coef"), arguments.truth, stated], "coef")
    return jobs, Manifest(
        identity=fingerprint([job.identity for job in jobs]),
        scenarios=[scenario.labels for scenario in scenarios],
        truths=[job.truths.values for job in jobs],
        effects=sorted(probe.read),
        selectors=[name for name, analysis in jobs[0].analyses.items() if analysis.method != "fit"],
        level=arguments.level,
        replicates=replicates,
        off_scale=[job.truths.off_scale for job in jobs],
    )


def _run(
    jobs: list[Job],
    manifest: Manifest,
    share: range,
    folder: Folder | None,
    progress: ProgressLike,
    chunk_size: int | None,
) -> list[Chunk]:
    """The chunks of a `share` of the replicates: those in the folder, and the rest, saved as they finish."""
    saved = [] if folder is None else resumed(folder, manifest, jobs, share)
    done = defaultdict(list)
    for chunk in saved:
        done[chunk.scenario].append(chunk.replicates)
    # A small study is cut finer for an executor, so that all its workers have something to do.
    most = max(len(share) * len(jobs) // 16, 64) if current_executor() else MAX_REPLICATES
    tasks = []
    for job in jobs:
        pieces = _pieces(share, done[job.number], chunk_size or min(job.chunk_size, most))
        tasks += [partial(job.run, piece) for piece in pieces]
    kept = set()  # after an interrupt, `mapped` can pass on a chunk twice

    def keep(chunk: Chunk) -> None:
        if (chunk.scenario, chunk.replicates) not in kept:
            if folder is not None:
                folder.save(chunk, manifest.identity)
            kept.add((chunk.scenario, chunk.replicates))
            bar.advance(len(chunk.replicates))

    with Progress(progress, len(share) * len(jobs), sum(len(chunk.replicates) for chunk in saved)) as bar:
        # While one chunk is on the device, others are prepared and summarised.
        fresh = mapped(operator.call, tasks, keep, threads=max(min(cores(), 4 if on_cpu() else 8), 2))
    return in_order(saved + fresh, share.stop)


def _pieces(wanted: range, done: list[range], size: int) -> Iterator[range]:
    """Cover the gaps between the sorted ranges that are `done`, in pieces of `size` and no lone leftover.

    Each piece is a file of the output folder, so they are not evened out as `runtime.chunks` would.
    """
    start = wanted.start
    longest = size + 1 if size > 1 else 1
    for covered in (*done, range(wanted.stop, wanted.stop)):
        while start < covered.start:
            end = covered.start if covered.start - start <= longest else start + size
            yield range(start, end)
            start = end
        start = covered.stop


def power_curve(
    generator: str | Fit | Callable[..., TableLike],
    term: str,
    effects: ArrayLike,
    scenarios: Given = None,
    models: Given = None,
    replicates: int = 1000,
    **options: Given,
) -> Power:
    """The power to detect some effects of a term in each scenario, and the rate under no effect.

    It is a `simulation_study` with the further setting `effect`, which a function as the generator must take.

    Args:
        generator: A formula, a fit or a function, as in `simulation_study`.
        term: The coefficient to test.
        effects: Its true values. Zero is added to them.
        scenarios: The other settings, as in `simulation_study`.
        models: The models to fit; by default the true one.
        replicates: How many data sets for each scenario and effect.
        **options: Those of `simulation_study`, such as `design`, `re_sd`, `family_params` and `seed`.

    Returns:
        The power and the type I error for each scenario, effect, model and test.
    """
    sizes = np.ravel(effects)
    if not len(sizes) or sizes.dtype.kind not in "iuf" or not np.isfinite(sizes).all():
        raise ValueError(f"effects must be one or more numbers, not {effects!r}.")
    rows = [scenario.values for scenario in grid(scenarios)]
    where = "truth" if callable(generator) else "coef"
    others = options.get(where) or {}
    if "effect" in rows[0] or not isinstance(others, Mapping):
        raise ValueError(f"power_curve adds the setting 'effect' itself, and needs {where} as a dict.")
    options |= {where: {**others, term: "effect"}, "terms": term}
    crossed = [row | {"effect": effect} for row in rows for effect in sorted({0.0, *map(float, sizes)})]
    return simulation_study(generator, crossed, models, replicates, **options).power(term)
