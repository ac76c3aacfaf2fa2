"""The negative binomial regressions of some genes: their evidence, and their class means."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.models.counts_integral import (
    CLIMB,
    LOG_DISPERSIONS,
    ONE_NODE,
    STEP,
    SWEEP,
    Explored,
    Regressions,
    explore,
    ways_table,
)
from bayesgenes.models.laplace import about_peak
from bayesgenes.training.view import Training

# A batch or patient without reads would have a log mean of −∞ under a flat prior. This precision
# is an SD of about 3, a factor of 25.
VAGUE = 0.1
# The weights that move samples onto rows are dense, so there must be few rows.
_MOST_MOVED = 200
# A top is flat if its curvature in log φ is under this share of the prior's.
_FLAT = 0.6
_SIDES = np.arange(-1, 2)[:, None]


@dataclass(frozen=True, eq=False)
class Libraries:
    """What all genes share: the samples' sizes, and the rows of the design that stand for them.

    Attributes
    ----------
    design, log_sizes : the rows, as in ``Regressions``
    weights : (rows, samples), which moves the samples onto the rows; None if they are the rows
    classes : (classes, rows) indicators
    group_precision : that of the groups' effects, in units of that of one sample's log count
    """

    sizes: Floats
    design: tuple[Indices, Indices, Floats]
    log_sizes: Floats
    weights: Floats | None
    classes: Floats
    n_groups: int
    n_nuisance: int
    group_precision: float

    @classmethod
    def of(cls, training: Training, sizes: Floats) -> "Libraries":
        design, logs, weights, precision = training.design, np.log(sizes), None, 0.0
        Z, k = np.hstack([design.nuisance[:, 1:], design.outcome.columns]), training.n_classes
        if design.pairs is None:
            Z, logs, weights = _moved(Z, logs)
            matrix = sparse.csr_array(Z)
        else:
            precision = training.group_precision(lambda X: np.log1p(X / sizes[:, None]))
            matrix = sparse.hstack([design.pairs.T, Z], "csr").sorted_indices()
        rows = matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp), matrix.data
        widths = matrix.shape[1] - Z.shape[1], Z.shape[1] - k
        return cls(sizes, rows, logs, weights, Z[:, -k:].T.copy(), *widths, precision)

    @property
    def has_effects(self) -> bool:
        return self.n_groups + self.n_nuisance > 0


def _moved(Z: Floats, logs: Floats) -> tuple[Floats, Floats, Floats | None]:
    """Interpolate between a few log sizes for each kind of sample, if that makes fewer rows."""
    centre, reach = (logs.max() + logs.min()) / 2, np.ptp(logs) / 2 + 1e-9
    # log(1 + u) has poles at ±iπ in log size, which sets how fast the interpolation converges.
    n = max(math.ceil((10 + 2 * reach) / math.asinh(np.pi / reach)), 3) if reach > 2e-9 else 1
    kinds, kind = np.unique(Z, axis=0, return_inverse=True)
    if n * len(kinds) > min(len(Z), _MOST_MOVED):
        return Z, logs, None
    angles, orders = np.pi * (np.arange(n) + 0.5) / n, np.arange(n)  # of Chebyshev's points
    at_samples = np.cos(np.outer(np.arccos((logs - centre) / reach), orders))
    inverse = np.cos(np.outer(orders, angles)) * np.where(orders, 2 / n, 1 / n)[:, None]
    weights = np.zeros((len(kinds), n, len(Z)))
    weights[kind.ravel(), :, np.arange(len(Z))] = at_samples @ inverse
    nodes = np.tile(centre + reach * np.cos(angles), len(kinds))
    return kinds.repeat(n, axis=0), nodes, weights.reshape(-1, len(Z))


class Weighed(NamedTuple):
    """The results of some genes, on the last axis. ``beta`` and ``factor`` are as in ``Explored``.

    ``number`` counts each class's values.
    """

    log_null: Floats
    log_bf: Floats
    dispersion: Floats
    beta: Floats
    factor: Floats
    number: Floats


class NegativeBinomials:
    """The (samples, genes) counts X, which it overwrites, with log φ ~ N(centre, spread²)."""

    def __init__(self, libraries: Libraries, X: Floats, centre: Floats, spread: float) -> None:
        self.libraries, self.X, self.centre, self.spread = libraries, X, centre, spread
        X[gaps := np.isnan(X)] = 0.0
        if (weights := libraries.weights) is None:
            reads, seen = X, 1.0 - gaps
        else:
            reads, gappy = weights @ X, np.flatnonzero(gaps.any(axis=0))
            seen = weights.sum(axis=1, keepdims=True).repeat(X.shape[1], axis=1)
            seen[:, gappy] = weights @ ~gaps[:, gappy]
        self.by_row, self.ways = (reads, seen), np.full((X.shape[1], len(LOG_DISPERSIONS)), np.nan)
        # By class and gene: the reads, and the sums of the sizes' powers 0, 1 and 2.
        powers = libraries.classes * np.exp(np.arange(3)[:, None, None] * libraries.log_sizes)
        self.reads, (self.number, self.depth, self.squared_depth) = powers[0] @ reads, powers @ seen
        self.depth += 1e-12
        self.level = level = np.maximum(self.reads.sum(axis=0), 0.5) / self.depth.sum(axis=0)
        precision = libraries.group_precision / (np.exp(centre) + 1 / level)
        self.group_precision = np.maximum(precision, VAGUE)
        others = np.zeros((libraries.n_groups + libraries.n_nuisance, len(level)))
        log_means = np.log((self.reads + 0.5) / (self.depth + 0.5 / level))
        self.start = np.concatenate([others, log_means])

    def weigh(self, kappa: float) -> Weighed:
        k, libraries = len(self.reads), self.libraries
        log_linked, mode, linked = self._integrate(kappa, self.start, self._rough_node())
        level = (self.depth * np.exp(linked.beta[-k:])).sum(axis=0) / self.depth.sum(axis=0)
        start = np.concatenate([linked.beta[:-k], np.log(level)[None]])
        log_null = self._integrate(kappa, start, linked.node)[0]
        log_bf = log_linked - log_null + ((k - 1) * math.log(kappa) - math.log(k)) / 2
        log_null += libraries.n_groups / 2 * np.log(self.group_precision)
        log_null += libraries.n_nuisance / 2 * math.log(VAGUE) - math.log(self.spread)
        log_null *= self.reads.any(axis=0)
        return Weighed(log_null, log_bf, np.exp(mode), linked.beta, linked.factor, self.number)

    def class_means(self, found: Weighed) -> tuple[Floats, Floats, Floats]:
        """Return the unshrunken means, the same kept above 0, and the variance of their logs.

        Under a design that is a full covariance, from a fit with next to no prior on the classes.
        """
        if not self.libraries.has_effects:
            more = self.reads + 0.5  # half a read keeps the interval of an empty class open
            variance = 1 / more + found.dispersion * self.squared_depth / self.depth**2
            return self.reads / self.depth, more / self.depth, variance
        free = self._explore(VAGUE, found.beta, _nearest_node(np.log(found.dispersion)), ONE_NODE)
        ratios, reads = np.exp(free.beta[-len(self.reads) :]), (1 / self.libraries.sizes) @ self.X
        means = ratios * reads / np.maximum((self.number * ratios).sum(axis=0), 1e-300)
        # The classes' mean is that of a reference batch. In its place comes that of all samples.
        covariance = covariance_of(free.factor)
        for axis in (0, 1):
            covariance -= covariance.mean(axis=axis, keepdims=True)
        of_level = (found.dispersion + 1 / self.level) / np.maximum(self.number.sum(axis=0), 1)
        return means, means, covariance + of_level

    def on_grid(self, kappa: float) -> Floats:
        """Return the class model's (genes, nodes) log integrand at the nodes of a sweep."""
        first = np.zeros(len(self.centre), np.intp)
        return self._explore(kappa, self.start, first, SWEEP).heights[:, ::SWEEP]

    def _explore(self, kappa: float, beta: Floats, node: Indices, stride: int = CLIMB) -> Explored:
        """``beta`` ends with a log mean for each class, or with one for all in the null model."""
        libraries, (starts, columns, values) = self.libraries, self.libraries.design
        q, k = libraries.n_nuisance, len(beta) - libraries.n_groups - libraries.n_nuisance
        precision = np.diag([VAGUE] * q + [kappa] * k)
        precision[q:, q:] -= kappa / k  # the mean of the classes is flat
        rows = starts, np.minimum(columns, len(beta) - 1), values, libraries.log_sizes
        parts: Any = *rows, *self.by_row, precision, self.group_precision, self.centre, self.spread
        model, table = Regressions(*parts), ways_table()
        heights, factor = np.full(self.ways.shape, np.nan), np.empty((k, k, len(node)))
        found = Explored(heights, node.copy(), np.empty(beta.shape), factor)
        explore(model, self.X, table, self.ways, beta.copy(), node.copy(), stride, found)
        return found

    def _rough_node(self) -> Indices:
        """A moment estimate of log φ, pulled towards the trend, starts the search near the mode."""
        n, level = self.number.sum(axis=0), self.level
        squares = (1 / self.libraries.sizes) @ self.X**2 - (self.reads**2 / self.depth).sum(axis=0)
        rough = np.maximum((squares / level - n + 2) / (level * self.depth.sum(axis=0)), 1e-5)
        trust = n * self.spread**2 / 2 * (rough * level / (1 + rough * level)) ** 2
        return _nearest_node((trust * np.log(rough) + self.centre) / (trust + 1))

    def _integrate(
        self, kappa: float, beta: Floats, node: Indices
    ) -> tuple[Floats, Floats, Explored]:
        """Return the log integral over the coefficients and log φ, and the mode of log φ."""
        found = self._explore(kappa, beta, node)
        node, n_nodes = found.node, len(LOG_DISPERSIONS)
        sides = _SIDES * ((node > 0) & (node < n_nodes - 1))
        three = found.heights.take(n_nodes * np.arange(len(node)) + node + sides)
        area, shift = about_peak(three, STEP)
        # A flat top, or one at an end of the grid, says little of the width. So add up the grid.
        if (flat := 2 * three[1] - three[0] - three[2] < _FLAT * (STEP / self.spread) ** 2).any():
            heights = self._explore(kappa, beta, n_nodes * ~flat, SWEEP).heights[flat, ::SWEEP]
            area[flat] = np.logaddexp.reduce(heights, axis=1) + math.log(SWEEP * STEP)
        return area, LOG_DISPERSIONS[node] + shift, found


def covariance_of(factor: Floats) -> Floats:
    """Return the (classes, classes, genes) covariance U⁻¹DU⁻ᵀ, given the ``factor`` U."""
    inverse = np.zeros(factor.shape)
    for a in reversed(range(len(factor))):
        inverse[a] = -np.einsum("bg,bcg->cg", factor[a, a + 1 :], inverse[a + 1 :])
        inverse[a, a] = 1.0
        inverse[a] /= factor[a, a]
    return np.einsum("akg,kkg,bkg->abg", inverse, factor, inverse)


def _nearest_node(log_dispersion: Floats) -> Indices:
    place = np.rint((log_dispersion - LOG_DISPERSIONS[0]) / STEP)
    return np.minimum(np.maximum(place, 0), len(LOG_DISPERSIONS) - 1).astype(np.intp)
