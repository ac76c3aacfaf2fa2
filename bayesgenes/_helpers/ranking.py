"""The best few of many values, with ties broken in an order that the caller supplies."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from bayesgenes._helpers.arrays import Floats, Indices, Mask

# Values this close, relatively, differ by rounding alone and count as tied.
TIE = 1e-11


def best(values: Floats, k: int, tie_ranks: Callable[[], Indices]) -> Indices:
    """Return the positions of the k largest values, largest first, leaving out −inf and NaN.

    ``tie_ranks`` is called only if there is a tie, since sorting ids costs more than all the rest.
    """
    bar = -1.7e308
    if 0 < k < len(values):
        copy = np.fmax(values, bar)
        copy.partition(-k)
        last = copy[-k]
        bar = max(last - 2 * TIE * abs(last), bar) if last < np.inf else last
    top = np.flatnonzero(values >= bar)
    top = top[np.argsort(-values[top])]
    if (tied := ties(values[top])).any():
        ranks = tie_ranks()[top]
        top = top[np.argsort(np.append(0, np.cumsum(~tied)) * (ranks.max() + 1) + ranks)]
    return top[:k]


def ties(descending: Floats) -> Mask:
    """Tell, along the last axis, whether each value but the first is tied with the one before."""
    above, below = descending[..., :-1], descending[..., 1:]
    return above <= below + TIE * np.abs(below)


def dense_ranks(values: Floats, tolerance: float = 0.0) -> Indices:
    """Number the distinct values from 0. Those within rounding error, or ``tolerance``, tie."""
    order, ranks = values.argsort(), np.zeros(len(values), np.intp)
    ascending = values[order]
    ranks[order[1:]] = (np.diff(ascending) > 1e-9 * np.abs(ascending[1:]) + tolerance).cumsum()
    return ranks


@register_jitable
def blunted(values: Any, bits: int) -> Any:
    """Round off the last bits of floats, so that those which differ only by rounding error tie."""
    large = values + values * 2.0**bits  # Veltkamp's split
    return large - (large - values)


def quantile(values: Floats, share: float) -> Any:
    """As ``np.quantile`` along the last axis, which is several times as slow."""
    rank, beyond = divmod(share * (values.shape[-1] - 1), 1)
    values = np.partition(values, rank := int(rank))
    low = values[..., rank]
    return low + beyond * (values[..., rank + 1 :].min(axis=-1) - low) if beyond else low
