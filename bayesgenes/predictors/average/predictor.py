"""The whole average folded into one rule, with a term for each gene."""

from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.ranking import best
from bayesgenes.predictors.average.members import Members, Pool
from bayesgenes.predictors.base import Predictor
from bayesgenes.training.adjustment import Adjustment

# New data must have the best genes that together carry this share of the weight.
CHOSEN_SHARE = 0.9
# With fewer, chance alone would often set a quarter aside, and the sample would look off the scale.
FEWEST_CHOSEN = 20


@dataclass(frozen=True, eq=False)
class AveragePredictor(Predictor):
    """A log likelihood is the sum over genes of the pool's readings, each times its coefficient.

    Attributes
    ----------
    pool : the genes, heaviest first, with their densities and factors
    rule : (readings, classes, genes) the coefficients, in the order of ``Readings``
    gene_weights : (genes,) each gene's share of the log odds between typical samples of the classes
    member_sizes, member_weights : (members,) for display; the fields above already hold the weights
    member_kinds : (members,) their names; None in a model that was saved without them
    """

    pool: Pool
    rule: Floats
    gene_weights: Floats
    member_sizes: Indices
    member_weights: Floats
    priors: Floats
    adjustment: Adjustment | None = None
    member_kinds: np.ndarray | None = None

    @property
    def genes(self) -> Indices:
        return self.pool.density.genes

    @property
    def n_chosen(self) -> int:
        return n_needed(self.gene_weights)

    def log_likelihood(self, X_new: Floats) -> Floats:
        batches = self.pool.batches(len(X_new))
        return np.concatenate([self.contributions(X_new[rows]).sum(axis=-1) for rows in batches])

    def contributions(self, X_new: Floats) -> Floats:
        return _terms(self.pool, self.rule, X_new)

    def set_aside(self, X_new: Floats) -> Mask:
        return self.pool.set_aside(X_new)


def fold_together(members: Members, multipliers: Floats) -> tuple[Pool, Floats, Floats]:
    """Return the pool, rule and gene weights of a weighted sum of members, heaviest gene first."""
    training = members.chooser.view
    rule, place = members.combined(multipliers), np.arange(len(members.genes))
    pool, present = members.pool(place), training.class_counts > 0
    typical = np.where(training.moments.count > 0, training.moments.mean, np.nan)[present]
    typical, weights = np.rint(typical) if pool.counts else typical, np.zeros(len(place))
    for rows in pool.batches(len(typical)):
        terms = _terms(pool, rule, typical[rows])[:, present]
        weights += (terms[np.arange(len(rows)), rows] - terms.mean(axis=1)).sum(axis=0)
    weights = np.abs(weights)
    weights /= weights.sum() or 1.0
    order = best(weights, len(weights), lambda: place)
    return members.pool(order, n_needed(weights[order])), rule.take(order, axis=-1), weights[order]


def n_needed(weights: Floats) -> int:
    """Return how many genes new data must have, given their shares in descending order."""
    enough = int(np.searchsorted(weights.cumsum(), CHOSEN_SHARE)) + 1
    return min(max(enough, FEWEST_CHOSEN), len(weights))


def _terms(pool: Pool, rule: Floats, X_new: Floats) -> Floats:
    return reduce(iadd, map(np.multiply, pool.read(X_new), rule))
