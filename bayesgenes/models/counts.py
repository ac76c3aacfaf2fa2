"""Read counts, as negative binomial with each sample's library size as an offset."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes._helpers.ranking import best
from bayesgenes._helpers.results import name_some
from bayesgenes.data.library_sizes import FEWEST_GENES, POOL, library_sizes, reference_of
from bayesgenes.data.scale import LARGEST_LOG
from bayesgenes.models.count_caps import cap_counts
from bayesgenes.models.counts_design import CountsDesignFit, NegativeBinomials
from bayesgenes.models.counts_integral import LOG_DISPERSIONS, Offsets
from bayesgenes.models.dispersion_prior import DispersionPrior
from bayesgenes.models.protocol import Fit, Model, Predictive
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.least_squares import LeastSquares
from bayesgenes.training.view import Training

# The dispersion prior has four parameters, and is learnt from this many genes.
GENES_FOR_PRIOR = 600
# No library has this many reads of a gene, and sums of such numbers would lose whole reads.
LARGEST_COUNT = 1e15

_REMEDY = 'Give raw read counts, or use model="gaussian" for a log scale.'


@dataclass(frozen=True)
class Counts(Model):
    """Negative binomial counts whose mean depends on the class, and whose dispersion does not.

    A count in class c has mean m = s · exp(θ + δ_c) and variance m + φ·m², where s is the sample's
    library size. θ is flat and δ_c ~ N(0, ``effect_scale``²/2); the null model has no δ. log φ is
    normal about a trend in the gene's abundance, with trend and spread learnt across genes. Both
    models integrate over all of these, by Laplace's method. Batches, covariates and pairs add to θ.

    A sample's size is its median ratio to the training samples' mean counts, over the 2,000 most
    abundant genes. It needs nothing but the sample's own row, so give new samples all their genes,
    not only the chosen ones. It assumes that most abundant genes do not differ between classes.

    Parameters
    ----------
    effect_scale : float
        Prior SD of the natural log of the ratio between two classes.
    offsets : bool
        Whether to allow for library sizes. They are all 1 anyway if under 20 genes are expressed.
    cap : bool
        Whether to lower a gene's few highest counts to about twice the next, blind to class.
        Without that, a single wild count can pass for a marker. A few zeros that its other counts
        all but rule out are left out too.
    reference_genes : list of gene ids, optional
        Genes known not to change, which then set the sizes. For a panel in which most others may.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> rng, y = np.random.default_rng(0), np.repeat([0, 1], 6)
    >>> means = rng.uniform(0.5, 2, (12, 1)) * rng.uniform(20, 200, 100)
    >>> means[y == 1, 7] *= 4
    >>> int(bg.score_genes(rng.poisson(means), y, model=Counts()).index[0])
    7
    """

    effect_scale: float = 1.0
    offsets: bool = True
    cap: bool = True
    reference_genes: Sequence[Hashable] | None = None

    name: ClassVar[str] = "counts"
    expects_counts: ClassVar[bool] = True
    fits_design: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not 0 < self.effect_scale < np.inf:
            raise ValueError(f"effect_scale must be positive; got {self.effect_scale!r}.")

    def fit(self, training: Training) -> Fit:
        kept = _first_of_one(training)
        mean, fingerprint = _survey(training, kept or training.blocks())
        reference = np.empty(0, np.intp)
        named = self.reference_genes
        if self.offsets and (named is not None or np.count_nonzero(mean) >= FEWEST_GENES):
            reference = reference_of(mean, training.data.genes, named)
        sizes = library_sizes(training.columns(reference), mean[reference], POOL)
        if np.isnan(sizes).any():
            raise _no_size(name_some(training.data.samples[training.rows[np.isnan(sizes)]]))
        typical = np.median(sizes)
        sizes, kappa = sizes / typical, 2 / self.effect_scale**2
        sample = _genes_for_prior(training, mean, fingerprint)
        if training.has_effects:
            return self._fit_design(training, sizes, kappa, mean, sample)

        offsets, prior = Offsets.of(sizes, training.y, training.n_classes), DispersionPrior()
        capped = partial(self._capped, training, sizes)
        if len(sample):
            likelihood = offsets.likelihood_on_grid(capped(training.columns(sample)), kappa)
            prior = DispersionPrior.learn(mean[sample], LOG_DISPERSIONS[::2], likelihood)
        evidence = np.empty((3, training.n_genes))
        by_class = np.empty((5, training.n_classes, training.n_genes))
        centre = prior.centre(mean)
        for genes, X in kept or training.blocks():
            evidence[:, genes], by_class[..., genes] = offsets.integrate(
                capped(X), centre[genes], prior.spread, kappa
            )
        log_null, linked, dispersion = evidence
        log_bf = np.where(training.comparable(), linked - log_null, 0.0)
        means = by_class[0], by_class[1], by_class[2:]
        depths = reference, mean[reference] * typical, POOL * typical, sizes
        return CountsFit(*depths, prior, dispersion, *means, log_null, log_bf)

    def estimates(self, training: Training, fit: Any) -> Estimates:
        """Return the class means at the median library size, and on a log scale too."""
        plain = training.estimates()
        means, level, covariance = fit.class_means()
        unit, seen = np.ones(training.n_genes), ~np.isnan(plain.means)
        df = np.maximum(plain.df + np.count_nonzero(seen, axis=0) - 1, 0)
        log2 = np.where(seen, np.log2(np.maximum(level, 1e-300)), np.nan)
        logs = Estimates(log2, covariance, unit / np.log(2) ** 2, df, plain.undetermined)
        covariance = covariance * level * (level if covariance.ndim == 2 else level[:, None])
        means = np.where(seen, means, np.nan)
        return replace(logs, means=means, covariance=covariance, variance=unit, log2=logs)

    def _capped(self, training: Training, sizes: Floats, X: Floats) -> Floats:
        return cap_counts(X, sizes, training.class_counts) if self.cap else X

    def _fit_design(
        self, training: Training, sizes: Floats, kappa: float, mean: Floats, sample: Indices
    ) -> CountsDesignFit:
        model, prior = training.least_squares(), DispersionPrior()
        precision = training.group_precision(lambda X: np.log1p(X / sizes[:, None]))

        capped = partial(self._capped, training, sizes)
        genes_of = partial(_regressions, training, model, capped, sizes, precision, mean)
        if len(sample):
            likelihood = genes_of(prior, sample, kappa).on_grid(LOG_DISPERSIONS[::2])
            prior = DispersionPrior.learn(mean[sample], LOG_DISPERSIONS[::2], likelihood)
        log_null, linked, log_dispersion = np.zeros((3, training.n_genes))
        for genes in training.chunks(np.flatnonzero(training.comparable())):
            some = genes_of(prior, genes, kappa)
            log_null[genes], linked[genes], log_dispersion[genes] = some.evidence(some.centre)
        (reads,) = training.by_gene(lambda X, _: [np.nansum(capped(X) / sizes[:, None], axis=0)])
        regressions = partial(genes_of, prior)
        return CountsDesignFit(
            log_null, linked - log_null, log_dispersion, reads, training, regressions
        )


def _regressions(
    training: Training,
    model: LeastSquares,
    capped: Callable[[Floats], Floats],
    sizes: Floats,
    precision: float,
    mean: Floats,
    prior: DispersionPrior,
    genes: Indices,
    kappa: float,
) -> NegativeBinomials:
    X, centre = capped(training.columns(genes)), prior.centre(mean[genes])
    return NegativeBinomials(model, X, sizes, kappa, precision, centre, prior.spread)


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Predictive):
    """Counts with ``mean`` and ``dispersion`` of shape (classes, len(genes)), at library size 1.

    A new sample's size comes from its counts of the ``reference`` genes, set against ``profile``.
    """

    genes: Indices
    mean: Floats
    dispersion: Floats
    reference: Indices
    profile: Floats
    pool: float | None

    @property
    def reads(self) -> Indices:
        return np.union1d(self.genes, self.reference)

    def log_density(self, X_new: Floats) -> Floats:
        counts, for_size = X_new[:, self.genes][:, None], X_new[:, self.reference]
        values = np.hstack([counts[:, 0], for_size])
        small = np.fmax.reduce(values, axis=None, initial=0) <= LARGEST_LOG
        if (values < 0).any() or (small and np.sum(values % 1 > 0) > np.sum(values > 0) / 2):
            raise ValueError(
                "The model was fitted to counts, but the new values are negative, or small and "
                "fractional as logarithms are. Give raw read counts, as in training."
            )
        sizes, missing = library_sizes(for_size, self.profile, self.pool), np.isnan(counts)
        if (unknown := np.isnan(sizes) & ~missing.all(axis=(1, 2))).any():
            raise _no_size(f"at rows {name_some(np.flatnonzero(unknown))}")
        x, r = np.rint(counts), 1 / self.dispersion
        odds = sizes[:, None, None] * self.mean * self.dispersion
        ways = gammaln(x + r) - gammaln(r) - gammaln(x + 1)
        return np.where(missing, 0.0, ways - x * np.log1p(1 / odds) - r * np.log1p(odds))


@dataclass(frozen=True, eq=False)
class CountsFit(Fit):
    """The fit, with sizes relative to the median library.

    ``log_mean`` and its ``uncertainty`` (a variance) are the posterior's, by class and gene.
    """

    reference: Indices
    profile: Floats
    pool: float
    sizes: Floats
    prior: DispersionPrior
    dispersion: Floats
    log_mean: Floats
    uncertainty: Floats
    unshrunken: Floats
    log_null: Floats = field()
    log_bf: Floats = field()

    @property
    def location(self) -> Floats:
        """The typical count, for the g-score. Plain means would follow the library sizes."""
        return np.exp(self.log_mean)

    @property
    def scale(self) -> Floats:
        mean = self.location
        return np.sqrt(mean * (1 + self.dispersion * mean))

    def predictive(self, genes: Indices) -> NegativeBinomial:
        # This has the mean and variance of a count whose log mean is normally distributed.
        uncertainty = self.uncertainty[:, genes]
        mean = np.exp(self.log_mean[:, genes] + uncertainty / 2)
        dispersion = (1 + self.dispersion[genes]) * np.exp(uncertainty) - 1
        return NegativeBinomial(genes, mean, dispersion, self.reference, self.profile, self.pool)

    def class_means(self) -> Floats:
        """Return reads over summed sizes; the same with half a read more; its log's variance."""
        return self.unshrunken


