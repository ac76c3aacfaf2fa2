"""The counts model's integral over log class means θ and log dispersion, one gene at a time.

With r = 1/φ and u = s·exp(θ)/r, a count x adds to the log likelihood

    log Γ(x + r)/Γ(r)x!  −  x·log(1 + 1/u)  −  r·log(1 + u).

The first term does not involve the class, and on a fixed grid of dispersions it comes from a table.
The others are smooth in log s, so interpolation moves all samples onto a few library sizes. After
that, an evaluation costs the same for any number of samples.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices, compiled

STEP = 0.25
LOG_DISPERSIONS = np.arange(-11, 7.1, STEP)
_SHAPES = np.exp(-LOG_DISPERSIONS)
_LOG_GAMMA_SHAPES = gammaln(_SHAPES)
_LAST = len(_SHAPES) - 1
# Counts below this are looked up.
_TABULATED = 4096
# Newton's method stops when its next step is under 0.1 posterior SDs, and adds that step's gain.
_TOLERANCE = 1e-2
# Columns of the work array, which has a row for each class that has values.
_THETA, _SLOPE, _INVERSE, _MEAN = range(4)


class Offsets(NamedTuple):
    """Library sizes, and the weights (samples, nodes) that move samples onto a few of them."""

    y: Indices
    n_classes: int
    sizes: Floats
    nodes: Floats
    weights: Floats

    @classmethod
    def of(cls, sizes: Floats, y: Indices, n_classes: int) -> "Offsets":
        logs = np.log(sizes)
        centre, reach = (logs.max() + logs.min()) / 2, np.ptp(logs) / 2
        if reach < 1e-9:
            return cls(y, n_classes, sizes, np.exp([centre]), np.ones((len(y), 1)))
        # log(1 + u) has poles at ±iπ in log s, which sets how fast the interpolation converges.
        n = max(math.ceil((10 + 2 * reach) / math.asinh(np.pi / reach)), 3)
        points = chebyshev.chebpts1(n)
        at_samples = chebyshev.chebvander((logs - centre) / reach, n - 1)
        weights = at_samples @ np.linalg.inv(chebyshev.chebvander(points, n - 1))
        return cls(y, n_classes, sizes, np.exp(centre + reach * points), weights)

    def integrate(
        self, X: Floats, centre: Floats, spread: float, kappa: float
    ) -> tuple[Floats, Floats]:
        """Return the rows (log null, log linked, dispersion) and the five arrays by class."""
        return _integrate_genes(X, *self, _table(), centre, spread, kappa)

    def likelihood_on_grid(self, X: Floats, kappa: float) -> Floats:
        """Return the class model's log likelihood at every second node, up to a gene's constant."""
        return _likelihood_on_grid(X, *self, _table(), kappa)


@lru_cache(maxsize=1)
def _table() -> Floats:
    x = np.arange(_TABULATED)[:, None]
    return gammaln(x + _SHAPES) - _LOG_GAMMA_SHAPES - gammaln(x + 1)


@compiled
def _integrate_genes(
    X: Floats,
    y: Indices,
    n_classes: int,
    sizes: Floats,
    nodes: Floats,
    weights: Floats,
    table: Floats,
    centre: Floats,
    spread: float,
    kappa: float,
) -> tuple[Floats, Floats]:
    evidence, by_class = np.zeros((3, X.shape[1])), np.zeros((5, n_classes, X.shape[1]))
    counts, ways, work = np.empty(len(y), np.intp), np.empty(len(_SHAPES)), np.empty((n_classes, 4))
    moved, sums = np.empty((n_classes + 1, 2, len(nodes))), np.empty((n_classes + 1, 5))
    present, blind = np.empty(n_classes, np.intp), np.full(1, n_classes)
    for g in range(X.shape[1]):
        n, k = _move(X, g, y, sizes, weights, counts, moved, sums, present)
        evidence[2, g] = 1.0
        if not n:
            continue
        ways[:] = np.nan
        # A moment estimate, pulled towards the trend, starts the search near the mode.
        reads, depth, squared_depth, squares, number = sums[n_classes]
        level = reads / depth
        rough = max((squares - reads * level - (number - 1) * level) / (reads * level), 1e-5)
        trust = number * spread * spread / 2 * (rough * level / (1 + rough * level)) ** 2
        start = (trust * np.log(rough) + centre[g]) / (trust + 1)
        node = min(max(round((start - LOG_DISPERSIONS[0]) / STEP), 1), _LAST - 1)
        for linked in range(2):
            classes = present[:k] if linked else blind
            _start(classes, sums, work)
            evidence[linked, g], node, log_dispersion = _over_dispersion(
                counts[:n], ways, table, moved, classes, nodes, work, kappa, node, centre[g], spread
            )
        dispersion = evidence[2, g] = np.exp(log_dispersion)
        room = 1 - kappa / k * work[:k, _INVERSE].sum() if k > 1 else 1.0
        # A class without values gets a fresh δ from the prior, unless only one class has any.
        by_class[0, :, g] = work[:k, _THETA].sum() / k
        by_class[1, :, g] = (1 + 1 / k) / kappa if k > 1 else work[0, _INVERSE]
        for j in range(k):
            c, inverse = present[j], work[j, _INVERSE]
            by_class[0, c, g] = work[j, _THETA]
            by_class[1, c, g] = inverse * (1 + (kappa / k * inverse / room if k > 1 else 0.0))
            reads, depth, squared_depth, squares, number = sums[c]
            level = (reads + 0.5) / depth  # half a read keeps the interval of an empty class open
            by_class[2, c, g], by_class[3, c, g] = reads / depth, level
            by_class[4, c, g] = 1 / (level * depth) + dispersion * squared_depth / depth**2
    return evidence, by_class


@compiled
def _likelihood_on_grid(
    X: Floats,
    y: Indices,
    n_classes: int,
    sizes: Floats,
    nodes: Floats,
    weights: Floats,
    table: Floats,
    kappa: float,
) -> Floats:
    out = np.empty((X.shape[1], (len(_SHAPES) + 1) // 2))
    counts, work = np.empty(len(y), np.intp), np.empty((n_classes, 4))
    moved, sums = np.empty((n_classes + 1, 2, len(nodes))), np.empty((n_classes + 1, 5))
    present = np.empty(n_classes, np.intp)
    for g in range(X.shape[1]):
        n, k = _move(X, g, y, sizes, weights, counts, moved, sums, present)
        _start(present[:k], sums, work)
        for j in range(out.shape[1]):
            out[g, j] = _ways(counts[:n], table, 2 * j)
            out[g, j] += _over_means(moved, present[:k], nodes, work, kappa, 2 * j)
    return out


@compiled
def _move(
    X: Floats,
    g: int,
    y: Indices,
    sizes: Floats,
    weights: Floats,
    counts: Indices,
    moved: Floats,
    sums: Floats,
    present: Indices,
) -> tuple[int, int]:
    """Summarise a gene, and return how many positive counts and how many classes it has.

    By class, and last for all classes together, ``moved`` gets the reads and the samples at each
    node, and ``sums`` gets Σx, Σs, Σs², Σx²/s and the number of samples.
    """
    moved[:], sums[:] = 0.0, 0.0
    n, k, last = 0, 0, len(sums) - 1
    for i in range(len(y)):
        x, c, size = np.rint(X[i, g]), np.uintp(y[i]), sizes[i]
        if x == x:
            counts[n] = x
            n += x > 0
            for j in range(weights.shape[1]):
                moved[c, 0, j] += x * weights[i, j]
                moved[c, 1, j] += weights[i, j]
            sums[c, 0] += x
            sums[c, 1] += size
            sums[c, 2] += size * size
            sums[c, 3] += x * x / size
            sums[c, 4] += 1.0
    for code in range(last):
        present[k] = code
        k += sums[code, 4] > 0
        for j in range(weights.shape[1]):
            moved[last, 0, j] += moved[code, 0, j]
            moved[last, 1, j] += moved[code, 1, j]
        for j in range(5):
            sums[last, j] += sums[code, j]
    return n, k


@compiled
def _start(classes: Indices, sums: Floats, work: Floats) -> None:
    for j, c in enumerate(classes):
        work[j, _THETA] = np.log(max(sums[c, 0], 0.5) / sums[c, 1])


@compiled
def _ways(counts: Indices, table: Floats, node: int) -> float:
    """Return Σ log Γ(x + r)/Γ(r)x!."""
    total, r = 0.0, _SHAPES[node]
    for x in counts:
        if x < _TABULATED:
            total += table[np.uintp(x), np.uintp(node)]
        else:  # Stirling's series for both, arranged so that nothing large cancels
            a, b = x + r, x + 1.0
            total += (r - 1) * (np.log(a) - 1 - 1 / (12 * a * b)) - _LOG_GAMMA_SHAPES[node]
            total += (x + 0.5) * np.log1p((r - 1) / b)
    return total


@compiled
def _over_dispersion(
    counts: Indices,
    ways: Floats,
    table: Floats,
    moved: Floats,
    classes: Indices,
    nodes: Floats,
    work: Floats,
    kappa: float,
    node: int,
    centre: float,
    spread: float,
) -> tuple[float, int, float]:
    """Climb the grid to the mode of log φ; return the log integral, the best node and the mode."""
    below = middle = above = np.nan
    while True:
        if middle != middle:
            at = node
        elif below != below and not above > middle:
            at = node - 1
        elif above != above and not below > middle:
            at = node + 1
        elif below > middle and node > 1:
            node, below, middle, above = node - 1, np.nan, below, middle
            continue
        elif above > middle and node < _LAST - 1:
            node, below, middle, above = node + 1, middle, above, np.nan
            continue
        else:
            break
        if ways[at] != ways[at]:
            ways[at] = _ways(counts, table, at)
        height = ways[at] + _over_means(moved, classes, nodes, work, kappa, at)
        height = height - 0.5 * ((LOG_DISPERSIONS[at] - centre) / spread) ** 2
        height = height if height == height else -1e300
        below, middle, above = (
            height if at < node else below,
            height if at == node else middle,
            height if at > node else above,
        )
    if not (below <= middle and above <= middle):  # the mode is at the end of the grid
        return middle + np.log(STEP / spread), node, LOG_DISPERSIONS[node]
    # Through the three heights goes a − b·t − c·exp(−t), the shape of a log variance's likelihood.
    c = max(2 * middle - below - above, 1e-9) / (2 * np.cosh(STEP) - 2)
    b = (c * np.sinh(STEP) - (above - below) / 2) / STEP
    shift = np.log(c / b)
    peak = middle + c - b - b * shift
    return peak - 0.5 * np.log(max(b * spread * spread, 0.25)), node, LOG_DISPERSIONS[node] + shift


@compiled
def _over_means(
    moved: Floats, classes: Indices, nodes: Floats, work: Floats, kappa: float, node: int
) -> float:
    """Integrate the class means out at one dispersion, starting from the θ in ``work``."""
    k, r = len(classes), _SHAPES[node]
    pull, dispersion = kappa if k > 1 else 0.0, 1 / r
    for step in range(100):
        centre, shared, room, penalty = 0.0, 0.0, 1.0, 0.0
        for j in range(k):
            centre += work[j, _THETA] / k
        for j in range(k):
            c, offset = classes[j], work[j, _THETA] - centre
            mean = work[j, _MEAN] = np.exp(work[j, _THETA])
            slope = curvature = 0.0
            for i in range(len(nodes)):
                expected = nodes[i] * mean
                share = r / (r + expected)
                slope += share * (moved[c, 0, i] - moved[c, 1, i] * expected)
                curvature += (
                    share * share * expected * (moved[c, 0, i] * dispersion + moved[c, 1, i])
                )
            inverse = work[j, _INVERSE] = 1 / (max(curvature, 1e-9) + pull)
            work[j, _SLOPE] = slope - pull * offset
            shared += work[j, _SLOPE] * inverse * pull / k
            room -= inverse * pull / k
            penalty += pull * offset * offset
        length, longest, shared = 0.0, 1.0, shared / room
        for j in range(k):
            move = (work[j, _SLOPE] + shared) * work[j, _INVERSE]
            length += move * work[j, _SLOPE]
            work[j, _SLOPE], longest = move, max(longest, abs(move))
        if length < _TOLERANCE or step == 99:
            break
        for j in range(k):
            work[j, _THETA] += work[j, _SLOPE] / longest * (1.0 if step < 30 else 0.5)
    total, volume = 0.5 * (length - penalty), 2 * np.pi / (k * room)
    for j in range(k):
        c = classes[j]
        for i in range(len(nodes)):
            odds = nodes[i] * work[j, _MEAN] * dispersion
            total -= moved[c, 0, i] * np.log1p(1 / odds) + r * moved[c, 1, i] * np.log1p(odds)
        volume *= work[j, _INVERSE] * (kappa if j else 1.0)
        if volume < 1e-200:
            total, volume = total + 0.5 * np.log(volume), 1.0
        work[j, _THETA] += work[j, _SLOPE] / longest
    return total + 0.5 * np.log(volume)
