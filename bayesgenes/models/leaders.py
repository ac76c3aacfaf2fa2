"""The best few genes of the Gaussian model, in many views at once.

A gene's log Bayes factor is −(ν + df)/2 · log(1 − u) + log(occam)/2, where u is the share of its
sum of squares, the prior's included, that the classes explain. So u is found roughly for all genes,
in float32, and only those with the highest are weighed exactly.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Moments
from bayesgenes._helpers.ranking import best, ties
from bayesgenes.models.gaussian import log_bayes_factors_given_rho, student
from bayesgenes.models.variance_prior import VariancePrior, raised_for_loud
from bayesgenes.training.regression import Regression
from bayesgenes.training.stack import Stack

# Columns are padded to a multiple of this, so that their maxima can be taken in equal groups.
GROUP = 16
_NO_EVIDENCE = -1e300


class Leaders(NamedTuple):
    """Arrays are (views, k), best first. ``moments`` holds those genes end to end.

    A view that is not ``sure`` is left for an ordinary fit.
    """

    genes: Indices
    log_bf: Floats
    moments: Moments
    kappa: float
    prior_df: Floats
    prior_ss: Floats
    sure: Mask

    @classmethod
    def among(
        cls,
        stack: Stack,
        members: Floats,
        genes: Indices,
        k: int,
        kappa: float,
        prior: Callable[[Regression], tuple[Any, Floats]],
    ) -> "Leaders":
        """Weigh (views, genes) of a stack, under a ``prior`` that gives its df and their ss."""
        moments = stack.moments(members, genes)
        parts = Regression.of(moments, kappa)[:5]
        regression = Regression(*(part.reshape(*part.shape[:-1], *genes.shape) for part in parts))
        prior_df, prior_ss = prior(regression)
        log_bf = log_bayes_factors_given_rho(regression, prior_df, prior_ss)[0]
        log_bf[regression.occam[0] >= 1] = _NO_EVIDENCE

        top = np.argsort(-log_bf) + genes.shape[1] * np.arange(len(genes))[:, None]
        ordered = log_bf.take(top)
        tied = ties(ordered) & (ordered[:, 1:] > _NO_EVIDENCE)
        for view in np.flatnonzero(tied[:, :k].any(axis=1)):
            by_id = partial(stack.gene_ranks, genes[view])
            top[view, :k] = best(log_bf[view], k, by_id) + genes.shape[1] * view
        # A tie that runs to the last gene that was weighed may go on among the others.
        sure = ~tied[:, k - 1 :].all(axis=1) | (genes.shape[1] == k)
        sure, top = sure & (members.sum(axis=2).min(axis=1) > 0), top[:, :k]
        priors = np.broadcast_to(prior_df, top.shape), prior_ss.take(top)
        return cls(genes.take(top), ordered[:, :k], moments.take(top.ravel()), kappa, *priors, sure)

    def beyond(self, rival: Floats) -> "Leaders":
        """Stay sure only where the last leader has more evidence than any other gene can have."""
        return self._replace(sure=self.sure & (self.log_bf[:, -1] > rival + 1e-6))

    @property
    def usable(self) -> Mask:
        """False for the places that are left when too few genes can be compared."""
        return self.log_bf > _NO_EVIDENCE

    def student(self) -> list[Floats]:
        """Return the location, scale and df of a new value, to broadcast as ``by_view`` does."""
        prior = self.prior_df.ravel(), self.prior_ss.ravel()
        location, scale, df = student(self.moments, self.kappa, *prior)
        df = df.reshape(len(self.genes), 1, 1, -1)
        df = df[..., :1] if (df == df[..., :1]).all() else df
        return [self.by_view(location), self.by_view(scale), df]

    def by_view(self, values: Floats) -> Floats:
        """Turn (..., classes, genes end to end) into (..., views, 1, classes, k)."""
        split = values.reshape(*values.shape[:-1], *self.genes.shape)
        return split.swapaxes(-2, -3)[..., None, :, :]


def own_priors(
    model: Any, priors: list[VariancePrior], genes: Indices, n: Any, regression: Regression
) -> tuple[Floats, Floats]:
    """Return the df and ss of (views, genes), given a class-blind prior for each view or all."""
    df, ss = np.array([[prior.df] for prior in priors]), np.empty(genes.shape)
    by_prior = len(priors), -1
    for prior, some, own in zip(priors, genes.reshape(by_prior), ss.reshape(by_prior), strict=True):
        own[:] = prior.ss(some)
    if model.variance_prior == "learnt":
        ss = df * raised_for_loud(df, ss / df, regression, n)
    return df, ss


def most_log_bf(u: Floats, df: Floats, information: Floats, kappa: float) -> Floats:
    """Return the evidence of (views, genes) without gaps, given bounds on their u."""
    log_occam = -np.log1p(information / kappa).sum(axis=1, keepdims=True)
    return (log_occam - df * np.log1p(-np.minimum(u, 1 - 1e-12))) / 2


def n_to_weigh(k: int, n_genes: int) -> int:
    return min(k + 8 + k // 8, n_genes)


def highest(values: Floats, k: int) -> tuple[Indices, Floats]:
    """Return the places of each row's k highest values, and the least of those.

    They lie in the k groups with the highest maxima, which are much quicker to choose among.
    """
    rows, width = np.arange(len(values))[:, None], values.shape[1] // GROUP
    if width <= 2 * k:
        top = np.argpartition(values, -k)[:, -k:]
        return top, values[rows, top[:, :1]]
    maxima = values.reshape(len(values), GROUP, width).max(axis=1)
    groups = np.argpartition(maxima, -k)[:, None, -k:] + rows[..., None] * values.shape[1]
    places = (groups + width * np.arange(GROUP)[:, None]).reshape(len(values), -1)
    top = places[rows, np.argpartition(values.take(places), -k)[:, -k:]]
    return top - rows * values.shape[1], values.take(top[:, :1])


def padded(n_genes: int) -> int:
    return -(-n_genes // GROUP) * GROUP
