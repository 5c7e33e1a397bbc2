"""The terms that a stepwise search chooses among, and the rules that it follows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from ...design import Spec
from ...design.factors import listing
from ...model.checks import require_choice

CRITERIA = {"aic": "AIC", "bic": "BIC", "aicc": "AICc"}

Terms: TypeAlias = Mapping[str, Sequence[int]]  # each term's columns
DesignOf: TypeAlias = Callable[[list[str]], tuple[Spec, np.ndarray]]  # of a model with only these terms


class StepwiseOptions(NamedTuple):
    """The arguments of `stepwise` that steer the search, as the user gave them."""

    start: str | Iterable[str] | None = None
    direction: str = "both"
    criterion: str = "aic"
    keep: str | Iterable[str] = ()
    max_steps: int | None = None
    n_starts: int | None = None
    prune: bool = True


@dataclass(frozen=True)
class TermScope:
    """The terms to choose among, and the rules. A column of no term is in every model."""

    labels: tuple[str, ...]
    columns: Sequence[Sequence[int]]
    margins: np.ndarray  # (terms, terms): whether the second term must be in the model for the first to be
    forced: np.ndarray
    start: np.ndarray
    direction: str
    criterion: str

    @classmethod
    def of(cls, terms: Terms, crossed: Sequence[frozenset[str]], options: StepwiseOptions) -> "TermScope":
        """`crossed` has each term's variables."""
        labels = tuple(terms)
        margins = _margins(crossed)
        direction = options.direction
        criterion = str(options.criterion).lower()
        require_choice("direction", direction, "both", "forward", "backward")
        require_choice("criterion", criterion, *CRITERIA)
        start = options.start
        if start is None:
            start = "full" if direction == "backward" else "null"
        if isinstance(start, str) and start in ("null", "full"):
            if (start, direction) in (("null", "backward"), ("full", "forward")):
                raise ValueError(f"A {direction} search has nowhere to go from start={start!r}.")
            start = labels if start == "full" else ()
        forced = _with_margins(options.keep, "keep", labels, margins)
        first = _with_margins(start, "start", labels, margins) | forced
        return cls(labels, list(terms.values()), margins, forced, first, direction, criterion)

    @cached_property
    def table(self) -> np.ndarray:
        """Each term's columns, padded with -1, and last a term with none, which stands for staying."""
        table = np.full((len(self.columns) + 1, max(map(len, self.columns), default=1)), -1, np.int32)
        for row, columns in zip(table, self.columns, strict=False):
            row[: len(columns)] = columns
        return table

    def active(self, selected: np.ndarray, p: int) -> np.ndarray:
        """The columns (B, p) of these terms (B, terms)."""
        active = np.ones((len(selected), p + 1), bool)
        active[:, self.table[:-1]] = selected[..., None]
        return active[:, :p]

    def allowed(self, selected: np.ndarray) -> np.ndarray:
        """Which terms may enter or leave."""
        needed = lacking = np.zeros_like(selected)
        if self.margins.any():
            needed, lacking = selected @ self.margins, ~selected @ self.margins.T
        leave = selected & ~self.forced & ~needed & (self.direction != "forward")
        return leave | (~selected & ~lacking & (self.direction != "backward"))


def _with_margins(
    names: str | Iterable[str], argument: str, labels: Sequence[str], margins: np.ndarray
) -> np.ndarray:
    """The named terms and all that they need. The parts of an interaction may come in any order."""
    places = {variables_of(label): at for at, label in enumerate(labels)}
    chosen = np.zeros(len(labels), bool)
    for name in [names] if np.isscalar(names) else names:
        at = places.get(variables_of(str(name)))
        if at is None:
            raise ValueError(
                f"{argument} names {name!r}, which is not a term; they are {listing(labels, 12)}."
            )
        chosen[at] = True
    return chosen | margins[chosen].any(0)


def variables_of(label: str) -> frozenset[str]:
    return frozenset(label.split(":"))


def _margins(crossed: Sequence[frozenset[str]]) -> np.ndarray:
    """For each term, given as its variables, the terms that it contains."""
    margins = np.zeros((len(crossed),) * 2, bool)
    for at, variables in enumerate(crossed):
        if len(variables) > 1:
            margins[at] = [other < variables for other in crossed]
    return margins


def searchable(
    spec: Spec, X: np.ndarray, design_of: DesignOf, options: StepwiseOptions
) -> tuple[np.ndarray, tuple[str, ...], TermScope]:
    """Columns whose meaning does not depend on which terms are in the model, their names, and the scope.

    A factor's coding can lean on an unrelated term, as b does on a in `y ~ 0 + a + b`. Such a term takes the
    columns that it has beside its margins alone, from what `design_of` makes of those terms.
    """
    crossed = [term.variables for term in spec.terms]
    present = {*crossed, frozenset()} if spec.has_intercept else set(crossed)
    names = spec.columns[: spec.has_intercept]
    blocks = [X[..., : len(names)]]
    terms = {}
    for term, needs in zip(spec.terms, _margins(crossed), strict=True):
        own_spec, own_X, columns = spec, X, term.columns
        factors = [name for name in term.variables if not isinstance(spec.codings[name], int)]
        if any(term.variables - {factor} not in present for factor in factors):
            own_spec, own_X = design_of([term.label, *(spec.terms[k].label for k in np.flatnonzero(needs))])
            columns = own_spec.terms[-1].columns
        blocks.append(np.broadcast_to(own_X[..., columns], (*X.shape[:-1], len(columns))))
        terms[term.label] = range(len(names), len(names) + len(columns))
        names += tuple(own_spec.columns[j] for j in columns)
    return np.concatenate(blocks, -1), names, TermScope.of(terms, crossed, options)
