"""`fit_many`: one model on many data sets, on the parts of one, or on many response columns."""

import operator
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...design import SharedCoding
from ...design.factors import listing
from ...design.levels import factors_in
from ...design.syntax import name_node
from ...design.table import Table, as_pandas
from ...families import Family
from ...inference.estimates import Estimates
from ...links import LinkLike
from ...model import messages
from ...model.description import Description
from ...model.problem import Problem
from ...runtime import Progress, ProgressLike, mapped, takes_executor
from .coding import absent_from_all, coding_of, with_levels, with_same_meaning
from .problems import Recipe, apart, fit_tables, used_columns
from .result import Fits, FittedMembers

_TABLES_A_TASK = 128
_RESPONSES_A_TASK = 2048


@takes_executor
def fit_many(
    formula: str,
    data: Any,
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    by: str | Sequence[str] | None = None,
    responses: Sequence[str] | None = None,
    weights: str | None = None,
    offset: str | None = None,
    executor: Executor | None = None,
    progress: ProgressLike = None,
    **options: Any,
) -> Fits:
    """A GLM or GLMM for each table of a list or dict, each part of a table `by` some columns, or each of its
    `responses`. With those, the formula starts at the ~. `options` are those of `glm` and `glmm`.
    """
    recipe_of = partial(Recipe.of, family=family, link=link, weights=weights, offset=offset, options=options)
    tasks: list[Callable[[], list[FittedMembers]]]
    if responses is None:
        recipe, tables, relabel = recipe_of(formula), _tables(data, by), None
        names = list(tables)
        by_size = sorted(names, key=lambda name: len(tables[name]) if hasattr(tables[name], "columns") else 0)
        tasks = [
            partial(_of_tables, recipe, {name: tables[name] for name in some})
            for some in _pieces(by_size, _TABLES_A_TASK)
        ]
    else:
        if by is not None or not (isinstance(formula, str) and formula.lstrip().startswith("~")):
            raise ValueError(
                "responses goes with a formula that starts at the ~, as in '~ x', and not with by."
            )
        names, table = [responses] if isinstance(responses, str) else list(responses), as_pandas(data)
        if not names or len(set(names)) < len(names):
            raise ValueError("responses must name one or more columns, each once.")
        present = set(table.columns).intersection(names)
        recipe = recipe_of(f"{name_node(str(names[0])).text} {formula}")
        design = _Design(recipe, formula, used_columns(table.drop(columns=list(present)), [recipe]))
        relabel = partial(design.relabel, table[list(present)])
        tasks = [
            partial(design.fit, table[[name for name in some if name in present]], some)
            for some in _pieces(names, _RESPONSES_A_TASK)
        ]
    with Progress(progress, len(names)) as bar:
        results = mapped(
            operator.call, tasks, lambda parts: bar.advance(sum(len(part.names) for part in parts))
        )
    parts = _with_one_coding(recipe, [part for parts in results for part in parts], relabel)
    return _warn(Fits(names, parts, relabel))


def _with_one_coding(
    recipe: Recipe, parts: list[FittedMembers], relabel: Callable[[Any, Estimates], Estimates] | None
) -> list[FittedMembers]:
    """Members learn their own levels, so refit the few whose reference level is not the common one."""
    fitted = {at: part.fit for at, part in enumerate(parts) if isinstance(part.fit, Estimates)}
    examples = {_coding(fit): fit.model.frame for fit in fitted.values() if fit.model.frame is not None}
    if len(examples) > 1:
        tables = [frame.data for frame in examples.values()]
        formula = next(iter(examples.values())).spec.formula
        coding = with_levels(recipe.coding, formula, factors_in(formula, tables[0]), tables, whole=False)
        if relabel is not None:  # each response has labels of its own
            coding = replace(coding, response_labels=None)
        strays = {at for at, fit in fitted.items() if not _follows(fit, coding)}
        members = [(name, fit) for at in sorted(strays) for name, fit in _members(parts[at], relabel)]
        recipes = [replace(recipe, formula=fit.formula, coding=coding) for _, fit in members]
        refits = fit_tables(recipes, [fit.model.frame.data for _, fit in members])
        parts = [part for at, part in enumerate(parts) if at not in strays]
        parts += [FittedMembers([name], fit) for (name, _), fit in zip(members, refits, strict=True)]
    absent = absent_from_all([part.fit for part in parts if isinstance(part.fit, Estimates)])
    return [
        FittedMembers(names, with_same_meaning(fit, absent) if isinstance(fit, Estimates) else fit)
        for names, fit in parts
    ]


def _coding(fit: Estimates) -> tuple[Any, ...]:
    assert fit.spec is not None
    return *fit.spec.codings.values(), fit.spec.response_labels


