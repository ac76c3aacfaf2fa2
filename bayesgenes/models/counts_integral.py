"""The counts model's integral over its coefficients and its log dispersion, by Laplace's method.

With r = 1/φ and u = mean/r, a count x adds to the log likelihood

    log Γ(x + r)/Γ(r)x!  −  x·log(1 + 1/u)  −  r·log(1 + u).

The first term does not involve the mean, and on a fixed grid of dispersions it comes from a table.
The others are linear in x and smooth in the log library size. So interpolation can move samples
that share a row of the design onto a few sizes, after which their number costs nothing.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices, compiled

STEP = 0.25
LOG_DISPERSIONS = np.arange(-11, 7.1, STEP)
# Strides along the grid, in nodes. That of 0 stands for seeking the highest node.
CLIMB, SWEEP, ONE_NODE = 0, 2, len(LOG_DISPERSIONS)

_SHAPES = np.exp(-LOG_DISPERSIONS)
_LOG_GAMMA_SHAPES = gammaln(_SHAPES)
_N_NODES = len(_SHAPES)
# Counts below this are looked up.
_TABULATED = 4096
# Newton's method stops when its next step is under 0.1 posterior SDs, and adds that step's gain.
# Except in a sweep, the curvature must have settled too: the step is under 0.02, or 0.01 SDs.
_TOLERANCE, _SHORT, _MOST_STEPS = 1e-2, 0.02, 100
# This many genes take a step side by side, in the processor's vector units.
_LANES = 128
_LOG_2, _SQRT_HALF_BITS = math.log(2), int(np.sqrt(0.5).view(np.int64))


class Explored(NamedTuple):
    """The (genes, nodes) log integrands, NaN where not visited, and each gene's highest node.

    There the coefficients are ``beta``, and the log class means have the precision U'D⁻¹U, where U
    is the upper triangle of ``factor`` and D its diagonal. Both end with an axis for the genes.
    """

    heights: Floats
    node: Indices
    beta: Floats
    factor: Floats


class Regressions(NamedTuple):
    """Rows of a sparse design, whose columns are the groups, the nuisance and the log class means.

    ``reads`` and ``seen`` are the (rows, genes) reads and numbers of samples. The prior has
    ``precision`` on all but the groups, and each gene's log φ is N(``centre``, ``spread``²).
    """

    starts: Indices
    columns: Indices
    values: Floats
    log_sizes: Floats
    reads: Floats
    seen: Floats
    precision: Floats
    group_precision: Floats
    centre: Floats
    spread: float


@lru_cache(maxsize=1)
def ways_table() -> Floats:
    """Return log Γ(x + r)/Γ(r)x! by count and node."""
    x, r = np.arange(_TABULATED)[:, None], _SHAPES
    return gammaln(x + r) - gammaln(r) - gammaln(x + 1)


@compiled
def explore(
    model: Regressions,
    X: Floats,
    table: Floats,
    ways: Floats,
    beta: Floats,
    node: Indices,
    stride: int,
    found: Explored,
) -> None:
    """Integrate out the coefficients at nodes of the grid, without the priors' constants.

    All unfinished genes take a step in turn, from ``beta`` and ``node``. One that has converged
    moves to its next node, until that is beyond the grid. ``ways`` keeps the tabulated term of the
    counts X by gene and node, and is NaN until that is known.
    """
    heights, best, best_beta, factor = found
    n_columns, p, k, n_active = len(beta), len(model.precision), len(factor), 0
    active, steps = np.empty(len(node), np.intp), np.zeros(len(node), np.intp)
    for g in range(len(node)):
        active[n_active], n_active = g, n_active + (node[g] < _N_NODES)
    H, lanes = np.empty((n_columns, p + 2, _LANES)), np.empty((10 + n_columns, _LANES))
    while n_active:
        n_left = 0
        for start in range(0, n_active, _LANES):
            genes = active[start : min(start + _LANES, n_active)]
            height, length = _newton(model, genes, node, beta, H, lanes)
            for lane, g in enumerate(genes):
                longest = 0.0
                for a in range(n_columns):
                    longest = max(longest, abs(H[a, p, lane]))
                share = (1.0 if steps[g] < 30 else 0.5) / max(longest, 1.0)  # full ones can cycle
                for a in range(n_columns):
                    beta[a, g] += share * H[a, p, lane]
                steps[g], at = steps[g] + 1, node[g]
                tolerance = _TOLERANCE if longest < _SHORT or stride == SWEEP else _TOLERANCE**2
                if not length[lane] > tolerance or steps[g] == _MOST_STEPS:
                    if ways[g, at] != ways[g, at]:
                        _ways(X, g, table, min(max(at - 1, 0), _N_NODES - 4), ways)
                    z = (LOG_DISPERSIONS[at] - model.centre[g]) / model.spread
                    found = ways[g, at] + height[lane] + (length[lane] - z * z) / 2
                    heights[g, at] = found if found == found else -1e300
                    if heights[g, at] >= heights[g, best[g]]:
                        best[g] = at
                        for a in range(n_columns):
                            best_beta[a, g] = beta[a, g]
                        for a in range(k):
                            for b in range(k):
                                factor[a, b, g] = H[n_columns - k + a, p - k + b, lane]
                    steps[g], node[g] = 0, at + stride
                    if stride == CLIMB:
                        node[g] = _N_NODES
                        for side in range(min(best[g] + 1, _N_NODES - 1), max(best[g] - 2, -1), -1):
                            node[g] = side if heights[g, side] != heights[g, side] else node[g]
                active[n_left] = g
                n_left += node[g] < _N_NODES
        n_active = n_left


@compiled
def _newton(
    model: Regressions, genes: Indices, node: Indices, all_beta: Floats, H: Floats, lanes: Floats
) -> tuple[Floats, Floats]:
    """Return the Laplace integral about the present β, and the squared length of Newton's step.

    Row a of H holds the curvature of column a with each of the p columns that are not groups, then
    its slope, which becomes its step. Groups meet no other group, so one more place holds their
    own curvature.
    """
    starts, columns, values, log_sizes, reads, seen, prior, group_precision, _, _ = model
    p, n, n_groups = len(prior), len(genes), len(H) - len(prior)
    height, length, t, r, x, m = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4], lanes[5]
    eta, small, softplus, inverse, beta = lanes[6], lanes[7], lanes[8], lanes[9], lanes[10:]
    H[:] = 0.0
    for j in range(n):
        g = np.uintp(genes[j])
        height[j], length[j], t[j], r[j] = 0.0, 0.0, LOG_DISPERSIONS[node[g]], _SHAPES[node[g]]
        for a in range(len(H)):
            beta[a, j] = all_beta[a, g]
        for a in range(n_groups):
            H[a, p + 1, j], H[a, p, j] = group_precision[g], -group_precision[g] * beta[a, j]
    for a in range(p):
        for b in range(p):
            for j in range(n):
                H[n_groups + a, b, j] = prior[a, b]
                H[n_groups + a, p, j] -= prior[a, b] * beta[n_groups + b, j]
    for a in range(len(H)):
        for j in range(n):
            height[j] += H[a, p, j] * beta[a, j] / 2

    for i in range(len(reads)):
        for j in range(n):
            g = np.uintp(genes[j])
            x[j], m[j], eta[j] = reads[i, g], seen[i, g] * r[j], t[j] + log_sizes[i]
        for place in range(starts[i], starts[i + 1]):
            a, z = columns[place], values[place]
            for j in range(n):
                eta[j] += z * beta[a, j]
        # eta is log u. Short loops let the processor overlap several genes' long calculations.
        for j in range(n):
            small[j] = _exp(-min(abs(eta[j]), 600.0))
        for j in range(n):
            softplus[j] = _log(1 + small[j])
        for j in range(n):  # x becomes the slope in eta, and m the curvature
            e, up, down, high = small[j], x[j], -m[j], eta[j] > 0
            towards, away, share = down if high else up, up if high else down, 1 / (1 + e)
            rounding = (e - ((1 + e) - 1)) * share
            height[j] += towards * eta[j] - (up - down) * (softplus[j] + rounding)
            x[j], m[j] = (towards + away * e) * share, (up - down) * e * share * share
        for place in range(starts[i], starts[i + 1]):
            a, z = columns[place], values[place]
            for j in range(n):
                H[a, p, j] += z * x[j]
            for other in range(place, starts[i + 1]):
                b = columns[other] - n_groups if columns[other] >= n_groups else p + 1
                product = z * values[other]
                for j in range(n):
                    H[a, np.uintp(b), j] += product * m[j]

    for a in range(len(H)):  # Gaussian elimination
        own = np.uintp(a - n_groups if a >= n_groups else p + 1)
        for j in range(n):
            H[a, own, j] = pivot = max(H[a, own, j], 1e-9)
            inverse[j] = 1 / pivot
            length[j] += H[a, p, j] ** 2 * inverse[j]
            height[j] -= _log(pivot) / 2
        for b in range(max(a - n_groups + 1, 0), p):
            for c in range(b, p + 1):
                for j in range(n):
                    H[n_groups + b, c, j] -= H[a, b, j] * H[a, c, j] * inverse[j]
    for a in range(len(H) - 1, -1, -1):
        own = np.uintp(a - n_groups if a >= n_groups else p + 1)
        for b in range(max(a - n_groups + 1, 0), p):
            for j in range(n):
                H[a, p, j] -= H[a, b, j] * H[n_groups + b, p, j]
        for j in range(n):
            H[a, p, j] /= H[a, own, j]
    return height, length


@compiled
def _exp(x: float) -> float:
    """Return exp(x) for |x| < 700 as 2ᵏ·exp(f), in a way that loops can vectorise."""
    k = np.rint(x * (1 / _LOG_2))
    f, series = x - k * _LOG_2, 1.0
    for power in range(12, 0, -1):  # |f| is below 0.35
        series = 1 + series * (f * (1 / power))
    return series * np.int64((np.int64(k) + 1023) << 52).view(np.float64)


@compiled
def _log(x: float) -> float:
    """Return log(x) for a positive, finite x as e·log 2 + 2·atanh((m − 1)/(m + 1)), likewise."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s, series = (mantissa - 1) / (mantissa + 1), 0.0
    for power in range(19, 0, -2):  # m is between √½ and √2, so s² is below 0.03
        series = series * (s * s) + 2 / power
    return exponent * _LOG_2 + s * series


@compiled
def _ways(X: Floats, g: int, table: Floats, first: int, ways: Floats) -> None:
    """Add up log Γ(x + r)/Γ(r)x! over a gene's counts, at four nodes for about the price of one."""
    a = b = c = d = 0.0
    large, at = False, np.uintp(first)
    for i in range(len(X)):
        x = X[i, np.uintp(g)]
        large |= x >= _TABULATED
        row = table[np.uint32(x if x < _TABULATED else 0.0), at:]
        a, b, c, d = a + row[0], b + row[1], c + row[2], d + row[3]
    ways[g, first], ways[g, first + 1], ways[g, first + 2], ways[g, first + 3] = a, b, c, d
    for i in range(len(X) if large else 0):
        if X[i, g] >= _TABULATED:  # Stirling's series, so arranged that nothing large cancels
            b, log_b = X[i, g] + 1, np.log(X[i, g] + 1)
            for node in range(first, first + 4):
                r = _SHAPES[node] - 1
                ways[g, node] += r * (log_b - 1 - 1 / (12 * b * (b + r))) - _LOG_GAMMA_SHAPES[node]
                ways[g, node] += (b + r - 0.5) * np.log1p(r / b)
