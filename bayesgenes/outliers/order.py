"""Each gene sorted once, for all the folds and permutations that need its order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled, read_only
from bayesgenes.data.matrix import row_major

_CELLS_PER_SORT = 2**17
_LONG = 1000  # samples, from which a call for each gene costs less than it saves


@dataclass(eq=False)
class SortedGenes:
    """The order of each gene's values, ascending, with the missing ones last."""

    X: Floats  # (samples, genes)
    rows: Indices  # (genes, samples): the row of the smallest value, of the next, and so on
    observed: Indices  # (genes,)
    repeats: Indices  # (genes,): how many values equal the one before them

    @classmethod
    def of(cls, X: Floats) -> "SortedGenes":
        n_samples, n_genes = X.shape
        rows = np.empty((n_genes, n_samples), np.uint16 if n_samples <= 2**16 else np.uint32)
        observed, repeats = np.empty((2, n_genes), np.intp)
        width = max(16, _CELLS_PER_SORT // n_samples)
        for start in range(0, n_genes, width):
            block = slice(start, start + width)
            part = row_major(np.fmin(X[:, block], np.inf).T)  # the vectorised sort takes no NaN
            _record_order(part, _argsort(part), rows[block], observed[block], repeats[block])
        return cls(read_only(X), rows, observed, repeats)

    @cached_property
    def values(self) -> Floats:
        """The sorted values, (genes, samples). The outlier test does without this copy."""
        return row_major(np.take_along_axis(self.X.T, self.rows, axis=1))


def _argsort(genes: Floats) -> Indices:
    """Sort each row. Long rows that are mostly at their minimum, as sparse ones are, skip it."""
    if genes.shape[1] < _LONG or (above := genes > genes.min(axis=1, keepdims=True)).mean() > 0.5:
        return genes.argsort(axis=1)
    order = np.empty(genes.shape, np.intp)
    for values, is_above, out in zip(genes, above, order, strict=True):
        rest = is_above.nonzero()[0]
        np.concatenate([(~is_above).nonzero()[0], rest[values[rest].argsort()]], out=out)
    return order


@compiled
def _record_order(
    part: Floats, order: Indices, rows: Indices, observed: Indices, repeats: Indices
) -> None:
    for g in range(len(part)):
        previous, seen, tied = -np.inf, 0, 0
        for place in range(part.shape[1]):
            row = np.uintp(order[g, place])
            value = part[g, row]
            rows[g, place] = row
            seen, tied = seen + (value < np.inf), tied + (value - previous == 0)
            previous = value
        observed[g], repeats[g] = seen, tied
