"""Rosner's generalised extreme Studentised deviate (ESD) test, for every gene at once.

The test removes the point furthest from the mean, again and again, and then declares as outliers
all points up to the last one that passed its threshold. Looking ahead like this keeps equal errors
from hiding one another. Only a gene's tails can be removed, so each gene is sorted once, and every
fold and permutation walks inwards from the ends of that one order.
"""

from functools import lru_cache

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
from bayesgenes._helpers.moments import Cells
from bayesgenes.outliers.order import SortedGenes
from bayesgenes.outliers.thresholds import thompson_threshold

# At most one point in this many is an outlier. More than that, tied at an end, is a floor.
ONE_IN = 5
# With three points the threshold is all but the largest value that T can take.
FEWEST_TESTED = 4

# Genes are brought into cache this many at a time, if that makes at most _CACHED_CELLS.
_FETCHED, _CACHED_CELLS = 512, 2**18
# A sum of squares that falls below this share of itself is added up afresh.
_RELIABLE_SHARE = 1e-5

_MOST_CELLS_AT_ONCE = 2**17

# Genes walk side by side, in lanes, so that the arithmetic of a step is vectorised. Their state is
# two flat arrays, with a row of _LANES entries for each of the names below.
_LANES = 64
(
    _MEAN,
    _SS,
    _RELIABLE,  # the walk halts if _SS falls below this
    _EASIEST,  # the lowest limit of any step
    _LOW_VALUE,
    _HIGH_VALUE,
    _LIMIT,  # these three are looked up before each step
    _NEXT_TESTED,
    _NEXT_VALUE,
    _N_NUMBERS,
) = range(0, 10 * _LANES, _LANES)
(
    _LEFT,  # points not yet removed
    _FEWEST,  # points left when the walk ends
    _GENE,
    _FIRST,  # places, in the flattened order, of the ends before the first step
    _LAST,
    _LOW,  # of the ends now
    _HIGH,
    _LOW_KEPT,  # of the ends just after the last rejection
    _HIGH_KEPT,
    _FURTHER,  # of the end that is further from the mean
    _BEHIND,  # of the point behind that one
    _N_PLACES,
) = range(0, 12 * _LANES, _LANES)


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
    sorting = ordered.X, ordered.rows.ravel(), tested.astype(np.float64)
    inputs = (
        *sorting,
        ordered.observed,
        ordered.repeats,
        *moments,
        _limits(n_samples, alpha),
        repeat,
    )
    most = n_samples // ONE_IN + 1
    width, parts = _MOST_CELLS_AT_ONCE // most + 1, []
    for start in range(0, n_genes, width):
        stop = min(start + width, n_genes)
        room = (stop - start) * most + 1
        found = Cells(np.empty(room, np.intp), np.empty(room, np.intp), np.empty(room))
        state = np.zeros(_N_NUMBERS), np.zeros(_N_PLACES, np.intp)
        n = _test(*inputs, start, stop, *state, *found)
        parts.append(Cells(*(column[:n].copy() for column in found)))
    return Cells.join(parts)


@lru_cache(maxsize=32)
def _limits(n_samples: int, alpha: float) -> Floats:
    """By n, the squared distance from the mean, over the sum of squares, that rejects."""
    n = np.maximum(np.arange(n_samples + 2), FEWEST_TESTED)
    return thompson_threshold(n, alpha) ** 2 / (n - 1)


