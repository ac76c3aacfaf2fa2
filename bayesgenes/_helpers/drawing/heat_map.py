"""The values of a few genes in every sample, grouped by class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.drawing import GREY, axes, literals

# Colours stop here, so that one wild value does not wash out the rest.
MOST_DEVIATIONS = 2.5


def draw_heat_map(
    values: Floats, y: Indices, classes: Iterable[Any], genes: Iterable[Any], ax: Axes | None
) -> Axes:
    """Draw (samples, genes) values as standard deviations from each gene's mean. NaN is grey."""
    ax = axes(ax, (8.0, 1.2 + 0.22 * values.shape[1]))
    cells = np.ma.masked_invalid(values[np.argsort(y, kind="stable")].T)
    cells = cells - cells.mean(axis=1, keepdims=True)
    spread = cells.std(axis=1, keepdims=True)
    image = ax.imshow(
        cells / np.ma.where(spread > 0, spread, 1),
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
    ax.set_xticks(ends - counts / 2, literals(classes), rotation=90 if len(counts) > 6 else 0)
    ax.set_yticks(np.arange(len(cells)), literals(genes))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label="SD from the gene's mean", fraction=0.03, pad=0.02)
    return ax
