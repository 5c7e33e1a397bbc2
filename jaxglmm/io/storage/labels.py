"""Labels of groups and rows, which keep their types."""

import datetime
from collections.abc import Callable, Iterable
from decimal import Decimal
from types import UnionType
from uuid import UUID

import numpy as np
import pandas as pd

from .kinds import Entry, Json, Kind, Value, texts

_PLAIN = (str, int, float, bool)
# Each other kind of label: its types, and how it becomes text and comes back.
_TAGGED: dict[str, tuple[type | UnionType, Callable[[Value], str], Callable[[str], object]]] = {
    "datetime": (datetime.datetime | np.datetime64, lambda t: pd.Timestamp(t).isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "duration": (datetime.timedelta | np.timedelta64, lambda t: str(pd.Timedelta(t)), pd.Timedelta),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "float": (float, repr, float),  # not finite
}


def labels(axis: str) -> Kind:
    """An Index along that axis. Tuples of one length make a MultiIndex."""

    def read(entry: Entry) -> pd.Index:
        entry.require(type(entry.value) is list, "list each label")
        entry.require_length(axis, len(entry.value))
        try:
            return pd.Index([label if type(label) in _PLAIN else _from_json(label) for label in entry.value])
        except (ValueError, TypeError, KeyError, ArithmeticError, AttributeError, RecursionError):
            entry.refuse("holds something that is no label")

    return Kind(read, to_json)


def is_plain(label: object) -> bool:
    """Whether JSON holds it as it is."""
    return type(label) in _PLAIN and (type(label) is not float or np.isfinite(label))


def to_json(labels: Iterable[object], owner: str | None = None) -> list[Json]:
    """A label of an unknown type is refused if its `owner` is named, and otherwise becomes its text."""
    return [_label_to_json(label, owner) for label in labels]


def _label_to_json(label: object, owner: str | None) -> Json:
    if isinstance(label, np.generic) and label.dtype.kind in "biufU":
        label = label.item()
    if label is None or is_plain(label):
        return label
    if isinstance(label, tuple):
        return to_json(label, owner)
    for tag, (types, as_text, _) in _TAGGED.items():
        if isinstance(label, types):
            return {tag: as_text(label)}
    if owner is not None:
        raise ValueError(
            f"The labels of {owner} are of type {type(label).__name__}, which cannot be saved. Fit with text."
        )
    return str(label)


def _from_json(stored: Json) -> object:
    if type(stored) is dict:
        ((tag, text),) = stored.items()
        return _TAGGED[tag][2](texts().read(Entry(text)))
    return tuple(map(_from_json, stored)) if type(stored) is list else stored
