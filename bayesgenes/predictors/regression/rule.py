"""The whole average as one linear rule, in plain arrays."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.predictors.regression.links import Link
from bayesgenes.predictors.scale import FEWEST_WITNESSES, Scale
from bayesgenes.training.adjustment import Adjustment, read
from bayesgenes.training.view import New

# A value counts for no more than this many SD of the values that the outlier rule kept.
WINSOR_SD = 3.0
# A value this far out may be an error, and one this far is read as missing.
ODD_SD, ERROR_SD = 5.0, 10.0
# An extreme outcome can move most genes by several SD. Only other units move them by this many.
MOST_SPREAD = 10.0


def standardised(values: Floats, mean: Floats, sd: Floats, reach: Floats, spread: Floats) -> Floats:
    """Return (samples, genes) standard scores, with 0 for what is missing or beyond ``reach``.

    A lone far value is an error, but a sample that is far in most genes is an extreme one. So its
    limits widen with its ``spread``, until that shows it to be in other units.
    """
    scores = values - mean
    scores /= sd
    sizes = np.abs(scores)
    sizes /= spread
    scores[~(sizes <= reach)] = 0.0
    limits = WINSOR_SD * spread * (spread <= MOST_SPREAD)
    return np.clip(scores, -limits, limits, out=scores)


def spread_of(scale: Scale, X: Floats) -> Floats:
    """Return (samples, 1): how many times the usual distance most of a sample's values lie out."""
    distance = np.sort(np.abs(X[:, scale.genes] - scale.mean) / scale.sd, axis=1)
    seen = np.count_nonzero(distance == distance, axis=1)[:, None]
    median = np.take_along_axis(distance, seen // 2 % distance.shape[1], axis=1)
    return np.where(seen >= FEWEST_WITNESSES, np.maximum(median / ndtri(0.75), 1.0), 1.0)


class Forecast(NamedTuple):
    """What is predicted for each sample, and how far to trust that.

    Attributes
    ----------
    doubt : the SD that is added to its error by genes that are missing, outlying or off the scale
    missing, outlying, clipped : the shares of the weight that have no value, one beyond 5 SD, and
        one beyond 3
    """

    predicted: Floats
    doubt: Floats
    off_scale: Mask
    shift: Floats
    missing: Floats
    outlying: Floats
    clipped: Floats


@dataclass(frozen=True, eq=False)
class LinearRule:
    """A prediction is ``intercept`` + Σ ``coefficients`` × standard scores + the covariates' part.

    Attributes
    ----------
    genes, mean, sd, coefficients : (genes,) heaviest first. New data must have ``n_chosen``.
    reach : (genes,) the standard score beyond which a value is set aside
    slopes : (columns,) on a sample's row of the sheet less the average; 0 for batches
    scale : what ordinary samples are like
    member_kinds, member_sizes, member_weights : (members,) for display
    score_sd : that of the genes' sum in training
    """

    genes: Indices
    mean: Floats
    sd: Floats
    reach: Floats
    coefficients: Floats
    n_chosen: int
    intercept: float
    slopes: Floats
    link: Link
    adjustment: Adjustment | None
    scale: Scale
    member_kinds: np.ndarray
    member_sizes: Indices
    member_weights: Floats
    score_sd: float | None = None

    def predict(self, new: New) -> tuple[Forecast, Floats]:
        """Return also the (samples, genes) terms. Those of a sample in other units are 0."""
        placed = self.scale.place(self._moved(new), self.adjustment)
        X = read(self.adjustment, placed.unshifted(new))[0]
        values, spread = np.asarray(X[:, self.genes], float), spread_of(self.scale, X)
        terms = standardised(values, self.mean, self.sd, self.reach, spread) * self.coefficients
        known = 0.0 if self.adjustment is None else self.adjustment.offsets(new)[0] @ self.slopes
        sizes, squares = np.abs(values - self.mean) / self.sd / spread, self.coefficients**2
        shares = np.abs(self.coefficients) / (np.abs(self.coefficients).sum() or 1.0)
        unsure = ~(sizes <= ODD_SD) | (off := placed.off | (spread[:, 0] > MOST_SPREAD))[:, None]
        # Each gene is taken to have a part of its own, and one in common with all the others.
        common = max((self.score_sd or 0.0) ** 2 - squares.sum(), 0.0)
        unknown = unsure @ squares + (unsure @ shares) ** 2 * common
        doubt = np.sqrt(unknown + np.vecdot(unsure, terms) ** 2)
        lost = (each @ shares for each in (np.isnan(sizes), sizes > ODD_SD, sizes > WINSOR_SD))
        predicted = self.link.centre + self.intercept + terms.sum(axis=1) + known
        return Forecast(predicted, doubt, off, placed.shift, *lost), terms

    def adapted(self, new: New) -> "LinearRule":
        """Return the rule that standardises each gene within a cohort."""
        X = np.asarray(self._moved(new).X, float)
        X = np.ma.masked_invalid(X[:, np.append(self.genes, self.scale.genes)])
        middle = np.ma.median(X, axis=0)
        far = abs(X - middle) > 10 * np.ma.median(abs(X - middle), axis=0)  # gross errors
        kept = np.ma.masked_where(far & (far.sum(axis=0) <= len(X) // 10), X)
        count, mean, variance = kept.count(axis=0), kept.mean(axis=0), kept.var(axis=0)
        mean, variance, k = mean.filled(0), variance.filled(0), len(self.genes)
        witnesses = count[k:] + 0.0, mean[k:], (count * variance)[k:], X.filled(np.nan)[:, k:]
        return replace(
            self,
            mean=mean[:k],
            sd=np.sqrt(np.where(variance > 0, variance, 1.0)[:k]),
            coefficients=self.coefficients * (variance[:k] > 0),
            scale=Scale.of(self.scale.genes, *witnesses, np.arange(len(X))),
        )

    def _moved(self, new: New) -> New:
        return self.adjustment.moved(new, -1) if self.adjustment else new
