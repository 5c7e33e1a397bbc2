"""A batch of penalised problems on the host, and the blocks of lanes that are cut from it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.lasso import Lanes
from ...families import Likelihood, Response
from ...model.inputs import Inputs
from ...model.operands import take
from ...runtime import PyTree, bucket, chunks, pad

NARROW = 128  # the most columns, the intercept's included, for which each lane keeps a Hessian
MANY_JOBS = 100  # from here on, running costs more than compiling for one more shape
_CONSTANT = 1e-13  # a variance below this share of the mean square is rounding error
_SAMPLE = 15


class ScaledColumns(NamedTuple):
    """`values` (designs, p + 1, n), padded, is ones and then (X - centre) / spread, transposed."""

    values: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, rows: np.ndarray, tight: bool) -> "ScaledColumns":
        """From X (designs, n, p) and the `rows` in use. `tight` pads less, at the cost of more compiling."""
        designs, n, p = X.shape
        step = 128 if p >= NARROW else 8
        if tight and p < NARROW:
            step = 2 if p < 16 else 4
        shape = designs, -(-(p + 1) // step) * step, -(-n // 8) * 8 if tight else bucket(n)
        # A median keeps the digits of lanes that leave out an outlier, and a few rows give a good enough one.
        sample = X[:, rows[np.linspace(0, len(rows) - 1, _SAMPLE).astype(int)]]
        centre = np.sort(sample, 1)[:, _SAMPLE // 2].astype(float)
        values = pad(np.ones((designs, 1, n)), shape)
        body = values[:, 1 : p + 1, :n]
        for strip in chunks(n, 1, 256):  # transposing in strips stays in cache
            np.subtract(X[:, strip].swapaxes(1, 2), centre[:, :, None], out=body[:, :, strip])
        body[:, :, np.delete(np.arange(n), rows)] = 0
        spread = np.maximum(body.max(-1), -body.min(-1))
        spread[spread == 0] = 1
        body *= 1 / spread[:, :, None]
        return cls(values, centre, spread)

    def original(self, coef: np.ndarray) -> np.ndarray:
        """Coefficients (members, ..., columns) on the scale of X."""
        stretch = (slice(None),) + (None,) * (coef.ndim - 2)
        original = coef[..., : self.centre.shape[1] + 1].copy()
        original[..., 1:] /= self.spread[stretch]
        original[..., 0] -= np.vecdot(original[..., 1:], self.centre[stretch])
        return original


class Jobs(NamedTuple):
    """One path each. `fold` is held out (0 for none), and `unit` is the lambda that a strength of 1 means."""

    member: np.ndarray
    fold: np.ndarray
    alpha: np.ndarray
    unit: np.ndarray
    length: np.ndarray
    floor: np.ndarray

    def take(self, index: np.ndarray) -> "Jobs":
        return Jobs(*(part[index] for part in self))


def shares_and_weights(inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes and weights, with successes turned into their share of the trials."""
    if inputs.trials is None:
        return inputs.y.astype(float), inputs.weights.astype(float)
    shares = inputs.y / np.where(inputs.trials > 0, inputs.trials, 1)
    return shares, inputs.weights * inputs.trials.astype(float)


