"""This package's own programs, kept on disk ready to run.

JAX's cache finds code by its lowered form, so a hit still pays for tracing, half of a short process. A
program made only of this package's functions is known by their names and the package's source instead.
"""

import hashlib
import os
import pickle
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from uuid import uuid4

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import serialize_executable
from jax.stages import Compiled
from jaxlib import xla_client

from ..atomic import write_atomically
from ..version import IMPORTED_AT
from . import devices
from .cache import own_folder
from .programs import Program

_PACKAGE = Path(__file__).parents[1]
_warned: set[str] = set()


class _Foreign(Exception):
    """Code that may have changed since its name was last seen."""


def load_or_compile(program: Program, build: Callable[[str], Compiled]) -> Compiled:
    """What `build(name)` compiles for this program, from the cache if an earlier process left it there.

    A fit does not need the cache, so nothing that goes wrong with it is an error. A missing, damaged or
    unwritable file is to be expected. Anything else means that JAX has changed, and brings a warning.
    """
    path = None
    with _failure_warns_once("named"):
        path = _path(program)
    if path is None:
        return build("kernel")
    # zlib's checksum finds any damage to the file, which is then written anew.
    with _failure_warns_once("loaded"), suppress(OSError, zlib.error):
        return _load(path.read_bytes(), program.device)
    # Code out of JAX's cache cannot be saved again, so it gets a name that JAX has never seen.
    name = f"kernel_{uuid4().hex}"
    compiled = build(name)
    with _failure_warns_once("saved"), suppress(OSError):
        for copy in path.parent.glob(f"jit_{name}-*"):
            copy.unlink()
        write_atomically(path, zlib.compress(pickle.dumps(serialize_executable.serialize(compiled)), 1))
    return compiled


@contextmanager
def _failure_warns_once(step: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if step not in _warned:
            _warned.add(step)
            problem = f"Compiled code cannot be {step} under JAX {jax.__version__}"
            warnings.warn(f"{problem}, so each process starts more slowly: {error!r}", stacklevel=3)


def _load(content: bytes, device: jax.Device) -> Compiled:
    code, *trees = pickle.loads(zlib.decompress(content))
    if b"lapack_" in code:  # JAX 0.10 links LAPACK when it first lowers a call to it, and crashes without
        jax.jit(jnp.linalg.cholesky).lower(np.eye(1))
    return serialize_executable.deserialize_and_load(code, *trees, device.client, [device])  # type: ignore[call-arg]


def _path(program: Program) -> Path | None:
    """The file for a program, named by all that its code depends on, or None if it is not to be kept."""
    folder = own_folder()
    if folder is None or devices.is_accelerator(program.device):
        return None
    processor = xla_client.get_topology_for_devices([program.device]).fingerprint()
    settings = [item for item in jax.config.values.items() if item[0] != "jax_default_device"]
    versions = sys.version, jax.__version__, jax.lib.__version__
    try:
        facts = _source(), _described(program), processor, sorted(settings), os.getenv("XLA_FLAGS"), versions
    except _Foreign:
        return None
    return folder / f"ready-{hashlib.sha256(repr(facts).encode()).hexdigest()}-cache"


@cache
def _source() -> str:
    """A digest of the package's files, unless one was edited since the import and so is not what runs."""
    files = sorted(_PACKAGE.rglob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    if not files or max(file.stat().st_mtime for file in files) > IMPORTED_AT:
        raise _Foreign
    return digest


def _described(thing: object) -> object:
    """A description whose `repr` is the same in every process."""
    if isinstance(thing, str | int | float | None | np.dtype | np.generic | jax.Device):
        return repr(thing)
    if isinstance(thing, jax.tree_util.PyTreeDef):
        return _described([thing.node_data(), thing.children()])
    if isinstance(thing, tuple | list):
        return _described(type(thing)), [*map(_described, thing)]
    if getattr(type(thing), "known_by_class", False):
        return _described(type(thing))
    if is_dataclass(thing) and not isinstance(thing, type):
        return _described(type(thing)), [_described(getattr(thing, part.name)) for part in fields(thing)]
    module = str(getattr(thing, "__module__", ""))
    name = str(getattr(thing, "__qualname__", ""))
    trusted = module.partition(".")[0] in (_PACKAGE.name, "builtins", "_operator")
    if thing is type(None) or (trusted and _named(module, name) is thing):
        return module, name
    raise _Foreign


def _named(module: str, name: str) -> object:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found
