"""Integrate a group's effect out of its likelihood, so that a new group can be predicted."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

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
        for t in NODES:
            u = anchor + scale * np.sinh(t)
            # A share goes to whoever has the closest nodes there, and fades before they end.
            distance = ((u - centres) / widths) ** 2
            claims = np.exp(-distance / 6) / (widths**2 * (1 + distance)) ** 2
            weight = STEP * np.cosh(t) * scale * claims[own] / claims.sum(axis=0)
            terms.append(given(u) + np.log(weight / tau / np.sqrt(2 * np.pi)) - (u / tau) ** 2 / 2)
    return np.where(count > 0, logsumexp(terms, axis=0), 0.0)
