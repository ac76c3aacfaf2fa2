"""Count, mean and sum of squares by class and gene, and how they change when points leave.

A fold differs from the whole matrix by a few rows, so its moments are found by subtraction. Where
the points that leave held nearly all of a sum of squares (a 1e9 typo, or the only values that made
a gene vary), subtraction would leave rounding error, and that one sum is added up afresh.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled

# A sum that falls below this share of itself has lost two digits, and is recomputed.
RELIABLE_SHARE = 0.01
# Genes per block: the running sums of a block stay in the processor's first cache.
BLOCK = 1024


class Cells(NamedTuple):
    """Some cells of a matrix, sorted by gene."""

    rows: Indices
    genes: Indices
    values: Floats

    @classmethod
    def join(cls, parts: "list[Cells]") -> "Cells":
        if len(parts) == 1:
            return parts[0]
        rows, genes, values = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(genes, kind="stable")
        return cls(rows[order], genes[order], values[order])


@dataclass(frozen=True, eq=False)
class Moments:
    """Sufficient statistics of the observed values, each of shape (classes, genes).

    Attributes
    ----------
    count : number of values
    mean : their mean, or 0 where there are none
    ss : their sum of squares about that mean; exactly 0 where they are all equal
    """

    count: Floats
    mean: Floats
    ss: Floats

    @classmethod
    def of(cls, X: Floats, y: Indices, n_classes: int) -> "Moments":
        """Sum a row-major matrix, leaving out NaN."""
        return cls(*_add_rows(X, y, n_classes))

    @classmethod
    def join(cls, parts: "list[Moments]") -> "Moments":
        """Put the moments of consecutive blocks of genes side by side."""
        if len(parts) == 1:
            return parts[0]
        return cls(*np.concatenate([(part.count, part.mean, part.ss) for part in parts], axis=2))

    def without_rows(self, X: Floats, y: Indices, kept: Mask) -> "Moments":
        """Return the moments of the kept rows, given that these are the moments of all of X."""
        return Moments(*_subtract_rows(self.count, self.mean, self.ss, X, y, kept))

    def drop_cells(self, X: Floats, y: Indices, kept: Mask, cells: Cells) -> None:
        """Take cells out of these moments of the kept rows, in place."""
        _subtract_cells(self.count, self.mean, self.ss, X, y, kept, *cells)

    def take(self, genes: Indices | slice) -> "Moments":
        """Return the moments of some genes."""
        return Moments(self.count[:, genes], self.mean[:, genes], self.ss[:, genes])

    def blind(self) -> tuple[Floats, Floats, Floats]:
        """Return count, mean and sum of squares with the classes ignored, each (genes,)."""
        count, mean, ss = _merge_classes(*map(np.ascontiguousarray, vars(self).values()))
        return count, mean, ss

    def variance(self) -> Floats:
        """Return the unbiased variance by class and gene; 0 where there are under two values."""
        return self.ss / np.maximum(self.count - 1, 1)

    def floored(self, scale: Floats) -> Floats:
        """Raise scales to a thousandth of the gene's overall SD, so that ties give no infinity."""
        count, _, total = self.blind()
        floor = np.where(total > 0, 1e-3 * np.sqrt(total / np.maximum(count - 1, 1)), 1.0)
        return np.fmax(scale, floor)

    def comparable(self) -> Mask:
        """Return which genes vary, and are observed in at least two classes."""
        return (self.blind()[2] > 0) & (np.count_nonzero(self.count, axis=0) >= 2)


@compiled
def merged(weight: float, mean: float, extra: float, at: float) -> tuple[float, float, float]:
    """Add a weight at a point to a weighted mean: new weight, new mean, added sum of squares."""
    total = weight + extra
    share = extra / total if total > 0 else 0.0
    distance = at - mean
    return total, mean + share * distance, weight * share * distance * distance


@compiled
def _merge_classes(count: Floats, mean: Floats, ss: Floats) -> Floats:
    out = np.zeros((3, count.shape[1]))
    n, centre, total = out[0], out[1], out[2]
    for c in range(len(count)):
        for g in range(len(n)):
            n[g], centre[g], between = merged(n[g], centre[g], count[c, g], mean[c, g])
            total[g] += ss[c, g] + between
    return out


