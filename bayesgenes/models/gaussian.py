"""The default model: normal values, with one variance shared by the classes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes._helpers.logarithm import log
from bayesgenes._helpers.moments import Moments, merged
from bayesgenes.models.location_scale import LocationScale
from bayesgenes.models.protocol import Fit, Model
from bayesgenes.models.variance_prior import (
    VariancePrior,
    check_variance_prior,
    learn_variance_prior,
)
from bayesgenes.training.view import Training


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
        n_classes, n_genes = moments.count.shape
        work, kappa = np.empty((5, n_genes)), self.prior_count
        classes = tuple(range(n_classes))
        _decompose(moments.count, moments.mean, moments.ss, classes, kappa, work)
        prior = learn_variance_prior(self.variance_prior, work[_VARIANCE], n_samples)
        log_bf = np.empty(n_genes)
        _log_bayes_factors(work, float(prior.df), np.atleast_1d(prior.ss()), log_bf)
        return GaussianFit(moments, prior, kappa, log_bf)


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
        moments, prior, kappa = self.moments, self.prior, self.prior_count
        out = np.empty((3, len(moments.count), len(genes)))
        arrays = moments.count, moments.mean, moments.ss
        _predictive(*arrays, genes, kappa, float(prior.df), np.atleast_1d(prior.ss(genes)), out)
        return LocationScale(genes, out[0], out[1], out[2, 0])


def log_marginal(n: Floats, ss: Floats, df: float, prior_ss: float | Floats) -> Floats:
    """Integrate σ² out of n independent N(0, σ²) values whose sum of squares is ``ss``."""
    normaliser = gammaln((df + n) / 2) - gammaln(df / 2) - n / 2 * np.log(np.pi)
    return normaliser + df / 2 * np.log(prior_ss) - (df + n) / 2 * np.log(prior_ss + ss)


# Rows of the work array.
_COUNT, _TOTAL, _OCCAM, _RESIDUAL, _VARIANCE = range(5)


@compiled
def _decompose(
    count: Floats, mean: Floats, ss: Floats, classes: tuple[int, ...], kappa: float, work: Floats
) -> None:
    """Find, by gene, the sums of squares that the null and the class model leave unexplained.

    With the offsets δ integrated out, class mean c varies about μ with weight
    w_c = n_c κ/(n_c + κ), where under the null it has weight n_c. The squared Occam factor is
    (n/Σw) Π w_c/n_c. The length of a tuple is known when compiling, so the loop is vectorised.
    """
    for g in range(count.shape[1]):
        n = weight = within = origin = first = second = shrunk_first = shrunk_second = 0.0
        occam = 1.0
        for c in range(len(classes)):
            size, pull = count[c, g], kappa / (count[c, g] + kappa)
            origin = origin if n else mean[c, g]  # distances from a class mean lose no precision
            distance = mean[c, g] - origin
            n, weight, within = n + size, weight + size * pull, within + ss[c, g]
            first, shrunk_first = first + size * distance, shrunk_first + size * distance * pull
            second += size * distance * distance
            shrunk_second += size * distance * distance * pull
            occam *= pull
        df = max(n - 1, 1.0)
        inverse = 1 / max(n * weight * df, 1e-300)  # one division serves for all three
        total = within + second - first * first * (inverse * weight * df)
        residual = within + shrunk_second - shrunk_first * shrunk_first * (inverse * n * df)
        occam *= n * n * df * inverse
        # In one class alone the factor is 1 but for rounding, and it must be exactly 1.
        work[_OCCAM, g] = max(occam, 1e-300) if (total > 0) & (occam < 1 - 1e-12) else 1.0
        work[_COUNT, g], work[_TOTAL, g], work[_RESIDUAL, g] = n, total, residual
        work[_VARIANCE, g] = total * (inverse * n * weight)


@compiled
def _log_bayes_factors(work: Floats, prior_df: float, prior_ss: Floats, log_bf: Floats) -> None:
    shared = prior_ss[0]
    for g in range(len(log_bf)):
        extra = prior_ss[g] if len(prior_ss) > 1 else shared
        gain = log((extra + work[_TOTAL, g]) / (extra + work[_RESIDUAL, g]))
        log_bf[g] = 0.5 * ((prior_df + work[_COUNT, g] - 1) * gain + log(work[_OCCAM, g]))


@compiled
def _predictive(
    count: Floats,
    mean: Floats,
    ss: Floats,
    genes: Indices,
    kappa: float,
    prior_df: float,
    prior_ss: Floats,
    out: Floats,
) -> None:
    """Fill in the location, scale and degrees of freedom of each class's Student-t."""
    for j, g in enumerate(genes):
        n = weight = centre = 0.0
        residual = prior_ss[min(j, len(prior_ss) - 1)]
        for c in range(len(count)):
            pull = kappa / (count[c, g] + kappa)
            weight, centre, rest = merged(weight, centre, count[c, g] * pull, mean[c, g])
            n, residual = n + count[c, g], residual + ss[c, g] + rest
        df = prior_df + max(n - 1, 0.0)
        for c in range(len(count)):
            pull = kappa / (count[c, g] + kappa)
            inflation = 1 + pull / kappa + (pull * pull / weight if n else 0.0)
            out[0, c, j] = mean[c, g] + pull * (centre - mean[c, g])
            out[1, c, j], out[2, c, j] = np.sqrt(residual / df * inflation), df
