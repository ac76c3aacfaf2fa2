"""The evidence for one contrast between classes, and for its being of at least some size."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bayesgenes._helpers.arrays import Floats
from bayesgenes.design.outcomes import Classes
from bayesgenes.models.gaussian import log_bayes_factors
from bayesgenes.models.normal_evidence import NormalEvidence
from bayesgenes.models.protocol import Model
from bayesgenes.models.variance_prior import VariancePrior, learn_variance_prior
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.regression import Regression

# A log ratio of counts is in units of a σ that is known, but for the error of the dispersion.
_DISPERSION_DF = 10.0


class ContrastEvidence(NamedTuple):
    """By gene, the log Bayes factor and p-value; both NaN where there is no estimate."""

    log_bf: Floats
    p_value: Floats
    family: NormalEvidence | None


def check_contrast(contrast: Any, classes: Classes) -> Floats:
    """Return a weight for each class, of shape (classes, 1)."""
    weights = np.zeros((len(classes.labels), 1))
    if isinstance(contrast, Mapping | pd.Series):
        for label, weight in contrast.items():
            place = classes.code(label, "Each class in contrast")
            weights[place] = pd.to_numeric(weight, errors="coerce")
    if not (weights.any() and abs(weights.sum()) <= 1e-9 * np.abs(weights).sum() < np.inf):
        raise ValueError(
            "contrast must map classes to weights that sum to 0, such as "
            f"{{'treated': 1, 'control': -1}}; got {contrast!r}."
        )
    return weights


def weigh_contrast(
    model: Model, estimates: Estimates, weights: Floats, least: float
) -> ContrastEvidence:
    """Weigh θ = Σ weights × means against θ = 0, or |θ| ≥ ``least`` against |θ| < ``least``.

    The other differences between classes are free on both sides. θ has the normal prior that the
    class offsets imply, so for two classes this is the Gaussian model's own Bayes factor.
    """
    found = estimates.log2 or estimates
    effect, v, df = found.contrast(weights)
    known = ~np.isnan(effect) & (v > 0) & (df >= 1) & ((found.variance > 0) | (effect != 0))
    effect, v, df = np.where(known, effect, 0.0), np.where(known, v, 1.0), df * known
    rss, g = found.variance * df, (weights**2).sum() * model.effect_scale**2 / 2
    total = rss + effect**2 / v
    variance = total / (df + 1)
    prior = (
        VariancePrior(_DISPERSION_DF, found.variance) if estimates.log2 else model.variance_prior
    )
    prior = learn_variance_prior(prior, variance, int(df.max()) + 2)
    # Effects of the size that is asked about must be plausible beforehand.
    g = g + least**2 / prior.variance
    residual, posterior_df = rss + effect**2 / (v + g), prior.df + df + 1
    error = np.sqrt((prior.ss() + rss) / (prior.df + df) * v)
    p_value = stdtr(prior.df + df, (np.array([[least], [-least]]) - np.abs(effect)) / error).sum(0)
    if least:
        scale = np.sqrt((prior.ss() + residual) / posterior_df * v * g / (v + g))
        log_bf = _log_odds(least, np.abs(effect) * g / (v + g), scale, posterior_df)
        log_bf, family = log_bf - _log_odds(least, 0.0, np.sqrt(prior.variance * g), prior.df), None
    else:
        regression = Regression(
            df + 1.0, variance, total[None], residual[None], (v / (v + g))[None]
        )
        log_bf, family = log_bayes_factors(regression, prior.df, prior.ss()), None
        if known.any():
            typical = np.mean((g / v)[known])
            family = NormalEvidence(posterior_df[known].mean(), 1, typical, model.effect_scale)
    log_bf, p_value = np.where(known, [log_bf, p_value], np.nan)
    return ContrastEvidence(log_bf, p_value, family)


def _log_odds(least: float, location: Any, scale: Floats, df: Any) -> Floats:
    """Return the log odds that a Student-t variable is further than ``least`` from 0."""
    above, below = (location - least) / scale, stdtr(df, (-least - location) / scale)
    outside, inside = stdtr(df, above) + below, stdtr(df, -above) - below
    return np.log(np.maximum(outside, 1e-300)) - np.log(np.maximum(inside, 1e-300))
