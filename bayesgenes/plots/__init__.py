"""Drawing: arrays in, Matplotlib axes out. Results import these modules inside ``.plot()``."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with colour-blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
GREY = "#8A8A8A"


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return the caller's axes, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def literal(text: Any) -> str:
    """Keep users' text from being typeset as mathematics, or hidden from a legend by a "_"."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def literals(texts: Iterable[Any]) -> list[str]:
    return [literal(text) for text in texts]
