"""The Gaussian model, allowing for array quality, unknown batches and tissue composition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit
from scipy.stats import iqr

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.models.blind_whitening import BlindWhitening
from bayesgenes.models.gaussian import Gaussian, GaussianFit
from bayesgenes.models.levels import SURE_BY_CHANCE, log_weights
from bayesgenes.models.mixtures import mixture_weights
from bayesgenes.models.normal_evidence import NormalEvidence
from bayesgenes.models.protocol import Fit, Model
from bayesgenes.models.spread import overstated
from bayesgenes.models.whitening import Whitened, tied, whitened
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.view import Training
from bayesgenes.training.views import Views

# Imagined genes that are null, that show their effect plainly, and that show it once whitened.
_IMAGINED = np.array([9.0, 5.0, 5.0])
# Neither kind of evidence is ever given less weight than this.
_LEAST_WEIGHT = 0.02
# In a few samples a narrow effect prior caps the Bayes factor, and the weights would then outweigh
# the data. So the two are averaged under a prior that is at least this wide (see NormalEvidence).
_LEAST_G = 25.0
# A gene's effect is estimated as most genes' are, unless the other way is this much likelier.
_SURE = 0.95


@dataclass(frozen=True)
class Factors(Gaussian):
    """``Gaussian``, with a covariance between the samples that is learnt across genes.

    Hidden factors move many genes together, and a poor array is noisy in all of them. Whitening by
    the samples' covariance removes both. But a real class difference lies partly along those
    factors, and would go with them. So a gene's Bayes factor is the average of the plain and the
    whitened one, with weights that are learnt across genes. Its prior probability depends on its
    mean level, if the share of genes that are beyond doubt clearly does.

    It needs twice as many genes as samples; with too few, or with independent genes, its Bayes
    factors are the plain ones. New samples are predicted by the plain densities of the genes that
    it chose. ``hidden_factors`` shows what it found. The parameters are those of ``Gaussian``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> rng, y = np.random.default_rng(0), np.arange(20) % 2
    >>> X = rng.normal(size=(20, 1000)) + rng.normal(0, 3, (20, 2)) @ rng.normal(size=(2, 1000))
    >>> X[:, :5] += 3 * y[:, None]
    >>> sorted(bg.score_genes(X, y, model=Factors()).index[:5].tolist())
    [0, 1, 2, 3, 4]
    """

    name: ClassVar[str] = "factors"
    genewise: ClassVar[bool] = False

    def fit(self, training: Training) -> GaussianFit:
        plain = super().fit(training)
        if (family := plain.normal_evidence(training)) is None:
            return plain
        kind = "scale-free" if self.variance_prior == "scale-free" else "learnt"
        if (found := whitened(training, plain.regression.total[0], kind)) is None:
            return plain
        wide, genes = _wide(family), found.genes
        direct, white = _both(family, plain.log_bf[genes], found.deviance)

        kinds = np.stack([np.zeros(len(genes)), direct, white])
        weights = mixture_weights(kinds, np.ones(len(genes)), _IMAGINED)[1:]
        weight = float(np.clip(weights[1] / weights.sum(), _LEAST_WEIGHT, 1 - _LEAST_WEIGHT))
        average = np.logaddexp(np.log1p(-weight) + direct, np.log(weight) + white)
        log_bf = plain.log_bf.copy()
        log_bf[genes] = family.log_bf(wide.odds(average))
        log_bf -= _choice(weight) * training.comparable()
        adjusted = expit(logit(weight) + white - direct) > (1 - _SURE if weight > 0.5 else _SURE)
        parts = plain.regression, plain.moments, plain.prior, plain.prior_count
        return FactorsFit(*parts, log_bf, weight, found, np.flatnonzero(adjusted & (found.df > 0)))

    def tuner(self, fit: Fit, training: Training, k: int) -> Callable[[Training], Fit] | None:
        """Folds share a covariance that is blind to class, and weigh both evidences alike."""
        if training.outliers is not None and not training.outliers.blind:
            return None
        return partial(self._roughly, BlindWhitening.of(training), k)

    def _roughly(self, blind: BlindWhitening | None, k: int, fold: Training) -> GaussianFit:
        plain = super().fit(fold)
        if blind is None or (family := plain.normal_evidence(fold)) is None:
            return plain
        deviance = blind.deviance(fold) * (fold.comparable() & ~tied(fold.moments))
        both, k = np.stack([plain.log_bf, deviance]), min(2 * k, fold.n_genes)
        genes = np.flatnonzero((both >= np.partition(both, -k)[:, [-k]]).any(axis=0))
        average = np.logaddexp(*_both(family, *both[:, genes]))  # no less than those not listed
        log_bf = plain.log_bf.copy()
        log_bf[genes] = family.log_bf(_wide(family).odds(average))
        return replace(plain, log_bf=log_bf)

    def estimates(self, training: Training, fit: Any) -> Estimates:
        plain = super().estimates(training, fit)
        return fit.adjust(plain, training.moments.count) if isinstance(fit, FactorsFit) else plain

    def favour(self, training: Training, fit: Fit) -> Floats | float:
        if (family := fit.normal_evidence(training)) is None:
            return 0.0
        choice = _choice(fit.weight) if isinstance(fit, FactorsFit) else 0.0
        genes, width = np.flatnonzero(training.comparable()), max(_LEAST_G / family.g, 1) ** 0.5
        n, level, ss = training.moments.take(genes).blind()
        # Centred values and log ratios have no brightness: genes differ less than samples do.
        if iqr(level, scale="normal") ** 2 < np.median(ss / n):
            return choice
        log_bf, least = fit.log_bf + choice, family.critical(SURE_BY_CHANCE / len(genes))
        sure = log_bf - overstated(training, log_bf * (log_bf > least), family) > least
        if (weights := log_weights(sure[genes], level)) is None:
            return choice
        wide = family.widened(log_bf[genes], width)
        favour, back = np.zeros(training.n_genes), replace(family, g=family.g * width**2)
        favour[genes] = back.widened(wide + weights, 1 / width) - back.widened(wide, 1 / width)
        return favour + choice

    def log_bfs(self, views: Views) -> Iterator[Floats]:
        return Model.log_bfs(self, views)


def _wide(family: NormalEvidence) -> NormalEvidence:
    return replace(family, g=max(family.g, _LEAST_G))


def _both(family: NormalEvidence, log_bf: Floats, deviance: Floats) -> Floats:
    """Return the plain and the whitened log Bayes factors, under the wide prior."""
    odds = np.expm1(np.minimum(deviance / (family.df - family.contrasts / 2 - 1), 25.0))
    return _wide(family).log_bf(np.stack([family.odds(log_bf), odds]))


def _choice(weight: float) -> float:
    """Return the log of the most that learnt weights can gain over even ones.

    They follow whichever evidence is the larger, if only by chance. So that gain is left out of the
    Bayes factor, and belongs to the prior that is learnt across genes.
    """
    return float(np.log(2 * max(weight, 1 - weight)))


@dataclass(frozen=True, eq=False)
class FactorsFit(GaussianFit):
    """``weight`` is that of the whitened evidence, and ``adjusted`` says where that prevails."""

    weight: float
    whitened: Whitened
    adjusted: Indices

    def adjust(self, plain: Estimates, count: Floats) -> Estimates:
        """Return the class means at the average of the factors, about the same overall mean."""
        genes, _, own_variance, own_df, offsets = (x[..., self.adjusted] for x in self.whitened)
        means, variance, df = plain.means.copy(), plain.variance.copy(), plain.df.copy()
        shift, count = offsets - means[:, genes], count[:, genes]
        common = np.nansum(count * shift, axis=0) / count.sum(axis=0)
        means[:, genes] += shift - common * (len(means) > 1)  # a lone column is a slope
        variance[genes], df[genes] = own_variance, np.minimum(df[genes], own_df)
        return replace(plain, means=means, variance=variance, df=df)
