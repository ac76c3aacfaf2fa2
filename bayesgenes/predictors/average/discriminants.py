"""Discriminants on the best few, the best many and all of the pool's genes."""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.predictors.average.protocol import Member, Pooled, Rules

# The prior that k genes are uncorrelated weighs as much as the data do, until the data outnumber
# k by this much. From there on the data take over, so that a large study gets its full covariance.
SPARE_SAMPLES = 50


class Naive(Member):
    """Naive Bayes, with the model's own densities and ranking."""

    name, reads_counts = "naive", True

    def rules(self, pooled: Pooled) -> Rules:
        return Rules(
            densities=1.0 * (np.arange(pooled.scores.shape[1]) < pooled.sizes[:, None, None])
        )


class Diagonal(Member):
    """Takes the genes to be independent once the factors are out."""

    name = "adjusted"

    def rules(self, pooled: Pooled) -> Rules:
        adjusted = pooled.adjusted
        coefficients = np.zeros((len(pooled.sizes), *adjusted.offsets.shape))
        for row, genes in zip(coefficients, pooled.by_adjusted, strict=True):
            row[:, genes] = self.solve(pooled, genes) / adjusted.spread[genes]
        return Rules(deviations=coefficients)

    def solve(self, pooled: Pooled, genes: Indices | slice) -> Floats:
        return pooled.adjusted.offsets[:, genes]


class Shrunken(Diagonal):
    """Gives the same genes a covariance, shrunk towards the diagonal."""

    name = "correlated"

    def solve(self, pooled: Pooled, genes: Indices | slice) -> Floats:
        adjusted = pooled.adjusted
        return solve_shrunken(adjusted.residuals[:, genes], adjusted.offsets[:, genes], adjusted.df)


def solve_shrunken(residuals: Floats, offsets: Floats, df: int) -> Floats:
    """Return ``offsets`` Σ⁻¹ for Σ = (νI + R′R)/(ν + df), in the smaller of R's two spaces."""
    n_samples, n_genes = residuals.shape
    prior_df = min(df, n_genes + SPARE_SAMPLES)
    if n_genes <= n_samples:
        gram = residuals.T @ residuals + prior_df * np.eye(n_genes)
        return np.linalg.solve(gram, offsets.T).T * (prior_df + df)
    gram = residuals @ residuals.T + prior_df * np.eye(n_samples)  # by Woodbury's identity
    explained = np.linalg.solve(gram, residuals @ offsets.T).T @ residuals
    return (offsets - explained) * (1 + df / prior_df)
