"""A quick look at the scale of the values, cheap enough to take at every fit."""

import numpy as np

from bayesgenes._helpers.arrays import Floats

# A log2 intensity or count stays below this: 2²⁵ is 33 million.
LARGEST_LOG = 25
# Scores and percentages stay at or below this.
LARGEST_SCORE = 100


def looks_like_counts(X: Floats) -> bool:
    """Tell whether a matrix plainly holds raw counts, from at most 2,048 of its cells.

    Counts are whole, never negative, and either large or strongly skewed. Small integer scores,
    percentages and rounded logarithms are neither.

    Examples
    --------
    >>> looks_like_counts(np.array([[0, 12, 3400], [1, 9, 2100]]))
    True
    >>> looks_like_counts(np.array([[0, 1, 2], [2, 2, 1]]))
    False
    """
    cells = X[:: len(X) // 8 + 1, :: X.shape[1] // 256 + 1]
    return are_counts(cells[np.isfinite(cells)])


def are_counts(cells: Floats) -> bool:
    """Apply the rule of ``looks_like_counts`` to all of some observed values."""
    if not cells.size or cells.min() < 0 or (cells != np.rint(cells)).any():
        return False
    top = cells.max()
    # Evenly spread values reach about twice their mean; counts reach many times theirs.
    return bool(top > LARGEST_SCORE or top > max(LARGEST_LOG, 4 * cells.mean()))
