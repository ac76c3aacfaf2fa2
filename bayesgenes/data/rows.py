"""Held-out rows of a matrix, of which a classifier reads only a few columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.data.matrix import Matrix, dense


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
        return self.X.take(rows[:, None] * self.X.shape[1] + genes)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.asarray(self[:, :], dtype)