@compiled
def _add_rows(X: Floats, y: Indices, n_classes: int) -> Floats:
    # Distances are taken from a class's first value, so that a large offset costs no precision.
    out = np.zeros((3, n_classes, X.shape[1]))
    sums = np.empty((n_classes, BLOCK))
    for start in range(0, X.shape[1], BLOCK):
        block = slice(start, start + BLOCK)
        sums[:] = 0.0
        for row in range(len(X)):
            x, c = X[row, block], y[row]
            n, first, squares, total = out[0, c, block], out[1, c, block], out[2, c, block], sums[c]
            for g in range(len(x)):
                value = np.float64(x[g])
                seen = value == value
                origin = value if seen and n[g] == 0 else first[g]
                distance = value - origin if seen else 0.0
                first[g] = origin
                n[g] += 1.0 if seen else 0.0
                total[g] += distance
                squares[g] += distance * distance
        for c in range(n_classes):
            n, first, squares, total = out[0, c, block], out[1, c, block], out[2, c, block], sums[c]
            for g in range(len(n)):
                shift = total[g] / max(n[g], 1.0)
                first[g] += shift
                squares[g] -= shift * total[g]
    return out


@compiled
def _add_afresh(X: Floats, rows: Indices, gene: int) -> tuple[float, float, float]:
    n = mean = ss = 0.0
    for row in rows:
        value = np.float64(X[row, gene])
        if value == value:
            n, mean, added = merged(n, mean, 1.0, value)
            ss += added
    return n, mean, ss


@compiled
def _rows_of_class(y: Indices, chosen: Mask, wanted: bool, c: int) -> Indices:
    rows, n = np.empty(len(y), np.intp), 0
    for row in range(len(y)):
        rows[n] = row
        n += (y[row] == c) & (chosen[row] == wanted)
    return rows[:n]


@compiled
def _subtract_rows(
    count: Floats, mean: Floats, ss: Floats, X: Floats, y: Indices, kept: Mask
) -> Floats:
    out = np.empty((3, len(count), X.shape[1]))
    gone, total, squares = np.zeros(BLOCK), np.zeros(BLOCK), np.zeros(BLOCK)
    for c in range(len(count)):
        leaving, staying = _rows_of_class(y, kept, False, c), _rows_of_class(y, kept, True, c)
        for start in range(0, X.shape[1], BLOCK):
            block = slice(start, start + BLOCK)
            n, centre, before = count[c, block], mean[c, block], ss[c, block]
            for row in leaving:
                x = X[row, block]
                for g in range(len(x)):
                    seen = x[g] == x[g]
                    distance = x[g] - centre[g] if seen else 0.0
                    gone[g] += 1.0 if seen else 0.0
                    total[g] += distance
                    squares[g] += distance * distance
            new_n, new_centre, after = out[0, c, block], out[1, c, block], out[2, c, block]
            unreliable = 0
            for g in range(len(n)):
                left = n[g] - gone[g]
                shift = total[g] / max(left, 1.0)
                remainder = before[g] - squares[g] - shift * total[g]
                new_n[g], after[g] = left, remainder
                new_centre[g] = centre[g] - shift if left > 0 else 0.0
                unreliable += remainder < RELIABLE_SHARE * before[g]
            if len(leaving):
                gone[:], total[:], squares[:] = 0.0, 0.0, 0.0
            for g in range(len(n) if unreliable else 0):
                if after[g] < RELIABLE_SHARE * before[g]:
                    new_n[g], new_centre[g], after[g] = _add_afresh(X, staying, start + g)
    return out


@compiled
def _subtract_cells(
    count: Floats,
    mean: Floats,
    ss: Floats,
    X: Floats,
    y: Indices,
    kept: Mask,
    rows: Indices,
    genes: Indices,
    values: Floats,
) -> None:
    before = ss.copy()
    for i in range(len(rows)):
        c, g = y[rows[i]], genes[i]
        count[c, g], centre, change = merged(count[c, g], mean[c, g], -1.0, values[i])
        mean[c, g] = centre if count[c, g] > 0 else 0.0
        ss[c, g] = ss[c, g] + change if count[c, g] > 0 else 0.0
    staying, first = kept.copy(), 0
    for i in range(len(rows)):
        c, g = y[rows[i]], genes[i]
        first = first if genes[first] == g else i
        if ss[c, g] < RELIABLE_SHARE * before[c, g]:
            last = first
            while last < len(rows) and genes[last] == g:
                staying[rows[last]] = False
                last += 1
            _, mean[c, g], ss[c, g] = _add_afresh(X, _rows_of_class(y, staying, True, c), g)
            before[c, g] = 0.0
            for j in range(first, last):
                staying[rows[j]] = True
