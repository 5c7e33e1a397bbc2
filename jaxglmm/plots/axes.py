"""What every plot starts with. Matplotlib loads only once something is drawn."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Plot: TypeAlias = "Axes"
OptionalAxes: TypeAlias = "Axes | None"
Style: TypeAlias = dict[str, Any]  # matplotlib's keywords

MARKERS = "osD^vP<>"
GUIDE: Style = {"color": "0.6", "linewidth": 0.8, "zorder": 0}
_BESIDE: Style = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "fontsize": "small"}


def prepared(ax: OptionalAxes, **labels: object) -> Plot:
    """The given axes or new ones, with a `title`, `xlabel` and `ylabel`."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(**{name: plain(text) for name, text in labels.items()})
    return ax


def plain(label: object) -> str:
    """Users' text, kept from being read as mathematics."""
    return str(label).replace("$", r"\$")


def add_legend(ax: Plot, marks: Iterable[tuple[object, str]]) -> None:
    """A legend beside the axes, for the marks that have a label. One may start with an underscore."""
    labelled = [(mark, label) for mark, label in marks if label]
    if labelled:
        ax.legend(*zip(*labelled, strict=True), **_BESIDE)
