"""How many of a mixed model's variance parameters its design cannot tell apart.

Each variance or covariance adds a matrix G to the covariance of the rows, as a Gaussian residual adds W^-1.
The parameters are identified if those matrices are linearly independent. That shows in the numbers r'G t for
a few fixed, scattered vectors r and t, which cost only sums by level.
"""

from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from ..covariance import identity
from ..model.inputs import Inputs
from ..model.problem import Problem
from ..model.solution import Solution
from ..model.structure import Factor
from ..numerics.status import Status
from .verdicts import SINGULAR

_DEPENDENT = 1e-9


def flag_unidentified(problem: Problem, solution: Solution) -> Solution:
    """Such a likelihood has a ridge, along which Newton's method may wander without calling it a maximum."""
    if problem.layout is None:
        return solution
    redundant = solution.redundant + redundant_parameters(problem.inputs)
    solution = solution._replace(redundant=redundant).flagged(redundant > 0, Status.boundary)
    members = problem.positions((redundant > 0) & (solution.status == Status.not_converged))
    if not (len(members) and problem.inputs.likelihood.quadratic):
        return solution
    stopped = solution.take(members)
    gain = problem.take(members).fit(stopped.x).loglik - stopped.loglik
    perfect = np.exp(stopped.x[:, problem.parameters.scale] / 2) < SINGULAR * stopped.unit
    status = solution.status.copy()
    status[members[(np.abs(gain) < 1e-6) & ~perfect]] = Status.boundary
    return solution._replace(status=status)


def redundant_parameters(inputs: Inputs) -> np.ndarray:
    """For each member, or for all where they share their design."""
    factors = inputs.factors
    # The fixed effects can absorb a factor only if they have as many columns as it has levels.
    absorbing = min(factor.levels for factor in factors) <= inputs.p
    lone_effect = len(factors) == 1 and factors[0].width == 1
    has_residual = _has_residual(inputs)
    if has_residual.any() and not has_residual.all():
        found = np.zeros(inputs.size, int)
        for members in (np.flatnonzero(has_residual), np.flatnonzero(~has_residual)):
            found[members] = redundant_parameters(inputs.take(members))
        return found
    replicated = inputs.nobs.min() > factors[0].levels or not has_residual[0]
    if lone_effect and replicated and not absorbing:
        return np.zeros(1, int)
    design = [inputs.weights, *(part for factor in factors for part in (factor.codes, factor.Z))]
    if max(map(len, [*design, inputs.X] if absorbing else design)) == 1:
        return _redundant(inputs.take([0]), absorbing)
    return np.concatenate([_redundant(piece, absorbing) for _, piece in inputs.in_pieces()])


def _has_residual(inputs: Inputs) -> np.ndarray:
    """For each member or for all. Single probit trials have one too: a normal error of unknown scale."""
    likelihood = inputs.likelihood
    if not likelihood.family.frequency_weights:
        return np.ones(1, bool)
    if (
        not likelihood.family.models_probability
        or likelihood.link.name != "probit"
        or inputs.offset is not None
    ):
        return np.zeros(1, bool)
    single = inputs.weights.max(1) <= 1
    return single if inputs.trials is None else single & (inputs.trials.max(1) <= 1)


def _redundant(inputs: Inputs, absorbing: bool) -> np.ndarray:
    has_residual = bool(_has_residual(inputs)[0])
    count = len(identity(tuple(factor.blocks for factor in inputs.factors))) + has_residual
    used = inputs.weights > 0
    probes = _probes(int(np.sqrt(2 * count)) + 2, inputs.n) * used[:, None]
    probes = np.broadcast_to(probes, (inputs.size, *probes.shape[1:]))
    whole = _products(inputs, probes, has_residual)
    products = (
        _products(inputs, _residuals(inputs.X * used[..., None], probes), has_residual)
        if absorbing
        else whole
    )
    scaled = products / np.maximum(np.linalg.norm(whole, axis=-1, keepdims=True), 1e-300)
    return (np.linalg.svd(scaled, compute_uv=False) < _DEPENDENT).sum(-1)


@lru_cache(maxsize=1)
def _probes(count: int, n: int) -> np.ndarray:
    return np.random.default_rng(0).random((count, n), np.float32) - np.float32(0.5)


def _residuals(X: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """The part of the probes (B, m, n) that the fixed effects cannot explain."""
    X = X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-300)
    axes, sizes, _ = np.linalg.svd(X, full_matrices=False)
    axes = axes * (sizes > 1e-11)[:, None]
    return probes - probes @ axes @ axes.swapaxes(1, 2)


def _products(inputs: Inputs, probes: np.ndarray, has_residual: bool) -> np.ndarray:
    """(B, parameters, pairs of probes)."""
    probes = probes.astype(float)
    found = []
    for factor in inputs.factors:
        for totals in _totals(factor, probes):
            for first, second in combinations_with_replacement(totals, 2):
                product = first @ second.swapaxes(1, 2)
                found.append(product + product.swapaxes(1, 2))
    if has_residual:
        weights = np.where(inputs.weights > 0, inputs.weights, 1.0)
        found.append((probes / weights[:, None]) @ probes.swapaxes(1, 2))
    return np.stack(found, 1).reshape(len(probes), len(found), -1)


def _totals(factor: Factor, probes: np.ndarray) -> list[list[np.ndarray]]:
    """For each block and each of its effects, Z'r (B, m, levels)."""
    blocks = []
    for Z in np.split(factor.Z, np.cumsum(factor.blocks)[:-1], -1):
        # Orthonormal covariates give the same model, and keep a raw year from looking like the intercept.
        columns = np.moveaxis(np.linalg.qr(Z).Q if Z.shape[-1] > 1 else Z, -1, 0)
        blocks.append([factor.level_sums(probes * column[:, None]) for column in columns])
    return blocks
