"""Models that plug a location and a scale into a normal density, and so have no evidence."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.moments import Moments
from bayesgenes._helpers.names import name_of
from bayesgenes.models.location_scale import LocationScale
from bayesgenes.models.protocol import Fit, Model
from bayesgenes.training.estimates import LEVEL, Estimates
from bayesgenes.training.view import Training

# A robust scale this far below the class's SD, or further, can only be the rounding error of ties.
_ROUNDING = 1e-14
# Simulated genes that calibrate a robust estimator's interval: its coverage is then within 0.3%.
_SIMULATED_GENES = 5000
# Larger classes are simulated at this size, by which the calibration has settled.
_LARGEST_SIMULATED = 100


@dataclass(frozen=True, eq=False)
class PlugInFit(Fit):
    """Locations and scales of shape (classes, genes), all finite and the scales positive."""

    location: Floats = field()
    scale: Floats = field()

    def predictive(self, genes: Indices) -> LocationScale:
        return LocationScale(genes, self.location[:, genes], self.scale[:, genes])


@dataclass(frozen=True)
class PlugIn(Model):
    """Base of the plug-in models. A subclass supplies ``estimate``; the rest is shared."""

    pooled: bool = field(default=False, kw_only=True)

    has_evidence: ClassVar[bool | None] = False

    def __post_init__(self) -> None:
        if self.pooled not in (True, False):
            raise ValueError(f"pooled must be True or False; got {self.pooled!r}.")

    @abstractmethod
    def estimate(self, X: Floats) -> tuple[Floats, Floats]:
        """Return each gene's location and scale from the (samples, genes) values of one class."""

    def fit(self, training: Training) -> PlugInFit:
        location, scale = np.full((2, training.n_classes, training.n_genes), np.nan)
        for genes, X in training.blocks() if self.genewise else [(slice(None), training.X)]:
            for c in np.flatnonzero(training.class_counts):
                location[c, genes], scale[c, genes] = self.estimate(X[training.y == c])
        return _complete(location, scale, training.moments, self.pooled)

    def estimates(self, training: Training, fit: Fit) -> Estimates:
        """Return its own estimates, with t intervals widened until they cover on normal data."""
        y = np.sort(training.class_counts.clip(max=_LARGEST_SIMULATED))
        y = np.repeat(np.arange(len(y)), y)
        noise = Training(np.random.default_rng(0).standard_normal((len(y), _SIMULATED_GENES)), y)
        null, found = (
            Estimates.of(own.location, own.scale**2, view.moments, self.pooled)
            for own, view in ((self.fit(noise), noise), (fit, training))
        )
        ratios = np.abs(np.divide(*null.interval(null.extremes(), all_pairs=True)))
        ratios = ratios[np.isfinite(ratios)]
        widening = np.quantile(ratios, LEVEL) if len(ratios) else np.nan
        return replace(found, covariance=found.covariance * widening**2)


@dataclass(frozen=True)
class MeanSD(PlugIn):
    """A normal density with each class's own mean and standard deviation (on n − 1 degrees).

    This is the model of Bréhélin and Major, "Supervised classification and outliers detection in
    gene expression data". It ignores the uncertainty of its estimates, so distrust its
    probabilities in small classes, and it has no Bayes factors: genes are ranked by the g-score.

    Parameters
    ----------
    pooled : bool
        Whether the classes share one scale: the root of their mean square, weighted by n − 1.

    Examples
    --------
    >>> MeanSD().estimate(np.array([[1.0], [2.0], [3.0], [np.nan]]))
    (array([2.]), array([1.]))
    """

    name: ClassVar[str] = "mean-sd"
    drops_outliers: ClassVar[bool] = True

    def estimate(self, X: Floats) -> tuple[Floats, Floats]:
        moments = Moments.of(np.ascontiguousarray(X), np.zeros(len(X), np.intp), 1)
        return moments.mean[0], np.sqrt(moments.variance()[0])

    def fit(self, training: Training) -> PlugInFit:
        moments = training.moments  # a fold has them already, without a pass over its rows
        return _complete(moments.mean, np.sqrt(moments.variance()), moments, self.pooled)

    def estimates(self, training: Training, fit: Fit) -> Estimates:
        moments = training.moments
        return Estimates.of(moments.mean, moments.variance(), moments, self.pooled)


