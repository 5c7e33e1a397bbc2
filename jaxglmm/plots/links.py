"""Plots of links."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..links import resolve
from .axes import plain, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def curves(links: Any, ax: "Axes | None" = None, *, span: tuple[float, float] = (-6, 6)) -> "Axes":
    """The mean against the linear predictor, for a link, a list of them or a dict by label."""
    if isinstance(links, Mapping):
        named = [(label, resolve(link)) for label, link in links.items()]
    else:
        several = isinstance(links, Iterable) and not isinstance(links, str)
        named = [(repr(link), link) for link in map(resolve, links if several else [links])]
    ax, eta = prepared(ax, xlabel="Linear predictor", ylabel="Mean"), np.linspace(*span, 256)
    lines = [ax.plot(eta, link(eta[:, None]), color=f"C{k}")[0] for k, (_, link) in enumerate(named)]
    ax.grid(color="0.92")
    ax.legend(lines, [plain(label) for label, _ in named], frameon=False)
    return ax
