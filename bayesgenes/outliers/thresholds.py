"""Critical values of Thompson's statistic T = |x − mean| / SD, with the SD on n − 1 degrees."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from bayesgenes._helpers.arrays import Floats


def thompson_threshold(n: Any, alpha: Any) -> Any:
    """Return the value that the most extreme of n normal points exceeds with probability α.

    τ = (n − 1)/√n · t/√(n − 2 + t²), where t is the upper α/2n point of Student's t on n − 2
    degrees of freedom (Grubbs's test). This is a Bonferroni bound, so the false-alarm rate never
    exceeds α, and is practically α unless α is large. The "modified Thompson tau" of textbooks
    omits the division by n, and so flags clean samples far more often than α.

    Parameters
    ----------
    n : int or array of int
        Number of observed values, at least 3.
    alpha : float or array
        False-alarm rate per sample of n, between 0 and 1.

    Examples
    --------
    >>> round(thompson_threshold(20, 0.05), 4)
    2.7082
    """
    size = np.asarray(n, dtype=float)
    if not np.all((size >= 3) & (size == np.round(size)) & np.isfinite(size)):
        raise ValueError(f"n must be a whole number of at least 3; got {n!r}.")
    check_rate(alpha, "alpha")
    t = stdtrit(size - 2, np.asarray(alpha) / (2 * size))  # the lower tail keeps a tiny α exact
    threshold = (size - 1) / np.sqrt(size) / np.sqrt(1 + (size - 2) / t / t)
    return float(threshold) if threshold.ndim == 0 else threshold


def new_value_threshold(n: Floats, alpha: float) -> Floats:
    """Return the T that a fresh draw exceeds with probability α, given mean and SD from n points.

    The draw is not an extreme of n, so this is the half-width of a prediction interval.
    """
    return -stdtrit(n - 1, alpha / 2) * np.sqrt(1 + 1 / n)


def check_rate(alpha: Any, argument: str) -> None:
    rate = np.asarray(alpha)
    if rate.dtype.kind != "f" or not np.all((rate > 0) & (rate < 1)):
        raise ValueError(f"{argument} must be above 0 and below 1; got {alpha!r}.")
