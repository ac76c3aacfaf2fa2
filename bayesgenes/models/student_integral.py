"""The Student model's integral over class locations m and log scale u, one gene at a time.

With r = x − m and the locations measured in units of σ = exp(u), the log integrand is

    −(ν + 1)/2 · Σ log(1 + r²/νσ²) − (a + k − 1)/2 · log(1 + κ Σ(m − m̄)²/aσ²)
    − (n + df − 1)·u − prior_ss/2σ²

for k classes and a = ``EFFECT_DF``. The null model is the case k = 1.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled, compiled_sums
from bayesgenes.models.sorted_view import gather

EFFECT_DF = 4.0
# Laplace's method errs by about 0.5/n for a class of n; smaller classes get quadrature.
FEWEST_FOR_LAPLACE = 12
# The search stops when its next step is under 0.03 posterior SDs.
_TOLERANCE = 1e-3
_MOST_STEPS = 200
# Quadrature stops this many posterior SDs out, or where the integrand falls below this share.
_MOST_NODES, _NEGLIGIBLE = 40, 1e-3
# Columns of the work array, which has a row for each class that has values.
_LOCATION, _WEIGHT, _SLOPE, _CURVATURE, _CROSS, _STEP = range(6)


@compiled
def integrate_genes(
    values: Floats,
    rows: Indices,
    observed: Indices,
    labels: Indices,
    n_classes: int,
    variance: Floats,
    prior_ss: Floats,
    df: float,
    nu: float,
    kappa: float,
) -> tuple[Floats, Floats, Floats]:
    """Return log integrals (null, linked) by gene, and predictive locations and scales."""
    integrals = np.zeros((2, len(values)))
    location, scale = np.zeros((n_classes, len(values))), np.ones((n_classes, len(values)))
    blind, y = np.empty((1, len(labels))), np.empty(len(labels), np.intp)
    split, work = np.empty((n_classes, len(labels))), np.empty((n_classes, 6))
    sizes, slots = np.zeros(n_classes, np.intp), np.zeros(n_classes, np.intp)
    for g in range(len(values)):
        n = gather(values[g], rows[g], observed[g], labels, blind[0], y)
        median = (blind[0, (n - 1) // 2] + blind[0, n // 2]) / 2 if n else 0.0
        location[:, g] = median
        if variance[g] == 0:
            continue
        k = 0
        sizes[:], slots[:] = 0, -1
        for i in range(n):
            if slots[y[i]] < 0:
                slots[y[i]], k = k, k + 1
            blind[0, i] -= median
            slot = slots[y[i]]
            split[slot, sizes[slot]] = blind[0, i]
            sizes[slot] += 1
        sigma = np.sqrt((prior_ss[g] + n * variance[g]) / (df + n))
        linked, linked_sigma = _integrate(split, sizes, k, work, sigma, prior_ss[g], df, nu, kappa)
        centre = 0.0
        for j in range(k):
            centre += work[j, _LOCATION] / k
        for c in range(n_classes):
            j = slots[c]
            if j < 0 and k > 1:  # a class without values gets a fresh δ from the prior
                at, inflation = centre, (1 + 1 / k) / kappa
            else:
                at, inflation = work[max(j, 0), _LOCATION], 1 / max(work[max(j, 0), _WEIGHT], 1.0)
            location[c, g], scale[c, g] = median + at, linked_sigma * np.sqrt(1 + inflation)
        sizes[0] = n
        integrals[0, g] = _integrate(
            blind, sizes, min(k, 1), work, sigma, prior_ss[g], df, nu, kappa
        )[0]
        integrals[1, g] = linked
    return integrals, location, scale


@compiled
def _integrate(
    x: Floats,
    sizes: Indices,
    k: int,
    work: Floats,
    sigma: float,
    prior_ss: float,
    df: float,
    nu: float,
    kappa: float,
) -> tuple[float, float]:
    """Return the log integral and the modal σ. Row c of x holds class c, sorted, about 0."""
    power, prior_power, gain = df - 1, EFFECT_DF + k - 1, (nu + 1) / nu
    for c in range(k):
        # Of two middle values, start at the one nearer the other classes: the other may be wild.
        work[c, _LOCATION] = min(max(0.0, x[c, (sizes[c] - 1) // 2]), x[c, sizes[c] // 2])
        power += sizes[c]

    for step in range(_MOST_STEPS):
        inverse = 1 / sigma
        centre, spread = _spread(work, k)
        calm = 1 / (1 + kappa / EFFECT_DF * spread * inverse * inverse)
        pull = kappa * prior_power / EFFECT_DF * calm if k > 1 else 0.0
        scale_slope = prior_ss * inverse * inverse + prior_power * (1 - calm) - power
        scale_curvature = 2 * (prior_ss * inverse * inverse + prior_power * calm * (1 - calm))
        shared, room = 0.0, 1.0
        for c in range(k):
            t, tt, tr, ttr = _weighted_sums(x, c, sizes[c], work[c, _LOCATION], inverse, nu)
            offset = (work[c, _LOCATION] - centre) * inverse
            work[c, _WEIGHT], work[c, _SLOPE] = gain * t, gain * tr - pull * offset
            work[c, _CURVATURE] = gain * (2 * tt - t)
            work[c, _CROSS] = 2 * (gain * ttr - pull * calm * offset)
            scale_slope += (nu + 1) * (sizes[c] - t)
            scale_curvature += 2 * (nu + 1) * (t - tt)
            # Newton's step, but under twice the EM step, beyond which the integrand could fall.
            work[c, _STEP] = 1 / (max(work[c, _CURVATURE], 0.6 * gain * t) + pull)
            shared += work[c, _SLOPE] * work[c, _STEP] * pull / k
            room -= work[c, _STEP] * pull / k
        scale_step = scale_slope / scale_curvature
        length, shared = scale_slope * scale_step, shared / max(room, 1e-12)
        for c in range(k):
            work[c, _STEP] *= work[c, _SLOPE] + shared
            length += work[c, _STEP] * work[c, _SLOPE]
        if length < _TOLERANCE or step == _MOST_STEPS - 1:
            break
        damping = 1.0 if step < 20 else 0.5  # the two kinds of step can chase one another
        for c in range(k):
            work[c, _LOCATION] += damping * sigma * work[c, _STEP]
        sigma *= np.exp(damping * min(max(scale_step, -1.0), 1.0))

    total = 0.5 * (prior_power * np.log(calm) - prior_ss * inverse * inverse + length)
    # The prior's curvature, averaged over the directions of contrast.
    bend = pull * (1 - 2 * (1 - calm) / max(k - 1, 1))
    room, explained, shared = 1.0, 0.0, 0.0
    for c in range(k):
        misfit = _misfit(x, c, sizes[c], work[c, _LOCATION], inverse, nu)
        precision = work[c, _CURVATURE] + bend * (1 - 1 / k)
        if sizes[c] < FEWEST_FOR_LAPLACE or precision < 0.4 * work[c, _WEIGHT]:
            width = _width(x, c, sizes[c], k, work, sigma, nu, kappa, pull, misfit)
            precision = 2 * np.pi / (width * width)
        diagonal = max(precision + bend / k, precision / 2)
        total -= 0.5 * ((nu + 1) * misfit + np.log(diagonal / (2 * np.pi)))
        room -= bend / k / diagonal
        explained += work[c, _CROSS] ** 2 / diagonal
        shared += work[c, _CROSS] / diagonal
    # The bounds bind only on a flat ridge, where a determinant near 0 would overstate the integral.
    room = max(room, 0.05)
    left = max(
        scale_curvature - explained - bend / k * shared * shared / room, scale_curvature / 10
    )
    total += 1 / (3 * max(left, 1.0))  # the next term of Stirling's series, for the scale
    return total - power * np.log(sigma) - 0.5 * np.log(room * left / (2 * np.pi)), sigma


@compiled
def _width(
    x: Floats,
    c: int,
    n: int,
    k: int,
    work: Floats,
    sigma: float,
    nu: float,
    kappa: float,
    pull: float,
    misfit: float,
) -> float:
    """Integrate along one class's location by the trapezoid rule, in σ and relative to the mode."""
    mode, (centre, spread) = work[c, _LOCATION], _spread(work, k)
    spacing = 1.2 / np.sqrt(work[c, _WEIGHT] + pull * (1 - 1 / k))
    base, total = EFFECT_DF * sigma * sigma / kappa + spread, 1.0
    for direction in (-1.0, 1.0):
        for node in range(1, _MOST_NODES):
            shift = direction * node * spacing * sigma
            added = shift * (2 * (mode - centre) + shift * (1 - 1 / k))
            loss = (nu + 1) * (_misfit(x, c, n, mode + shift, 1 / sigma, nu) - misfit)
            height = np.exp(-0.5 * (loss + (EFFECT_DF + k - 1) * np.log1p(added / base)))
            total += height
            # Another mode needs about half of the class beyond this point, or the prior's help.
            further = x[c, min(n // 2 + 1, n - 1)] if direction > 0 else x[c, max((n - 3) // 2, 0)]
            if height < _NEGLIGIBLE and direction * (further - mode - shift) < 0:
                break
    return total * spacing


@compiled
def _spread(work: Floats, k: int) -> tuple[float, float]:
    centre = spread = 0.0
    for c in range(k):
        centre += work[c, _LOCATION]
    centre /= k
    for c in range(k):
        spread += (work[c, _LOCATION] - centre) ** 2
    return centre, spread


@compiled_sums
def _weighted_sums(
    x: Floats, c: int, n: int, location: float, inverse: float, nu: float
) -> tuple[float, float, float, float]:
    """Return Σt, Σt², Σtz and Σt²z, where z = r/σ and t = 1/(1 + z²/ν)."""
    t = tt = tz = ttz = 0.0
    for i in range(n):
        z = (x[c, i] - location) * inverse
        weight = nu / (nu + z * z)
        t += weight
        tt += weight * weight
        tz += weight * z
        ttz += weight * weight * z
    return t, tt, tz, ttz


@compiled_sums
def _misfit(x: Floats, c: int, n: int, location: float, inverse: float, nu: float) -> float:
    """Return Σ log(1 + z²/ν), taking one logarithm for each 256 factors unless they overflow."""
    total, unit = 0.0, inverse * inverse / nu
    for start in range(0, n, 256):
        product, first, last = 1.0, np.uintp(start), np.uintp(min(start + 256, n))
        for i in range(first, last):
            product *= 1 + (x[c, i] - location) ** 2 * unit
        if product < 1e300:
            total += np.log(product)
        else:
            for i in range(first, last):
                total += np.log1p((x[c, i] - location) ** 2 * unit)
    return total
