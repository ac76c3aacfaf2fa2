"""Tests of whether outliers gather in a sample, in a batch or in a gene.

None of them takes the cells of the matrix for independent trials. Sound arrays differ tenfold in
their share of outliers, and correlated genes are flagged together.
"""

import numpy as np
from scipy.special import betainc, gammaln, pdtrc, softmax
from scipy.stats import mannwhitneyu

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.outliers.esd import ONE_IN

# Gamma shapes for the samples' rates: from a spread far wider than exponential, to none at all.
_SHAPES = np.geomspace(0.25, 1000, 19)
# Mean rates, as multiples of a first guess. They are densest where a large study's posterior lies.
_MULTIPLES = np.exp(np.sinh(np.linspace(-2.2, 2.2, 61)))
# Evenly spaced order statistics that stand for a larger study. The tail is well known by then.
_MOST_FITTED = 200
# Genes this correlated are often outliers together, for one cause.
_LINKED = 0.5
# The ESD test removes values in runs, so clean genes have three or four outliers on one side far
# more often than a Poisson law with their mean allows. This much added to the mean covers that.
_RUN_ALLOWANCE = 0.25


def sample_p_values(counts: Indices, observed: Indices) -> Floats:
    """Return the chance that an array like the others has so many outliers, or more.

    Counts are Poisson, with a rate per observed value that varies between arrays as a gamma
    variable. Its mean and shape are integrated out on a grid, so a small study gives cautious
    answers. The worst fifth count only as being above the rest: bad arrays cannot hide each other.
    """
    seen = np.flatnonzero(observed)
    if not counts.any():
        return np.ones(len(counts))
    order = seen[np.lexsort((observed[seen], counts[seen] / observed[seen]))]
    order = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_FITTED)).round().astype(int)]
    k, n = counts[order], observed[order]
    last = len(order) - 1 - max(len(order) // ONE_IN, 1)
    limit = k[last] * n // n[last]
    above = k > limit

    guess = (np.minimum(k, limit + 1).sum() + 1) / n.sum()
    rate, shape = (grid.reshape(-1, 1) for grid in np.meshgrid(guess * _MULTIPLES, _SHAPES))
    exact, mean = k[~above], rate * n[~above]
    log_weight = (
        gammaln(exact + shape)
        - gammaln(shape)
        - shape * np.log1p(mean / shape)
        - exact * np.log1p(shape / mean)
    ).sum(axis=1)
    log_weight += np.log(_tail(limit[above] + 1, rate * n[above], shape) + 1e-300).sum(axis=1)
    # Flat in the logarithms of both, whatever the spacing of the grid.
    weight = softmax(log_weight + np.tile(np.log(np.gradient(np.log(_MULTIPLES))), len(_SHAPES)))

    pairs, inverse = np.unique(np.stack([counts, observed]), axis=1, return_inverse=True)
    p_values, points = np.zeros(pairs.shape[1]), np.flatnonzero(weight > 1e-12)
    for some in np.array_split(points, len(_SHAPES)):
        p_values += weight[some] @ _tail(pairs[0], rate[some] * pairs[1], shape[some])
    return np.minimum(p_values, 1)[inverse.ravel()]


def independent_genes(values: Floats) -> int:
    """Count the genes of a (samples, genes) array, with each set of correlated ones as one."""
    seen = ~np.isnan(values)
    centred = np.where(seen, values - np.nansum(values, 0) / np.maximum(seen.sum(0), 1), 0.0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    # In a small study the bar is three standard errors, so that chance links few genes.
    linked = np.abs(unit.T @ unit) > max(_LINKED, 3 / np.sqrt(len(values)))
    return round(np.sum(1 / np.maximum(linked.sum(axis=1), 1)))


def batch_p_values(shares: Floats, batches: Indices, n_batches: int) -> Floats:
    """Return one-sided rank-sum p-values: are a batch's samples worse than the other samples?"""
    p_values, known = np.ones(n_batches), ~np.isnan(shares)
    for batch in range(n_batches):
        inside, outside = shares[known & (batches == batch)], shares[known & (batches != batch)]
        if len(inside) and len(outside) and np.ptp(shares[known]) > 0:
            p_values[batch] = mannwhitneyu(inside, outside, alternative="greater").pvalue
    return p_values


def gene_p_values(patients: Indices, expected: Floats) -> Floats:
    """Return the chance that scattered errors put so many patients on either side of a gene."""
    tail = pdtrc(np.maximum(patients, 1) - 1, expected + _RUN_ALLOWANCE)
    return np.where(patients > 0, np.minimum(2 * tail, 1), 1.0)


def _tail(count: Indices, mean: Floats, shape: Floats) -> Floats:
    """Return the chance that a negative binomial variable is at least ``count``."""
    return np.where(count > 0, betainc(np.maximum(count, 1), shape, mean / (mean + shape)), 1.0)
