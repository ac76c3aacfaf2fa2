"""The Student model with batches, covariates and pairs: a robust regression of each gene.

At each value of t = log σ², iteratively reweighted least squares finds the mode of the
coefficients. Its last step is a normal model, whose integral the sums of products give. Three
values of t about its mode then give the integral over t.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import betaln, gammaln, softmax, stdtrit

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.models.laplace import about_peak
from bayesgenes.models.protocol import Fit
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
_STEP = 0.5
# Reweighting stops when a step is under 0.1 posterior SDs, and that step's gain is added.
_TOLERANCE = 1e-2
_MOST_STEPS, _MOST_MOVES = 50, 60


@dataclass(frozen=True, eq=False)
class DesignFit(Fit):
    """Evidence alone. Classifiers predict from a fit to samples with the design removed."""

    log_null: Floats = field()
    log_bf: Floats = field()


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
        linked[genes], mode = regressions.over_scale(start, linked=True)
        log_null[genes] = regressions.over_scale(mode, linked=False)[0]
    return DesignFit(log_null, linked - log_null)


def _blind_variance(model: LeastSquares, nu: float, X: Floats, genes: Indices) -> list[Floats]:
    """Estimate σ² from the residuals' median distance, or their variance where ties make that 0."""
    residuals = (X - model.fit(X, genes, blind=True)) * model.studentising
    robust = (MedianMAD().estimate(residuals)[1] * NORMAL_MAD / stdtrit(nu, 0.75)) ** 2
    plain = np.nansum(residuals**2, axis=0) / len(X)
    return [np.where(robust > 1e-24 * plain, robust, plain)]


class _Robust:
    """Some genes under one design. Each fit starts from ``eta``, the last one's fitted values."""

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
        self.linear, self.q = model.linear_of(genes), model.q
        self.kappas, self.precision = kappa * _MULTIPLES, np.full((1, 1), precision)

    def over_scale(self, start: Floats, linked: bool) -> tuple[Floats, Floats]:
        """Return log p(x) under the class model or the null, and the mode of t."""
        t, genes, height = start.copy(), np.arange(len(start)), partial(self._height, linked)
        middle, below, above = (height(t + shift, genes) for shift in (0, -_STEP, _STEP))
        for _ in range(_MOST_MOVES):
            if not len(genes := np.flatnonzero(np.maximum(below, above) > middle)):
                break
            up = above[genes] > below[genes]
            t[genes] += np.where(up, _STEP, -_STEP)
            new = height(t[genes] + np.where(up, _STEP, -_STEP), genes)
            below[genes], middle[genes], above[genes] = np.where(
                up, (middle[genes], above[genes], new), (new, below[genes], middle[genes])
            )
        integral, shift = about_peak(np.stack([below, middle, above]), _STEP)
        return integral, t + shift

    def _height(self, linked: bool, t: Floats, genes: Indices) -> Floats:
        """Integrate out the coefficients at one t for each gene, and add its log prior."""
        heights, active = np.empty(len(genes)), np.arange(len(genes))
        for _ in range(_MOST_STEPS):
            heights[active], length = self._reweight(linked, np.exp(t[active] / 2), genes[active])
            if not len(active := active[length > _TOLERANCE]):
                break
        rate = self.prior_ss[genes] / 2 * np.exp(-t)
        return heights + self.df / 2 * np.log(rate) - rate - gammaln(self.df / 2)

    def _reweight(self, linked: bool, sigma: Floats, genes: Indices) -> tuple[Floats, Floats]:
        """Take one step, in units of σ; return the log integral and the step's squared length."""
        nu, q, Z, seen = self.nu, self.q, self.linear.Z, self.seen[:, genes]
        eta = self.eta[:, genes] / sigma
        z = np.where(seen, self.X[:, genes] / sigma - eta, 0.0)
        # The weights of EM, scaled to average Fisher's information.
        efficiency = (nu + 1) / (nu + 3)
        W, residual = seen * efficiency * (nu + 1) / (nu + z * z), z / efficiency

        n_classes = (Z.shape[1] - q) * linked
        Z = Z[:, : q + n_classes, :, genes if Z.shape[-1] > 1 else slice(None)]
        linear, working = self.linear._replace(Z=Z), eta + residual
        sums = linear.sums(working, W, self.precision)
        widest = np.append(np.zeros(q), np.full(n_classes, self.kappas.min()))
        beta = sums.with_prior(widest).coefficients()[:, 0, 0]
        move = linear.fitted(working, W, self.precision, beta) - eta
        self.eta[:, genes] += move * sigma

        classes = sums.eliminate(q)
        kappas, log_weights = (self.kappas, _LOG_WEIGHTS) if linked else ([0.0], np.zeros(1))
        ends = [classes.with_prior(np.full(n_classes, kappa)).eliminate() for kappa in kappas]
        by_kappa = [w - (e.xtx + e.log_det) / 2 for w, e in zip(log_weights, ends, strict=True)]
        n, df = seen.sum(axis=0), classes.n[0, 0]
        height = (W * residual**2 - (nu + 1) * np.log1p(z * z / nu)).sum(axis=0) / 2
        height += np.logaddexp.reduce(by_kappa)[0, 0] - n * (betaln(nu / 2, 0.5) + np.log(nu) / 2)
        height += (n - df) / 2 * np.log(2 * np.pi) - df * np.log(sigma)
        return height, (W * move**2).sum(axis=0)
