"""The generalised logarithm, for array intensities."""

import numpy as np
from scipy.special import ndtri

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import quantile
from bayesgenes.data.library_sizes import FEWEST_GENES
from bayesgenes.data.matrix import Matrix, dense
from bayesgenes.data.scale import LARGEST_LOG
from bayesgenes.data.transforms.base import Transform

# With fewer negative values than this, they are slips rather than a picture of the noise.
_NEGATIVE_SHARE = 0.01


class LogIntensity(Transform):
    """Bring arrays to a common brightness and take logarithms, negative values included.

    An intensity has additive background noise and multiplicative noise. The generalised
    logarithm, log₂((x + √(x² + c²)) / 2), suits both: it is log₂ x well above the noise level c,
    and a straight line near and below zero. Unlike a floor, it creates no ties.

    Before that, each sample is divided by its brightness: the median, over the brighter half of
    the genes, of its ratio to the gene's median in training. That assumes that most genes do not
    change, so turn it off for a small panel of markers.

    Parameters
    ----------
    noise : float, optional
        c. Negative values are pure noise, so by default it is the standard deviation that their
        median implies; without them it is the first percentile of the positive values.
    normalize : bool
        Whether to divide each sample by its brightness.
    zeros_missing : bool
        Whether 0 means "not quantified", as in label-free proteomics. It then becomes NaN.

    Attributes
    ----------
    noise_ : float
        The c in use.
    reference_ : array of shape (n_genes,)
        The training medians of the genes that measure brightness, and 0 for the others.

    Examples
    --------
    >>> LogIntensity(noise=20, normalize=False).fit_transform([[-20, 0, 1024]]).round(2)
    array([[ 2.05,  3.32, 10.  ]])
    """

    learnt = ("noise_", "reference_")

    def __init__(
        self, noise: float | None = None, *, normalize: bool = True, zeros_missing: bool = False
    ) -> None:
        self.noise = noise
        self.normalize = normalize
        self.zeros_missing = zeros_missing

    def _measured(self, X: Matrix) -> Floats:
        X = dense(X)
        return np.where(X == 0, np.nan, X) if self.zeros_missing else X

    def _learn(self, X: Matrix) -> None:
        if self.noise is not None and not 0 < self.noise < np.inf:
            raise ValueError(f"noise must be a positive number or None; got {self.noise!r}.")
        X = self._measured(X)
        self.noise_ = _noise_level(X) if self.noise is None else float(self.noise)
        self.reference_ = np.zeros(X.shape[1])
        if self.normalize:
            medians = np.nan_to_num(_row_medians(X.T))
            self.reference_ = np.where(medians >= np.median(medians), medians, 0).clip(0)

    def _levels(self) -> Floats:
        return self.reference_ * (self.reference_.max() > LARGEST_LOG)  # or they were not raw

    def _sizing(self) -> Floats:
        return self.reference_

    def _brightness(self, X: Matrix, genes: Indices) -> Floats:
        reference, brightness = self.reference_[genes], np.full(X.shape[0], np.nan)
        if (bright := reference > 0).any():
            ratios = X.compress(bright, axis=1) / reference[bright]
            brightness = _row_medians(ratios)
            if len(self.stable_):  # models saved in version 1 make do with any number
                fewest = min(FEWEST_GENES, bright.sum() / 2)
                brightness[np.count_nonzero(ratios == ratios, axis=1) < fewest] = np.nan
        return brightness

    def _apply(self, X: Matrix, genes: Indices) -> Floats:
        X = self._measured(X)
        brightness = self._sized(X, genes, self._brightness)
        brightness[brightness <= 0] = 1  # a blank array has none to correct
        if not len(self.stable_):  # nothing is normalised, or the model is of version 1
            brightness[np.isnan(brightness)] = 1
        logs = np.arcsinh(X / (brightness[:, None] * self.noise_))
        logs /= np.log(2)
        logs += np.log2(self.noise_ / 2)
        return logs


def _noise_level(X: Floats) -> float:
    negative = X[X < 0]
    if negative.size > _NEGATIVE_SHARE * np.count_nonzero(X == X):
        return float(-quantile(negative, 0.5) / ndtri(0.75))
    positive = X[X > 0]
    return quantile(positive, 0.01) if positive.size else 1.0


def _row_medians(X: Floats) -> Floats:
    """Like ``np.nanmedian``, several times as fast, and silent on a row that is all missing."""
    ordered = np.sort(X, axis=1)
    counts = np.count_nonzero(ordered == ordered, axis=1)
    rows = np.arange(len(X))
    return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
