"""This package's own programs, kept on disk ready to run.

JAX's cache finds code by its lowered form, so a hit still pays for tracing, half of a short process. A
program made only of this package's functions is known by their names and the package's source instead.
"""

import hashlib
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import serialize_executable
from jaxlib import xla_client

from ..atomic import write_atomically
from ..version import IMPORTED_AT
from .cache import own_folder

_PACKAGE = Path(__file__).parents[1]


class _Foreign(Exception):
    """Code that may have changed since its name was last seen."""


def kept(program: Any, device: Any, build: Callable[[str], Any]) -> Any:
    """What `build(name)` compiles for this program, from the cache if an earlier process left it there."""
    path = _path(program, device)
    if path is None:
        return build("kernel")
    with suppress(Exception):  # whatever is wrong with the file, it is written anew
        return _load(path.read_bytes(), device)
    # Code out of JAX's cache cannot be saved again, so it gets a name that JAX has never seen.
    name = f"kernel_{uuid4().hex}"
    compiled = build(name)
    with suppress(Exception):  # a fit does not need its code to be kept
        for copy in path.parent.glob(f"jit_{name}-*"):
            copy.unlink()
        write_atomically(path, zlib.compress(pickle.dumps(serialize_executable.serialize(compiled)), 1))
    return compiled


def _load(content: bytes, device: Any) -> Any:
    code, *trees = pickle.loads(zlib.decompress(content))
    if b"lapack_" in code:  # JAX 0.10 links LAPACK when it first lowers a call to it, and crashes without
        jax.jit(jnp.linalg.cholesky).lower(np.eye(1))
    return serialize_executable.deserialize_and_load(code, *trees, device.client, [device])  # type: ignore[call-arg]


def _path(program: Any, device: Any) -> Path | None:
    if (folder := own_folder()) is None or device.platform != "cpu":
        return None
    processor = xla_client.get_topology_for_devices([device]).fingerprint()
    settings = [item for item in jax.config.values.items() if item[0] != "jax_default_device"]
    versions = sys.version, jax.__version__, jax.lib.__version__
    try:
        facts = _source(), _described(program), processor, sorted(settings), os.getenv("XLA_FLAGS"), versions
    except _Foreign:
        return None
    return folder / f"ready-{hashlib.sha256(repr(facts).encode()).hexdigest()}-cache"


@cache
def _source() -> str:
    """A file edited since the import may differ from the code that runs."""
    files = sorted(_PACKAGE.rglob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    if not files or max(file.stat().st_mtime for file in files) > IMPORTED_AT:
        raise _Foreign
    return digest


def _described(thing: Any) -> Any:
    """The same in every process."""
    if isinstance(thing, str | int | float | None | np.dtype | np.generic | jax.Device):
        return repr(thing)
    if isinstance(thing, jax.tree_util.PyTreeDef):
        return _described([thing.node_data(), thing.children()])
    if isinstance(thing, tuple | list):
        return _described(type(thing)), [*map(_described, thing)]
    if is_dataclass(thing) and not isinstance(thing, type):
        return _described(type(thing)), [_described(getattr(thing, part.name)) for part in fields(thing)]
    module, name = (str(getattr(thing, part, "")) for part in ("__module__", "__qualname__"))
    trusted = module.partition(".")[0] in (_PACKAGE.name, "builtins", "_operator")
    if thing is type(None) or (trusted and _named(module, name) is thing):
        return module, name
    raise _Foreign


def _named(module: str, name: str) -> Any:
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found
