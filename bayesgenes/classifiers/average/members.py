"""The members of the average, all learnt from one pool of the most promising genes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.classifiers.average.discriminants import discriminants
from bayesgenes.classifiers.average.factors import Factors, learn_factors
from bayesgenes.classifiers.signature import accepted_values, set_aside
from bayesgenes.models.protocol import Predictive, predictive_of
from bayesgenes.selection.settings import Settings
from bayesgenes.training import CELLS_PER_BLOCK, Training

KINDS = ("naive", "adjusted", "correlated")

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


def member_names(sizes: Indices) -> pd.MultiIndex:
    return pd.MultiIndex.from_product([KINDS, sizes], names=["kind", "size"])


@dataclass(frozen=True, eq=False)
class Pool:
    """What every member reads from a new sample.

    Attributes
    ----------
    density : the model's predictive densities, for the naive members
    factors : for the linear members
    accepted : (2, classes, genes) the lowest and highest value that fits each class
    counts : whether values are read counts, which the linear members take as log(1 + x)
    """

    density: Predictive
    factors: Factors
    accepted: Floats
    counts: bool

    def set_aside(self, X_new: Floats) -> Mask:
        return set_aside(X_new[:, self.density.genes], self.accepted)

    def read(self, X_new: Floats) -> tuple[Floats, Floats]:
        """Return log densities and adjusted deviations, each (samples, classes, genes)."""
        values = X_new.take(self.density.genes, axis=1).astype(np.float64, copy=False)
        ignored = set_aside(values, self.accepted)
        values[ignored] = np.nan
        densities = np.where(ignored[:, None], 0.0, self.density.log_density(X_new))
        return densities, self.factors.deviations(_linear_scale(values, self.counts))


class Members:
    """Every kind of member at every size, in the order of ``member_names``.

    Attributes
    ----------
    genes : the pool, best first by the model's own score
    included : (sizes, genes) 1 for the genes of each naive member
    coefficients : (2 × sizes, classes, genes) of the linear members
    """

    def __init__(self, settings: Settings, training: Training, sizes: Indices) -> None:
        self._fit = settings.model.fit(training)
        problem = settings.problem(training, self._fit)
        self.genes = problem.best(problem.per_gene, int(sizes[-1]))
        self._counts = bool(getattr(settings.model, "expects_counts", False))
        self._factors, adjusted = learn_factors(
            _linear_scale(training.columns(self.genes), self._counts),
            training.y,
            training.n_classes,
            getattr(settings.model, "variance_prior", "learnt"),
        )
        self._accepted = self._accepted_values(training)
        self.included = (np.arange(len(self.genes)) < sizes[:, None]).astype(float)
        self.coefficients = discriminants(adjusted, training.class_counts, sizes)

    def pool(self, order: Indices) -> Pool:
        """Return the pool with its genes in the given order."""
        density = predictive_of(self._fit, self.genes[order])
        accepted = self._accepted.take(order, axis=-1)
        return Pool(density, self._factors.take(order), accepted, self._counts)

    def log_likelihoods(self, X_new: Floats) -> Floats:
        """Return (members, samples, classes) log likelihoods, before any temperature."""
        pool, parts = self.pool(np.arange(len(self.genes))), []
        n_chunks = 1 + len(X_new) * self.coefficients[0].size // CELLS_PER_BLOCK
        for rows in np.array_split(X_new, n_chunks):
            densities, deviations = pool.read(rows)
            naive = densities.swapaxes(0, 1) @ self.included.T
            linear = deviations.swapaxes(0, 1) @ self.coefficients.transpose(1, 2, 0)
            parts.append(np.concatenate([naive, linear], axis=-1).T)
        return np.concatenate(parts, axis=1)

    def _accepted_values(self, training: Training) -> Floats:
        factors = self._factors
        reach = np.array([-MOST_SD, MOST_SD])[:, None, None]
        limits = factors.centre + factors.scale * (factors.offsets + reach)
        limits = np.expm1(limits) if self._counts else limits
        by_rule = accepted_values(training, self.genes)
        if by_rule is None:
            return limits
        return np.stack([np.fmax(limits[0], by_rule[0]), np.fmin(limits[1], by_rule[1])])


def _linear_scale(values: Floats, counts: bool) -> Floats:
    # Library size then shifts every gene alike, and goes out with the first factor.
    return np.log1p(values) if counts else values
