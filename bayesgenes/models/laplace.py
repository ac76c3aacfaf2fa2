"""The integral over a log variance or dispersion, from three values about its mode."""

import numpy as np

from bayesgenes._helpers.arrays import Floats


def about_peak(heights: Floats, step: float) -> tuple[Floats, Floats]:
    """Return the log integral and the mode's distance from the middle of three log heights.

    Through them goes a − b·t − c·exp(−t), the shape of a log variance's likelihood.
    """
    below, middle, above = heights
    c = np.maximum(2 * middle - below - above, 1e-3) / (2 * np.cosh(step) - 2)
    b = np.minimum(np.maximum((c * np.sinh(step) - (above - below) / 2) / step, c / 2), 2 * c)
    shift = np.log(c / b)
    return middle + c - b - b * shift + np.log(2 * np.pi / b) / 2, shift
