"""The genes that are worth an integral in a fold that only tunes a classifier."""

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
from bayesgenes.data.matrix import dense
from bayesgenes.data.rows import gene_blocks
from bayesgenes.training.states import states_of
from bayesgenes.training.view import Training

# The list for k genes holds this many times k, and at least this many more. Among few samples
# the two rankings agree less, so those more have at least this many values in all.
TIMES, MORE, MORE_VALUES = 2, 100, 2500


class Shortlist:
    """Lists, in folds of a training set, the genes whose classes explain most of their variance.

    Values are divided by their samples' ``sizes``, and clipped at ``reach`` from ``middle``. The
    model's ``prior_ss`` is added to their sums of squares.
    """

    def __init__(
        self,
        training: Training,
        k: int,
        sizes: Floats,
        middle: Floats,
        reach: Floats,
        prior_ss: Floats | float,
    ) -> None:
        self.training, self.clipping, self.scales = training, (middle, reach), 1 / sizes
        self.length, self.prior_ss = TIMES * k + max(MORE, MORE_VALUES // len(sizes)), prior_ss
        self.whole = self._sums(slice(None)) if self.length < training.n_genes else None

    def left_out(self, fold: Training) -> Mask:
        """Return which of the training samples a fold lacks."""
        lacking = np.ones(len(fold.data.y), bool)
        lacking[fold.rows] = False
        return lacking[self.training.rows]

    def genes(self, fold: Training) -> Indices:
        """Return the fold's list, with any genes whose gaps or outliers follow its classes."""
        if self.whole is None:
            return np.arange(fold.n_genes)
        count, total, squares = self.whole - self._sums(self.left_out(fold))
        blind, squares = total.sum(axis=0) ** 2 / np.maximum(count.sum(axis=0), 1), squares[0]
        between = (total**2 / np.maximum(count, 1)).sum(axis=0) - blind
        share = np.where(fold.comparable(), between / (squares - blind + self.prior_ss), -1.0)
        # Ties are kept whole, so that the order of the genes cannot matter.
        listed = share >= np.partition(share, -self.length)[-self.length] - 1e-9
        listed[states_of(fold).genes] = True
        return np.flatnonzero(listed)

    def _sums(self, some: Mask | slice) -> Floats:
        X, (middle, reach) = self.training.data.X, self.clipping
        sums = np.zeros((3, self.training.n_classes, X.shape[1]))
        samples = self.training.rows[some], self.training.y[some], self.scales[some]
        for genes in gene_blocks(X) if sparse.issparse(X) else [slice(0, None)]:
            _add_clipped(
                dense(X[:, genes]), *samples, middle[genes], reach[genes], genes.start, sums
            )
        return sums


def placed(values: Floats, genes: Indices, fold: Training) -> Floats:
    """Spread the values of some genes, on the last axis, over all genes. The others get NaN."""
    spread = np.full((*values.shape[:-1], fold.n_genes), np.nan)
    spread[..., genes] = values
    return spread


@compiled
def _add_clipped(
    X: Floats,
    rows: Indices,
    y: Indices,
    scales: Floats,
    middle: Floats,
    reach: Floats,
    start: int,
    sums: Floats,
) -> None:
    """Add up numbers and values by class, and squares under the first, from gene ``start`` on."""
    for i in range(len(rows)):
        x, scale, squares = X[rows[i]], scales[i], sums[2, 0, start:]
        count, total = sums[0, y[i], start:], sums[1, y[i], start:]
        for g in range(len(middle)):
            value, limit = x[g] * scale - middle[g], reach[g]
            count[g] += 1.0 if value == value else 0.0
            value = value if value == value else 0.0
            value = value if value < limit else limit
            value = value if value > -limit else -limit
            total[g] += value
            squares[g] += value * value
