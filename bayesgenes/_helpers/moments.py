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
        """Put the cells of consecutive blocks of genes end to end."""
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def merge(cls, parts: "list[Cells]") -> "Cells":
        """Combine cells of the same genes, such as those of several classes."""
        cells = cls.join(parts)
        return cells.where(np.argsort(cells.genes, kind="stable"))

    def where(self, chosen: Mask | Indices) -> "Cells":
        return Cells(*(column[chosen] for column in self))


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
        sums = np.full((3, n_classes, X.shape[1]), np.nan)
        _add_rows(X, y, np.zeros(len(y), bool), sums, np.zeros(3 * BLOCK), np.empty_like(y))
        return cls(*sums)

    @classmethod
    def join(cls, parts: "list[Moments]") -> "Moments":
        """Put the moments of consecutive blocks of genes side by side."""
        if len(parts) == 1:
            return parts[0]
        return cls(*np.concatenate([(part.count, part.mean, part.ss) for part in parts], axis=2))

    def without_rows(self, X: Floats, y: Indices, kept: Mask) -> "Moments":
        """Return the moments of the kept rows, given that these are the moments of all of X."""
        sums = np.empty((3, *self.count.shape))
        _subtract_rows(
            self.count, self.mean, self.ss, X, y, kept, sums, np.zeros(3 * BLOCK), np.empty_like(y)
        )
        return Moments(sums[0], sums[1], sums[2])

    def drop_cells(self, X: Floats, y: Indices, kept: Mask, cells: Cells) -> None:
        """Take cells out of these moments, in place. Those of rows not kept are ignored."""
        before = np.empty(len(cells.rows))
        _subtract_cells(self.count, self.mean, self.ss, X, y, kept, *cells, before, kept.copy())

    def take(self, genes: Indices | slice) -> "Moments":
        """Return the moments of some genes."""
        genes = np.arange(self.count.shape[1])[genes] if isinstance(genes, slice) else genes
        return Moments(self.count.take(genes, 1), self.mean.take(genes, 1), self.ss.take(genes, 1))

    def blind(self) -> tuple[Floats, Floats, Floats]:
        """Return count, mean and sum of squares with the classes ignored, each (genes,)."""
        out = np.zeros((3, self.count.shape[1]))
        _merge_classes(self.count, self.mean, self.ss, out)
        return out[0], out[1], out[2]

    def variance(self) -> Floats:
        """Return the unbiased variance by class and gene; 0 where there are under two values."""
        return self.ss / np.maximum(self.count - 1, 1)

    def floored(self, scale: Floats) -> Floats:
        """Raise scales to a thousandth of the gene's overall SD, so that ties give no infinity."""
        count, _, total = self.blind()
        floor = np.where(total > 0, 1e-3 * np.sqrt(total / np.maximum(count - 1, 1)), 1.0)
        return np.fmax(scale, floor)

    def comparable(self, genes: Indices | slice = slice(None)) -> Mask:
        """Return which of these genes vary, and are observed in at least two classes."""
        genes = np.arange(self.count.shape[1])[genes] if isinstance(genes, slice) else genes
        usable = np.empty(len(genes), bool)
        _comparable(self.count, self.mean, self.ss, genes, usable)
        return usable


@compiled
def merged(weight: float, mean: float, extra: float, at: float) -> tuple[float, float, float]:
    """Add a weight at a point to a weighted mean: new weight, new mean, added sum of squares."""
    total = weight + extra
    share = extra / total if total > 0 else 0.0
    distance = at - mean
    return total, mean + share * distance, weight * share * distance * distance


@compiled
def _merge_classes(count: Floats, mean: Floats, ss: Floats, out: Floats) -> None:
    n, centre, total = out[0], out[1], out[2]
    for c in range(len(count)):
        for g in range(len(n)):
            n[g], centre[g], between = merged(n[g], centre[g], count[c, g], mean[c, g])
            total[g] += ss[c, g] + between


@compiled
def _comparable(count: Floats, mean: Floats, ss: Floats, genes: Indices, usable: Mask) -> None:
    for i, g in enumerate(genes):
        classes, varies, last = 0, False, 0.0
        for c in range(len(count)):
            if count[c, g] > 0:
                varies |= ss[c, g] > 0 or (classes > 0 and mean[c, g] != last)
                classes, last = classes + 1, mean[c, g]
        usable[i] = varies and classes >= 2


# A block's running count, sum and sum of squares lie end to end in one work array.
_COUNT, _SUM, _SQUARES = 0, BLOCK, 2 * BLOCK


@compiled
def _accumulate(X: Floats, rows: Indices, start: int, origin: Floats, work: Floats) -> None:
    """Add the distances from ``origin`` of one block of these rows to the running sums."""
    block, fours = slice(start, start + BLOCK), len(rows) // 4 * 4
    for i in range(0, fours, 4):  # reading four rows at once keeps the memory busy
        a, b, c, d = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        _add_pieces((X[a, block], X[b, block], X[c, block], X[d, block]), origin, work)
    for row in rows[fours:]:
        _add_pieces((X[row, block],), origin, work)


