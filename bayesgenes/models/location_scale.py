"""Predictive densities that are a normal or a Student-t for each class and gene."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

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

    def log_density(self, X_new: Floats) -> Floats:
        distance = (X_new[:, self.genes][:, None] - self.location) / self.scale
        density = log_standard(distance, self.df) - np.log(self.scale)
        density[np.isnan(distance)] = 0.0
        return density


def log_standard(distance: Floats, df: Floats | None) -> Floats:
    """Return the log density of a standard Student-t, or of a standard normal."""
    if df is None:
        return -0.5 * (distance * distance + np.log(2 * np.pi))
    constant = betaln(df / 2, 0.5) + 0.5 * np.log(df)
    return -0.5 * (df + 1) * np.log1p(distance * distance / df) - constant
