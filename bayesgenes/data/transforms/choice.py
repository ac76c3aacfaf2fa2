"""Choose a transform from the values alone."""

from typing import Any

import numpy as np

from bayesgenes.data.matrix import check_matrix, dense
from bayesgenes.data.scale import LARGEST_LOG, are_counts
from bayesgenes.data.transforms.base import Transform
from bayesgenes.data.transforms.intensity import LogIntensity
from bayesgenes.data.transforms.library_size import LibrarySize

_CELLS_EXAMINED = 2_000_000
# Logged arrays reach up to twice as far above their median as below it; raw ones, 4 to 40 times.
_RAW_SKEW = 3
# Arrays with their negative values cut off have up to a third zeros too, and fare well as TPM.
_ZEROS_OF_SEQUENCING = 0.1
# Among fewer genes than this, the markers themselves would set each sample's brightness.
_GENES_TO_NORMALIZE = 50
# Libraries of single cells hold thousands of reads, where those of tissues hold millions.
_READS_OF_A_CELL = 30_000
_ZEROS_OF_CELLS = 0.8


def choose_transform(X: Any) -> tuple[Transform | None, str]:
    """Say which transformer the values need, and why. Labels play no part.

    Whole numbers that are large or skewed, and never negative, are counts. Other values that are
    too large for logarithms and have a long upper tail are intensities, or TPM if many are zero.
    The rest is left alone. This is a judgement from the look of the values: if you know their
    scale, choose for yourself.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_samples, n_genes)

    Returns
    -------
    transform : Transform or None
        Not yet fitted, so that it can be fitted inside each fold.
    reason : str
        One sentence, for a report.

    Examples
    --------
    >>> choose_transform([[0, 12, 3400], [1, 9, 2100]])[0]
    LibrarySize()
    >>> choose_transform([[7.1, 9.3], [6.8, 9.9]])[0] is None
    True
    """
    values = check_matrix(X)[0]
    n_samples, n_genes = values.shape
    examined = dense(values[:, :: n_samples * n_genes // _CELLS_EXAMINED + 1])
    cells = np.sort(examined[examined == examined])
    if not cells.size:
        return None, "Every value is missing, so there is nothing to transform."
    # The very largest cells are set aside, or one typing error would decide.
    cells = cells[: len(cells) - (len(cells) > 100) - len(cells) // 10_000]
    low, middle, high = cells[(np.array([0.01, 0.5, 0.99]) * len(cells)).astype(int)]
    zeros = np.mean(cells == 0)
    is_positive = not (values < 0).sum()

    is_floored = low == cells[0] > 1 and np.mean(cells == low) > 0.05
    if is_positive and not is_floored and are_counts(cells):
        reads = np.median(np.nansum(examined, axis=1)) * n_genes / examined.shape[1]
        if zeros > _ZEROS_OF_CELLS and reads < _READS_OF_A_CELL:
            return LibrarySize(total=1e4), (
                "The values look like raw counts from single cells (whole numbers, mostly zero), "
                "so they are turned into log2 counts per 10,000."
            )
        return LibrarySize(), (
            "The values look like raw counts (whole numbers, none negative), so they are turned "
            "into log2 counts per million."
        )
    if high > LARGEST_LOG and high - middle > _RAW_SKEW * (middle - low):
        if is_positive and zeros > _ZEROS_OF_SEQUENCING:
            return LibrarySize(), (
                "The values look like unlogged TPM, FPKM or estimated counts (many zeros, none "
                "negative, a long upper tail), so they are turned into log2 parts per million."
            )
        normalize = n_genes >= _GENES_TO_NORMALIZE
        return LogIntensity(normalize=normalize), (
            f"The values look like raw intensities (median {middle:,.6g}, with 1% above "
            f"{high:,.0f}), so they are {'scaled to a common brightness and ' * normalize}put on "
            "a log2 scale that allows for background noise."
        )
    if max(high, -low) > LARGEST_LOG:
        return None, (
            f"The values are too large for logarithms (98% lie between {low:.4g} and {high:.4g}), "
            "but lack the long upper tail of raw data, so they are used as they are."
        )
    return None, (
        f"The values look logged or standardised already (98% lie between {low:.3g} and "
        f"{high:.3g}, and they are not counts), so they are used as they are."
    )
