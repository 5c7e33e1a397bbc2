"""Many paths, a block of lanes at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from ...core.lasso import Lanes, Path, Pivoting, Schedule, follow
from ...runtime import PyTree, in_threads, on_cpu, pad, run
from ...runtime.devices import devices, free_memory
from .grid import LambdaGrid
from .problem import MANY_JOBS, Jobs, LassoProblem
from .start import PathStart
from .working_set import follow_wide

_CPU_BLOCK_BYTES = 256 << 20
_SHARE_OF_LAMBDA = 0.01  # a small lambda needs a smaller violation still, or coefficients would drift
_TIGHTEST = 1e-3  # but no less than this share of the tolerance
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class PathSolver:
    """`jobs` is the most that one call will bring: calls of about that size share compiled code."""

    problem: LassoProblem
    start: PathStart
    grid: LambdaGrid
    tolerance: float
    jobs: int

    def solve(self, jobs: Jobs, finish: Callable[[Jobs, Path], PyTree]) -> PyTree:
        """`finish` of each block's paths, at the reported points, joined along the jobs."""
        width = self._width(len(jobs.member))

        def work(block: np.ndarray) -> PyTree:
            padded = jobs.take(np.resize(block, width))
            padded.length[len(block) :] = 0  # the spare lanes do nothing
            results = finish(padded, self._reported(self._follow(padded)))
            return jax.tree.map(lambda part: part[: len(block)], results)

        everything = np.arange(len(jobs.member))
        groups = [everything]
        if self.problem.wide and len(self.problem.columns.values) > 1:
            groups = np.split(everything, np.flatnonzero(np.diff(jobs.member)) + 1)
        # `width` is a kernel's shape and so a strict limit, which `chunks` does not promise.
        blocks = [block for group in groups for block in np.array_split(group, math.ceil(len(group) / width))]
        results = in_threads(work, blocks, None if on_cpu() else 6)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *results)

    def _width(self, jobs: int) -> int:
        """The lanes of one block: a power of two, within the memory that it may use."""
        designs, p, n = self.problem.columns.values.shape
        points = len(self.grid.strengths)
        if self.problem.wide:
            wanted = min(math.ceil(jobs / designs), 16 if on_cpu() else 256)
            wanted = 1 << (wanted - 1).bit_length()
            lane_bytes = 16 * p * points + 64 * n
        else:
            wanted = 16 if self.jobs < MANY_JOBS else 32
            lane_bytes = 16 * p * (n + p + points) + 64 * n
            if jobs == 1 and n * p > 20_000:  # a smaller problem's lone path borrows its folds' compiled code
                wanted = 1
            elif not on_cpu():
                # Several blocks, so that one's paths come back and are scored while the next runs.
                wanted = next((width for width in (16, 256, 1024) if jobs <= width), 2048)
        room = (_CPU_BLOCK_BYTES if on_cpu() else free_memory(devices()[0])) // lane_bytes
        return min(wanted, 1 << max(room.bit_length() - 1, 0))

    def _follow(self, jobs: Jobs) -> Path:
        """One block's paths. A lane that stalls is solved again with more care."""
        lanes = self.problem.lanes(jobs)
        schedule = self._schedule(jobs, lanes)
        coef = np.where(lanes.precision > 0, self.start.coef[jobs.member].T, 0.0)
        if self.problem.wide:
            return follow_wide(lanes, schedule, coef)
        path = _pivot(lanes, schedule, coef, Pivoting())
        if not path.failed.any():
            return path
        again = schedule._replace(length=schedule.length * path.failed)
        rescued = _pivot(lanes, again, coef, Pivoting(careful=True))
        better = rescued.length > path.length
        for part, replacement in zip(path, rescued, strict=True):
            part[better] = replacement[better]
        return path

    def _schedule(self, jobs: Jobs, lanes: Lanes) -> Schedule:
        """The points that each lane visits, and how exactly it must solve each."""
        strengths = self.grid.strengths
        scale = self.start.gradient_scale[jobs.member]
        pull = (lanes.l1 + lanes.l2 * lanes.precision * scale) * lanes.precision  # lambda, once standardised
        relative = _SHARE_OF_LAMBDA * strengths[:, None] * np.where(pull > 0, pull, np.inf).min(0)
        tightest = max(_TIGHTEST * self.tolerance, _ROUNDING)
        tolerance = np.clip(relative, tightest * scale, self.tolerance * scale)
        length = np.append(0, self.grid.reported + 1)[jobs.length].astype(np.int32)
        return Schedule(strengths, self.grid.forecast, tolerance, length, jobs.floor)

    def _reported(self, path: Path) -> Path:
        """Without the points that only provided warm starts."""
        reported = self.grid.reported
        keep = reported if len(reported) < len(self.grid.strengths) else slice(len(reported))
        by_point = {name: getattr(path, name)[:, keep] for name in ("coef", "loss", "residual")}
        return path._replace(length=np.searchsorted(reported, path.length), **by_point)


def _pivot(lanes: Lanes, schedule: Schedule, coef: np.ndarray, method: Pivoting) -> Path:
    points = -(-(len(schedule.strengths) + 1) // 104) * 104
    tables = (pad(table, (points, *table.shape[1:])) for table in schedule[:3])
    work = 16 * coef.size * (len(lanes.response.y) + len(coef) + 100)
    path = run(follow, lanes, Schedule._make([*tables, *schedule[3:]]), coef, work=work, method=method)
    return Path(*(part[0] for part in path))
