"""A formula with what it learnt of its training table."""

from ...design import Spec
from ...design.formula import read_formula
from ...design.functions import LEARNING
from ...design.matrix import MAX_TERM_COLUMNS, Coding
from ...design.spec import Predictor
from .kinds import Entry, Kind, dict_of, distinct, finite, flags, list_of, maybe, texts, wholes
from .labels import is_plain
from .schema import Field, record

_DISTINCT = texts("_").must("be distinct", distinct)
_LEVELS = _DISTINCT.must("not be empty", len)


def _read_coding(entry: Entry) -> Coding:
    """A number of columns, or a factor's levels."""
    if type(entry.value) is int:
        return wholes(least=1, below=MAX_TERM_COLUMNS + 1).read(entry)
    return _LEVELS.must("hold two levels or more", lambda levels: len(levels) > 1).read(entry)


def _read_predictor(entry: Entry) -> Predictor:
    name, levels = entry.entries("2")
    return Predictor(texts().read(name), maybe(list_of(_AS_IT_IS.must("be a level", is_plain))).read(levels))


_AS_IT_IS = Kind(lambda entry: entry.value, lambda value: value)
_FIELDS = (
    Field("formula", texts()),
    Field("dot", _DISTINCT),
    Field("codings", dict_of(_AS_IT_IS._replace(read=_read_coding))),
    Field("learned", dict_of(finite("_").to(lambda values: tuple(values.tolist())))),
    Field("group_levels", dict_of(_LEVELS)),
    Field("response_labels", maybe(texts("2").must("be distinct", distinct))),
    Field("predictors", list_of(_AS_IT_IS._replace(read=_read_predictor))),
    Field("weights_column", maybe(texts())),
    Field("offset_column", maybe(texts())),
    Field("needs_offset", flags()),
    Field("columns", texts("_")),
)
_RECORD = record(*_FIELDS, into=dict)


def _read(entry: Entry) -> Spec:
    entry.require(entry.fields.keys() <= {field.name for field in _FIELDS}, "have no unknown field")
    fields = _RECORD.read(entry)
    columns = fields.pop("columns")
    formula = read_formula(fields["formula"], fields["dot"])
    keys = {
        "codings": formula.variables,
        "learned": [
            node.text for tree in formula.expressions() for node in tree.walk() if node.calls(*LEARNING)
        ],
        "group_levels": [group.name for group in formula.groups],
        "predictors": formula.fixed.names,
    }
    for name, wanted in keys.items():
        entry[name].require(set(dict(fields[name])) == set(wanted), "match the formula")
    spec = Spec(**fields)
    follows = spec.columns == columns and len(spec.groupings) == len(spec.group_levels)
    entry["columns"].require(follows, "follow from the formula")
    return spec


DESIGN = Kind(_read, _RECORD.write)
