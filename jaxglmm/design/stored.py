"""A Spec's fields as plain JSON values, and the checks on their way back."""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from .formula import read_formula
from .functions import LEARNING
from .matrix import MAX_TERM_COLUMNS

Json: TypeAlias = Any  # parsed, and of any shape until it is checked
Check = Callable[[Json], bool]


def _is(*kinds: type) -> Check:
    return lambda value: type(value) in kinds and (type(value) is not float or math.isfinite(value))


def _list_of(check: Check) -> Check:
    return lambda value: type(value) is list and all(map(check, value))


def _dict_of(check: Check) -> Check:
    return lambda value: type(value) is dict and all(type(key) is str and check(value[key]) for key in value)


def _is_levels(value: Json, least: int = 1) -> bool:
    return _list_of(_is(str))(value) and len(set(value)) == len(value) >= least


def _is_coding(value: Json) -> bool:
    return 1 <= value <= MAX_TERM_COLUMNS if type(value) is int else _is_levels(value, 2)


def _is_predictor(value: Json) -> bool:
    if type(value) is not list or len(value) != 2:
        return False
    return type(value[0]) is str and (value[1] is None or _list_of(_is(str, int, float, bool))(value[1]))


_FIELDS: dict[str, Check] = {
    "formula": _is(str),
    "dot": lambda value: _is_levels(value, 0),
    "codings": _dict_of(_is_coding),
    "learned": _dict_of(_list_of(lambda value: _is(float, int)(value) and abs(value) <= sys.float_info.max)),
    "group_levels": _dict_of(_is_levels),
    "response_labels": lambda value: value is None or (_is_levels(value) and len(value) == 2),
    "predictors": _list_of(_is_predictor),
    "weights_column": _is(str, type(None)),
    "offset_column": _is(str, type(None)),
    "needs_offset": _is(bool),
}


def fields_to_json(spec: object) -> dict[str, Json]:
    return {name: _convert(getattr(spec, name), list) for name in _FIELDS}


def fields_from_json(stored: Json) -> dict[str, Json]:
    if type(stored) is not dict:
        raise ValueError("The stored design is damaged: it is not a JSON object.")
    if odd := stored.keys() ^ {*_FIELDS, "columns"}:
        raise ValueError(f"The stored design is damaged: missing or unknown fields {sorted(map(str, odd))}.")
    for name, check in _FIELDS.items():
        if not check(stored[name]):
            raise ValueError(f"The stored design is damaged: {name!r} is not valid.")
    fields = {name: _convert(stored[name], tuple) for name in _FIELDS}
    _check_against_formula(fields)
    return fields


def _check_against_formula(fields: dict[str, Json]) -> None:
    formula = read_formula(fields["formula"], fields["dot"])
    trees = formula.expressions()
    expected = {
        "codings": set(formula.variables),
        "learned": {node.text for tree in trees for node in tree.walk() if node.calls(*LEARNING)},
        "group_levels": {group.name for group in formula.groups},
        "predictors": set(formula.fixed.names),
    }
    for name, keys in expected.items():
        if set(dict(fields[name])) != keys:
            raise ValueError(f"The stored design is damaged: {name!r} does not match its formula.")


def _convert(value: Json, sequence: type) -> Json:
    """With every list and tuple within it made a `sequence`."""
    if isinstance(value, dict):
        return {key: _convert(item, sequence) for key, item in value.items()}
    return sequence(_convert(item, sequence) for item in value) if isinstance(value, list | tuple) else value
