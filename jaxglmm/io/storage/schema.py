"""Declared fields, and the one writer and one reader that work from the declarations."""

from collections.abc import Callable
from functools import reduce
from operator import attrgetter, getitem
from os import PathLike
from typing import ClassVar, NamedTuple

from numpy.typing import ArrayLike

from . import files
from .kinds import Entry, Json, Kind, Value

Found = dict[str, Value]  # what was read, nested by where each field lives in the result


class Field(NamedTuple):
    """One stored value. Both of its names may be paths with dots."""

    name: str  # in the file
    kind: Kind
    home: str = ""  # in the result, if it has another name there


class Rule(NamedTuple):
    """What a field `must` do, given all those declared before the rule."""

    name: str
    must: str
    holds: Callable[[Found], ArrayLike]


def record(*declared: Field | Rule, into: Callable[..., Value] = dict) -> Kind:
    """A JSON object. It is written from an object's attributes, and read as keywords for `into`."""

    def write(source: object) -> Json:
        stored: Json = {}
        for field in declared:
            if isinstance(field, Field):
                _put(stored, field.name, field.kind.write(attrgetter(field.home or field.name)(source)))
        return stored

    def read(stored: Entry) -> Value:
        found: Found = {}
        for part in declared:
            entry = reduce(getitem, part.name.split("."), stored)
            if isinstance(part, Field):
                _put(found, part.home or part.name, part.kind.read(entry))
            else:
                entry.require(part.holds(found), part.must)
        return into(**found)

    return Kind(read, write)


def _put(tree: Found, path: str, value: Value) -> None:
    *branches, leaf = path.split(".")
    for branch in branches:
        tree = tree.setdefault(branch, {})
    tree[leaf] = value


def require(name: str, holds: ArrayLike, rule: str) -> None:
    """A rule about the named field that can be checked only while the result is being built."""
    Entry(None, name).require(holds, rule)


class Schema(NamedTuple):
    """How one class of results is stored."""

    kind: str  # its name in the file
    fields: Kind
    parts: Callable[[Value, bool], object]  # what the fields live in, given a result and whether to keep rows
    build: Callable[[Value, Found], Value]  # a result, given its class and the fields that were read


class Saveable:
    """A result that `jaxglmm.load` can read back."""

    _schema: ClassVar[Schema]

    def save(self, path: str | PathLike[str], rows: bool = False, overwrite: bool | None = None) -> None:
        """Write a JSON file for `jaxglmm.load`.

        Args:
            path: the file's name.
            rows: whether to store the training rows too.
            overwrite: True replaces any file, and False none. By default it replaces an earlier model
                but no other file.
        """
        if not isinstance(rows, bool) or not isinstance(overwrite, bool | None):
            raise ValueError(f"rows and overwrite must be True or False, not {rows!r} and {overwrite!r}.")
        target = files.writable(path, overwrite)
        schema = self._schema
        files.write(target, {"kind": schema.kind} | schema.fields.write(schema.parts(self, rows)))
