"""The linear model x = Zγ + Yβ + u + e, fitted to many genes that each have gaps of their own.

The nuisance γ is free. So are the group effects u, if every group holds several classes. If only
some do, they are random, with a correlation ρ between the samples of a group.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Cells
from bayesgenes.design.design import Design
from bayesgenes.training.solved import Part, Solved
from bayesgenes.training.sums import Linear, Sums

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
        self.free_groups = bool(self.rho[0, 0] == 1)
        self._group = np.zeros(len(Z), np.intp)
        if design.pairs is not None and self.free_groups:
            self._group = design.pairs.T.tocsr().indices.astype(np.intp)

    def solved(self, X: Floats, genes: Indices) -> Solved:
        """Add up the genes' sums, at every ρ."""
        return self._solved(X, genes, self.q + self.n_classes, self.precision)

    def fit(self, X: Floats, genes: Indices, blind: bool = False) -> Floats:
        """Return every cell's fitted value, gaps included. Random groups are ignored."""
        solved = self._solved(X, genes, self.q + self.n_classes * (not blind), self.precision[:1])
        return next(self.fitted(solved, X, blind))

    def fitted(self, solved: Solved, X: Floats, blind: bool = False) -> Iterator[Floats]:
        """Yield what ``fit`` gives under each view's labels."""
        beta, (Z, pairs), W = solved.coefficients(blind), self.linear_of(solved.genes), None
        if self.free_groups:
            W = ~np.isnan(X := X - solved.level)
            X = np.fmin(X, 0.0, out=X)
        for view in range(Z.shape[2]):
            linear = Linear(Z[:, : len(beta), view, None], pairs if self.free_groups else None)
            fitted = linear.fitted(X, W, self.precision[:1], beta[:, view])
            fitted += solved.level
            yield fitted

    def whiten(self, X: Floats, precision: float) -> Floats:
        """Return what the nuisance leaves of complete columns, so that X'X is their ``total``."""
        basis, X = self.basis(precision), self.grouped(X, precision)
        return X - basis @ (basis.T @ X)

    def basis(self, precision: float) -> Floats:
        """Return orthonormal columns that span the ``grouped`` nuisance."""
        nuisance = self.grouped(self.design.nuisance, precision)
        basis, lengths, _ = np.linalg.svd(nuisance, full_matrices=False)
        return basis[:, lengths > 1e-5]

    def grouped(self, X: Floats, precision: float) -> Floats:
        """Multiply by the symmetric matrix that whitens the groups' effects."""
        if (pairs := self.design.pairs) is None:
            return X
        sizes = pairs.sum(axis=1)[:, None]
        X = X - pairs.T @ (pairs @ X * (1 - np.sqrt(precision / (precision + sizes))) / sizes)
        return X if self.free_groups else X * np.sqrt(1 + 1 / precision)

    def whitened(self, X: Floats, genes: Indices, precision: float) -> list[Floats]:
        """Whiten genes, with each gap filled by what the nuisance expects there."""
        X = X - self.fit(X, genes, blind=True)
        np.putmask(X, np.isnan(X), 0.0)
        return [X if self.design.pairs is None or self.free_groups else self.whiten(X, precision)]

    @cached_property
    def information(self) -> Floats:
        """The (classes, classes) precision of the class means of a gene without gaps."""
        return self.complete().ZtZ[:, :, 0, 0, 0]

    def complete(self) -> Sums:
        """Return what the nuisance leaves of the sums of a gene without gaps."""
        return self.linear.sums(np.zeros((len(self._group), 1)), None, self.precision).eliminate(
            self.q
        )

    @cached_property
    def studentising(self) -> Floats:
        """(samples, 1): 1/√(1 − leverage), which gives residuals one variance; NaN if none."""
        Z, room = self.design.nuisance, np.ones(len(self.linear.Z))
        if (pairs := self.design.pairs) is not None and self.free_groups:
            sizes = pairs.T @ pairs.sum(axis=1)
            Z, room = Z - pairs.T @ (pairs @ Z) / sizes[:, None], 1 - 1 / sizes
        basis, lengths, _ = np.linalg.svd(Z, full_matrices=False)
        room = room - (basis[:, lengths > 1e-5] ** 2).sum(axis=1)
        return np.where(room > 1e-6, room, np.nan)[:, None] ** -0.5

    def level(self, X: Floats) -> Floats:
        """The top of each gene, or of each free group. Distances from it lose no precision."""
        return levels(X, self._group)[self._group if self.free_groups else 0]

    def _solved(self, X: Floats, genes: Indices, p: int, precision: Floats) -> Solved:
        level = self.level(X)
        X = np.subtract(X, level, dtype=np.float64, order="C")
        return Solved(self.design, genes, level, self._parts(X, genes, p, precision))

    def _parts(self, X: Floats, genes: Indices, p: int, precision: Floats) -> Iterator[Part]:
        """Yield the sums of the first p columns as if no gene had gaps, and again where some do."""
        Z, random = self.linear.Z[:, :p], len(precision) > 1
        pairs = self.design.pairs if self.free_groups or random else None

        def part(places: Indices, Z: Floats, X: Floats, seen: Mask | None) -> Part:
            sums, groups = Linear(Z, pairs).sums(X, seen, precision), 0
            if pairs is not None and random:
                groups = pairs.shape[0] if seen is None else np.count_nonzero(pairs @ seen, axis=0)
            return Part(places, sums, self.q, groups)

        gaps, places = np.isnan(X).any(axis=0), np.arange(len(genes))
        if self.irregular is not None:
            gaps |= np.isin(genes, self.irregular.genes)
        if np.count_nonzero(gaps) <= _MOSTLY * len(gaps):
            yield part(places, Z, X, None)
            places = places[gaps]
        width = 16 + CELLS_PER_CHUNK // max(p * p * len(precision), len(X)) // Z.shape[2]
        for start in range(0, len(places), width):
            some = places[start : start + width]
            values = X if len(some) == len(genes) else X.take(some, axis=1)
            seen, own = values == values, self.linear_of(genes[some]).Z[:, :p]
            yield part(some, own, np.fmin(values, 0.0, out=values), seen)

    def linear_of(self, genes: Indices) -> Linear:
        """A mean of only some repeats belongs to the batches and covariates of those alone."""
        if self.irregular is None:
            return self.linear
        rows, odd, sheet = self.irregular.where(np.isin(self.irregular.genes, genes))
        Z = self.linear.Z.repeat(len(genes), axis=3)
        places = (order := genes.argsort())[genes.searchsorted(odd, sorter=order)]
        Z[rows, : self.q, :, places] = self.design.columns(sheet)[..., None]
        return self.linear._replace(Z=Z)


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
