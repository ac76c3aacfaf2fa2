"""The values of a few genes in every sample, grouped by class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.plots import GREY, axes, literals, name_blocks

# So that a wild value does not wash out the rest, this share at each end is pulled in before a
# gene's mean and SD are taken, and colours stop at this many SD.
TAIL, MOST_DEVIATIONS = 0.05, 2.5


def draw_heat_map(
    values: Floats, y: Indices, classes: Iterable[Any], genes: Iterable[Any], ax: Axes | None
) -> Axes:
    """Draw (samples, genes) values as standard deviations from each gene's mean. NaN is grey."""
    ax = axes(ax, (8.0, 1.2 + 0.22 * values.shape[1]))
    table = pd.DataFrame(values[np.argsort(y, kind="stable")])
    low, high = (
        table.quantile(TAIL, interpolation="higher"),
        table.quantile(1 - TAIL, interpolation="lower"),
    )
    tame = table.clip(low, high, axis=1)
    spread = tame.std().where(low < high, table.std())
    cells = ((table - tame.mean()) / spread.where(spread > 0, 1)).to_numpy().T
    image = ax.imshow(
        cells,
        cmap=colormaps["RdBu_r"].with_extremes(bad=GREY),
        vmin=-MOST_DEVIATIONS,
        vmax=MOST_DEVIATIONS,
        aspect="auto",
        interpolation="nearest",
    )
    counts = np.bincount(y)
    ends = np.cumsum(counts) - 0.5
    for end in ends[:-1]:
        ax.axvline(end, color="black", linewidth=1.5)
    ax.set_yticks(np.arange(len(cells)), literals(genes))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label="SD from the gene's mean", fraction=0.03, pad=0.02)
    name_blocks(ax, ends - counts / 2, classes)
    return ax
