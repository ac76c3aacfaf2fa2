"""The linear model x = Zγ + Yβ + u + e, fitted to many genes that each have gaps of their own.

The nuisance γ is free. So are the group effects u, if every group holds several classes. If only
some do, they are random, with a correlation ρ between the samples of a group.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.moments import Cells
from bayesgenes.design.design import LOG_MASS, Design
from bayesgenes.training.sums import Linear, Sums

# Sums of products for this many cells stay in the processor's cache.
CELLS_PER_CHUNK = 2**19
# What is left of a gene that the nuisance explains is rounding error, under this share of it.
_ROUNDING = 1e-13
# If over this share of the genes have gaps, it does not pay to treat the others apart.
_MOSTLY = 0.6

Step = Callable[[Linear, Floats, Floats | None], Sequence[Floats]]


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
        # Sums are in units of the variance within a group, which is this share of the whole.
        self._within = np.where(self.free_groups, 1.0, 1 - self.rho)[..., None]
        self._log_mass = LOG_MASS[:, None, None] if len(self.rho) > 1 else 0.0

    def regression(self, X: Floats, genes: Indices, kappa: float) -> list[Floats]:
        """Return the fields of ``Regression``, each with an axis for the views before the last."""

        def step(linear: Linear, X: Floats, W: Floats | None) -> Sequence[Floats]:
            null = self._null(linear, X, W)
            if not self.design.outcome.categorical:
                # It may vary only between groups, so its prior is in units of the whole variance.
                unit = self._within
                null = null._replace(ZtZ=null.ZtZ / unit, Ztx=null.Ztx / np.sqrt(unit))
            linked = null.with_prior(np.full(self.n_classes, kappa)).eliminate()
            known = (null.xtx[0] > 0) & (np.einsum("cc...->...", null.ZtZ)[0] > null.zero)
            occam = np.where(known, np.exp(np.maximum(null.log_det - linked.log_det, -690)), 1.0)
            residual = np.where(known, np.maximum(linked.xtx, 0), null.xtx)
            log_weight = self._log_mass - (null.log_det + null.n * np.log(self._within)) / 2
            squares = null.xtx / self._within, residual / self._within
            return (
                1.0 * null.n[0],
                null.xtx[0] / np.maximum(null.n[0], 1),
                *squares,
                occam,
                log_weight,
            )

        return self._each(step, X, genes)

    def estimates(self, X: Floats, genes: Indices) -> list[Floats]:
        """Return class offsets and the other fields of ``Estimates``, at the likeliest ρ."""

        def step(linear: Linear, X: Floats, W: Floats | None) -> Sequence[Floats]:
            null = self._null(linear, X, W)
            full = null.eliminate()
            df = limit = full.n[0, 0]
            best = self._log_likelihood(full).argmax(axis=0)[None]
            if linear.pairs is not None and not self.free_groups:
                # With random groups, each is one piece of evidence on a difference's variance.
                seen = np.count_nonzero(
                    linear.pairs @ (np.ones((len(X), 1)) if W is None else W), 0
                )
                limit = np.minimum(df, seen - 1 - (null.n[0, 0] - df))
            information, score, residual = (
                part[..., 0, 0, :] if len(self.rho) == 1 else _at(part, best)
                for part in (null.ZtZ, null.Ztx, full.xtx)
            )
            covariance, undetermined = pseudo_inverse(information, null.zero)
            offsets = np.einsum("ab...,b...->a...", covariance, score)
            variance = np.maximum(residual, 0) / np.maximum(df, 1)
            return offsets, covariance, variance, 1.0 * limit, undetermined

        return self._each(step, X, genes)

    def likeliest_rho(self, X: Floats, genes: Indices) -> list[Floats]:
        """Return each gene's place on the grid of ρ, blind to class."""
        return self._each(lambda *a: [self._log_likelihood(self._null(*a)).argmax(0)[0]], X, genes)

    def fit(self, X: Floats, genes: Indices, blind: bool = False) -> Floats:
        """Return every cell's fitted value, gaps included. Random groups are ignored."""

        p, level = self.q + self.n_classes * (not blind), self.level(X)

        def used(linear: Linear) -> Linear:
            return Linear(linear.Z[:, :p], linear.pairs if self.free_groups else None)

        def step(linear: Linear, X: Floats, W: Floats | None) -> Sequence[Floats]:
            sums = used(linear).sums(X, W, self.precision[:1])
            return [(sums if blind else self._unique(sums)).coefficients()[:, 0, 0]]

        (beta,), W = self._each(step, X, genes, level), None
        if self.free_groups:
            W = ~np.isnan(X := X - level)
            X[~W] = 0.0
        fitted = used(self.linear_of(genes)).fitted(X, W, self.precision[:1], beta)
        fitted += level
        return fitted

    def effects(self, X: Floats, genes: Indices) -> list[Floats]:
        """Return γ with and without the classes, their Wald statistic, and σ² with its df.

        γ lacks the intercept. Groups are ignored.
        """

        def step(linear: Linear, X: Floats, W: Floats | None) -> Sequence[Floats]:
            q, sums = self.q, Linear(linear.Z, None).sums(X, W, self.precision[:1])
            blind = sums._replace(ZtZ=sums.ZtZ[:q, :q], Ztx=sums.Ztx[:q])
            null = sums.eliminate(q)
            full = null.eliminate()
            variance = full.xtx * (full.xtx > _ROUNDING * sums.xtx) / np.maximum(full.n, 1)
            explained = (null.xtx - full.xtx) * (null.xtx > _ROUNDING * sums.xtx)
            statistic = explained / np.maximum(variance, 1e-9 * explained + 1e-300)
            effects = self._unique(sums).coefficients()[1:q], blind.coefficients()[1:]
            found = (*effects, statistic, variance, full.n)
            return [1.0 * part[..., 0, 0, :] for part in found]

        return self._each(step, X, genes)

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
        return self._null(self.linear, np.zeros((len(self.linear.Z), 1)), None)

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

    def _unique(self, sums: Sums) -> Sums:
        """A trace of a prior makes the solution unique where the design confounds two classes."""
        return sums.with_prior(1e-7 * (np.arange(len(sums.ZtZ)) >= self.q))

    def _null(self, linear: Linear, X: Floats, W: Floats | None) -> Sums:
        sums = linear.sums(X, W, self.precision)
        null = sums.eliminate(self.q)
        varies = null.xtx[0] > _ROUNDING * sums.xtx[0]
        return null._replace(Ztx=null.Ztx * varies, xtx=np.maximum(null.xtx, 0) * varies)

    def _log_likelihood(self, sums: Sums) -> Floats:
        """The log posterior of ρ, with σ² at its restricted maximum likelihood."""
        return self._log_mass - (sums.log_det + sums.n * np.log(np.maximum(sums.xtx, 1e-300))) / 2

    def level(self, X: Floats) -> Floats:
        """A value of each gene, or of each free group. Distances from it lose no precision."""
        return levels(X, self._group)[self._group if self.free_groups else 0]

    def _each(self, step: Step, X: Floats, genes: Indices, level: Any = None) -> list[Floats]:
        """Take a step for all genes as if they had no gaps, and again for those that have."""
        X = np.subtract(X, self.level(X) if level is None else level, dtype=np.float64, order="C")
        gaps = np.isnan(X.sum(axis=0))
        if self.irregular is not None:
            gaps |= np.isin(genes, self.irregular.genes)
        _, p, n_views, _ = self.linear.Z.shape
        width = 16 + CELLS_PER_CHUNK // max(p * p * n_views * len(self.rho), len(X) * n_views)

        def with_gaps(values: Floats, genes: Indices) -> list[Floats]:
            seen = values == values
            np.putmask(values, ~seen, 0.0)
            return list(step(self.linear_of(genes), values, seen))

        if 0 < len(gaps) <= width and gaps.mean() > _MOSTLY:
            return with_gaps(X, genes)
        results = [
            part if part.shape[-1] == X.shape[1] else part.repeat(X.shape[1], axis=-1)
            for part in step(self.linear, X, None)
        ]
        for start in range(0, len(incomplete := np.flatnonzero(gaps)), width):
            some = incomplete[start : start + width]
            parts = with_gaps(X.take(some, axis=1), genes[some])
            for result, part in zip(results, parts, strict=True):
                result[..., some] = part
        return results

    def linear_of(self, genes: Indices) -> Linear:
        """A mean of only some repeats belongs to the batches and covariates of those alone."""
        if self.irregular is None:
            return self.linear
        rows, odd, sheet = self.irregular.where(np.isin(self.irregular.genes, genes))
        Z = self.linear.Z.repeat(len(genes), axis=3)
        places = (order := genes.argsort())[genes.searchsorted(odd, sorter=order)]
        Z[rows, : self.q, :, places] = self.design.columns(sheet)[..., None]
        return self.linear._replace(Z=Z)


