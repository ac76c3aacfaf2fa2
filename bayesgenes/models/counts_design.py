"""The counts model with batches, covariates and pairs: a negative binomial regression."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.models.laplace import DesignFit, Regressions
from bayesgenes.training.least_squares import LeastSquares
from bayesgenes.training.view import Training

# A batch or patient without reads would have a log mean of −∞ under a flat prior. This one has an
# SD of about 3, a factor of 25.
VAGUE = 0.1


class NegativeBinomials(Regressions):
    """t is log φ, with a normal prior of the given ``centre`` and ``spread``.

    ``group_precision`` is in units of the precision of one sample's log count.
    """

    longest_step = 2.0

    def __init__(
        self,
        model: LeastSquares,
        X: Floats,
        sizes: Floats,
        kappa: float,
        group_precision: float,
        centre: Floats,
        spread: float,
    ) -> None:
        self.seen, self.X, self.sizes = ~np.isnan(X), np.rint(np.nan_to_num(X)), sizes[:, None]
        self.linear, self.nuisance = model.linear, VAGUE * (np.arange(model.q) > 0)
        self.kappas, self.centre, self.spread = np.array([kappa]), centre, spread
        mean = (self.X.sum(axis=0) + 0.5) / (sizes @ self.seen + 1e-9)
        self.eta = np.tile(np.log(mean), (len(X), 1))
        self.group_precision = np.maximum(group_precision / (np.exp(centre) + 1 / mean), VAGUE)

    def working(self, t: Floats, genes: Indices) -> tuple[Floats, Floats, Floats, Floats]:
        x, seen, r = self.X[:, genes], self.seen[:, genes], np.exp(-t)
        mean = self.sizes * np.exp(self.eta[:, genes])
        odds = mean / r
        log_likelihood = -(x * np.log1p(1 / odds) + seen * r * np.log1p(odds)).sum(axis=0)
        return log_likelihood, seen * mean / (1 + odds), x / mean - 1, np.ones(1)

    def log_likelihood(self, t: Floats, genes: Indices, linked: bool = True) -> Floats:
        x, r = self.X[:, genes], np.exp(-t)
        ways = (gammaln(x + r) - gammaln(r) - gammaln(x + 1)).sum(axis=0)
        return ways + super().log_likelihood(t, genes, linked)

    def log_prior(self, t: Floats, genes: Indices) -> Floats:
        z = (t - self.centre[genes]) / self.spread
        return -z * z / 2 - np.log(np.sqrt(2 * np.pi) * self.spread)

    def on_grid(self, nodes: Floats) -> Floats:
        """Return the class model's (genes, nodes) log likelihood at some values of log φ."""
        genes = np.arange(self.X.shape[1])
        return np.transpose([self.log_likelihood(np.full(len(genes), t), genes) for t in nodes])

    def offsets(self, t: Floats) -> tuple[Floats, Floats]:
        """Return the classes' log offsets and their covariance, at these log dispersions."""
        genes = np.arange(len(t))
        self.log_likelihood(t, genes)
        classes = self.step(t, genes, linked=True)[1]
        classes = classes.with_prior(np.full(len(classes.ZtZ), self.kappas[0]))
        covariance = np.linalg.inv(classes.ZtZ[:, :, 0, 0].T)
        # The prior alone bounds the offsets' mean. In its place comes the error of the level.
        covariance -= 1 / self.kappas[0] / covariance.shape[1]
        covariance += 1 / self.working(t, genes)[1].sum(axis=0)[:, None, None]
        return classes.coefficients()[:, 0, 0], covariance.T


@dataclass(frozen=True, eq=False)
class CountsDesignFit(DesignFit):
    """``reads`` is each gene's sum of counts over sizes. Class means are fitted only if wanted."""

    log_dispersion: Floats
    reads: Floats
    training: Training
    regressions: Callable[[Indices, float], NegativeBinomials]

    @cached_property
    def _fitted(self) -> tuple[Floats, Floats]:
        training = self.training
        offsets = np.zeros((training.n_classes, training.n_genes))
        covariance, count = np.zeros((len(offsets), *offsets.shape)), training.moments.count
        for genes in training.chunks(np.flatnonzero(training.comparable())):
            found = self.regressions(genes, VAGUE).offsets(self.log_dispersion[genes])
            offsets[:, genes], covariance[..., genes] = found
        ratios = np.exp(offsets)
        return ratios * self.reads / np.maximum((count * ratios).sum(axis=0), 1e-9), covariance

    @property
    def location(self) -> Floats:
        """The mean count, for the g-score; half a read is added to each class."""
        return self._fitted[0] + 0.5 / np.maximum(self.training.moments.count, 1)

    @property
    def scale(self) -> Floats:
        return np.sqrt(self.location * (1 + np.exp(self.log_dispersion) * self.location))

    def class_means(self) -> tuple[Floats, Floats, Floats]:
        """As in ``CountsFit``, but with a full covariance."""
        return self._fitted[0], *self._fitted
