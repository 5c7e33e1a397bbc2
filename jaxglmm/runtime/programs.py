"""A kernel for one member, traced over a chunk of them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.stages import Lowered

from ..collector import collector_paused
from ..numerics.control import PyTree
from .devices import single_device

Kernel: TypeAlias = Callable[..., PyTree]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Derived:
    """An argument computed on the device as `function(*args)`, a member at a time."""

    function: Kernel = field(metadata={"static": True})
    args: tuple[PyTree, ...]


class ArrayType(NamedTuple):
    """One array among a kernel's arguments, as a single member sees it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    sent_as: np.dtype | None = None  # a batched array's type on its way to the device; None if it is shared

    @property
    def batched(self) -> bool:
        return self.sent_as is not None


class Program(NamedTuple):
    """All that compiled code depends on."""

    kernel: Kernel
    options: tuple[tuple[str, Hashable], ...]
    tree: jax.tree_util.PyTreeDef  # of the kernel's arguments
    leaves: tuple[ArrayType, ...]
    lanes: int  # the members that run side by side
    capacity: int  # the members that a chunk has room for
    device: jax.Device

    def lower(self, name: str) -> Lowered:
        """Trace a function of the count of members, the shared arrays and the batched ones."""
        typed = partial(jax.ShapeDtypeStruct, sharding=single_device(self.device))
        shared = [typed(leaf.shape, leaf.dtype) for leaf in self.leaves if not leaf.batched]
        chunk = [typed((self.capacity, *leaf.shape), leaf.sent_as) for leaf in self.leaves if leaf.batched]

        def function(count: Array, shared: list[Array], chunk: list[Array]) -> PyTree:
            return _over_chunk(self, count, shared, chunk)

        function.__name__ = name
        with collector_paused():
            return jax.jit(function).lower(typed((), np.int32), shared, chunk)


def _over_chunk(program: Program, count: Array, shared: list[Array], chunk: list[Array]) -> PyTree:
    """The kernel for a chunk's first `count` members: a loop over blocks of `lanes`, each vectorised."""

    def one(*member: Array) -> PyTree:
        own = iter(member)
        common = iter(shared)
        leaves = [next(own).astype(leaf.dtype) if leaf.batched else next(common) for leaf in program.leaves]
        args = jax.tree.unflatten(program.tree, leaves)
        args = jax.tree.map(_evaluated, args, is_leaf=lambda node: isinstance(node, Derived))
        return program.kernel(*args, **dict(program.options))

    @jax.jit
    def block(*members: Array) -> PyTree:
        if program.lanes > 1:
            return jax.vmap(one)(*members)
        return jax.tree.map(lambda part: jnp.asarray(part)[None], one(*(member[0] for member in members)))

    if program.lanes == program.capacity:
        return block(*chunk)

    def block_at(start: Array) -> PyTree:
        return block(*(lax.dynamic_slice_in_dim(part, start, program.lanes) for part in chunk))

    def store(index: Array, results: PyTree) -> PyTree:
        start = index * program.lanes
        write = partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        return jax.tree.map(write, results, block_at(start))

    shapes = jax.eval_shape(block_at, 0)
    empty = jax.tree.map(lambda part: jnp.zeros((program.capacity, *part.shape[1:]), part.dtype), shapes)
    return lax.fori_loop(0, -(-count // program.lanes), store, empty)


def _evaluated(node: Derived | Array) -> PyTree:
    return node.function(*node.args) if isinstance(node, Derived) else node