@compiled
def _test(
    X: Floats,
    rows: Indices,
    tested: Floats,
    observed: Indices,
    repeats: Indices,
    count: Floats,
    mean: Floats,
    ss: Floats,
    limits: Floats,
    repeat: bool,
    first_gene: int,
    stop_gene: int,
    numbers: Floats,
    places: Indices,
    found_rows: Indices,
    found_genes: Indices,
    found_values: Floats,
) -> int:
    """Test a range of genes, fill in the cells found, and return their number."""
    n_found = 0
    for start in range(first_gene, stop_gene, _LANES):
        if (start - first_gene) % _FETCHED == 0 and len(X) * _FETCHED <= _CACHED_CELLS:
            numbers[_NEXT_VALUE] = _fetch(X, start, min(start + _FETCHED, stop_gene))
        for lane in range(_LANES):
            g = places[_GENE + lane] = min(start + lane, stop_gene - 1)
            n, centre, squares = int(count[g]), mean[g], ss[g]
            first = g * len(tested)
            last = first + max(observed[g] - 1, 0)
            if squares > 0 and repeats[g] >= _most_outliers(n):
                low, high = _inside_ties(X, rows, tested, g, first, last, _most_outliers(n))
                if low > high:
                    n = 0
                elif low > first or high < last:
                    first, last = low, high
                    n, centre, squares = _add_up(X, rows, tested, g, first, last)
            steps = (_most_outliers(n) if repeat else 1) * (n >= FEWEST_TESTED and squares > 0)
            places[_LEFT + lane], places[_FEWEST + lane] = n, n - steps
            places[_FIRST + lane] = places[_LOW + lane] = places[_LOW_KEPT + lane] = first
            places[_LAST + lane] = places[_HIGH + lane] = places[_HIGH_KEPT + lane] = last
            numbers[_LOW_VALUE + lane], numbers[_HIGH_VALUE + lane] = (
                X[rows[first], g],
                X[rows[last], g],
            )
            numbers[_EASIEST + lane] = min(limits[n], limits[n - steps + 1])  # they rise, then fall
            _restart(numbers, lane, centre, squares)

        halted = True
        while halted:
            _walk(X, rows, tested, limits, numbers, places)
            halted = False
            for lane in range(_LANES):
                if numbers[_SS + lane] < numbers[_RELIABLE + lane]:
                    g = places[_GENE + lane]
                    low, high, halted = places[_LOW + lane], places[_HIGH + lane], True
                    _, centre, squares = _add_up(X, rows, tested, g, low, high)
                    _restart(numbers, lane, centre, squares)
                    if squares == 0:  # the rest is constant: a discrete gene, and the test is void
                        places[_FEWEST + lane] = places[_LEFT + lane]
                        places[_LOW_KEPT + lane] = places[_FIRST + lane]
                        places[_HIGH_KEPT + lane] = places[_LAST + lane]

        for lane in range(min(_LANES, stop_gene - start)):
            g, first, low = start + lane, places[_FIRST + lane], places[_LOW_KEPT + lane]
            high, last = places[_HIGH_KEPT + lane], places[_LAST + lane]
            for i in range(low - first + last - high):
                lower = int(i < low - first)
                place = first + i + (1 - lower) * (high + 1 - low)
                row, value = np.intp(rows[place]), X[rows[place], g]
                twin, is_outlier = high + lower * (low - high), tested[row] > 0
                # Equal values stay or go together; or, if only one may go, it is the first.
                while first <= twin <= last and X[rows[twin], g] == value:
                    if tested[rows[twin]]:
                        row, is_outlier = min(row, rows[twin]), is_outlier and not repeat
                    twin += 2 * lower - 1
                found_rows[n_found], found_values[n_found] = row, value
                found_genes[n_found] = g
                n_found += is_outlier
    return n_found


@compiled
def _fetch(X: Floats, start: int, stop: int) -> int:
    """Read some genes in storage order, which brings them into cache faster than the walk would."""
    n = 0
    for row in range(0, len(X), 4):
        last = len(X) - 1
        a, b, c, d = X[row], X[min(row + 1, last)], X[min(row + 2, last)], X[min(row + 3, last)]
        for g in range(np.uintp(start), np.uintp(stop), np.uintp(8)):
            n += a[g] + b[g] + c[g] + d[g] > 0
    return n


@compiled
def _restart(numbers: Floats, lane: int, centre: float, squares: float) -> None:
    numbers[_MEAN + lane], numbers[_SS + lane] = centre, squares
    numbers[_RELIABLE + lane] = _RELIABLE_SHARE * squares