@dataclass(frozen=True, eq=False)
class LassoProblem:
    """Row arrays are padded, and have a batch axis, of length 1 if shared. A binomial `y` is a share."""

    likelihood: Likelihood
    columns: ScaledColumns
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    folds: np.ndarray  # always one row a member
    factors: np.ndarray  # of each padded column's penalty: 0 leaves it free and infinity leaves it out
    shares: bool  # whether a binomial outcome can lie between 0 and 1
    standardize: bool

    @classmethod
    def of(cls, inputs: Inputs, folds: np.ndarray, factors: np.ndarray, standardize: bool) -> "LassoProblem":
        """`folds` is 0 on every row of weight zero. The members share any array parameter of the link."""
        tight = len(folds) * int(folds.max()) >= MANY_JOBS
        columns = ScaledColumns.of(inputs.X, np.flatnonzero(folds.any(0)), tight)
        _, p, n = columns.values.shape

        def padded(array: np.ndarray, dtype: type = np.float64) -> np.ndarray:
            return pad(array, (len(array), n), dtype)

        y, weights = map(padded, shares_and_weights(inputs))
        offset = None if inputs.offset is None else padded(inputs.offset)
        factors = np.concatenate([[0.0], factors, np.full(p - 1 - len(factors), np.inf)])
        shares = inputs.trials is not None
        labels = padded(folds, np.int32)
        return cls(inputs.likelihood, columns, y, weights, offset, labels, factors, shares, standardize)

    @property
    def wide(self) -> bool:
        return len(self.factors) > NARROW

    def response(self, y: PyTree, weights: PyTree) -> Response:
        """A kernel's argument, in which a share is a count out of one trial."""
        return Response(y, weights, np.ones(()) if self.shares else None)

    def likelihood_of(self, members: np.ndarray) -> Likelihood:
        """With a link's numbers by lane. A link takes an array parameter whole, so all lanes share it."""
        link = self.likelihood.link
        values = {name: take(v, members) if v.ndim == 1 else v[0] for name, v in link.values.items()}
        return replace(self.likelihood, link=replace(link, values=values)) if values else self.likelihood

    def training_weights(self, members: np.ndarray, fold: np.ndarray | int = 0) -> np.ndarray:
        """(jobs, n), each summing to 1."""
        folds = self.folds[members]
        weights = take(self.weights, members) * ((folds > 0) & (folds != np.reshape(fold, (-1, 1))))
        return weights / weights.sum(1, keepdims=True)

    def design(self, members: np.ndarray) -> np.ndarray:
        """(p, n) if it is shared, and otherwise (members, p, n)."""
        values = self.columns.values
        if len(values) == 1 or (self.wide and (members == members[0]).all()):
            return values[members[0] % len(values)]
        return values[members]

    def products(self, members: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each column's product with each job's row of numbers, (p, jobs)."""
        design = self.design(members)
        return design @ rows.T if design.ndim == 2 else np.vecdot(design, rows[:, None]).T

    def moments(self, members: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and SD, (p, jobs). The SD is 0 for a column that is constant or left out."""
        design = self.design(members)
        mean = self.products(members, weights)
        if design.ndim == 2 and len(weights) > 1:
            squares = design**2 @ weights.T
        else:
            squares = np.einsum("...pn,...pn,...n->p...", design, design, weights)
        variance = squares - mean**2
        usable = (variance > _CONSTANT * squares) & (self.factors[:, None] < np.inf)
        sd = np.sqrt(np.where(usable, variance, 0))
        mean[0], sd[0] = 0, 1  # the intercept is not standardised
        return mean, sd

    def penalties(self, members: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights of |b| and of b^2 / 2 in each column's penalty, (p, jobs)."""
        scale = sd
        if not self.standardize:
            spread = take(self.columns.spread, members).T
            scale = (sd > 0) / np.pad(spread, ((1, len(sd) - 1 - len(spread)), (0, 0)), constant_values=1)
        linear = np.where(self.factors < np.inf, self.factors, 0.0)[:, None] * scale
        return linear, linear * scale

    def lanes(self, jobs: Jobs) -> Lanes:
        weights = self.training_weights(jobs.member, jobs.fold)
        mean, sd = self.moments(jobs.member, weights)
        y = take(self.y, jobs.member)
        offset = None if self.offset is None else take(self.offset, jobs.member)
        linear, square = self.penalties(jobs.member, sd)
        ridge = 1 - jobs.alpha
        if self.likelihood.quadratic:  # glmnet scales a Gaussian outcome to variance 1 first
            target = y if offset is None else y - offset
            centred = target - np.vecdot(weights, target)[:, None]
            ridge = ridge / np.sqrt(np.maximum(np.vecdot(weights, centred**2), 1e-300))
        likelihood = self.likelihood_of(jobs.member)
        response = self.response(y.T, weights.T)
        precision = 1 / np.where(sd > 0, sd, np.inf)
        l1, l2 = linear * jobs.unit * jobs.alpha, square * jobs.unit * ridge
        offset = None if offset is None else offset.T
        return Lanes(likelihood, self.design(jobs.member), response, offset, mean, precision, l1, l2)
