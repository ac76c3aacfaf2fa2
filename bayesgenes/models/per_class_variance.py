"""Normal values with a mean and a variance for each class."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.moments import Moments
from bayesgenes.models.gaussian import Conjugate, log_marginal
from bayesgenes.models.location_scale import LocationScale
from bayesgenes.models.protocol import Fit
from bayesgenes.models.variance_prior import VariancePrior, learn_variance_prior
from bayesgenes.training.view import Training


@dataclass(frozen=True)
class PerClassVariance(Conjugate):
    """Normal values whose mean and variance both depend on the class.

    Each class draws its own σ_c² from the variance prior, and its own mean from
    N(m, σ_c² · ``effect_scale``²/2), where m is the gene's mean over all training samples. The
    null model draws one pair for all samples. A difference in spread alone counts as evidence, so
    a single wild value can pass for a marker: prefer ``Gaussian`` unless spread is of interest.
    The parameters are those of ``Gaussian``.

    Taking m from the data would favour the class model for every gene, by about √C for C classes.
    So the Bayes factor is divided by the ratio of the two models' densities for an overall mean of
    exactly m, taken at equal variances. It then averages about 1 on null genes.
    """

    name: ClassVar[str] = "per-class-variance"

    def fit(self, training: Training) -> "PerClassVarianceFit":
        moments, kappa = training.moments, self.prior_count
        count, centre, total = moments.blind()
        variance = total / np.maximum(count - 1, 1)
        prior = learn_variance_prior(self.variance_prior, variance, len(training.y))

        def evidence(n: Floats, ss: Floats) -> Floats:
            return log_marginal(n, ss, prior.df, prior.ss()) + 0.5 * np.log(kappa / (kappa + n))

        null = np.where(total > 0, evidence(count, total), 0.0)
        linked = evidence(moments.count, _residual(moments, centre, kappa)).sum(axis=0)
        # Several class means average out near m more surely than one mean lands there.
        n = np.maximum(count, 1)
        shares = ((moments.count / n) ** 2).sum(axis=0)
        reuse = 0.5 * np.log((n + kappa) / (n * shares + kappa))
        log_bf = np.where(moments.comparable(), linked - null - reuse, 0.0)
        return PerClassVarianceFit(moments, centre, prior, kappa, null, log_bf)


@dataclass(frozen=True, eq=False)
class PerClassVarianceFit(Fit):
    moments: Moments
    centre: Floats
    prior: VariancePrior
    prior_count: float
    log_null: Floats = field()
    log_bf: Floats = field()

    def predictive(self, genes: Indices) -> LocationScale:
        moments, centre, kappa = self.moments.take(genes), self.centre[genes], self.prior_count
        df, weight = self.prior.df + moments.count, kappa + moments.count
        variance = (self.prior.ss(genes) + _residual(moments, centre, kappa)) / df
        location = centre + moments.count / weight * (moments.mean - centre)
        return LocationScale(genes, location, np.sqrt(variance * (1 + 1 / weight)), df)


def _residual(moments: Moments, centre: Floats, kappa: float) -> Floats:
    weight = moments.count * kappa / (moments.count + kappa)
    return moments.ss + weight * (moments.mean - centre) ** 2
