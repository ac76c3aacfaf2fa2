"""Each gene's training values in ascending order, for models that work from ranks or medians."""

from collections.abc import Iterator

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes.data.rows import gene_blocks
from bayesgenes.outliers.order import SortedGenes
from bayesgenes.training.view import Training

# The values, rows and observed counts of SortedGenes, and each row's class: −1 if it is held out.
View = tuple[Floats, Indices, Indices, Indices]


def sorted_view(training: Training, genes: Indices | slice) -> View:
    """Return what ``gather`` needs of some genes."""
    if training.outliers is None and (ordered := training.sorted_genes()):
        labels = np.full(len(training.data.y), -1, np.intp)
        labels[training.rows] = training.y
        return ordered.values[genes], ordered.rows[genes], ordered.observed[genes], labels
    ordered = SortedGenes.of(training.columns(genes))
    return ordered.values, ordered.rows, ordered.observed, training.y


def sorted_blocks(training: Training) -> Iterator[tuple[slice, View]]:
    """Yield blocks of genes, each with its view."""
    return ((genes, sorted_view(training, genes)) for genes in gene_blocks(training.data.X))


@compiled
def gather(
    values: Floats, rows: Indices, observed: int, labels: Indices, x: Floats, y: Indices
) -> int:
    """Put one gene's sorted training values in x and their classes in y, and return how many."""
    n = np.uintp(0)
    for i in range(observed):
        x[n], y[n] = values[i], labels[rows[i]]
        n += np.uintp(y[n] >= 0)
    return int(n)
