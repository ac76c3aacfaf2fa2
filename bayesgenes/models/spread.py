"""What pooling the variance overstates, when a class is small.

The mean of a small class is most of a contrast's error, but the large classes set the pooled
variance. So null genes look different if the small class varies more, or if values are so skewed
that its mean is far from normal. Only two classes of one size are safe: of three or more, a
loud one does as a small one does.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Moments
from bayesgenes.models.gaussian import log_sum
from bayesgenes.models.mixtures import mixture_weights
from bayesgenes.models.normal_evidence import NormalEvidence
from bayesgenes.outliers.esd import ONE_IN
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.expected import at_floor
from bayesgenes.training.states import split_evidence
from bayesgenes.training.view import Training

# Class sizes within this ratio count as equal.
_UNEQUAL = 1.2
# The ratios λ of the small classes' variance to the large ones' that a gene may have.
_RATIOS = 2 ** np.arange(-4, 5.1, 0.5)[:, None]
# Their prior is learnt from this many quantiles of the genes, and must beat λ = 1 by this much.
_QUANTILES, _LEAST_GAIN = 256, 6.0
# Values are dropped from about this many SD.
_LIMIT = 3.5


@dataclass(frozen=True, eq=False)
class Spread:
    """The prior of λ, with (2, genes) sums of squares and df of the small and the large classes.

    Of three or more classes, ``small`` marks the loud ones if that parts the variances further.
    """

    small: Mask
    log_prior: Floats
    ss: Floats
    df: Floats

    @classmethod
    def learn(cls, training: Training) -> "Spread | None":
        """Return None for two classes of one size, or if there is no sign of unequal spread."""
        sizes = training.class_counts
        present = sizes[sizes > 0]
        unequal = present.max() >= _UNEQUAL * present.min()
        if not unequal and len(present) < 3:
            return None
        moments = _residuals(training)
        splits = [(sizes > 0) & (sizes < present.mean())] if unequal else []
        if len(present) > 2:
            loud = _loud(moments)
            splits += [] if splits and (loud == splits[0]).all() else [loud]
        found = [each for small in splits if (each := cls._between(small, training, moments))]
        return max(found, key=lambda each: each[0])[1] if found else None

    @classmethod
    def _between(
        cls, small: Mask, training: Training, moments: Moments
    ) -> "tuple[float, Spread] | None":
        """Return how far apart two sets of classes are in spread, whatever their sizes; and λ."""
        pools = np.array([small, ~small], float)
        ss, df = pools @ moments.ss, pools @ np.maximum(moments.count - 1, 0)
        # A dropped value still shows that its class is wide, as much as one at the limit would.
        cells, n_genes = training.dropped, training.n_genes
        places = ~small[training.y[cells.rows]] * n_genes + cells.genes
        dropped = np.bincount(places, minlength=2 * n_genes).reshape(2, -1)
        ss, df = ss + dropped * (_LIMIT**2 * ss.sum(axis=0) / df.sum(axis=0).clip(1)), df + dropped
        ss *= (df > 0) & (ss > 1e-12 * ss.sum(axis=0))
        genes = np.flatnonzero((ss > 0).all(axis=0))
        if not len(genes):
            return None
        spread = cls(small, np.zeros(_RATIOS.shape), ss, df)
        genes = genes[np.argsort(spread._log_ratio(genes))]
        ends = np.linspace(0, len(genes), min(_QUANTILES, len(genes)) + 1)
        likelihood = spread._log_posterior(genes[((ends[1:] + ends[:-1]) // 2).astype(np.intp)])
        imagined = np.where(_RATIOS[:, 0] == 1, 10.0, 0.01)
        log_prior = np.log(mixture_weights(likelihood, np.diff(ends), imagined))[:, None]
        gain = log_sum(likelihood + log_prior) - likelihood[imagined.argmax()]
        if (total := gain @ np.diff(ends)) <= _LEAST_GAIN:
            return None
        return total * (1 / df[:, genes]).mean(), replace(spread, log_prior=log_prior)

    @cached_property
    def ratio(self) -> Floats:
        """Each gene's posterior mean of λ, as if it had the usual number of values."""
        genes, ratio = np.flatnonzero((self.ss > 0).all(axis=0)), np.ones(self.ss.shape[1])
        observed = self._log_ratio(genes)
        knots = np.linspace(observed.min(), observed.max(), _QUANTILES)
        df = self.df[:, genes].mean(axis=1, keepdims=True)
        typical = replace(self, ss=df * [np.exp(knots), np.ones(len(knots))], df=df)
        posterior = softmax(typical._log_posterior(slice(None)), axis=0)
        ratio[genes] = np.interp(observed, knots, _RATIOS[:, 0] @ posterior)
        return ratio

    def log_bf(self, log_bf: Floats, family: NormalEvidence, training: Training) -> Floats:
        """Return the evidence against a null whose λ is drawn from each gene's posterior."""
        # The share of the error that is the small classes', in their contrast with the large ones.
        sizes, (in_small, in_large) = training.class_counts, self._within(training)
        share, between = 1 - sizes[self.small].sum() / sizes.sum(), 1 - in_small - in_large
        odds, genes = family.odds(log_bf), np.flatnonzero(log_bf > 0)

        def given(ratio: Floats, genes: Indices | slice) -> Floats:
            wald = between[genes] / (1 + share * (ratio - 1))
            wald += in_small[genes] / ratio + in_large[genes]
            return family.log_bf(odds[genes] * wald / self._large_variance(ratio, genes))

        # Only where there is evidence does the tail of λ matter.
        fair, posterior = given(self.ratio, slice(None)), self._log_posterior(genes)
        fair[genes] = log_sum(posterior) - log_sum(posterior - given(_RATIOS, genes))
        return fair

    def widen(self, estimates: Estimates, count: Floats) -> Estimates:
        """Give each class's mean the error that the gene's posterior mean of λ implies."""
        factor = np.where(self.small[:, None], self.ratio, 1)
        factor *= self._large_variance(self.ratio, slice(None))
        if estimates.covariance.ndim == 2:
            return replace(estimates, covariance=estimates.covariance * factor)
        extra = np.eye(len(factor))[..., None] * (factor - 1).clip(0) / count.clip(1)
        return replace(estimates, covariance=estimates.covariance + extra)

    def _within(self, training: Training) -> Floats:
        """Return the shares of what the classes explain that lie among the small, and the large."""
        if len(self.small) == 2:
            return np.zeros((2, training.n_genes))
        means = training.estimates().means if training.has_effects else training.moments.mean
        count, means = training.moments.count * ~np.isnan(means), np.nan_to_num(means)

        def explained(classes: Mask | slice) -> Floats:
            n, mean = count[classes], means[classes]
            return (n * (mean - (n * mean).sum(axis=0) / n.sum(axis=0).clip(1)) ** 2).sum(axis=0)

        parts = np.array([explained(self.small), explained(~self.small)])
        return parts / np.maximum(explained(slice(None)), parts.sum(axis=0) + 1e-300)

    def _log_ratio(self, genes: Indices) -> Floats:
        small, large = self.ss[:, genes] / self.df[:, genes]
        return np.log(small / large)

    def _log_posterior(self, genes: Indices | slice) -> Floats:
        (small, large), df = self.ss[:, genes], self.df[:, genes]
        fall = df[0] * np.log(_RATIOS) + df.sum(axis=0) * np.log(small / _RATIOS + large + 1e-300)
        return self.log_prior - fall / 2

    def _large_variance(self, ratio: Floats, genes: Indices | slice) -> Floats:
        """Return the variance in the large classes given λ, over the pooled variance."""
        small, large = self.ss[:, genes] + 1e-300
        return (small / ratio + large) / (small + large)


