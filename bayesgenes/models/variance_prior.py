"""The prior on a gene's variance, learnt across genes and blind to class."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import digamma, fdtri, polygamma

from bayesgenes._helpers.arrays import Floats, Indices, compiled_sums
from bayesgenes.training.regression import Regression

NAMES = ("learnt", "scale-free")

# Fewer genes than this say little about each other, so each gets the scale-free prior.
FEWEST_GENES = 20
# Above this the data can hardly tell one df from another, and little would be gained.
MOST_DF = 10.0
# Log variances are winsorised at 2 SD, which leaves this share of a normal's variance.
_CLIP, _CLIPPED_VARIANCE = 2.0, 0.9205369256363231
# Each round takes a wild gene's pull down by a factor of about √genes / 2.
_ROUNDS = 5

# A gene that varies less, or more, than all but this share would is of another kind.
_FAR = 1e-5
# Under a scaled inverse-χ² prior, log σ² has variance trigamma(df/2). Tabulated, to invert it.
_DF = np.geomspace(MOST_DF, 0.1, 200)
_LOG_VARIANCE = polygamma(1, _DF / 2)


@dataclass(frozen=True, eq=False)
class VariancePrior:
    """σ² ~ scaled inverse-χ²(df, variance): as if df earlier points had shown that variance.

    ``variance`` is one number, or an array with one for each column of X.
    """

    df: float
    variance: float | Floats

    def __post_init__(self) -> None:
        variance = self.variance
        if not isinstance(variance, int | float | np.number | np.ndarray):
            raise ValueError(
                f"variance must be a number or a NumPy array; got a {type(variance).__name__}. "
                "Put a Series in the order of X's columns, and pass its .to_numpy()."
            )
        least = (
            variance
            if isinstance(variance, float)
            else np.minimum.reduce(variance, None, initial=1)
        )
        if not (self.df > 0 and least > 0):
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


def learn_variance_prior(
    prior: str | VariancePrior,
    variance: Floats,
    n: int,
    own_df: Indices | None = None,
) -> VariancePrior:
    """Return the prior that was asked for, given each gene's class-blind variance from n samples.

    The learnt prior matches the winsorised mean and variance of the log variances, after allowing
    for their sampling spread, so a few wild genes cannot move it. For a gene far quieter than the
    rest, it falls smoothly to that gene's own variance. The scale-free prior gives each gene one
    imagined point at its own variance. Neither reads the labels, so a Bayes factor still averages
    1 under the null.
    A variance from few values is often tiny by chance, so is judged by ``own_df``, from 1 to n − 1.
    """
    if isinstance(prior, VariancePrior):
        if np.shape(prior.variance) not in ((), variance.shape):
            raise ValueError(
                f"The VariancePrior has variances of shape {np.shape(prior.variance)}, but there "
                f"are {len(variance):,} genes. Give one number, or one for each gene."
            )
        return prior
    varying = variance if variance.min(initial=1) > 0 else variance[variance > 0]
    if prior != "learnt" or len(varying) < FEWEST_GENES:
        return VariancePrior(1.0, np.where(variance > 0, variance, 1.0))
    centre, spread = _huber_moments(np.log(varying), _ROUNDS)
    sampling_centre, sampling_spread = _log_chi2_moments(n - 1)
    df = float(np.interp(spread - sampling_spread, _LOG_VARIANCE, _DF))
    prior_centre = float(digamma(df / 2)) - math.log(df / 2)
    typical = math.exp(centre - sampling_centre + prior_centre)
    least, judged = fdtri(n - 1, df, _FAR), variance
    if own_df is not None:
        judged = variance * (least / fdtri(np.arange(1, n), df, _FAR))[own_df - 1]
    quiet = (judged < typical * least).nonzero()[0]
    if not len(quiet := quiet[judged[quiet] > 0]):
        return VariancePrior(df, typical)
    by_gene, own = np.full(len(variance), typical), judged[quiet]
    by_gene[quiet] = np.maximum(typical * (own / (typical * least)) ** 3, own)
    return VariancePrior(df, by_gene)


def loudest(df: Any, usual: Any, n: Any) -> Any:
    """Return the variance above which a gene is of another kind than a learnt prior's."""
    return usual * fdtri(np.maximum(n - 2, 1), df, 1 - _FAR)


def raised_for_loud(df: Any, usual: Any, regression: Regression, n: Any) -> Any:
    """Return a learnt prior's variance, raised for genes far louder than the rest within classes.

    Blind to class, a strong marker would look as loud. The arguments broadcast with the genes.
    """
    most = loudest(df, usual, n)
    if not len((loud := (regression.variance > most).nonzero())[0]):
        return usual
    raised = np.full(regression.variance.shape, usual)
    variance, most = regression.variance[loud], np.full(raised.shape, most)[loud]
    total, residual, occam = (part[0][loud] for part in regression[2:5])
    # Dividing by 1 − occam undoes the pull of the effects' prior.
    explained = (1 - residual / total) / np.where(occam < 1, 1 - occam, np.inf)
    ratio = np.clip(variance * (1 - explained) / most * (occam < 1), 1, 1e50)
    raised[loud] = np.minimum(raised[loud] * ratio**3, variance)
    return raised


@lru_cache(maxsize=64)
def _log_chi2_moments(df: float) -> tuple[float, float]:
    """Return the mean and variance of log(χ²/df)."""
    return float(digamma(df / 2)) - math.log(df / 2), float(polygamma(1, df / 2))


@compiled_sums
def _huber_moments(values: Floats, rounds: int) -> tuple[float, float]:
    """Return the mean and variance of values that are winsorised about those very figures.

    A constant number of ``rounds`` would be unrolled, which is slow to compile.
    """
    centre, spread = 0.0, np.inf
    for _ in range(rounds + 1):
        reach, total, squares = _CLIP * math.sqrt(spread), 0.0, 0.0
        for g in range(len(values)):
            distance = values[g] - centre
            distance = distance if distance < reach else reach
            distance = distance if distance > -reach else -reach
            total, squares = total + distance, squares + distance * distance
        shift = total / len(values)
        centre, spread = centre + shift, max(squares / len(values) - shift**2, 0.0)
        spread /= _CLIPPED_VARIANCE
    return centre, spread
