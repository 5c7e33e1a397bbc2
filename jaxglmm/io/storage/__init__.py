"""Results as JSON files, in the format that docs/storage.md describes. Loading one never runs code."""

from os import PathLike
from typing import Any

from ...links import LinkLike


class Saveable:
    def save(self, path: str | PathLike[str], rows: bool = False, overwrite: bool | None = None) -> None:
        """Write a JSON file for `jaxglmm.load`, with the training rows only if `rows`.

        By default it replaces an earlier model but no other file. `overwrite=True` replaces any file, and
        False none.
        """
        from ... import loading as results
        from . import files

        if not isinstance(rows, bool) or not isinstance(overwrite, bool | None):
            raise ValueError(f"rows and overwrite must be True or False, not {rows!r} and {overwrite!r}.")
        target = files.writable(path, overwrite)
        files.write(target, results.to_json(self, rows))


def load(path: str | PathLike[str], link: LinkLike | None = None) -> Any:
    """The result that `save` wrote. A custom link is not in the file, so pass it again as `link`."""
    from ... import loading as results
    from . import files

    try:
        return results.from_json(files.read(path), link)
    except ValueError as error:
        raise ValueError(f"Cannot load {path}: {error}") from None
