"""Labels of groups and rows, which keep their types."""

import datetime
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from .values import Entry

_PLAIN = (str, int, float, bool)
# Each other kind of label: its types, and how it becomes text and comes back.
_TAGGED: dict[str, tuple[Any, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime.datetime | np.datetime64, lambda t: pd.Timestamp(t).isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "duration": (datetime.timedelta | np.timedelta64, lambda t: str(pd.Timedelta(t)), pd.Timedelta),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "float": (float, repr, float),  # not finite
}


def to_json(labels: Iterable[Any], what: str | None = None) -> list[Any]:
    """A label of an unknown type is refused if `what` names its owner, and otherwise becomes its text."""
    return [_label_to_json(label, what) for label in labels]


def _label_to_json(label: Any, what: str | None) -> Any:
    if isinstance(label, np.generic) and label.dtype.kind in "biufU":
        label = label.item()
    if label is None or (type(label) in _PLAIN and (type(label) is not float or np.isfinite(label))):
        return label
    if isinstance(label, tuple):
        return to_json(label, what)
    for tag, (types, as_text, _) in _TAGGED.items():
        if isinstance(label, types):
            return {tag: as_text(label)}
    if what is not None:
        raise ValueError(
            f"The labels of {what} are of type {type(label).__name__}, which cannot be saved. Fit with text."
        )
    return str(label)


def from_json(entry: Entry, count: int | None = None) -> pd.Index:
    """Tuples of one length make a MultiIndex."""
    entry.require(type(entry.value) is list and count in (None, len(entry.value)), "list each label")
    try:
        return pd.Index(
            [label if type(label) in _PLAIN else _label_from_json(label) for label in entry.value]
        )
    except (ValueError, TypeError, KeyError, ArithmeticError, AttributeError, RecursionError):
        entry.refuse("holds something that is no label")


def _label_from_json(stored: Any) -> Any:
    if type(stored) is dict:
        ((tag, text),) = stored.items()
        return _TAGGED[tag][2](Entry(text).text())
    return tuple(map(_label_from_json, stored)) if type(stored) is list else stored
