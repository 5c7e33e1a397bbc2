"""What every plot starts with."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = "osD^vP<>"


def prepared(ax: "Axes | None", **labels: Any) -> "Axes":
    """The given axes or new ones, with a `title`, `xlabel` and `ylabel`."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(**{name: plain(text) for name, text in labels.items()})
    return ax


def plain(label: Any) -> str:
    """Users' text, kept from being read as mathematics."""
    return str(label).replace("$", r"\$")


def add_legend(ax: "Axes", marks: Sequence[Any]) -> None:
    if labelled := [(mark, label) for mark, label in marks if label]:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        ax.legend(*zip(*labelled, strict=True), frameon=False, fontsize="small", **place)  # type: ignore[call-overload]
