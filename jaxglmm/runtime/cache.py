"""Keep compiled code between processes."""

import atexit
import os
import stat
import warnings
from contextlib import suppress
from os import PathLike
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

MAX_BYTES = 500 * 2**20
_made: set[str] = set()


def enable_cache(folder: str | PathLike[str] | None = None, max_bytes: int = MAX_BYTES) -> Path | None:
    """Keep compiled code between processes, by turning on JAX's persistent cache for this one.

    If JAX already has a cache, or was told to use none, nothing changes.

    Args:
        folder: The code goes in `compiled` under it. By default $JAXGLMM_CACHE_DIR, or ~/.cache/jaxglmm.
        max_bytes: Now and at exit, the code used longest ago is dropped to fit this size.

    Returns:
        Where the cache is, or None if it is off.
    """
    if not isinstance(max_bytes, int) or max_bytes <= 0:
        raise ValueError(f"max_bytes must be a positive whole number, not {max_bytes!r}.")
    settings = jax.config.values
    if not settings["jax_enable_compilation_cache"]:
        return None
    own = settings["jax_compilation_cache_dir"]
    if own is not None:
        return Path(own) if own else None
    try:
        place = _private(Path(folder or _default_folder()).expanduser() / "compiled")
    except (OSError, RuntimeError) as error:  # the latter where there is no home
        warnings.warn(f"Compiled code is not kept: {error}. Set JAXGLMM_CACHE_DIR.", stacklevel=2)
        return None
    jax.config.update("jax_compilation_cache_dir", str(place))
    _made.add(str(place))
    # JAX's own cap needs a locking library, whose mere presence slows every import of JAX by a fifth.
    _trim(place, max_bytes)
    atexit.register(_trim, place, max_bytes)
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # the small kernels add up
    compilation_cache.reset_cache()  # JAX looks for its cache once, at the first compilation
    return place


def own_folder() -> Path | None:
    """Where JAX's cache is, if `enable_cache` put it there."""
    settings = jax.config.values
    place = settings["jax_compilation_cache_dir"]
    return Path(place) if settings["jax_enable_compilation_cache"] and place in _made else None


def _default_folder() -> Path:
    if chosen := os.environ.get("JAXGLMM_CACHE_DIR"):
        return Path(chosen)
    caches = Path(os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME", ""))
    return (caches if caches.is_absolute() else Path.home() / ".cache") / "jaxglmm"


def _private(folder: Path) -> Path:
    """The cache holds machine code, so nobody else may write to it, or swap a folder above it."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    folder = folder.resolve()
    if os.name == "posix":
        status = folder.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(f"{folder} is open to other users")
        for parent in filter(_others_can_rename_in, folder.parents):
            raise PermissionError(f"{parent} is open to other users")
        folder.chmod(0o700)
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"{folder} is read-only")
    return folder


def _others_can_rename_in(folder: Path) -> bool:
    status = folder.stat()
    writers = stat.S_IWOTH if status.st_gid == os.getegid() else stat.S_IWOTH | stat.S_IWGRP
    shared = status.st_mode & writers and not status.st_mode & stat.S_ISVTX
    return bool(shared) or status.st_uid not in (0, os.geteuid())


def _trim(folder: Path, max_bytes: int) -> None:
    """Delete the code used longest ago until the rest fits in `max_bytes`."""
    with suppress(OSError):  # another process is trimming it
        drafts = folder.glob(".*.tmp")  # left by a process that was killed as it wrote
        entries = {path: path.stat() for path in (*folder.glob("*-cache"), *drafts)}
        for path in sorted(entries, key=lambda path: -max(entries[path].st_atime, entries[path].st_mtime)):
            max_bytes -= entries[path].st_size
            if max_bytes < 0 or not entries[path].st_size:  # JAX never replaces what a full disk left empty
                path.unlink(missing_ok=True)
