"""A logarithm that compiled loops can vectorise. The C library's would be called once per value."""

import numpy as np

from bayesgenes._helpers.arrays import compiled

_SQRT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_LOG_2 = float(np.log(2))


@compiled
def log(x: float) -> float:
    """Return log(x) for a positive, finite, normal x, as e·log 2 + 2·atanh((m − 1)/(m + 1))."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # between √½ and √2
    s = (mantissa - 1) / (mantissa + 1)
    # s² is below 0.03, so eleven terms of the series reach double precision.
    square, odd, even = s * s, 0.0, 0.0
    for power in range(9, 0, -2):  # two short chains of operations finish sooner than a long one
        odd = odd * (square * square) + 2 / (2 * power + 1)
        even = even * (square * square) + 2 / (2 * power + 3)
    return exponent * _LOG_2 + s * (2 + square * (odd + square * even))
