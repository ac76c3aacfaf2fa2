"""The default model: normal values, with one variance shared by the classes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.moments import Moments
from bayesgenes.models.left_out import left_out_log_odds
from bayesgenes.models.location_scale import LocationScale
from bayesgenes.models.normal_evidence import NormalEvidence
from bayesgenes.models.protocol import Fit, Model, Predictive
from bayesgenes.models.variance_prior import (
    VariancePrior,
    check_variance_prior,
    learn_variance_prior,
    raised_for_loud,
)
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.regression import Regression
from bayesgenes.training.view import Training
from bayesgenes.training.views import Views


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

    def refit(self, fit: Any, training: Training, rows: Indices) -> Fit:
        """Predict from running sums, keeping the class-blind prior and the outlier mask."""
        kept = np.ones(len(training.y), bool)
        kept[rows] = False
        return replace(fit, moments=training.moments.without_rows(training.X, training.y, kept))


@dataclass(frozen=True)
class Gaussian(Conjugate):
    """Normal values whose mean depends on the class, and whose variance does not.

    A value in class c is μ + δ_c + N(0, σ²), with δ_c ~ N(0, σ² · ``effect_scale``²/2), a flat
    prior on μ and a scaled inverse-χ² prior on σ². The null model has no δ. Both share the flat
    prior, so Bayes factors are proper, and a gene's evidence is the density of its n − 1
    contrasts: of all its other values, given any one of them. Batches, covariates and pairs join
    μ, in both models.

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
    pools_spread: ClassVar[bool] = True
    fits_design: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False

    def fit(self, training: Training) -> "GaussianFit":
        moments = None if training.has_effects else training.moments
        return self.of(training.regression(self.prior_count), moments)

    def of(self, regression: Regression, moments: Moments | None = None) -> "GaussianFit":
        """Weigh a regression. Predicting needs the ``moments`` of independent samples too."""
        n = int(regression.df.max(initial=1)) + 1
        prior = learn_variance_prior(self.variance_prior, regression.variance, n)
        if self.variance_prior == "learnt":
            prior = VariancePrior(
                prior.df, raised_for_loud(prior.df, prior.variance, regression, n)
            )
        log_bf = log_bayes_factors(regression, prior.df, prior.ss())
        return GaussianFit(regression, moments, prior, self.prior_count, log_bf)

    def estimates(self, training: Training, fit: Fit) -> Estimates:
        return training.estimates()

    def log_bfs(self, views: Views) -> Iterator[Floats]:
        for regression, states in views.merged().regressions(self.prior_count):
            log_bf = np.where(regression.occam[0] < 1, self.of(regression).log_bf, -np.inf)
            yield states.added_to(log_bf)


@dataclass(frozen=True, eq=False)
class GaussianFit(Fit):
    regression: Regression
    moments: Moments | None
    prior: VariancePrior
    prior_count: float
    log_bf: Floats = field()

    @property
    def log_null(self) -> Floats:
        df, _, total, _, _, log_weight = self.regression
        log_weight = -np.log(df + 1) / 2 if log_weight is None else log_weight
        by_rho = log_weight + log_marginal(df, total, self.prior.df, self.prior.ss())
        return np.where(total[0] > 0, log_sum(by_rho), 0.0)

    def predictive(self, genes: Indices) -> Predictive:
        moments, prior, kappa = self.moments, self.prior, self.prior_count
        if moments is None:
            return super().predictive(genes)
        return LocationScale(genes, *student(moments.take(genes), kappa, prior.df, prior.ss(genes)))

    def left_out_log_odds(self, training: Training, wrong: Indices) -> Floats:
        return left_out_log_odds(training, wrong, self.prior_count, self.prior)

    def normal_evidence(self, training: Training) -> NormalEvidence | None:
        """Describe a gene with the usual number of values."""
        usable = self.regression.occam[0] < 1
        if not usable.any():
            return None
        count = training.moments.count @ usable / np.count_nonzero(usable)
        information = np.diag(count) - np.outer(count, count) / count.sum()
        if not training.diagonal:
            information = training.least_squares().information * count.sum() / len(training.y)
        if not training.categorical and training.design.pairs is not None:
            Y = training.least_squares().whiten(training.design.tested, training.group_precision())
            information = Y.T @ Y
        df = self.prior.df + self.regression.df[usable].mean()
        return NormalEvidence.of(information, self.prior_count, df)


def log_bayes_factors(regression: Regression, prior_df: Any, prior_ss: Any) -> Floats:
    """Return each gene's log Bayes factor: its mean over the null model's posterior of ρ."""
    log_bf = log_bayes_factors_given_rho(regression, prior_df, prior_ss)
    if len(log_bf) == 1:
        return log_bf[0]
    # The normalising constant of the null is the same for every ρ.
    df = prior_df + regression.df
    null = regression.log_weight - df / 2 * np.log(prior_ss + regression.total)
    return log_sum(null + log_bf) - log_sum(null)


def log_bayes_factors_given_rho(regression: Regression, prior_df: Any, prior_ss: Any) -> Floats:
    df, _, total, residual, occam, _ = regression
    gain = np.log((prior_ss + total) / (prior_ss + residual))
    return ((prior_df + df) * gain + np.log(occam)) / 2


def log_marginal(n: Floats, ss: Floats, df: float, prior_ss: float | Floats) -> Floats:
    """Integrate σ² out of n independent N(0, σ²) values whose sum of squares is ``ss``."""
    normaliser = gammaln((df + n) / 2) - gammaln(df / 2) - n / 2 * np.log(np.pi)
    return normaliser + df / 2 * np.log(prior_ss) - (df + n) / 2 * np.log(prior_ss + ss)


def log_sum(terms: Floats) -> Floats:
    """logsumexp over the first axis. SciPy's would take longer than all the rest."""
    peak = terms.max(axis=0)
    return peak + np.log(np.exp(np.maximum(terms - peak, -50.0)).sum(axis=0))


def student(
    moments: Moments, kappa: float, prior_df: Any, prior_ss: Any
) -> tuple[Floats, Floats, Floats]:
    """Return the location, scale and degrees of freedom of a new value in each class."""
    count, mean = moments.count, moments.mean
    pull = kappa / (count + kappa)
    weight, centre, residual = Moments(count * pull, mean, moments.ss).blind()
    df = prior_df + np.maximum(count.sum(axis=0) - 1, 0)
    inflation = 1 + pull / kappa + pull * pull / np.where(weight > 0, weight, np.inf)
    return mean + pull * (centre - mean), np.sqrt((prior_ss + residual) / df * inflation), df
