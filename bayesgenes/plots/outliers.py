"""Plots of outliers, and of what contamination does to estimators."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.plots import GREY, axes, colour, literal, literals

MOST_NAMED = 5


def draw_samples(
    samples: Sequence[Any],
    shares: Floats,
    bad: Mask,
    codes: Indices,
    names: Sequence[Any],
    kind: str,
    ax: Axes | None,
) -> Axes:
    """Draw a stem for each sample (given worst first), in a block for each class or batch."""
    ax = axes(ax)
    gap = max(len(shares) // 30, 1)
    place = np.argsort(np.argsort(codes, kind="stable")) + gap * codes
    shares = np.nan_to_num(shares)
    ax.vlines(place, 0, shares, colors=[colour(int(b)) for b in bad], linewidth=1.5)
    if bad.any():
        ax.plot(place[bad], shares[bad], "o", color=colour(1), label="bad sample")
    ax.axhline(np.median(shares), color=GREY, linestyle=":", label="median")
    _name(ax, samples, place, shares, np.flatnonzero(bad))
    ax.set_xticks(np.bincount(codes, place) / np.bincount(codes), literals(names))
    ax.set(xlabel=f"samples by {kind}, worst first", ylabel="share of values that are outliers")
    ax.set_ylim(0, max(1.08 * shares.max(), 0.01))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    return ax


def draw_gene(
    gene: Any,
    values: Floats,
    dropped: Mask,
    y: Indices,
    classes: np.ndarray,
    samples: Sequence[Any],
    ax: Axes | None,
) -> Axes:
    ax = axes(ax, (max(4.4, 1.1 * len(classes)), 4.0))
    # Steps of the golden ratio spread neighbouring values evenly, with no random numbers.
    place = y + 0.5 * ((np.argsort(np.lexsort((values, y))) * 0.618034) % 1 - 0.5)
    kept = ~dropped & ~np.isnan(values)
    for c in np.unique(y[kept]):
        own = kept & (y == c)
        ax.plot(place[own], values[own], "o", color=colour(0), markersize=4, alpha=0.7)
        ax.hlines(values[own].mean(), c - 0.33, c + 0.33, colors="black")
    if dropped.any():
        ax.plot(place[dropped], values[dropped], "x", color=colour(1), mew=2, label="dropped")
        rows = np.flatnonzero(dropped)
        furthest = np.argsort(-np.abs(values[rows] - np.nanmedian(values)))
        _name(ax, samples, place, values, rows[furthest])
        ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    ax.set_xticks(range(len(classes)), literals(classes))
    ax.set(ylabel="value (line: mean of those kept)", xlim=(-0.6, len(classes) - 0.4))
    ax.set_title(literal(gene), loc="left")
    return ax


def draw_contamination(
    names: Sequence[Any],
    rates: Floats,
    means: Floats,
    errors: Floats,
    label: str,
    is_share: bool,
    ax: Axes | None,
) -> Axes:
    """Draw a curve for each name. ``means`` and ``errors`` are (names, rates)."""
    ax = axes(ax)
    for index, (name, mean, error) in enumerate(zip(names, means, errors, strict=True)):
        ax.plot(rates, mean, "o-", color=colour(index), markersize=3, label=literal(name))
        ax.fill_between(rates, mean - error, mean + error, color=colour(index), alpha=0.15, lw=0)
    ax.set(xlabel="cells with a gross error", ylabel=label)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    if is_share:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, fontsize="small")
    return ax


def draw_panels(draw: Callable[[Axes, str], Axes], panels: Sequence[str]) -> Figure:
    """Call ``draw`` for each panel of a grid, and put their common legend in the last place."""
    import matplotlib.pyplot as plt

    columns = len(panels) // 2 + 1
    figure, grid = plt.subplots(2, columns, figsize=(3.3 * columns, 6), layout="constrained")
    for ax, panel in zip(grid.flat, panels, strict=False):
        draw(ax, panel).legend().remove()
    for ax in grid.flat[len(panels) :]:
        ax.set_axis_off()
    grid.flat[-1].legend(*grid.flat[0].get_legend_handles_labels(), frameon=False, loc="center")
    return figure


def _name(ax: Axes, samples: Sequence[Any], x: Floats, y: Floats, rows: Indices) -> None:
    """Name the first few points, but none whose name would be written over another."""
    style: dict[str, Any] = {"textcoords": "offset points", "fontsize": "small", "va": "center"}
    named: list[int] = []
    width, height = 0.25 * np.ptp(ax.get_xlim()), 0.04 * np.ptp(ax.get_ylim())
    for row in rows:
        near = (np.abs(x[named] - x[row]) < width) & (np.abs(y[named] - y[row]) < height)
        if len(named) < MOST_NAMED and not near.any():
            named.append(row)
            ax.annotate(literal(samples[row]), (x[row], y[row]), (6, 0), **style)
