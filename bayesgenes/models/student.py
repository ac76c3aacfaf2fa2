"""Heavy-tailed values: a wild point costs a little evidence, instead of deciding it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import betaln, gammaln, stdtrit

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes.models.gaussian import Conjugate
from bayesgenes.models.location_scale import LocationScale
from bayesgenes.models.protocol import Fit, Model
from bayesgenes.models.robust_estimates import Huber
from bayesgenes.models.shortlist import Shortlist, placed
from bayesgenes.models.sorted_view import View, gather, sorted_blocks, sorted_view
from bayesgenes.models.student_design import QUARTILE_EFFICIENCY, fit_design
from bayesgenes.models.student_integral import EFFECT_DF, integrate_genes
from bayesgenes.models.variance_prior import VariancePrior, learn_variance_prior
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.evidence import for_evidence
from bayesgenes.training.view import Training

# A shortlist is drawn from values clipped at this many σ, as by Huber's estimate.
_CLIP = 1.5


@dataclass(frozen=True)
class Student(Conjugate):
    """Student-t values whose location depends on the class, and whose scale does not.

    A value in class c is μ + δ_c + σ·t(``df``). μ is flat, σ² is scaled inverse-χ², and the δ are
    jointly Student-t on 4 degrees of freedom with scale σ · ``effect_scale``/√2. Under a normal
    prior on δ, a strong marker of a small class would be explained away as outliers. The null model
    has no δ.

    The integrals are not sampled. They come from Laplace's method, with quadrature over the
    location of any class that is small or split. Log Bayes factors are typically within 0.05 of the
    exact ones, and off by up to about 0.5 in classes of two or three. Batches, covariates and pairs
    join μ, and are integrated by Laplace's method alone.

    Parameters
    ----------
    effect_scale : float
        Prior scale of the difference between two classes, in units of σ.
    variance_prior : "learnt", "scale-free" or VariancePrior
        As for ``Gaussian``, but learnt from interquartile ranges.
    df : float
        Degrees of freedom, at least 1. Up to 1/(``df`` + 1) of a gene's values can be wild.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100, n_informative=1, effect=2, gross_errors=0.05)
    >>> bg.score_genes(data.X, data.y, model=Student(df=3)).index[0] in data.informative
    True
    """

    df: float = 4.0

    name: ClassVar[str] = "student"
    drops_outliers: ClassVar[bool] = False
    pools_spread: ClassVar[bool] = True
    fits_design: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.df <= 1e6:
            raise ValueError(
                f'df must be from 1 to 1e6; got {self.df!r}. For normal tails use "gaussian".'
            )

    def fit(self, training: Training) -> Fit:
        if training.has_effects:
            return fit_design(training, float(self.df), self.prior_count, self.variance_prior)
        middle, variance = self._blind(training)
        worth = 1 + max(round(QUARTILE_EFFICIENCY * len(training.y)), 1)
        prior = learn_variance_prior(self.variance_prior, variance, worth)
        prior_ss = prior.ss() * np.ones(training.n_genes)
        parts = [
            self._weigh(view, training.moments.count[:, at], variance[at], prior.df, prior_ss[at])
            for at, view in sorted_blocks(training)
        ]
        found = (np.concatenate(pieces, -1) for pieces in zip(*parts, strict=True))
        return StudentFit(float(self.df), prior, middle, variance, *found)

    def tuner(self, fit: Any, training: Training, k: int) -> Callable[[Training], Fit]:
        """Folds take over the genes' quartiles and the variance prior."""
        clipping = np.ones(len(training.y)), fit.middle, _CLIP * np.sqrt(fit.variance)
        return partial(self._shortlisted, fit, Shortlist(training, k, *clipping, fit.prior.ss()))

    def _shortlisted(self, fit: "StudentFit", shortlist: Shortlist, fold: Training) -> Fit:
        genes = shortlist.genes(fold)
        view, prior_ss = sorted_view(fold, genes), fit.prior.ss(genes) * np.ones(len(genes))
        count, variance = fold.moments.count[:, genes], fit.variance[genes]
        found = self._weigh(view, count, variance * fold.comparable(genes), fit.prior.df, prior_ss)
        location, scale, _, log_bf = (placed(part, genes, fold) for part in found)
        return replace(fit, location=location, scale=scale, log_bf=np.fmax(log_bf, -np.inf))

    def estimates(self, training: Training, fit: Fit) -> Estimates:
        """The fit's own locations are shrunken, so effects come from Huber's, without a prior."""
        huber, training = Huber(pooled=True), for_evidence(training, counts=False)
        return huber.estimates(training, huber.fit(training))

    def refit(self, fit: Fit, training: Training, rows: Indices) -> Fit:
        return Model.refit(self, fit, training, rows)

    def _weigh(
        self, view: View, count: Floats, variance: Floats, df: float, prior_ss: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the locations, scales, log null and log Bayes factors of some genes."""
        nu, kappa = float(self.df), self.prior_count
        (null, linked), location, scale = integrate_genes(
            *view, len(count), variance, prior_ss, float(df), nu, kappa
        )
        k, present = np.arange(1, len(count) + 1), np.count_nonzero(count, axis=0)
        effect_constant = gammaln((EFFECT_DF + k - 1) / 2) - gammaln(EFFECT_DF / 2)
        effect_constant -= 0.5 * ((k - 1) * np.log(EFFECT_DF * np.pi / kappa) + np.log(k))
        log_bf = linked - null + effect_constant[present - 1]
        log_null = null + np.log(2) + df / 2 * np.log(prior_ss / 2) - gammaln(df / 2)
        log_null -= count.sum(axis=0) * (betaln(nu / 2, 0.5) + 0.5 * np.log(nu))
        varies = variance > 0
        return location, scale, log_null * varies, np.where(varies & (present > 1), log_bf, 0.0)

    def _blind(self, training: Training) -> tuple[Floats, Floats]:
        """Estimate the centre and σ² from the quartiles, or σ² from the variance if they tie."""
        lower, upper = np.hstack([_quartiles(*view) for _, view in sorted_blocks(training)])
        count, _, total = training.moments.blind()
        n = np.maximum(np.arange(len(training.y) + 1), 2)
        expected = 2 * stdtrit(self.df, (n - n // 4 - 0.375) / (n + 0.25))  # Blom's positions
        robust = ((upper - lower) / expected[count.astype(np.intp)]) ** 2
        return (lower + upper) / 2, np.where(robust > 0, robust, total / np.maximum(count - 1, 1))


@dataclass(frozen=True, eq=False)
class StudentFit(Fit):
    """Posterior modes of shape (classes, genes). Scales allow for the locations' uncertainty.

    ``middle`` and ``variance`` are each gene's, blind to class.
    """

    df: float
    prior: VariancePrior
    middle: Floats
    variance: Floats
    location: Floats = field()
    scale: Floats = field()
    log_null: Floats = field()
    log_bf: Floats = field()

    def predictive(self, genes: Indices) -> LocationScale:
        df = np.full(len(genes), self.df)
        return LocationScale(genes, self.location[:, genes], self.scale[:, genes], df)


@compiled
def _quartiles(values: Floats, rows: Indices, observed: Indices, labels: Indices) -> Floats:
    found, x, y = np.zeros((2, len(values))), np.empty(len(labels)), np.empty(len(labels), np.intp)
    for g in range(len(values)):
        n = gather(values[g], rows[g], observed[g], labels, x, y)
        if n:
            found[0, g], found[1, g] = x[n // 4], x[n - 1 - n // 4]
    return found
