"""The best few of many values, with ties broken in an order that the caller supplies."""

from collections.abc import Callable

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled

# Values this close, relatively, differ by rounding alone and count as tied.
TIE = 1e-11


def best(values: Floats, k: int, tie_ranks: Callable[[], Indices]) -> Indices:
    """Return the positions of the k largest values, largest first, leaving out −inf and NaN.

    ``tie_ranks`` is called only if there is a tie, since sorting ids costs more than all the rest.
    """
    contenders = _contenders(values, k)
    contenders = contenders[np.argsort(-values[contenders])]
    run = _runs_of_ties(values, contenders)
    if len(run) and run[-1] < len(run) - 1:
        contenders = contenders[np.lexsort((tie_ranks()[contenders], run))]
    return contenders[:k]


@compiled
def _contenders(values: Floats, k: int) -> Indices:
    """Return a few more than the k largest, found from the maxima of 2k interleaved parts."""
    parts = max(2 * k, 64)
    maxima = np.full(parts, -np.inf)
    for start in range(0, len(values), parts):
        piece = values[start : start + parts]
        for i in range(len(piece)):
            maxima[i] = piece[i] if piece[i] > maxima[i] else maxima[i]
    # Any value that k maxima reach is low enough. Bisection finds one without a sort.
    low, high = np.inf, -np.inf
    for value in maxima:
        low, high = min(low, value), max(high, value)
    for _ in range(12 if high - low < np.inf else 0):
        middle, reached = (low + high) / 2, 0
        for value in maxima:
            reached += value >= middle
        low, high = (middle, high) if reached >= k else (low, middle)
    bar = max(low - 2 * TIE * abs(low), -1.7e308) if low < np.inf else low
    found, n = np.empty(len(values), np.intp), 0
    for i in range(len(values)):
        if values[i] >= bar:
            found[n] = i
            n += 1
    return found[:n]


@compiled
def _runs_of_ties(values: Floats, order: Indices) -> Indices:
    run = np.zeros(len(order), np.intp)
    for i in range(1, len(order)):
        above, below = values[order[i - 1]], values[order[i]]
        run[i] = run[i - 1] + (above - below > TIE * abs(below))
    return run