def _first_of_one(training: Training) -> list[tuple[slice, Floats]]:
    """Return the only block, to save building it twice; or nothing if there are several."""
    genes, X = next(training.blocks())
    return [(genes, X)] if X.shape[1] == training.n_genes else []


def _survey(training: Training, blocks: Iterable[tuple[slice, Floats]]) -> tuple[Floats, Floats]:
    """Refuse impossible counts; return each gene's mean, and a hash of its counts."""
    mean, fingerprint = np.empty((2, training.n_genes))
    for genes, X in blocks:
        mean[genes], fingerprint[genes], impossible = _tally(X)
        if impossible:
            row, column = np.argwhere((X < 0) | (X > LARGEST_COUNT))[0]
            raise ValueError(
                f'model="counts" needs counts, but X has {X[row, column]:g} for gene '
                f"{name_some([training.data.genes[genes][column]])} in sample "
                f"{name_some([training.data.samples[training.rows[row]]])}. {_REMEDY}"
            )
    return mean, fingerprint


def _genes_for_prior(training: Training, mean: Floats, fingerprint: Floats) -> Indices:
    # Choosing by a hash of the counts is as good as at random, and ignores the order of the table.
    # A gene with only a few reads says nothing about its dispersion.
    telling = mean * len(training.y) >= 10
    if np.count_nonzero(telling) < FEWEST_GENES:
        return np.empty(0, np.intp)
    priority = np.where(telling, fingerprint, -np.inf)
    return best(priority, GENES_FOR_PRIOR, lambda: training.gene_ranks)


def _no_size(which: str) -> ValueError:
    return ValueError(
        f"The library size of samples {which} is unknown, because they lack nearly all the "
        "reference genes. Give all of a sample's genes, not only the chosen ones, or fit with "
        "model=bg.Counts(offsets=False)."
    )


@compiled
def _tally(X: Floats) -> tuple[Floats, Floats, int]:
    total, seen, mixed = np.zeros(X.shape[1]), np.zeros(X.shape[1]), np.zeros(X.shape[1], np.int64)
    impossible = 0
    for row in range(len(X)):
        for g in range(X.shape[1]):
            value = X[row, g] if X[row, g] == X[row, g] else 0.0
            whole = np.rint(min(max(value, 0.0), LARGEST_COUNT))
            impossible += (value < 0) | (value > LARGEST_COUNT)
            total[g] += whole
            seen[g] += X[row, g] == X[row, g]
            mixed[g] += np.int64(whole) * (np.int64(whole) + 1_000_003)
    fingerprint = np.empty(len(total))
    for g in range(len(total)):
        total[g] /= max(seen[g], 1.0)
        fingerprint[g] = mixed[g] * 0x61C8864680B583EB  # Fibonacci hashing, which wraps round
    return total, fingerprint, impossible
