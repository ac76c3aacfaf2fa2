"""The distribution of how many of many independent events occur, and its derivatives.

The distribution is the product of the polynomials (1 − p) + p·z, multiplied in pairs up a tree.
Each product keeps only the band of counts that matter, which is about √count wide, so G events
cost about G log G. Nothing is subtracted, so small probabilities keep their relative precision.
"""

import numpy as np
from scipy.special import expit

from bayesgenes._helpers.arrays import Floats, Indices, compiled

NEGLIGIBLE = 1e-36
# Probabilities above this are exact to rounding, although the negligible ones were cut.
RELIABLE = 1e-20


class Counts:
    """The number of events that occur, given the log odds of each.

    Attributes
    ----------
    counts, probability : consecutive counts, and the probability of each
    """

    def __init__(self, log_odds: Floats) -> None:
        n = len(log_odds)
        self._terms = np.zeros(n * (n.bit_length() + 4))
        self._terms[0 : 2 * n : 2], self._terms[1 : 2 * n : 2] = expit(-log_odds), expit(log_odds)
        self._start, self._low = np.arange(0, 4 * n - 2, 2), np.zeros(2 * n - 1, np.intp)
        self._stop = self._start + 2
        _multiply(self._terms, self._start, self._stop, self._low, n)
        self.probability = self._terms[self._start[-1] : self._stop[-1]]
        self.counts = self._low[-1] + np.arange(len(self.probability))

    def occurs(self, weights: Floats) -> Floats:
        """Return Σ_k weights[k] · P(the event occurs and the count is k), for each event."""
        n, slopes = (len(self._low) + 1) // 2, np.zeros(self._stop[-1])
        slopes[self._start[-1] :] = weights
        _differentiate(self._terms, slopes, self._start, self._stop, self._low)
        return self._terms[1 : 2 * n : 2] * slopes[1 : 2 * n : 2]


# The n events are nodes 0 ... n − 1, and node n + i is the product of nodes 2i and 2i + 1. A node's
# coefficients lie from start[node] to stop[node], and begin with that of z^low[node].


@compiled
def _multiply(terms: Floats, start: Indices, stop: Indices, low: Indices, n: int) -> None:
    free = 2 * n
    for i in range(n - 1):
        a, b = start[2 * i], start[2 * i + 1]
        n_a, n_b = stop[2 * i] - a, stop[2 * i + 1] - b
        for j in range(n_a):
            factor = terms[a + j]
            for m in range(n_b):
                terms[np.uintp(free + j + m)] += factor * terms[np.uintp(b + m)]
        first, last = free, free + n_a + n_b - 2
        while terms[first] < NEGLIGIBLE:
            first += 1
        while terms[last] < NEGLIGIBLE:
            last -= 1
        start[n + i], stop[n + i] = first, last + 1
        low[n + i] = low[2 * i] + low[2 * i + 1] + first - free
        free += n_a + n_b - 1


@compiled
def _differentiate(
    terms: Floats, slopes: Floats, start: Indices, stop: Indices, low: Indices
) -> None:
    """Pass the derivative with respect to each coefficient from the root down to the events."""
    n = (len(low) + 1) // 2
    for i in range(n - 2, -1, -1):
        above = slopes[start[n + i] : stop[n + i]]
        cut = low[n + i] - low[2 * i] - low[2 * i + 1]
        for child, sibling in ((2 * i, 2 * i + 1), (2 * i + 1, 2 * i)):
            out = slopes[start[child] : stop[child]]
            for m in range(stop[sibling] - start[sibling]):
                factor = terms[start[sibling] + m]
                source, target = above[max(m - cut, 0) :], out[max(cut - m, 0) :]
                for j in range(min(len(source), len(target))):
                    target[j] += factor * source[j]