def overstated(training: Training, log_bf: Floats, family: NormalEvidence) -> Floats:
    """Return how much of each gene's evidence unequal spread or a floor may have made."""
    sizes, fair = training.class_counts, log_bf.copy()
    if sizes[sizes > 0].min() * (1 + _UNEQUAL) > sizes.sum():
        return np.zeros(len(log_bf))
    if spread := spread_of(training):
        fair = spread.log_bf(log_bf, family, training)
    suspects = (log_bf > 0) & training.comparable()
    # The outlier test has sorted the genes, and so knows which have too few ties for a floor.
    if training.outliers and not training.has_effects and (ordered := training.sorted_genes()):
        suspects &= ordered.repeats >= np.maximum(training.moments.count.sum(axis=0) // ONE_IN, 1)
    for genes in training.chunks(np.flatnonzero(suspects)):
        X = training.columns(genes)
        tied = at_floor(X)
        floored = tied.any(axis=0)
        if len(some := genes[floored]):
            skewed = family.log_bf(family.odds(log_bf[some]) * _unskewing(X[:, floored], training))
            # That errs on the safe side, but which values are at the floor can be weighed exactly.
            counts = np.eye(len(sizes), dtype=np.intp)[training.y].T @ tied[:, floored]
            exact = split_evidence(counts, sizes, len(some), 0)
            fair[some] = np.where(exact > 0, np.maximum(skewed, exact), skewed)
    return np.maximum(log_bf - fair, 0)


def spread_of(training: Training) -> Spread | None:
    return training.remembered("spread", lambda: Spread.learn(training))


def _loud(moments: Moments) -> Mask:
    """Return the classes that hold more of the genes' sums of squares than of their df."""
    df, total = np.maximum(moments.count - 1, 0), moments.ss.sum(axis=0)
    weights = np.divide(df.sum(axis=0), total, out=np.zeros(len(total)), where=total > 0)
    return moments.ss @ weights > (1 + 1e-9) * (df @ (total > 0))


def _residuals(training: Training) -> Moments:
    if not training.has_effects:
        return training.moments
    model, y = training.least_squares(), training.y

    def moments(genes: slice) -> list[Floats]:
        X = training.columns(genes)
        X -= model.fitted(training.solved(genes), X)
        X *= model.studentising
        found = Moments.of(X, y, training.n_classes)
        return [found.count, found.mean, found.ss]

    return Moments(*training.by_block(moments))


def _unskewing(X: Floats, training: Training) -> Floats:
    """Return the factor on a gene's F statistic that gives it the tail area of shuffled labels.

    A class's standardised sum has the gene's skewness, scaled by the class sizes. Wilson and
    Hilferty's cube root takes a gamma variable of that skewness to a normal one.
    """
    members, seen = np.eye(training.n_classes)[training.y].T, ~np.isnan(X)
    Z = np.nan_to_num((X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0))
    size, n = members @ seen, seen.sum(axis=0)
    variance = np.maximum(size * (n - size) / n, 1e-9)
    z = members @ Z / np.sqrt(variance)
    skewness = np.sign(z) * (Z**3).sum(axis=0) / n * (1 - 2 * size / n) / np.sqrt(variance)
    skewness, z = np.maximum(skewness, 1e-6), np.abs(z)
    normal = np.minimum(6 / skewness * (np.cbrt(1 + skewness * z / 2) - 1) + skewness / 6, z)
    return (normal**2).sum(axis=0) / np.maximum((z**2).sum(axis=0), 1e-300)
