"""The members of the average, all learnt from one pool of the most promising genes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Moments
from bayesgenes.data.rows import CELLS_PER_BLOCK
from bayesgenes.inference.settings import Settings
from bayesgenes.models.protocol import Predictive
from bayesgenes.models.variance_prior import VariancePrior
from bayesgenes.predictors.average.discriminants import discriminants
from bayesgenes.predictors.average.factors import Factors, learn_factors
from bayesgenes.predictors.average.sparse import CANDIDATES, sparse_rules, winsorise
from bayesgenes.predictors.redundancy import credence
from bayesgenes.predictors.signature import Chooser, set_aside, unread
from bayesgenes.training.adjustment import read
from bayesgenes.training.view import New, Training

KINDS = ("naive", "adjusted", "correlated", "sparse")

# A covariance costs min(samples, genes) for each cell of the pool. Narrowing the pool as samples
# grow keeps the time linear in them, and with more samples the ranking misses fewer genes.
POOL_CELLS = 2**19
FEWEST_POOLED, MOST_POOLED = 1024, 4096
# Accuracy changes slowly with the logarithm of the size, and the average fills in between.
SIZE_RATIO = 3
# A linear rule has no tails to absorb a typo. So a new value this many SD from every class mean
# is set aside, whatever the outlier rule.
MOST_SD = 10.0


def member_sizes(n_samples: int, n_genes: int) -> Indices:
    """Return sizes that about treble from 1 to the size of the pool."""
    pool = min(n_genes, int(np.clip(POOL_CELLS // n_samples, FEWEST_POOLED, MOST_POOLED)))
    steps = round(np.log(pool) / np.log(SIZE_RATIO))
    return np.rint(np.geomspace(1, pool, steps + 1)).astype(np.intp)


class Readings(NamedTuple):
    """What the members multiply and add up, all 0 for a value that is missing or set aside.

    The first two are (samples, classes, genes), and the others (samples, 1, genes).
    """

    densities: Floats
    deviations: Floats
    scores: Floats
    observed: Floats


@dataclass(frozen=True, eq=False)
class Pool:
    """How a new sample is read.

    Attributes
    ----------
    density : the model's predictive densities, for the naive members
    factors : for the adjusted and correlated members
    mean, sd : (genes,) blind to class, for the sparse members
    accepted : (2, classes, genes) the lowest and highest value that fits each class
    counts : whether values are read counts, which the linear members take as log(1 + x)
    """

    density: Predictive
    factors: Factors
    mean: Floats
    sd: Floats
    accepted: Floats
    counts: bool

    def set_aside(self, X_new: Floats) -> Mask:
        return unread(X_new, self.density, self.accepted)

    def read(self, X_new: Floats) -> Readings:
        values = X_new[:, self.density.genes].astype(np.float64, order="C", copy=False)
        ignored = set_aside(values, self.accepted)
        values[ignored] = np.nan
        if (expected := self.density.expects(X_new)) is not None:
            ignored &= ~expected
        values = _linear_scale(values, self.counts)
        return Readings(
            np.where(ignored[:, None], 0.0, self.density.log_density(X_new)),
            self.factors.deviations(values),
            winsorise(values, self.mean, self.sd)[:, None],
            1.0 * ~np.isnan(values)[:, None],
        )


class Members:
    """Every member, in the order of ``KINDS``. Each is a weighted sum of a pool's ``Readings``.

    Attributes
    ----------
    genes : the pool, best first by the model's own score
    included : (sizes, genes) 1 for the genes of each naive member
    coefficients : (2 × sizes, classes, genes) of the adjusted and correlated members
    slopes, intercepts : (penalties, classes, the first of the genes) of the sparse members
    """

    def __init__(self, settings: Settings, training: Training, sizes: Indices) -> None:
        self.chooser = Chooser(settings, training)
        problem, training = self.chooser.problem, self.chooser.view
        assert problem.per_gene is not None  # evidence and the g-score are both additive
        self.genes = problem.best(problem.per_gene, int(sizes[-1]))
        self.included = (np.arange(len(self.genes)) < sizes[:, None]).astype(float)

        self._counts = bool(settings.model.expects_counts)
        values = _linear_scale(training.columns(self.genes), self._counts)
        moments = Moments.of(values, training.y, training.n_classes)
        count, self._mean, ss = moments.blind()
        self._sd = np.sqrt(ss / count)
        first = slice(CANDIDATES)
        scores = winsorise(values[:, first], self._mean[first], self._sd[first])
        self.slopes, self.intercepts = sparse_rules(scores, training.y, training.n_classes)

        variance_prior = settings.model.variance_prior
        if isinstance(variance_prior, VariancePrior):  # it may have a variance for every gene
            df = variance_prior.df
            variance_prior = VariancePrior(df, variance_prior.ss(self.genes) / df)
        self._factors, adjusted = learn_factors(values, training.y, moments, variance_prior)
        self.coefficients = discriminants(adjusted, training.class_counts, sizes)
        believed = credence(self.chooser.training, training, self.genes)
        for weights in (self.included, self.coefficients, self.slopes, self.intercepts):
            weights *= believed[: weights.shape[-1]]
        self._accepted = self._accepted_values()

    @property
    def sizes(self) -> Indices:
        """How many genes each member uses."""
        used = (self.included, self.coefficients.any(axis=1), self.slopes.any(axis=1))
        return np.concatenate([np.count_nonzero(each, axis=1) for each in used])

    def pool(self, order: Indices, n_required: int | None = None) -> Pool:
        """Return the pool with its genes in the given order."""
        return Pool(
            self.chooser.density(self.genes[order], n_required),
            self._factors.take(order),
            self._mean[order],
            self._sd[order],
            self._accepted.take(order, axis=-1),
            self._counts,
        )

    def log_likelihoods(self, new: New) -> tuple[Floats, Floats]:
        """Return (members, samples, classes) log likelihoods, and the log odds of covariates."""
        X_new, log_odds = read(self.chooser.adjustment, new)
        pool, parts = self.pool(np.arange(len(self.genes))), []
        n_chunks = 1 + len(X_new) * self.coefficients[0].size // CELLS_PER_BLOCK
        for rows in np.array_split(np.arange(len(X_new)), n_chunks):
            seen = pool.read(X_new[rows])
            by_kind = (
                _weighted_sums(seen.densities, self.included[:, None]),
                _weighted_sums(seen.deviations, self.coefficients),
                _weighted_sums(seen.scores, self.slopes)
                + _weighted_sums(seen.observed, self.intercepts),
            )
            parts.append(np.concatenate(by_kind))
        return np.concatenate(parts, axis=1), log_odds

    def combined(self, multipliers: Floats) -> Floats:
        """Return (readings, classes, genes): the one rule that is a weighted sum of the members."""
        ends = np.cumsum([len(self.included), len(self.coefficients)])
        naive, linear, sparse = np.split(multipliers, ends)
        rule = np.zeros((len(Readings._fields), *self.coefficients.shape[1:]))
        rule[0], rule[1] = naive @ self.included, np.tensordot(linear, self.coefficients, 1)
        rule[2:, :, :CANDIDATES] = np.tensordot(sparse, [self.slopes, self.intercepts], (0, 1))
        return rule

    def _accepted_values(self) -> Floats:
        factors = self._factors
        reach = np.array([-MOST_SD, MOST_SD])[:, None, None]
        limits = factors.centre + factors.scale * (factors.offsets + reach)
        limits = np.expm1(limits) if self._counts else limits
        by_rule = self.chooser.accepted(self.genes)
        if by_rule is None:
            return limits
        return np.stack([np.fmax(limits[0], by_rule[0]), np.fmin(limits[1], by_rule[1])])


def _linear_scale(values: Floats, counts: bool) -> Floats:
    return np.log1p(values) if counts else values


def _weighted_sums(readings: Floats, weights: Floats) -> Floats:
    """Return (members, samples, classes) sums over the first genes, as many as have weights."""
    return (readings[..., : weights.shape[-1]].swapaxes(0, 1) @ weights.transpose(1, 2, 0)).T