@compiled
def _walk(
    X: Floats, rows: Indices, tested: Floats, limits: Floats, numbers: Floats, places: Indices
) -> None:
    """Pass the further end of every lane, removing it if it is tested, until no lane can reject."""
    while True:
        moving = 0
        for lane in range(_LANES):
            n, centre, squares = places[_LEFT + lane], numbers[_MEAN + lane], numbers[_SS + lane]
            below, above = centre - numbers[_LOW_VALUE + lane], numbers[_HIGH_VALUE + lane] - centre
            # Removing j more points leaves a sum of squares of at least ss − j d² n/(n − j), and
            # distances of at most d n/(n − j). If even those cannot reject, the walk is over.
            later = n - places[_FEWEST + lane] - 1
            growth = np.float64(n) / np.float64(n - later)
            reach = max(below, above) ** 2 * growth
            hopeful = reach * growth >= numbers[_EASIEST + lane] * (squares - later * reach)
            moves = np.intp((later >= 0) & hopeful & (squares >= numbers[_RELIABLE + lane]))
            upper, low = np.intp(above >= below), places[_LOW + lane]
            further = low + upper * (places[_HIGH + lane] - low)
            places[_FURTHER + lane] = further
            places[_BEHIND + lane] = further + moves * (1 - 2 * upper)
            moving += int(moves)
        if not moving:
            return
        for lane in range(_LANES):
            numbers[_NEXT_TESTED + lane] = tested[rows[np.uintp(places[_FURTHER + lane])]]
            row = rows[np.uintp(places[_BEHIND + lane])]
            numbers[_NEXT_VALUE + lane] = X[row, np.uintp(places[_GENE + lane])]
            numbers[_LIMIT + lane] = limits[np.uintp(places[_LEFT + lane])]
        for lane in range(_LANES):
            n, centre, squares = places[_LEFT + lane], numbers[_MEAN + lane], numbers[_SS + lane]
            lowest, highest = numbers[_LOW_VALUE + lane], numbers[_HIGH_VALUE + lane]
            step, behind = (
                places[_BEHIND + lane] - places[_FURTHER + lane],
                numbers[_NEXT_VALUE + lane],
            )
            removes = (step != 0) & (numbers[_NEXT_TESTED + lane] > 0)
            distance = (lowest if step > 0 else highest) - centre if removes else 0.0
            rejects = np.intp(removes & (distance * distance >= numbers[_LIMIT + lane] * squares))
            low, high = places[_LOW + lane] + max(step, 0), places[_HIGH + lane] + min(step, 0)
            places[_LOW + lane], places[_HIGH + lane], places[_LEFT + lane] = low, high, n - removes
            places[_LOW_KEPT + lane] += rejects * (low - places[_LOW_KEPT + lane])
            places[_HIGH_KEPT + lane] += rejects * (high - places[_HIGH_KEPT + lane])
            shift = distance / max(n - 1, 1)
            numbers[_MEAN + lane] = centre - shift
            numbers[_SS + lane] = squares - distance * (distance + shift)
            numbers[_LOW_VALUE + lane] = behind if step > 0 else lowest
            numbers[_HIGH_VALUE + lane] = behind if step < 0 else highest


@compiled
def _most_outliers(n: int) -> int:
    return max(n // ONE_IN, 1)


@compiled
def _inside_ties(
    X: Floats, rows: Indices, tested: Floats, g: int, first: int, last: int, most: int
) -> tuple[int, int]:
    """Move each end past its extreme value if over ``most`` tested points share that value."""
    low, high = first, last
    for step in (1, -1):
        place, tied = (first if step > 0 else last), 0.0
        while not tested[rows[place]]:
            place += step
        extreme = X[rows[place], g]
        while first <= place <= last and X[rows[place], g] == extreme:
            tied, place = tied + tested[rows[place]], place + step
        if tied > most:
            low, high = (place, high) if step > 0 else (low, place)
    return low, high


@compiled
def _add_up(
    X: Floats, rows: Indices, tested: Floats, g: int, first: int, last: int
) -> tuple[int, float, float]:
    """Return count, mean and sum of squares of the tested values between two places."""
    while first < last and not tested[rows[first]]:
        first += 1
    origin, n, total, squares = np.float64(X[rows[first], g]), 0.0, 0.0, 0.0
    for place in range(first, last + 1):
        weight = tested[rows[place]]
        distance = (X[rows[place], g] - origin) * weight
        n, total, squares = n + weight, total + distance, squares + distance * distance
    shift = total / max(n, 1.0)
    return int(n), origin + shift, squares - shift * total
