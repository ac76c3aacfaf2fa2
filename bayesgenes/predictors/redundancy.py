"""Discount each gene by what the genes ranked before it have already said.

Naive Bayes counts ten copies of a gene ten times. One temperature can cure the overconfidence, but
not the drowning of other genes. Here each gene's log likelihood gets a weight: 1, less the slope of
the weighted score so far on that gene's own score, within classes. For normal genes, that is one
pass of coordinate descent towards the linear discriminant. A weight depends only on earlier genes,
so one pass serves every k.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes.design.design import members
from bayesgenes.training.view import Training

# Slopes from few samples are noisy, so half of each is believed. A copy of a gene then keeps some
# weight, and still speaks when the original is missing.
TRUST = 0.5
# This many samples of each class give a correlation to within about 0.03.
ENOUGH_PER_CLASS = 500
# τ: the effect of the usual gene, null ones included, in SDs of one sample.
USUAL_EFFECT = 0.15


def gene_weights(training: Training, genes: Indices) -> Floats:
    """Return a weight from 0 to 1 for each of these genes, in their order of merit.

    Values are replaced by ranks, so that the weights suit every model and resist outliers.
    """
    rows = _enough_rows(training)
    values = np.ascontiguousarray(np.fmin(training.columns(genes, rows), np.inf).T)  # NaN is slow
    return _sweep(values, values.argsort(axis=1), training.y[rows], training.n_classes)


def credence(training: Training, view: Training, genes: Indices) -> Floats:
    """Return how much of each gene's effect to believe, relative to the surest; 1 without repeats.

    Repeats pin down the effect of a gene that varies only within patients, but say little of one
    that varies between them. An estimate of variance v is shrunk by τ²/(τ² + v).
    """
    if training.groups is None or not training.design.has_repeats:
        return np.ones(len(genes))
    residuals = np.nan_to_num(view.columns(genes) - view.moments.mean[:, genes][view.y])
    adding = members(training.design.units)
    by_unit = adding @ residuals / adding.sum(axis=1)[:, None]
    ratio = np.mean(by_unit**2, axis=0) / np.mean(residuals**2, axis=0).clip(1e-300)
    shrinkage = 1 / (USUAL_EFFECT**2 + 4 * ratio / len(by_unit))
    return shrinkage / shrinkage.max(initial=0)


def _enough_rows(training: Training) -> Indices | slice:
    """Return all rows, or in a large study some of each class, evenly spread over the ids."""
    if len(training.y) <= ENOUGH_PER_CLASS:
        return slice(None)
    by_id = np.argsort(training.sample_ranks)
    classes = (by_id[training.y[by_id] == c] for c in range(training.n_classes))
    return np.concatenate([rows[:: 1 + len(rows) // ENOUGH_PER_CLASS] for rows in classes])


@compiled
def _sweep(values: Floats, order: Indices, y: Indices, n_classes: int) -> Floats:
    weights, residual = np.empty(len(values)), np.empty(len(y))
    count, offset, score = np.empty(n_classes), np.empty(n_classes), np.zeros((n_classes, len(y)))
    for g in range(len(values)):
        n = _rank(values[g], order[g], residual)
        count[:] = offset[:] = 0.0
        for i in order[g, :n]:
            count[y[i]] += 1
            offset[y[i]] += residual[i]
        centre = classes = variance = 0.0
        for c in range(n_classes):
            offset[c] /= max(count[c], 1.0)
            centre, classes = centre + offset[c], classes + (count[c] > 0)
        for i in order[g, :n]:
            residual[i] -= offset[y[i]]
            variance += residual[i] ** 2 / n
        if variance == 0:  # constant in every class, so it shares no noise with other genes
            weights[g] = 1.0
            continue
        # The gene's score for class c is offset_c × residual / variance.
        shared = own = 0.0
        for c in range(n_classes):
            offset[c] = (offset[c] - centre / classes) / variance if count[c] else 0.0
            own += offset[c] ** 2 * variance
            for i in range(len(y)):
                shared += offset[c] * residual[i] * score[c, i] / n
        weights[g] = min(max(1 - TRUST * shared / own, 0.0), 1.0) if own > 0 else 1.0
        for c in range(n_classes):
            for i in range(len(y)):
                score[c, i] += weights[g] * offset[c] * residual[i]
    return weights


@compiled
def _rank(values: Floats, order: Indices, ranks: Floats) -> int:
    """Fill in mid-ranks, and 0 for missing (infinite) values; return how many are observed."""
    start = n = 0
    for stop in range(1, len(order) + 1):
        value = values[order[start]]
        if stop == len(order) or values[order[stop]] != value:
            for place in range(start, stop):
                ranks[order[place]] = (start + stop) / 2 if value < np.inf else 0.0
            start, n = stop, stop if value < np.inf else n
    return n
