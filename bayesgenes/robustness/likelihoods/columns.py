"""Independent one-gene problems side by side: genes, refits of a gene, or copies of one."""

from dataclasses import dataclass, replace

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Moments
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.variance_prior import VariancePrior
from bayesgenes.training.regression import Regression


@dataclass(frozen=True, eq=False)
class Columns:
    """Standardised values and their priors. Columns share no parameter.

    Attributes
    ----------
    x : (samples, columns) NaN where a value is not fitted
    y : (samples,) class codes
    effect_scale, df, variance : the prior, as in ``Gaussian``; ``variance`` is (columns,)
    tail_power : the power to which the priors of a likelihood's own parameters are raised
    """

    x: Floats
    y: Indices
    n_classes: int
    effect_scale: float
    df: float
    variance: Floats
    tail_power: float = 1.0

    @property
    def width(self) -> int:
        return self.x.shape[1]

    @property
    def fitted(self) -> Mask:
        return ~np.isnan(self.x)

    def take(self, columns: Indices | slice | list[int]) -> "Columns":
        return replace(self, x=self.x[:, columns], variance=self.variance[columns])

    def without(self, cells: Mask) -> "Columns":
        return replace(self, x=np.where(cells, np.nan, self.x))

    def moments(self) -> Moments:
        return Moments.of(np.ascontiguousarray(self.x), self.y, self.n_classes)

    def normal_log_evidence(self) -> Floats:
        """Return each column's log marginal likelihood under normal errors, in closed form."""
        model = Gaussian(self.effect_scale, VariancePrior(self.df, self.variance))
        fit = model.of(Regression.of(self.moments(), model.prior_count))
        return fit.log_null + fit.log_bf
