"""Rosner's generalised extreme Studentised deviate (ESD) test, for every gene at once.

The test removes the point furthest from the mean, again and again, and then declares as outliers
all points up to the last one that passed its threshold. Looking ahead like this keeps equal errors
from hiding one another. Only a gene's tails can be removed, so each gene is sorted once, and every
fold and permutation walks inwards from the ends of that one order.

``_choose`` and ``_remove`` are one step of the test; the rest feeds them. Indices are cast to
``uintp`` in the inner loops, which spares Numba's check for negative ones.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy import uintp

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled, compiled_step
from bayesgenes._helpers.moments import Cells
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.outliers.order import SortedGenes
from bayesgenes.outliers.thresholds import thompson_threshold

# At most one point in this many is an outlier. More than that, tied at an end, is a floor.
ONE_IN = 5
# With three points the threshold is all but the largest value that T can take.
FEWEST_TESTED = 4

# A sum of squares that falls below this share of itself is added up afresh.
_RELIABLE_SHARE = 1e-5
# Genes are brought into cache this many at a time, if that makes at most _CACHED_CELLS.
_FETCHED, _CACHED_CELLS = 512, 2**18
_MOST_CELLS_AT_ONCE = 2**16

# Genes walk side by side, in lanes, so that a step is vectorised. Singly they take half as long
# again. A place is a position in a gene's order. Points that are not tested are passed over.
_LANES = 64
_NUMBERS = (
    *("n", "mean", "ss"),  # of the points not yet removed
    "fewest",  # n when the walk ends
    *("limit", "last_limit"),  # of the next step, and of the last
    "reliable",  # the least ss that can be trusted
    *("lowest", "highest"),  # the values at the ends
    *("tested", "next"),  # whether the furthest point is tested, and the value behind it
)
_PLACES = (
    *("first", "last"),  # of the ends before any step
    *("low", "high"),  # of the ends now
    *("low_kept", "high_kept"),  # of the ends just after the last rejection
    *("furthest", "behind"),  # of the end furthest from the mean, and of that end after the step
)
_WALKS = np.dtype(
    [(name, float, _LANES) for name in _NUMBERS] + [(name, np.intp, _LANES) for name in _PLACES]
)


def extreme_cells(
    ordered: SortedGenes,
    tested: Mask,
    moments: tuple[Floats, Floats, Floats],
    alpha: float,
    repeat: bool,
) -> Cells:
    """Test the rows marked in ``tested``, whose count, mean and sum of squares are given.

    Without ``repeat`` only each gene's most extreme point is tested.
    """
    n_genes, n_samples = ordered.rows.shape
    inputs = ordered.X, ordered.rows, tested.astype(float), ordered.observed, ordered.repeats
    limits = _limits(n_samples, alpha)
    most = n_samples // ONE_IN + 1
    width = _MOST_CELLS_AT_ONCE // most + 1

    def test(start: int) -> Cells:
        stop = min(start + width, n_genes)
        room = (stop - start) * most + 1
        found = np.empty(room, np.intp), np.empty(room, np.intp), np.empty(room)
        n = _test(*inputs, moments, limits, repeat, start, stop, np.zeros(1, _WALKS), *found)
        return Cells(*(column[:n].copy() for column in found))

    return Cells.join(side_by_side(test, range(0, n_genes, width)))


@lru_cache(maxsize=32)
def _limits(n_samples: int, alpha: float) -> Floats:
    """By n, the squared distance from the mean, over the sum of squares, that rejects."""
    n = np.maximum(np.arange(n_samples + 2), FEWEST_TESTED)
    return thompson_threshold(n, alpha) ** 2 / (n - 1)


@compiled_step
def _choose(w: Any) -> bool:
    """Choose each gene's furthest point, and return whether any gene can still reject."""
    walking = 0
    for i in range(_LANES):
        below, above = w.mean[i] - w.lowest[i], w.highest[i] - w.mean[i]
        d, upper = max(below, above), int(above >= below * (1 - 1e-6))  # rounding settles no tie
        # Removing j more points leaves a sum of squares of at least ss − j d² n/(n − j), and
        # distances of at most d n/(n − j). The threshold of T rises with n, so by these bounds
        # the last step is the easiest. If even that cannot reject, the walk is over.
        j = w.n[i] - w.fewest[i] - 1
        growth = w.n[i] / (w.n[i] - j)
        walks = (j >= 0) & ((d * growth) ** 2 >= w.last_limit[i] * (w.ss[i] - j * d * d * growth))
        w.furthest[i] = w.low[i] + upper * (w.high[i] - w.low[i])
        w.behind[i] = w.furthest[i] + walks * (1 - 2 * upper)
        walking += walks
    return walking > 0


