"""The uncertainty of the random effects' conditional modes."""

from dataclasses import replace

import numpy as np

from ...core import modes
from ...model.operands import operand
from ...model.structure import Factor, lay_out
from ...runtime import bucket, run
from ..estimates import Estimates
from .predictor import pieces


def given_modes(fit: Estimates, new: tuple[Factor, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The new rows' variance of Z b and its slopes in the coefficients: they join the fit at weight zero."""
    inputs = fit.training.inputs
    n = new[0].codes.shape[1]
    found = pieces(fit)
    weights = np.where(fit.solution.expected[:, None], found.information, found.curvature)
    factors = []
    prior = np.zeros((1, n))
    for old, added, root in zip(inputs.factors, new, fit.raw.roots, strict=True):
        unseen = added.codes < 0
        prior = prior + unseen * ((added.Z @ root) ** 2).sum(-1)
        codes = _joined(old.codes, np.maximum(added.codes, 0))
        factors.append(replace(old, codes=codes, Z=_joined(old.Z, added.Z * ~unseen[..., None])))
    length = bucket(inputs.n + n)
    layout = lay_out(factors, np.pad(inputs.used, (0, n)), length)
    scalings = zip(layout.order, layout.covariances.scalings, strict=True)
    roots = [np.linalg.solve(scaling, fit.raw.roots[f]) for f, scaling in scalings]
    by_row = operand(weights, (length,)), operand(inputs.X, (length, inputs.p))
    variance, slopes = run(
        modes.uncertainty, layout.structure, tuple(map(fit.training.by_member, roots)), *by_row
    )
    return prior + variance[:, inputs.n : inputs.n + n], slopes[:, inputs.n : inputs.n + n]


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    size = max(len(first), len(second))
    return np.concatenate([np.broadcast_to(part, (size, *part.shape[1:])) for part in (first, second)], 1)


def mode_sds(fit: Estimates) -> list[np.ndarray]:
    """Each factor's conditional SDs (B, levels, q)."""
    if fit.computed.mode_sds is not None:
        return fit.computed.mode_sds
    factors = fit.training.inputs.factors
    variances = [given_modes(fit, _unit_rows(factors, f))[0].reshape(-1, f.levels, f.width) for f in factors]
    return [np.sqrt(np.abs(variance)) for variance in variances]


def _unit_rows(factors: tuple[Factor, ...], chosen: Factor) -> tuple[Factor, ...]:
    """A row for each effect of the chosen factor, which has only that effect."""
    # A training row of each level lends its other codes, which keeps nested factors nested.
    example = np.zeros((len(chosen.codes), chosen.levels), int)
    np.put_along_axis(example, chosen.codes, np.arange(chosen.codes.shape[1]), 1)
    example = np.repeat(example, chosen.width, 1)
    units = np.tile(np.eye(chosen.width), (chosen.levels, 1))

    def rows(factor: Factor) -> Factor:
        if factor is chosen:
            return replace(factor, codes=np.arange(len(units))[None] // chosen.width, Z=units[None])
        codes = np.take_along_axis(factor.codes, example, 1)
        return replace(factor, codes=codes, Z=np.zeros((1, len(units), factor.width)))

    return tuple(map(rows, factors))
