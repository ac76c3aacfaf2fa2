"""Robust plug-in estimates. Each scale estimates the standard deviation of normal data."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from bayesgenes._helpers.arrays import Floats, Indices, compiled, compiled_sums
from bayesgenes.data.matrix import row_major
from bayesgenes.models.plug_ins import PlugIn

NORMAL_MAD = float(ndtri(0.75))


@dataclass(frozen=True)
class MedianMAD(PlugIn):
    """The median, and 1.4826 times the median absolute deviation from it.

    Up to half of a class can be wild, but on clean data the median is worth 64% of the samples and
    the MAD 37%. Where ties make the MAD zero, the class's SD is used.

    Parameters
    ----------
    pooled : bool
        Whether the classes share one scale: the root of their mean square, weighted by n − 1.

    Examples
    --------
    >>> np.round(MedianMAD().estimate(np.array([[1.0], [2.0], [3.0], [4.0], [1e9]])), 4).ravel()
    array([3.    , 1.4826])
    """

    name: ClassVar[str] = "median-mad"

    def estimate(self, X: Floats) -> tuple[Floats, Floats]:
        median, mad = _median_and_mad(*_sorted(X))
        return median, mad / NORMAL_MAD


@dataclass(frozen=True)
class Trimmed(PlugIn):
    """The trimmed mean, and the winsorised SD divided by its value for the standard normal.

    Parameters
    ----------
    share : float
        ⌊``share`` · n⌋ values are cut from each end, so by default none in a class under five.
    pooled : bool
        Whether the classes share one scale: the root of their mean square, weighted by n − 1.

    Examples
    --------
    >>> Trimmed().estimate(np.array([[1.0], [2.0], [3.0], [4.0], [1e9]]))[0]
    array([3.])
    """

    share: float = 0.2

    name: ClassVar[str] = "trimmed"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.share < 0.5:
            raise ValueError(f"share must be at least 0 and below 0.5; got {self.share!r}.")

    def estimate(self, X: Floats) -> tuple[Floats, Floats]:
        values, counts = _sorted(X)
        sizes = np.arange(len(X) + 1)
        cuts = (self.share * sizes).astype(np.intp)
        limits = -ndtri(np.maximum(cuts / np.maximum(sizes, 1), 1e-300))
        location, variance = _trim(values, counts, cuts)
        return location, np.sqrt(variance / _clipped_variance(limits)[counts])


@dataclass(frozen=True)
class Huber(PlugIn):
    """Huber's "proposal 2": location m and scale s that agree with the values clipped at m ± ks.

    With ψ(z) = z clipped to ±k, they solve Σ ψ((x − m)/s) = 0 and Σ ψ²((x − m)/s) = (n − 1) E ψ²,
    the expectation being under the standard normal. The solution is exact, not iterated. By
    default about a quarter of a large class can be wild, and none of a class under five.

    Parameters
    ----------
    k : float
        Where values are clipped. The default makes the location 95% efficient on normal data.
    pooled : bool
        Whether the classes share one scale: the root of their mean square, weighted by n − 1.

    Examples
    --------
    >>> X = np.array([[1.0, 2, 3, 4, 5, 6, 7, 8, 9, 1e9]]).T
    >>> np.round(Huber().estimate(X), 2).ravel()
    array([5.55, 3.7 ])
    """

    k: float = 1.345

    name: ClassVar[str] = "huber"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.k < np.inf:
            raise ValueError(f"k must be positive; got {self.k!r}.")

    def estimate(self, X: Floats) -> tuple[Floats, Floats]:
        k, expected = float(self.k), float(_clipped_variance(np.array(self.k)))
        # Normal values seldom have half as many again clipped at one end as is their due.
        location, scale = _huber(*_sorted(X), k, expected, 1.5 * float(ndtr(-k)))
        return location, scale


def _clipped_variance(k: Floats) -> Floats:
    """Return the variance of a standard normal value clipped to ±k."""
    tail, density = ndtr(-k), np.exp(-k * k / 2) / np.sqrt(2 * np.pi)
    return 1 - 2 * tail - 2 * k * density + 2 * k * k * tail


def _sorted(X: Floats) -> tuple[Floats, Indices]:
    """Return a row for each gene, ascending with NaN last, and how many values it has."""
    values = row_major(X.T).astype(np.float64, copy=X.flags.f_contiguous)
    values.sort(axis=1)
    counts = np.full(len(values), len(X))
    gaps = np.isnan(values[:, -1])
    counts[gaps] -= np.isnan(values[gaps]).sum(axis=1)
    return values, counts


@compiled
def _median_and_mad(values: Floats, counts: Indices) -> Floats:
    out = np.full((2, len(values)), np.nan)
    for g in range(len(values)):
        x, n = values[g], counts[g]
        if n:
            median = (x[(n - 1) // 2] + x[n // 2]) / 2
            # The jth smallest distance is the least reach of any j values in a row.
            lower = upper = np.inf
            for i in range(n - (n - 1) // 2):
                lower = min(lower, max(median - x[i], x[i + (n - 1) // 2] - median))
            for i in range(n - n // 2):
                upper = min(upper, max(median - x[i], x[i + n // 2] - median))
            out[0, g], out[1, g] = median, (lower + upper) / 2
    return out


@compiled
def _trim(values: Floats, counts: Indices, cuts: Indices) -> Floats:
    out = np.full((2, len(values)), np.nan)
    for g in range(len(values)):
        n, cut = counts[g], cuts[counts[g]]
        if n:
            x = values[g, cut : n - cut]
            origin, total, squares = x[len(x) // 2], 0.0, 0.0
            for value in x:
                total += value - origin
                squares += (value - origin) ** 2
            low, high = x[0] - origin, x[-1] - origin
            squares += cut * (low * low + high * high) - (total + cut * (low + high)) ** 2 / n
            out[0, g], out[1, g] = origin + total / len(x), squares / max(n - 1, 1)
    return out


@compiled_sums
def _huber(values: Floats, counts: Indices, k: float, expected: float, share: float) -> Floats:
    """Widen the unclipped stretch, a value at a time, until it holds the solution.

    Given which values are clipped, both equations have a closed form. The stretch starts without a
    ``share`` at each end, or again with less if that proves too wide. So wild values are in no sum
    that is kept, and cost no precision.
    """
    out = np.full((2, len(values)), np.nan)
    for g in range(len(values)):
        x, n = values[g], counts[g]
        cut, middle = int(share * n), (n - 1) // 2
        while n:
            low = min(cut, middle)
            high, total, squares, start = n - 1 - low, 0.0, 0.0, x[low : n - low]
            for i in range(len(start)):
                total += start[i] - x[middle]
                squares += (start[i] - x[middle]) ** 2
            while True:
                size, excess = high - low + 1.0, n - 1 - high - low  # clipped above, less below
                mean, ss = x[middle] + total / size, squares - total * total / size
                room = (n - 1) * expected - k * k * (n - size + excess * excess / size)
                # k·s/size at which the next value on each side stops being clipped
                below = (mean - x[low - 1]) / (size - excess) if low > 0 else np.inf
                above = (x[high + 1] - mean) / (size + excess) if high < n - 1 else np.inf
                if size == n or ss * k * k < room * (min(below, above) * size) ** 2:
                    break
                down = below <= above
                low, high = low - down, high + 1 - down
                distance = x[low if down else high] - x[middle]
                total, squares = total + distance, squares + distance * distance
            scale = np.sqrt(ss / room) if ss > 0 else 0.0
            out[0, g], out[1, g] = mean + k * scale * excess / size, scale
            if cut >= middle or max(out[0, g] - x[low], x[high] - out[0, g]) < k * scale < np.inf:
                break
            cut += 1 + cut // 2
    return out
