"""What the values of a matrix are, judged from all of them and blind to the labels."""

import warnings
from enum import Enum

import numpy as np
import pandas as pd
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, compiled, read_only
from bayesgenes.data.matrix import Matrix

# A log2 intensity or count stays below this: 2²⁵ is 33 million.
LARGEST_LOG = 25
# Scores and percentages stay at or below this.
_LARGEST_SCORE = 100
# A table of counts has small ones, but a mass spectrometer reports nothing near zero.
_FAINTEST_PEAK = 1000
# Logged arrays reach up to twice as far above their median as below it; raw ones, 4 to 40 times.
_RAW_SKEW = 3
_ENSEMBL = r"ENS[A-Z]*[GT]\d{11}(?!\w)"


class Kind(Enum):
    """The kinds of values, each with the words for it."""

    COUNTS = "raw counts"
    ESTIMATED_COUNTS = "estimated counts"
    TPM = "unlogged TPM or FPKM"
    INTENSITIES = "raw intensities"
    GAPPED_INTENSITIES = "raw intensities in which 0 means not quantified"
    LOGS = "logarithms or standardised values"
    OTHER = "measurements too large for logarithms, without the long upper tail of raw data"


_REMEDIES = {
    Kind.COUNTS: 'Use model="counts", or transform X with bg.LibrarySize() first.',
    Kind.ESTIMATED_COUNTS: 'Use model="counts", or transform X with bg.LibrarySize() first.',
    Kind.TPM: "Transform X with bg.LibrarySize() first.",
    Kind.INTENSITIES: "Transform X with bg.LogIntensity() first.",
    Kind.GAPPED_INTENSITIES: "Transform X with bg.LogIntensity(zeros_missing=True) first.",
}


def kind_of(X: Matrix, genes: pd.Index | None = None) -> Kind:
    """Tell what a checked matrix holds. The order of its rows and columns plays no part.

    Logarithms are known after one pass, and nearly all counts after three. The rest take a sort.

    Examples
    --------
    >>> kind_of(np.array([[0.0, 12, 3400], [1, 9, 2100]])).name
    'COUNTS'
    """
    cells, size = X.data if sparse.issparse(X) else X.reshape(-1), X.shape[0] * X.shape[1]
    n, fractional, large = _tally(read_only(cells))
    # The very largest cells are set aside, or one typing error would decide.
    slips = (size > 100) + size // 10_000
    if n <= slips or (large <= slips and fractional > n / 2):
        return Kind.LOGS
    signed = (cells < 0).any()
    if large > slips and not fractional and not signed and (cells == 1).any():
        return Kind.COUNTS

    zeros = 1 - n / (size - np.isnan(cells).sum())
    cells = np.sort(cells[cells != 0])[: n - slips]  # NaN sorts last
    low, middle, high = cells[(np.array([0.01, 0.5, 0.99]) * len(cells)).astype(int)]
    top, mean = cells[-1], cells.mean(dtype=float) * (1 - zeros)
    skewed = high > LARGEST_LOG and high - middle > _RAW_SKEW * (middle - low)
    unread = Kind.OTHER if max(high, -low) > LARGEST_LOG else Kind.LOGS
    floored = not zeros and low == cells[0] > 1 and np.mean(cells == low) > 0.05
    if signed or floored or (low >= _FAINTEST_PEAK and (skewed or zeros)):
        gapped = zeros and not signed
        return Kind.GAPPED_INTENSITIES if gapped else Kind.INTENSITIES if skewed else unread
    if not fractional:
        # Evenly spread scores reach about twice their mean; counts reach many times theirs.
        least = 2 if zeros > 0.5 else LARGEST_LOG
        return Kind.COUNTS if top > min(_LARGEST_SCORE, max(least, 4 * mean)) else unread
    if top <= LARGEST_LOG:
        return Kind.LOGS

    totals = np.asarray(X.sum(axis=1))
    if np.allclose(totals, 1e6, rtol=1e-3):
        return Kind.TPM
    if zeros and fractional <= n / 2 and low <= LARGEST_LOG:
        return Kind.ESTIMATED_COUNTS
    # The estimates for a few abundant genes look just like intensities, but for their ids.
    sequenced = genes is not None and genes.astype(str).str.match(_ENSEMBL).mean() > 0.5
    if skewed and zeros and low > LARGEST_LOG and not sequenced:
        return Kind.GAPPED_INTENSITIES
    if (skewed and zeros > 0.1) or (sequenced and top > _LARGEST_SCORE):
        # Estimates are seldom a small part of a read, and TPM add up to a million at most.
        is_tpm = np.mean(cells < 0.5) > 0.05 and mean * X.shape[1] < 2e6
        return Kind.TPM if is_tpm else Kind.ESTIMATED_COUNTS
    return Kind.INTENSITIES if skewed else unread


def check_scale(X: Matrix, genes: pd.Index, model: str, expects_counts: bool) -> None:
    """Warn of raw values for a model of logarithms, and refuse what cannot be a model's counts."""
    kind = kind_of(X, genes)
    if not expects_counts and kind in _REMEDIES:
        warnings.warn(
            f"X looks like {kind.value}, which the model fits badly. {_REMEDIES[kind]}",
            stacklevel=4,
        )
    elif expects_counts and (
        kind in (Kind.TPM, Kind.GAPPED_INTENSITIES) or (kind is Kind.LOGS and not is_whole(X))
    ):
        remedy = _REMEDIES.get(kind, "")
        raise ValueError(
            f"The {model} model needs counts, but X looks like {kind.value}. Give raw read "
            f'counts, or use model="gaussian", which is for a log scale. {remedy}'.strip()
        )


def refuse_grouped_counts(values: Matrix, name: str, decimal: str | None) -> None:
    """Refuse what may be counts whose thousands, as in 10.257, were read as units."""
    top = 0 if decimal or sparse.issparse(values) else np.fmax.reduce(values, None, initial=0)
    if not 100 < top < 1000:
        return
    broken, large = values[values % 1 > 0], np.sum(values > 100)
    # Such counts are whole up to 999, and none of the others is under 1 or has a fourth decimal.
    is_grouped = len(broken) and broken.min() > 1 and np.allclose(broken, broken.round(3), 0, 1e-9)
    third = broken[np.abs(broken - broken.round(2)) > 1e-9]  # nine in ten of them have a third
    is_grouped = is_grouped and 2 * len(third) >= len(broken)
    if is_grouped and large > max(2 * np.sum(broken > 100), len(broken) / 10):
        raise ValueError(
            f"{name}: a cell such as {third[0]:.3f} is ambiguous among whole numbers: its point "
            "may separate thousands. Pass decimal=',' if it does, or else decimal='.'."
        )


def is_whole(X: Matrix) -> bool:
    """Tell whether no value has a fraction. Low, even counts pass for scores, but are whole."""
    return not _tally(read_only(X.data if sparse.issparse(X) else X.reshape(-1)))[1]


@compiled
def _tally(cells: Floats) -> tuple[int, int, int]:
    """Count the cells that are neither 0 nor NaN, those with a fraction, and the large ones."""
    n = fractional = large = 0
    for i in range(len(cells)):
        size = abs(cells[i])
        n += size > 0
        fractional += size > np.floor(size)
        large += size > _LARGEST_SCORE
    return n, fractional, large
