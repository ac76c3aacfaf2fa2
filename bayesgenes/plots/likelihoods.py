"""Plots that set several likelihoods side by side."""

from collections.abc import Collection
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes.plots import GREY, axes, colour, literal, literals

Labels = Collection[Any]

_BEHIND = "Held-out log density, relative to the best (95% interval)"


def ranking(
    names: Labels,
    difference: Floats,
    lower: Floats,
    upper: Floats,
    ax: Axes | None,
    label: str = _BEHIND,
) -> Axes:
    ax = _rows(names, 1, ax)
    _intervals(ax, [""], difference[None], lower[None], upper[None])
    return _with_zero(ax, label)


def sensitivity(
    settings: Labels,
    names: Labels,
    difference: Floats,
    lower: Floats,
    upper: Floats,
    ax: Axes | None,
) -> Axes:
    """The arrays are (likelihoods, settings)."""
    ax = _rows(settings, len(names), ax)
    _intervals(ax, names, difference, lower, upper)
    return _with_zero(_with_legend(ax), _BEHIND)


def effects(
    genes: Labels,
    names: Labels,
    effect: Floats,
    lower: Floats,
    upper: Floats,
    title: str,
    ax: Axes | None,
) -> Axes:
    """The arrays are (likelihoods, genes)."""
    ax = _rows(genes, len(names), ax)
    _intervals(ax, names, effect, lower, upper)
    return _with_zero(_with_legend(ax), f"{title}, with its 95% interval")


def checks(
    genes: Labels,
    names: Labels,
    observed: Floats,
    lower: Floats,
    upper: Floats,
    statistic: str,
    log: bool,
    ax: Axes | None,
) -> Axes:
    """``observed`` is (genes,), and the intervals are (likelihoods, genes)."""
    ax, rows = _rows(genes, len(names), ax), np.arange(len(genes))
    _intervals(ax, names, None, lower, upper)
    ax.vlines(observed, rows - 0.42, rows + 0.42, color="black", label="observed")
    ax.set(xlabel=f"{statistic}: 95% predictive interval", xscale="log" if log else "linear")
    return _with_legend(ax)


def outliers(genes: Labels, x: Floats, probability: Floats, dropped: Mask, ax: Axes | None) -> Axes:
    """The arrays are (samples, genes)."""
    ax = _rows(genes, 3, ax)
    rows = np.arange(len(genes)) + np.linspace(-0.3, 0.3, len(x))[:, None]
    dots = ax.scatter(x, rows, c=probability, s=14, cmap="viridis_r", vmin=0, vmax=1)
    ax.scatter(x[dropped], rows[dropped], s=70, facecolors="none", edgecolors=colour(1))
    # Linear over the bulk and logarithmic beyond it, so that one typo does not squash the rest.
    ax.set_xscale("symlog", linthresh=5, linscale=2)
    ax.set_xlabel("Robust SDs from the gene's median (ringed: dropped by Thompson's test)")
    ax.figure.colorbar(dots, ax=ax, label="Probability of being an outlier")
    return ax


def _rows(labels: Labels, lines_per_row: int, ax: Axes | None) -> Axes:
    height = 1.4 + len(labels) * max(0.35, 0.11 * lines_per_row)
    ax = axes(ax, (7.0, min(height, 40.0)))
    ax.set_yticks(range(len(labels)), literals(labels))
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return ax


def _intervals(
    ax: Axes, names: Labels, middle: Floats | None, lower: Floats, upper: Floats
) -> None:
    for i, name in enumerate(names):
        rows = np.arange(lower.shape[1]) + 0.75 * ((i + 0.5) / len(names) - 0.5)
        ax.hlines(rows, lower[i], upper[i], color=colour(i), label=literal(name))
        if middle is not None:
            ax.plot(middle[i], rows, "o", color=colour(i), markersize=3.5)


def _with_legend(ax: Axes) -> Axes:
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _with_zero(ax: Axes, label: str) -> Axes:
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set_xlabel(literal(label))
    return ax
