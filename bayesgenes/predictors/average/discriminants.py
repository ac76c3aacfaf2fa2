"""Linear discriminants on the best few, the best many and all of the factor-adjusted genes."""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best
from bayesgenes.predictors.average.factors import Adjusted

# The prior that k genes are uncorrelated weighs as much as the data do, until the data outnumber
# k by this much. From there on the data take over, so that a large study gets its full covariance.
SPARE_SAMPLES = 50


def discriminants(adjusted: Adjusted, class_counts: Indices, sizes: Indices) -> Floats:
    """Return (2 × sizes, classes, genes) coefficients for ``Factors.deviations``.

    Genes are ranked by their adjusted F statistic. The first half of the result takes the chosen
    genes to be independent, and the second half gives them a shrunken covariance.
    """
    offsets = adjusted.offsets
    between = class_counts @ (offsets - class_counts @ offsets / class_counts.sum()) ** 2
    n_genes = len(between)
    order = best(between, int(sizes[sizes < n_genes].max(initial=1)), lambda: np.arange(n_genes))
    ranked = adjusted.residuals.take(order, axis=1)
    coefficients = np.zeros((2, len(sizes), *offsets.shape))
    for k, independent, correlated in zip(sizes, *coefficients, strict=True):
        # The largest member needs no ranking, which saves most of the copying.
        genes = order[:k] if k < n_genes else slice(None)
        residuals = ranked[:, :k] if k < n_genes else adjusted.residuals
        independent[:, genes] = offsets[:, genes]
        correlated[:, genes] = solve_shrunken(residuals, offsets[:, genes], adjusted.df)
    return np.concatenate(coefficients) / adjusted.spread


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
