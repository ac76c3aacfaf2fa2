"""The whole average as one linear rule, in plain arrays."""

from dataclasses import dataclass, replace
from functools import partial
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


def standardised(
    values: Floats, mean: Floats, sd: Floats, reach: Floats, spread: Floats
) -> tuple[Floats, Indices, Indices, Floats]:
    """Return (samples, genes) standard scores, with 0 for what is missing or beyond ``reach``.

    A lone far value is an error, but a sample that is far in most genes is an extreme one. So its
    limits widen with its ``spread``, until that shows it to be in other units. The rows, genes and
    sizes of the cells that were not within their limits follow.
    """
    scores, limits = values - mean, WINSOR_SD * spread
    scores /= sd
    rows, genes = np.divmod(np.flatnonzero(~(np.abs(scores) <= limits[:, None])), len(mean))
    sizes = np.abs(far := scores[rows, genes]) / spread[rows]
    scores[rows, genes] = np.where(sizes <= reach[genes], np.sign(far) * limits[rows], 0.0)
    scores[spread > MOST_SPREAD] = 0.0
    return scores, rows, genes, sizes


def spread_of(scale: Scale, X: Floats) -> Floats:
    """Return how many times the usual distance most of a sample's values lie out."""
    distance = np.sort(np.abs(X[:, scale.genes] - scale.mean) / scale.sd, axis=1)
    seen = np.count_nonzero(distance == distance, axis=1)
    median = distance[np.arange(len(seen)), seen // 2 % distance.shape[1]]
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
        terms, rows, genes, sizes = standardised(values, self.mean, self.sd, self.reach, spread)
        terms *= self.coefficients
        known = 0.0 if self.adjustment is None else self.adjustment.offsets(new)[0] @ self.slopes
        score, off = terms.sum(axis=1), placed.off | (spread > MOST_SPREAD)
        shares = np.abs(self.coefficients[genes]) / (np.abs(self.coefficients).sum() or 1.0)
        unsure, by_row = ~(sizes <= ODD_SD), partial(np.bincount, rows, minlength=len(off))
        # Each gene is taken to have a part of its own, and one in common with all the others.
        own, variance = self.coefficients**2, (self.score_sd or 0.0) ** 2
        common = max(variance - own.sum(), 0.0) * by_row(unsure * shares) ** 2
        unknown = by_row(unsure * own[genes]) + common + by_row(unsure * terms[rows, genes]) ** 2
        doubt = np.sqrt(np.where(off, variance + score**2, unknown))
        lost = (1.0 * by_row(shares * m) for m in (np.isnan(sizes), sizes > ODD_SD, sizes > 0))
        predicted = self.link.centre + self.intercept + score + known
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
