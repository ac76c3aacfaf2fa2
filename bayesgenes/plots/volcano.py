"""Every gene's evidence against its effect."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes.plots import GREY, axes, colour, name_points

GENES_TRIED = 8


def draw_volcano(
    genes: pd.Index, effect: Floats, evidence: Floats, holds: Mask, ax: Axes | None
) -> Axes:
    """Draw genes (given best first), and name the best of those that hold up."""
    ax, drawn = axes(ax), np.isfinite(effect) & np.isfinite(evidence)
    ax.axvline(0, color=GREY, linestyle=":", linewidth=1)
    size = 2.5 if len(genes) > 1000 else 4
    for chosen, label, style in (
        (drawn & ~holds, "does not hold up", {"color": GREY, "ms": size, "alpha": 0.5}),
        (drawn & holds, "holds up", {"color": colour(0), "ms": size + 1.5}),
    ):
        if chosen.any():
            ax.plot(effect[chosen], evidence[chosen], "o", mew=0, label=label, **style)
    name_points(ax, genes, effect, evidence, np.flatnonzero(drawn & holds)[:GENES_TRIED])
    ax.legend(edgecolor="0.85", fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax
