"""The kinds of value that a file holds. Each knows how to become strict JSON, and checks what comes back.

A shape names its axes, as in "B p". A name takes the first length that is read for it, and must keep that.
"_" is any length, a number is that length, and "#B" is B or 1. The empty shape is one plain Python value.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

Json: TypeAlias = Any  # parsed, and of any shape until it is checked
Value: TypeAlias = Any  # part of a result, of the type that its `Kind` says

_NOT_FINITE = {None: np.nan, "Infinity": np.inf, "-Infinity": -np.inf}


def listed(values: ArrayLike) -> Json:
    """Nested lists, with null for NaN and text for the infinities."""
    array = np.asarray(values)
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array.tolist()
    cells = array.astype(object)
    for stored, value in _NOT_FINITE.items():
        cells[np.isnan(array) if stored is None else array == value] = stored
    return cells.tolist()


@dataclass(frozen=True)
class Entry:
    """A value from a file, its place there, and the lengths of the axes that were named so far."""

    value: Json
    place: str = ""
    sizes: dict[str, int] = field(default_factory=dict)

    def refuse(self, problem: str) -> NoReturn:
        raise ValueError(f"It is damaged: {self.place} {problem}.")

    def require(self, holds: ArrayLike, rule: str) -> None:
        if holds is not True and not np.all(holds):  # most are plain, and NumPy is slow on those
            self.refuse(f"must {rule}")

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def fields(self) -> dict[str, Json]:
        self.require(type(self.value) is dict, "be an object")
        return self.value

    def __getitem__(self, name: str) -> "Entry":
        child = Entry(self.fields.get(name), f"{self.place}.{name}".lstrip("."), self.sizes)
        if name not in self.value:
            child.refuse("is missing")
        return child

    def entries(self, axis: str = "_") -> list["Entry"]:
        """A list's items. An axis that is first named within one of them is that item's own."""
        self.require(type(self.value) is list, "be a list")
        self.require_length(axis, len(self.value))
        return [Entry(item, f"{self.place}[{k}]", dict(self.sizes)) for k, item in enumerate(self.value)]

    def require_length(self, axis: str, length: int) -> None:
        if axis == "_" or (axis.startswith("#") and length == 1):
            return
        wanted = int(axis) if axis.isdecimal() else self.sizes.setdefault(axis.lstrip("#"), length)
        self.require(length == wanted, f"have an axis of length {wanted} where it has {length}")

    def array(self, shape: str, types: set[type], dtype: DTypeLike, content: str) -> Value:
        """Nested lists of that shape, whose cells have those types."""
        cells = [self.value]
        lengths = []
        for axis in shape.split():
            self.require({*map(type, cells)} <= {list}, f"be an array of shape ({shape})")
            present = {*map(len, cells)}
            self.require(len(present) < 2, "have rows of one length")
            if present:
                self.require_length(axis, len(cells[0]))
                lengths.append(len(cells[0]))
            else:  # behind an empty axis
                lengths.append(int(axis) if axis.isdecimal() else self.sizes.get(axis, 0))
            cells = [cell for row in cells for cell in row]
        found = {*map(type, cells)}
        self.require(found <= types, f"hold {content}")
        if dtype is float and str in found:
            self.require({cell for cell in cells if type(cell) is str} <= {*_NOT_FINITE}, f"hold {content}")
        try:
            array = np.array(cells, dtype).reshape(lengths)
        except OverflowError:
            self.refuse("holds a number that is too large")
        return array if shape else array.item()


class Kind(NamedTuple):
    """How a value is read from a file's entry, and how it is written."""

    read: Callable[[Entry], Value]
    write: Callable[[Value], Json] = listed

    def to(self, convert: Callable[[Value], Value]) -> "Kind":
        """The same kind, converted once it is read."""
        return Kind(lambda entry: convert(self.read(entry)), self.write)

    def must(self, rule: str, holds: Callable[[Value], ArrayLike]) -> "Kind":
        """The same kind, refused where the rule does not hold."""

        def read(entry: Entry) -> Value:
            value = self.read(entry)
            entry.require(holds(value), rule)
            return value

        return Kind(read, self.write)


ANYTHING = Kind(lambda entry: entry.value)  # checked by what it is passed to


def flags(shape: str = "") -> Kind:
    return Kind(lambda entry: entry.array(shape, {bool}, bool, "true or false"))


def numbers(shape: str = "") -> Kind:
    """Floats, which may be NaN or infinite."""
    return Kind(lambda entry: entry.array(shape, {int, float, str, type(None)}, float, "numbers"))


def finite(shape: str = "") -> Kind:
    kind = Kind(lambda entry: entry.array(shape, {int, float}, float, "finite numbers"))
    return kind.must("hold finite numbers", np.isfinite)


def wholes(shape: str = "", least: int = 0, below: int | str = 2**53, dtype: DTypeLike = np.int64) -> Kind:
    """Whole numbers in a range, whose end may be the length of an axis."""

    def read(entry: Entry) -> Value:
        values = entry.array(shape, {int}, dtype, "whole numbers")
        end = entry.sizes[below] if isinstance(below, str) else below
        entry.require((values >= least) & (values < end), f"lie from {least} to {end - 1}")
        return values

    return Kind(read)


def texts(shape: str = "", among: Iterable[str] = ()) -> Kind:
    """One text or a tuple of them, from `among` if that is given."""
    allowed = list(among)

    def read(entry: Entry) -> Value:
        values = entry.array(shape, {str}, object, "text")
        entry.require(not allowed or {*np.ravel(values)} <= {*allowed}, f"hold only {', '.join(allowed)}")
        return tuple(values) if shape else values

    return Kind(read, lambda values: np.asarray(values, object).tolist())


def codes(axis: str, names: Sequence[str], dtype: DTypeLike = int) -> Kind:
    """Positions among some names, which the file spells out."""
    position = {name: k for k, name in enumerate(names)}
    kind = texts(axis, names).to(lambda chosen: np.array([position[name] for name in chosen], dtype))
    return Kind(kind.read, lambda places: np.array(names)[places.astype(int)].tolist())


def maybe(kind: Kind) -> Kind:
    """None, as null, or that kind."""
    return Kind(
        lambda entry: kind.read(entry) if entry else None,
        lambda value: None if value is None else kind.write(value),
    )


def list_of(kind: Kind, axis: str = "_") -> Kind:
    return Kind(
        lambda entry: tuple(map(kind.read, entry.entries(axis))), lambda values: list(map(kind.write, values))
    )


def dict_of(kind: Kind) -> Kind:
    return Kind(
        lambda entry: {name: kind.read(entry[name]) for name in entry.fields},
        lambda values: {name: kind.write(value) for name, value in values.items()},
    )


def distinct(values: Sequence[object]) -> bool:
    return len(set(values)) == len(values)
