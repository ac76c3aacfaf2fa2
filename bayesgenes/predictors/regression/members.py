"""Ridge regressions of an outcome's column, from all genes down to one.

Each gives the genes' coefficients independent normal priors, and differs from the others only in
their variances. All are solved in the space of the samples, where one eigendecomposition serves
every penalty.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best

# The variance of the noise over that of the signal.
PENALTIES = np.geomspace(0.01, 100, 9)
RANKED_SIZES, SPARSE_SIZES = (1, 4, 16, 64, 256), (1024, 256, 64, 16, 4)
# A member that chooses its genes is the more easily lucky, so those kinds start with less weight.
PRIORS = {"dense": 2.0, "factors": 2.0, "variable": 2.0, "ranked": 1.0, "sparse": 1.0}


class Ridge(NamedTuple):
    """One member at every penalty. Its coefficients are ``variance`` × Z[``genes``] ``duals``."""

    kind: str
    genes: Indices | slice
    variance: Floats  # (genes,)
    duals: Floats  # (samples, penalties); 0 for those held out
    fitted: Floats  # (samples, penalties), those held out included


class Genes:
    """Standard scores ``Z``, of shape (genes, samples), and the products that inner folds share."""

    def __init__(self, Z: Floats, sd: Floats, ranks: Indices) -> None:
        self.Z, self.ranks = Z, ranks
        # A gene that hardly varies is mostly noise, which standardising would blow up.
        moderated = sd / (sd + np.median(sd) / 2) if len(sd) else sd
        self.variances = {"dense": moderated**2, "variable": (sd / sd.max(initial=0)) ** 2}

    @cached_property
    def kernels(self) -> dict[str, Floats]:
        if len(self.Z) <= self.Z.shape[1]:
            return {}
        weighted = (self.Z * np.sqrt(variance)[:, None] for variance in self.variances.values())
        return {kind: S.T @ S for kind, S in zip(self.variances, weighted, strict=True)}

    def members(self, rows: Indices, column: Floats, nuisance: Floats) -> Iterator[Ridge]:
        """Fit every member to some rows, given their outcome column and their nuisance."""
        Z, Q = self.Z, basis_of(nuisance)
        column = column - Q @ (Q.T @ column)

        def fit(kinds: list[str], genes: Indices | slice, variance: Floats) -> Iterator[Ridge]:
            K = self.kernels.get(kinds[0])
            S = Z[genes] * np.sqrt(variance)[:, None] if K is None else Z[:0]
            K = S.T @ S if len(S) >= len(rows) else K
            values, vectors = _spectrum(S, K, rows, Q)
            # Squaring the kernel keeps the leading factors of the genes, and shrinks the rest more.
            for power, kind in enumerate(kinds, 1):
                prior = values[:, None] ** power
                shares = prior / (prior + PENALTIES * prior.sum() / len(rows))
                duals = np.zeros((Z.shape[1], len(PENALTIES)))
                duals[rows] = vectors @ (shares * (column @ vectors / values)[:, None])
                fitted = S.T @ (S @ duals) if K is None else K @ duals
                yield Ridge(kind, genes, variance, duals, fitted)

        last, factors = fit(["dense", "factors"], slice(None), self.variances["dense"])
        yield from (last, factors, *fit(["variable"], slice(None), self.variances["variable"]))

        # What the nuisance leaves of a gene is all that can correlate with the column.
        spread = np.zeros((Z.shape[1], 1 + Q.shape[1]))
        spread[rows] = np.column_stack([column, Q])
        products, removed = np.split((Z @ spread) ** 2, [1], axis=1)
        left = np.maximum(len(rows) - removed.sum(axis=1), 1.0)
        ranked = best(products[:, 0] / left, RANKED_SIZES[-1], lambda: self.ranks)
        for size in (size for size in RANKED_SIZES if size < len(Z)):
            yield from fit(["ranked"], ranked[:size], np.ones(size))

        # A variance in proportion to the last coefficient is a step of EM towards the lasso.
        genes = np.arange(len(Z))
        for size in (size for size in SPARSE_SIZES if size < len(Z)):
            sizes = np.abs(last.variance * (Z[last.genes] @ last.duals[:, len(PENALTIES) // 2]))
            kept = best(sizes, size, self.ranks[genes].copy)
            genes = genes[kept]
            (last,) = fit(["sparse"], genes, sizes[kept] / (sizes.max() or 1.0))
            yield last

    def coefficients(self, fits: list[list[Ridge]], weights: Floats) -> Floats:
        """Return each gene's coefficient in a sum with (members, penalties) weights.

        ``fits`` starts with the members of all the samples. A choice of genes is unsteady, so a
        member that makes one is averaged with those of the inner folds.
        """
        total = np.zeros(len(self.Z))
        for own, *alike in zip(weights, *fits, strict=True):
            alike = alike[:1] if len(alike[0].variance) == len(total) else alike
            for _, genes, variance, duals, _ in alike:
                total[genes] += variance * (self.Z[genes] @ (duals @ own)) / len(alike)
        return total


def basis_of(nuisance: Floats) -> Floats:
    """Return orthonormal columns with the same span."""
    basis, lengths, _ = np.linalg.svd(nuisance, full_matrices=False)
    return basis[:, lengths > 1e-6]


def _spectrum(S: Floats, K: Floats | None, rows: Indices, Q: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and vectors of K, or else S′S, in some rows, less the span of Q."""
    if K is None:
        W = S[:, rows] - (S[:, rows] @ Q) @ Q.T
        values, vectors = np.linalg.eigh(W @ W.T)
        vectors = W.T @ vectors / np.sqrt(values.clip(1e-300))
    else:
        A = K[np.ix_(rows, rows)]
        A -= Q @ (Q.T @ A)
        values, vectors = np.linalg.eigh(A - (A @ Q) @ Q.T)
    known = values > 1e-9 * values.max(initial=1.0)
    return values[known], vectors[:, known]
