"""Predictive densities that are a normal or a Student-t for each class and gene."""

import math
from dataclasses import dataclass

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes._helpers.logarithm import log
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
        values = np.ascontiguousarray(X_new[:, self.genes], dtype=np.float64)
        density = np.empty((len(values), *self.location.shape))
        df = np.full(self.location.shape, np.inf if self.df is None else self.df, dtype=np.float64)
        location, scale = np.ascontiguousarray(self.location), np.ascontiguousarray(self.scale)
        _log_density(values, location, scale, df, np.empty(len(self.genes)), density)
        return density


@compiled
def _log_density(
    values: Floats, location: Floats, scale: Floats, df: Floats, constant: Floats, out: Floats
) -> None:
    last, normaliser = np.inf, -0.5 * math.log(2 * math.pi)
    normal = df.size > 0 and df[0, 0] == last
    for c in range(len(location)):
        for g in range(len(constant)):
            if df[c, g] != last:  # most genes have the same, and log-gamma is slow
                last = df[c, g]
                normaliser = math.lgamma((last + 1) / 2) - math.lgamma(last / 2)
                normaliser -= 0.5 * log(last * math.pi)
            constant[g] = normaliser - log(scale[c, g])
        for i in range(len(values)):
            for g in range(len(constant)):
                squared = ((values[i, g] - location[c, g]) / scale[c, g]) ** 2
                fall = squared if normal else (df[c, g] + 1) * log(1 + squared / df[c, g])
                out[i, c, g] = constant[g] - fall / 2 if squared == squared else 0.0
