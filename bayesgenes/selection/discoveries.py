"""From Bayes factors to posterior probabilities and q-values."""

from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, compiled

# The share of informative genes is estimated as if these genes had been seen too. The first keeps
# it above 0. The others hold it down where the data are too few to tell, as on pure noise.
IMAGINED_INFORMATIVE, IMAGINED_NULL = 1.0, 9.0
# exp() of anything within this stays finite, and beyond it a probability is 0 or 1 anyway.
_LARGEST_LOG = 300.0


class Discoveries(NamedTuple):
    share: float
    probability: Floats
    q_value: Floats


def discoveries(descending: Floats) -> Discoveries:
    """Return the share of informative genes, with each gene's probability and q-value.

    The log Bayes factors B come largest first. The share π maximises
    π (1 − π)⁹ Π(1 − π + π B). A gene's probability is π B/(1 − π + π B), and its q-value is the
    expected share of null genes among those with at least its evidence.
    """
    factors = np.exp(np.clip(descending, -_LARGEST_LOG, _LARGEST_LOG))
    share = _learn_share(factors)
    odds = factors * (share / (1 - share))
    null = 1 / (1 + odds)
    return Discoveries(share, odds / (1 + odds), _running_mean(null))


def _learn_share(factors: Floats) -> float:
    """Find where π equals the mean probability, by Newton's method within a shrinking bracket."""
    total = len(factors) + IMAGINED_INFORMATIVE + IMAGINED_NULL
    low, high = IMAGINED_INFORMATIVE / total, 1 - IMAGINED_NULL / total
    share = min(max(np.count_nonzero(factors > 1) / total, low), high)
    for _ in range(100):
        null = 1 / (1 + factors * (share / (1 - share)))
        nulls = null.sum()
        excess = len(factors) - nulls + IMAGINED_INFORMATIVE - total * share
        slope = (nulls - (null * null).sum()) / (share * (1 - share)) - total
        low, high = (share, high) if excess > 0 else (low, share)
        proposal = share - excess / slope if slope < 0 else np.inf
        if abs(proposal - share) < 1e-7 * share:  # the step after this would be under 1e-13
            return float(proposal)
        share = proposal if low < proposal < high else np.sqrt(low * high)
    return float(share)


@compiled
def _running_mean(null: Floats) -> Floats:
    """Return the mean of each prefix. Tied genes are taken or left together, so share the last."""
    mean, total = np.empty(len(null)), 0.0
    for i in range(len(null)):
        total += null[i]
        mean[i] = total / (i + 1)
    for i in range(len(null) - 2, -1, -1):
        if null[i + 1] - null[i] <= 1e-12 * null[i]:
            mean[i] = mean[i + 1]
    return mean
