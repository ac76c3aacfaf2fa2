"""The predictive distribution of a set of correlated genes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class MultivariateT:
    """In class c, a Student-t with scale matrix ``inflation[c]/df`` · U(I + A'A)U.

    U is diag(``unit``) and A is ``residuals``, which has a row for each training sample and class.
    The matrix is never formed, so there may be far more genes than samples.

    Attributes
    ----------
    genes : (k,) positions
    location : (classes, k)
    unit : (k,)
    residuals : (rows, k)
    inflation : (classes,)
    """

    genes: Indices
    location: Floats
    unit: Floats
    residuals: Floats
    inflation: Floats
    df: float

    def log_joint(self, X_new: Floats, used: Mask) -> Floats:
        """Return the (samples, classes) log density of the genes used, with the others left out.

        ``X_new`` has all the columns of the training matrix, and ``used`` is (samples, k).
        """
        values = X_new[:, self.genes]
        used = used & ~np.isnan(values)
        alike: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(used.any(axis=1)):
            alike.setdefault(used[row].tobytes(), []).append(int(row))
        density = np.zeros((len(values), len(self.location)))
        for rows in alike.values():
            density[rows] = self._log_density(values[rows], used[rows[0]])
        return density

    def _log_density(self, values: Floats, kept: Mask) -> Floats:
        k, unit = int(kept.sum()), self.unit[kept]
        offsets = (values[:, None, kept] - self.location[:, kept]) / unit
        _, singular, axes = np.linalg.svd(self.residuals[:, kept], full_matrices=False)
        along = offsets @ axes.T
        across = offsets - along @ axes
        distance = (along**2 / (1 + singular**2)).sum(axis=2) + (across**2).sum(axis=2)
        log_volume = 0.5 * np.log1p(singular**2).sum() + np.log(unit).sum()
        normaliser = gammaln((self.df + k) / 2) - gammaln(self.df / 2) - log_volume
        spread = k / 2 * np.log(np.pi * self.inflation)
        return normaliser - spread - (self.df + k) / 2 * np.log1p(distance / self.inflation)
