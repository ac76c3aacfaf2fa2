"""One-gene problems side by side: genes, refits of a gene, or copies of one."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.models.gaussian import log_marginal

# The prior on the weight of a batch or covariate is flat for about this many σ. It then falls
# away, so that a batch whose values are all missing or held out leaves the posterior proper.
FLAT_WIDTH = 300.0
# The mean and SD of log(τ/σ), for the SD τ between groups. So wide a prior hardly pulls on σ.
LOG_RATIO = (1.0, 1.5)


class Layout(NamedTuple):
    """All that a model's graph depends on. Sizes are data."""

    n_classes: int
    has_terms: bool = False
    paired: bool = False
    censored: bool = False


@dataclass(frozen=True, eq=False)
class Columns:
    """Standardised values, their design and priors. Given ``shared``, columns are independent.

    Attributes
    ----------
    x : (samples, columns) NaN where a value is not fitted
    y : (samples,) class codes
    effect_scale, df, variance : the prior, as in ``Gaussian``; ``variance`` is (columns,)
    terms : (samples, terms) batches and covariates: orthogonal, with mean 0 and SD 1
    pairs : (samples, groups) indicators; no columns unless some group holds several classes
    limit : (columns,) a value equal to this stands for any at or under it; or None
    tail_power : the power to which the priors of a likelihood's own parameters are raised
    shared : the unconstrained values of any parameters that the genes share
    """

    x: Floats
    y: Indices
    n_classes: int
    effect_scale: float
    df: float
    variance: Floats
    terms: Floats
    pairs: Floats
    limit: Floats | None = None
    tail_power: float = 1.0
    shared: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def width(self) -> int:
        return self.x.shape[1]

    @property
    def fitted(self) -> Mask:
        return ~np.isnan(self.x)

    @property
    def measured(self) -> Mask:
        """The cells that have a density: those fitted, and over the limit."""
        return self.fitted if self.limit is None else self.x > self.limit

    @property
    def layout(self) -> Layout:
        present = bool(self.terms.size), bool(self.pairs.size), self.limit is not None
        return Layout(self.n_classes, *present)

    def take(self, columns: Indices | slice | list[int]) -> "Columns":
        limit = None if self.limit is None else self.limit[columns]
        return replace(self, x=self.x[:, columns], variance=self.variance[columns], limit=limit)

    def without(self, cells: Mask) -> "Columns":
        return replace(self, x=np.where(cells, np.nan, self.x))

    def normal_log_evidence(self) -> Floats:
        """Return each column's log marginal likelihood under normal errors with no limit.

        Everything is integrated in closed form but τ/σ, which is summed over a grid.
        """
        n_terms, kappa = self.terms.shape[1], 2 / self.effect_scale**2
        design = np.column_stack([np.ones(len(self.y)), self.terms, np.eye(self.n_classes)[self.y]])
        prior = np.diag([0, *[FLAT_WIDTH**-2] * n_terms, *[kappa] * self.n_classes, 0])
        steps = np.linspace(-6, 6, 161) if self.pairs.size else np.zeros(1)
        ratio = np.exp(2 * (LOG_RATIO[0] + LOG_RATIO[1] * steps))[:, None]
        log_mass = stats.norm.logpdf(steps) - logsumexp(stats.norm.logpdf(steps))
        found = np.empty(self.width)
        for column, seen in enumerate(self.fitted.T):
            rows, pairs = np.column_stack([design, self.x[:, column]])[seen], self.pairs[seen]
            size, sums = pairs.sum(axis=0), pairs.T @ rows
            between = (sums.T * (ratio / (1 + ratio * size))[:, None]) @ sums
            products = rows.T @ rows + prior - between
            log_det = np.linalg.slogdet(products[:, :-1, :-1])[1]
            residual = np.exp(np.linalg.slogdet(products)[1] - log_det)
            log_det += np.log1p(ratio * size).sum(axis=1) - self.n_classes * np.log(kappa)
            df, prior_ss = seen.sum() - 1 - n_terms, self.df * self.variance[column]
            by_ratio = log_marginal(df, residual, self.df, prior_ss) - log_det / 2
            found[column] = logsumexp(log_mass + by_ratio)
        return found
