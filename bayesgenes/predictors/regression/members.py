"""Ridge regressions of an outcome's column, from all genes down to one.

Each gives the genes' coefficients independent normal priors, and differs from the others only in
their variances. One reduction of its kernel to three diagonals serves every penalty.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best

# The variance of the noise over that of the signal.
PENALTIES = np.geomspace(0.01, 100, 9)
RANKED_SIZES, SPARSE_SIZES = (1, 4, 16, 64), (256, 64, 16, 4)
# A member that chooses its genes is the more easily lucky, so those kinds start with less weight.
PRIORS = {"dense": 2.0, "factors": 2.0, "variable": 2.0, "ranked": 1.0, "sparse": 1.0}
_ONLY_MIDDLE = np.eye(len(PENALTIES))[len(PENALTIES) // 2]


class Prior:
    """Some genes, with the prior ``sd`` of their coefficients.

    ``matrix`` has a row for each sample: its standard scores times that or, if the samples are
    fewer than the genes, their kernel.
    """

    def __init__(self, Z: Floats, genes: Indices | slice, sd: Floats) -> None:
        self.Z, self.genes, self.sd, self.has_kernel = Z, genes, sd, len(sd) >= Z.shape[1]
        S = Z[genes] * sd[:, None]
        self.matrix = S.T.dot(S) if self.has_kernel else S.T.copy()


class Ridge(NamedTuple):
    """One member, with a ``solution`` and ``fitted`` values for each penalty, in columns."""

    kind: str
    prior: Prior
    solution: Floats  # by sample, if the prior has a kernel, and else by gene
    fitted: Floats  # for all samples, those held out included

    def coefficients(self, weights: Floats) -> Floats:
        """Return those of its genes, in a weighted sum over the penalties."""
        prior, solution = self.prior, self.solution.dot(weights)
        if prior.has_kernel:
            solution = prior.sd * prior.Z[prior.genes].dot(solution)
        return prior.sd * solution


class Genes:
    """Standard scores ``Z``, of shape (genes, samples), and the priors that inner folds share."""

    def __init__(self, Z: Floats, sd: Floats, ranks: Indices) -> None:
        self.Z, self.ranks = Z, ranks
        # A gene that hardly varies is mostly noise, which standardising would blow up.
        self.dense = Prior(Z, slice(None), sd / (sd + np.median(sd) / 2))
        self.variable = Prior(Z, slice(None), sd / sd.max())

    def members(self, rows: Indices, column: Floats, nuisance: Floats) -> Iterator[Ridge]:
        """Fit the members to some rows, given their outcome column and their nuisance.

        Those that choose genes are left out if no sample is: see ``coefficients``.
        """
        Z, Q = self.Z, basis_of(nuisance)
        column = column - Q @ (column @ Q)

        def fit(prior: Prior, *kinds: str) -> Iterator[Ridge]:
            W = prior.matrix.take(rows, 0)
            W -= Q.dot(Q.T.dot(W))
            if prior.has_kernel:
                A, b = W.take(rows, 1), column
                A -= A.dot(Q).dot(Q.T)
            else:
                A, b = W.T.dot(W), column.dot(W)
            for kind, found in zip(kinds, _solutions(A, b, len(rows)), strict=False):
                solution = np.zeros((W.shape[1], len(PENALTIES)))
                solution[rows if prior.has_kernel else slice(None)] = found
                yield Ridge(kind, prior, solution, prior.matrix.dot(solution))

        last, factors = fit(self.dense, "dense", "factors")
        yield from (last, factors, *fit(self.variable, "variable"))
        if len(rows) == Z.shape[1]:
            return

        # What the nuisance leaves of a gene is all that can correlate with the column.
        spread = np.zeros((1 + Q.shape[1], Z.shape[1]))
        spread[0, rows], spread[1:, rows] = column, Q.T
        squares = (spread @ Z.T) ** 2
        left = np.maximum(len(rows) - squares[1:].sum(axis=0), 1.0)
        ranked = best(squares[0] / left, RANKED_SIZES[-1], lambda: self.ranks)
        for size in (size for size in RANKED_SIZES if size < len(Z)):
            yield from fit(Prior(Z, ranked[:size], np.ones(size)), "ranked")

        # A variance in proportion to the last coefficient is a step of EM towards the lasso.
        genes = np.arange(len(Z))
        for size in (size for size in SPARSE_SIZES if size < len(Z)):
            sizes = np.abs(last.coefficients(_ONLY_MIDDLE))
            kept = best(sizes, size, self.ranks[genes].copy)
            genes, sizes = genes[kept], sizes[kept]
            (last,) = fit(Prior(Z, genes, np.sqrt(sizes / (sizes[0] or 1.0))), "sparse")
            yield last

    def coefficients(self, whole: list[Ridge], folds: list[list[Ridge]], weights: Floats) -> Floats:
        """Return each gene's coefficient in a sum with (members, penalties) weights.

        A choice of genes is unsteady, so a member that makes one is the mean of the inner folds'.
        """
        total = np.zeros(len(self.Z))
        for place, (own, *alike) in enumerate(zip(weights, *folds, strict=True)):
            for member in (alike := whole[place : place + 1] or alike):
                total[member.prior.genes] += member.coefficients(own / len(alike))
        return total


def basis_of(nuisance: Floats) -> Floats:
    """Return orthonormal columns with the same span."""
    basis, lengths, _ = np.linalg.svd(nuisance, full_matrices=False)
    return basis[:, lengths > 1e-6]


def _solutions(A: Floats, b: Floats, n: int) -> Iterator[Floats]:
    """Yield (A + λ)⁻¹b and then A(A² + λ)⁻¹b, for each penalty λ on the scale of n samples.

    Squaring the kernel keeps the leading factors of the genes, and shrinks the rest more.
    """
    size, total = len(b), A.trace()
    if total < 1e-9:
        yield from np.zeros((2, size, len(PENALTIES)))
        return
    # With b as the border, the reflections that leave three diagonals turn b into the first axis.
    bordered = np.zeros((size + 1, size + 1))
    bordered[0, 1:], bordered[1:, 1:] = b, A
    reflections, middle, beside, tau, _ = lapack.dsytrd(bordered.T, 1, 32 * size, 1)
    # The systems of all the penalties lie end to end, unconnected.
    links, right = np.zeros((2, len(PENALTIES), size))
    links[:, 1:], right[:, 0], middle = beside[1:], beside[0], middle[1:]
    links, right = links.ravel()[1:], right.ravel()

    def turned_back(x: Floats) -> Floats:
        x = x.reshape(-1, size).T
        return lapack.dormqr("L", "N", reflections[1:, :-1], tau, x, len(PENALTIES))[0]

    shifts = PENALTIES[:, None] / n
    yield turned_back(lapack.dptsv((middle + shifts * total).ravel(), links, right)[2])
    shifted = middle + 1j * np.sqrt(shifts * np.vdot(A, A))
    yield turned_back(lapack.zgtsv(links, shifted.ravel(), links, right)[3].real)
