"""Many views of one matrix as arrays, with no ``Training`` for each.

A view is a row of class codes, in which −1 marks a sample that is left out. The ``members`` of
views are (views, classes, samples), with 1 where a sample is in a class.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes._helpers.moments import Moments
from bayesgenes.training.view import Training


class Stack:
    """All or some genes of a training set.

    Attributes
    ----------
    genes : their positions
    raw : (samples, genes)
    by_gene : (genes, samples), with NaN for what a class-blind rule has flagged
    """

    def __init__(self, training: Training, genes: Indices | None = None) -> None:
        X, (rows, columns, _) = training.data.X, training.flagged
        if genes is not None:
            which, columns = training.flagged.of_genes(genes)
            X, rows = training.raw(slice(None))[:, genes], rows[which]
        elif len(training.rows) < len(X):
            X = X[training.rows]
        self._training = training
        self.genes = np.arange(training.n_genes) if genes is None else genes
        self.raw, self.by_gene = X, np.array(X.T, np.float64, order="C")
        self.by_gene[columns, rows] = np.nan

    @classmethod
    def of_lists(cls, training: Training, listed: Indices) -> tuple["Stack", Indices]:
        """Return the stack of the genes in any of (views, genes), and their places in it."""
        genes = np.bincount(listed.ravel()).nonzero()[0]
        return cls(training, genes), genes.searchsorted(listed)

    @staticmethod
    def suits(training: Training) -> bool:
        """Tell whether class moments say everything, and outliers are flagged blind to class."""
        rule = training.outliers
        return (
            training.diagonal and not training.design.has_repeats and (rule is None or rule.blind)
        )

    def gene_ranks(self, genes: Indices) -> Indices:
        return self._training.gene_ranks[self.genes[genes]]

    def moments(self, members: Floats, genes: Indices) -> Moments:
        """Return those of (views, k) genes, end to end."""
        found = np.empty((3, members.shape[1], *genes.shape))
        _moments(self.by_gene, members, genes, np.empty(members.shape[2], np.intp), found)
        return Moments(*found.reshape(3, members.shape[1], -1))


def members_of(labels: Indices, n_classes: int) -> Floats:
    return 1.0 * (labels[..., None, :] == np.arange(n_classes)[:, None])


def contrasts_of(members: Floats, kappa: float) -> tuple[Floats, Floats]:
    """Return (classes − 1, views, samples) weights, and the eigenvalues of a complete gene's I.

    The squares of such a gene's weighted sums add up to s'(I + κ)⁻¹s, as in ``Regression``.
    """
    sizes = members.sum(axis=2, keepdims=True)
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    centred = members - shares * members.sum(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(centred @ centred.mT)
    weights = (vectors.mT @ centred / np.sqrt(values[..., None] + kappa))[:, 1:]  # 0 is null
    return weights.swapaxes(0, 1), values


@compiled
def _moments(values: Floats, members: Floats, genes: Indices, rows: Indices, found: Floats) -> None:
    """Distances are taken from a value of the class, so that a large offset costs no precision."""
    n_samples, k = len(rows), len(genes[0])
    for view in range(len(genes) * (k > 0)):
        touched = 0.0  # reading ahead brings these genes into the cache much faster than summing
        for place in range(k):
            for row in range(0, n_samples, 8):
                touched += values[genes[view, place], row]
        found[0, 0, view, 0] = touched
        for c in range(len(members[0])):
            size = 0
            for row in range(n_samples):
                rows[size] = row
                size += members[view, c, row] > 0
            for place in range(k):
                x = values[genes[view, place]]
                n, origin, total, squares = 0, 0.0, 0.0, 0.0
                for i in range(size):
                    value = x[np.uintp(rows[i])]
                    if value == value:
                        origin = origin if n else value
                        distance = value - origin
                        n, total, squares = n + 1, total + distance, squares + distance * distance
                shift = total / max(n, 1)
                found[0, c, view, place], found[1, c, view, place] = n, origin + shift
                found[2, c, view, place] = squares - shift * total
