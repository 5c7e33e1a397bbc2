"""Users' arrays, checked and given a batch axis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from .. import families, links
from ..core.rows import has_density
from ..design import Frame
from ..design.labels import RowLabels, labels_of
from ..families import Family, Likelihood, Response
from ..families.support import COUNTS, REAL
from ..runtime import Batched, bucket, chunks, pad, run
from .checks import BLOCK, PLAIN, ArrayInput, Names, blocks, by_rows, numbers, require, require_finite
from .operands import Members, Operand, operand, take
from .ownership import Borrowed, affordable_copy, is_binary
from .structure import Factor

_ONE_FIT_ROWS = 512  # padding costs one fit microseconds, and a compilation seconds
_ARRAYS = ("X", "y", "weights", "trials", "offset")


@dataclass(frozen=True)
class Inputs:
    """Arrays have a batch axis, of length 1 if shared, and keep their compact types."""

    likelihood: Likelihood  # the link's fixed values are arrays (B,) too
    X: np.ndarray
    y: np.ndarray  # binomial: the number of successes
    weights: np.ndarray  # 0 for a row without trials
    trials: np.ndarray | None
    offset: np.ndarray | None
    factors: tuple[Factor, ...]
    size: int
    batched: bool  # whether any input came with a batch axis
    least_rows: int = 64
    index: pd.Index | None = None  # the row labels of an array call, if it had any
    borrowed: tuple[Borrowed, ...] = ()  # the arrays that still share the caller's memory

    @property
    def n(self) -> int:
        return self.X.shape[1]

    @property
    def p(self) -> int:
        return self.X.shape[2]

    @property
    def rows(self) -> int:
        """The padded number of rows."""
        return bucket(self.n, self.least_rows)

    @cached_property
    def nobs(self) -> np.ndarray:
        return np.broadcast_to(np.concatenate([(w > 0).sum(1) for _, w in blocks(self.weights)]), self.size)

    @property
    def used(self) -> np.ndarray:
        """The rows that count in any member."""
        return self.weights.max(0) > 0

    @property
    def intercepts(self) -> np.ndarray:
        """(B or 1, p): the columns that are constant, and not zero, on those rows."""
        X = self.X[:, self.used]
        return (X[:, :1] == X).all(1) & (X[:, :1] != 0).any(1)

    def take(self, members: Members) -> "Inputs":
        """Some members, by a slice or an array of positions."""
        arrays = {name: take(getattr(self, name), members) for name in _ARRAYS}
        size = len(range(self.size)[members]) if isinstance(members, slice) else len(members)
        factors = tuple(factor.take(members) for factor in self.factors)
        likelihood = take_link(self.likelihood, members)
        taken = replace(self, likelihood=likelihood, factors=factors, size=size, **arrays)
        if not self.borrowed:
            return taken
        borrowed = tuple(
            loan.narrowed(members, part)
            for loan in self.borrowed
            for whole, part in zip(self._arrays(), taken._arrays(), strict=True)
            if whole is loan.array
        )
        return replace(taken, borrowed=borrowed)

    def _arrays(self) -> list[np.ndarray]:
        """Those that can come straight from the caller."""
        arrays = [getattr(self, name) for name in _ARRAYS] + [factor.Z for factor in self.factors]
        return [array for array in arrays if array is not None]

    def owned(self, earlier: "Inputs | None" = None) -> "Inputs":
        """Safe to keep in a result: each array is copied or, if too large, given checksums.

        Arrays that `earlier` inputs already own stay as they are.
        """
        private = earlier._arrays() if earlier else []
        for loan in earlier.borrowed if earlier else ():
            private = [array for array in private if array is not loan.array]
        borrowed = []

        def own(name: str, array: np.ndarray | None) -> np.ndarray:
            if array is None or any(np.may_share_memory(array, other) for other in private):
                return array
            copy = affordable_copy(array, may_be_boolean=name in ("y", "weights"))
            if copy is not None:
                return copy
            borrowed.append(Borrowed.of(name, array))
            return array

        arrays = {name: own(name, getattr(self, name)) for name in _ARRAYS}
        factors = tuple(replace(factor, Z=own("Z", factor.Z)) for factor in self.factors)
        return replace(self, factors=factors, borrowed=tuple(borrowed), **arrays)

    def require_unchanged(self) -> None:
        """Refuse to read rows that the caller has overwritten since the fit."""
        for loan in self.borrowed:
            loan.require_unchanged()

    def in_pieces(self) -> Iterator[tuple[slice, "Inputs"]]:
        """The members a few at a time, for work that needs an array (members, n)."""
        return ((part, self.take(part)) for part in chunks(self.size, self.n, BLOCK))

    def by_row(self, array: np.ndarray | None) -> Operand:
        """A kernel's argument from an array (B, n)."""
        return None if array is None else operand(array, (self.rows,))

    def response(self) -> Response:
        return Response(self.by_row(self.y), self.by_row(self.weights), self.by_row(self.trials))


