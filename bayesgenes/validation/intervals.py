"""95% intervals for cross-validated means.

Predictions from different folds are not independent: sample i helps to predict sample j as much as
j helps to predict i. When the genes are mostly noise, that doubles the variance of an error rate.
Simulations show still more for losses that read probabilities, for differences, and when folds are
single samples. Every interval inflates the variance accordingly; with a strong signal, that is
cautious. One given split has no such dependence, and gets the plain intervals.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtri, stdtr, stdtrit

from bayesgenes.validation.predictions import LOSSES, Losses

RATE_INFLATION, INFLATION, DIFFERENCE_INFLATION = 2.0, 3.0, 4.0
# The classifier of all the samples may never make a mistake that its folds make this seldom.
FEW = 2.5
TAIL = 0.025
Z = float(-ndtri(TAIL))


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        estimate, low, high = (format(value, spec) for value in self)
        return f"{estimate} (95% interval {low} to {high})" if spec else str(self)


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def interval(losses: Losses, metric: str) -> Estimate:
    """Return a metric's mean with the interval that suits it."""
    if metric not in LOSSES:
        return mean_interval(losses)[0]
    if metric == "log_loss":
        # A study of n samples cannot vouch for a probability much below 1/n.
        return loss_interval(losses, surprise=np.log(len(losses.weights) + 2))
    return loss_interval(losses, surprise=1.0) if metric == "brier" else rate_interval(losses)


def rate_interval(losses: Losses) -> Estimate:
    """Wilson's interval for a share of errors, on an effective number of samples."""
    if not len(losses.weights):
        return UNKNOWN
    rate, n = float(losses.mean()), _effective_size(losses)
    half = Z * np.sqrt(max(rate * (1 - rate), 0) / n + Z**2 / (4 * n * n))
    low, high = (rate + Z**2 / (2 * n) + np.array([-half, half])) / (1 + Z**2 / n)
    return Estimate(rate, float(np.clip(low, 0, rate)), float(np.clip(high, rate, 1)))


def to_the_ends(found: Estimate, losses: Losses) -> Estimate:
    """Widen a class's rate that is near 0 or 1: a classifier may always, or never, name a class."""
    if not losses.dependence or not len(losses.weights):
        return found
    (rate, low, high), n = found, _effective_size(losses)
    return Estimate(
        rate,
        0.0 if rate * n <= min(FEW, n / 2) else low,
        1.0 if (1 - rate) * n <= min(FEW, n / 2) else high,
    )


def exact_interval(losses: Losses) -> Estimate:
    """Clopper and Pearson's interval for a share of errors, on an effective number of samples."""
    if not len(losses.weights):
        return UNKNOWN
    rate, n = float(np.clip(round(float(losses.mean()), 14), 0, 1)), _effective_size(losses)
    low = betaincinv(rate * n, (1 - rate) * n + 1, TAIL) if rate > 0 else 0.0
    high = betaincinv(rate * n + 1, (1 - rate) * n, 1 - TAIL) if rate < 1 else 1.0
    return Estimate(rate, float(low), float(high))


def _effective_size(losses: Losses) -> float:
    independent = np.sum(losses.weights**2)
    # Samples of a group lie between independent and identical; if no one errs, assume the worst.
    identical = np.sum(np.bincount(losses.units, losses.weights) ** 2)
    alone = np.sum((losses.weights * (losses.values - losses.mean())) ** 2)
    measurable = alone > 1e-20 and losses.units.any()
    seen = independent * _variance(losses) / alone if measurable else identical
    return 1 / (losses.inflation(RATE_INFLATION) * np.clip(seen, independent, identical))


def loss_interval(losses: Losses, surprise: float) -> Estimate:
    """Fay and Feuer's gamma interval for a mean of skewed, positive losses.

    Most of such a mean comes from rare confident mistakes, which a small study may not hold. So
    the upper limit allows for one more sample with the loss ``surprise``, or the largest seen.
    """
    mean = float(losses.mean())
    if np.isnan(mean):
        return UNKNOWN
    if not losses.units.any():  # one unit has no spread
        return Estimate(mean, 0.0, np.inf)
    variance = losses.inflation(INFLATION) * _variance(losses) + 1e-300
    extra = max(surprise, losses.values.max()) * losses.weights.max()
    extra /= 1 if losses.dependence else 2  # of independent losses, a whole one is too cautious

    def quantile(mean: float, variance: float, level: float) -> float:
        return float(gammaincinv(mean * mean / variance, level) * variance / mean)

    low = quantile(mean, variance, TAIL) if variance > 1e-12 * mean**2 > 0 else mean
    return Estimate(mean, low, quantile(mean + extra, variance + extra**2, 1 - TAIL))


def paired_difference(first: Losses, second: Losses) -> tuple[Estimate, float]:
    """Return the first mean less the second, on the same samples, with a two-sided p-value."""
    return mean_interval(first._replace(values=first.values - second.values))


def mean_interval(losses: Losses) -> tuple[Estimate, float]:
    """Return Student's interval for a mean, and the two-sided p-value of its being 0."""
    mean, df = float(losses.mean()), losses.units.max()
    if not df:
        return Estimate(mean, -np.inf, np.inf), 1.0
    error = np.sqrt(losses.inflation(DIFFERENCE_INFLATION) * (df + 1) / df) * standard_error(losses)
    half = float(-stdtrit(df, TAIL) * error)
    p_value = 2 * stdtr(df, -abs(mean) / error) if error else float(mean == 0)
    return Estimate(mean, mean - half, mean + half), float(p_value)


def standard_error(losses: Losses) -> float:
    """That of the mean, were the units independent."""
    return _variance(losses) ** 0.5


def _variance(losses: Losses) -> float:
    """The variance of the weighted mean, were the units independent."""
    shares = losses.weights * (losses.values - losses.mean())
    return float(np.sum(np.bincount(losses.units, shares) ** 2))
