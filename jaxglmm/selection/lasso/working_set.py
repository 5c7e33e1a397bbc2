"""Wide problems: solve a stretch of the path on the columns likely to matter, then check it on them all."""

import jax
import numpy as np

from ...core.lasso import Lanes, Path, Schedule, Spectral, follow, inspect
from ...runtime import PyTree, bucket, pad, run
from .grid import forecast_weights

_STRETCH = 12  # path points between checks
_NEAR = 0.9  # a column joins the set if its gradient is forecast to reach this share of its bound
_SPARE = 0.95  # of the tolerance, so that a float32 solution passes the float64 check
_COARSE = 1e-6  # float32 products serve if the tolerance is at least this share of the first gradient


def follow_wide(lanes: Lanes, schedule: Schedule, coef: np.ndarray) -> Path:
    """Like `follow`, with the lanes in step. Losses and residuals come from the float64 check."""
    walk = _Walk(lanes, schedule, coef)
    with np.errstate(invalid="ignore"):  # a lane that has ended may sit outside the mean's range
        while walk.position < walk.end.max():
            walk.advance()
    return walk.path


class _Walk:
    """A block's progress down its path. `position` is the next point, and `end` each lane's last."""

    def __init__(self, lanes: Lanes, schedule: Schedule, coef: np.ndarray) -> None:
        self.lanes, self.schedule, self.coef = lanes, schedule, coef
        p, width = coef.shape
        loss, residual = np.zeros((2, width, len(schedule.strengths)))
        length, iterations = np.zeros((2, width), int)
        self.path = Path(np.zeros((*loss.shape, p)), loss, residual, length, length > 0, iterations)
        self.position = 0
        self.end = schedule.length.copy()
        self.gradient = _inspect(lanes, coef[None], schedule.strengths[:1])[0].gradient[0]
        self.trend = np.zeros_like(coef)  # the gradient's slope in lambda
        self.required = np.zeros(p, bool)
        coarse = schedule.tolerance.min(0) >= _COARSE * np.abs(self.gradient * lanes.precision).max(0)
        self.dtype = np.float32 if coarse.all() else np.float64

    def advance(self) -> None:
        """Keep the points of the next stretch up to the first that a column outside the set violates."""
        stretch = slice(self.position, min(self.position + _STRETCH, self.end.max()))
        strengths, tolerance = self.schedule.strengths[stretch], self.schedule.tolerance[stretch]
        chosen = self._choose(strengths[-1])
        found = self._solve(chosen, strengths, _SPARE * tolerance)
        solutions = np.zeros((len(strengths), *self.coef.shape))
        solutions[:, chosen] = found.coef[:, : len(strengths)].transpose(1, 2, 0)
        points, violations = _inspect(self.lanes, solutions, strengths)
        reached = np.arange(len(strengths))[:, None] < found.length
        wrong = ~(violations <= tolerance[:, None]) & reached[:, None]
        good = int(np.append(wrong.any((1, 2)), True).argmax())
        self.required = wrong.any((0, 2)) | (self.required & (good == 0))
        rounded = wrong[:, chosen].any() or found.failed.any()
        if rounded and self.dtype == np.float32:
            self.dtype = np.float64
            return
        self._keep(found, solutions[:good], points.loss[:good], violations[:good].max(1))
        if rounded and good < len(strengths):  # even float64 cannot meet the tolerance
            self._end(wrong[good, chosen].any(0), failed=True)
        if good:
            self.coef, self.gradient = solutions[good - 1], points.gradient[good - 1]
        if good > 1:
            self.trend = (self.gradient - points.gradient[0]) / (strengths[good - 1] - strengths[0])

    def _choose(self, strength: float) -> np.ndarray:
        """Active and required columns, those forecast to come near their bound, then the next nearest."""
        lanes = self.lanes
        last = self.schedule.strengths[max(self.position - 1, 0)]
        gradient = np.abs(self.gradient + self.trend * (strength - last))
        nearness = np.nan_to_num(gradient / (strength * np.where(lanes.l1 > 0, lanes.l1, np.inf)))
        nearness[(self.coef != 0) | (lanes.l1 == 0)] = np.inf
        nearness = np.where((lanes.precision > 0) & (self.end > self.position), nearness, -1).max(1)
        nearness[self.required] = np.inf
        size = min(bucket(int((nearness > _NEAR).sum())), len(nearness))
        return np.sort(np.argpartition(-nearness, size - 1)[:size])

    def _solve(self, chosen: np.ndarray, strengths: np.ndarray, tolerance: np.ndarray) -> Path:
        by_column = {name: getattr(self.lanes, name)[chosen] for name in ("mean", "precision", "l1", "l2")}
        columns = pad(self.lanes.columns[chosen], (len(chosen), self.lanes.columns.shape[1]), self.dtype)
        length = np.clip(self.end - self.position, 0, len(strengths))
        tables = map(_padded, (strengths, forecast_weights(strengths), tolerance))
        schedule = Schedule._make([*tables, length, self.schedule.floor])
        lanes = self.lanes._replace(columns=columns, **by_column)
        return Path(*(part[0] for part in run(follow, lanes, schedule, self.coef[chosen], method=Spectral())))

    def _keep(self, found: Path, solutions: np.ndarray, loss: np.ndarray, residual: np.ndarray) -> None:
        """Record these points, and end the lanes that have failed or explained enough."""
        path = self.path
        kept = slice(self.position, self.position + len(solutions))
        path.coef[:, kept] = solutions.transpose(2, 0, 1)
        path.loss[:, kept] = loss.T
        path.residual[:, kept] = residual.T
        path.length[:] += np.minimum(found.length, len(solutions))
        path.iterations[:] += found.iterations
        whole = (self.end > self.position) & (found.length <= len(solutions))
        last_loss = found.loss[np.arange(len(whole)), found.length - 1]
        self._end(whole & (found.length > 0) & (last_loss < self.schedule.floor), failed=False)
        self._end(whole & found.failed, failed=True)
        self.position += len(solutions)

    def _end(self, which: np.ndarray, failed: bool) -> None:
        self.end[which] = self.path.length[which]
        self.path.failed[which] = failed


def _padded(table: np.ndarray) -> np.ndarray:
    return pad(table, (_STRETCH, *table.shape[1:]))


def _inspect(lanes: Lanes, coef: np.ndarray, strengths: np.ndarray) -> PyTree:
    """The float64 loss and gradient at these points, and each column's violation."""
    found = run(inspect, lanes, _padded(coef), _padded(strengths))
    return jax.tree.map(lambda part: part[0, : len(coef)], found)
