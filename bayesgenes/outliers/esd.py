"""Rosner's generalised extreme Studentised deviate (ESD) test, for every gene at once.

The test removes the point furthest from the mean, again and again, and then declares as outliers
all points up to the last one that passed its threshold. Looking ahead like this keeps equal errors
from hiding one another. Only a gene's tails can be removed, so each gene is sorted once, and every
fold and permutation walks inwards from the ends of that one order.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
from bayesgenes.data.matrix import row_major
from bayesgenes.moments import Cells
from bayesgenes.outliers.thresholds import thompson_threshold

# At most one point in this many is an outlier. More than that, tied at an end, is a floor.
ONE_IN = 5
# With three points the threshold is all but the largest value that T can take.
FEWEST_TESTED = 4

_CELLS_PER_SORT = 2**17
# Genes that walk side by side, so that the processor never waits for one gene's last step.
_LANES = 32
# A sum of squares that falls below this share of itself is added up afresh.
_RELIABLE_SHARE = 1e-5
# A lane's state: points left, points removed at each end, and how many of those are outliers.
_SIZE, _FINAL_SIZE, _LOW, _HIGH, _LOW_FOUND, _HIGH_FOUND = range(6)
_MEAN, _SS, _SS_RELIABLE = range(3)


class SortedGenes(NamedTuple):
    """Each gene's values in ascending order, with the missing ones last."""

    values: Floats  # (genes, samples)
    rows: Indices  # (genes, samples): the row that each value came from
    observed: Indices  # (genes,)

    @classmethod
    def of(cls, X: Floats) -> "SortedGenes":
        n_samples, n_genes = X.shape
        values = np.empty((n_genes, n_samples), X.dtype)
        rows = np.empty(values.shape, np.uint16 if n_samples <= 2**16 else np.uint32)
        observed = np.empty(n_genes, np.intp)
        width = max(16, _CELLS_PER_SORT // n_samples)
        for start in range(0, n_genes, width):
            block = slice(start, start + width)
            part = values[block]
            part[:] = row_major(X[:, block].T)
            missing = np.isnan(part)
            part[missing] = np.inf  # NumPy's vectorised sort does not take NaN
            observed[block] = n_samples - missing.sum(axis=1)
            rows[block] = part.argsort(axis=1)
            part.sort(axis=1)
        return cls(values, rows, observed)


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
    return Cells(*_test(*ordered, tested, *moments, _tables(len(tested), alpha), repeat))


@lru_cache(maxsize=32)
def _tables(n_samples: int, alpha: float) -> Floats:
    """By n: the squared distance over the sum of squares that rejects, and 1/(n − 1)."""
    tables = np.full((n_samples + 1, 2), np.inf)
    n = np.arange(FEWEST_TESTED, n_samples + 1)
    tables[n] = np.column_stack([thompson_threshold(n, alpha) ** 2 / (n - 1), 1 / (n - 1)])
    return tables


@compiled
def _test(
    values: Floats,
    rows: Indices,
    observed: Indices,
    tested: Mask,
    count: Floats,
    mean: Floats,
    ss: Floats,
    tables: Floats,
    repeat: bool,
) -> tuple[Indices, Indices, Floats]:
    most = max(values.shape[1] // ONE_IN, 1)
    lanes, sums = np.zeros((_LANES, 6), np.intp), np.zeros((_LANES, 3))
    tails = np.zeros((_LANES, 2, most + 2))  # a lane's lowest and highest values, outermost first
    places = np.zeros((_LANES, 2, most + 2), np.intp)
    found, n_found = np.empty((max(len(values), 2 * _LANES * most), 2), np.intp), 0

    for start in range(0, len(values), _LANES):
        width, steps = min(_LANES, len(values) - start), 0
        for lane in range(width):
            g = start + lane
            first, last, n, centre, squares = 0, observed[g] - 1, int(count[g]), mean[g], ss[g]
            depth = max(n // ONE_IN, 1) if n >= FEWEST_TESTED and squares > 0 else 0
            for again in range(2 if depth else 0):
                for side in range(2):
                    place, taken = (last if side else first), 0
                    while taken <= depth:
                        tails[lane, side, taken], places[lane, side, taken] = (
                            values[g, place],
                            place,
                        )
                        taken += tested[rows[g, place]]
                        place += 1 - 2 * side
                floor, ceiling = tails[lane, 0, 0], tails[lane, 1, 0]
                at_floor, at_ceiling = (
                    tails[lane, 0, depth] == floor,
                    tails[lane, 1, depth] == ceiling,
                )
                if again or not (at_floor or at_ceiling):
                    break
                while at_floor and values[g, first] <= floor:
                    first += 1
                while at_ceiling and values[g, last] >= ceiling:
                    last -= 1
                n, centre, squares = _add_up(values[g], rows[g], tested, first, last)
                depth = max(n // ONE_IN, 1) if n >= FEWEST_TESTED and squares > 0 else 0
                if not depth:
                    break
            depth = depth if repeat else min(depth, 1)
            steps = max(steps, depth)
            lanes[lane, _SIZE], lanes[lane, _FINAL_SIZE] = n, n - depth
            lanes[lane, _LOW] = lanes[lane, _HIGH] = 0
            lanes[lane, _LOW_FOUND] = lanes[lane, _HIGH_FOUND] = 0
            sums[lane, _MEAN], sums[lane, _SS] = centre, squares
            sums[lane, _SS_RELIABLE] = _RELIABLE_SHARE * squares

        _walk(lanes, sums, tails, tables, 0, width, steps)

        if n_found + width * most > len(found):
            found = np.concatenate((found, found))
        for lane in range(width):
            g = start + lane
            while sums[lane, _SS] < sums[lane, _SS_RELIABLE]:
                first = places[lane, 0, lanes[lane, _LOW]]
                last = places[lane, 1, lanes[lane, _HIGH]]
                _, centre, squares = _add_up(values[g], rows[g], tested, first, last)
                sums[lane, _MEAN], sums[lane, _SS] = centre, squares
                sums[lane, _SS_RELIABLE] = _RELIABLE_SHARE * squares
                if squares > 0:
                    _walk(lanes, sums, tails, tables, lane, lane + 1, steps)
                else:  # what is left is constant, so the gene is discrete and the test is void
                    lanes[lane, _LOW_FOUND] = lanes[lane, _HIGH_FOUND] = 0
            for side in range(2):
                taken = lanes[lane, _LOW_FOUND + side]
                while repeat and taken and tails[lane, side, taken - 1] == tails[lane, side, taken]:
                    taken -= 1  # equal values stay or go together
                for i in range(taken):
                    found[n_found, 0], found[n_found, 1] = g, places[lane, side, i]
                    n_found += 1

    cell_rows, cell_genes = np.empty(n_found, np.intp), np.empty(n_found, np.intp)
    cell_values = np.empty(n_found)
    for i in range(n_found):
        g, place = found[i, 0], found[i, 1]
        cell_rows[i], cell_genes[i], cell_values[i] = rows[g, place], g, values[g, place]
    return cell_rows, cell_genes, cell_values


@compiled
def _walk(
    lanes: Indices, sums: Floats, tails: Floats, tables: Floats, start: int, stop: int, steps: int
) -> None:
    """Remove extremes, without branching on their side. A lane halts if its sums lose precision."""
    for _ in range(steps):
        for lane in range(np.uintp(start), np.uintp(stop)):
            n, squares = lanes[lane, _SIZE], sums[lane, _SS]
            if n > lanes[lane, _FINAL_SIZE] and squares >= sums[lane, _SS_RELIABLE]:
                low, high, centre = lanes[lane, _LOW], lanes[lane, _HIGH], sums[lane, _MEAN]
                below = centre - tails[lane, 0, np.uintp(low)]
                above = tails[lane, 1, np.uintp(high)] - centre
                upper, distance = np.intp(above >= below), max(above, below)
                low, high = low + 1 - upper, high + upper
                limit, share = tables[np.uintp(n), 0], tables[np.uintp(n), 1]
                rejected = np.intp(distance * distance >= limit * squares)
                lanes[lane, _SIZE], lanes[lane, _LOW], lanes[lane, _HIGH] = n - 1, low, high
                lanes[lane, _LOW_FOUND] = max(lanes[lane, _LOW_FOUND], rejected * low)
                lanes[lane, _HIGH_FOUND] = max(lanes[lane, _HIGH_FOUND], rejected * high)
                sums[lane, _MEAN] = centre - np.copysign(distance * share, above - below)
                sums[lane, _SS] = squares - distance * distance * (1.0 + share)


@compiled
def _add_up(
    values: Floats, rows: Indices, tested: Mask, first: int, last: int
) -> tuple[int, float, float]:
    """Return count, mean and sum of squares of the tested values between two places."""
    while first <= last and not tested[rows[first]]:
        first += 1
    origin = np.float64(values[min(first, last)])
    n, total, squares = 0, 0.0, 0.0
    for place in range(first, last + 1):
        distance = values[place] - origin if tested[rows[place]] else 0.0
        n += tested[rows[place]]
        total += distance
        squares += distance * distance
    shift = total / max(n, 1)
    return n, origin + shift, squares - shift * total