def _follows(fit: Estimates, coding: SharedCoding) -> bool:
    """Whether the fit has the common reference levels, and the common label as its success."""
    assert fit.spec is not None
    own, labels = coding_of(fit.spec).levels, fit.spec.response_labels
    if labels and coding.response_labels == labels[::-1]:
        return False
    return all(own[label][0] == levels[0] for label, levels in coding.levels.items() if label in own)


def _members(
    part: FittedMembers, relabel: Callable[[Any, Estimates], Estimates] | None
) -> list[tuple[Any, Any]]:
    """Each member's name, and its fit with its own table."""
    assert isinstance(part.fit, Estimates)
    pairs = zip(part.names, part.fit.members(), strict=True)
    return [(name, relabel(name, fit) if relabel else fit) for name, fit in pairs]


def _pieces(names: list[Any], most: int) -> list[list[Any]]:
    count = -(-len(names) // most)
    return [names[len(names) * k // count : len(names) * (k + 1) // count] for k in range(count)]


def _tables(data: Any, by: Any) -> dict[Any, Any]:
    if by is not None:
        table, columns = as_pandas(data), [by] if isinstance(by, str) else list(by)
        for name in columns:
            Table(table).require(name)
        if missing := int(table[columns].isna().any(axis=1).sum()):
            messages.warn_caller(f"{missing} rows have no value of {listing(columns)}, and are left out.")
        keys = [table[name] for name in columns]
        parts = table.drop(columns=columns).groupby(keys if len(keys) > 1 else keys[0], observed=True)
        tables = dict(iter(parts))
    else:
        tables = dict(enumerate(data)) if isinstance(data, list | tuple) else data
    if not isinstance(tables, Mapping) or not any(
        isinstance(table, Mapping) or hasattr(table, "columns") for table in tables.values()
    ):
        raise ValueError("data must be a list or dict of tables, or one table with by= or responses=.")
    return dict(tables)


def _of_tables(recipe: Recipe, tables: dict[Any, Any]) -> list[FittedMembers]:
    fits = fit_tables([recipe] * len(tables), list(tables.values()))
    return [FittedMembers([name], fit) for name, fit in zip(tables, fits, strict=True)]


class _Design(NamedTuple):
    """The right side of a formula, and the columns that are no responses."""

    recipe: Recipe
    side: str
    table: pd.DataFrame

    def on(self, responses: pd.DataFrame, name: Any) -> tuple[Recipe, pd.DataFrame]:
        recipe = replace(self.recipe, formula=f"{name_node(str(name)).text} {self.side.strip()}")
        return recipe, pd.concat([self.table, responses[[name] if name in responses else []]], axis=1)

    def relabel(self, responses: pd.DataFrame, name: Any, fit: Estimates) -> Estimates:
        recipe, table = self.on(responses, name)
        frame = recipe.frame(table)
        return fit.with_model(spec=frame.spec, frame=frame)

    def fit(self, responses: pd.DataFrame, names: list[Any]) -> list[FittedMembers]:
        """Complete numeric columns share one design. Any other keeps its own rows, levels and knots."""
        numeric = responses.select_dtypes(["number", "bool"], exclude=["complex", "timedelta"])
        values = numeric.to_numpy(float, na_value=np.nan).T
        usable = np.isfinite(values).all(1) & ~responses.columns.duplicated(keep=False).any()
        shared, values = numeric.columns[usable].tolist(), values[usable]

        def together(part: range) -> Estimates:
            recipe, table = self.on(responses, shared[part.start])
            frame = recipe.frame(table)
            y = values[part.start : part.stop, frame.rows]
            problem = Problem.of(recipe.inputs(frame, y=y if len(part) > 1 else y[0]), recipe.options)
            return Estimates.of(Description.of_frame(problem, frame))

        found = apart(together, range(len(shared))) if shared else ()
        parts = [FittedMembers(shared[part.start : part.stop], fit) for part, fit in found]
        taken = set(shared)
        others = [name for name in names if name not in taken]
        for some in _pieces(others, _TABLES_A_TASK):
            recipes, tables = zip(*(self.on(responses, name) for name in some), strict=True)
            parts += [
                FittedMembers([name], fit)
                for name, fit in zip(some, fit_tables(recipes, tables), strict=True)
            ]
        return parts


def _warn(fits: Fits) -> Fits:
    if not fits:
        name, error = next(iter(fits.errors.items()))
        raise ValueError(f"No member could be fitted. For {name!r}: {error}")
    status = fits.status.to_numpy()
    if (status != "converged").any():
        invalid = f" No fit for {listing([str(name) for name in fits.errors])}: see .errors." * bool(
            fits.errors
        )
        messages.warn_caller(f"Of {len(status)} fits: {messages.counts(status)}. See .status.{invalid}")
    return fits
