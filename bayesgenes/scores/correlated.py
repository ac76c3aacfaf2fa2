"""Evidence that allows for the correlation between a set's genes."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes._helpers.names import name_of
from bayesgenes.models.gaussian import Gaussian, GaussianFit
from bayesgenes.scores.multivariate_t import MultivariateT
from bayesgenes.scores.protocol import Objective, Scoring
from bayesgenes.training.view import Training

# Candidates scored at a time: their values then stay in the processor's cache.
CHUNK = 1024


@dataclass(frozen=True)
class Correlated(Scoring):
    """log p(X_S | y) − log p(X_S), with a full covariance matrix for the set S.

    A sample of class c is μ + δ_c + N(0, Σ), with δ_c ~ N(0, Σ/κ), a flat prior on μ and an
    inverse-Wishart prior on Σ whose margins are the ``gaussian`` model's variance prior. So one
    gene scores its log Bayes factor, a copy of it adds little, and a gene that only cancels
    another's noise can add much. Classifiers predict from the set with its covariance.

    Missing and dropped values are filled with the gene's mean over the training samples, blind to
    class, which understates the evidence of a gene with many gaps. Where only some groups are
    paired, all genes share the median gene's correlation within groups. Among thousands of genes, a
    search will find ten that separate any labels: judge a set by cross-validation, not its score.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=50, n_informative=2, effect=2)
    >>> X = data.X.assign(copy=data.X[data.informative[0]])
    >>> data.informative[1] in bg.select(X, data.y, k=2, scoring=Correlated()).genes
    True
    """

    name: ClassVar[str] = "correlated"
    log_probability: ClassVar[bool] = True
    is_evidence: ClassVar[bool] = True
    fits_design: ClassVar[bool] = True

    def for_model(self, model: Any) -> "Correlated":
        if not isinstance(model, Gaussian):
            raise ValueError(
                f'scoring="correlated" needs model="gaussian"; got {name_of(model)}. '
                '"conditional" allows for redundant genes under any model.'
            )
        return self

    def bind(self, training: Training, fit: GaussianFit) -> "JointEvidence":
        return JointEvidence(training, fit)


class JointEvidence(Objective):
    """With T and R the sums of squares that the null and the class model leave, a set of k scores

        k · log_occam + (df + k − 1)/2 · log(|Ψ + T| / |Ψ + R|).

    Genes are scaled so that Ψ = I. With Z what the nuisance leaves, T = Z'Z and T − R = Z'HH'Z for
    C − 1 class contrasts H, so the ratio is 1/|I − H'Z(I + Z'Z)⁻¹Z'H|: a ridge regression of the
    contrasts on the genes, which a new gene changes by a rank of one.
    """

    def __init__(self, training: Training, fit: GaussianFit) -> None:
        self.y, self.counts, self.kappa = training.y, training.class_counts, fit.prior_count
        self.centre, self.varies = training.moments.blind()[1], fit.regression.total[0] > 0
        self.unit = np.sqrt(np.broadcast_to(fit.prior.ss(), self.centre.shape))
        self.Z, Y = np.empty((training.n_genes, len(self.y))), training.design.tested
        if training.has_effects:
            model, precision = training.least_squares(), training.group_precision()
            (white,) = training.by_gene(lambda X, genes: [*model.whitened(X, genes, [precision])])
            np.divide(white.T, self.unit[:, None], out=self.Z)
            Y, sums = model.whiten(Y, precision), model.complete()
            self.n, self.log_det = int(sums.n.max()), float(sums.log_det[0, 0, 0])
        else:
            for genes, X in training.blocks():
                X -= self.centre[genes]
                X[np.isnan(X)] = 0.0
                np.divide(X.T, self.unit[genes, None], out=self.Z[genes])
            Y, self.n, self.log_det = Y - Y.mean(axis=0), len(Y) - 1, math.log(len(Y))
        self.prior_df, self.df = fit.prior.df, fit.prior.df + self.n
        self.total = 1 + np.einsum("gi,gi->g", self.Z, self.Z)
        information, vectors = np.linalg.eigh(Y.T @ Y)
        information, vectors = information[information > 1e-9], vectors[:, information > 1e-9]
        self.contrasts = (vectors / np.sqrt(information + self.kappa)).T @ Y.T
        self.log_occam = -float(np.log1p(information / self.kappa).sum()) / 2

    def __call__(self, genes: Indices) -> float:
        genes = genes[self.varies[genes]]
        log_ratio = _regress(self.Z, self.contrasts, genes)[1]
        return len(genes) * self.log_occam + (self.df + len(genes) - 1) / 2 * log_ratio

    def gains(self, genes: Indices, candidates: Indices) -> Floats:
        genes = genes[self.varies[genes]]
        basis, log_ratio = _regress(self.Z, self.contrasts, genes)
        left = np.empty(len(candidates))
        for start in range(0, len(candidates), CHUNK):
            some = candidates[start : start + CHUNK]
            products = basis @ self.Z.take(some, axis=0).T
            _share_left(products, len(genes), self.total, some, left[start : start + CHUNK])
        gains = self.log_occam + log_ratio / 2 - (self.df + len(genes)) / 2 * np.log(left)
        return gains * self.varies[candidates]

    @property
    def log_null(self) -> float:
        """The log marginal likelihood of all genes together, when none depends on the class."""
        Z, n = self.Z[self.varies], self.n
        dfs = self.prior_df + np.arange(len(Z))
        normaliser = np.sum(gammaln((dfs + n) / 2) - gammaln(dfs / 2)) - len(Z) / 2 * self.log_det
        units = n * np.log(math.sqrt(math.pi) * self.unit[self.varies]).sum()
        log_det = np.log1p(np.linalg.svdvals(Z) ** 2).sum()
        return float(normaliser - units - (self.df + len(Z) - 1) / 2 * log_det)

    def predictive(self, genes: Indices) -> MultivariateT:
        """Return the posterior predictive distribution of these genes in each class."""
        Z, counts = self.Z[genes].T, self.counts
        means = np.eye(len(counts))[:, self.y] @ Z / np.maximum(counts, 1)[:, None]
        pull = self.kappa / (counts + self.kappa)
        weight = counts * pull
        offsets = means - weight @ means / weight.sum()
        return MultivariateT(
            genes,
            self.centre[genes] + self.unit[genes] * (means - pull[:, None] * offsets),
            self.unit[genes],
            np.vstack([Z - means[self.y], np.sqrt(weight)[:, None] * offsets]),
            1 + pull / self.kappa + pull**2 / weight.sum(),
            self.df,
        )


@compiled
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def _subtract(a: Floats, times: float, b: Floats) -> None:
    for i in range(len(a)):
        a[i] -= times * b[i]


@compiled
def _divide(a: Floats, by: float) -> None:
    for i in range(len(a)):
        a[i] /= by


@compiled
def _regress(Z: Floats, contrasts: Floats, genes: Indices) -> tuple[Floats, float]:
    """Return a basis to project candidates on, and the log of the ratio of determinants.

    The first k rows are Q, with Q'Q = Z(I + Z'Z)⁻¹Z'. The others are the contrasts' residuals
    H'(I − Q'Q), whitened by M = I − H'Q'QH. They come from Gram-Schmidt on [Z' I], which unlike
    the normal equations survives genes that share a huge value.
    """
    k, m, n = len(genes), len(contrasts), Z.shape[1]
    rows, log_ratio = np.zeros((k + m, n + k)), 0.0
    for j in range(k + m):
        row = rows[j]
        _subtract(row[:n], -1.0, Z[genes[j]] if j < k else contrasts[j - k])
        for earlier in range(min(j, k)):
            _subtract(row, _dot(rows[earlier], row), rows[earlier])
        if j < k:
            row[n + j] = 1.0
            _divide(row, math.sqrt(_dot(row, row)))
    M = np.empty((m, m))
    for a in range(m):
        for b in range(m):
            M[a, b] = (a == b) + _dot(rows[k + a], rows[k + b]) - _dot(contrasts[a], contrasts[b])
    for a in range(m):
        for b in range(a + 1, m):
            times = M[b, a] / M[a, a]
            _subtract(M[b], times, M[a])
            _subtract(rows[k + b], times, rows[k + a])
        _divide(rows[k + a], math.sqrt(M[a, a]))
        log_ratio -= math.log(M[a, a])
    return rows[:, :n], log_ratio


@compiled
def _share_left(products: Floats, k: int, total: Floats, genes: Indices, out: Floats) -> None:
    """Write the factor by which each candidate would shrink |M|."""
    squares = np.zeros((2, len(genes)))
    for j in range(len(products)):
        row, sums = products[j], squares[0 if j < k else 1]
        for g in range(len(row)):
            sums[g] += row[g] * row[g]
    for g in range(len(genes)):
        # Where rounding has swamped what is new in a gene, the floors err against choosing it.
        new = max(total[genes[g]] - squares[0, g], 1e-13 * total[genes[g]], 1.0)
        out[g] = max(1 - squares[1, g] / new, 1e-12)
