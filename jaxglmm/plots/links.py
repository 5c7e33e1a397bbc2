"""Plots of links."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..links import LinkLike, resolve
from .axes import OptionalAxes, Plot, plain, prepared


def curves(
    links: LinkLike | Iterable[LinkLike] | Mapping[str, LinkLike],
    ax: OptionalAxes = None,
    *,
    span: tuple[float, float] = (-6, 6),
) -> Plot:
    """Plot the mean against the linear predictor.

    Args:
        links: a link, a list of them, or a dict of them by label.
        ax: the axes to draw on. The default is a new figure's.
        span: the range of the linear predictor.

    Returns:
        The axes.
    """
    if isinstance(links, Mapping):
        named = [(label, resolve(link)) for label, link in links.items()]
    else:
        listed = links if isinstance(links, Iterable) and not isinstance(links, str) else [links]
        named = [(repr(link), link) for link in map(resolve, listed)]
    ax = prepared(ax, xlabel="Linear predictor", ylabel="Mean")
    eta = np.linspace(*span, 256)
    lines = [ax.plot(eta, link(eta[:, None]), color=f"C{k}")[0] for k, (_, link) in enumerate(named)]
    ax.grid(color="0.92")
    ax.legend(lines, [plain(label) for label, _ in named], frameon=False)
    return ax
