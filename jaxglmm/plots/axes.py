"""What every plot starts with."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
