"""Each gene's training values in ascending order, for models that work from ranks or medians."""

from collections.abc import Iterator

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes.outliers.order import SortedGenes
from bayesgenes.training.view import Training

# The values, rows and observed counts of SortedGenes, and each row's class: −1 if it is held out.
View = tuple[Floats, Indices, Indices, Indices]


def sorted_blocks(training: Training) -> Iterator[tuple[slice, View]]:
    """Yield blocks of genes, each with what ``gather`` needs."""
    if training.outliers is None and (ordered := training.sorted_genes()):
        labels = np.full(len(training.data.y), -1, np.intp)
        labels[training.rows] = training.y
        yield slice(None), (ordered.values, ordered.rows, ordered.observed, labels)
    else:
        for genes, values in training.blocks():
            ordered = SortedGenes.of(values)
            yield genes, (ordered.values, ordered.rows, ordered.observed, training.y)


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
