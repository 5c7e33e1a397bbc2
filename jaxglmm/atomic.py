"""The one way that this package writes a file."""

import errno
import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path

_MOST_LINKS = 40  # that Linux follows in one path


def write_atomically(path: str | os.PathLike[str], content: bytes, overwrite: bool = True) -> None:
    """Write a file so that a reader, or a crash, finds either the old one or the whole new one.

    Args:
        path: The file, in a folder that exists. A symbolic link is followed, and a file that is replaced
            keeps its permissions. A pipe, a device or /dev/stdout cannot be replaced, and is written to.
        content: All that the file is to hold.
        overwrite: Whether `path` may exist already.

    Raises:
        OSError: Naming `path`, which is left as it was.
    """
    path = Path(path)
    try:
        if not overwrite and os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        if (descriptor := _descriptor_behind(path)) is not None:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(content)
        elif path.exists() and not path.is_file():
            path.write_bytes(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        if error.errno is None:
            raise
        # The draft's name would mean nothing to the caller.
        raise OSError(error.errno, error.strerror, str(path)) from None


def is_stream(path: Path) -> bool:
    """Whether `path` is written to in place, as a pipe or /dev/stdout is, and so holds nothing to lose."""
    return _descriptor_behind(path) is not None or path.is_fifo() or path.is_char_device()


def _descriptor_behind(path: Path) -> int | None:
    """The 1 of /dev/stdout. Replacing the file that a shell has opened there would cut off later output."""
    descriptors = os.path.realpath("/dev/fd")
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == descriptors:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _replace(target: Path, content: bytes) -> None:
    try:
        old = target.stat()
    except FileNotFoundError:
        old = None
    if old is not None and not os.access(target, os.W_OK):  # a rename would not ask
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    first_mode = 0o666 if old is None else 0o600  # a private file's draft is never open to others
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if old is not None:
            _copy_permissions(old, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(old: os.stat_result, draft: Path) -> None:
    """As far as this user and this file system allow."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(old.st_mode))
