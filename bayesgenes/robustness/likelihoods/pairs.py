"""Integrate a group's effect out of its likelihood, so that a new group can be predicted."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats

# The trapezoid rule in t, for effects of anchor + scale · sinh(t).
STEP = 0.45
NODES = STEP * np.arange(-5, 6)


def integrate(
    given: Callable[[Floats], Floats], residuals: Floats, pairs: Floats, sigma: Floats, tau: Floats
) -> Floats:
    """Return log ∫ exp(given(u)) N(u; 0, τ²) du, as (groups, columns).

    Under light tails the integrand peaks near the group's mean residual. Under heavy ones it can
    peak near any one member's, or follow the prior. Each of these anchors has its own nodes, and
    takes a share of the integrand that falls smoothly with distance from it.
    """
    seen, ratio = ~np.isnan(residuals), (tau / sigma) ** 2
    residuals, count = np.where(seen, residuals, 0.0), pairs.T @ seen
    place = pairs * pairs.cumsum(axis=0)
    anchors, scales = [np.zeros(count.shape)], [np.broadcast_to(tau, count.shape)]
    for members in (pairs, *((place == i + 1) * 1.0 for i in range(int(place.max())))):
        pull = ratio / (1 + ratio * (members.T @ seen))
        anchors.append(pull * (members.T @ residuals))
        scales.append(sigma * np.sqrt(pull))
    centres, widths, terms = np.array(anchors), np.array(scales), []
    for own, (anchor, scale) in enumerate(zip(centres, widths, strict=True)):
        # A share goes to whoever has the closest nodes there, and fades before they end. Shares
        # cost more than the likelihood, and need no more than single precision.
        theirs, their_widths = np.delete([centres, widths], own, axis=1)
        gap, stretch = np.array([anchor - theirs, scale + 0 * theirs] / their_widths, np.float32)
        closeness, log_scale = 4 * np.log(stretch), np.log(STEP * scale / tau / np.sqrt(2 * np.pi))
        for sinh, cosh in np.array([np.sinh(NODES), np.cosh(NODES)], np.float32).T:
            u = anchor + scale * sinh
            rivals = _claim(gap + stretch * sinh, closeness).sum(axis=0) / _claim(sinh, 0.0)
            terms.append(given(u) + log_scale - np.log((1 + rivals) / cosh) - (u / tau) ** 2 / 2)
    peak = reduce(np.maximum, terms)
    total = sum(np.exp(term - peak) for term in terms)
    return np.where(count > 0, peak + np.log(total), 0.0)


def _claim(distance: Any, closeness: Any) -> Any:
    return np.exp(closeness - distance**2 / 6) / (1 + distance**2) ** 2
