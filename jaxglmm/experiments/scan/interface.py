"""Scan a link's parameters over a grid, on all rows and across train/test splits."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ...design import Frame, build
from ...families import Family
from ...inference.estimates import STATUS_NAMES, Estimates
from ...links import LinkLike
from ...model import messages
from ...model.checks import Seed
from ...model.description import Description
from ...model.inputs import Inputs, inputs_of
from ...model.limits import check_design
from ...model.options import Options
from ...model.problem import Problem
from ...runtime import takes_executor
from ...selection.screening import check_screening, screen_terms
from ..resplit.design import SplitDesign, fold_labels
from .batch import ScanBatch
from .grid import LinkGrid
from .result import Scan

MAX_CELLS = 5_000_000


@takes_executor
def scan_link(
    formula: str,
    data: object,
    link: LinkLike = "richards",
    grid: Mapping[str, ArrayLike] | None = None,
    refit: bool = False,
    splits: int | ArrayLike | None = None,
    *,
    test: float = 0.25,
    stratify: bool = True,
    groups: str | None = None,
    screen: float | None = None,
    cutoff: float = 0.5,
    reference: Mapping[str, float] | None = None,
    family: str | Family = "binomial",
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    seed: Seed = 0,
    executor: Executor | None = None,
) -> Scan:
    """Score a model at every point of a grid of link parameters, on all rows and across train/test splits.

    Args:
        formula: as in `glm` or `glmm`.
        data: a pandas or polars table, or a dict of columns. Rows with a missing value are left out.
        link: a link with parameters. Those that are not in `grid` must be held.
        grid: the values of each parameter, which must be a single number and no array. All combinations are
            visited. The default is m = 1, 1.01, ..., 3 for the Richards link.
        refit: whether to fit the coefficients at each point, or else keep those of the `reference`.
        splits: a count, or a mask (splits, rows) of training rows. By default nothing is held out.
        test: the share or number of rows that a drawn split holds out.
        stratify: whether drawn splits keep the classes' shares.
        groups: a column whose groups are never divided.
        screen: keep only the terms whose own p-value on a split's training rows is below this.
        cutoff: a row is called a success if its probability exceeds this.
        reference: the point to compare with: the logit if the link has it, and else the parameters' starts.
        family: as in `glm`. Any but the binomial needs `refit`, without splits, as do random effects.
        weights: a column's name, or a value for each row.
        offset: the same, to add to the linear predictor.
        seed: a whole number or a JAX key, for the drawing of splits.
        executor: where to run the fits.

    Returns:
        The scores at each point, the chosen point, and its held-out gain.
    """
    if not isinstance(groups, str | None):
        raise ValueError("groups must be the name of a column.")
    if not (isinstance(cutoff, Real) and 0 < float(cutoff) < 1):
        raise ValueError(f"cutoff must lie between 0 and 1, not {cutoff!r}.")
    points = LinkGrid.of(family, link, grid, reference)
    extra = [] if groups is None else [groups]
    frame = build(formula, data, weights=weights, offset=offset, check=check_design, extra=extra)
    classifies = points.likelihood.family.takes_trials and not frame.random
    if not classifies and not (refit and splits is None and screen is None):
        raise ValueError(
            "Frozen coefficients, splits and screening need a binomial model without random effects. "
            "Use refit=True alone for this model's profile likelihood."
        )
    inputs = inputs_of(frame, points.reference)
    splits = frame.labels.match(splits, "splits")
    count = splits if isinstance(splits, int | np.integer) else len(np.atleast_2d(splits))
    cells = count * len(points.points)
    if cells > MAX_CELLS:
        raise ValueError(f"splits times the points of grid is {cells:,}; the limit is {MAX_CELLS:,}.")

    train = np.ones((1, inputs.n), bool)
    every = inputs.weights
    if splits is not None:  # all rows then train a last member
        strata = inputs.y[0] > 0 if stratify else None
        train = fold_labels(splits, frame, test, 1, strata, frame.extra.get(groups), seed) > 0
        X = np.array(SplitDesign.of(frame, data, {}, train).X, copy=False, ndmin=3)
        inputs = replace(inputs, X=X, weights=every * train, size=len(train), batched=True, least_rows=64)
    kept = None
    if screen is not None:
        check_screening(frame, screen, "screen")
        kept = screen_terms(inputs, frame.spec).p_value < screen
        inputs = _without_dropped(inputs, frame, kept)
    base = Estimates.of(Description.of_frame(Problem.of(inputs, Options()), frame))
    batch = ScanBatch(points, base, every * ~train, float(cutoff))
    result = Scan(batch, batch.refitted() if refit else batch.frozen(), bool(refit), train[:-1], kept)
    codes = result.status_codes
    if codes.any():
        troubled = messages.counts(STATUS_NAMES[codes[codes > 0]])
        messages.warn_caller(f"Of {codes.size} fits: {troubled}. See the table's status.")
    return result


def _without_dropped(inputs: Inputs, frame: Frame, kept: np.ndarray) -> Inputs:
    """A dropped term's columns become zeros, which the fit sets aside as aliased."""
    mask = np.ones((inputs.size, 1, inputs.p), bool)
    for term, stays in zip(frame.spec.terms, kept.T, strict=True):
        mask[..., term.columns] = stays[:, None, None]
    return replace(inputs, X=inputs.X * (mask[:1] if (mask == mask[0]).all() else mask))
