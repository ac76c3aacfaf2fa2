"""Plots with one point for each sample: principal components, and sequencing depth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.plots import COLOURS, axes, colour, literals, name_blocks, name_points, spread

# Shapes differ as well as colours, so that a page printed in grey can still be read.
MARKERS = "os^DvPX"


def draw_components(
    scores: pd.DataFrame, shares: Floats, labels: pd.Categorical, bad: Mask, ax: Axes | None
) -> Axes:
    """Draw the samples' first two components by label, with a ring round each bad sample."""
    ax, (x, y) = axes(ax, (5.0, 4.6)), scores.to_numpy().T
    size = float(np.clip(60 / np.sqrt(len(x)), 2, 6))
    has_key = len(labels.categories) <= 2 * len(COLOURS)
    for index, name in enumerate(literals(labels.categories, 20)):
        own, shape = labels.codes == index, MARKERS[index % len(MARKERS)]
        style: dict[str, Any] = {"color": colour(index), "ms": size, "alpha": 0.8, "mew": 0}
        ax.plot(x[own], y[own], shape, label=name if has_key else None, **style)
    if bad.any():
        ax.plot(x[bad], y[bad], "o", ms=size + 5, mfc="none", mec="0.2", label="looks bad")
        name_points(ax, scores.index, x, y, np.flatnonzero(bad), size + 2)
    ax.set_xlabel(f"principal component 1 ({shares[0]:.0%} of variance)")
    ax.set_ylabel(f"principal component 2 ({shares[1]:.0%} of variance)")
    if names := ax.get_legend_handles_labels()[1]:
        ax.legend(
            edgecolor="0.85",
            fontsize="small",
            loc="lower left",
            bbox_to_anchor=(0, 1.02),
            ncols=min(5, 56 // (max(map(len, names)) + 5)),
            handletextpad=0,
            columnspacing=0.8,
            borderaxespad=0,
        )
    return ax


def draw_depths(
    depths: Floats, y: Indices, classes: Sequence[Any], common: float, ax: Axes | None
) -> Axes:
    """Draw library sizes by class, and the ``common`` size that they are thinned to, unless 0."""
    ax = axes(ax)
    ax.plot(spread(y, depths), depths, "o", color=colour(0), ms=4, alpha=0.7)
    if common:
        ax.axhline(common, color=colour(1), linestyle="--", label="thinned to this")
        ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    if np.nanmax(depths) > 30 * np.nanmin(depths) > 0:
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, 1.05 * np.nanmax(depths))
    ax.yaxis.set_major_formatter(EngFormatter())
    ax.set(ylabel="library size, in reads", xlim=(-0.6, len(classes) - 0.4))
    name_blocks(ax, np.arange(len(classes)), classes)
    return ax
