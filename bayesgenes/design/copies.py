"""Samples that are in the matrix twice. On both sides of a fold, they would predict each other."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.data.matrix import Matrix, dense

# Two samples with fewer different values than this, as on a panel of scores, can agree by chance.
FEWEST_VALUES = 8
_GENES_GLANCED_AT = 32


def with_copies(X: Matrix, y: Indices, groups: Indices | None, ids: pd.Index) -> Indices | None:
    """Return the groups, with those that hold copies of one sample joined."""
    original = _originals(X)
    rows = np.flatnonzero(original != np.arange(len(y)))
    if not len(rows):
        return groups
    if len(clash := rows[y[rows] != y[original[rows]]]):
        raise ValueError(
            f"Samples {name_some(ids[[original[clash[0]], clash[0]]])} have the same values but "
            "different outcomes, so one is a mislabelled copy of the other. Leave both out, or "
            "the wrong one."
        )
    groups = np.arange(len(y)) if groups is None else groups
    links = np.ones(len(rows)), (groups[rows], groups[original[rows]])
    joined = connected_components(sparse.coo_array(links, (groups.max() + 1,) * 2))[1]
    return joined[groups].astype(np.intp)


def _originals(X: Matrix) -> Indices:
    """Return, for each row, the first that is equal to it."""
    original = np.arange(X.shape[0])
    # Rows whose sums over a few genes differ, which is nearly all of them, need no further look.
    weights = np.sqrt(np.arange(2, 2 + X.shape[1]))
    if sparse.issparse(X):
        width = X.shape[1] // 16 + 1  # in parts, as SciPy copies float32 values to float64
        parts = [slice(start, start + width) for start in range(0, X.shape[1], width)]
        sums = sum(X[:, genes] @ weights[genes] for genes in parts)
    else:
        some = X[:, :: X.shape[1] // _GENES_GLANCED_AT + 1]
        sums = np.nansum(some * weights[: some.shape[1]], axis=1)
    _, kind, counts = np.unique(sums, return_inverse=True, return_counts=True)
    suspects = np.flatnonzero(counts[kind] > 1)
    if sparse.issparse(X) and len(suspects):
        suspects = suspects[np.bincount(X.indices, minlength=len(kind))[suspects] >= FEWEST_VALUES]
    by_row = X.tocsr() if sparse.issparse(X) and len(suspects) else X
    seen: dict[int, int] = {}
    for row in suspects.tolist():
        values = np.nan_to_num(dense(by_row[[row]]), nan=np.inf) + 0.0  # one NaN and one zero
        first = seen.setdefault(hash(values.tobytes()), row)
        if first != row and len(np.unique(values)) >= FEWEST_VALUES:
            original[row] = first
    return original
