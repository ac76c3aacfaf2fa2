"""The linear model x = Zγ + Yβ + u + e, fitted to many genes that each have gaps of their own.

The nuisance γ is free. So are the group effects u, if every group holds several classes. If only
some do, they are random, with a correlation ρ between the samples of a group.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Cells
from bayesgenes.design.design import Design
from bayesgenes.training.solved import Part, Solved
from bayesgenes.training.sums import NO_INFORMATION, Linear, Sums

# Sums of products for this many cells stay in the processor's cache.
CELLS_PER_CHUNK = 2**19
# If over this share of the genes have gaps, it does not pay to treat the others apart.
_MOSTLY = 0.6


class LeastSquares:
    """The model of one design. Methods take (samples, genes) values, and those genes' positions.

    ``labels``, of shape (views, samples), fits several sets of labels at once.
    """

    def __init__(
        self, design: Design, irregular: Cells | None = None, labels: Indices | None = None
    ) -> None:
        self.design, self.irregular, self.rho = design, irregular, design.rho[:, None]
        self.q, self.n_classes = design.nuisance.shape[1], len(design.outcome.labels)
        tested = [design.tested]
        if labels is not None:
            tested = [design.outcome.recoded(y).columns_given(design.nuisance) for y in labels]
        Z = np.stack([np.hstack([design.nuisance, Y]) for Y in tested], axis=2)
        self.linear = Linear(Z[..., None], design.pairs)
        with np.errstate(divide="ignore"):
            self.precision = (1 - self.rho) / self.rho
        self.finite_precisions = np.minimum(self.precision[:, 0], 1e12)  # as whitening needs them
        self.free_groups = bool(self.rho[0, 0] == 1)
        self._group, self._bases = np.zeros(len(Z), np.intp), dict[float, Floats]()
        if design.pairs is not None and self.free_groups:
            self._group = design.pairs.T.tocsr().indices.astype(np.intp)

    def solved(self, X: Floats, genes: Indices) -> Solved:
        """Add up the genes' sums, at every ρ."""
        return self._solved(X, genes, self.q + self.n_classes, self.precision)

    def fit(
        self, X: Floats, genes: Indices, blind: bool = False, precision: float | None = None
    ) -> Floats:
        """Return every cell's fitted value, gaps included. Random groups need a ``precision``."""
        given = self.precision[:1] if precision is None else np.full((1, 1), precision)
        solved = self._solved(X, genes, self.q + self.n_classes * (not blind), given)
        return self.fitted(solved, X, blind)

    def fitted(self, solved: Solved, X: Floats, blind: bool = False) -> Floats:
        """As ``fit``, given the sums."""
        beta, precision, W = solved.coefficients(blind), solved.precision[:1], None
        linear = self._used(self.linear_of(solved.genes), len(beta), precision)
        if linear.pairs is not None:
            W = ~np.isnan(X := X - solved.level)
            X = np.fmin(X, 0.0, out=X)
        fitted = linear.fitted(X, W, precision, beta)
        fitted += solved.level
        return fitted

    def whiten(self, X: Floats, precision: float) -> Floats:
        """Return what the nuisance leaves of complete columns, so that X'X is their ``total``."""
        basis, X = self.basis(precision), self.grouped(X, precision)
        return X - basis @ (basis.T @ X)

    def basis(self, precision: float) -> Floats:
        """Return orthonormal columns that span the ``grouped`` nuisance."""
        if precision not in self._bases:
            self._bases[precision] = _span(self.grouped(self.design.nuisance, precision))
        return self._bases[precision]

    def has_clear_rank(self) -> bool:
        """Tell whether no column is so nearly redundant that sums and ``basis`` may disagree."""
        ends = self.finite_precisions[[0, -1]]
        columns = np.array([self.grouped(self.design.nuisance, each) for each in ends])
        lengths = np.linalg.svdvals(columns) / np.sqrt(columns.shape[1])
        return not ((lengths > 1e-10) & (lengths < 1e-3)).any()

    def grouped(self, X: Floats, precision: float) -> Floats:
        """Multiply by the symmetric matrix that whitens the groups' effects."""
        if (pairs := self.design.pairs) is None:
            return X
        sizes = pairs.sum(axis=1)[:, None]
        X = X - pairs.T @ (pairs @ X * (1 - np.sqrt(precision / (precision + sizes))) / sizes)
        return X if self.free_groups else X * np.sqrt(1 + 1 / precision)

    def whitened(self, X: Floats, genes: Indices, precisions: Iterable[float]) -> Iterator[Floats]:
        """Whiten genes at each precision, with gaps filled by what the nuisance expects there."""
        X = X - self.fit(X, genes, blind=True)
        gaps = np.isnan(X)
        if len(self.rho) == 1:
            np.putmask(X, gaps, 0.0)
            yield X
            return
        some = np.flatnonzero(gaps.any(axis=0))
        gappy, cells = X.take(some, axis=1), gaps[:, some]
        for precision in precisions:
            X[gaps] = self.fit(gappy, genes[some], True, precision)[cells]
            yield self.whiten(X, precision)

    @cached_property
    def information(self) -> Floats:
        """The (classes, classes) precision of the class means of a gene without gaps."""
        return self.complete().ZtZ[:, :, 0, 0, 0]

    def complete(self) -> Sums:
        """Return what the nuisance leaves of the sums of a gene without gaps."""
        sums = self.linear.sums(np.zeros((len(self._group), 1)), None, self.precision)
        return sums.eliminate(self.q)

    @cached_property
    def studentising(self) -> Floats:
        """(samples, 1): 1/√(1 − leverage), which gives residuals one variance; NaN if none."""
        Z, room = self.design.nuisance, np.ones(len(self.linear.Z))
        if (pairs := self.design.pairs) is not None and self.free_groups:
            sizes = pairs.T @ pairs.sum(axis=1)
            Z, room = Z - pairs.T @ (pairs @ Z) / sizes[:, None], 1 - 1 / sizes
        room = room - (_span(Z) ** 2).sum(axis=1)
        return np.where(room > 1e-6, room, np.nan)[:, None] ** -0.5

    def level(self, X: Floats) -> Floats:
        """The top of each gene, or of each free group. Distances from it lose no precision."""
        return levels(X, self._group)[self._group if self.free_groups else 0]

    def _solved(self, X: Floats, genes: Indices, p: int, precision: Floats) -> Solved:
        level = self.level(X)
        X = np.subtract(X, level, dtype=np.float64, order="C")
        return Solved(self.design, genes, level, precision, self._parts(X, genes, p, precision))

    def _parts(self, X: Floats, genes: Indices, p: int, precision: Floats) -> Iterator[Part]:
        """Yield the sums of the first p columns as if no gene had gaps, and again where some do."""

        def part(places: Indices, linear: Linear, X: Floats, seen: Mask | None) -> Part:
            sums, pairs = self._used(linear, p, precision).sums(X, seen, precision), linear.pairs
            if pairs is None or len(precision) == 1:
                return Part.of(places, sums, self.q)
            groups = pairs.shape[0] if seen is None else np.count_nonzero(pairs @ seen, axis=0)
            return Part.of(places, sums, self.q, groups)

        gaps, places = np.isnan(X).any(axis=0) | self._own_columns(genes), np.arange(len(genes))
        if np.count_nonzero(gaps) <= _MOSTLY * len(genes):
            yield part(places, self.linear, X, None)
            places = np.flatnonzero(gaps)
        cells = max(p * p * len(precision), len(X)) * self.linear.Z.shape[2]
        width = 16 + CELLS_PER_CHUNK // cells
        for start in range(0, len(places), width):
            some = places[start : start + width]
            values = X if len(some) == len(genes) else X.take(some, axis=1)
            seen, own = values == values, self.linear_of(genes[some])
            yield part(some, own, np.fmin(values, 0.0, out=values), seen)

    @staticmethod
    def _used(linear: Linear, p: int, precision: Floats) -> Linear:
        return Linear(linear.Z[:, :p], linear.pairs if np.isfinite(precision).any() else None)

    def _own_columns(self, genes: Indices) -> Mask | bool:
        return self.irregular is not None and np.isin(genes, self.irregular.genes)

    def linear_of(self, genes: Indices) -> Linear:
        """A mean of only some repeats belongs to the batches and covariates of those alone."""
        if self.irregular is None:
            return self.linear
        rows, odd, sheet = self.irregular.where(np.isin(self.irregular.genes, genes))
        Z = self.linear.Z.repeat(len(genes), axis=3)
        places = (order := genes.argsort())[genes.searchsorted(odd, sorter=order)]
        Z[rows, : self.q, :, places] = self.design.columns(sheet)[..., None]
        return self.linear._replace(Z=Z)


