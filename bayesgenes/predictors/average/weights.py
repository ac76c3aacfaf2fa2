"""How much each member counts, learnt from its predictions for samples that it did not see."""

from typing import Any

import numpy as np
from scipy.special import softmax

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.predictors.calibration import fit_temperature, log_posterior

# Inner folds share most of their training samples, so their likelihoods are not independent
# evidence. Weights follow the square root of the likelihood, which keeps near-winners in play.
LIKELIHOOD_POWER = 0.5
# Shrinkage can leave a member too timid, so its inverse temperature may exceed 1.
MOST_BETA = 4.0
# The average's own inverse temperature is integrated over this grid, even in its logarithm.
LOG_SHARPNESS = np.linspace(-4, 3, 36)
# If no held-out sample is missed, nothing else bounds the sharpness. So the labels are taken to
# hold this many errors in all.
WRONG_LABELS = 0.25


def weigh(
    log_likelihoods: Floats, y: Indices, priors: Floats, log_odds: Any = 0.0
) -> tuple[Floats, Floats]:
    """Return each member's weight, and the multiplier of its log likelihood in the average.

    ``log_likelihoods`` is (members, samples, classes), out of fold, and ``log_odds`` is what
    covariates add to the priors. A multiplier is the product of the weight, the member's inverse
    temperature and the sharpness of the whole.
    """
    n_members = len(log_likelihoods)
    if not len(y):
        return np.full(n_members, 1 / n_members), np.zeros(n_members)
    beta, _ = fit_temperature(log_likelihoods, y, priors, MOST_BETA, log_odds)
    tempered = log_likelihoods * beta[:, None, None]
    support = LIKELIHOOD_POWER * _log_scores(tempered + log_odds, y, priors, len(y) / (len(y) + 2))
    total = support.sum(axis=1)
    # Weights flatter the samples that chose them, so each sample is judged under the others'.
    averaged = np.einsum("ms,msc->sc", softmax(total[:, None] - support, axis=0), tempered)
    weights = softmax(total)
    return weights, weights * beta * _sharpness(averaged, y, priors, log_odds)


def _sharpness(log_likelihood: Floats, y: Indices, priors: Floats, log_odds: Any) -> float:
    """Return the posterior geometric mean of an inverse temperature with a half-Cauchy prior.

    Averaging cancels some of the members' noise, so the result is often above 1.
    """
    candidates = np.exp(LOG_SHARPNESS)[:, None, None] * log_likelihood + log_odds
    fit = _log_scores(candidates, y, priors, WRONG_LABELS).sum(axis=1)
    return float(np.exp(softmax(fit - np.log(np.cosh(LOG_SHARPNESS))) @ LOG_SHARPNESS))


def _log_scores(log_likelihoods: Floats, y: Indices, priors: Floats, n_wrong: float) -> Floats:
    """Return (members, samples) log probabilities of the labels, expecting some to be wrong."""
    log_proba = log_posterior(log_likelihoods, priors)
    own = log_proba[:, np.arange(len(y)), y]
    present = priors > 0
    others = (log_proba[..., present].sum(axis=-1) - own) / max(present.sum() - 1, 1)
    return own + n_wrong / len(y) * (others - own)
