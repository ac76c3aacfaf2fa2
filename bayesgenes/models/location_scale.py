"""Predictive densities that are a normal or a Student-t for each class and gene."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.models.protocol import Predictive


@dataclass(frozen=True, eq=False)
class LocationScale(Predictive):
    """Student-t densities, or normal ones if ``df`` is None.

    ``location`` and ``scale`` have shape (classes, len(genes)), and ``df`` broadcasts to that.
    """

    genes: Indices
    location: Floats
    scale: Floats
    df: Floats | None = None

    def __post_init__(self) -> None:
        if not self.location.shape == self.scale.shape == (len(self.location), len(self.genes)):
            raise ValueError("location and scale must both have the shape (classes, genes).")

    def log_density(self, X_new: Floats) -> Floats:
        values = np.asarray(X_new[:, self.genes], np.float64)[:, None]
        density = log_student(values, self.location, self.scale, self.df)
        np.copyto(density, 0.0, where=np.isnan(values))
        return density


def log_student(x: Floats, location: Floats, scale: Floats, df: Floats | None) -> Floats:
    """Return the log density of Student's t, or of the normal without ``df``. All broadcast."""
    squared = x - location
    squared /= scale
    squared *= squared
    if df is None or np.isinf(df).all():
        return -squared / 2 - np.log(scale * np.sqrt(2 * np.pi))
    squared /= df
    density = np.log1p(squared, out=squared)
    density *= -(df + 1) / 2
    density += gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(scale * np.sqrt(df * np.pi))
    return density
