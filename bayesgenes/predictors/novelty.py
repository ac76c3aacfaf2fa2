"""Does a new sample resemble any class?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.training.view import Training

# No gene counts for more than 5 SD, so that one typo does not make a sample foreign.
MOST_SQUARED = 25.0


@dataclass(frozen=True, eq=False)
class Novelty:
    """Compares a sample's distance from its nearest class with those of the training samples.

    The distance is the cube root (which makes it roughly normal) of the mean squared z-score over
    ``genes``. Its spread is measured, not assumed, because genes are correlated. Each training
    sample is measured from the mean and variance of the others.
    """

    genes: Indices
    location: Floats  # (classes, genes)
    variance: Floats  # (classes, genes), of a new value
    centre: float
    spread: float
    df: float

    @classmethod
    def learn(cls, training: Training, genes: Indices) -> "Novelty":
        moments = training.moments.take(genes)
        count, degrees = moments.count, np.maximum(moments.count - 1, 0).sum(axis=0)
        within = moments.ss.sum(axis=0)
        least = moments.floored(np.zeros(len(genes))) ** 2

        own = count[training.y]
        raw = training.with_outliers(None).columns(genes)
        counted = ~np.isnan(training.columns(genes))
        squares = (raw - moments.mean[training.y]) ** 2
        squares *= np.where(counted, own / np.maximum(own - 1, 1), own / (own + 1))
        others = (within - np.where(counted, squares, 0)) / np.maximum(degrees - counted, 1)
        distance, _ = _distance(squares / np.maximum(others, least))
        distance = distance[~np.isnan(distance)]

        variance = np.maximum(within / np.maximum(degrees, 1), least) * (1 + 1 / np.fmax(count, 1))
        location = np.where(count > 0, moments.mean, np.nan)
        centre, spread = (distance.mean(), distance.std(ddof=1)) if len(distance) > 1 else (1, 1)
        n = max(len(distance), 2)
        return cls(genes, location, variance, centre, spread * np.sqrt(1 + 1 / n), n - 1)

    def p_typical(self, X_new: Floats) -> Floats:
        """Return the chance that a sample of the nearest class lies at least this far from it."""
        distance, n_genes = _distance(
            (X_new[:, self.genes][:, None] - self.location) ** 2 / self.variance
        )
        # Few genes give a noisy distance: that of a χ² variable is the least to expect.
        spread = np.maximum(self.spread, np.sqrt(2 / 9 / np.maximum(n_genes, 1)))
        return stdtr(self.df, np.fmax.reduce((self.centre - distance) / spread, axis=1))


def _distance(squares: Floats) -> tuple[Floats, Floats]:
    observed = np.count_nonzero(~np.isnan(squares), axis=-1)
    total = np.nansum(np.minimum(squares, MOST_SQUARED), axis=-1)
    return np.cbrt(total / np.where(observed > 0, observed, np.nan)), observed
