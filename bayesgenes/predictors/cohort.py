"""Moving a classifier to another laboratory or platform, without labels.

Giving each gene its training mean and SD assumes the training share of each class. So the shares
are estimated first, from the shape of the cohort's scores, and the genes are matched to a
training set that has those shares.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.moments import Moments
from bayesgenes.predictors.scale import FEWEST_WITNESSES
from bayesgenes.training.view import New, Training

# Fewer samples cannot tell a laboratory's effect from their own classes.
FEWEST_SAMPLES = 10
# The ``drift``, in SD, from which each gene gets a map of its own, and from which it must.
SOME_DRIFT, MUCH_DRIFT = 0.3, 0.6
# Genes move together, so chance alone can give several times the expected squared difference.
CHANCE = 2.5
# The training shares weigh as this many samples do.
PRIOR_SAMPLES = 4.0
# The grids of a class's share, and of the share of the score's variance that is between classes.
SHARES, SEPARATIONS = np.linspace(0.02, 0.98, 49), np.linspace(0.3, 0.98, 18)
# Scores within a class are Student-t, so that a few odd samples do not pass for a class.
SCORE_DF = 8
# A training value this many SD from the mean is a slip, and no part of the gene's spread.
SLIP = 10.0


@dataclass(frozen=True, eq=False)
class Profile:
    """Sorted ``genes``, with their (classes, genes) means and variance within a class."""

    genes: Indices
    means: Floats
    variance: Floats
    class_counts: Indices

    @classmethod
    def learn(cls, training: Training, genes: Indices) -> "Profile":
        # Outliers stay, as they will in the cohort: they may be a subgroup.
        count, mean, ss = training.moments.take(genes).blind()
        values = training.raw(slice(None))[:, genes].astype(np.float64, copy=False)
        values[np.abs(values - mean) > SLIP * np.sqrt(ss / np.maximum(count - 1, 1))] = np.nan
        moments = Moments.of(values, training.y, training.n_classes)
        variance = moments.ss.sum(axis=0) / np.maximum(moments.count - 1, 0).sum(axis=0).clip(1)
        means = np.where(moments.count > 0, moments.mean, mean)
        return cls(genes, means, variance, training.class_counts)

    def take(self, genes: Indices) -> "Profile":
        """Return the profile of some of its genes."""
        at = self.genes.searchsorted(genes)
        return Profile(genes, self.means[:, at], self.variance[at], self.class_counts)

    def drift(self, count: Floats, mean: Floats) -> float:
        """Return how far a cohort's means are from any mix of the classes: a root mean square."""
        if not (known := (count > 0) & (self.variance > 0)).any():
            return 0.0
        squares = np.minimum(self.excess(mean)[known] ** 2 / self.variance[known], 9).mean()
        by_chance = np.mean(1 / count[known]) + 1 / self.class_counts.sum()
        return float(np.sqrt(squares - by_chance)) if squares > CHANCE * by_chance else 0.0

    def is_beyond(self, values: Floats, errors: float) -> bool:
        """Tell whether the medians of most genes lie well outside the means of the classes.

        Genes may move as one, so the standard ``errors`` allowed are those of a single gene.
        """
        count = np.count_nonzero(values == values, axis=0)
        if (known := (count > 0) & (self.variance > 0)).sum() < 2:
            return False
        medians = np.nanmedian(np.where(known, values, 0.0), axis=0)
        excess = np.abs(self.excess(medians)[known]) / np.sqrt(self.variance[known])
        error = np.sqrt(np.pi / 2 / count[known] + 1 / self.class_counts.min())
        return bool(np.mean(excess > np.maximum(errors * error, SOME_DRIFT)) > 0.5)

    def excess(self, mean: Floats) -> Floats:
        """Return by how much each gene's mean lies outside those of the classes."""
        return mean - np.clip(mean, self.means.min(axis=0), self.means.max(axis=0))

    def shift(self, count: Floats, mean: Floats) -> float:
        """Return the excess that is common to a cohort's genes, if they are enough to tell."""
        known = (count > 0) & (self.variance > 0)
        return (
            float(np.median(self.excess(mean)[known])) if known.sum() >= FEWEST_WITNESSES else 0.0
        )

    def matching(self, count: Floats, mean: Floats, ss: Floats, shares: Floats) -> "Cohort":
        """Return the map that gives a cohort the moments of the classes, mixed in these shares."""
        centre = shares @ self.means
        variance = self.variance + shares @ (self.means - centre) ** 2
        # A gene that does not vary in the cohort was not really measured there.
        slope = np.sqrt(variance * (count - 1).clip(0) / np.where(ss > 0, ss, np.nan))
        return Cohort(self.genes, slope, centre - slope * mean, np.zeros(len(shares)))


