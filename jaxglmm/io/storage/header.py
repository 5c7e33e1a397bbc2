"""The fields that every kind of result starts with. They name the axes B, of members, and p, of columns."""

from .designs import DESIGN
from .families import FAMILY
from .kinds import Entry, Kind, maybe, texts, wholes
from .links import LINK
from .schema import Constraint, Field


def _read_members(entry: Entry) -> int | None:
    members = maybe(wholes(least=1)).read(entry)
    entry.sizes["B"] = members or 1
    return members


def _read_columns(entry: Entry) -> tuple[str, ...]:
    columns = texts("p").read(entry)
    entry.sizes["1+p"] = 1 + len(columns)
    return columns


def _write_members(members: int | None) -> int | None:
    if members == 0:
        raise ValueError("The batch has no members, so there is nothing to save.")
    return members


HEADER = (
    Field("members", Kind(_read_members, _write_members)),  # None for one fit
    Field("design", maybe(DESIGN), "model.spec"),
    Field("columns", Kind(_read_columns, texts("p").write), "model.columns"),
    Constraint(
        "columns", "match the formula", lambda f: not f.model.spec or f.model.spec.columns == f.model.columns
    ),
    Field("family", FAMILY, "model.likelihood.family"),
    Field("link", LINK, "model.likelihood.link"),
)
