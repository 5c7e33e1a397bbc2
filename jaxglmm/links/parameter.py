"""The named, bounded parameters of a link or a family."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..numerics.control import PyTree
from ..numerics.transforms import Values


@dataclass(frozen=True)
class ArrayStart:
    """The start of a parameter that is an array, or a pytree of them. Inside, such a value is one vector."""

    tree: jax.tree_util.PyTreeDef
    shapes: tuple[tuple[int, ...], ...]
    numbers: tuple[float, ...]

    @classmethod
    def of(cls, start: PyTree) -> "ArrayStart":
        leaves, tree = jax.tree.flatten(start)
        numbers = np.concatenate([np.asarray(leaf, float).ravel() for leaf in leaves])
        return cls(tree, tuple(map(np.shape, leaves)), tuple(numbers.tolist()))

    def ravel(self, value: PyTree, name: str) -> Values:
        """The vector of a value like the start. A leading batch axis on every leaf is kept."""
        if len(self.shapes) == 1 and isinstance(value, list | tuple) and self.tree.num_nodes == 1:
            value = np.asarray(value)
        leaves, tree = jax.tree.flatten(value)
        shapes = tuple(map(np.shape, leaves))
        batch = shapes[0][: len(shapes[0]) - len(self.shapes[0])] if tree == self.tree else ()
        if tree != self.tree or len(batch) > 1 or shapes != tuple(batch + shape for shape in self.shapes):
            wanted = jax.tree.unflatten(self.tree, self.shapes)
            raise ValueError(
                f"The link parameter {name} must have the shapes of its start, {wanted}, "
                f"not {jax.tree.unflatten(tree, shapes)}."
            )
        xp = jnp if is_traced(leaves) else np
        return xp.concatenate([xp.asarray(leaf, float).reshape(*batch, -1) for leaf in leaves], -1)

    def unravel(self, vector: Values) -> PyTree:
        """The inverse of `ravel`."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        leaves = [
            vector[..., end - math.prod(shape) : end].reshape((*vector.shape[:-1], *shape))
            for shape, end in zip(self.shapes, ends, strict=True)
        ]
        return jax.tree.unflatten(self.tree, leaves)


class Parameter(NamedTuple):
    """A parameter of a link or a family. It is estimated within its bounds, unless the link fixes it.

    Args:
        name: the keyword by which the function receives it.
        start: where the search begins. A link's may also be an array or a pytree of arrays.
        lower: the least value, of every entry.
        upper: the greatest value.
    """

    name: str
    start: PyTree
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def is_array(self) -> bool:
        """Whether its value is an array or a pytree, and not one number."""
        return isinstance(self.start, ArrayStart)

    @property
    def entries(self) -> tuple["Parameter", ...]:
        """A parameter for each of its numbers, with names such as `w[0, 1]`."""
        return _entries(self) if self.is_array else (self,)


ParametersLike = Mapping[str, PyTree] | Sequence[Parameter] | Parameter


@cache
def _entries(parameter: Parameter) -> tuple[Parameter, ...]:
    found = []
    for path, leaf in jax.tree.leaves_with_path(parameter.start.unravel(np.array(parameter.start.numbers))):
        for index, start in np.ndenumerate(leaf):
            place = jax.tree_util.keystr(path) + (str(list(index)) if index else "")
            found.append(parameter._replace(name=parameter.name + place, start=float(start)))
    return tuple(found)


def is_traced(values: Iterable[object]) -> bool:
    """Whether any value belongs to a JAX transformation, and so cannot become a NumPy array."""
    return any(isinstance(value, jax.core.Tracer) for value in values)


def as_parameters(given: ParametersLike, owner: str = "link") -> tuple[Parameter, ...]:
    """From Parameters, or from a dict of each name's start or (start, lower, upper)."""
    rows: list[object]
    if isinstance(given, Mapping):
        rows = [(name, *value) if _has_bounds(value) else (name, value) for name, value in given.items()]
    elif isinstance(given, tuple | list) and not isinstance(given, Parameter):
        rows = list(given)
    else:
        rows = [given]
    parameters = tuple(_checked(row, owner) for row in rows)
    names = [parameter.name for parameter in parameters]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"parameters names {repeated[0]!r} twice.")
    return parameters


def _has_bounds(value: object) -> bool:
    """A list of arrays, such as a network's layers, is a start and not a start with its bounds."""
    if not isinstance(value, tuple | list):
        return False
    return all(part is None or np.isscalar(part) for part in value[1:] or value)


def _checked(row: object, owner: str) -> Parameter:
    if not (isinstance(row, tuple) and 2 <= len(row) <= 4 and str(row[0]).isidentifier()):
        raise ValueError(
            'parameters must give each argument a start, as in {"m": 2.0}, or a start and its lower and '
            f'upper bounds, as in {{"m": (2.0, 1.0, None)}}; got {row!r}.'
        )
    name, start, lower, upper = Parameter(*row)
    lower = -math.inf if lower is None else lower
    upper = math.inf if upper is None else upper
    read = _read_start(start)
    numbers = np.asarray(read.numbers if isinstance(read, ArrayStart) else read)
    ordered = isinstance(lower, Real) and isinstance(upper, Real) and lower < upper
    if not (
        ordered and numbers.size and (np.isfinite(numbers) & (lower <= numbers) & (numbers <= upper)).all()
    ):
        raise ValueError(
            f"The {owner} parameter {name} needs a finite start between a lower and a higher bound; "
            f"got start {start!r}, lower {lower!r} and upper {upper!r}."
        )
    return Parameter(name, read, float(lower), float(upper))


def _read_start(start: PyTree) -> float | ArrayStart:
    """NaN unless it holds only real numbers."""
    if isinstance(start, ArrayStart):
        return start
    leaves = jax.tree.leaves(start)
    if not leaves or any(np.asarray(leaf).dtype.kind not in "biuf" for leaf in leaves):
        return math.nan
    return float(start) if leaves[0] is start and np.ndim(start) == 0 else ArrayStart.of(start)
