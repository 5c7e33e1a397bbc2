"""Model matrices as R lays them out: which columns each term has, their names, and their values."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .table import TableRows

INTERCEPT = "(Intercept)"
MAX_TERM_COLUMNS = 5_000
MAX_COLUMNS = 200_000
MAX_BYTES = 4 * 2**30
_CHUNK_ROWS = 8192  # rows are filled a chunk at a time, which stays in cache and bounds temporaries

Coding = int | tuple[str, ...]  # a numeric variable's number of columns, or a factor's levels
# A term's variables: each one's label, and for a factor the codes that get a column.
TermParts = tuple[tuple[str, range | None], ...]


class Term(NamedTuple):
    """One term of the fixed part: its label, the variables it crosses, and its columns in X."""

    label: str
    variables: frozenset[str]
    columns: tuple[int, ...]


class MatrixLayout(NamedTuple):
    """A model matrix without its rows."""

    columns: tuple[str, ...]
    terms: tuple[Term, ...]
    parts: tuple[TermParts, ...]
    intercept: bool


def check_size(n: int, widths: Mapping[str, int]) -> None:
    """Refuse a matrix too large to fit, naming its widest term."""
    widest = max(widths, key=widths.__getitem__, default="")
    total = sum(widths.values())
    size = 8 * n * total
    if widths.get(widest, 0) > MAX_TERM_COLUMNS:
        problem = f"the limit for one term is {MAX_TERM_COLUMNS:,}"
    elif total > MAX_COLUMNS:
        problem = f"the model has {total:,} in all, and the limit is {MAX_COLUMNS:,}"
    elif size > MAX_BYTES:
        problem = (
            f"with {n:,} rows the model needs {size / 2**30:.1f} GiB, and the limit is {MAX_BYTES >> 30}"
        )
    else:
        return
    raise ValueError(
        f"{widest} makes {widths[widest]:,} columns: {problem}. "
        "Simplify it; an identifier belongs in a random effect, as in (1 | id)."
    )


def lay_out(
    products: Sequence[tuple[str, ...]], intercept: bool, codings: Mapping[str, Coding]
) -> MatrixLayout:
    """The columns of some terms, each given as its variables' labels."""
    parts = _choose_contrasts(products, intercept, codings)
    suffixes = [[_suffixes(codings[label], codes) for label, codes in part] for part in parts]
    labels = [":".join(product) for product in products]
    widths = {label: math.prod(map(len, ends)) for label, ends in zip(labels, suffixes, strict=True)}
    check_size(0, widths)
    columns = [INTERCEPT] if intercept else []
    terms = []
    for label, product, ends in zip(labels, products, suffixes, strict=True):
        start = len(columns)
        for choice in itertools.product(*ends[::-1]):  # the first variable varies fastest
            columns.append(":".join(map(str.__add__, product, choice[::-1])))
        terms.append(Term(label, frozenset(product), tuple(range(start, len(columns)))))
    return MatrixLayout(tuple(columns), tuple(terms), parts, intercept)


def _choose_contrasts(
    products: Sequence[tuple[str, ...]], intercept: bool, codings: Mapping[str, Coding]
) -> tuple[TermParts, ...]:
    """R's rule: a factor drops its first level where an earlier term holds the rest of its term.

    Without an intercept, the first factor to appear keeps every level.
    """
    holders: dict[str, set[int]] = {}  # the earlier terms that hold each variable
    parts = []
    needs_constant = not intercept
    for at, product in enumerate(products):
        part: list[tuple[str, range | None]] = []
        for label in product:
            levels = codings[label]
            if isinstance(levels, int):
                part.append((label, None))
                continue
            rest = [holders.get(other, set()) for other in product if other != label]
            has_margin = not rest or bool(set.intersection(*rest))
            first = 1 if has_margin and not needs_constant else 0
            part.append((label, range(first, len(levels))))
            needs_constant = False
        parts.append(tuple(part))
        for label in product:
            holders.setdefault(label, set()).add(at)
    return tuple(parts)


def _suffixes(coding: Coding, codes: range | None) -> Sequence[str]:
    """What follows a variable's label in the name of each of its columns."""
    if isinstance(coding, int):
        return [""] if coding == 1 else [str(k + 1) for k in range(coding)]
    return coding[codes.start :] if codes else coding


def fill(layout: MatrixLayout, values: Mapping[str, np.ndarray], rows: TableRows) -> np.ndarray:
    """The matrix, from each numeric variable's columns and each factor's codes."""
    n = len(rows.positions)
    if 8 * n * len(layout.columns) > MAX_BYTES:
        check_size(n, {term.label: len(term.columns) for term in layout.terms})
    matrix = np.empty((n, len(layout.columns)))
    with np.errstate(all="ignore"):
        for start in range(0, n, _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            out = matrix[chunk]
            out[:, : layout.intercept] = 1.0
            for term, part in zip(layout.terms, layout.parts, strict=True):
                out[:, term.columns[0] : term.columns[-1] + 1] = _product(part, values, chunk)
        suspect = not math.isfinite(matrix.sum())
    if suspect:
        for term in layout.terms:
            for column in term.columns:
                rows.finite(matrix[:, column], term.label)
    return matrix


def _product(part: TermParts, values: Mapping[str, np.ndarray], chunk: slice) -> np.ndarray:
    """One term's columns, for a chunk of the rows."""
    blocks = []
    for label, codes in part:
        block = values[label][chunk]
        block = block[:, None] if block.ndim == 1 else block
        blocks.append(block if codes is None else block == np.arange(codes.start, codes.stop))
    product = blocks[0]
    for block in blocks[1:]:
        product = np.multiply(block[:, :, None], product[:, None, :], dtype=float).reshape(len(block), -1)
    return product
