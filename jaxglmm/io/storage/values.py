"""Arrays as strict JSON, and checked access to whatever a file holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

Length = int | tuple[int, ...] | None  # of an axis: exactly this, one of these, or any
_NOT_FINITE = {None: np.nan, "Infinity": np.inf, "-Infinity": -np.inf}


def listed(values: Any) -> Any:
    """Nested lists, with null for NaN and text for the infinities. None stays None."""
    if values is None:
        return None
    array = np.asarray(values)
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array.tolist()
    cells = array.astype(object)
    for stored, value in _NOT_FINITE.items():
        cells[np.isnan(array) if stored is None else array == value] = stored
    return cells.tolist()


@dataclass(frozen=True)
class Entry:
    """A value from a file, and its place there. Each method returns it as one type, or says it is damaged."""

    value: Any
    place: str = ""

    def refuse(self, problem: str) -> NoReturn:
        raise ValueError(f"It is damaged: {self.place} {problem}.")

    def require(self, holds: Any, rule: str) -> None:
        if not np.all(holds):
            self.refuse(f"must {rule}")

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, name: str) -> "Entry":
        self.require(type(self.value) is dict, "be an object")
        child = Entry(self.value.get(name), f"{self.place}.{name}".lstrip("."))
        if name not in self.value:
            child.refuse("is missing")
        return child

    def entries(self, count: int | None = None) -> list["Entry"]:
        self.require(type(self.value) is list, "be a list")
        self.require(count in (None, len(self.value)), f"have {count} entries")
        return [Entry(item, f"{self.place}[{k}]") for k, item in enumerate(self.value)]

    def text(self) -> str:
        self.require(type(self.value) is str, "be text")
        return self.value

    def texts(self, count: int | None = None) -> tuple[str, ...]:
        self.require(type(self.value) is list and {*map(type, self.value)} <= {str}, "be a list of texts")
        self.require(count in (None, len(self.value)), f"have {count} entries")
        return tuple(self.value)

    def choice(self, allowed: Iterable[str]) -> str:
        self.require(self.text() in allowed, f"be one of {', '.join(allowed)}")
        return self.value

    def choices(self, allowed: Iterable[str], count: int | None = None) -> np.ndarray:
        """Each text's position among those allowed."""
        places, texts = {name: k for k, name in enumerate(allowed)}, self.texts(count)
        self.require(places.keys() >= set(texts), f"hold only {', '.join(places)}")
        return np.array([places[text] for text in texts], int)

    def flag(self) -> bool:
        self.require(type(self.value) is bool, "be true or false")
        return self.value

    def whole(self, least: int = 0) -> int:
        self.require(type(self.value) is int and least <= self.value < 2**53, f"be a count from {least}")
        return self.value

    def flags(self, *shape: Length) -> np.ndarray:
        return self._array(shape, {bool}, bool, "true or false")

    def wholes(self, *shape: Length, least: int = 0, below: int = 2**53) -> np.ndarray:
        array = self._array(shape, {int}, np.int64, "whole numbers")
        self.require((array >= least) & (array < below), f"lie from {least} to {below - 1}")
        return array

    def numbers(self, *shape: Length) -> np.ndarray:
        return self._array(shape, {int, float, str, type(None)}, float, "numbers")

    def finite(self, *shape: Length) -> np.ndarray:
        return self._array(shape, {int, float}, float, "finite numbers")

    def _array(self, shape: tuple[Length, ...], types: set[type], dtype: Any, kind: str) -> np.ndarray:
        cells, found = [self.value], []
        for length in shape:
            allowed = (length,) if isinstance(length, int) else length
            self.require({*map(type, cells)} <= {list}, f"be an array with {len(shape)} axes")
            lengths = {*map(len, cells)} or {allowed[0] if allowed else 0}
            self.require(len(lengths) == 1 and lengths <= {*(allowed or lengths)}, f"have shape {shape}")
            cells = [cell for row in cells for cell in row]
            found.append(lengths.pop())
        present = {*map(type, cells)}
        self.require(present <= types, f"hold {kind}")
        if str in present:
            self.require({c for c in cells if type(c) is str} <= _NOT_FINITE.keys(), f"hold {kind}")
        try:
            return np.array(cells, dtype).reshape(found)
        except OverflowError:
            self.refuse("holds a number that is too large")
