"""Count, mean and sum of squares by class and gene, and how they change when points leave.

A fold differs from the whole matrix by a few rows, so its moments are found by subtraction. Where
the points that leave held nearly all of a sum of squares (a 1e9 typo, or the only values that made
a gene vary), subtraction would leave rounding error, and that gene is added up afresh.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled, read_only

# A sum that falls below this share of itself has lost three digits, and is recomputed.
RELIABLE_SHARE = 0.001
# Genes per block: the running sums of a block stay in the processor's first cache.
BLOCK = 1024
_CELLS_RECOUNTED = 2**20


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

    def of_genes(self, genes: Indices) -> tuple[Indices, Indices]:
        """Return the positions of the cells of some genes, and for each its place among those."""
        first = self.genes.searchsorted(genes)
        lengths = self.genes.searchsorted(genes, "right") - first
        places = np.arange(len(genes)).repeat(lengths)
        return np.arange(len(places)) + (first + lengths - lengths.cumsum())[places], places

    def between(self, start: int, stop: int) -> "Cells":
        """Return the cells of a block of genes, counted from its first."""
        first, last = self.genes.searchsorted([start, stop])
        return Cells(*(column[first:last] for column in self)).moved(-start)

    def moved(self, start: int) -> "Cells":
        """Count the genes of a block among all genes, given its first."""
        return self._replace(genes=self.genes + start) if start else self

    def where(self, chosen: Mask | Indices) -> "Cells":
        return Cells(*(column[chosen] for column in self))


NO_CELLS = Cells(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))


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
    def of(cls, X: Any, y: Indices, n_classes: int) -> "Moments":
        """Sum a row-major or a compressed-column matrix, leaving out NaN."""
        if sparse.issparse(X):
            return cls._of_stored(X, y, np.ones(len(y), bool), n_classes)
        # Distances are taken from a value of the class, so that a large offset costs no precision.
        start = cls(*np.zeros((3, n_classes, X.shape[1])))
        for c, origin in enumerate(start.mean):
            if len(rows := np.flatnonzero(y == c)):
                origin[:] = X[rows[0]]
                if len(gaps := np.flatnonzero(np.isnan(origin))):
                    origin[gaps] = np.fmax.reduce(X[rows[:, None], gaps])
        return start._moved(X, y, np.ones(len(y), bool), 1.0)[0]

    @classmethod
    def join(cls, parts: "list[Moments]") -> "Moments":
        """Put the moments of consecutive blocks of genes side by side."""
        if len(parts) == 1:
            return parts[0]
        return cls(*np.concatenate([(part.count, part.mean, part.ss) for part in parts], axis=2))

    def without_rows(self, X: Any, y: Indices, kept: Mask) -> "Moments":
        """Return the moments of the kept rows, given that these are the moments of all of X."""
        if sparse.issparse(X):
            return self._of_stored(X, y, kept, len(self.count))
        moments, unreliable = self._moved(X, y, ~kept, -1.0)
        if unreliable:
            lost = (moments.ss < RELIABLE_SHARE * self.ss).any(axis=0)
            moments._recount(X, y, kept, np.flatnonzero(lost))
        return moments

    def drop_cells(self, X: Any, y: Indices, kept: Mask, cells: Cells) -> None:
        """Take cells out of these moments, in place. Those of rows not kept are ignored."""
        before = np.empty(len(cells.rows))
        if _subtract_cells(self.count, self.mean, self.ss, y, kept, *cells, before):
            lost = self.ss[y[cells.rows], cells.genes] < RELIABLE_SHARE * before
            self._recount(X, y, kept, np.unique(cells.genes[lost]), cells)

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
        seen = self.count[:, genes] > 0
        usable: Any = seen.all(axis=0) & self.ss[:, genes].any(axis=0)
        if usable.all():
            return usable & (len(seen) > 1)
        return (seen.sum(axis=0) > 1) & (self.take(genes).blind()[2] > 0)

    @classmethod
    def _of_stored(cls, X: Any, y: Indices, kept: Mask, n_classes: int) -> "Moments":
        """Zeros add nothing to sums about 0, so only the stored values are read."""
        sums = np.zeros((X.shape[1], n_classes + 1, 3))
        _add_stored(read_only(X.data), X.indices, X.indptr, np.where(kept, y, n_classes), sums)
        gaps, total, squares = np.ascontiguousarray(sums[:, :-1].T)
        count = np.bincount(y[kept], minlength=n_classes)[:, None] - gaps
        mean = total / np.maximum(count, 1)
        moments = cls(count, mean, squares - mean * total)
        lost = (moments.ss < RELIABLE_SHARE * squares).any(axis=0)
        moments._recount(X, y, kept, np.flatnonzero(lost))
        return moments

    def _moved(self, X: Floats, y: Indices, moving: Mask, sign: float) -> tuple["Moments", bool]:
        """Add (+1) or subtract (−1) some rows, and tell whether any sum became unreliable."""
        after, rows = np.empty((3, *self.count.shape)), moving.nonzero()[0]
        rows = rows[y[rows].argsort(kind="stable")]
        starts = y[rows].searchsorted(np.arange(len(self.count) + 1))
        before, work = (self.count, self.mean, self.ss), np.zeros(3 * BLOCK)
        unreliable = _move_rows(read_only(X), rows, starts, sign, *before, after, work)
        return Moments(after[0], after[1], after[2]), unreliable

    def _recount(
        self, X: Any, y: Indices, kept: Mask, genes: Indices, cells: Cells = NO_CELLS
    ) -> None:
        """Add some genes up afresh, in place."""
        for start in range(0, len(genes), width := 1 + _CELLS_RECOUNTED // len(y)):
            some = genes[start : start + width]
            values = X[:, some].toarray(order="C") if sparse.issparse(X) else X.take(some, axis=1)
            gone, columns = cells.of_genes(some)
            values[cells.rows[gone], columns] = np.nan
            new = Moments.of(values[kept], y[kept], len(self.count))
            self.count[:, some], self.mean[:, some], self.ss[:, some] = new.count, new.mean, new.ss


@compiled
def _merge_classes(count: Floats, mean: Floats, ss: Floats, out: Floats) -> None:
    n, centre, total = out[0], out[1], out[2]
    for c in range(len(count)):
        for g in range(len(n)):
            distance, both = mean[c, g] - centre[g], n[g] + count[c, g]
            shift = count[c, g] / (both + 1e-300) * distance
            total[g] += ss[c, g] + n[g] * shift * distance
            n[g], centre[g] = both, centre[g] + shift


@compiled
def _move_rows(
    X: Floats,
    rows: Indices,
    starts: Indices,
    sign: float,
    count: Floats,
    mean: Floats,
    ss: Floats,
    after: Floats,
    work: Floats,
) -> bool:
    """With d the distances from the old mean, it moves by ±Σd/n, and ss by ±Σd² − (Σd)²/n.

    The rows of class c lie between ``starts[c]`` and the next. ``work`` holds a block's running
    count, Σd and Σd², end to end, and must start at 0.
    """
    unreliable, n_genes = np.intp(0), len(count[0])  # 0 and shape[1] compile slower
    for c in range(len(count)):
        last = starts[c + 1] - 1
        for start in range(0, n_genes, BLOCK):
            width = min(n_genes - start, BLOCK)
            for i in range(starts[c], last + 1, 4):  # four rows at once go twice as fast
                four = (
                    rows[i],
                    rows[min(i + 1, last)],
                    rows[min(i + 2, last)],
                    rows[min(i + 3, last)],
                )
                for at in range(width):
                    g = np.uintp(start + at)
                    moved, total, squares = work[at], work[BLOCK + at], work[2 * BLOCK + at]
                    for j in range(4):
                        d = X[np.uintp(four[j]), g] - mean[c, g]
                        seen = (d == d) & (i + j <= last)
                        d = d if seen else 0.0
                        moved, total, squares = moved + 1.0 * seen, total + d, squares + d * d
                    work[at], work[BLOCK + at], work[2 * BLOCK + at] = moved, total, squares
            for at in range(width):
                g = np.uintp(start + at)
                size, total = count[c, g] + sign * work[at], sign * work[BLOCK + at]
                shift, before = total / max(size, 1.0), ss[c, g]
                centre = mean[c, g] + shift
                left = before + sign * work[2 * BLOCK + at] - shift * total
                if not size:
                    centre = left = 0.0
                unreliable += left < RELIABLE_SHARE * before
                after[0, c, g], after[1, c, g], after[2, c, g] = size, centre, left
                work[at] = work[BLOCK + at] = work[2 * BLOCK + at] = 0.0
    return bool(unreliable)


@compiled
def _subtract_cells(
    count: Floats,
    mean: Floats,
    ss: Floats,
    y: Indices,
    kept: Mask,
    rows: Indices,
    genes: Indices,
    values: Floats,
    before: Floats,
) -> bool:
    """Return whether any sum of squares has fallen too far below what it was ``before`` a cell."""
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        c, g, leaves = np.uintp(y[row]), np.uintp(genes[i]), np.float64(kept[row])
        n, centre, old = count[c, g] - leaves, mean[c, g], ss[c, g]
        distance, any_left = values[i] - centre, min(n, 1.0)
        shift = leaves / max(n, 1.0) * distance
        before[i], count[c, g], mean[c, g] = old * leaves, n, (centre - shift) * any_left
        ss[c, g] = (old - (n + leaves) * shift * distance) * any_left
    for i in range(len(rows)):
        if ss[np.uintp(y[np.uintp(rows[i])]), np.uintp(genes[i])] < RELIABLE_SHARE * before[i]:
            return True
    return False


@compiled
def _add_stored(values: Floats, rows: Indices, starts: Indices, y: Indices, sums: Floats) -> None:
    """Add up the gaps, values and squares of compressed columns, by gene and class."""
    for g in range(len(sums)):
        for i in range(np.uintp(starts[g]), np.uintp(starts[g + 1])):
            c, x = np.uintp(y[np.uintp(rows[i])]), np.float64(values[i])
            if x == x:
                sums[g, c, 1] += x
                sums[g, c, 2] += x * x
            else:
                sums[g, c, 0] += 1
