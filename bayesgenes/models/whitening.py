"""The covariance between samples that all genes share, and a gene's evidence once it is removed.

What the design leaves of a gene is split into u, its class contrasts, and r, its residuals. No
class effect enters r, so every gene shows the covariance of r. The genes that look null show how u
follows r: a hidden factor that differs between the classes, if only by chance, moves both.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.models.levels import strata
from bayesgenes.models.variance_prior import VariancePrior, learn_variance_prior
from bayesgenes.training.view import Training

# The covariance is learnt from this many genes, or this many for each sample if that is more.
_GENES, _GENES_PER_SAMPLE = 3000, 30
# A covariance fits its own genes too well unless it is shrunk by this many times samples / genes.
_LEAST_SHRINKAGE = 2.0
# The variance of u given r, in a null gene and in two kinds of gene with an effect.
_INFLATIONS = np.array([1.0, 6.0, 36.0])[:, None]
# Their shares are fixed. If they were learnt, a few very quiet genes could pass for the null.
_SHARES = np.array([0.9, 0.07, 0.03])[:, None]
_ROUNDS = 15
# With more than this share of gaps, they are filled in and the covariance is learnt again.
_MANY_GAPS = 0.01
# Genes of a like level have a covariance of their own, if there are this many for each sample.
_STRATUM_PER_SAMPLE, _MOST_STRATA = 60, 8
# The null is matched to this quantile of the genes, and its tail to that of some sham labellings.
_BULK, _TAIL, _SHAMS = 0.65, 0.005, 16


class Whitened(NamedTuple):
    """The generalised least-squares fit of some genes.

    Attributes
    ----------
    deviance : what the classes explain; χ² in a null gene, with a degree for each contrast
    variance, df : that of one value, as it enters the contrasts, and its degrees of freedom
    offsets : (classes, genes)
    """

    genes: Indices
    deviance: Floats
    variance: Floats
    df: Floats
    offsets: Floats


class Whitening(NamedTuple):
    """Linear maps from a gene's values, each with a column for each sample.

    Attributes
    ----------
    contrasts, residuals : to u given r, and to r; together white in a null gene
    offsets : to the class offsets, given r
    unit : the mean variance of u given r, where r has variance 1
    optimism : that variance in a gene which did not shape the slopes, over one which did
    """

    contrasts: Floats
    residuals: Floats
    offsets: Floats
    unit: float
    optimism: float

    @property
    def both(self) -> Floats:
        return np.vstack([self.contrasts, self.residuals])

    def fit(self, X: Floats, gaps: Mask, labels: Floats, variance_prior: str) -> tuple[Floats, ...]:
        """Return the fields of ``Whitened`` but the first. ``labels`` mark sham classes."""
        r, explained, offsets = self.residuals @ X, _squares(self.contrasts @ X), self.offsets @ X
        # A gap takes the value that suits each model best, which is the same as leaving it out.
        gappy, both = np.flatnonzero(gaps.any(axis=0)), self.both
        null, linked = (_filled(X[:, gappy], gaps[:, gappy], M) for M in (both, self.residuals))
        r[:, gappy], offsets[:, gappy] = self.residuals @ linked, self.offsets @ linked
        residual, df = _squares(r), np.maximum(len(r) - gaps.sum(axis=0), 0)
        explained[gappy] = np.maximum(_squares(both @ null) - residual[gappy], 0)
        # If the values that are left fit exactly, the residual is rounding error and no variance.
        residual[gappy] *= residual[gappy] > 1e-12 * _squares(both @ X[:, gappy])

        prior, d = _prior(residual, df, variance_prior), len(self.contrasts)
        ss, degrees, shams = prior.ss() + residual, prior.df + df, self.residuals @ labels
        shams = shams[:, _squares(shams) > 1e-9]  # one may be the real class, or a batch
        shams = ((shams / np.sqrt(_squares(shams))).T @ r) ** 2
        # Copies, such as the genes that lie at a floor throughout, must not make the bulk.
        order = np.argsort(explained)
        distinct = order[np.unique(residual[order].astype(np.float32), return_index=True)[1]]
        # The bulk of the genes shaped the slopes, and those in the tail were given little weight.
        deviance = _deviance(explained / ss, degrees, d, distinct, self.optimism)
        shams = _deviance(
            shams / (ss - shams).clip(1e-300), np.maximum(degrees - 1, 1), 1, distinct
        )
        # Genes do not all share one covariance, so the tail is longer than that of χ².
        low, high = chdtri(1, [1 - _BULK, _TAIL])
        tail = np.quantile(shams[:, distinct], 1 - _TAIL) if len(shams) else high
        slope = (high - low) / (max(tail, high) - low)
        deviance -= (1 - slope) * np.maximum(deviance - chdtri(d, 1 - _BULK), 0)
        return deviance, self.unit * residual / np.maximum(df, 1), df, offsets


def whitened(training: Training, variance_prior: str) -> Whitened | None:
    """Fit the genes that show more structure than noise would, if there are any."""
    n, classes = len(training.y), training.design.tested
    left = training.least_squares().whiten(np.eye(n), training.group_precision())
    lengths, vectors = np.linalg.eigh(left.T @ left)
    basis = (vectors[:, lengths > 1e-9] * np.sqrt(lengths[lengths > 1e-9])).T
    rotation, lengths, _ = np.linalg.svd(basis @ classes)
    to_u, to_r = np.split(rotation.T @ basis, [np.count_nonzero(lengths > 1e-6)])
    if not len(to_u) or len(to_r) < 2:
        return None
    # A sham class is as small as the smallest real one, whose mean is the furthest from normal.
    places = np.random.default_rng(0).random((n, _SHAMS)).argsort(axis=0)
    smallest, parts = training.class_counts[training.class_counts > 0].min(), []
    shams = 1.0 * (places < smallest) if training.categorical else np.sort(classes[:, 0])[places]
    labels = shams[training.sample_ranks.argsort().argsort()]
    # A class that is tied throughout, as at a count of 0, is no sign of how little a gene varies.
    moments = training.moments
    tied = (moments.count > 1) & (moments.ss <= 1e-12 * moments.blind()[2])
    for genes in _strata(training):
        X, gaps = centred(training, genes)
        # Genes of every variance, whatever the order of the table.
        some = np.argsort(_squares(X).astype(np.float32), kind="stable")
        some = some[:: -(-len(genes) // max(_GENES, _GENES_PER_SAMPLE * n))]
        found = _learn(to_u, to_r, classes, X[:, some])
        if found is not None and gaps.mean() > _MANY_GAPS:
            found = _learn(to_u, to_r, classes, _filled(X[:, some], gaps[:, some], found.both))
        if found is not None:
            part = Whitened(genes, *found.fit(X, gaps, labels, variance_prior))
            # A scale-free prior has no variance to lend to a gene whose gaps leave it none.
            lacks = gaps.any(axis=0) & (part.variance * part.df == 0)
            kept = (~lacks | (variance_prior != "scale-free")) & ~tied[:, genes].any(axis=0)
            if kept.any():
                parts.append([field[..., kept] for field in part])
    return Whitened(*(np.concatenate(p, -1) for p in zip(*parts, strict=True))) if parts else None


def centred(training: Training, genes: Indices) -> tuple[Floats, Mask]:
    """Return what the nuisance leaves of some genes, with 0 in their gaps; and those gaps."""
    X = training.columns(genes)
    if training.has_effects:
        X -= training.least_squares().fit(X, genes, blind=True)
    else:
        X -= training.moments.blind()[1][genes]
    gaps = np.isnan(X)
    X[gaps] = 0.0
    return X, gaps


def _strata(training: Training) -> list[Indices]:
    """Split the genes by mean level: an array's faults are not the same in dim and bright genes."""
    genes = np.flatnonzero(training.comparable())
    count = int(np.clip(len(genes) // (_STRATUM_PER_SAMPLE * len(training.y)), 1, _MOST_STRATA))
    return [genes[part] for part in strata(training.moments.blind()[1][genes], count)]


def _deviance(odds: Floats, df: Floats, d: int, distinct: Indices, wider: float = 1.0) -> Floats:
    """Put explained over residual sums of squares on the χ² scale, matched at the bulk of genes."""
    bulk = np.quantile((odds * df)[..., distinct], _BULK, axis=-1, keepdims=True).clip(1e-100)
    return (df + d / 2 - 1).clip(0) * np.log1p(
        odds * (d * fdtri(d, np.median(df), _BULK) / bulk / wider)
    )


def _prior(residual: Floats, df: Indices | int, prior: str = "learnt") -> VariancePrior:
    own = np.maximum(df, 1)
    return learn_variance_prior(prior, residual * (df > 0) / own, int(own.max()) + 1, own_df=own)


def _learn(to_u: Floats, to_r: Floats, classes: Floats, X: Floats) -> Whitening | None:
    r, m = to_r @ X, len(to_r)
    varies = _squares(r) > 1e-12 * _squares(X)
    r, u, white = r[:, varies], to_u @ X[:, varies], r[:, varies]
    if r.shape[1] <= _LEAST_SHRINKAGE * m:
        return None
    for _ in range(3):  # a gene's own scale and the covariance each need the other
        scaled = r / _scale(white)[0]
        variances, vectors = np.linalg.eigh(scaled @ scaled.T)
        variances /= variances.mean()
        # Independent genes would give eigenvalues of variance m / genes (Ledoit and Wolf's rule).
        shrinkage = m / r.shape[1] * max(1 / max(variances.var(), 1e-12), _LEAST_SHRINKAGE)
        if shrinkage >= 1:
            return None
        variances = shrinkage + (1 - shrinkage) * variances
        whiten = (vectors / np.sqrt(variances)).T
        white = whiten @ r
    scale, df = _scale(white)
    ridge = shrinkage / (1 - shrinkage) / variances
    slopes, covariance, optimism = _regress(u / scale, white / scale, df, ridge)
    given = to_u - slopes @ whiten @ to_r
    return Whitening(
        np.linalg.solve(np.linalg.cholesky(covariance), given),
        whiten @ to_r,
        np.linalg.pinv(to_u @ classes) @ given,
        optimism * float(np.trace(covariance)) / len(to_u),
        optimism,
    )


def _scale(white: Floats) -> tuple[Floats, float]:
    """Return each gene's moderated SD, and its degrees of freedom."""
    prior = _prior(residual := _squares(white), len(white))
    return np.sqrt((prior.ss() + residual) / (prior.df + len(white))), prior.df + len(white)


def _regress(u: Floats, r: Floats, df: float, ridge: Floats) -> tuple[Floats, Floats, float]:
    """Regress u on r across genes, by EM. Errors are Student-t, and wider in genes with effects.

    Return the slopes, the covariance of the errors in null genes, and its optimism.
    """
    (d, n), gram = u.shape, r @ r.T / r.shape[1]
    inverse = np.linalg.inv(gram + np.diag(ridge))
    slopes = u @ r.T / n @ inverse
    errors = u - slopes @ r
    covariance = errors @ errors.T / n + 1e-9 * np.eye(d)
    covariance *= np.median(_squares(errors)) / np.trace(covariance) * 2 ** (1 / d)
    for _ in range(_ROUNDS):
        covariance += 1e-9 * np.eye(d)
        spread = df + (errors * np.linalg.solve(covariance, errors)).sum(axis=0) / _INFLATIONS
        kinds = _SHARES * _INFLATIONS ** (-d / 2) * (spread / spread[-1]) ** (-(df + d) / 2)
        kinds /= kinds.sum(axis=0)
        weights = (kinds * (df + d) / spread / _INFLATIONS).sum(axis=0)
        slopes += ((weights * errors) @ r.T / weights.sum() - slopes * ridge) @ inverse
        errors = u - slopes @ r
        covariance = (weights * errors) @ errors.T / n
    return slopes, covariance + 1e-9 * np.eye(d), 1 + 2 * float(np.sum(inverse * gram)) / n


def _filled(X: Floats, gaps: Mask, whiten: Floats) -> Floats:
    """Return X with the values in its gaps that make each whitened gene shortest."""
    precision, counts = whiten.T @ whiten, gaps.sum(axis=0)
    slope, X = precision @ X, X.copy()
    precision += 1e-10 * np.trace(precision) / len(X) * np.eye(len(X))  # a class may be all gaps
    for k in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == k)
        for genes in np.array_split(alike[:, None], 1 + len(alike) * k * k // 2**22):
            rows = gaps[:, genes[:, 0]].T.nonzero()[1].reshape(-1, k)
            equations = precision[rows[..., None], rows[:, None]], slope[rows, genes][..., None]
            X[rows, genes] -= np.linalg.solve(*equations)[..., 0]
    return X


def _squares(Z: Floats) -> Floats:
    return np.einsum("ig,ig->g", Z, Z)
