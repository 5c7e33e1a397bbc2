"""The training rows: a formula's table or the arrays, with the responses and weights that were fitted."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...design import Frame, Spec
from ...families import Likelihood
from ...model.inputs import Inputs, check_inputs, factors_of
from ...model.structure import Factor
from .effects import Effects
from .kinds import Entry, Json, Kind, finite, flags, list_of, listed, maybe, numbers, texts, wholes
from .labels import labels, to_json
from .schema import Field, Parts, record, require

_NUMBERS = ("float16", "float32", "float64", "bool")


def _compact(shape: str) -> Kind:
    """Finite numbers. Whole ones, such as outcomes, take half the room without their ".0"."""

    def write(array: np.ndarray) -> Json:
        whole = array.dtype == bool or ((array == np.rint(array)) & (np.abs(array) < np.float64(2**53))).all()
        return listed(array.astype(np.int64) if whole else array)

    return Kind(finite(shape).read, write)


def _write_column(named: tuple[str, pd.Series]) -> Json:
    name, column = named
    stored = {"name": name, "type": column.dtype.name}
    if isinstance(column.dtype, pd.CategoricalDtype):
        return stored | {"levels": list(column.cat.categories), "values": listed(column.cat.codes)}
    if column.dtype.name in _NUMBERS:  # not integers, which may be long ids
        return stored | {"values": listed(column)}
    return stored | {"type": "label", "values": to_json(column.to_numpy(object, na_value=None))}


def _read_column(entry: Entry) -> tuple[str, np.ndarray | pd.Categorical]:
    name = texts().read(entry["name"])
    type = texts(among=(*_NUMBERS, "category", "label")).read(entry["type"])
    if type == "category":
        levels = pd.Index(texts("levels").read(entry["levels"]))
        return name, pd.Categorical.from_codes(wholes("n", -1, "levels").read(entry["values"]), levels)
    if type == "label":
        return name, labels("n").read(entry["values"]).to_numpy()
    with np.errstate(over="ignore"):
        return name, (flags if type == "bool" else numbers)("n").read(entry["values"]).astype(type)


def _read_name(entry: Entry) -> object:
    """One label, which would be changed by an Index that it shared with others."""
    return labels("1").read(replace(entry, value=[entry.value]))[0]


_GROUP = record(Field("codes", wholes("#B n", dtype=np.int32)), Field("Z", _compact("#B n _")))
_ARRAYS = record(
    Field("X", _compact("#B n p")),
    Field("groups", list_of(_GROUP, "factors"), "factors"),
    Field("labels", maybe(labels("n")), "index"),
)
_FRAME = record(
    Field("table", list_of(Kind(_read_column, _write_column)), derive=lambda frame: frame.data.items()),
    Field("labels", labels("n"), "index"),
    Field(
        "label_names", Kind(list_of(Kind(_read_name)).read, to_json), derive=lambda frame: frame.index.names
    ),
    Field("labelled", flags(), derive=lambda frame: frame.labels.index is not None),
    Field("positions", wholes("n"), "rows"),
)
# Written from whatever has `inputs`, and a `frame` or None.
ROWS = record(
    Field("y", _compact("#B n"), "inputs.y"),
    Field("weights", _compact("#B n"), "inputs.weights"),
    Field("trials", maybe(_compact("#B n")), "inputs.trials"),
    Field("offset", maybe(_compact("#B n")), "inputs.offset"),
    Field("arrays", maybe(_ARRAYS), derive=lambda rows: rows.inputs if rows.frame is None else None),
    Field("frame", maybe(_FRAME)),
)


def build(
    found: Parts, likelihood: Likelihood, spec: Spec | None, factors: list[Effects], members: int | None
) -> tuple[Inputs, Frame | None]:
    """The rows that were read, checked as a user's are."""
    y = found.inputs.y
    trials = found.inputs.trials
    require("rows", (found.arrays if spec is None else found.frame) is not None, "suit the design")
    frame = index = None
    if spec is None:
        X = found.arrays.X
        index = found.arrays.index
        grouped = tuple(map(_factor, found.arrays.factors, factors))
    else:
        frame = _frame(found.frame, spec, found.inputs.offset)
        X = frame.X[None]
        grouped = factors_of(frame)
    # A proportion's weights became its trials. Those need not be whole, so they are checked here.
    outcomes = y if trials is None else y > 0
    inputs = check_inputs(likelihood, X, outcomes, found.inputs.weights, found.inputs.offset, None, grouped)
    if trials is not None:
        require("rows.y", likelihood.family.takes_trials and (y >= 0) & (y <= trials), "count successes")
        inputs = replace(inputs, y=y, trials=trials)
    return replace(inputs, size=members or 1, batched=members is not None, index=index), frame


def _factor(found: Parts, effects: Effects) -> Factor:
    levels = len(effects.levels)
    suits = (found.codes < levels).all() and found.Z.shape[2] == len(effects.effects)
    require("rows.arrays.groups", suits, "match the random effects")
    return Factor(effects.name, found.codes, levels, found.Z, effects.blocks)


def _frame(found: Parts, spec: Spec, offset: np.ndarray | None) -> Frame:
    n = len(found.index)
    require(
        "rows.frame.label_names",
        len(found.label_names) == found.index.nlevels,
        "name each level of the labels",
    )
    table = pd.DataFrame(dict(found.table), pd.RangeIndex(n)).set_axis(
        found.index.set_names([*found.label_names])
    )
    frame = spec.apply(table, response=True, offset=np.zeros(n) if spec.needs_offset else None)
    require("rows.frame.table", not frame.n_dropped, "have no missing values")
    if spec.needs_offset and offset is not None:
        frame = replace(frame, offset=offset[0])
    return replace(frame if found.labelled else frame.without_labels(), rows=found.rows)
