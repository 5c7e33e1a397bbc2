"""`fit_many`: one model on many data sets, on the parts of one, or on many response columns."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...design import Frame
from ...design.factors import listing
from ...design.syntax import name_node
from ...design.table import Table, TableLike, as_pandas
from ...families import Family
from ...inference.estimates import Estimates
from ...links import LinkLike
from ...model import messages
from ...runtime import Progress, ProgressLike, chunks, mapped, takes_executor
from .coding import with_one_coding, with_one_meaning
from .problems import FittedMembers, Recipe, apart, fit_each, used_columns
from .result import Fits

_TABLES_A_TASK = 128
_RESPONSES_A_TASK = 2048


@takes_executor
def fit_many(
    formula: str,
    data: TableLike | Sequence[TableLike] | Mapping[Hashable, TableLike],
    family: str | Family = "binomial",
    link: LinkLike | None = None,
    *,
    by: str | Sequence[str] | None = None,
    responses: Sequence[str] | None = None,
    weights: str | None = None,
    offset: str | None = None,
    executor: Executor | None = None,
    progress: ProgressLike = None,
    **options: object,
) -> Fits:
    """Fit one GLM or GLMM to each of many tables, parts of a table, or response columns.

    Args:
        formula: As in `glm` and `glmm`. With `responses` it starts at the ~, as in "~ x".
        data: A list or dict of tables, or one table with `by` or `responses`.
        family: A family's name, or a `Family`.
        link: A link's name, a `Link` or an inverse link function. By default it is the family's.
        by: The column or columns whose values divide the table into members.
        responses: The columns that are each one member's response.
        weights: The name of a column of weights.
        offset: The name of a column of offsets.
        executor: Where to run the fits, in place of this process's threads.
        progress: True, False, a function of (done, total), or None for a bar where someone is watching.
        **options: Those of `glm` and `glmm`, such as `n_agq`.

    Returns:
        The fits by name. A member whose data are invalid is listed in `.errors`, and stops no other.
    """
    recipe_of = partial(Recipe.of, family=family, link=link, weights=weights, offset=offset, options=options)
    frame_of = None
    if responses is None:
        recipe = recipe_of(formula)
        tables = _tables(data, by)
        names = list(tables)
        by_size = sorted(names, key=lambda name: len(tables[name]) if hasattr(tables[name], "columns") else 0)
        tasks = [
            partial(fit_each, {name: (recipe, tables[name]) for name in by_size[run]})
            for run in chunks(len(names), 1, _TABLES_A_TASK)
        ]
    else:
        if by is not None or not (isinstance(formula, str) and formula.lstrip().startswith("~")):
            raise ValueError("responses goes with a formula that starts at the ~, as in '~ x', without by.")
        names = [responses] if isinstance(responses, str) else list(responses)
        if not names or len(set(names)) < len(names):
            raise ValueError("responses must name one or more columns, each once.")
        recipe = recipe_of(f"{name_node(str(names[0])).text} {formula}")
        table = as_pandas(data)
        predictors = used_columns(table.drop(columns=names, errors="ignore"), [recipe])
        design = _SharedDesign(recipe, formula.strip(), predictors, table)
        frame_of = design.of(names).frame_of
        tasks = [
            partial(design.of(names[run]).fit, names[run]) for run in chunks(len(names), 1, _RESPONSES_A_TASK)
        ]
    with Progress(progress, len(names)) as bar:
        results = mapped(operator.call, tasks, lambda parts: bar.advance(sum(len(own) for own, _ in parts)))
    parts = with_one_coding(recipe, [part for parts in results for part in parts], frame_of)
    return _with_warning(Fits(names, with_one_meaning(parts), frame_of))


def _tables(data: TableLike, by: str | Sequence[str] | None) -> dict[Hashable, TableLike]:
    """Each member's table, by its name."""
    tables = dict(enumerate(data)) if isinstance(data, list | tuple) else data
    if by is not None:
        table = as_pandas(data)
        columns = [by] if isinstance(by, str) else list(by)
        for name in columns:
            Table(table).require(name)
        if missing := int(table[columns].isna().any(axis=1).sum()):
            messages.warn_caller(f"{missing} rows have no value of {listing(columns)}, and are left out.")
        keys = [table[name] for name in columns]
        parts = table.drop(columns=columns).groupby(keys if len(keys) > 1 else keys[0], observed=True)
        tables = dict(iter(parts))
    members = tables.values() if isinstance(tables, Mapping) else ()
    if not any(isinstance(table, Mapping) or hasattr(table, "columns") for table in members):
        raise ValueError("data must be a list or dict of tables, or one table with by= or responses=.")
    return dict(tables)


class _SharedDesign(NamedTuple):
    """Members that differ only in their response columns."""

    recipe: Recipe
    right_side: str  # of the formula, from the ~
    predictors: pd.DataFrame
    responses: pd.DataFrame

    def of(self, names: list[Hashable]) -> "_SharedDesign":
        """With only these members' responses, so that no others travel to a worker or stay in a result."""
        return self._replace(responses=self.responses[[name for name in names if name in self.responses]])

    def alone(self, name: Hashable) -> tuple[Recipe, pd.DataFrame]:
        """One member's model and table."""
        recipe = replace(self.recipe, formula=f"{name_node(str(name)).text} {self.right_side}")
        return recipe, pd.concat([self.predictors, self.of([name]).responses], axis=1)

    def frame_of(self, name: Hashable) -> Frame:
        recipe, table = self.alone(name)
        return recipe.frame(table)

    def fit(self, names: list[Hashable]) -> list[FittedMembers]:
        """Complete numeric columns share one design. Any other keeps its own rows, levels and knots."""
        numeric = self.responses.select_dtypes(["number", "bool"], exclude=["complex", "timedelta"])
        values = numeric.to_numpy(float, na_value=np.nan).T
        usable = np.isfinite(values).all(1) & self.responses.columns.is_unique
        shared = numeric.columns[usable].tolist()
        values = values[usable]

        def together(part: range) -> Estimates:
            frame = self.frame_of(shared[part.start])
            y = values[part.start : part.stop, frame.rows]
            return Estimates.of(self.recipe.model(frame, y=y if len(part) > 1 else y[0]))

        found = apart(together, range(len(shared))) if shared else ()
        parts: list[FittedMembers] = [(shared[part.start : part.stop], fit) for part, fit in found]
        taken = set(shared)
        others = [name for name in names if name not in taken]
        for run in chunks(len(others), 1, _TABLES_A_TASK):
            parts += fit_each({name: self.alone(name) for name in others[run]})
        return parts


def _with_warning(fits: Fits) -> Fits:
    """Warn once of all members that did not converge, or raise if none has a fit."""
    if not fits:
        name, error = next(iter(fits.errors.items()))
        raise ValueError(f"No member could be fitted. For {name!r}: {error}")
    status = fits.status.to_numpy()
    if (status != "converged").any():
        invalid = f" No fit for {listing(list(map(str, fits.errors)))}: see .errors." if fits.errors else ""
        messages.warn_caller(f"Of {len(status)} fits: {messages.counts(status)}. See .status.{invalid}")
    return fits
