"""From Bayes factors to posterior probabilities and q-values, under a prior learnt across genes."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, logsumexp, softmax

from bayesgenes._helpers.arrays import Floats
from bayesgenes.models.mixtures import mixture_weights
from bayesgenes.models.normal_evidence import NormalEvidence

# The share of informative genes is estimated as if these genes had been seen too. The first keeps
# it above 0. The others hold it down where the data are too few to tell, as on pure noise.
IMAGINED_INFORMATIVE, IMAGINED_NULL = 1.0, 9.0
# Where the size of effects cannot be learnt, many tiny effects would pass for more genes of the
# assumed size. Above this share, genes would then be believed without evidence of their own.
LARGEST_SHARE = 0.5
# The variances of effects, over their sampling variance, start here and treble. Smaller effects
# could not be told from null genes, or from a hidden factor, and count as none.
_LEAST_G, _G_RATIO = 2.0, 3.0
# They end at this multiple of the model's effect scale, about which their logarithm has this SD.
_WIDEST, _LOG_WIDTH_SD = 8.0, 0.7
# To learn from, neighbours in the ranking are averaged, in groups that span this share of the rank.
_GROUPING = 0.01
# exp() of anything within this stays finite, and beyond it a probability is 0 or 1 anyway.
_LARGEST_LOG = 300.0


class EffectPrior(NamedTuple):
    """The share of genes whose effects are normal with each multiple of the model's scale."""

    widths: Floats
    shares: Floats

    @property
    def share(self) -> float:
        return float(self.shares.sum())

    @property
    def width(self) -> float:
        """The root mean square of the widths."""
        return float(np.sqrt(self.shares @ self.widths**2 / self.share))


class Discoveries(NamedTuple):
    """``shrinkage`` is an effect's posterior mean over its estimate, if the gene is informative."""

    prior: EffectPrior
    log_odds: Floats
    q_value: Floats
    shrinkage: Floats | None

    @property
    def probability(self) -> Floats:
        return expit(self.log_odds)


def discoveries(
    descending: Floats,
    family: NormalEvidence | None = None,
    floor: Floats | None = None,
    prior: EffectPrior | None = None,
) -> Discoveries:
    """Return each gene's odds and q-value, given log Bayes factors with the largest first.

    With a share π of informative genes, a gene's odds are π B/(1 − π). Its q-value is the expected
    share of null genes among those with at least its evidence. Given a ``family``, the ``prior`` is
    a mixture of widths, and no q-value is let below Benjamini and Hochberg's, which holds whatever
    the effects are like. Without one, that ``floor`` may be given.
    """
    steps = np.arange(np.log(len(descending) + 1) / _GROUPING)
    starts = np.unique(np.exp(_GROUPING * steps).astype(np.intp)) - 1
    starts, descending = starts[starts < len(descending)], np.clip(descending, -1e6, 1e6)
    sizes = np.diff(starts, append=len(descending)).astype(float)
    grouped = np.add.reduceat(descending.clip(-_LARGEST_LOG, _LARGEST_LOG), starts) / sizes
    if family is None:
        prior = prior or EffectPrior(np.ones(1), np.array([_learn_share(grouped, sizes)]))
        log_odds, shrinkage = descending + logit(prior.share), None
        floor = np.zeros(len(descending)) if floor is None else floor
    else:
        prior = prior or _learn_prior(grouped, sizes, family)
        # These are slow to find and nearly linear, so most are interpolated.
        knots, widths = np.append(descending[starts], descending[-1]), prior.widths[:, None]
        by_width = family.widened(knots, widths) + np.log(prior.shares / (1 - prior.share))[:, None]
        g = family.g * prior.widths**2
        log_odds, shrinkage, log_p = (
            np.interp(-descending, -knots, values)
            for values in (
                logsumexp(by_width, axis=0),
                g / (1 + g) @ softmax(by_width, axis=0),
                np.log(np.maximum(family.p_value(knots), 1e-300)),
            )
        )
        floor = np.exp(log_p) * len(log_p) / np.arange(1, len(log_p) + 1)
    return Discoveries(prior, log_odds, _q_values(expit(-log_odds), floor), shrinkage)


def _learn_prior(log_bf: Floats, sizes: Floats, family: NormalEvidence) -> EffectPrior:
    count = max(np.log(_WIDEST**2 * family.g / _LEAST_G) / np.log(_G_RATIO), 1)
    widths = np.sqrt(_LEAST_G * _G_RATIO ** np.arange(count + 1) / family.g)
    imagined = IMAGINED_INFORMATIVE * softmax(-0.5 * (np.log(widths) / _LOG_WIDTH_SD) ** 2)
    kinds = np.vstack([np.zeros(len(sizes)), family.widened(log_bf, widths[:, None])])
    return EffectPrior(
        widths, mixture_weights(kinds, sizes, np.append(IMAGINED_NULL, imagined))[1:]
    )


def _learn_share(log_bf: Floats, sizes: Floats) -> float:
    """Return the π that maximises π (1 − π)⁹ Π(1 − π + π B), whose logarithm is concave."""
    gains = np.expm1(log_bf)

    def slope(log_share: float) -> float:
        share = np.exp(log_share)
        prior = IMAGINED_INFORMATIVE - IMAGINED_NULL * share / (1 - share)
        return prior + sizes @ (share * gains / (1 + share * gains))

    low, high = np.log(1e-12), np.log(LARGEST_SHARE)
    return LARGEST_SHARE if slope(high) >= 0 else float(np.exp(brentq(slope, low, high)))


def _q_values(null: Floats, floor: Floats) -> Floats:
    """Return the least false share of a list that holds each gene. Ties stay together."""
    mean = np.maximum(null.cumsum() / np.arange(1, len(null) + 1), floor).clip(max=1)
    mean[:-1][np.diff(null) <= 1e-9 * null[:-1]] = np.inf
    return np.minimum.accumulate(mean[::-1])[::-1]
