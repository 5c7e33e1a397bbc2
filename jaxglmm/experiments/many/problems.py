"""One model on many tables. Those of like shape are solved as one batch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax
import numpy as np
import pandas as pd

from ...design import Frame, SharedCoding, build
from ...design.formula import read_formula
from ...design.shared import UNSHARED
from ...families import Likelihood
from ...fitting.solve import solve
from ...inference import degrees
from ...inference.estimates import Computed, Estimates
from ...model.description import Description
from ...model.inputs import Inputs, check_likelihood, inputs_of
from ...model.limits import check_design
from ...model.options import Options
from ...model.problem import Problem
from ...model.structure import Layout
from ...runtime import Batched, pad

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Recipe:
    """A model without its data. `weights` and `offset` are column names."""

    formula: str
    likelihood: Likelihood
    options: Options
    weights: str | None = None
    offset: str | None = None
    coding: SharedCoding = UNSHARED

    @classmethod
    def of(
        cls, formula: str, family: Any, link: Any, weights: Any, offset: Any, options: Mapping[str, Any]
    ) -> "Recipe":
        if not isinstance(formula, str):
            raise ValueError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}.")
        mixed = bool(read_formula(formula).groups)
        if not (isinstance(weights, str | None) and isinstance(offset, str | None)):
            raise ValueError("weights and offset must be column names here, since the rows vary.")
        likelihood = check_likelihood(family, link)
        if any(len(value) > 1 for value in likelihood.link.values.values()):
            raise ValueError("A link parameter must have one value here.")
        return cls(
            formula, likelihood, Options().changed(options, glm=not mixed, mixed=mixed), weights, offset
        )

    def frame(self, table: Any) -> Frame:
        return build(
            self.formula,
            table,
            weights=self.weights,
            offset=self.offset,
            check=check_design,
            shared=self.coding,
        )

    def reads(self, column: Any) -> bool:
        """Whether the model uses a column of this name."""
        parsed = read_formula(self.formula)
        named = parsed.response_names + parsed.fixed_names + parsed.effect_names + parsed.grouping_names
        return parsed.has_dot or str(column) in (*named, *parsed.removed, self.weights, self.offset)

    def inputs(self, frame: Frame, **arrays: Any) -> Inputs:
        """The frame's arrays, or batches of them in their place, checked."""
        return inputs_of(frame, self.likelihood, **arrays)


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


def fit_tables(recipes: Sequence[Recipe], tables: Sequence[Any]) -> list[Estimates | ValueError]:
    """Each table's fit, as if made alone, or why it has none. The recipes differ in response at most."""
    found: dict[int, Estimates | ValueError] = {}
    buckets: dict[Any, list[tuple[int, Frame, Problem]]] = defaultdict(list)
    for at, (recipe, table) in enumerate(zip(recipes, tables, strict=True)):
        try:
            frame = recipe.frame(table)
            problem = Problem.of(recipe.inputs(frame), recipe.options)
            buckets[_shape(problem)].append((at, frame, problem))
        except ValueError as error:
            found[at] = error.with_traceback(None)
    for alike in buckets.values():
        found |= _fit_alike(*zip(*alike, strict=True))
    return [found[at] for at in range(len(tables))]


def _fit_alike(places: Any, frames: Any, problems: Any) -> dict[int, Estimates | ValueError]:
    def fit_together(part: range) -> list[Estimates]:
        stacked = _stacked(problems[part.start : part.stop])
        solution = solve(stacked)
        fits = [
            Estimates(Description.of_frame(problems[m], frames[m]), solution.take([k]))
            for k, m in enumerate(part)
        ]
        if any(degrees.rule(fit) == "Satterthwaite" for fit in fits):  # far quicker for all than for each
            found = degrees.adjustment_of(stacked, solution)
            fits = [replace(fit, computed=Computed(adjustment=found.take([k]))) for k, fit in enumerate(fits)]
        return fits

    return {
        places[m]: result if isinstance(result, ValueError) else result[m - part.start]
        for part, result in apart(fit_together, range(len(problems)))
        for m in part
    }


def _shape(problem: Problem) -> Any:
    """All that a batch's members must share. Accuracy checks depend on the biggest factor's true size."""
    inputs, layout = problem.inputs, problem.layout
    leaves, tree = jax.tree.flatten(layout and layout.structure)
    random = layout and (
        tree,
        tuple(leaf.shape for leaf in leaves),
        layout.order,
        layout.covariances.levels[0],
    )
    return inputs.rows, inputs.p, inputs.trials is None, random


def _stacked(problems: Sequence[Problem]) -> Problem:
    """Each member keeps its own layout, and is padded with rows of weight zero."""
    first = problems[0]
    if len(problems) == 1:
        return first
    every, n = [problem.inputs for problem in problems], max(problem.inputs.n for problem in problems)

    def joined(owners: Sequence[Any], *names: str) -> dict[str, Any]:
        parts = {name: [getattr(owner, name) for owner in owners] for name in names}
        return {
            name: np.concatenate(
                [pad(a, (1, n, *a.shape[2:]), np.int32 if name == "codes" else float) for a in arrays]
            )
            for name, arrays in parts.items()
            if arrays[0] is not None
        }

    factors = tuple(
        replace(same[0], levels=max(factor.levels for factor in same), **joined(same, "codes", "Z"))
        for same in zip(*(inputs.factors for inputs in every), strict=True)
    )
    arrays = joined(every, "X", "y", "weights", "trials", "offset")
    inputs = replace(first.inputs, factors=factors, size=len(every), batched=True, **arrays)
    layout = first.layout and _stacked_layout([problem.layout for problem in problems])
    return Problem(inputs, first.options, layout)


def _stacked_layout(layouts: Sequence[Any]) -> Layout:
    structure = jax.tree.map(
        lambda *parts: Batched(np.stack(parts), None, parts[0].dtype),
        *(layout.structure for layout in layouts),
    )
    every = [layout.covariances for layout in layouts]
    levels = tuple(map(max, zip(*(own.levels for own in every), strict=True)))
    scalings = tuple(map(np.concatenate, zip(*(own.scalings for own in every), strict=True)))
    return Layout(structure, replace(every[0], levels=levels, scalings=scalings))
