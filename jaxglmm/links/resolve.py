"""From whatever a user passes as a link to one that is safe to key compiled code on."""

from collections.abc import Callable

from jax import Array

from .builtin import BUILTIN
from .link import Link
from .parametric import PARAMETRIC

LinkLike = str | Link | Callable[[Array], Array]


def resolve(link: LinkLike) -> Link:
    """Turn anything that `link=` accepts into a `Link`.

    Args:
        link: a name, an inverse link as a function of eta, or a `Link`.

    Returns:
        The link of that name, or the user's with its functions frozen as they compute now.
    """
    if isinstance(link, Link):
        return link.frozen()
    if isinstance(link, str):
        if link not in BUILTIN and link not in PARAMETRIC:
            known = ", ".join([*BUILTIN, *PARAMETRIC])
            raise ValueError(f"Unknown link {link!r}: choose from {known}, or pass a function.")
        return BUILTIN[link] if link in BUILTIN else PARAMETRIC[link]()
    if not callable(link):
        raise ValueError(f"link must be a name, a Link or a function of eta, not {type(link).__name__}.")
    makers = [make for make in PARAMETRIC.values() if make is link]
    return makers[0]() if makers else Link(link).frozen()
