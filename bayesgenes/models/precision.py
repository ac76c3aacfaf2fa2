"""An inverse covariance between samples, held so that its cost is linear in their number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask

# The equations of about this many gaps are solved at a time.
_GAPS_AT_ONCE = 2**12
# A trace of a ridge makes the values in gaps unique, although a class may be all gaps.
_RIDGE = 1e-10


@dataclass(frozen=True, eq=False)
class Precision:
    """Q = G·diag(``weights``)·G − ``maps``′·diag(``shares``)·``maps``, with weights of about 1.

    ``grouped`` multiplies by G, the symmetric matrix that whitens the effects of groups, if any.
    """

    grouped: Callable[[Floats], Floats] | None
    weights: Floats
    maps: Floats
    shares: Floats

    def times(self, X: Floats) -> Floats:
        return self._weighted(X) - self.maps.T * self.shares @ (self.maps @ X)

    def lengths(self, X: Floats) -> Floats:
        """Return x′Qx of each column."""
        return self._less(X, self.shares @ (self.maps @ X) ** 2)

    def fill(self, X: Floats, gaps: Mask) -> None:
        """Give the gaps of X the values that make each x′Qx least."""
        slopes = self.times(X)
        for genes, rows in _alike(gaps):
            cells = rows, genes[:, None]
            X[cells] -= self._solve(rows, slopes[cells][..., None])[..., 0]

    def sums(self, X: Floats, gaps: Mask, contrasts: Floats, others: Floats) -> list[Floats]:
        """Return each x′Qx, what the squares of ``contrasts @ X`` add to it, and ``others @ X``.

        X has 0 in its gaps. They take the values that suit each sum best, and so are left out.
        """
        maps, own, d = np.vstack([self.maps, contrasts, others]), len(self.maps), len(contrasts)
        mapped, by_sample = maps @ X, maps.T.copy()
        weighted = self._weighted(X) if self.grouped else X  # which is read only in the gaps
        fall, added = self.shares @ mapped[:own] ** 2, squares(mapped[own : own + d])
        for genes, rows in _alike(gaps):
            at_gaps, some = by_sample[rows], mapped.T[genes]
            slope = weighted[rows, genes[:, None], None]
            slope -= at_gaps[..., :own] @ (some[:, :own] * self.shares)[..., None]
            steps = self._solve(rows, np.concatenate([slope, at_gaps[..., own : own + d]], axis=2))
            step, slope = steps[..., 0], slope[..., 0]
            fall[genes] += dots(step.T, (slope + _RIDGE * step).T)
            some = some[:, own:] - (step[:, None] @ at_gaps[..., own:])[:, 0]
            # What the gaps leave unknown adds to the variance of the contrasts.
            variance = np.eye(d) + at_gaps[..., own : own + d].swapaxes(1, 2) @ steps[..., 1:]
            added[genes] = dots(some.T[:d], np.linalg.solve(variance, some[:, :d, None]).T[0])
            mapped[own:, genes] = some.T
        return [self._less(X, fall), added.clip(0), mapped[own + d :].copy()]

    def _solve(self, rows: Indices, right: Floats) -> Floats:
        """Solve each gene's equations in Q[rows, rows], by Woodbury's identity if that is less."""
        if self.grouped or rows.shape[1] <= len(self.maps):
            equations = self._matrix.take(rows[..., None] * len(self.weights) + rows[:, None])
            return np.linalg.solve(equations, right)
        at_gaps, weights = self._by_sample[rows], self.weights[rows, None] + _RIDGE
        back = (at_gaps * self.shares / weights).swapaxes(1, 2)
        inner = np.linalg.solve(np.eye(len(self.maps)) - back @ at_gaps, back @ right)
        return (right + at_gaps @ inner) / weights

    @cached_property
    def _by_sample(self) -> Floats:
        return self.maps.T.copy()

    @cached_property
    def _matrix(self) -> Floats:
        matrix = self._weighted(np.eye(len(self.weights)))
        matrix -= self.maps.T * self.shares @ self.maps
        matrix.flat[:: len(matrix) + 1] += _RIDGE
        return matrix

    def _less(self, X: Floats, part: Floats) -> Floats:
        """Subtract from the weighted squares. An exact fit leaves only rounding error, so 0."""
        X = self.grouped(X) if self.grouped else X
        total = np.einsum("i,ig,ig->g", self.weights, X, X)
        return np.where(total - part > 1e-11 * total, total - part, 0.0)

    def _weighted(self, X: Floats) -> Floats:
        if self.grouped is None:
            return self.weights[:, None] * X
        return self.grouped(self.weights[:, None] * self.grouped(X))


def dots(A: Floats, B: Floats) -> Floats:
    return np.einsum("ig,ig->g", A, B)


def squares(Z: Floats) -> Floats:
    return dots(Z, Z)


def _alike(gaps: Mask) -> Iterator[tuple[Indices, Indices]]:
    """Yield sets of genes with the same number of gaps, and the (genes, gaps) rows of those."""
    rows, genes = np.divmod(np.flatnonzero(gaps), gaps.shape[1])
    counts = np.bincount(genes)
    rows, first = rows[np.argsort(genes * len(gaps) + rows)], counts.cumsum() - counts
    for k in np.flatnonzero(np.bincount(counts)[1:]) + 1:
        alike, most = np.flatnonzero(counts == k), 1 + _GAPS_AT_ONCE // k
        for start in range(0, len(alike), most):
            some = alike[start : start + most]
            yield some, rows[first[some, None] + np.arange(k)]
