"""Log counts per million, for sequencing data."""

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.data.matrix import Matrix
from bayesgenes.data.transforms.base import Transform


class LibrarySize(Transform):
    """Turn counts into log₂(1 + counts per ``total``).

    A sample's library size is the sum of its counts. If some genes are missing or absent, the sum
    is scaled up by the share of the reads that those genes held in training. Zeros stay zeros, so
    sparse data stays sparse.

    Distrust the result if a few genes take most of the reads in one class only (all the others
    then seem to fall), or if one class was sequenced much less deeply (it then has more zeros).

    Parameters
    ----------
    total : float
        The size that every library is scaled to. 10,000 is usual for single cells.

    Attributes
    ----------
    shares_ : array of shape (n_genes,)
        Each gene's share of the reads in training.

    Examples
    --------
    >>> LibrarySize(total=10).fit_transform([[0, 30, 70], [0, 3, 7]])
    array([[0., 2., 3.],
           [0., 2., 3.]])
    """

    learnt = ("shares_",)

    def __init__(self, total: float = 1e6) -> None:
        self.total = total

    def _learn(self, X: Matrix) -> None:
        if not 0 < self.total < np.inf:
            raise ValueError(f"total must be a positive number; got {self.total!r}.")
        counts, gaps = _counts_and_gaps(X)
        observed = X.shape[0] - (0 if gaps is None else _sums(gaps, 0))
        means = _sums(counts, 0) / np.maximum(observed, 1)
        self.shares_ = means / (means.sum() or 1)

    def _levels(self) -> Floats:
        return self.shares_

    def _apply(self, X: Matrix, genes: Indices) -> Matrix:
        counts, gaps = _counts_and_gaps(X)
        sizes, shares = _sums(counts, 1), self.shares_[genes]
        covered = np.full(len(sizes), shares.sum() if len(genes) < len(self.shares_) else 1.0)
        if gaps is not None:
            covered -= gaps @ shares
        factors = self.total * np.where(covered > 0, covered, 1) / np.where(sizes > 0, sizes, 1)
        if not sparse.issparse(X):
            return np.log2(1 + X * factors[:, None])
        logs = X.copy()  # compressed columns, so the indices are rows
        logs.data = np.log2(1 + X.data * factors[X.indices])
        return logs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _counts_and_gaps(X: Matrix) -> tuple[Matrix, Matrix | None]:
    """Return the counts with 0 for NaN, and a matrix that marks the NaNs if there are any."""
    cells = X.data if sparse.issparse(X) else X
    if (cells < 0).any():
        raise ValueError(
            f"Negative values in data passed to LibrarySize (down to {np.nanmin(cells):g}), so "
            "these are not counts. Use LogIntensity for intensities, and nothing for logarithms; a "
            "model that was fitted to counts needs counts."
        )
    gaps = np.isnan(cells)
    if not gaps.any():
        return X, None
    if not sparse.issparse(X):
        return np.nan_to_num(X), gaps
    counts, marks = X.copy(), X.copy()
    counts.data, marks.data = np.nan_to_num(cells), gaps.astype(float)
    return counts, marks


def _sums(X: Matrix, axis: int) -> Floats:
    return np.asarray(X.sum(axis=axis)).ravel()