@compiled
def _add_pieces(pieces: tuple[Floats, ...], origin: Floats, work: Floats) -> None:
    for g in range(min(len(origin), BLOCK)):
        n, total, squares = work[_COUNT + g], work[_SUM + g], work[_SQUARES + g]
        for i in range(len(pieces)):
            distance = pieces[i][g] - origin[g]
            seen = distance == distance
            distance = distance if seen else 0.0
            n, total = n + (1.0 if seen else 0.0), total + distance
            squares += distance * distance
        work[_COUNT + g], work[_SUM + g], work[_SQUARES + g] = n, total, squares


@compiled
def _rows_of(y: Indices, c: int, skipped: Mask, room: Indices) -> Indices:
    n = 0
    for row in range(len(y)):
        if y[row] == c and not skipped[row]:
            room[n], n = row, n + 1
    return room[:n]


@compiled
def _collect(work: Floats, g: int) -> tuple[float, float, float]:
    """Return a gene's running sums, and clear them for the next block."""
    sums = work[_COUNT + g], work[_SUM + g], work[_SQUARES + g]
    work[_COUNT + g] = work[_SUM + g] = work[_SQUARES + g] = 0.0
    return sums


@compiled
def _add_rows(X: Floats, y: Indices, none: Mask, out: Floats, work: Floats, room: Indices) -> None:
    # Distances are taken from a class's first value, so that a large offset costs no precision.
    for c in range(out.shape[1]):
        rows = _rows_of(y, c, none, room)
        for start in range(0, X.shape[1], BLOCK):
            block = slice(start, start + BLOCK)
            count, first, ss = out[0, c, block], out[1, c, block], out[2, c, block]
            for row in rows:
                x, unset = X[row, block], 0
                for g in range(len(x)):
                    first[g] = first[g] if first[g] == first[g] else x[g]
                    unset += first[g] != first[g]
                if not unset:
                    break
            _accumulate(X, rows, start, first, work)
            for g in range(min(len(count), BLOCK)):
                n, total, squares = _collect(work, g)
                count[g] = n
                first[g] = first[g] + total / n if n > 0 else 0.0
                ss[g] = squares - total / n * total if n > 0 else 0.0


@compiled
def _add_afresh(X: Floats, y: Indices, kept: Mask, c: int, gene: int) -> tuple[float, float]:
    n = mean = ss = 0.0
    for row in range(len(y)):
        if y[row] == c and kept[row] and X[row, gene] == X[row, gene]:
            n, mean, added = merged(n, mean, 1.0, np.float64(X[row, gene]))
            ss += added
    return mean, ss


@compiled
def _subtract_rows(
    count: Floats,
    mean: Floats,
    ss: Floats,
    X: Floats,
    y: Indices,
    kept: Mask,
    out: Floats,
    work: Floats,
    room: Indices,
) -> None:
    for c in range(len(count)):
        leaving = _rows_of(y, c, kept, room)
        for start in range(0, X.shape[1], BLOCK):
            block = slice(start, start + BLOCK)
            n, centre, before = count[c, block], mean[c, block], ss[c, block]
            new_n, new_centre, after = out[0, c, block], out[1, c, block], out[2, c, block]
            if not len(leaving):
                for source, target in ((n, new_n), (centre, new_centre), (before, after)):
                    for g in range(len(source)):
                        target[g] = source[g]
                continue
            _accumulate(X, leaving, start, centre, work)
            unreliable = 0
            for g in range(min(len(n), BLOCK)):
                gone, total, squares = _collect(work, g)
                left = n[g] - gone
                shift = total / max(left, 1.0)
                remainder = before[g] - squares - shift * total
                unreliable += remainder < RELIABLE_SHARE * before[g]
                new_centre[g] = centre[g] - shift if left > 0 else 0.0
                new_n[g], after[g] = left, remainder
            for g in range(len(n) if unreliable else 0):
                if after[g] < RELIABLE_SHARE * before[g]:
                    new_centre[g], after[g] = _add_afresh(X, y, kept, c, start + g)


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
    before: Floats,
    staying: Mask,
) -> None:
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        c, g, leaves = np.uintp(y[row]), np.uintp(genes[i]), np.float64(kept[row])
        before[i] = ss[c, g] * leaves
        n, centre, change = merged(count[c, g], mean[c, g], -leaves, values[i])
        count[c, g], mean[c, g] = n, centre if n else 0.0
        ss[c, g] = ss[c, g] + change if n else 0.0
    for i in range(len(rows)):
        c, g = np.uintp(y[np.uintp(rows[i])]), np.uintp(genes[i])
        if ss[c, g] < RELIABLE_SHARE * before[i]:
            first = last = i
            while first and genes[first - 1] == g:
                first -= 1
            while last < len(rows) and genes[last] == g:
                last += 1
            for j in range(len(kept)):
                staying[j] = kept[j]
            for j in range(first, last):
                staying[rows[j]] = False
                before[j] = 0.0 if y[rows[j]] == c else before[j]
            mean[c, g], ss[c, g] = _add_afresh(X, y, staying, y[rows[i]], genes[i])
