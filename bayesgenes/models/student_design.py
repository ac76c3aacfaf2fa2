"""The Student model with batches, covariates and pairs: a robust regression of each gene."""

from functools import partial

import numpy as np
from scipy.special import betaln, gammaln, softmax, stdtrit

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.models.laplace import DesignFit, Regressions
from bayesgenes.models.robust_estimates import NORMAL_MAD, MedianMAD
from bayesgenes.models.student_integral import EFFECT_DF
from bayesgenes.models.variance_prior import VariancePrior, learn_variance_prior
from bayesgenes.training.least_squares import LeastSquares
from bayesgenes.training.view import Training

# A quartile is as precise as an SD from this share of the samples.
QUARTILE_EFFICIENCY = 0.37
# Student's t is a normal whose precision is multiplied by a gamma variable, here on a grid.
_MULTIPLES = np.exp(np.arange(-7.0, 2.0))
_LOG_WEIGHTS = np.log(softmax(EFFECT_DF / 2 * (np.log(_MULTIPLES) - _MULTIPLES)))


def fit_design(
    training: Training, nu: float, kappa: float, variance_prior: str | VariancePrior
) -> DesignFit:
    model, usable = training.least_squares(), training.comparable()
    (variance,) = training.by_gene(partial(_blind_variance, model, nu))
    worth = 1 + max(round(QUARTILE_EFFICIENCY * model.complete().n.max()), 1)
    prior = learn_variance_prior(variance_prior, variance * usable, worth)
    prior_ss, precision = prior.ss() * np.ones(len(usable)), training.group_precision()
    log_null, linked = np.zeros((2, len(usable)))
    for genes in training.chunks(np.flatnonzero(usable)):
        X = training.columns(genes)
        regressions = _Robust(model, X, genes, nu, kappa, prior.df, prior_ss[genes], precision)
        start = np.log((prior_ss[genes] + worth * variance[genes]) / (prior.df + worth))
        log_null[genes], linked[genes], _ = regressions.evidence(start)
    return DesignFit(log_null, linked - log_null)


def _blind_variance(model: LeastSquares, nu: float, X: Floats, genes: Indices) -> list[Floats]:
    """Estimate σ² from the residuals' median distance, or their variance where ties make that 0."""
    residuals = (X - model.fit(X, genes, blind=True)) * model.studentising
    robust = (MedianMAD().estimate(residuals)[1] * NORMAL_MAD / stdtrit(nu, 0.75)) ** 2
    plain = np.nansum(residuals**2, axis=0) / len(X)
    return [np.where(robust > 1e-24 * plain, robust, plain)]


class _Robust(Regressions):
    """t is log σ²."""

    log_weights = _LOG_WEIGHTS

    def __init__(
        self,
        model: LeastSquares,
        X: Floats,
        genes: Indices,
        nu: float,
        kappa: float,
        df: float,
        prior_ss: Floats,
        precision: float,
    ) -> None:
        self.seen, self.nu, self.df, self.prior_ss = ~np.isnan(X), nu, df, prior_ss
        X = X - (model.level(X) if model.free_groups else MedianMAD().estimate(X)[0])
        self.X, self.eta = np.nan_to_num(X), np.nan_to_num(model.fit(X, genes))
        self.linear, self.nuisance = model.linear_of(genes), np.zeros(model.q)
        self.kappas, self.group_precision = kappa * _MULTIPLES, np.full(len(genes), precision)

    def working(self, t: Floats, genes: Indices) -> tuple[Floats, Floats, Floats, Floats]:
        nu, seen, sigma = self.nu, self.seen[:, genes], np.exp(t / 2)
        z = np.where(seen, self.X[:, genes] - self.eta[:, genes], 0.0) / sigma
        log_likelihood = -(nu + 1) / 2 * np.log1p(z * z / nu).sum(axis=0)
        log_likelihood -= seen.sum(axis=0) * (betaln(nu / 2, 0.5) + np.log(nu) / 2)
        # The weights of EM, scaled to average Fisher's information.
        efficiency = (nu + 1) / (nu + 3)
        return log_likelihood, seen * efficiency * (nu + 1) / (nu + z * z), z / efficiency, sigma

    def log_prior(self, t: Floats, genes: Indices) -> Floats:
        rate = self.prior_ss[genes] / 2 * np.exp(-t)
        return self.df / 2 * np.log(rate) - rate - gammaln(self.df / 2)
