"""Plots of held-out predictions of a continuous outcome, and of survival."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes.plots import GREY, axes, colour


def draw_predictions(predicted: Floats, outcome: Floats, r2: float, ax: Axes | None) -> Axes:
    ax = axes(ax, (4.4, 4.4))
    ends = outcome.min(), outcome.max()
    ax.plot(ends, ends, color=GREY, linestyle=":")
    ax.plot(predicted, outcome, "o", color=colour(0), ms=4, alpha=0.7, label=f"R² {r2:.2f}")
    ax.set(xlabel="held-out prediction", ylabel="outcome, as given")
    ax.legend(frameon=False, loc="lower right", handlelength=0, markerscale=0)
    return ax


def draw_survival(
    curves: Mapping[str, tuple[Floats, Floats, Mask]], concordance: float, ax: Axes | None
) -> Axes:
    """Draw each group's sorted times, its chances of outlasting them, and which are censored."""
    ax = axes(ax)
    for index, (name, (time, chance, censored)) in enumerate(curves.items()):
        steps = np.append(0, time), np.append(1, chance)
        ax.step(*steps, where="post", color=colour(index), label=name)
        ax.plot(time[censored], chance[censored], "|", color=colour(index), ms=5)
    ax.set(ylabel="share without the event", xlim=(0, None), ylim=(0, 1.02))
    ax.set_xlabel("time, in the unit of the sample sheet")
    ax.legend(frameon=False, title=f"C {concordance:.2f}", fontsize="small")
    return ax
