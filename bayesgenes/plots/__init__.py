"""Drawing: arrays in, Matplotlib axes out. Results import these modules inside ``.plot()``."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesgenes._helpers.arrays import Floats, Indices

# Okabe and Ito's colours, which readers with colour-blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
GREY = "#8A8A8A"
LONGEST_NAME, MOST_NAMED = 28, 5
# The width of a broad character at the usual size, and the height of a line, in inches.
CHARACTER, LINE = 0.085, 0.16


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


def literals(texts: Iterable[Any], most: int = LONGEST_NAME) -> list[str]:
    """Return names for a figure. Long ones lose their middle, but stay different from each other.

    >>> literals(["ABL1", "tumour protein p53, transcript variant 2"], 20)
    ['ABL1', 'tumour prot…ariant 2']
    """
    names = [" ".join(str(text).split()) for text in texts]
    short = [_cut(name, most) for name in names]
    for shared in [label for label, copies in Counter(short).items() if copies > 1]:
        rows = [row for row, label in enumerate(short) if label == shared]
        words = zip(*(re.findall(r"[^\W_]+|.", names[row]) for row in rows), strict=False)
        start = sum(len(same[0]) for same in takewhile(lambda each: len(set(each)) == 1, words))
        for row in rows if start and len({names[row] for row in rows}) > 1 else ():
            rest = names[row][start:]
            short[row] = f"…{rest[: most - 2]}" + "…" * (len(rest) > most - 2)
        if len({short[row] for row in rows}) < len({names[row] for row in rows}):
            for number, row in enumerate(rows, 1):
                short[row] = f"{_cut(names[row], most - 4)} [{number}]"
    return [literal(name) for name in short]


def _cut(name: str, most: int) -> str:
    tail = 2 * most // 5
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"


def spread(y: Indices, values: Floats) -> Floats:
    """Return places about each class's number. Steps of the golden ratio part near values."""
    return y + 0.5 * ((np.argsort(np.lexsort((values, y))) * 0.618034) % 1 - 0.5)


def name_blocks(ax: Axes, places: Floats, names: Iterable[Any]) -> None:
    """Write names along the x axis: wrapped, slanted or thinned, if they would touch."""
    labels, inches = literals(names, 20), _inches(ax, places, places)[0]
    wrapped = [textwrap.fill(label, 11, break_long_words=False) for label in labels]
    for level in (labels, wrapped):
        halves = CHARACTER * np.array([max(map(len, x.split("\n"))) + 1 for x in level]) / 2
        if (np.diff(inches) > halves[1:] + halves[:-1]).all():
            ax.set_xticks(places, level)
            return
    shown = [0]
    for index, inch in enumerate(inches):
        shown += [index] * bool(inch - inches[shown[-1]] > 0.9 * LINE)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if np.diff(inches).min() < 1.3 * LINE:
        slant = {"rotation": 90}
    ax.set_xticks(places[shown], [labels[index] for index in shown], **slant)


def name_points(ax: Axes, names: Any, x: Floats, y: Floats, rows: Indices, gap: float = 5) -> None:
    """Name the first few of some points, on their inner side, but none over another's name."""
    style: dict[str, Any] = {"textcoords": "offset points", "fontsize": "small", "va": "center"}
    across, up = _inches(ax, x[rows], y[rows])
    width, taken = _inches(ax, np.array(ax.get_xlim()), np.zeros(2))[0][1], np.empty((0, 3))
    labels = literals((names[row] for row in rows), int(np.clip(6 * width, 10, LONGEST_NAME)))
    for row, label, left, level in zip(rows, labels, across, up, strict=True):
        length = CHARACTER * (len(label) + 1)
        fits = left + length < width or left < width / 2
        left -= length * (not fits)
        over = (taken[:, 0] < left + length) & (left < taken[:, 1])
        if len(taken) < MOST_NAMED and not (over & (np.abs(taken[:, 2] - level) < LINE)).any():
            taken = np.vstack([taken, [left, left + length, level]])
            side, offset = ("left", gap) if fits else ("right", -gap)
            ax.annotate(label, (x[row], y[row]), (offset, 0), ha=side, **style)


def _inches(ax: Axes, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return distances from the corner of linear axes, which the layout may yet shrink a little."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    width, height = 0.9 * np.array(ax.bbox.size) / ax.figure.dpi
    return width * (x - left) / (right - left), height * (y - bottom) / (top - bottom)
