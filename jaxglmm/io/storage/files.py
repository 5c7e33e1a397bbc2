"""The file around a stored result: its format, version and checksum."""

import hashlib
import json
import os
import re
from pathlib import Path

from ...atomic import write_atomically
from ...version import __version__
from .kinds import Entry, Json, wholes

FORMAT = "jaxglmm model"
VERSION = 3
_MARK = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"format"\s*:\s*"jaxglmm model"')
_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
_HEAD = 256
_FOREIGN = "It is not a jaxglmm model file."


def _checked(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a file's name, not {type(path).__name__}.")
    return Path(path).expanduser()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD)


def writable(path: object, overwrite: bool | None) -> Path:
    """The file to write, behind any symbolic link."""
    target = _checked(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"Cannot save to {path}: there is no folder {target.parent}.")
    if not target.exists():
        return target
    if not target.is_file():
        raise ValueError(f"Cannot save to {path}: it is not a plain file.")
    if overwrite is False:
        raise ValueError(f"{path} exists already. Pass overwrite=True to replace it.")
    if overwrite is None and target.stat().st_size and not _MARK.match(_head(target)):
        raise ValueError(f"{path} exists and is not a jaxglmm model. Pass overwrite=True to replace it.")
    return target


def _lines(content: dict[str, Json]) -> list[str]:
    """Each entry in one canonical form, so that a change of layout keeps the checksum."""
    return [
        f"{json.dumps(name)}:{json.dumps(value, allow_nan=False, sort_keys=True, separators=(',', ':'))}"
        for name, value in content.items()
    ]


def _checksum(lines: list[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def write(target: Path, content: dict[str, Json]) -> None:
    lines = _lines({"format": FORMAT, "version": VERSION, "written_by": __version__} | content)
    lines += _lines({"checksum": _checksum(lines)})
    write_atomically(target, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read(path: object) -> Entry:
    source = _checked(path)
    if source.exists() and not source.is_file():
        raise ValueError("It is not a plain file.")
    head = _head(source)
    if not _OBJECT.match(head):  # before reading what may be gigabytes of data
        raise ValueError(_FOREIGN if head else "It is empty.")
    try:
        content = json.loads(source.read_bytes())
    except (ValueError, RecursionError):
        raise ValueError("It is truncated or damaged." if _MARK.match(head) else _FOREIGN) from None
    if content.get("format") != FORMAT:
        raise ValueError(_FOREIGN)
    version = wholes(least=1).read(Entry(content)["version"])
    if version > VERSION:
        raise ValueError(
            f"It has format version {version}, from a newer jaxglmm; this one reads up to version {VERSION}. "
            "Upgrade jaxglmm."
        )
    if not _is_intact(content):
        raise ValueError("It was damaged or changed after it was saved: its checksum does not match.")
    return Entry(content)


def _is_intact(content: dict[str, Json]) -> bool:
    signed = {name: value for name, value in content.items() if name != "checksum"}
    try:
        return content.get("checksum") == _checksum(_lines(signed))
    except (ValueError, RecursionError):  # NaN, say, which is not JSON and is never written
        return False