@dataclass(frozen=True)
class UsersPlugIn(PlugIn):
    """What ``plug_in`` returns."""

    function: Callable[[Floats], Any]

    genewise: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return name_of(self.function)

    def estimate(self, X: Floats) -> tuple[Floats, Floats]:
        observed = ~np.isnan(X).all(axis=0)  # NumPy's nan-functions warn about an empty column
        estimates = np.full((2, X.shape[1]), np.nan)
        if observed.any():
            estimates[:, observed] = self._checked(X if observed.all() else X[:, observed])
        return estimates[0], estimates[1]

    def _checked(self, X: Floats) -> Floats:
        returned = self.function(X)
        parts = returned if isinstance(returned, tuple | list) or np.ndim(returned) == 2 else ()
        shapes = [np.shape(part) for part in parts]
        if shapes != [X.shape[1:]] * 2:
            raise ValueError(
                f"{self.name}(X) must return (location, scale), each of shape {X.shape[1:]}; got "
                f"{shapes or np.shape(returned)}. Samples are rows: reduce with axis=0."
            )
        estimates = np.asarray(returned, dtype=float)
        if (estimates[1] < 0).any():
            raise ValueError(f"{self.name}(X) returned a negative scale; it must be 0 or more.")
        if (np.isnan(estimates[0]) & np.isnan(X).any(axis=0)).any():
            raise ValueError(
                f"{self.name}(X) returned NaN for a gene with missing or dropped values. Leave "
                "them out, as np.nanmedian and np.nanstd do."
            )
        return estimates


def plug_in(function: Callable[[Floats], Any], *, pooled: bool = False) -> PlugIn:
    """Turn an estimator of location and scale into a ``model``.

    Genes are then ranked by the g-score of those estimates, and a new value gets the normal density
    with that mean and SD. There is no marginal likelihood, so no Bayes factors or q-values.

    Parameters
    ----------
    function : callable
        ``function(X) -> (location, scale)``, one of each per column. ``X`` holds the training
        samples of one class, with NaN for missing and dropped values, and without the genes that
        have no value in that class. The scale should estimate the SD of normal data. A scale of 0
        or NaN is replaced by the class's SD, so that ties do not make a gene look perfect.
        ``score_genes`` also calls it on simulated normal values, to calibrate its intervals.
    pooled : bool
        Whether the classes share one scale: the root of their mean square, weighted by n − 1.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> def midhinge(X):
    ...     low, high = np.nanquantile(X, [0.25, 0.75], axis=0)
    ...     return (low + high) / 2, (high - low) / 1.349
    >>> data = bg.simulate(n_genes=100, n_informative=1, effect=2)
    >>> bg.score_genes(data.X, data.y, model=plug_in(midhinge)).index[0] in data.informative
    True
    """
    if not callable(function):
        raise TypeError(f"function must be callable, as function(X); got {function!r}.")
    return UsersPlugIn(function, pooled=pooled)


def _complete(location: Floats, scale: Floats, moments: Moments, pooled: bool) -> PlugInFit:
    """Fill in what ties and tiny classes leave undefined."""
    count, sd = moments.count, np.sqrt(moments.variance())
    location = np.where(np.isfinite(location) & (sd > 0), location, moments.mean)
    scale = np.where(np.isfinite(scale) & (scale > _ROUNDING * sd), scale, sd)
    # The floor follows the overall SD, which one wild value sets. It is only for constant classes.
    scale = np.where(sd > 0, scale, moments.floored(sd))
    if pooled or count.min() < 2:
        degrees = np.maximum(count - 1, 0)
        total, (n, _, ss) = degrees.sum(axis=0), moments.blind()
        shared = np.where(total > 0, (degrees * scale**2).sum(axis=0), ss)
        shared /= np.where(total > 0, total, np.maximum(n - 1, 1))
        scale = np.where(pooled | (count < 2), np.sqrt(np.where(ss > 0, shared, 1.0)), scale)
        # A class without values is taken to be like a sample of unknown class.
        share = count / np.maximum(n, 1)
        centre = (share * location).sum(axis=0)
        between = 0.0 if pooled else (share * (location - centre) ** 2).sum(axis=0)
        location = np.where(count > 0, location, centre)
        scale = np.where(count > 0, scale, np.sqrt(scale**2 + between))
    return PlugInFit(location, scale)
