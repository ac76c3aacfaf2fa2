"""The ESD test of a sparse matrix, without making it dense.

In most of its genes the zeros are a floor, which is left out of the test. What is tested is then
just the stored values, and those are packed side by side.
"""

from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Cells, Moments
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.data.matrix import dense, row_major
from bayesgenes.outliers.esd import ONE_IN, extreme_cells
from bayesgenes.outliers.order import SortedGenes

_CELLS_AT_ONCE = 2**18


def extreme_stored(X: Any, tested: Mask, count: Floats, alpha: float) -> Cells:
    """Do as ``extreme_cells`` for compressed columns, which have ``count`` tested values each."""

    def test(genes: Indices) -> Cells:
        return _test(X[:, genes], genes, tested, count[genes], alpha)

    return Cells.merge(side_by_side(test, _alike(np.diff(X.indptr))))


def _alike(lengths: Indices) -> list[Indices]:
    """Split the genes into sets that store about as many values, so that they pack tightly."""
    order, sets = np.argsort(-lengths, kind="stable"), []
    while len(order):
        genes, order = np.split(order, [1 + _CELLS_AT_ONCE // max(lengths[order[0]], 1)])
        sets.append(genes)
    return sets


def _test(X: Any, genes: Indices, tested: Mask, count: Floats, alpha: float) -> Cells:
    lengths, most = np.diff(X.indptr), np.maximum(count // ONE_IN, 1)
    packed = np.full((len(genes), lengths.max(initial=1)), np.nan, X.dtype)
    counted = tested[X.indices] & (X.data != 0)
    packed[np.arange(packed.shape[1]) < lengths[:, None]] = np.where(counted, X.data, np.nan)
    n_others = np.count_nonzero(packed == packed, axis=1)
    low, high = np.fmin.reduce(packed, axis=1), np.fmax.reduce(packed, axis=1)
    floored = ((low > 0) | (high < 0)) & (count - n_others > most)

    far_end: Any = np.where(low > 0, high, low)
    at_end = packed == far_end[:, None]
    packed[~floored[:, None] | at_end & (at_end.sum(axis=1) > most)[:, None]] = np.nan
    ordered = SortedGenes.of(row_major(packed.T))
    ordered.repeats[:] = 0  # the floor and the ceiling are out, and the next ties are neither
    places, columns, values = _among(ordered, alpha)
    parts = [Cells(X.indices[X.indptr[columns] + places].astype(np.intp), genes[columns], values)]

    # If the test can remove all but the zeros, it is void.
    others, rows = np.flatnonzero(~floored & (n_others > most)), np.flatnonzero(tested)
    for start in range(0, len(others), width := 1 + _CELLS_AT_ONCE // len(rows)):
        some = others[start : start + width]
        places, columns, values = _among(SortedGenes.of(dense(X[:, some])[rows]), alpha)
        parts.append(Cells(rows[places], genes[some[columns]], values))
    return Cells.join(parts)


def _among(ordered: SortedGenes, alpha: float) -> Cells:
    everyone = np.ones(len(ordered.X), bool)
    moments = Moments.of(ordered.X, np.zeros(len(everyone), np.intp), 1).blind()
    return extreme_cells(ordered, everyone, moments, alpha, repeat=True)
