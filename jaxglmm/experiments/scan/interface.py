"""Scan a link's parameters over a grid, on all rows and across train/test splits."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ...design import Frame, build
from ...families import Family
from ...inference.estimates import Estimates
from ...links import LinkLike
from ...model import messages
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
    data: Any,
    link: LinkLike = "richards",
    grid: Mapping[str, Any] | None = None,
    refit: bool = False,
    splits: Any = None,
    *,
    test: float = 0.25,
    stratify: bool = True,
    groups: str | None = None,
    screen: float | None = None,
    cutoff: float = 0.5,
    reference: Mapping[str, float] | None = None,
    family: str | Family = "binomial",
    weights: Any = None,
    offset: Any = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Scan:
    """Score the model at every combination of the values in `grid`, by default m = 1, 1.01, ..., 3.

    The coefficients stay frozen at the `reference` link's (the logit, if the link has it) unless `refit`.
    `splits` is a count, with `test` the share or number held out, or a mask (splits, rows) of training rows.
    `screen` keeps the terms whose own p-value on a split's training rows is below it.
    """
    if not isinstance(groups, str | None):
        raise ValueError("groups must be the name of a column.")
    if not (isinstance(cutoff, Real) and 0 < float(cutoff) < 1):
        raise ValueError(f"cutoff must lie between 0 and 1, not {cutoff!r}.")
    points = LinkGrid.of(family, link, grid, reference)
    frame = build(
        formula,
        data,
        weights=weights,
        offset=offset,
        check=check_design,
        extra=[] if groups is None else [groups],
    )
    inputs = _inputs(frame, points, refit and splits is None and screen is None)
    splits = frame.labels.match(splits, "splits")
    count = splits if isinstance(splits, int | np.integer) else len(np.atleast_2d(splits))
    if count * len(points.points) > MAX_CELLS:
        raise ValueError(
            f"splits times the points of grid is {count * len(points.points):,}; the limit is {MAX_CELLS:,}."
        )

    train, every = np.ones((1, inputs.n), bool), inputs.weights
    if splits is not None:  # all rows then train a last member
        strata = inputs.y[0] > 0 if stratify else None
        train = fold_labels(splits, frame, test, 1, strata, frame.extra.get(groups), seed) > 0
        X = SplitDesign.of(frame, data, {}, train).X
        inputs = replace(
            inputs,
            X=X.reshape(-1, *X.shape[-2:]),
            weights=every * train,
            size=len(train),
            batched=True,
            least_rows=64,
        )
    kept = None
    if screen is not None:
        check_screening(frame, screen, "screen")
        kept = screen_terms(inputs, frame.spec).p_value < screen
        inputs = _without_dropped(inputs, frame, kept)
    base = Estimates.of(Description.of_frame(Problem.of(inputs, Options()), frame))
    batch = ScanBatch(points, base, every * ~train, float(cutoff))
    result = Scan(batch, batch.refitted() if refit else batch.frozen(), bool(refit), train[:-1], kept)
    _warn(result)
    return result


def _inputs(frame: Frame, grid: LinkGrid, likelihood_only: bool) -> Inputs:
    binomial = grid.likelihood.family.takes_trials
    if not likelihood_only and (frame.random or not binomial):
        raise ValueError(
            "Frozen coefficients, splits and screening need a binomial model without random effects. "
            "Use refit=True alone for this model's profile likelihood."
        )
    return inputs_of(frame, grid.reference)


def _without_dropped(inputs: Inputs, frame: Frame, kept: np.ndarray) -> Inputs:
    """A dropped term's columns become zeros, which the fit sets aside as aliased."""
    mask = np.ones((inputs.size, 1, inputs.p), bool)
    for term, stays in zip(frame.spec.terms, kept.T, strict=True):
        mask[..., term.columns] = stays[:, None, None]
    return replace(inputs, X=inputs.X * (mask[:1] if (mask == mask[0]).all() else mask))


def _warn(scan: Scan) -> None:
    status = scan.scores.status[:, :-1] if scan.refit else scan.scores.status[:, 0]
    if status.any():
        troubled = messages.counts(Scan.status_names(status[status > 0]))
        messages.warn_caller(f"Of {status.size} fits: {troubled}. See the table's status.")
