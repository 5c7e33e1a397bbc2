"""One model on many tables. Those of like shape are solved as one batch."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import jax
import numpy as np
import pandas as pd

from ...design import Frame, SharedCoding
from ...design.formula import column_names, read_formula
from ...design.shared import UNSHARED
from ...design.table import TableLike
from ...families import Family, Likelihood
from ...fitting.solve import solve
from ...inference import degrees
from ...inference.estimates import Computed, Estimates
from ...links import LinkLike
from ...model import building
from ...model.description import Description
from ...model.inputs import Inputs, check_likelihood, inputs_of
from ...model.options import Options
from ...model.problem import Problem
from ...model.solution import Solution
from ...model.structure import Layout
from ...runtime import Batched, chunks, pad

R = TypeVar("R")
FitOrRefusal = Estimates | ValueError
# Some members' names with their fit, which is a batch if they share a design, or why one has none.
FittedMembers = tuple[Sequence[Hashable], FitOrRefusal]
FrameOf = Callable[[Hashable], Frame]  # the frame of a member of such a batch, by its name

_MOST_STACKED = 256  # tables in one batch


@dataclass(frozen=True, eq=False)
class Recipe:
    """A model without its data. `weights` and `offset` are column names.

    A study's fingerprint holds this class's name and its fields in order, so stored studies depend on them.
    """

    formula: str
    likelihood: Likelihood
    options: Options
    weights: str | None = None
    offset: str | None = None
    coding: SharedCoding = UNSHARED

    @classmethod
    def of(
        cls,
        formula: str,
        family: str | Family,
        link: LinkLike | None,
        weights: str | None,
        offset: str | None,
        options: Mapping[str, object],
    ) -> "Recipe":
        """From a user's arguments, which it checks."""
        if not isinstance(formula, str):
            raise ValueError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}.")
        mixed = bool(read_formula(formula).groups)
        if not (isinstance(weights, str | None) and isinstance(offset, str | None)):
            raise ValueError("weights and offset must be column names here, since the rows vary.")
        likelihood = check_likelihood(family, link)
        if any(len(value) > 1 for value in likelihood.link.values.values()):
            raise ValueError("A link parameter must have one value here.")
        checked = Options().changed(options, glm=not mixed, mixed=mixed)
        return cls(formula, likelihood, checked, weights, offset)

    def frame(self, table: TableLike) -> Frame:
        return building.frame_of(self.formula, table, self.weights, self.offset, self.coding)

    def model(self, frame: Frame, **arrays: object) -> Description:
        """The model of a frame, with batches of any of its arrays in their place."""
        return building.from_frame(
            frame, self.likelihood.family, self.likelihood.link, self.options, **arrays
        )

    def inputs(self, frame: Frame, **arrays: object) -> Inputs:
        """Only that model's checked arrays."""
        return inputs_of(frame, self.likelihood, **arrays)

    def reads(self, column: Hashable) -> bool:
        """Whether the model uses a column of this name."""
        parsed = read_formula(self.formula)
        named = (*column_names(parsed.expressions()), *parsed.removed, self.weights, self.offset)
        return parsed.has_dot or str(column) in named


def used_columns(table: pd.DataFrame, recipes: Sequence[Recipe]) -> pd.DataFrame:
    """A copy with only the columns that some model uses, since a result keeps it."""
    return table.loc[:, [any(recipe.reads(column) for recipe in recipes) for column in table.columns]].copy()


