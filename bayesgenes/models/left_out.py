"""The Gaussian model's prediction of each training sample from all the others, in closed form.

The odds of class b against a sample's own class a are the marginal likelihood with that sample
moved to b, over that with it in a. Moving a value x changes only two classes' numbers and sums, so
the sum of squares that the classes leave is a quadratic in x.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.models.variance_prior import VariancePrior
from bayesgenes.training.view import Training

# This many values are worked on at a time, so that they stay in the processor's cache.
CELLS_PER_CHUNK = 2**17


def left_out_log_odds(
    training: Training, wrong: Indices, kappa: float, prior: VariancePrior
) -> Floats:
    """Return (genes, wrong, samples) log odds, given each class's (wrong, classes) rivals."""
    moments, own = training.moments, np.eye(training.n_classes)[..., None]
    n, centre, total = moments.blind()
    sums, half_df = moments.count * (moments.mean - centre), (prior.df + n - 1) / 2
    log_det, explained, _, _ = _classes(moments.count, sums, 0 * own[0], kappa)
    left = prior.ss() + total - explained
    terms = np.empty((*wrong.shape, 4, training.n_genes))
    for (place, a), b in np.ndenumerate(wrong):
        move = own[b] - own[a]
        moved, *quadratic = _classes(np.maximum(moments.count + move, 0), sums, move, kappa)
        terms[place, a] = (log_det - moved) / 2, *(quadratic / -left)
        terms[place, a, 1] += 1 + explained / left
    table = np.empty((training.n_genes, len(wrong), len(training.y)))
    rows = [np.flatnonzero(training.y == a) for a in range(training.n_classes)]
    width = 1 + CELLS_PER_CHUNK // len(training.y)
    for start in range(0, training.n_genes, width):
        genes = slice(start, start + width)
        for place, a in np.ndindex(wrong.shape):
            x, odds = training.columns(genes, rows[a]), terms[place, a, :, genes]
            x -= centre[genes]
            ratio = x * odds[3]  # in place from here on, which is twice as fast
            ratio += odds[2]
            ratio *= x
            ratio += odds[1]
            ratio = np.log(ratio, out=ratio)
            ratio *= -half_df[genes]
            ratio += odds[0]
            ratio[np.isnan(x)] = 0.0
            table[genes, place, rows[a]] = ratio.T
    return table


def _classes(count: Floats, sums: Floats, move: Floats, kappa: float) -> tuple[Floats, ...]:
    """Return the log determinant, and what sums + x·move explain, as coefficients of 1, x, x²."""
    inverse = 1 / (count + kappa)
    weight = np.maximum((count * inverse).sum(axis=0) / kappa, 1e-9)
    shared, shift = (sums * inverse).sum(axis=0), (move * inverse).sum(axis=0)
    return (
        np.log(weight) - np.log(inverse).sum(axis=0),
        (sums * sums * inverse).sum(axis=0) + shared * shared / weight,
        2 * ((sums * move * inverse).sum(axis=0) + shared * shift / weight),
        (move * move * inverse).sum(axis=0) + shift * shift / weight,
    )
