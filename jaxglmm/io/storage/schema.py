"""Declared fields, and the one writer and one reader that work from the declarations."""

from collections.abc import Callable
from functools import reduce
from operator import attrgetter, getitem
from os import PathLike
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

from numpy.typing import ArrayLike

from . import files
from .kinds import Entry, Json, Kind, Value

Parts = SimpleNamespace  # fields that were read or are to be written, each at its `home`


class Field(NamedTuple):
    """One stored value. Both of its names may be paths with dots."""

    name: str  # in the file
    kind: Kind
    home: str = ""  # in the result, if it has another name there
    derive: Callable[[Value], Value] | None = (
        None  # the value to write, if its owner does not hold it as it is
    )


class Constraint(NamedTuple):
    """What a field `must` do, given all those declared before the rule."""

    name: str
    must: str
    holds: Callable[[Parts], ArrayLike]


def record(*declared: Field | Constraint, into: Callable[..., Value] = Parts) -> Kind:
    """A JSON object. It is written from an object's attributes, and read as keywords for `into`."""

    def write(owner: object) -> Json:
        stored: Json = {}
        for field in declared:
            if isinstance(field, Field):
                *sections, name = field.name.split(".")
                section = reduce(lambda outer, key: outer.setdefault(key, {}), sections, stored)
                get = field.derive or attrgetter(field.home or field.name)
                section[name] = field.kind.write(get(owner))
        return stored

    def read(stored: Entry) -> Value:
        found = Parts()
        for part in declared:
            entry = reduce(getitem, part.name.split("."), stored)
            if isinstance(part, Field):
                *owners, name = (part.home or part.name).split(".")
                owner = reduce(lambda outer, key: outer.__dict__.setdefault(key, Parts()), owners, found)
                setattr(owner, name, part.kind.read(entry))
            else:
                entry.require(part.holds(found), part.must)
        return into(**vars(found))

    return Kind(read, write)


def require(name: str, holds: ArrayLike, rule: str) -> None:
    """A rule about the named field that can be checked only while the result is being built."""
    Entry(None, name).require(holds, rule)


class Schema(NamedTuple):
    """How one class of results is stored."""

    kind: str  # its name in the file
    fields: Kind
    parts: Callable[[Value, bool], object]  # what the fields live in, given a result and whether to keep rows
    build: Callable[[Value, Parts], Value]  # a result, given its class and the fields that were read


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
