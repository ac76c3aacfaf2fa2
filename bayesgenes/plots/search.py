"""The path of a search, and the posterior of a set's size."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.plots import GREY, axes, colour, literal

# Sizes less likely than this share of the likeliest would be invisible.
VISIBLE_SHARE = 1e-3


def draw_trace(
    scores: Floats, runs: Floats, chosen: float | None, score_name: str, ax: Axes | None
) -> Axes:
    """Draw the score against the step, with one line for each run."""
    ax = axes(ax)
    for index, run in enumerate(distinct := np.unique(runs)):
        steps = np.flatnonzero(runs == run)
        label = f"run {index + 1}" if 1 < len(distinct) <= 8 else None
        marker = "o" if len(scores) <= 60 else None
        ax.plot(steps, scores[steps], color=colour(index), lw=1, marker=marker, ms=4, label=label)
    if chosen is not None:
        ax.axhline(chosen, color=GREY, ls="--", lw=1, label="chosen set")
        ax.legend(frameon=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="step", ylabel=f"score: {literal(score_name)}")
    return ax


def draw_sizes(sizes: Indices, probability: Floats, ax: Axes | None) -> Axes:
    """Draw the posterior probability of each size that has any to speak of."""
    ax = axes(ax)
    visible = np.flatnonzero(probability >= VISIBLE_SHARE * probability.max())
    shown = slice(max(visible[0] - 1, 0), visible[-1] + 2)
    sizes, probability = sizes[shown], probability[shown]
    if len(sizes) <= 100:
        ax.bar(sizes, probability, color=colour(0))
    else:
        ax.fill_between(sizes, probability, step="mid", color=colour(0), lw=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="number of genes, k", ylabel="posterior probability", ylim=(0, None))
    return ax
