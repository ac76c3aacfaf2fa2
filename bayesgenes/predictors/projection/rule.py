"""A reference model's log odds, as far as a few genes can tell them."""

from dataclasses import dataclass

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.predictors.average.members import winsorise

# Each of a few genes has a large slope, so values are pulled in further than in the average.
WINSOR_SD = 2.0
# The ridge, in samples. From 5 to 60 predict about equally well, but more would reward copies.
RIDGE = 10.0


@dataclass(frozen=True, eq=False)
class Projected:
    """The ridge regression of the reference's log odds f on whichever genes a sample has.

    Given those genes, f is about normal with mean m and variance v. Its logistic function then
    averages to that of m / √(1 + πv/8), so what the genes cannot tell makes the answer less sure.

    Attributes
    ----------
    genes : (k,) positions
    mean, sd, offset : (k,) a score z is a winsorised standard score, less ``offset``
    gram, cross : (k, k) Z′Z and (k, classes) Z′F, for the centred log likelihoods F
    total : the sum of squares of F
    centre, log_priors : (classes,) the mean log likelihood, and the training frequencies
    n : the number of training samples
    """

    genes: Indices
    mean: Floats
    sd: Floats
    offset: Floats
    gram: Floats
    cross: Floats
    total: float
    centre: Floats
    log_priors: Floats
    n: int

    def log_joint(self, X_new: Floats, used: Mask) -> Floats:
        """Return (samples, classes) log likelihoods from the (samples, k) genes that are used."""
        values = X_new[:, self.genes]
        scores = winsorise(values, self.mean, self.sd, WINSOR_SD) - self.offset
        patterns, which = np.unique(used & ~np.isnan(values), axis=0, return_inverse=True)
        out = np.zeros((len(values), len(self.centre)))
        for index, kept in enumerate(patterns):
            if kept.any():
                rows = which.ravel() == index
                out[rows] = self._log_likelihood(scores[rows][:, kept], kept)
        return out

    def _log_likelihood(self, scores: Floats, kept: Mask) -> Floats:
        k, cross = kept.sum(), self.cross[kept]
        weights = np.linalg.solve(self.gram[np.ix_(kept, kept)] + RIDGE * np.eye(k), cross)
        left = max(self.total - np.sum(weights * (cross + RIDGE * weights)), 0)
        # That of the log odds between two classes.
        variance = 2 * left / max(len(self.centre) - 1, 1) / max(self.n - k, self.n / 2, 1)
        log_odds = scores @ weights + self.centre + self.log_priors
        return log_odds / np.sqrt(1 + np.pi * variance / 8) - self.log_priors
