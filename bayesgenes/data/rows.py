"""Parts of a matrix: blocks of genes, and held-out rows of which few columns are read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.data.matrix import Matrix, dense

# How many cells are made dense at a time.
CELLS_PER_BLOCK = 2**22
# Fewer stay in the processor's cache, which pays if they are enough genes to fill its vectors.
_CELLS_IN_CACHE, _ENOUGH_GENES = 2**18, 512
# Rows are read whole if at least one gene in this many is wanted.
_SPARSEST_READ = 10


def gene_blocks(X: Matrix, width: int = 0) -> list[slice]:
    """Split the genes into blocks of this width, or else of one that suits most work."""
    in_cache = max(_CELLS_IN_CACHE // X.shape[0], _ENOUGH_GENES)
    width = width or max(1, min(in_cache, CELLS_PER_BLOCK // X.shape[0]))
    return [slice(start, start + width) for start in range(0, X.shape[1], width)]


@dataclass(frozen=True, eq=False)
class Rows:
    """Stands in for ``X[rows]`` without copying it.

    It supports ``[:, genes]``, ``[some_rows]`` and ``np.asarray``.
    """

    X: Matrix
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return Rows(self.X, self.rows[key])
        rows, genes = self.rows[key[0]], key[1]
        if sparse.issparse(self.X):
            return dense(self.X[:, genes].tocsr()[rows])
        if isinstance(genes, slice):
            return self.X[rows, genes]
        if _SPARSEST_READ * len(genes) < self.X.shape[1] or self.X.size < _CELLS_IN_CACHE:
            return self.X.take(rows[:, None] * self.X.shape[1] + genes)
        # Whole rows stream into the cache much faster than scattered cells are fetched.
        values, step = np.empty((len(rows), len(genes)), self.X.dtype), 1 + 2**16 // self.X.shape[1]
        for at in range(0, len(rows), step):
            values[at : at + step] = self.X[rows[at : at + step]].take(genes, axis=1)
        return values

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.asarray(self[:, :], dtype)
