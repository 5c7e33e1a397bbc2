"""Users' arrays, checked and given a batch axis."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .. import families, links
from ..families import Family, Likelihood, Response
from ..runtime import Batched, bucket
from .structure import Factor, operand, take

_ONE_FIT_ROWS = 512  # padding costs one fit microseconds, and a compilation seconds
_BLOCK = 1 << 18  # entries checked at a time, so that a huge batch is never copied whole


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

    @property
    def nobs(self) -> np.ndarray:
        return np.broadcast_to(np.concatenate([(w > 0).sum(1) for _, w in blocks(self.weights)]), self.size)

    @property
    def used(self) -> np.ndarray:
        """The rows that count in any member."""
        return self.weights.max(0) > 0

    def take(self, members: Any) -> "Inputs":
        """Some members, by a slice or an array of positions."""
        arrays = {
            name: take(getattr(self, name), members) for name in ("X", "y", "weights", "trials", "offset")
        }
        size = len(range(self.size)[members]) if isinstance(members, slice) else len(members)
        factors = tuple(factor.take(members) for factor in self.factors)
        return replace(
            self, likelihood=take_link(self.likelihood, members), factors=factors, size=size, **arrays
        )

    def in_pieces(self) -> Iterator[tuple[slice, "Inputs"]]:
        """The members a few at a time, for work that needs an array (members, n)."""
        step = max(_BLOCK // self.n, 1)
        return (
            (part, self.take(part)) for part in (slice(at, at + step) for at in range(0, self.size, step))
        )

    def by_row(self, array: np.ndarray | None) -> Any:
        """A kernel's argument from an array (B, n)."""
        return None if array is None else operand(array, (self.rows,))

    def response(self) -> Response:
        return Response(self.by_row(self.y), self.by_row(self.weights), self.by_row(self.trials))


def take_link(likelihood: Likelihood, members: Any) -> Likelihood:
    values = {name: take(value, members) for name, value in likelihood.link.values.items()}
    return replace(likelihood, link=replace(likelihood.link, values=values)) if values else likelihood


def likelihood_operand(likelihood: Likelihood) -> Likelihood:
    """The likelihood as a kernel's argument."""
    values = {name: v[0] if len(v) == 1 else Batched(v) for name, v in likelihood.link.values.items()}
    return replace(likelihood, link=replace(likelihood.link, values=values)) if values else likelihood


@dataclass(frozen=True)
class Names:
    """What to call things in messages."""

    y: str = "y"
    weights: str = "weights"
    rows: Sequence[Any] | None = None


def check_likelihood(family: str | Family, link: links.LinkLike | None) -> Likelihood:
    family = families.resolve(family)
    resolved = links.resolve(family.default_link if link is None else link)
    values = {}
    for parameter in resolved.parameters:
        if parameter.name in resolved.values:
            value = np.atleast_1d(numbers(resolved.values[parameter.name], parameter.name)).astype(float)
            if (
                value.ndim > 1
                or not (np.isfinite(value) & (value >= parameter.lower) & (value <= parameter.upper)).all()
            ):
                raise ValueError(
                    f"The link parameter {parameter.name} must be a number, or one for each member, "
                    f"from {parameter.lower:g} to {parameter.upper:g}."
                )
            values[parameter.name] = value
    return Likelihood(family, replace(resolved, values=values))


def check_inputs(
    likelihood: Likelihood,
    X: Any,
    y: Any,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    factors: Sequence[Factor] = (),
    names: Names = Names(),
) -> Inputs:
    """Binomial `y` counts successes out of `trials`, or else is 0/1 or a share of `weights` trials."""
    X = numbers(X, "X")
    if X.ndim not in (2, 3):
        raise ValueError(f"X must have shape (n, p) or (B, n, p), not {X.shape}.")
    n = X.shape[-2]
    if n == 0:
        raise ValueError("X has no rows.")
    given = {
        "y": y,
        "weights": np.ones(n) if weights is None else weights,
        "offset": offset,
        "trials": trials,
    }
    vectors = {name: by_rows(value, name, n) for name, value in given.items() if value is not None}
    if "y" not in vectors:
        raise ValueError("y is missing.")
    sizes = {name: len(v) for name, v in vectors.items() if v.ndim == 2} | (
        {"X": len(X)} if X.ndim == 3 else {}
    )
    sizes |= {name: len(v) for name, v in likelihood.link.values.items() if len(v) != 1}
    sizes |= {f.name: max(len(f.codes), len(f.Z)) for f in factors if max(len(f.codes), len(f.Z)) > 1}
    if len(set(sizes.values()) - {1}) > 1 or 0 in sizes.values():
        listed = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise ValueError(f"Batch axes must have one length, of at least 1: {listed}.")

    X, vectors = (
        X.reshape(-1, *X.shape[-2:]) if X.size else np.zeros((1, n, 0)),
        {k: np.atleast_2d(v) for k, v in vectors.items()},
    )
    labels = {"y": names.y, "weights": names.weights}
    for name, array in ({"X": X} | vectors).items():
        require_finite(array, labels.get(name, name), names)
    y, weights, trials = vectors["y"], vectors["weights"], vectors.get("trials")
    require(weights, lambda w: w >= 0, names.weights, "cannot be negative", names)
    if likelihood.family.name == "binomial":
        y, weights, trials = _binomial(y, weights, trials, names)
    elif trials is not None:
        raise ValueError(
            f"Trials, or a cbind() response, need the binomial family, not {likelihood.family.name}."
        )
    elif likelihood.family.discrete:
        require(y, _is_count, names.y, "must hold counts: whole numbers that are not negative", names)
    elif likelihood.family.name == "gamma":
        require(y, lambda y: y > 0, names.y, "must be positive for the gamma family", names)
    if not weights.any():
        raise ValueError(
            f"No rows are left: every row has zero {'weight' if trials is None else 'weight or trials'}."
        )
    size = max(sizes.values(), default=1)
    return Inputs(
        likelihood,
        X,
        y,
        weights,
        trials,
        vectors.get("offset"),
        tuple(factors),
        size,
        bool(sizes),
        64 if size > 1 else _ONE_FIT_ROWS,
    )