@compiled_step
def _remove(w: Any) -> bool:
    """Test and remove the chosen points, and return whether any sum of squares is unreliable."""
    unreliable = 0
    for i in range(_LANES):
        n, mean, ss, inwards = w.n[i], w.mean[i], w.ss[i], w.behind[i] - w.furthest[i]
        lowest, highest, following = w.lowest[i], w.highest[i], w.next[i]
        removes = (inwards != 0) & (w.tested[i] > 0)
        d = (lowest if inwards > 0 else highest) - mean if removes else 0.0
        rejects = removes & (d * d >= w.limit[i] * ss)
        shift = d / max(n - 1, 1.0)
        w.n[i], w.mean[i], w.ss[i] = n - removes, mean - shift, ss - d * (d + shift)
        unreliable += w.ss[i] < w.reliable[i]

        w.low[i], w.high[i] = w.low[i] + max(inwards, 0), w.high[i] + min(inwards, 0)
        w.lowest[i] = following if inwards > 0 else lowest
        w.highest[i] = following if inwards < 0 else highest
        w.low_kept[i] += rejects * (w.low[i] - w.low_kept[i])
        w.high_kept[i] += rejects * (w.high[i] - w.high_kept[i])
    return unreliable > 0


@compiled
def _test(
    X: Floats,
    rows: Indices,
    tested: Floats,
    observed: Indices,
    repeats: Indices,
    moments: tuple[Floats, Floats, Floats],
    limits: Floats,
    repeat: bool,
    first_gene: int,
    stop_gene: int,
    walks: Any,
    found_rows: Indices,
    found_genes: Indices,
    found_values: Floats,
) -> int:
    """Test a range of genes, fill in the cells found, and return their number."""
    (count, mean, ss), w, n_found = moments, walks[0], np.intp(0)  # a plain 0 compiles slower
    for start in range(first_gene, stop_gene, _LANES):
        lanes = min(_LANES, stop_gene - start)
        if ((start - first_gene) % _FETCHED == 0) & (len(X) * _FETCHED <= _CACHED_CELLS):
            w.mean[0] = _fetch(X, start, min(start + _FETCHED, stop_gene))

        for i in range(lanes):  # start at the ends of each gene, inside any floor or ceiling
            g = uintp(start + i)
            n, w.mean[i], w.ss[i] = int(count[g]), mean[g], ss[g]
            low, high, most = 0, max(observed[g] - 1, 0), max(n // ONE_IN, 1)
            if (ss[g] > 0) & (repeats[g] >= most):
                low, high = _inside_ties(X, rows, tested, g, high, most)
                if high - low + 1 < observed[g]:
                    n, w.mean[i], w.ss[i] = _add_up(X, rows, tested, g, low, high)
            steps = max(n // ONE_IN * repeat, 1) * ((n >= FEWEST_TESTED) & (w.ss[i] > 0))
            w.n[i], w.fewest[i], w.reliable[i] = n, n - steps, _RELIABLE_SHARE * w.ss[i]
            w.last_limit[i] = limits[n - steps + 1]
            w.first[i] = w.low[i] = w.low_kept[i] = low
            w.last[i] = w.high[i] = w.high_kept[i] = high
            w.lowest[i], w.highest[i] = X[rows[g, uintp(low)], g], X[rows[g, uintp(high)], g]

        while _choose(w):
            for i in range(lanes):  # look up what the step needs
                g = uintp(start + i)
                w.tested[i] = tested[rows[g, uintp(w.furthest[i])]]
                w.next[i] = X[rows[g, uintp(w.behind[i])], g]
                w.limit[i] = limits[uintp(int(w.n[i]))]
            unreliable = _remove(w)
            for i in range(lanes * unreliable):
                if w.ss[i] < w.reliable[i]:
                    g = uintp(start + i)
                    _, w.mean[i], w.ss[i] = _add_up(X, rows, tested, g, w.low[i], w.high[i])
                    w.reliable[i] = _RELIABLE_SHARE * w.ss[i]
                    if w.ss[i] == 0:  # the rest is constant: a discrete gene, and the test is void
                        w.fewest[i], w.low_kept[i], w.high_kept[i] = w.n[i], w.first[i], w.last[i]

        for i in range(lanes):  # list the points outside those kept, lowest first
            g, first, last = uintp(start + i), w.first[i], w.last[i]
            low, high = w.low_kept[i], w.high_kept[i]
            for k in range(first, low + last - high):
                upper = int(k >= low)
                row = rows[g, uintp(k + upper * (high + 1 - low))]
                value, is_outlier = X[row, g], tested[row] > 0
                # Equal values stay or go together; or, if only one may go, it is the first.
                twin = low + upper * (high - low)
                while (first <= twin) & (twin <= last):
                    other = rows[g, uintp(twin)]
                    if X[other, g] != value:
                        break
                    if tested[other]:
                        row, is_outlier = min(row, other), is_outlier & (not repeat)
                    twin += 1 - 2 * upper
                found_rows[n_found], found_genes[n_found], found_values[n_found] = row, g, value
                n_found += is_outlier
    return int(n_found)


@compiled_step
def _inside_ties(
    X: Floats, rows: Indices, tested: Floats, g: uintp, last: int, most: int
) -> tuple[int, int]:
    """Move each end past its extreme value if over ``most`` tested points share that value."""
    low, high = 0, last
    for place, inwards in ((low, 1), (high, -1)):
        while not tested[rows[g, place]]:
            place += inwards
        extreme, tied = X[rows[g, place], g], 0.0
        while 0 <= place <= last and X[rows[g, uintp(place)], g] == extreme:
            tied, place = tied + tested[rows[g, uintp(place)]], place + inwards
        if tied > most:
            low, high = (place, high) if inwards > 0 else (low, place)
    return (low, high) if low <= high else (0, 0)


@compiled_step
def _add_up(
    X: Floats, rows: Indices, tested: Floats, g: uintp, low: int, high: int
) -> tuple[int, float, float]:
    """Return count, mean and sum of squares of the tested values from one place to another."""
    while low < high and not tested[rows[g, low]]:
        low += 1
    origin, n, total, squares = np.float64(X[rows[g, low], g]), 0.0, 0.0, 0.0
    for place in range(low, high + 1):
        row = rows[g, uintp(place)]
        distance = (X[row, g] - origin) * tested[row]
        n, total, squares = n + tested[row], total + distance, squares + distance * distance
    shift = total / max(n, 1)
    return int(n), origin + shift, squares - shift * total


@compiled_step
def _fetch(X: Floats, start: int, stop: int) -> int:
    """Read some genes in storage order, which brings them into cache faster than the walk would."""
    n, last = 0, len(X) - 1
    for a in range(0, len(X), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for g in range(uintp(start), uintp(stop), uintp(8)):
            n += X[a, g] + X[b, g] + X[c, g] + X[d, g] > 0
    return n
