"""Genes in within-class standard deviations, less the variation that many of them share.

Batches, tissue composition and array quality move thousands of genes at once. With z a sample's
standardised deviation from its class mean, the model is z = Λ′f + ε, with f and ε standard normal.
Taking Λ′E[f | z] away uncovers genes that those factors mask.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.moments import Moments
from bayesgenes.models.variance_prior import learn_variance_prior

# Each factor uses up a degree of freedom, and three quarters are kept for the genes' own variances.
DF_PER_FACTOR = 4
# Weaker factors are left to the members that have a covariance. This bounds a stored model's size.
MOST_FACTORS = 12
# The variance that factors leave is pulled to the median, with the weight of this many samples.
LEFTOVER_PRIOR_DF = 4


@dataclass(frozen=True, eq=False)
class Factors:
    """Class means and shared factors of some genes.

    Attributes
    ----------
    centre, scale : (genes,) the mean of the class means, and the SD within classes
    offsets : (classes, genes) standardised class means
    loadings : (factors, genes) Λ
    """

    centre: Floats
    scale: Floats
    offsets: Floats
    loadings: Floats

    def take(self, genes: Indices) -> "Factors":
        return Factors(*(array.take(genes, axis=-1) for array in vars(self).values()))

    def adjust(self, z: Floats) -> Floats:
        """Take the factors out of complete (rows, genes) standardised values."""
        shared = (z @ self.loadings.T) @ np.linalg.inv(self._precision()) @ self.loadings
        return np.subtract(z, shared, out=shared)

    def deviations(self, values: Floats) -> Floats:
        """Return (samples, classes, genes) adjusted distances from halfway to each class mean.

        A linear discriminant is a weighted sum of these. A missing value gives 0, and the sample's
        factors are estimated from its other genes.
        """
        missing = np.isnan(values)
        z = ((values - self.centre) / self.scale)[:, None] - self.offsets / 2
        np.copyto(z, 0.0, where=missing[:, None])
        precision = np.tile(self._precision(), (len(z), 1, 1))
        for sample in np.flatnonzero(missing.any(axis=1)):
            lost = self.loadings[:, missing[sample]]
            precision[sample] -= lost @ lost.T
        scores = np.tensordot(z, self.loadings.T, 1) @ np.linalg.inv(precision)
        z -= np.tensordot(scores, self.loadings, 1)
        np.copyto(z, 0.0, where=missing[:, None])
        return z

    def _precision(self) -> Floats:
        """Return the posterior precision of f in a sample with every gene observed."""
        return np.eye(len(self.loadings)) + self.loadings @ self.loadings.T


@dataclass(frozen=True, eq=False)
class Adjusted:
    """The training samples with the factors taken out, divided by the SD ``spread`` that is left.

    ``offsets`` is (classes, genes), and ``residuals`` is (samples, genes) with ``df`` degrees of
    freedom.
    """

    offsets: Floats
    residuals: Floats
    spread: Floats
    df: int


def learn_factors(
    values: Floats, y: Indices, moments: Moments, variance_prior: Any
) -> tuple[Factors, Adjusted]:
    """Learn from (samples, genes) values, which are overwritten, and their moments.

    Every gene must vary.
    """
    seen = moments.count > 0
    count, _, total = moments.blind()
    gene_df = count - seen.sum(axis=0)
    prior = learn_variance_prior(variance_prior, total / (count - 1), len(y))
    scale = np.sqrt((moments.ss.sum(axis=0) + prior.ss()) / (gene_df + prior.df))
    centre = moments.mean.sum(axis=0) / seen.sum(axis=0)

    residuals = values
    residuals -= moments.mean[y]
    residuals /= scale
    residuals[np.isnan(residuals)] = 0.0
    df = max(len(y) - len(np.unique(y)), 1)
    offsets = np.where(seen, moments.mean - centre, 0.0) / scale
    scores, loadings = _components(residuals, df)
    factors = Factors(centre, scale, offsets, loadings)

    residuals -= scores @ loadings
    left_df = np.maximum(gene_df * (1 - len(factors.loadings) / df), 1)
    variance = np.einsum("ij,ij->j", residuals, residuals) / left_df
    typical = np.median(variance[variance > 0]) if variance.any() else 1.0
    pull = LEFTOVER_PRIOR_DF / (LEFTOVER_PRIOR_DF + left_df)
    spread = np.sqrt(variance + pull * (typical - variance))
    residuals /= spread
    return factors, Adjusted(factors.adjust(offsets) / spread, residuals, spread, df)


def _components(residuals: Floats, df: int) -> tuple[Floats, Floats]:
    """Return E[f | z] and Λ of the components that stand above those of independent genes."""
    n_samples, n_genes = residuals.shape
    most = min(df // DF_PER_FACTOR, MOST_FACTORS, n_genes - 1)
    if most < 1:
        return np.empty((n_samples, 0)), np.empty((0, n_genes))
    wide = n_samples < n_genes
    gram = (residuals @ residuals.T if wide else residuals.T @ residuals) / df
    edge = np.trace(gram) / n_genes * (1 + np.sqrt(n_genes / df)) ** 2  # Marchenko and Pastur's
    variances, vectors = eigh(gram, subset_by_index=(len(gram) - most, len(gram) - 1))
    variances, vectors = variances[variances > edge], vectors[:, variances > edge]
    if wide:
        scores = vectors * (np.sqrt(df) * variances / (1 + variances))
        return scores, (vectors / np.sqrt(df)).T @ residuals
    loadings = vectors * np.sqrt(variances)
    return residuals @ (loadings / (1 + variances)), loadings.T