@dataclass(frozen=True, eq=False)
class Cohort:
    """Takes a value x to ``intercept`` + ``slope`` x, and adds ``log_odds`` to each class."""

    genes: Indices
    slope: Floats
    intercept: Floats
    log_odds: Floats

    def read(self, new: New) -> New:
        X = np.array(new.X, np.float64)
        X[:, self.genes] = self.intercept + self.slope * X[:, self.genes]
        return new._replace(X=X)


def moments_of(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each gene's count, mean and sum of squares in a cohort, without gross errors."""
    ordered, genes = np.sort(values, axis=0), np.arange(values.shape[1])
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=0) - 1, 0)
    skipped = np.minimum(1 + last // 50, last // 2)
    low, high = ordered[skipped, genes], ordered[last - skipped, genes]
    kept = np.where(np.abs(values - (low + high) / 2) > 3 * (high - low), np.nan, values)
    return Moments.of(np.ascontiguousarray(kept), np.zeros(len(kept), np.intp), 1).blind()


def common_shift(
    profile: Profile, moments: tuple[Floats, Floats, Floats], witnesses: Indices, chosen: Indices
) -> Cohort | None:
    """Return the map that takes one number from every gene, if a cohort needs no more."""
    (count, mean, ss), at = moments, profile.genes.searchsorted(witnesses)
    shift = profile.take(witnesses).shift(count[at], mean[at])
    known = at[(count[at] > 1) & (profile.variance[at] > 0)]
    ratios = ss[known] / (count[known] - 1) / profile.variance[known]
    if len(known) >= FEWEST_WITNESSES and not 0.5 < np.median(ratios) < 2:
        return None
    for genes in (witnesses, chosen):
        at = profile.genes.searchsorted(genes)
        if profile.take(genes).drift(count[at], mean[at] - shift) > SOME_DRIFT:
            return None
    ones = np.ones(len(mean))
    return Cohort(profile.genes, ones, -shift * ones, np.zeros(len(profile.means)))


def match_cohort(
    profile: Profile,
    moments: tuple[Floats, Floats, Floats],
    log_likelihood: Callable[[Cohort], Floats],
    shares: Floats | None,
) -> tuple[Cohort, Floats]:
    """Return the map of a cohort with these moments, and its class shares if they are not given."""
    if shares is None:
        usual = profile.class_counts / profile.class_counts.sum()
        scores = log_likelihood(profile.matching(*moments, usual))
        shares = np.array([_share(_against_rest(scores, c), p) for c, p in enumerate(usual)])
        shares /= shares.sum()
    cohort = profile.matching(*moments, shares)
    # Effects shrink between platforms, which leaves the scores off centre. This restores the rule
    # that a class's mean probability is its share.
    present = shares > 0
    scores = log_likelihood(cohort)[:, present] + np.log(shares[present])
    for _ in range(500):
        expected = softmax(scores + cohort.log_odds[present], axis=1).mean(axis=0)
        step = np.log(shares[present] / expected.clip(1e-12))
        cohort.log_odds[present] += step
        if np.abs(step).max() < 1e-4:
            break
    return cohort, shares


def _against_rest(scores: Floats, c: int) -> Floats:
    return scores[:, c] - logsumexp(np.delete(scores, c, axis=1), axis=1)


def _share(scores: Floats, usual: float) -> float:
    """Return the posterior mean weight of the upper of two components that have one variance.

    Their separation is free: trusting that of training makes the estimate run away.
    """
    if not scores.std() > 1e-9:
        return usual
    z, density = (scores - scores.mean()) / scores.std(), np.zeros((len(SHARES), len(SEPARATIONS)))
    # Among many classes, a share may be far below the grid's first step.
    p, between = np.minimum(SHARES * 10 * usual, SHARES)[:, None], SEPARATIONS
    gap = np.sqrt(between / (p * (1 - p)))

    def log_t(error: Floats) -> Floats:
        return -(SCORE_DF + 1) / 2 * np.log1p(error**2 / ((1 - between) * (SCORE_DF - 2)))

    for value in z:
        lower, upper = log_t(value + p * gap), log_t(value - (1 - p) * gap)
        density += np.logaddexp(np.log1p(-p) + lower, np.log(p) + upper) - np.log1p(-between) / 2
    density += PRIOR_SAMPLES * (usual * np.log(p) + (1 - usual) * np.log1p(-p))
    density += 2 * np.log(between) + np.log1p(-between) / 2  # Beta(3, 1.5): the classes do differ
    return float(softmax(density).sum(axis=1) @ p[:, 0])
