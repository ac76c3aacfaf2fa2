"""The prior on a gene's variance, learnt across genes and blind to class."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, polygamma

from bayesgenes._helpers.arrays import Floats, Indices

NAMES = ("learnt", "scale-free")

# Quartiles of fewer genes than this say little, so each gene gets the scale-free prior.
FEWEST_GENES = 20
# Above this the quartiles cannot tell one df from another, and little would be gained.
MOST_DF = 10.0
_NORMAL_IQR = 1.3489795003921634

# Under a scaled inverse-χ² prior, log σ² has variance trigamma(df/2). Tabulated, to invert it.
_DF = np.geomspace(MOST_DF, 0.1, 200)
_LOG_VARIANCE = polygamma(1, _DF / 2)


@dataclass(frozen=True, eq=False)
class VariancePrior:
    """σ² ~ scaled inverse-χ²(df, variance): as if df earlier points had shown that variance.

    ``variance`` is one number, or one for each gene.
    """

    df: float
    variance: float | Floats

    def __post_init__(self) -> None:
        if not (self.df > 0 and np.min(self.variance, initial=1) > 0):
            raise ValueError(f"df and variance must be positive; got {self!r}.")

    def ss(self, genes: Indices | slice = slice(None)) -> float | Floats:
        """Return the sum of squares of those imagined points."""
        per_gene = isinstance(self.variance, np.ndarray)
        return self.df * (self.variance[genes] if per_gene else self.variance)  # type: ignore[index]


def check_variance_prior(prior: str | VariancePrior) -> None:
    if not isinstance(prior, VariancePrior) and prior not in NAMES:
        raise ValueError(
            f'variance_prior must be "learnt", "scale-free" or a VariancePrior; got {prior!r}.'
        )


def learn_variance_prior(prior: str | VariancePrior, variance: Floats, n: int) -> VariancePrior:
    """Return the prior that was asked for, given each gene's class-blind variance from n samples.

    The learnt prior matches the quartiles of the log variances, after allowing for their sampling
    spread, so a few wild genes cannot move it. The scale-free prior gives each gene one imagined
    point at its own variance. Neither reads the labels, so a Bayes factor still averages 1 under
    the null. ``variance`` is reordered.
    """
    if isinstance(prior, VariancePrior):
        return prior
    varying = int(np.count_nonzero(variance > 0))
    if prior == "scale-free" or varying < FEWEST_GENES:
        return VariancePrior(1.0, np.where(variance > 0, variance, 1.0))
    lower, upper = len(variance) - varying + varying // 4, len(variance) - 1 - varying // 4
    variance.partition(upper)
    variance[:upper].partition(lower)
    low, high = math.log(variance[lower]), math.log(variance[upper])
    sampling_centre, sampling_spread = _log_chi2_quartiles(n - 1)
    spread = ((high - low) / _NORMAL_IQR) ** 2 - sampling_spread**2
    df = float(np.interp(spread, _LOG_VARIANCE, _DF))
    return VariancePrior(
        df, math.exp((low + high) / 2 - sampling_centre + _log_chi2_quartiles(df)[0])
    )


def _log_chi2_quartiles(df: float) -> tuple[float, float]:
    """Return the midpoint of the quartiles of log(χ²/df), and their distance as a normal SD."""
    low, high = math.log(chdtri(df, 0.75) / df), math.log(chdtri(df, 0.25) / df)
    return (low + high) / 2, (high - low) / _NORMAL_IQR
