"""Quantile normalisation against a distribution learnt in training."""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.data.matrix import Matrix, dense
from bayesgenes.data.transforms.base import Transform, row_blocks


class QuantileNormalizer(Transform):
    """Give every sample the same distribution of values.

    The target is the mean of the training samples' sorted values. Each value is replaced by the
    target at its rank within its own sample. Ties share their mean rank, and a sample with missing
    values has its ranks spread over the whole target.

    It takes no logarithm: apply it to logged values, or after ``LogIntensity``. It erases any
    real difference in distribution between classes, so it needs thousands of mostly unchanged
    genes.

    Attributes
    ----------
    target_ : array of shape (n_genes,)
        The sorted values that every sample is given.

    Examples
    --------
    >>> QuantileNormalizer().fit_transform([[1, 2, 6], [8, 4, 3]])
    array([[2., 3., 7.],
           [7., 3., 2.]])
    """

    learnt = ("target_",)

    def _learn(self, X: Matrix) -> None:
        grid, total, n = np.linspace(0, 1, X.shape[1]), np.zeros(X.shape[1]), 0
        for row in filter(len, (np.sort(row[row == row]) for row in dense(X))):
            if len(row) < len(grid):
                row = np.interp(grid, np.linspace(0, 1, len(row)), row)
            total, n = total + row, n + 1
        if not n:
            raise ValueError("QuantileNormalizer cannot be fitted: every value of X is missing.")
        self.target_ = total / n

    def _apply(self, X: Matrix, genes: Indices) -> Floats:
        normalized, grid = np.array(dense(X)), np.linspace(0, 1, len(self.target_))

        def normalise(rows: slice) -> None:
            for row in normalized[rows]:
                observed = row == row
                _, level, ties = np.unique(row[observed], return_inverse=True, return_counts=True)
                ranks = np.cumsum(ties) - (ties + 1) / 2
                places = ranks / (len(level) - 1) if len(level) > 1 else ranks + 0.5
                row[observed] = np.interp(places, grid, self.target_)[level]

        side_by_side(normalise, row_blocks(normalized))
        return normalized