def _binomial(
    y: np.ndarray, weights: np.ndarray, trials: np.ndarray | None, names: Names
) -> tuple[Any, Any, Any]:
    if trials is not None:
        require(trials, _is_count, "trials", "must be whole numbers that are not negative", names)
        require(y, _is_count, names.y, "must count successes when there are trials", names)
        require(y, np.less_equal, names.y, "cannot exceed the trials", names, trials)
        return y, weights if trials.all() else weights * (trials > 0), trials
    if y.dtype == bool or all(((block == 0) | (block == 1)).all() for _, block in blocks(y)):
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


def _is_count(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values == np.rint(values)) if values.dtype.kind == "f" else values >= 0


def numbers(values: Any, name: str) -> np.ndarray:
    """An array of real numbers, without copying one that already is."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: drop those rows, or give them weight 0.")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it has type {array.dtype}")
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None


def by_rows(values: Any, name: str, n: int) -> np.ndarray:
    """Numbers of shape (n,) or (B, n). One number stands for every row."""
    array = numbers(values, name)
    if array.ndim == 0 and name != "y":
        return np.full(n, array)
    if array.ndim not in (1, 2) or array.shape[-1] != n:
        raise ValueError(
            f"{name} must have shape ({n},) or (B, {n}) to match the {n} rows, not {array.shape}."
        )
    return array


def blocks(*arrays: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """The first member's position, then a few members of each array."""
    step = max(_BLOCK // max(arrays[0][0].size, 1), 1)
    for start in range(0, max(map(len, arrays)), step):
        yield start, *(take(array, slice(start, start + step)) for array in arrays)


def require_finite(array: np.ndarray, name: str, names: Names = Names()) -> None:
    if array.dtype.kind == "f":
        require(array, np.isfinite, name, "must not be missing or infinite", names)


def require(
    array: np.ndarray,
    rule: Callable[..., np.ndarray],
    name: str,
    text: str,
    names: Names,
    *others: np.ndarray,
) -> None:
    """Refuse an array (B, n, ...) that breaks a rule, naming the first place where it does."""
    for start, block, *rest in blocks(array, *others):
        good = rule(block, *rest)
        if not good.all():
            member, row, *column = place = tuple(np.argwhere(~good)[0])
            where = f"row {row if names.rows is None else names.rows[row]}" + "".join(
                f", column {c}" for c in column
            )
            if max(map(len, (array, *others))) > 1:
                where = f"member {start + member}, {where}"
            raise ValueError(f"{name} {text}: {where} is {np.broadcast_to(block, good.shape)[place]:g}.")


def check_factors(
    groups: Any, Z: Any, n: int, correlated: bool = True
) -> tuple[tuple[Factor, ...], list[np.ndarray]]:
    """The factors and their levels' labels, from one array of labels or a list of them."""
    factors, labels = [], []
    for name, values, covariates in listed_groups(groups, Z):
        codes, levels = _codes(values, name, n)
        covariates = check_covariates(covariates, name.replace("groups", "Z"), n)
        width = covariates.shape[-1]
        factors.append(Factor(name, codes, len(levels), covariates, (width,) if correlated else (1,) * width))
        labels.append(levels)
    return tuple(factors), labels


def listed_groups(groups: Any, Z: Any) -> list[tuple[str, Any, Any]]:
    """Each factor's name, labels and covariates."""
    if not (isinstance(groups, list | tuple) and len(groups) > 0 and np.ndim(groups[0]) > 0):
        return [("groups", groups, Z)]
    all_Z = [None] * len(groups) if Z is None else Z if isinstance(Z, list | tuple) else [Z]
    if len(all_Z) != len(groups):
        raise ValueError(f"Z must be a list with an entry (or None) for each of the {len(groups)} groups.")
    return [(f"groups[{k}]", labels, all_Z[k]) for k, labels in enumerate(groups)]


def check_covariates(Z: Any, name: str, n: int) -> np.ndarray:
    array = np.ones((n, 1)) if Z is None else numbers(Z, name).astype(float, copy=False)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim not in (2, 3) or array.shape[-2] != n or array.size == 0:
        raise ValueError(f"{name} must have shape ({n}, q) or (B, {n}, q), not {array.shape}.")
    array = array.reshape(-1, *array.shape[-2:])
    require_finite(array, name)
    return array


def _codes(values: Any, name: str, n: int) -> tuple[np.ndarray, np.ndarray]:
    array = np.asarray(values)
    if array.ndim not in (1, 2) or array.shape[-1] != n:
        raise ValueError(
            f"{name} must have shape ({n},) or (B, {n}) to match the {n} rows, not {array.shape}."
        )
    codes, levels = pd.factorize(array.ravel(), sort=True)
    if (codes < 0).any():
        raise ValueError(f"{name} must not be missing: see row {np.argmax(codes < 0) % n}.")
    return codes.astype(np.int32).reshape(-1, n), np.asarray(levels)
