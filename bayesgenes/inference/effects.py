"""Class means and their differences, in the units of the data, with 95% intervals.

No prior enters an effect: shrinking would bias it most for the small classes where it matters.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.moments import Moments
from bayesgenes.design.study import Checked
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.plug_ins import MeanSD, PlugIn
from bayesgenes.training.view import Training

LEVEL = 0.95
# Simulated genes that calibrate a robust estimator's interval: its coverage is then within 0.3%.
_SIMULATED_GENES = 5000
# Larger classes are simulated at this size, by which the calibration has settled.
_LARGEST_SIMULATED = 100


class Effects(NamedTuple):
    """Class means (classes, genes); and by gene a difference with its interval's half-width."""

    means: Floats
    effect: Floats
    margin: Floats


def effects_of(training: Training, model: Any, fit: Any) -> Effects:
    """Return the effects of independent samples, estimated in the way that suits the model."""
    moments = training.moments
    estimator = getattr(model, "effect_estimator", model)
    if hasattr(fit, "class_means"):
        means, variance = fit.class_means()
        return _compare(means, variance, moments, np.maximum(moments.count.sum(axis=0) - 1, 0))
    if isinstance(estimator, PlugIn) and not isinstance(estimator, MeanSD):
        estimates = fit if estimator is model else estimator.fit(training)
        sizes = np.sort(np.minimum(training.class_counts, _LARGEST_SIMULATED))
        found = _of_estimates(estimates.location, estimates.scale**2, moments, estimator.pooled)
        return found._replace(margin=found.margin * _widening(estimator, sizes))
    pooled = isinstance(model, Gaussian) or getattr(model, "pooled", False)
    return _of_estimates(moments.mean, moments.variance(), moments, pooled)


def critical_value(df: Floats, n_classes: int) -> Floats:
    """Return Student's t for an interval that holds for all pairs of classes at once.

    The pair shown is picked for being the furthest apart, so its own t would be too small.
    """
    table = _t_table(int(np.nanmax(df, initial=1)) + 1, n_classes)
    df = np.where(df >= 1, df, 0)
    whole = df.astype(np.intp)
    lower = table[whole]
    # Between whole degrees, t is nearly linear in 1/df.
    return lower + (table[whole + 1] - lower) * (df - whole) * (whole + 1) / np.maximum(df, 1)


@lru_cache(maxsize=32)
def _t_table(most: int, n_classes: int) -> Floats:
    return np.append(np.nan, -stdtrit(np.arange(1, most + 1), _tail(n_classes)))


def _tail(n_classes: int) -> float:
    return (1 - LEVEL) / (n_classes * (n_classes - 1))


def _of_estimates(location: Floats, variance: Floats, moments: Moments, pooled: bool) -> Effects:
    count = np.maximum(moments.count, 1)
    if not pooled:
        return _compare(location, np.where(count > 1, variance / count, np.nan), moments, None)
    df = count.sum(axis=0) - len(count)
    shared = ((count - 1) * variance).sum(axis=0) / np.maximum(df, 1)
    return _compare(location, shared / count, moments, df)


def _compare(location: Floats, variance: Floats, moments: Moments, df: Floats | None) -> Effects:
    """Compare two classes, given the variance of their locations. Without df, use Welch's."""
    means = np.where(moments.count > 0, location, np.nan)
    pair: Any = slice(None)
    if len(means) > 2:
        # Ties go to the least precise class, so that class names decide nothing.
        order = np.lexsort((variance, np.nan_to_num(means, nan=-np.inf)), axis=0)
        reverse = np.lexsort((variance, np.nan_to_num(-means, nan=-np.inf)), axis=0)
        pair = np.stack([reverse[-1], order[-1]]), np.arange(means.shape[1])
    (first, second), variance = means[pair], variance[pair]
    total = variance[0] + variance[1]
    if df is None:
        spread = (variance**2 / np.maximum(moments.count[pair] - 1, 1)).sum(axis=0)
        df = np.maximum(total**2 / np.where(spread > 0, spread, 1), 1)
    effect = second - first
    if len(means) > 2:
        effect[np.count_nonzero(moments.count, axis=0) < 2] = np.nan
    return Effects(means, effect, critical_value(df, len(means)) * np.sqrt(total))


def _widening(estimator: PlugIn, sizes: Indices) -> float:
    """Return by how much a t interval must widen to cover, for this estimator on normal data."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).standard_normal((len(y), _SIMULATED_GENES))
    ids = pd.RangeIndex(_SIMULATED_GENES), pd.RangeIndex(len(y))
    noise = Training(Checked(X, y, np.arange(len(sizes)), *ids))
    fit = estimator.fit(noise)
    found = _of_estimates(fit.location, fit.scale**2, noise.moments, estimator.pooled)
    ratios = np.abs(found.effect / found.margin)
    ratios = ratios[np.isfinite(ratios)]
    return float(np.quantile(ratios, LEVEL)) if len(ratios) else np.nan
