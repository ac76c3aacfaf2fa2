"""Class means in the units of the data, and contrasts between them. No prior enters either."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.moments import Moments

LEVEL = 0.95


class Contrast(NamedTuple):
    """By gene: an estimate, its sampling variance in units of σ², and its degrees of freedom."""

    effect: Floats
    spread: Floats
    df: Floats


@dataclass(frozen=True, eq=False)
class Estimates:
    """Each class's mean at the average batch and covariates, with its uncertainty.

    Attributes
    ----------
    means : (classes, genes); NaN for a class without values
    covariance : in units of σ²: (classes, classes, genes), or only its diagonal
    variance : (genes,) σ², the variance of one value
    df : (genes,) its degrees of freedom; or (classes, genes), if each class has its own variance
    undetermined : (classes, classes, genes) projects on the contrasts that the design confounds
    log2 : for counts, the same on the scale of log₂ means, where σ² is known
    """

    means: Floats
    covariance: Floats
    variance: Floats
    df: Floats
    undetermined: Floats | None = None
    log2: "Estimates | None" = None

    @classmethod
    def of(cls, location: Floats, variance: Floats, moments: Moments, pooled: bool) -> "Estimates":
        """Describe independent samples, given each class's location and variance."""
        count = np.maximum(moments.count, 1)
        df = (count - 1).sum(axis=0)
        shared = ((count - 1) * variance).sum(axis=0) / np.maximum(df, 1)
        means = np.where(moments.count > 0, location, np.nan)
        if pooled:
            return cls(means, 1 / count, shared, df)
        ratio = np.divide(variance, shared, out=np.ones_like(variance), where=shared > 0)
        return cls(means, ratio / count, shared, count - 1)

    @classmethod
    def of_offsets(
        cls,
        moments: Moments,
        offsets: Floats,
        covariance: Floats,
        variance: Floats,
        df: Floats,
        undetermined: Floats,
    ) -> "Estimates":
        """Describe classes under a design, given what ``LeastSquares.estimates`` found."""
        count, (n, centre, _) = moments.count, moments.blind()
        means = centre + offsets - (count * offsets).sum(axis=0) / np.maximum(n, 1)
        # A class that cannot be set against any other keeps its plain mean.
        means = np.where(np.einsum("ccg->cg", undetermined) > 1 - 1e-6, moments.mean, means)
        return cls(np.where(count > 0, means, np.nan), covariance, variance, df, undetermined)

    @classmethod
    def of_slopes(
        cls, slopes: Floats, covariance: Floats, variance: Floats, df: Floats, undetermined: Floats
    ) -> "Estimates":
        """Do the same for a measured outcome's column."""
        return cls(np.where(undetermined[0] > 0.5, np.nan, slopes), covariance, variance, df)

    def contrast(self, weights: Floats) -> Contrast:
        """Estimate Σ weights × means, for weights of shape (classes, genes) or (classes, 1)."""
        used = np.flatnonzero(weights.any(axis=1))  # a pair may be a small part of many classes
        weights, df = weights[used], self.df if self.df.ndim == 1 else self.df[used]
        effect = np.where(weights != 0, weights * self.means[used], 0.0).sum(axis=0)
        if self.covariance.ndim == 3:
            spread = _quadratic(self.covariance[np.ix_(used, used)], weights)
        else:
            spread = (parts := weights**2 * self.covariance[used]).sum(axis=0)
        if self.undetermined is not None:
            unknown = _quadratic(self.undetermined[np.ix_(used, used)], weights)
            effect[unknown > 1e-6 * (weights**2).sum(axis=0)] = np.nan
        if df.ndim == 1:
            return Contrast(effect, spread, df)
        # Welch's degrees of freedom, and none if a class has one value.
        scatter = (parts**2 / np.maximum(df, 1)).sum(axis=0)
        welch = np.maximum(spread**2 / np.where(scatter > 0, scatter, 1), 1)
        return Contrast(effect, spread, welch * ~((df < 1) & (weights != 0)).any(axis=0))

    def interval(self, weights: Floats, all_pairs: bool = False) -> tuple[Floats, Floats]:
        """Return a contrast and the half-width of its 95% interval.

        A pair that is picked for being the furthest apart needs one that holds for ``all_pairs``.
        """
        effect, spread, df = self.contrast(weights)
        pairs = len(weights) * (len(weights) - 1) // 2 if all_pairs else 1
        table = _t_table(int(np.nanmax(df, initial=1)) + 1, pairs)
        df = np.where(df >= 1, df, 0)
        whole = df.astype(np.intp)
        # Between whole degrees, t is nearly linear in 1/df.
        t = table[whole] + np.diff(table)[whole] * (df - whole) * (whole + 1) / np.maximum(df, 1)
        return effect, t * np.sqrt(self.variance * np.maximum(spread, 0))

    def extremes(self) -> Floats:
        """Return the weights of each gene's highest class less its lowest; NaN if there is one."""
        means, classes = self.means, np.arange(len(self.means))[:, None]
        if self.undetermined is not None:  # only the largest set of classes that can be compared
            anchor = np.einsum("ccg->cg", self.undetermined).round(6).argmin(axis=0)
            linked = self.undetermined[:, anchor, np.arange(means.shape[1])] > 1e-6
            means = np.where(linked, means, np.nan)
        own = (
            self.covariance if self.covariance.ndim == 2 else np.einsum("ccg->cg", self.covariance)
        )
        # Ties go to the least precise class, so that class names decide nothing.
        high = np.lexsort((own, np.nan_to_num(means, nan=-np.inf)), axis=0)[-1]
        others = np.where(classes == high, np.nan, means)
        low = np.lexsort((own, np.nan_to_num(-others, nan=-np.inf)), axis=0)[-1]
        weights = 1.0 * (classes == high) - (classes == low)
        return np.where(np.isnan(others).all(axis=0), np.nan, weights)


def _quadratic(matrix: Floats, weights: Floats) -> Floats:
    return np.einsum("a...,ab...,b...->...", weights, matrix, weights)


@lru_cache(maxsize=32)
def _t_table(most: int, pairs: int) -> Floats:
    return np.append(np.nan, -stdtrit(np.arange(1, most + 1), (1 - LEVEL) / 2 / pairs))
