"""A normal model's Bayes factors under other effect scales, and their p-values."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaincinv

from bayesgenes._helpers.arrays import Floats


@dataclass(frozen=True)
class NormalEvidence:
    """How a typical gene's Gaussian log Bayes factor depends on the width of the effect prior.

    It is −``df``/2 · log(1 − u·g/(1 + g)) − ``contrasts``/2 · log(1 + g), where u is the share of
    the variance that the classes explain, and g is the prior variance of a contrast over its
    sampling variance. This is exact for two classes, and for more if they are of one size.
    """

    df: float
    contrasts: int
    g: float
    effect_scale: float = 1.0

    @classmethod
    def of(cls, information: Floats, prior_count: float, df: float) -> "NormalEvidence | None":
        """Describe a gene whose class means have this precision, if it has any."""
        values = np.linalg.eigvalsh(information) / prior_count
        values = values[values > 1e-9]
        if not len(values):
            return None
        return cls(df, len(values), np.expm1(np.log1p(values).mean()), (2 / prior_count) ** 0.5)

    def widened(self, log_bf: Floats, width: Floats | float) -> Floats:
        """Return the log Bayes factors for an effect scale ``width`` times as large."""
        wider = self.g * width**2
        gain = -self.df * np.log1p(-self._explained(log_bf) * (wider / (1 + wider)))
        return (gain - self.contrasts * np.log1p(wider)) / 2

    def odds(self, log_bf: Floats) -> Floats:
        """Return u/(1 − u): the moderated F statistic, but for its degrees of freedom."""
        explained = np.clip(self._explained(log_bf), 0.0, 1 - 1e-12)
        return explained / (1 - explained)

    def log_bf(self, odds: Floats) -> Floats:
        """Undo ``odds``."""
        gain = self.df * (np.log1p(odds) - np.log1p(odds / (1 + self.g)))
        return (gain - self.contrasts * np.log1p(self.g)) / 2

    def p_value(self, log_bf: Floats) -> Floats:
        """Return the chance of as much evidence from a null gene: that of the moderated F-test."""
        explained = np.maximum(self._explained(log_bf), 0.0)
        return betainc(*self._shapes[::-1], 1 - explained)

    def critical(self, p_value: float) -> Floats:
        """Undo ``p_value``."""
        return self.log_bf(1 / betaincinv(*self._shapes[::-1], p_value) - 1)

    @property
    def _shapes(self) -> tuple[float, float]:
        """Those of the beta distribution of u in a null gene."""
        return self.contrasts / 2, max(self.df - self.contrasts, 0.1) / 2

    def _explained(self, log_bf: Floats) -> Floats:
        fall = np.expm1(-(2 * log_bf + self.contrasts * np.log1p(self.g)) / self.df)
        return np.minimum(fall * -(1 + 1 / self.g), 1.0)
