"""The training rows: a formula's table or the arrays, with the responses and weights that were fitted."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...design import Frame, Spec
from ...families import Likelihood
from ...model.inputs import Inputs, check_inputs, factors_of
from ...model.structure import Factor
from . import labels
from .effects import Effects
from .values import Entry, listed

_VECTORS = ("y", "weights", "trials", "offset")
_NUMBERS = ("float16", "float32", "float64", "bool")


def to_json(inputs: Inputs, frame: Frame | None = None) -> dict[str, Any]:
    vectors = {name: getattr(inputs, name) for name in _VECTORS}
    stored = {name: None if v is None else _numbers(v) for name, v in vectors.items()}
    if frame is None:
        groups = [{"codes": listed(f.codes), "Z": _numbers(f.Z)} for f in inputs.factors]
        index = None if inputs.index is None else labels.to_json(inputs.index)
        return stored | {"X": _numbers(inputs.X), "groups": groups, "labels": index}
    return stored | {
        "table": [{"name": name} | _column(values) for name, values in frame.data.items()],
        "labels": labels.to_json(frame.index),
        "label_names": labels.to_json(frame.index.names),
        "labelled": frame.labels.index is not None,
        "positions": listed(frame.rows),
    }


def _numbers(array: np.ndarray) -> Any:
    """Whole numbers, such as outcomes and most weights, take half the room without their ".0"."""
    whole = array.dtype == bool or ((array == np.rint(array)) & (np.abs(array) < np.float64(2**53))).all()
    return listed(array.astype(np.int64) if whole else array)


def _column(values: pd.Series) -> dict[str, Any]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return {"type": "category", "levels": list(values.cat.categories), "values": listed(values.cat.codes)}
    kind = values.dtype.name if values.dtype.name in _NUMBERS else "label"  # integers may be long ids
    if kind == "label":
        return {"type": kind, "values": labels.to_json(values.to_numpy(object, na_value=None))}
    return {"type": kind, "values": listed(values)}


def from_json(
    stored: Entry, likelihood: Likelihood, spec: Spec | None, factors: list[Effects], size: int, p: int
) -> tuple[Inputs, Frame | None]:
    """For a batch of `size`, with p columns."""
    each, frame = (1, size), None
    y = stored["y"].finite(each, None)
    n = y.shape[1]
    weights = stored["weights"].finite(each, n)
    trials, offset = (stored[name].finite(each, n) if stored[name] else None for name in _VECTORS[2:])
    if spec is None:
        X, entries = stored["X"].finite(each, n, p), stored["groups"].entries(len(factors))
        grouped = tuple(_factor(entry, f, each, n) for entry, f in zip(entries, factors, strict=True))
    else:
        frame = _frame(stored, spec, n, offset)
        X, grouped = frame.X[None], factors_of(frame)
    if trials is None:
        inputs = check_inputs(likelihood, X, y, weights, offset, None, grouped)
    else:  # a proportion's weights became its trials, and those need not be whole
        stored["y"].require(likelihood.family.takes_trials and (y >= 0) & (y <= trials), "count successes")
        inputs = replace(
            check_inputs(likelihood, X, y > 0, weights, offset, None, grouped), y=y, trials=trials
        )
    has_labels = frame is None and stored["labels"]
    index = labels.from_json(stored["labels"], n) if has_labels else None
    return replace(inputs, size=size, index=index), frame


def _factor(entry: Entry, effects: Effects, each: tuple[int, int], n: int) -> Factor:
    name, levels, columns = effects.group
    codes = entry["codes"].wholes(each, n, below=len(levels)).astype(np.int32)
    return Factor(name, codes, len(levels), entry["Z"].finite(each, n, len(columns)), effects.blocks)


def _frame(stored: Entry, spec: Spec, n: int, offset: np.ndarray | None) -> Frame:
    index = labels.from_json(stored["labels"], n)
    names = [
        labels.from_json(Entry([e.value], e.place))[0] for e in stored["label_names"].entries(index.nlevels)
    ]
    columns = {entry["name"].text(): _values(entry, n) for entry in stored["table"].entries()}
    table = pd.DataFrame(columns, pd.RangeIndex(n)).set_axis(index.set_names(names))
    frame = spec.apply(table, response=True, offset=np.zeros(n) if spec.needs_offset else None)
    stored["table"].require(not frame.n_dropped, "have no missing values")
    offset = offset[0] if spec.needs_offset and offset is not None else frame.offset
    if not stored["labelled"].flag():
        frame = frame.without_labels()
    return replace(frame, rows=stored["positions"].wholes(n), offset=offset)


def _values(entry: Entry, n: int) -> Any:
    kind, values = entry["type"].choice((*_NUMBERS, "category", "label")), entry["values"]
    if kind == "category":
        levels = entry["levels"].texts()
        return pd.Categorical.from_codes(values.wholes(n, least=-1, below=len(levels)), pd.Index(levels))
    if kind == "label":
        return labels.from_json(values, n).to_numpy()
    with np.errstate(over="ignore"):
        return values.flags(n) if kind == "bool" else values.numbers(n).astype(kind)
