"""Results as JSON files, in the format that docs/storage.md describes. Loading one never runs code.

`kinds` and `schema` are the mechanism, `migrations` reads older versions, and the rest declares the fields.
"""

from .schema import Saveable

__all__ = ["Saveable"]
