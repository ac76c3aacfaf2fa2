"""Each gene sorted once, for all the folds and permutations that need its order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled, read_only
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.data.matrix import row_major

_CELLS_PER_SORT = 2**17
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
        width = max(16, _CELLS_PER_SORT // n_samples)

        def sort(start: int) -> None:
            block = slice(start, start + width)
            part = row_major(X[:, block].T).astype(np.float64, copy=False)
            keys = np.fmin(part, _MISSING)
            _tag(keys.view(np.int64), row_bits)
            keys.sort(axis=1)
            found = rows[block], observed[block], repeats[block]
            _record_order(read_only(part), keys.view(np.int64), row_bits, *found)

        side_by_side(sort, range(0, n_genes, width))
        return cls(read_only(X), rows, observed, repeats)

    @cached_property
    def values(self) -> Floats:
        """The sorted values, (genes, samples). The outlier test does without this copy."""
        return row_major(np.take_along_axis(self.X.T, self.rows, axis=1))


@compiled
def _tag(keys: Indices, row_bits: int) -> None:
    for g in range(len(keys)):
        for row in range(keys.shape[1]):
            keys[g, row] = keys[g, row] & ~row_bits | row


@compiled
def _record_order(
    part: Floats, keys: Indices, row_bits: int, rows: Indices, observed: Indices, repeats: Indices
) -> None:
    for g in range(len(part)):
        largest, seen, tied = -np.inf, 0, 0
        for place in range(part.shape[1]):
            row = np.uintp(keys[g, place] & row_bits)
            value, slot = part[g, row], place
            if value < largest:  # it differs from its neighbours only in the bits that were lent
                while slot and value < part[g, rows[g, slot - 1]]:
                    rows[g, slot], slot = rows[g, slot - 1], slot - 1
                tied += 1
            rows[g, slot] = row
            seen, tied, largest = (
                seen + (value == value),
                tied + (value == largest),
                max(largest, value),
            )
        observed[g], repeats[g] = seen, tied