class Dealt(LeastSquares):
    """The model of genes that each have the labels of one view of another model.

    In place of a gene's position, methods take that of its view.
    """

    def __init__(self, views: LeastSquares) -> None:
        super().__init__(views.design)
        self._Z = views.linear.Z[..., 0]
        self.tested = self._Z[:, self.q :].T

    def linear_of(self, genes: Indices) -> Linear:
        return self.linear._replace(Z=self._Z.take(genes, axis=2)[:, :, None])

    def _own_columns(self, genes: Indices) -> bool:
        return True


def _span(Z: Floats) -> Floats:
    basis, lengths, _ = np.linalg.svd(Z, full_matrices=False)
    return basis[:, lengths**2 > NO_INFORMATION * len(Z)]


def levels(X: Floats, group: Indices) -> Floats:
    """Return each group's largest value of each gene, or NaN."""
    if not group.any():
        return np.fmax.reduce(X, keepdims=True, dtype=np.float64)
    order, sizes = group.argsort(kind="stable"), np.bincount(group)
    starts = sizes.cumsum() - sizes
    largest = X[order[starts]].astype(np.float64, copy=False)
    for place in range(1, sizes.max()):
        some = slice(None) if place < sizes.min() else np.flatnonzero(sizes > place)
        largest[some] = np.fmax(largest[some], X[order[starts[some] + place]])
    return largest
