"""The whole average folded into one weight and one coefficient for each gene."""

from dataclasses import dataclass

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.ranking import best
from bayesgenes.classifiers.average.members import Members, Pool
from bayesgenes.classifiers.base import Predictor
from bayesgenes.training import Training

# New data must have the best genes that together carry this share of the weight.
CHOSEN_SHARE = 0.9
# With fewer, chance alone would often set a quarter aside, and the sample would look off the scale.
FEWEST_CHOSEN = 20


@dataclass(frozen=True, eq=False)
class AveragePredictor(Predictor):
    """Log likelihood = Σ over genes of ``powers`` × log density + ``coefficients`` × deviation.

    Attributes
    ----------
    pool : the genes, heaviest first, with their densities and factors
    powers : (genes,) from the naive members
    coefficients : (classes, genes) from the linear members
    gene_weights : (genes,) each gene's share of the log odds between typical samples of the classes
    sizes : the sizes of the members
    member_weights : (kinds × sizes,) for display; the fields above already include them
    """

    pool: Pool
    powers: Floats
    coefficients: Floats
    gene_weights: Floats
    sizes: Indices
    member_weights: Floats
    priors: Floats

    @property
    def genes(self) -> Indices:
        return self.pool.density.genes

    @property
    def n_chosen(self) -> int:
        enough = int(np.searchsorted(self.gene_weights.cumsum(), CHOSEN_SHARE)) + 1
        return min(max(enough, FEWEST_CHOSEN), len(self.genes))

    def log_likelihood(self, X_new: Floats) -> Floats:
        return self.contributions(X_new).sum(axis=-1)

    def contributions(self, X_new: Floats) -> Floats:
        return _terms(self.pool, self.powers, self.coefficients, X_new)

    def set_aside(self, X_new: Floats) -> Mask:
        return self.pool.set_aside(X_new)


def fold_together(
    members: Members, multipliers: Floats, training: Training
) -> tuple[Pool, Floats, Floats, Floats]:
    """Return the pool, powers, coefficients and gene weights of a weighted sum of members."""
    naive, linear = np.split(multipliers, [len(members.included)])
    powers, coefficients = naive @ members.included, np.tensordot(linear, members.coefficients, 1)

    place, present = np.arange(len(powers)), training.class_counts > 0
    typical = np.where(training.moments.count > 0, training.moments.mean, np.nan)[present]
    pool = members.pool(place)
    terms = _terms(pool, powers, coefficients, np.rint(typical) if pool.counts else typical)
    terms = terms[:, present]
    weights = np.abs(np.trace(terms) - terms.mean(axis=1).sum(axis=0))
    weights /= weights.sum() or 1.0
    order = best(weights, len(weights), lambda: place)
    return members.pool(order), powers[order], coefficients[:, order], weights[order]


def _terms(pool: Pool, powers: Floats, coefficients: Floats, X_new: Floats) -> Floats:
    densities, deviations = pool.read(X_new)
    return powers * densities + coefficients * deviations