def take_link(likelihood: Likelihood, members: Members) -> Likelihood:
    values = {name: take(value, members) for name, value in likelihood.link.values.items()}
    return replace(likelihood, link=replace(likelihood.link, values=values)) if values else likelihood


def likelihood_operand(likelihood: Likelihood) -> Likelihood:
    """The likelihood as a kernel's argument."""
    values = {name: v[0] if len(v) == 1 else Batched(v) for name, v in likelihood.link.values.items()}
    return replace(likelihood, link=replace(likelihood.link, values=values)) if values else likelihood


def check_likelihood(family: str | Family, link: links.LinkLike | None) -> Likelihood:
    """A user's family and link, with a batch axis on each value that the link holds."""
    family = families.resolve(family)
    resolved = family.link if link is None else links.resolve(link)
    values = {}
    for parameter in resolved.parameters:
        if parameter.name in resolved.values:
            rank = 1 + parameter.is_array
            value = np.array(numbers(resolved.values[parameter.name], parameter.name), float, ndmin=rank)
            inside = np.isfinite(value) & (value >= parameter.lower) & (value <= parameter.upper)
            if value.ndim > rank or not inside.all():
                raise ValueError(
                    f"The link parameter {parameter.name} must be a number, or one for each member, "
                    f"from {parameter.lower:g} to {parameter.upper:g}."
                )
            values[parameter.name] = value
    names = ["coef", *(parameter.name for parameter in (*resolved.parameters, *family.parameters))]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f"Two parameters of the model are called {repeated[0]!r}: rename the one that you declared."
        )
    return Likelihood(family, replace(resolved, values=values))


def check_inputs(
    likelihood: Likelihood,
    X: ArrayInput,
    y: ArrayInput,
    weights: ArrayInput = None,
    offset: ArrayInput = None,
    trials: ArrayInput = None,
    factors: Sequence[Factor] = (),
    names: Names = PLAIN,
) -> Inputs:
    """Binomial `y` counts successes out of `trials`, or else is 0/1 or a share of `weights` trials."""
    X = _check_matrix(X)
    n = X.shape[-2]
    if y is None:
        raise ValueError("y is missing.")
    given = {
        "y": y,
        "weights": np.ones(n) if weights is None else weights,
        "offset": offset,
        "trials": trials,
    }
    vectors = {name: by_rows(value, name, n) for name, value in given.items() if value is not None}
    sizes = _batch_sizes(likelihood, X, vectors, factors)
    X = X.reshape(-1, *X.shape[-2:]) if X.size else np.zeros((1, n, 0))
    vectors = {name: np.atleast_2d(vector) for name, vector in vectors.items()}
    labels = {"y": names.y, "weights": names.weights}
    for name, array in ({"X": X} | vectors).items():
        require_finite(array, labels.get(name, name), names)
    y = vectors["y"]
    weights = vectors["weights"]
    trials = vectors.get("trials")
    require(weights, lambda w: w >= 0, names.weights, "cannot be negative", names)
    if likelihood.family.takes_trials:
        y, weights, trials = _binomial(y, weights, trials, names)
    elif trials is not None:
        raise ValueError(
            f"Trials, or a cbind() response, need the binomial family, not {likelihood.family.name}."
        )
    else:
        _require_possible(likelihood.family, y, names)
    if not weights.any():
        raise ValueError(
            f"No rows are left: every row has zero {'weight' if trials is None else 'weight or trials'}."
        )
    size = max(sizes, default=1)
    least_rows = 64 if size > 1 else _ONE_FIT_ROWS
    offset = vectors.get("offset")
    return Inputs(likelihood, X, y, weights, trials, offset, tuple(factors), size, bool(sizes), least_rows)


def _batch_sizes(
    likelihood: Likelihood, X: np.ndarray, vectors: Mapping[str, np.ndarray], factors: Sequence[Factor]
) -> list[int]:
    """The lengths of the batch axes that were given, which must agree or be 1."""
    sizes = {name: len(vector) for name, vector in vectors.items() if vector.ndim == 2}
    if X.ndim == 3:
        sizes["X"] = len(X)
    sizes |= {name: len(value) for name, value in likelihood.link.values.items() if len(value) != 1}
    for factor in factors:
        if (size := max(len(factor.codes), len(factor.Z))) > 1:
            sizes[factor.name] = size
    if len(set(sizes.values()) - {1}) > 1 or 0 in sizes.values():
        listed = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise ValueError(f"Batch axes must have one length, of at least 1: {listed}.")
    return list(sizes.values())


def _check_matrix(X: ArrayInput) -> np.ndarray:
    matrix = numbers(X, "X")
    if matrix.ndim not in (2, 3):
        raise ValueError(f"X must have shape (n, p) or (B, n, p), not {matrix.shape}.")
    if matrix.shape[-2] == 0:
        raise ValueError("X has no rows.")
    return matrix


