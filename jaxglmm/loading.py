"""Reading a saved result of any kind."""

from os import PathLike

from .families import Family
from .io.storage import families, files, links, migrations
from .io.storage.kinds import Entry, Value, texts
from .links import LinkLike, resolve
from .model.inputs import check_likelihood
from .results.fit import Fit
from .selection.lasso.result import LassoFit
from .selection.stepwise.result import Selections, StepwiseFit

_CLASSES = {cls._schema.kind: cls for cls in (Fit, StepwiseFit, Selections, LassoFit)}


def load(
    path: str | PathLike[str], link: LinkLike | None = None, family: str | Family | None = None
) -> Value:
    """Read the result that `save` wrote. This never runs code, so a user's functions are not in the file.

    Args:
        path: the file's name.
        link: the custom link that it was fitted with, unless that is the default of `family`.
        family: the `Family` that it was fitted with, if that was a user's own.

    Returns:
        A `Fit`, a stepwise fit, `Selections` or a `LassoFit`, whichever was saved.
    """
    try:
        return from_json(files.read(path), link, family)
    except ValueError as error:
        raise ValueError(f"Cannot load {path}: {error}") from None


def from_json(stored: Entry, link: LinkLike | None = None, family: str | Family | None = None) -> Value:
    """The result that a file's content describes."""
    stored = migrations.upgraded(stored)
    cls = _CLASSES[texts(among=_CLASSES).read(stored["kind"])]
    found = cls._schema.fields.read(stored)
    described = found.model.likelihood
    family = families.restored(described.family, family)
    if link is None and described.link.probes and described.link.name == family.link.name:
        link = None if family.known_by_class else family.link
    link = links.restored(described.link, None if link is None else resolve(link))
    found.model.likelihood = check_likelihood(family, link)
    return cls._schema.build(cls, found)
