"""Read counts, as negative binomial with each sample's library size as an offset."""

from collections.abc import Callable, Hashable, Sequence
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
from bayesgenes.models.counts_fit import Libraries, NegativeBinomials, Weighed, covariance_of
from bayesgenes.models.counts_integral import LOG_DISPERSIONS, SWEEP
from bayesgenes.models.dispersion_prior import DispersionPrior
from bayesgenes.models.protocol import Fit, Model, Predictive
from bayesgenes.models.shortlist import Shortlist, placed
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.view import Training

# This many counts are worked on at a time, so that they stay in the processor's cache.
CELLS_PER_CHUNK = 2**19
# The dispersion prior has four parameters, and is learnt from this many genes.
GENES_FOR_PRIOR = 600
# No library has this many reads of a gene, and sums of such numbers would lose whole reads.
LARGEST_COUNT = 1e15
# Nothing bounds the log mean of a gene without reads, and its exponential must stay finite.
_MOST_LOG_VARIANCE = 30.0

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

    def fit(self, training: Training) -> "CountsFit":
        width = 100 + CELLS_PER_CHUNK // max(len(training.y), len(LOG_DISPERSIONS))
        mean, fingerprint = training.by_gene(partial(_survey, training), width)
        reference = np.empty(0, np.intp)
        named = self.reference_genes
        if self.offsets and (named is not None or np.count_nonzero(mean) >= FEWEST_GENES):
            reference = reference_of(mean, training.data.genes, named)
        sizes = library_sizes(training.columns(reference), mean[reference], POOL)
        if np.isnan(sizes).any():
            raise _no_size(name_some(training.data.samples[training.rows[np.isnan(sizes)]]))
        typical = np.median(sizes)
        libraries, prior = Libraries.of(training, sizes / typical), DispersionPrior()
        if len(sample := _genes_for_prior(training, mean, fingerprint)):
            X = self._capped(training, libraries, training.columns(sample))[0]
            flat = NegativeBinomials(libraries, X, prior.centre(mean[sample]), np.inf)
            likelihood = flat.on_grid(self._kappa)
            prior = DispersionPrior.learn(mean[sample], LOG_DISPERSIONS[::SWEEP], likelihood)
        centre = prior.centre(mean)

        def weigh(X: Floats, genes: Indices) -> list[Floats]:
            X, ceiling = self._capped(training, libraries, X)
            some = NegativeBinomials(libraries, X, centre[genes], prior.spread)
            found = some.weigh(self._kappa)
            return [ceiling, *found, *some.class_means(found)]

        ceiling, *found, means, level, covariance = training.by_gene(weigh, width)
        depths, weighed = (reference, mean[reference] * typical, POOL * typical), Weighed(*found)
        log_bf = np.where(training.comparable(), weighed.log_bf, 0.0)
        by_class = means, level, covariance
        return CountsFit(*depths, libraries, prior, centre, ceiling, weighed, by_class, log_bf)

    def tuner(self, fit: Any, training: Training, k: int) -> Callable[[Training], Fit]:
        """Folds take over the library sizes, the ceilings and the dispersion prior."""
        half, number = fit.ceiling / 2, fit.weighed.number
        mean = ((fit.class_means()[0] * number).sum(axis=0) + 1) / (number.sum(axis=0) + 1)
        # A log variance from df samples has a variance of about 2/df.
        prior_ss = 2 / fit.prior.spread**2 * mean * (1 + np.exp(fit.centre) * mean)
        shortlist = Shortlist(training, k, fit.sizes, half, half, prior_ss)
        return partial(self._shortlisted, fit, shortlist)

    def _shortlisted(self, fit: "CountsFit", shortlist: Shortlist, fold: Training) -> Fit:
        training, genes = shortlist.training, shortlist.genes(fold)
        X = self._capped(training, fit.libraries, training.columns(genes))[0]
        X[shortlist.left_out(fold)] = np.nan
        some = NegativeBinomials(fit.libraries, X, fit.centre[genes], fit.prior.spread)
        weighed = Weighed(*(placed(part, genes, fold) for part in some.weigh(self._kappa)))
        return replace(fit, weighed=weighed, log_bf=np.fmax(weighed.log_bf, -np.inf))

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

    @property
    def _kappa(self) -> float:
        return 2 / self.effect_scale**2

    def _capped(self, training: Training, libraries: Libraries, X: Floats) -> tuple[Floats, Floats]:
        """Round X in place, and cap it; return it with each gene's ceiling at size 1."""
        X, sizes = np.rint(X, out=X), libraries.sizes
        if self.cap:
            return X, cap_counts(X, sizes, training.class_counts)
        return X, np.fmax.reduce(X / sizes[:, None], initial=0)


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
    """The fit, with sizes relative to the median library. ``centre`` is the trend of log φ."""

    reference: Indices
    profile: Floats
    pool: float
    libraries: Libraries
    prior: DispersionPrior
    centre: Floats
    ceiling: Floats
    weighed: Weighed
    unshrunken: tuple[Floats, Floats, Floats]
    log_bf: Floats = field()

    @property
    def sizes(self) -> Floats:
        return self.libraries.sizes

    @property
    def log_null(self) -> Floats:
        return self.weighed.log_null

    @property
    def location(self) -> Floats:
        """The typical count, for the g-score. Plain means would follow the library sizes."""
        if self.libraries.has_effects:  # half a read is added to each class
            return self.unshrunken[0] + 0.5 / np.maximum(self.weighed.number, 1)
        return np.exp(self.weighed.beta)

    @property
    def scale(self) -> Floats:
        mean = self.location
        return np.sqrt(mean * (1 + self.weighed.dispersion * mean))

    def predictive(self, genes: Indices) -> Predictive:
        if self.libraries.has_effects:
            return super().predictive(genes)
        *_, dispersion, log_mean, factor, number = (part[..., genes] for part in self.weighed)
        # A class without values gets a fresh δ from the prior, unless only one class has any.
        variance = np.einsum("ccg->cg", covariance_of(factor)).clip(max=_MOST_LOG_VARIANCE)
        variance = np.where(np.count_nonzero(number, axis=0) > 1, variance, variance.min(axis=0))
        # This has the mean and variance of a count whose log mean is normally distributed.
        mean, dispersion = np.exp(log_mean + variance / 2), (1 + dispersion) * np.exp(variance) - 1
        return NegativeBinomial(genes, mean, dispersion, self.reference, self.profile, self.pool)

    def class_means(self) -> tuple[Floats, Floats, Floats]:
        """Return the unshrunken means, as ``NegativeBinomials.class_means`` gives them."""
        return self.unshrunken


def _survey(training: Training, X: Floats, genes: Indices) -> tuple[Floats, Floats]:
    """Refuse impossible counts; return each gene's mean, and a hash of its counts."""
    mean, fingerprint, impossible = _tally(X)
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
