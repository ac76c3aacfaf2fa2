"""The prior that a gene differs, given how bright it is.

A gene that is not expressed cannot differ, so the share of informative genes often depends on the
mean level. That is blind to class, and independent of a null gene's evidence.

The shares are learnt from the sure genes alone. A hidden factor that follows the classes by chance
gives a little evidence to a great many genes, mostly bright ones, and a share that was learnt from
those would then vouch for them.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.ranking import dense_ranks

# A gene is sure if this many null genes are expected to match it, however they are correlated.
SURE_BY_CHANCE = 0.1
_STRATA, _FEWEST_GENES = 8, 100
# A stratum's log share lies about that of all genes with an SD of 1.
_OFFSETS = np.arange(-4.0, 5)[:, None]
_LOG_PRIOR = np.log(softmax(-(_OFFSETS**2) / 2))
# Strata must beat one share for all by this much: genes are correlated, and overstate the gain.
_LEAST_GAIN = 10.0


def strata(level: Floats, count: int) -> list[Indices]:
    """Split genes by their levels into at most ``count`` sets, with ties together."""
    ranks = dense_ranks(level - level.min(), 1e-13 * float(np.median(np.abs(level))))
    stratum = ((ranks.max() + 1) * np.arange(1, count) // count).searchsorted(ranks, "right")
    return [np.flatnonzero(stratum == each) for each in np.unique(stratum)]


def log_weights(sure: Mask, level: Floats) -> Floats | None:
    """Return the log of each gene's prior probability over the mean, or None if all are alike.

    The weights average 1, as those of a weighted Benjamini-Hochberg test must.
    """
    if len(level) < _STRATA * _FEWEST_GENES or not sure.any():
        return None
    parts, rates = strata(level, _STRATA), sure.mean() * np.exp(_OFFSETS)
    fits = np.hstack([sure[genes].sum() * np.log(rates) - len(genes) * rates for genes in parts])
    if np.sum(logsumexp(fits + _LOG_PRIOR, axis=0) - fits[_LOG_PRIOR.argmax()]) < _LEAST_GAIN:
        return None
    prior = np.empty(len(level))
    for genes, own in zip(parts, rates[:, 0] @ softmax(fits + _LOG_PRIOR, axis=0), strict=True):
        prior[genes] = own
    return np.log(prior / prior.mean())
