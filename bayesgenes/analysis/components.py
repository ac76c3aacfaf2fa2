"""The samples' first two principal components. Labels play no part."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.data.matrix import check_matrix, dense

MOST_GENES, MOST_SAMPLES, _GENES_AT_ONCE = 1000, 2000, 2000


class Components(NamedTuple):
    """The ``scores`` of the samples in ``rows``, and each component's share of the variance."""

    scores: pd.DataFrame
    shares: Floats
    rows: Indices
    n_genes: int


def components(X: pd.DataFrame, needed: Mask) -> Components | None:
    """Use the genes that vary most, and in a large study the ``needed`` samples and some others."""
    values, _, samples = check_matrix(X)
    order = np.random.default_rng(0).random(len(samples)) - needed
    rows = np.sort(np.argsort(order)[:MOST_SAMPLES])
    kept, squares = np.empty((len(rows), 0)), np.empty(0)
    for start in range(0, values.shape[1], _GENES_AT_ONCE):
        block = _centred(dense(values[:, start : start + _GENES_AT_ONCE][rows]))
        squares = np.append(squares, np.einsum("sg,sg->g", block, block))
        best = np.argsort(-squares, kind="stable")[: min(MOST_GENES, np.count_nonzero(squares))]
        kept, squares = np.hstack([kept, block])[:, best], squares[best]
    if min(len(rows) - 1, len(squares)) < 2:
        return None
    vectors, lengths, _ = randomized_svd(kept, 2, random_state=0)
    scores = pd.DataFrame(vectors * lengths, samples[rows], [1, 2])
    return Components(scores, lengths**2 / squares.sum(), rows, len(squares))


def _centred(X: Floats) -> Floats:
    """Put gaps at the mean. One typo could be a component, so a lone wild value is pulled in."""
    X = X.astype(float)
    if len(X) > 4:
        ordered, seen = np.sort(X, axis=0), np.count_nonzero(X == X, axis=0)
        low, high = ordered[1], ordered[seen - 2, np.arange(len(seen))]
        X = X.clip(low - 2 * (high - low), high + 2 * (high - low))
    X -= np.fmin.reduce(X)  # which leaves a constant gene at exactly 0
    means = np.nansum(X, axis=0) / np.maximum(np.count_nonzero(X == X, axis=0), 1)
    return np.where(X == X, X - means, 0.0)
