"""Discount each gene by what the genes ranked before it have already said.

Naive Bayes counts ten copies of a gene ten times. One temperature can cure the overconfidence, but
not the drowning of other genes. Here each gene's log likelihood gets a weight: 1, less the slope of
the weighted score so far on that gene's own score, within classes. For normal genes, that is one
pass of coordinate descent towards the linear discriminant. A weight depends only on earlier genes,
so one pass serves every k.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled, compiled_sums
from bayesgenes.design.design import members
from bayesgenes.training.stack import members_of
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
    members = members_of(training.y[None, rows], training.n_classes)
    every = np.arange(len(genes))[None]
    return weights_in_views(training.columns(genes, rows).T, every, members)[0]


def weights_in_views(values: Floats, genes: Indices, members: Floats) -> Floats:
    """Do the same for (views, k) of the rows of (genes, samples). Ranks are among all samples."""
    values = np.fmin(values, np.inf, order="C")  # NaN is slow to sort
    ranks, weights = np.empty(values.shape), np.ones(genes.shape)
    _rank(values, values.argsort(axis=1), ranks)
    _sweep(ranks, genes, members, weights)
    return weights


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


@compiled_sums
def _sweep(ranks: Floats, genes: Indices, members: Floats, weights: Floats) -> None:
    _, n_classes, n_samples = members.shape
    residual, count, offset = np.empty(n_samples), np.empty(n_classes), np.empty(n_classes)
    for view in range(len(genes)):
        member, score = members[view], np.zeros((n_classes, n_samples))
        for place in range(genes.shape[1]):
            rank = ranks[genes[view, place]]
            n = centre = classes = variance = 0.0
            for c in range(n_classes):
                size = total = 0.0
                for i in range(n_samples):
                    size, total = (
                        size + member[c, i] * (rank[i] > 0),
                        total + member[c, i] * rank[i],
                    )
                count[c], offset[c] = size, total / max(size, 1.0)
                n, centre, classes = n + size, centre + offset[c], classes + (size > 0)
                for i in range(n_samples):
                    own = member[c, i] * (rank[i] - offset[c]) if rank[i] else 0.0
                    residual[i] = own + residual[i] if c else own
            for i in range(n_samples):
                variance += residual[i] ** 2
            if variance == 0:  # constant in every class, so it shares no noise with other genes
                continue
            # The gene's score for class c is offset_c × residual / variance.
            variance, shared, own = variance / n, 0.0, 0.0
            for c in range(n_classes):
                slope = offset[c] = (offset[c] - centre / classes) / variance if count[c] else 0.0
                own += slope**2 * variance * n
                for i in range(n_samples):
                    shared += slope * residual[i] * score[c, i]
            weight = min(max(1 - TRUST * shared / own, 0.0), 1.0) if own > 0 else 1.0
            weights[view, place] = weight
            for c in range(n_classes):
                slope = weight * offset[c]
                for i in range(n_samples):
                    score[c, i] += slope * residual[i]


@compiled
def _rank(values: Floats, order: Indices, ranks: Floats) -> None:
    """Fill in mid-ranks, which are above 0, and 0 for missing (infinite) values."""
    for g in range(len(values)):
        x, rows, start = values[g], order[g], 0
        for stop in range(1, len(x) + 1):
            value = x[np.uintp(rows[stop - 1])]
            if stop == len(x) or x[np.uintp(rows[stop])] != value:
                for place in range(start, stop):
                    ranks[g, np.uintp(rows[place])] = (start + stop) / 2 if value < np.inf else 0.0
                start = stop
