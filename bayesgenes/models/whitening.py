"""A gene's evidence once the covariance between samples, which all genes share, is removed.

What the design leaves of a gene is split into u, its class contrasts, and r, its residuals. Every
gene shows the covariance of r, and the genes that look null show how u follows r.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Moments
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes._helpers.ranking import dense_ranks, quantile
from bayesgenes.models.levels import strata
from bayesgenes.models.precision import Precision
from bayesgenes.models.sample_covariance import Space, learn
from bayesgenes.models.slopes import regress
from bayesgenes.models.variance_prior import FEWEST_GENES, learn_variance_prior
from bayesgenes.training.view import Training

# The covariance is learnt from at most this many genes, and the slopes from up to twice as many.
_GENES, _GENES_PER_SAMPLE = 3000, 30
# This many genes are whitened at a time, or this many values if that is more.
_AT_ONCE, _CELLS = 2048, 2**19
# A rough covariance is blind to class. With more than this share of gaps, one first fills them in.
FEW_GENES, FEW_DIRECTIONS, _MANY_GAPS = 1000, 16, 0.01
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
    """The precision of a gene's residuals, and linear maps from its values.

    Attributes
    ----------
    contrasts : to u given r, which is white in a null gene
    offsets : to the class offsets, given r
    df : the degrees of freedom of r
    unit : the mean variance of u given r, where r has variance 1
    optimism : that variance in a gene which did not shape the slopes, over one which did
    """

    precision: Precision
    contrasts: Floats
    offsets: Floats
    df: int
    unit: float
    optimism: float

    def fit(
        self, training: Training, genes: Indices, few: Indices, labels: Floats, variance_prior: str
    ) -> Whitened | None:
        """Fit some genes. Those in the places ``few`` are tried on sham classes, the ``labels``."""
        lengths = (labels * (shams := self.precision.times(labels))).sum(axis=0)
        shams = (shams / np.sqrt(lengths.clip(1e-9))).T[lengths > 1e-9]  # one may be a real class
        others = np.vstack([self.offsets, shams])

        def sums(some: Indices) -> list[Floats]:
            X, gaps = centred(training, some, training.data.irregular is not None)
            return self.precision.sums(X, gaps, self.contrasts, others)

        width = max(_AT_ONCE, _CELLS // len(labels))
        parts = side_by_side(sums, np.array_split(genes, 1 + len(genes) // width))
        residual, explained, mapped = (np.concatenate(p, -1) for p in zip(*parts, strict=True))
        lacking = len(labels) - training.moments.count.sum(axis=0)[genes].astype(np.intp)
        df, d = np.maximum(self.df - lacking, 0), len(self.contrasts)
        own, (offsets, shams) = np.maximum(df, 1), np.split(mapped, [len(self.offsets)])
        prior = learn_variance_prior(variance_prior, residual * (df > 0) / own, own.max() + 1, own)
        ss, degrees = prior.ss() + residual, prior.df + df
        # A prior that is not learnt has no variance to lend to a gene whose gaps leave it none.
        scaled = residual * df > 0
        scaled |= variance_prior == "learnt" and np.count_nonzero(scaled) >= FEWEST_GENES
        if not scaled.any():
            return None
        # The bulk of the genes shaped the slopes, and those in the tail were given little weight.
        bulk = _distinct(residual, explained)
        deviance = matched(explained / ss, degrees, d, bulk[scaled[bulk]], self.optimism)
        # Genes do not all share one covariance, so the tail is longer than that of χ².
        low, high = chdtri(1, [1 - _BULK, _TAIL])
        few = few[_distinct(residual[few], explained[few])]
        few = few[scaled[few]]
        shams, degrees = shams[:, few] ** 2, np.maximum(degrees[few] - 1, 1)
        shams = matched(shams / (ss[few] - shams).clip(1e-12 * ss[few]), degrees, 1, slice(None))
        tail = quantile(shams.ravel(), 1 - _TAIL) if shams.size else high
        slope = (high - low) / (max(tail, high) - low)
        deviance -= (1 - slope) * np.maximum(deviance - chdtri(d, 1 - _BULK), 0)
        kept = scaled & ~tied(training.moments)[genes]
        fields = genes, deviance, self.unit * residual / own, df, offsets
        return Whitened(*(field[..., kept] for field in fields))


def whitened(training: Training, total: Floats, variance_prior: str) -> Whitened | None:
    """Fit the genes that show more structure than noise would, if there are any.

    ``total`` is the sum of squares that the nuisance leaves of each gene.
    """
    n, classes = len(training.y), training.design.tested
    space = (blind := Space.of(training)).without(classes)
    if not space.n_last or space.df < 2:
        return None
    # A sham class is as small as the smallest real one, whose mean is the furthest from normal.
    places = np.random.default_rng(0).random((n, _SHAMS)).argsort(axis=0)
    smallest = training.class_counts[training.class_counts > 0].min()
    shams = 1.0 * (places < smallest) if training.categorical else np.sort(classes[:, 0])[places]
    labels = shams[training.sample_ranks.argsort().argsort()]
    most = min(max(_GENES, _GENES_PER_SAMPLE * n), 2 * _GENES)

    def fit(genes: Indices) -> Whitened | None:
        X, gaps = centred(training, some := examples(training, genes, total, most))
        if gaps.mean() > _MANY_GAPS and (
            rough := learn(blind, _spaced(X, FEW_GENES), FEW_DIRECTIONS)
        ):
            rough.precision.fill(X, gaps)
        found, few = _learn(space, classes, len(genes), X), genes.searchsorted(_spaced(some))
        return found and found.fit(training, genes, few, labels, variance_prior)

    enough = [genes for genes in _strata(training) if len(genes) > 2 * space.df]
    if not (parts := [part for part in side_by_side(fit, enough) if part and len(part.genes)]):
        return None
    return Whitened(*(np.concatenate(p, -1) for p in zip(*parts, strict=True)))


def examples(training: Training, genes: Indices, total: Floats, most: int) -> Indices:
    """Return some of these genes to learn from: of every variance, in any order of the table."""
    order = np.lexsort((training.gene_ranks[genes], dense_ranks(total[genes])))
    return _spaced(genes[order], most)


def _spaced(values: np.ndarray, most: int = _GENES) -> np.ndarray:
    """Thin the last axis evenly."""
    return np.ascontiguousarray(values[..., :: -(-values.shape[-1] // most)])


def centred(training: Training, genes: Indices, fully: bool = True) -> tuple[Floats, Mask]:
    """Return some genes less their nuisance, or else their mean, with 0 in the gaps; and those."""
    X = training.columns(genes)
    if fully and training.has_effects:
        X -= training.least_squares().fit(X, genes, blind=True)
    else:
        X -= training.moments.take(genes).blind()[1]
    gaps = np.isnan(X)
    np.copyto(X, 0.0, where=gaps)
    return X, gaps


def tied(moments: Moments) -> Mask:
    """A class tied throughout, as at a count of 0, is no sign of how little a gene varies."""
    return np.sum((moments.count > 1) & (moments.ss <= 1e-12 * moments.blind()[2]), axis=0) > 0


def _strata(training: Training) -> list[Indices]:
    """Split the genes by mean level: an array's faults are not the same in dim and bright genes."""
    genes = np.flatnonzero(training.comparable())
    count = int(np.clip(len(genes) // (_STRATUM_PER_SAMPLE * len(training.y)), 1, _MOST_STRATA))
    return [genes[part] for part in strata(training.moments.blind()[1][genes], count)]


def _distinct(residual: Floats, explained: Floats) -> Indices:
    """Copies, such as the genes that lie at a floor throughout, must not make the bulk."""
    order = np.argsort(explained)
    return order[np.unique(dense_ranks(residual[order]), return_index=True)[1]]


def matched(
    odds: Floats, df: Floats, d: int, bulk: Indices | Mask | slice, wider: float = 1.0
) -> Floats:
    """Put explained over residual sums of squares on the χ² scale, matched at the bulk of genes."""
    usual = quantile((odds * df)[..., bulk], _BULK)[..., None].clip(1e-100)
    return (df + d / 2 - 1).clip(0) * np.log1p(
        odds * (d * fdtri(d, quantile(df, 0.5), _BULK) / usual / wider)
    )


def _learn(space: Space, classes: Floats, n_genes: int, X: Floats) -> Whitening | None:
    """Learn from X, which is some of ``n_genes`` genes."""
    if (found := learn(space, _spaced(X))) is None:
        return None
    given, covariance, leading, lesser = regress(space, found, X)
    return Whitening(
        found.precision,
        np.linalg.solve(np.linalg.cholesky(covariance), given),
        np.linalg.pinv(found.to_design[-len(given) :] @ classes) @ given,
        space.df,
        (1 + 2 * (leading + lesser)) * float(np.trace(covariance)) / len(given),
        # The lesser slopes can be very many, but most of the bulk may then have had no say in them.
        1 + 2 * (leading + lesser * X.shape[1] / n_genes),
    )
