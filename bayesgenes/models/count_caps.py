"""A ceiling on each gene's counts, set blind to class.

Real counts have longer tails than the negative binomial. One count far above the rest raises the
mean of whichever class it falls in, and so passes for a marker: uncapped, shuffled labels give
discoveries nearly every time. One zero among high counts inflates the dispersion, and hides a
real difference.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled

# At most one count in this many is capped, and only if it is this many times the next.
ONE_IN, HEADROOM = 10, 2.0
# A zero is a failed measurement if the gene's other counts give it less than this chance.
LEAST_CHANCE = 1e-3


def cap_counts(X: Floats, sizes: Floats, class_counts: Indices) -> Floats:
    """Round counts and lower the wild ones, in place. A wild zero becomes a gap.

    Under half of the smallest class can be capped, and under half of a gene's positive counts, so
    that the markers of a small class and the genes that are seldom on are left as they are.
    """
    smallest = int(class_counts[class_counts > 0].min())
    most = min(max(len(X) // ONE_IN, 1), (smallest - 1) // 2)
    genes, spared = _suspects(X, 1 / sizes, most)
    counts = X[:, genes]
    descending = np.sort(-counts.T / sizes, axis=1)
    limit = -HEADROOM * descending[np.arange(len(genes)), spared] * sizes[:, None]
    limit += 3 * np.sqrt(limit)  # room for Poisson noise
    X[:, genes] = np.minimum(counts, np.ceil(limit))
    _blank_zeros(X, sizes, most)
    return X


@compiled
def _blank_zeros(X: Floats, sizes: Floats, most: int) -> None:
    """Judge a gene's few zeros by the negative binomial with the moments of its other counts."""
    zeros, n, total, squares = np.zeros((4, X.shape[1]))
    for row in range(len(X)):
        for g in range(X.shape[1]):
            level = X[row, g] * (1 / sizes[row]) if X[row, g] > 0 else 0.0
            zeros[g], n[g] = zeros[g] + (X[row, g] == 0), n[g] + (level > 0)
            total[g], squares[g] = total[g] + level, squares[g] + level * level
    for g in range(X.shape[1]):
        if 0 < zeros[g] <= most and n[g] > 2:
            mean = total[g] / n[g]
            dispersion = max(((squares[g] - mean * total[g]) / (n[g] - 1) - mean) / mean**2, 0.05)
            for row in range(len(X)):
                surprise = np.log1p(dispersion * mean * sizes[row]) if X[row, g] == 0 else 0.0
                if surprise > -dispersion * np.log(LEAST_CHANCE):
                    X[row, g] = np.nan


@compiled
def _suspects(X: Floats, inverse_sizes: Floats, most: int) -> tuple[Indices, Indices]:
    """Round X; return the genes that may have a wild count, and how many each may have."""
    top, positive, near = np.zeros(X.shape[1]), np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for row in range(len(X)):
        for g in range(X.shape[1]):
            x = X[row, g] = np.rint(X[row, g])
            level = x * inverse_sizes[row] if x > 1 else 0.0
            top[g] = level if level > top[g] else top[g]
            positive[g] += 1.0 if x > 0 else 0.0
    for row in range(len(X)):
        for g in range(X.shape[1]):
            near[g] += 1.0 if HEADROOM * X[row, g] * inverse_sizes[row] >= top[g] else 0.0
    genes, spared, n = np.empty(len(top), np.intp), np.empty(len(top), np.intp), 0
    for g in range(len(top)):
        genes[n], spared[n] = g, min(most, (int(positive[g]) - 1) // 2)
        n += near[g] <= spared[n]
    return genes[:n], spared[:n]