def apart(attempt: Callable[[range], R], members: range) -> Iterator[tuple[range, R | ValueError]]:
    """`attempt` on all members, or else on ever smaller parts, until each refusal belongs to one member."""
    try:
        result: R | ValueError = attempt(members)
    except ValueError as error:
        if len(members) > 1:
            for half in (members[: len(members) // 2], members[len(members) // 2 :]):
                yield from apart(attempt, half)
            return
        result = error.with_traceback(None)
    yield members, result


def fit_tables(recipes: Sequence[Recipe], tables: Sequence[TableLike]) -> list[FitOrRefusal]:
    """Each table's fit, as if made alone, or why it has none. The recipes differ in response at most."""
    found: dict[int, FitOrRefusal] = {}
    models = {}
    for at, (recipe, table) in enumerate(zip(recipes, tables, strict=True)):
        try:
            models[at] = recipe.model(recipe.frame(table))
        except ValueError as error:
            found[at] = error.with_traceback(None)

    def solve_together(places: list[int], part: range) -> Solution:
        return solve(_stacked([models[places[k]].training for k in part]))

    for places in _batches(models):
        for part, result in apart(partial(solve_together, places), range(len(places))):
            for k, at in enumerate(places[part.start : part.stop]):
                found[at] = (
                    Estimates(models[at], result.take([k])) if isinstance(result, Solution) else result
                )
    return [found[at] for at in range(len(tables))]


def fit_each(members: Mapping[Hashable, tuple[Recipe, TableLike]]) -> list[FittedMembers]:
    """`fit_tables` for members by name."""
    fits = fit_tables([recipe for recipe, _ in members.values()], [table for _, table in members.values()])
    return [([name], fit) for name, fit in zip(members, fits, strict=True)]


def ready_to_test(fits: Sequence[FitOrRefusal]) -> list[FitOrRefusal]:
    """With the small-sample adjustments that single fits' tests need: far quicker for all than for each."""
    ready = list(fits)
    singles = {at: fit for at, fit in enumerate(fits) if isinstance(fit, Estimates) and not fit.batched}
    models = {at: fit.model for at, fit in singles.items() if degrees.rule(fit) == "Satterthwaite"}
    for places in _batches(models):
        members = list(np.arange(len(places))[:, None])
        solution = Solution.joined(members, [singles[at].solution for at in places])
        found = degrees.adjustment_of(_stacked([models[at].training for at in places]), solution)
        for at, member in zip(places, members, strict=True):
            ready[at] = replace(singles[at], computed=Computed(adjustment=found.take(member)))
    return ready


def _batches(models: Mapping[int, Description]) -> list[list[int]]:
    """The keys of the models that can be stacked together."""
    alike = defaultdict(list)
    for at, model in models.items():
        alike[_shape(model.training)].append(at)
    return [places[run] for places in alike.values() for run in chunks(len(places), 1, _MOST_STACKED)]


def _shape(problem: Problem) -> Hashable:
    """All that a batch's members must share. Accuracy checks depend on the biggest factor's true size."""
    fixed = problem.inputs.rows, problem.inputs.p, problem.inputs.trials is None
    if problem.layout is None:
        return fixed
    leaves, tree = jax.tree.flatten(problem.layout.structure)
    return fixed, tree, *map(np.shape, leaves), problem.layout.order, problem.layout.covariances.levels[0]


def _stacked(problems: Sequence[Problem]) -> Problem:
    """One batch, in which each member keeps its own layout and is padded with rows of weight zero."""
    first = problems[0]
    if len(problems) == 1:
        return first
    every = [problem.inputs for problem in problems]
    n = max(inputs.n for inputs in every)

    def joined(owners: Sequence[object], name: str, dtype: type = float) -> np.ndarray:
        arrays = [getattr(owner, name) for owner in owners]
        return np.concatenate([pad(array, (1, n, *array.shape[2:]), dtype) for array in arrays])

    factors = []
    for same in zip(*(inputs.factors for inputs in every), strict=True):
        levels = max(factor.levels for factor in same)
        factors.append(
            replace(same[0], levels=levels, codes=joined(same, "codes", np.int32), Z=joined(same, "Z"))
        )
    arrays = {name: joined(every, name) for name in row_arrays(first.inputs)}
    layout = first.layout and _stacked_layout([problem.random for problem in problems])
    stacked = first.changed(factors=tuple(factors), size=len(every), batched=True, **arrays)
    return replace(stacked, layout=layout)


def row_arrays(inputs: Inputs) -> dict[str, np.ndarray]:
    """Those of X, y, weights, trials and offset that the model has."""
    names = ("X", "y", "weights", "trials", "offset")
    return {name: getattr(inputs, name) for name in names if getattr(inputs, name) is not None}


def _stacked_layout(layouts: Sequence[Layout]) -> Layout:
    structures = [layout.structure for layout in layouts]
    structure = jax.tree.map(lambda *parts: Batched(np.stack(parts), None, parts[0].dtype), *structures)
    every = [layout.covariances for layout in layouts]
    levels = tuple(map(max, zip(*(own.levels for own in every), strict=True)))
    scalings = tuple(map(np.concatenate, zip(*(own.scalings for own in every), strict=True)))
    return Layout(structure, replace(every[0], levels=levels, scalings=scalings))
