"""The leaders of the folds of a leave-one-out, proved to be those of an ordinary fit.

One sample's leaving changes each sum of squares by one term, so u needs no matrix product.
"""

from functools import partial
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes._helpers.moments import RELIABLE_SHARE
from bayesgenes.models.leaders import Leaders, highest, most_log_bf, n_to_weigh, own_priors, padded
from bayesgenes.models.variance_prior import learn_variance_prior
from bayesgenes.training.stack import Stack, contrasts_of, members_of
from bayesgenes.training.view import Training


def left_out_leaders(model: Any, training: Training, k: int, labels: Indices) -> Leaders:
    """Each view has the labels of a training set without gaps or outliers, but for one −1."""
    X, y, moments, n = training.data.X, training.y, training.moments, len(training.y)
    (_, centre, blind), within = moments.blind(), moments.ss.sum(axis=0)
    (variance, between), priors = np.empty((2, training.n_genes)), []
    u = np.full((len(labels), padded(training.n_genes)), -1, np.float32)
    for own, row in zip(u, labels.argmin(axis=1).tolist(), strict=True):
        whole = centre, blind, n, moments.mean[y[row]], within, training.class_counts[y[row]]
        if _without(X[row], *whole, variance, between):
            left = moments.without_rows(X, y, np.arange(n) != row)
            total = left.blind()[2]
            variance[:], between[:] = total / (n - 2), total - left.ss.sum(axis=0)
        priors.append(prior := learn_variance_prior(model.variance_prior, variance, n - 1))
        _share(between, variance, n - 2.0, np.atleast_1d(prior.variance), prior.df, own)

    members, kappa = members_of(labels, training.n_classes), model.prior_count
    # With over two classes, the bound below is not tight.
    listed, cut = highest(u, n_to_weigh(k * min(training.n_classes - 1, 2), training.n_genes))
    stack, places = Stack.of_lists(training, listed)
    known = partial(own_priors, model, priors, listed, n - 1)
    found = Leaders.among(stack, members, places, k, kappa, known)
    # The effects' prior leaves at most the share of what they explain that the largest I does.
    information, df = contrasts_of(members, kappa)[1], found.prior_df[:, :1] + n - 2
    cut = cut * information[:, -1:] / (information[:, -1:] + kappa) * (1 + 1e-6) + 1e-9
    rival = most_log_bf(cut, df, information, kappa)
    return found._replace(genes=stack.genes[found.genes]).beyond(rival[:, 0])


@compiled
def _without(
    x: Floats,
    centre: Floats,
    total: Floats,
    n: int,
    class_mean: Floats,
    within: Floats,
    class_size: int,
    variance: Floats,
    between: Floats,
) -> bool:
    """Fill in the last two without the sample x, and tell whether any has lost its precision."""
    blind, own = n / (n - 1), class_size / max(class_size - 1, 1)
    per_df, unreliable = 1 / (n - 2), 0
    for g in range(len(x)):
        left = total[g] - blind * (x[g] - centre[g]) ** 2
        variance[g] = left * per_df
        between[g] = left - within[g] + own * (x[g] - class_mean[g]) ** 2
        unreliable += left < RELIABLE_SHARE * total[g]
    return unreliable > 0


@compiled
def _share(
    between: Floats, variance: Floats, df: float, prior: Floats, prior_df: float, u: Floats
) -> None:
    """The prior has one variance, or one for each gene."""
    if len(prior) == 1:
        for g in range(len(between)):
            u[g] = between[g] / (df * variance[g] + prior_df * prior[0])
    else:
        for g in range(len(between)):
            u[g] = between[g] / (df * variance[g] + prior_df * prior[g])