def pseudo_inverse(information: Floats, zero: Floats | float) -> tuple[Floats, Floats]:
    """Return those of (classes, classes, ...) matrices, and projections on their null spaces."""
    n, matrices = len(information), information.reshape(*information.shape[:2], -1)
    # As a rule only the classes' common mean is unknown. Adding it leaves a matrix to invert.
    common = np.full((n, n, 1), (n > 1) / n)
    inverse, zero = matrices + common, np.broadcast_to(zero, matrices.shape[2:])
    odd = (np.abs(matrices.sum(axis=0)) > zero).any(axis=0) & (n > 1)
    for j in range(n):  # Gauss and Jordan's elimination
        odd |= ~(inverse[j, j] > 1e5 * zero + 1e-9)
        pivot, column = np.where(odd, 1.0, inverse[j, j]), inverse[:, j] * ~odd
        inverse[:, j], inverse[j, j] = 0.0, 1.0
        row = inverse[j] / pivot
        inverse -= column[:, None] * row
        inverse[j] = row
    found = np.stack([inverse - common, common + 0 * inverse])
    found[..., odd] = _by_eigenvalues(matrices[..., odd], zero[odd])
    return found[0].reshape(information.shape), found[1].reshape(information.shape)


def _by_eigenvalues(information: Floats, zero: Floats) -> Floats:
    values, vectors = np.linalg.eigh(np.moveaxis(information, (0, 1), (-2, -1)))
    known = values > zero[:, None]
    weights = np.stack([known / np.where(known, values, 1), ~known])
    return np.einsum("gak,sgk,gbk->sabg", vectors, weights, vectors)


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


def _at(values: Floats, best: Indices) -> Floats:
    """Take each gene's values at its own ρ."""
    values = np.broadcast_to(values, (*values.shape[:-1], best.shape[-1]))
    return values[..., best[0, 0], 0, np.arange(best.shape[-1])]
