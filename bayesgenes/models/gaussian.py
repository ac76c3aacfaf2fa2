"""The default model: normal values, with one variance shared by the classes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes.models.location_scale import LocationScale
from bayesgenes.models.protocol import Fit, Model
from bayesgenes.models.variance_prior import (
    VariancePrior,
    check_variance_prior,
    learn_variance_prior,
)
from bayesgenes.moments import BLOCK, Moments, merged
from bayesgenes.training import Training


@dataclass(frozen=True)
class Conjugate(Model):
    """The settings of the normal models that have closed-form evidence."""

    effect_scale: float = 1.0
    variance_prior: str | VariancePrior = "learnt"

    drops_outliers: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not 0 < self.effect_scale < np.inf:
            raise ValueError(f"effect_scale must be positive; got {self.effect_scale!r}.")
        check_variance_prior(self.variance_prior)

    @property
    def prior_count(self) -> float:
        """κ: the prior on a class's offset weighs as much as this many samples."""
        return 2 / self.effect_scale**2


@dataclass(frozen=True)
class Gaussian(Conjugate):
    """Normal values whose mean depends on the class, and whose variance does not.

    A value in class c is μ + δ_c + N(0, σ²), with δ_c ~ N(0, σ² · ``effect_scale``²/2), a flat
    prior on μ and a scaled inverse-χ² prior on σ². The null model has no δ. Both share the flat
    prior, so Bayes factors are proper, and a gene's evidence is the density of its n − 1
    contrasts: of all its other values, given any one of them.

    Parameters
    ----------
    effect_scale : float
        Prior SD of the difference between two classes, in units of σ.
    variance_prior : "learnt", "scale-free" or VariancePrior
        ``"learnt"`` borrows strength across genes, which must then share a unit.
        ``"scale-free"`` suits columns in mixed units.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100, n_informative=1, effect=2)
    >>> scores = bg.score_genes(data.X, data.y, model=Gaussian(effect_scale=2))
    >>> scores["log_bf"].idxmax() in data.informative
    True
    """

    name: ClassVar[str] = "gaussian"

    def fit(self, training: Training) -> "GaussianFit":
        return self.fit_moments(training.moments, len(training.y))

    def fit_moments(self, moments: Moments, n_samples: int) -> "GaussianFit":
        sums = _decompose(moments.count, moments.mean, moments.ss, self.prior_count)
        prior = learn_variance_prior(self.variance_prior, sums[_VARIANCE], n_samples)
        _to_ratio(sums, prior.df, np.broadcast_to(prior.ss(), len(sums[0])))
        logs = np.log(sums[_RATIO : _OCCAM + 1], out=sums[_RATIO : _OCCAM + 1])
        return GaussianFit(moments, prior, self.prior_count, _combine(sums[_DF], *logs))


@dataclass(frozen=True, eq=False)
class GaussianFit(Fit):
    moments: Moments
    prior: VariancePrior
    prior_count: float
    log_bf: Floats  # type: ignore[misc]

    @property
    def log_null(self) -> Floats:
        count, _, total = self.moments.blind()
        contrasts = np.maximum(count - 1, 0)
        evidence = log_marginal(contrasts, total, self.prior.df, self.prior.ss())
        return np.where(total > 0, evidence - 0.5 * np.log(contrasts + 1), 0.0)

    def predictive(self, genes: Indices) -> LocationScale:
        moments = self.moments.take(genes)
        posterior = _posterior(moments.count, moments.mean, moments.ss, self.prior_count)
        location, inflation, residual, count = posterior
        df = self.prior.df + count - 1
        variance = (self.prior.ss(genes) + residual) / df
        return LocationScale(genes, location, np.sqrt(variance * inflation), df)


def log_marginal(n: Floats, ss: Floats, df: float, prior_ss: float | Floats) -> Floats:
    """Integrate σ² out of n independent N(0, σ²) values whose sum of squares is ``ss``."""
    normaliser = gammaln((df + n) / 2) - gammaln(df / 2) - n / 2 * np.log(np.pi)
    return normaliser + df / 2 * np.log(prior_ss) - (df + n) / 2 * np.log(prior_ss + ss)


def _posterior(
    count: Floats, mean: Floats, ss: Floats, prior_count: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the class means, the predictive variance over σ², residual squares and count."""
    pull = prior_count / (count + prior_count)
    weight = count * pull
    total_weight = np.maximum(weight.sum(axis=0), 1e-300)
    centre = (weight * mean).sum(axis=0) / total_weight
    offset = mean - centre
    residual = (ss + weight * offset * offset).sum(axis=0)
    inflation = 1 + pull / prior_count + pull * pull / total_weight
    return mean - pull * offset, inflation, residual, np.maximum(count.sum(axis=0), 1)


# Rows of the work array. The first two change meaning once the prior is known.
_COUNT, _TOTAL, _OCCAM, _RESIDUAL, _VARIANCE = range(5)
_DF, _RATIO = _COUNT, _TOTAL


@compiled
def _decompose(count: Floats, mean: Floats, ss: Floats, prior_count: float) -> Floats:
    """Return, by gene, the sums of squares that the null and the class model leave unexplained.

    With the offsets δ integrated out, class mean c varies about μ with weight
    w_c = n_c κ/(n_c + κ), where under the null it has weight n_c. The squared Occam factor is
    (n/Σw) Π w_c/n_c.
    """
    out = np.empty((5, count.shape[1]))
    work = np.empty((7, BLOCK))
    n, centre, total, weight, shrunk_centre, residual, occam = (
        work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    )  # fmt: skip
    for start in range(0, count.shape[1], BLOCK):
        block = slice(start, start + BLOCK)
        work[:6], work[6] = 0.0, 1.0
        for c in range(len(count)):
            size, at, within = count[c, block], mean[c, block], ss[c, block]
            for g in range(len(size)):
                n[g], centre[g], between = merged(n[g], centre[g], size[g], at[g])
                total[g] += within[g] + between
            for g in range(len(size)):
                pull = prior_count / (size[g] + prior_count)
                weight[g], shrunk_centre[g], between = merged(
                    weight[g], shrunk_centre[g], size[g] * pull, at[g]
                )
                residual[g] += within[g] + between
                occam[g] *= pull
        factor, variance = out[_OCCAM, block], out[_VARIANCE, block]
        for g in range(len(factor)):
            ratio = occam[g] * n[g] / weight[g]
            # In one class alone the ratio is 1 but for rounding, and it must be exactly 1.
            factor[g] = max(ratio, 1e-300) if total[g] > 0 and ratio < 1 - 1e-12 else 1.0
            variance[g] = total[g] / max(n[g] - 1, 1.0)
        for row, source in ((_COUNT, n), (_TOTAL, total), (_RESIDUAL, residual)):
            target = out[row, block]
            for g in range(len(target)):
                target[g] = source[g]
    return out


@compiled
def _to_ratio(sums: Floats, df: float, prior_ss: Floats) -> None:
    count, total, residual = sums[_COUNT], sums[_TOTAL], sums[_RESIDUAL]
    for g in range(len(count)):
        count[g] += df - 1
        total[g] = (prior_ss[g] + total[g]) / (prior_ss[g] + residual[g])


@compiled
def _combine(df: Floats, log_ratio: Floats, log_occam: Floats) -> Floats:
    log_bf = np.empty(len(df))
    for g in range(len(df)):
        log_bf[g] = 0.5 * (df[g] * log_ratio[g] + log_occam[g])
    return log_bf
