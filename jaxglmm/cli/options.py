"""Options that several commands take, and their values in the library's terms."""

import inspect
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    import pandas as pd

    from ..links import Link

LINKS = (
    "logit, probit, cloglog, loglog, cauchit, log, identity, inverse or sqrt; or richards, aranda_ordaz, "
    'student_t or stukel, whose shape is estimated unless given, as in "richards(1.5)".'
)
_FAMILIES = "binomial, poisson, gaussian, gamma or negative_binomial."

FamilyName = Literal["binomial", "poisson", "gaussian", "gamma", "negative_binomial"]
File = Annotated[Path, Argument(metavar="FILE", help="A CSV, TSV, Excel (.xlsx) or Parquet table.")]
Formula = Annotated[str, Argument(metavar="FORMULA", help="As in R and lme4. Put it in quotes.")]
Formulas = Annotated[list[str], Argument(metavar="FORMULA...", help="One or more, each in quotes.")]
Family = Annotated[FamilyName, Option(metavar="NAME", help=_FAMILIES)]
Families = Annotated[list[FamilyName] | None, Option(metavar="NAME", help=f"{_FAMILIES} Repeatable.")]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")]
Offset = Annotated[str | None, Option(metavar="COLUMN", help="Added to the linear predictor.")]
Groups = Annotated[str | None, Option(metavar="COLUMN", help="Rows with one label stay together in a split.")]
Nodes = Annotated[
    str, Option(metavar="K", help="Mixed models: 1 is Laplace, K is quadrature, and auto checks and chooses.")
]
Reml = Annotated[bool, Option("--reml", help="Linear mixed models: restricted maximum likelihood.")]
Test = Annotated[float, Option(metavar="SHARE", help="The share, or the number, of rows held out.")]
Stratify = Annotated[bool, Option(help="Keep the classes' shares in every split.")]
Level = Annotated[float, Option(metavar="SHARE", help="The intervals' confidence level.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="Fixes the random draws.")]
Splits = Annotated[int, Option(metavar="N", min=1, help="How many train/test splits.")]


@dataclass(frozen=True)
class Reading:
    """The options of `read_table`."""

    sheet: Annotated[str | None, Option(metavar="NAME", help="The Excel sheet, if there are several.")] = None
    sep: Annotated[str | None, Option(metavar="MARK", help="The separator, if it is not found.")] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark, if in doubt.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="If not UTF-8: cp1252, utf-16, ...")] = None
    header_row: Annotated[
        int | None, Option(metavar="N", min=1, help="The row that names the columns, counted from 1.")
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Marks a missing value, in place of NA, ? and their like. Repeatable."),
    ] = None

    def read(self, path: Path, wanted: Iterable[str | None], text: Collection[str] = ()) -> "pd.DataFrame":
        """The table, with rows counted from 1. A `wanted` name also finds one column in another case."""
        from ..design.tables.files import read_table

        given = {name: value for name, value in asdict(self).items() if value is not None}
        table = read_table(path, text=text, **given)
        spellings = _spellings(list(map(str, table.columns)), set(filter(None, wanted)))
        as_text = [found for found, name in spellings.items() if name in text]
        if as_text:
            table = read_table(path, text=[*text, *as_text], **given)
        table = table.rename(columns=spellings)
        return table.set_axis(range(1, len(table) + 1))


def _spellings(columns: list[str], wanted: set[str]) -> dict[str, str]:
    """The wanted name of each column that differs from it only in case, unless that is ambiguous."""
    found = {}
    for name in wanted - set(columns):
        alike = [other for other in (*columns, *wanted) if other.casefold() == name.casefold()]
        if len(alike) == 2 and alike[0] in columns:
            found[alike[0]] = name
    return found


def columns_of(*formulas: str) -> list[str]:
    """The names that the formulas use."""
    from ..design.syntax import parse

    return [name for formula in formulas for name in parse(formula).names()]


def link_of(text: str) -> "Link":
    """A link from its name, or a call such as richards(1.5) or stukel(upper=0)."""
    from .. import links

    name, _, rest = (part.strip() for part in text.strip().removesuffix(")").partition("("))
    if name not in links.PARAMETRIC and (rest or name not in links.BUILTIN):
        raise ValueError(f"--link cannot be {text!r}. Choose {LINKS}")
    if not rest:
        return links.resolve(name)
    maker = links.PARAMETRIC[name]
    pairs = [part.rpartition("=") for part in rest.split(",")]
    try:
        values = inspect.signature(maker).bind(
            *(float(value) for key, _, value in pairs if not key),
            **{key.strip(): float(value) for key, _, value in pairs if key},
        )
    except (TypeError, ValueError):
        names = ", ".join(inspect.signature(maker).parameters)
        raise ValueError(f"--link {name} takes numbers for ({names}), not {text!r}.") from None
    return maker(**values.arguments)


def nodes_of(text: str) -> int | str:
    """The value of --n-agq, which the library checks."""
    return int(text) if text.isdecimal() else text


def size_of(test: float) -> int | float:
    """A number of rows is whole."""
    return int(test) if test >= 1 and test.is_integer() else test


def named_values(option: str, example: str, settings: list[str] | None) -> dict[str, str]:
    """Repeated NAME=VALUE options."""
    found: dict[str, str] = {}
    for setting in settings or ():
        name, _, value = (part.strip() for part in setting.rpartition("="))
        if not (name and value) or name in found:
            raise ValueError(f"{option} takes each name once, as in {example}; got {setting!r}.")
        found[name] = value
    return found
