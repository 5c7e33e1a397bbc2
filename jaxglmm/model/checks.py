"""Checks of users' arguments. Those of arrays name the first bad entry, in bounded memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import numpy as np
import pandas as pd

from ..runtime import chunks
from .operands import take

ArrayInput: TypeAlias = Any  # unchecked: whatever a user passes as an array, be it a list or a table
Seed: TypeAlias = int | jax.Array

BLOCK = 1 << 18  # entries checked at a time, so that a huge batch is never copied whole


@dataclass(frozen=True)
class Names:
    """What to call things in messages."""

    y: str = "y"
    weights: str = "weights"
    rows: Sequence[object] | None = None


PLAIN = Names()


def numbers(values: ArrayInput, name: str) -> np.ndarray:
    """An array of real numbers, without copying one that already is."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: drop those rows, or give them weight 0.")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it has type {array.dtype}")
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except jax.errors.TracerArrayConversionError:
        raise ValueError(
            f"{name} is traced by JAX. Build a Model outside the transformation, and pass it there, as in "
            "model.estimate(y=y)."
        ) from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None


def by_rows(values: ArrayInput, name: str, n: int) -> np.ndarray:
    """Numbers of shape (n,) or (B, n). One number stands for every row."""
    array = numbers(values, name)
    if array.ndim == 0 and name != "y":
        return np.full(n, array)
    return require_rows(array, name, n)


def require_rows(array: np.ndarray, name: str, n: int) -> np.ndarray:
    if array.ndim not in (1, 2) or array.shape[-1] != n:
        raise ValueError(
            f"{name} must have shape ({n},) or (B, {n}) to match the {n} rows, not {array.shape}."
        )
    return array


def blocks(*arrays: np.ndarray) -> Iterator[tuple[int, *tuple[np.ndarray, ...]]]:
    """The first member's position, then a few members of each array."""
    for part in chunks(max(map(len, arrays)), arrays[0][0].size, BLOCK):
        yield part.start, *(take(array, part) for array in arrays)


def require_finite(array: np.ndarray, name: str, names: Names = PLAIN) -> None:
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


def require_choice(name: str, value: object, *allowed: str) -> None:
    if not (isinstance(value, str) and value in allowed):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def require_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not (isinstance(value, int | np.integer) and least <= value <= most):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")


def as_seed(seed: Seed) -> int:
    """A whole number. A JAX key gives its bits, so that `jax.random.key(7)` is the seed 7."""
    if isinstance(seed, jax.Array):
        is_key = jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key)
        words = np.asarray(jax.random.key_data(seed) if is_key else seed)
        if words.dtype == np.uint32 and words.shape in ((2,), (4,)):
            return int.from_bytes(words.astype(">u4").tobytes()) % 2**63
        seed = words[()]
    if isinstance(seed, bool) or not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, or one JAX key, not {seed!r}.")
    return int(seed)


def column_names(matrix: ArrayInput, count: int, letter: str = "x") -> tuple[str, ...]:
    """A table's own, or else x0, x1, ..."""
    return tuple(map(str, getattr(matrix, "columns", [f"{letter}{j}" for j in range(count)])))


def label_codes(labels: ArrayInput, name: str, n: int) -> tuple[np.ndarray, np.ndarray]:
    """0, 1, ... for labels of any kind, (n,) or (B, n), and the labels in that sorted order."""
    array = require_rows(np.asarray(labels), name, n)
    codes, levels = pd.factorize(array.ravel(), sort=True)
    if (codes < 0).any():
        raise ValueError(f"{name} must not be missing: see row {np.argmax(codes < 0) % n}.")
    return codes.reshape(array.shape), np.asarray(levels)
