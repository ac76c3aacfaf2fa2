"""Each gene sorted once, for all the folds and permutations that need its order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled, read_only
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.data.matrix import row_major

# A thread takes this many cells, and sorts as many at a time as stay in the processor's cache.
_CELLS_PER_THREAD, _CELLS_PER_SORT = 2**18, 2**16
_MISSING = 1e300  # sorts last, as NaN would, but the vectorised sort takes no NaN


@dataclass(eq=False)
class SortedGenes:
    """The order of each gene's values, ascending, with the missing ones last."""

    X: Floats  # (samples, genes)
    rows: Indices  # (genes, samples): the row of the smallest value, of the next, and so on
    observed: Indices  # (genes,)
    repeats: Indices  # (genes,): at least the number of values that equal the one before them

    @classmethod
    def of(cls, X: Floats) -> "SortedGenes":
        n_samples, n_genes = X.shape
        rows = np.empty((n_genes, n_samples), np.uint16 if n_samples <= 2**16 else np.uint32)
        observed, repeats = np.empty((2, n_genes), np.intp)
        # A sort is thrice as fast as an argsort, so each value carries its row in its last bits.
        row_bits = 2 ** (n_samples - 1).bit_length() - 1
        X, width = read_only(X), max(16, _CELLS_PER_SORT // n_samples // 8 * 8)

        def sort(starts: range) -> None:
            work = np.empty((min(width, n_genes), n_samples))
            for start in starts:
                block, keys = slice(start, start + width), work[: n_genes - start]
                given = X, start, keys, keys.view(np.int64), row_bits
                _tag(*given)
                keys.sort()
                _record_order(*given, rows[block], observed[block], repeats[block])

        starts, each = range(0, n_genes, width), _CELLS_PER_THREAD // _CELLS_PER_SORT
        side_by_side(sort, [starts[i : i + each] for i in range(0, len(starts), each)])
        return cls(X, rows, observed, repeats)

    @cached_property
    def values(self) -> Floats:
        """The sorted values, (genes, samples). The outlier test does without this copy."""
        return row_major(np.take_along_axis(self.X.T, self.rows, axis=1))


@compiled
def _tag(X: Floats, start: int, keys: Floats, bits: Indices, row_bits: int) -> None:
    """Copy some genes into the rows of ``keys``, and mark their ``bits``."""
    for first in range(0, len(X), 8):  # a whole line of the cache at a time
        for g in range(len(keys)):
            for j in range(8):
                row = min(first + j, len(X) - 1)
                keys[g, np.uintp(row)] = X[np.uintp(row), np.uintp(start + g)]
    for g in range(len(keys)):
        for row in range(len(X)):
            key = keys[g, row]
            keys[g, row] = key + 0.0 if key < _MISSING else _MISSING  # −0 becomes 0
        for row in range(len(X)):
            bits[g, row] = bits[g, row] & ~row_bits | row


@compiled
def _record_order(
    X: Floats,
    start: int,
    keys: Floats,
    bits: Indices,
    row_bits: int,
    rows: Indices,
    observed: Indices,
    repeats: Indices,
) -> None:
    for g in range(len(keys)):
        column, order, seen, close = np.uintp(start + g), rows[g], 0, 0
        for place in range(len(X)):
            order[place] = bits[g, place] & row_bits
            seen += keys[g, place] < _MISSING / 2
        for place in range(seen - 1):
            close += (bits[g, place] ^ bits[g, place + 1]) & ~row_bits == 0
        observed[g], repeats[g], largest = seen, close, -np.inf
        for place in range(seen * (close > 0)):
            row, slot = order[place], place
            value = X[row, column]
            if value < largest:  # it differs from that only in the bits that were lent
                while slot and value < X[order[slot - 1], column]:
                    order[slot], slot = order[slot - 1], slot - 1
                order[slot] = row
            largest = value if value > largest else largest