def read_matrix(X: ArrayInput, others: Mapping[str, ArrayInput]) -> tuple[np.ndarray, RowLabels]:
    """An array call's X as numbers, and its rows, to which the `others` (by name) are to be matched."""
    matrix = _check_matrix(X)
    return matrix, labels_of(X, matrix.shape[-2], others)


def matched_inputs(
    likelihood: Likelihood,
    X: np.ndarray,
    rows: RowLabels,
    vectors: Mapping[str, ArrayInput],
    factors: Sequence[Factor] = (),
) -> Inputs:
    """`check_inputs` for a user's `vectors` (y, weights, offset, trials), once matched to `rows`."""
    matched = {name: rows.match(values, name) for name, values in vectors.items()}
    inputs = check_inputs(likelihood, X, **matched, factors=factors, names=Names(rows=rows.index))
    return replace(inputs, index=rows.index)


def row_labels(inputs: Inputs, frame: Frame | None) -> RowLabels:
    """A fit's training rows, to which later arguments are matched."""
    return RowLabels(inputs.index, inputs.n) if frame is None else frame.labels


def replaced_inputs(
    old: Inputs, frame: Frame | None, y: ArrayInput, weights: ArrayInput, offset: ArrayInput
) -> Inputs:
    """A fit's inputs with a user's responses, weights or offsets in place of its own; None keeps those."""
    given = {"y": y, "weights": weights, "offset": offset}
    rows = row_labels(old, frame).or_those_of(given)
    arrays = {name: _as_given(getattr(old, name)) for name in _ARRAYS}
    arrays |= {name: rows.match(values, name) for name, values in given.items() if values is not None}
    names = Names(rows=rows.index if frame is None else frame.index)
    inputs = check_inputs(old.likelihood, **arrays, factors=old.factors, names=names)
    return replace(inputs, index=rows.index).owned(old)


def _as_given(array: np.ndarray | None) -> np.ndarray | None:
    """Without a batch axis that all members share."""
    return array if array is None or len(array) > 1 else array[0]


def inputs_of(frame: Frame, likelihood: Likelihood, **arrays: ArrayInput) -> Inputs:
    """A table's checked inputs, with any of `check_inputs`' `arrays` in place of its own."""
    spec = frame.spec
    if spec.response_labels not in (None, ("FALSE", "TRUE")) and not likelihood.family.models_probability:
        raise ValueError(f"The response {spec.response} holds labels, which need the binomial family.")
    names = Names(spec.response, spec.weights_column or "weights", frame.index)
    own = {name: getattr(frame, name) for name in _ARRAYS}
    return check_inputs(likelihood, **(own | {"factors": factors_of(frame)} | arrays), names=names)


def factors_of(frame: Frame) -> tuple[Factor, ...]:
    return tuple(
        Factor(g.name, g.codes[None], max(len(g.levels), g.codes.max(initial=0) + 1), g.Z[None], g.blocks)
        for g in frame.random
    )


def _binomial(
    y: np.ndarray, weights: np.ndarray, trials: np.ndarray | None, names: Names
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    if trials is not None:
        require(trials, COUNTS.contains, "trials", "must be whole numbers that are not negative", names)
        require(y, COUNTS.contains, names.y, "must count successes when there are trials", names)
        require(y, np.less_equal, names.y, "cannot exceed the trials", names, trials)
        return y, weights if trials.all() else weights * (trials > 0), trials
    if is_binary(y):
        return y, weights, None
    hint = "must be 0/1, two labels or a proportion; for counts give cbind(successes, failures) or trials"
    require(y, lambda y: (y >= 0) & (y <= 1), names.y, hint, names)

    def is_share(y: np.ndarray, trials: np.ndarray) -> np.ndarray:
        # Allows for shares saved with few decimals.
        return (y == 1) | (np.abs(y * trials - np.rint(y * trials)) <= np.minimum(5e-3 * trials, 0.1))

    hint = "is a proportion, so the weights must give its trials and make a whole number of successes"
    require(y, is_share, names.y, hint, names, weights)
    successes = np.where(y == 1, weights, np.minimum(np.rint(y * weights), weights))
    return successes, weights > 0, weights


def _require_possible(family: Family, y: np.ndarray, names: Names) -> None:
    if family.support is None:
        rule = f"has an outcome that is impossible under the {family.name} family"
        require(y, partial(_has_density, family), names.y, rule, names)
    elif family.support != REAL:
        require(
            y, family.support.contains, names.y, f"{family.support.rule} for the {family.name} family", names
        )


def _has_density(family: Family, y: np.ndarray) -> np.ndarray:
    distinct, place = np.unique(y, return_inverse=True)
    found = run(has_density, family, pad(distinct, (bucket(len(distinct), _ONE_FIT_ROWS),)))
    return found[0, place].reshape(y.shape)
