"""Plots of outliers, and of what contamination does to estimators."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.plots import GREY, axes, colour, literal, literals, name_blocks, name_points, spread


def draw_samples(
    samples: Sequence[Any],
    shares: Floats,
    bad: Mask,
    codes: Indices,
    names: Sequence[Any],
    kind: str,
    least: float,
    ax: Axes | None,
) -> Axes:
    """Draw a stem for each sample (given worst first), in a block for each class or batch.

    ``least`` is the share that a sample needs before it can look bad.
    """
    ax = axes(ax)
    gap = max(len(shares) // 30, 1)
    place = np.argsort(np.argsort(codes, kind="stable")) + gap * codes
    shares = np.nan_to_num(shares)
    ax.vlines(place, 0, shares, colors=[colour(int(b)) for b in bad], linewidth=1.5)
    if bad.any():
        ax.plot(place[bad], shares[bad], "o", color=colour(1), label="looks bad")
    ax.axhline(np.median(shares), color=GREY, linestyle=":", label="median")
    ax.axhline(least, color=GREY, linestyle="--", linewidth=1, label="least that can look bad")
    ax.set(xlabel=f"samples by {kind}, worst first", ylabel="share of values that are outliers")
    ax.set_ylim(0, 1.08 * max(shares.max(), least))
    name_points(ax, samples, place, shares, np.flatnonzero(bad))
    name_blocks(ax, np.bincount(codes, place) / np.bincount(codes), names)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize="small")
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
    place, kept = spread(y, values), ~dropped & ~np.isnan(values)
    ax.set(ylabel="value (line: mean without outliers)", xlim=(-0.6, len(classes) - 0.4))
    for c in np.unique(y[kept]):
        own = kept & (y == c)
        ax.plot(place[own], values[own], "o", color=colour(0), markersize=4, alpha=0.7)
        ax.hlines(values[own].mean(), c - 0.33, c + 0.33, colors="black")
    if dropped.any():
        ax.plot(place[dropped], values[dropped], "x", color=colour(1), mew=2, label="outlier")
        rows = np.flatnonzero(dropped)
        furthest = np.argsort(-np.abs(values[rows] - np.nanmedian(values)))
        name_points(ax, samples, place, values, rows[furthest])
        ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    name_blocks(ax, np.arange(len(classes)), classes)
    ax.set_title(literals([gene])[0], loc="left", fontsize="medium")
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
