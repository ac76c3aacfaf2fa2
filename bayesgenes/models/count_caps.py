"""A ceiling on each gene's counts, set blind to class.

Real counts have longer tails than the negative binomial. One count far above the rest raises the
mean of whichever class it falls in, and so passes for a marker: uncapped, shuffled labels give
discoveries nearly every time. One zero among high counts inflates the dispersion, and hides a
real difference.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices

# At most one count in this many is capped, and only if it is this many times the next.
ONE_IN, HEADROOM = 10, 2.0
# A zero is a failed measurement if the gene's other counts give it less than this chance.
LEAST_CHANCE = 1e-3


def cap_counts(X: Floats, sizes: Floats, class_counts: Indices) -> Floats:
    """Lower wild counts, in place, and return the ceilings at size 1. A wild zero becomes a gap.

    Under half of the smallest class can be capped, and under half of a gene's positive counts, so
    that the markers of a small class and the genes that are seldom on are left as they are.
    """
    smallest = int(class_counts[class_counts > 0].min())
    most = min(max(len(X) // ONE_IN, 1), (smallest - 1) // 2)
    levels = np.multiply(X, -1 / sizes[:, None], dtype=np.float32)  # which sorts twice as fast
    descending = levels.T.copy()
    descending.sort(axis=1)
    positive = np.count_nonzero(descending[:, : 2 * most + 1] < 0, axis=1)
    ceiling = -HEADROOM * descending[np.arange(X.shape[1]), np.maximum(positive - 1, 0) // 2]
    rows, genes = np.divmod(np.flatnonzero(levels < -ceiling), X.shape[1])
    ceiling = ceiling.astype(float)
    limit = ceiling[genes] * sizes[rows]
    limit += 3 * np.sqrt(limit)  # room for Poisson noise
    X[rows, genes] = np.minimum(X[rows, genes], np.ceil(limit))
    # The last of a gene with gaps is NaN, so that gene is looked at too.
    genes = np.flatnonzero(~(descending[:, -1] < 0) & (descending[:, -1 - most] != 0))
    X[:, genes] = _without_wild_zeros(X[:, genes], sizes[:, None], most)
    return ceiling


def _without_wild_zeros(X: Floats, sizes: Floats, most: int) -> Floats:
    """Judge a gene's few zeros by the negative binomial with the moments of its other counts."""
    levels, n, zeros = np.fmax(X, 0) / sizes, (X > 0).sum(axis=0), X == 0
    mean = np.maximum(levels.sum(axis=0), 1e-9) / np.maximum(n, 1)
    variance = ((levels**2).sum(axis=0) - n * mean**2) / np.maximum(n - 1, 1)
    dispersion = np.maximum((variance - mean) / mean**2, 0.05)
    # A zero has the chance (1 + dispersion · mean · size)^(−1/dispersion).
    least_size = np.expm1(np.minimum(-dispersion * np.log(LEAST_CHANCE), 600)) / (dispersion * mean)
    few = (zeros.sum(axis=0) <= most) & (n > 2)
    return np.where(zeros & few & (sizes > least_size), np.nan, X)
