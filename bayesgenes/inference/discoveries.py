"""From Bayes factors to posterior probabilities and q-values, learning across genes."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesgenes._helpers.arrays import Floats, compiled
from bayesgenes.models.normal_evidence import NormalEvidence

# The share of informative genes is estimated as if these genes had been seen too. The first keeps
# it above 0. The others hold it down where the data are too few to tell, as on pure noise.
IMAGINED_INFORMATIVE, IMAGINED_NULL = 1.0, 9.0
# Many tiny effects and many null genes look alike. Above this share, genes would be believed
# without evidence of their own.
LARGEST_SHARE = 0.5
# Multiples of the model's effect scale that are tried, and the prior SD of their logarithm. Much
# smaller effects could not be told from null genes, or from a hidden factor.
_LOG_WIDTHS, _LOG_WIDTH_SD = np.log(2) * np.arange(-1, 2.1, 0.25), 0.5
# To learn from, neighbours in the ranking are averaged, in groups that span this share of the rank.
_GROUPING = 0.01
# exp() of anything within this stays finite, and beyond it a probability is 0 or 1 anyway.
_LARGEST_LOG = 300.0


class Discoveries(NamedTuple):
    share: float
    width: float
    probability: Floats
    q_value: Floats


def discoveries(
    descending: Floats, family: NormalEvidence | None = None, floor: Floats | None = None
) -> Discoveries:
    """Return each gene's probability and q-value, given log Bayes factors with the largest first.

    The share π ≤ ½ of informative genes maximises π (1 − π)⁹ Π(1 − π + π B). A gene's probability
    is π B/(1 − π + π B), and its q-value is the expected share of null genes among those with at
    least its evidence. Given a ``family``, the width of the effect prior is learnt too, and no
    q-value is let below Benjamini and Hochberg's, which holds whatever the effects are like.
    Without one, that ``floor`` may be given.
    """
    descending = np.clip(descending, -_LARGEST_LOG, _LARGEST_LOG)
    steps = np.arange(np.log(len(descending) + 1) / _GROUPING)
    starts = np.unique(np.exp(_GROUPING * steps).astype(np.intp)) - 1
    starts = starts[starts < len(descending)]
    sizes = np.diff(starts, append=len(descending)).astype(float)
    grouped, width = np.add.reduceat(descending, starts) / sizes, 1.0
    floor = np.zeros(len(descending)) if floor is None else floor
    if family is not None:
        # Tail areas are slow, and their logarithms nearly linear, so most are interpolated.
        knots = np.append(descending[starts], descending[-1])
        log_p = np.log(np.maximum(family.p_value(knots), 1e-300))
        floor = np.exp(np.interp(-descending, -knots, log_p))
        floor *= len(floor) / np.arange(1, len(floor) + 1)
        fits = [_learn_share(family.widened(grouped, w), sizes)[1] for w in np.exp(_LOG_WIDTHS)]
        posterior = softmax(np.array(fits) - 0.5 * (_LOG_WIDTHS / _LOG_WIDTH_SD) ** 2)
        width = float(np.exp(posterior @ _LOG_WIDTHS))
        grouped, descending = family.widened(grouped, width), family.widened(descending, width)
    share = _learn_share(grouped, sizes)[0]
    null = 1 / (1 + np.exp(np.minimum(descending, _LARGEST_LOG)) * (share / (1 - share)))
    return Discoveries(share, width, 1 - null, _q_values(null, floor))


@compiled
def _learn_share(log_bf: Floats, sizes: Floats) -> tuple[float, float]:
    """Return π and the log of the maximum. The logarithm is concave, so bisection finds it."""
    gains = np.empty(len(sizes))
    for i in range(len(sizes)):
        gains[i] = np.expm1(min(log_bf[i], _LARGEST_LOG))
    low = 1e-12
    high = share = LARGEST_SHARE
    for _ in range(45):
        share = np.sqrt(low * high)
        slope = IMAGINED_INFORMATIVE / share - IMAGINED_NULL / (1 - share)
        for i in range(len(sizes)):
            slope += sizes[i] * gains[i] / (1 + share * gains[i])
        low, high = (share, high) if slope > 0 else (low, share)
    height = IMAGINED_INFORMATIVE * np.log(share) + IMAGINED_NULL * np.log1p(-share)
    for i in range(len(sizes)):
        height += sizes[i] * np.log1p(share * gains[i])
    return share, height


@compiled
def _q_values(null: Floats, floor: Floats) -> Floats:
    """Return the least false share of a list that holds each gene. Ties stay together."""
    mean, total = np.empty(len(null)), 0.0
    for i in range(len(null)):
        total += null[i]
        mean[i] = min(max(total / (i + 1), floor[i]), 1.0)
    for i in range(len(null) - 2, -1, -1):
        if null[i + 1] - null[i] <= 1e-9 * null[i] or mean[i + 1] < mean[i]:
            mean[i] = mean[i + 1]
    return mean
