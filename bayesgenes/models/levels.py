"""The prior that a gene differs, given how bright it is.

A gene that is not expressed cannot differ, so the share of informative genes often depends on the
mean level. That is blind to class, and independent of a null gene's evidence.
"""

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.models.mixtures import mixture_weights

_STRATA, _FEWEST_GENES = 8, 100
# A stratum's log odds lie about those of all genes with an SD of 1.
_OFFSETS = np.arange(-4.0, 5)[:, None]
_LOG_PRIOR = np.log(softmax(-(_OFFSETS**2) / 2))
# Strata must beat one share for all by this much: genes are correlated, and overstate the gain.
_LEAST_GAIN = 10.0


def strata(level: Floats, count: int) -> list[Indices]:
    """Split genes by their levels into at most ``count`` sets, with ties together."""
    level = (level - level.min()).astype(np.float32)  # so that rounding error parts no ties
    levels = np.unique(level)
    stratum = levels[len(levels) * np.arange(1, count) // count].searchsorted(level, "right")
    return [np.flatnonzero(stratum == each) for each in np.unique(stratum)]


def log_weights(log_bf: Floats, level: Floats) -> Floats | None:
    """Return the log of each gene's prior probability over the mean, or None if all are alike.

    The weights average 1, as those of a weighted Benjamini-Hochberg test must.
    """
    if len(log_bf) < _STRATA * _FEWEST_GENES:
        return None
    sizes, parts = np.ones(len(log_bf)), strata(level, _STRATA)
    share = mixture_weights(np.stack([0 * sizes, log_bf]), sizes, np.array([9.0, 1.0]))[1]
    shares, gains = expit(logit(share) + _OFFSETS), np.expm1(log_bf.clip(-30, 50))
    fits = np.column_stack([np.log1p(shares * gains[genes]).sum(axis=1) for genes in parts])
    if np.sum(logsumexp(fits + _LOG_PRIOR, axis=0) - fits[_LOG_PRIOR.argmax()]) < _LEAST_GAIN:
        return None
    prior = np.empty(len(log_bf))
    for genes, own in zip(parts, shares[:, 0] @ softmax(fits + _LOG_PRIOR, axis=0), strict=True):
        prior[genes] = own
    return np.log(prior / prior.mean())
