"""The sums of products of a linear model, for many genes at once, and their elimination.

Every array ends with the axes (ρ, view, gene). An axis along which nothing differs has length 1:
genes without gaps share their ``ZtZ``, which is then eliminated once for all of them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, compiled

# Columns are of order 1, so a pivot below this share of a gene's total weight is a rounded zero.
NO_INFORMATION = 1e-10


class Steps(NamedTuple):
    """k steps of elimination: (columns, k) multipliers, and each coefficient if the later are 0."""

    multipliers: Floats
    alone: Floats

    def coefficients(self, later: Floats) -> Floats:
        """Return the k coefficients, and then the ``later`` ones that are given. Others are 0."""
        beta = np.concatenate([self.alone, later])
        for j in reversed(range(min(len(self.alone), len(beta) - 1))):
            beta[j] -= _dot(self.multipliers[j + 1 : len(beta), j], beta[j + 1 :])
        return beta


class Sums(NamedTuple):
    """Z'WZ, Z'Wx and x'Wx, for the columns Z that have not yet been eliminated.

    ``n`` is the degrees of freedom left, ``log_det`` the log determinant of what was eliminated,
    ``zero`` the largest pivot that counts as 0, and ``steps`` the last elimination.
    """

    n: Floats
    ZtZ: Floats
    Ztx: Floats
    xtx: Floats
    log_det: Floats
    zero: Floats
    steps: Any = None

    def eliminate(self, k: int | None = None) -> "Sums":
        """Integrate out the first k coefficients, or all, under a flat prior."""
        k = len(self.ZtZ) if k is None else k
        ZtZ, Ztx, inverse = self._triangular(k)
        steps = Steps(ZtZ[:, :k], Ztx[:k] * inverse)
        xtx = self.xtx - _dot(steps.alone, Ztx[:k])
        log_det = self.log_det - np.log(np.where(inverse > 0, inverse, 1.0)).sum(axis=0)
        n = self.n - np.count_nonzero(inverse, axis=0)
        return Sums(n, ZtZ[k:, k:], Ztx[k:], xtx, log_det, self.zero, steps)

    def with_prior(self, precisions: Floats) -> "Sums":
        """Give each coefficient a normal prior about 0, or leave it flat where that is 0."""
        proper = precisions[precisions > 0]
        return self._replace(
            n=self.n + len(proper),
            ZtZ=self.ZtZ + np.diag(precisions)[..., None, None, None],
            log_det=self.log_det - np.log(proper).sum(),
        )

    def coefficients(self) -> Floats:
        """Solve the normal equations. A column that adds nothing to the earlier ones gets 0."""
        ZtZ, Ztx, inverse = self._triangular(len(self.ZtZ))
        return Steps(ZtZ, Ztx * inverse).coefficients(Ztx[:0])

    def _triangular(self, k: int) -> tuple[Floats, Floats, Floats]:
        """Return the equations after k steps of Gaussian elimination, and the inverse pivots.

        The first k columns hold the multipliers, below the diagonal.
        """
        p, shape = len(self.ZtZ), self.ZtZ.shape[2:]
        ZtZ, Ztx, inverse = self.ZtZ.copy(), self.Ztx.copy(), np.empty((k, *shape))
        zero = np.full(shape, self.zero).ravel()
        _factorise(ZtZ.reshape(p, p, len(zero)), zero, inverse.reshape(k, len(zero)))
        for j in range(1, p):
            Ztx[j] -= _dot(ZtZ[j, : min(j, k)], Ztx[: min(j, k)])
        return ZtZ, Ztx, inverse


class Linear(NamedTuple):
    """A design matrix of shape (samples, columns, views, genes), and the groups of its samples."""

    Z: Floats
    pairs: sparse.csr_array | None

    def sums(self, X: Floats, W: Floats | None, precision: Floats) -> Sums:
        """Add up (samples, genes) values with weights W, or 1, less the effects of their groups.

        If W is a mask, X must be 0 where it is false.

        Those effects have a normal prior of this ``precision``, or a flat one if it is 0. Its
        shape is (ρ, 1) or (1, genes). With several values of ρ, weights must be 0 or 1.
        """
        W = np.ones((len(X), 1), bool) if W is None else W
        WX, n = (X, None) if W.dtype == bool else (W * X, np.count_nonzero(W, axis=0))
        weight, log_det = (W := np.asarray(W, float)).sum(axis=0), np.zeros((1, 1))
        n, (ZtZ, Ztx, xtx) = weight if n is None else n, _products(self.Z, X, W, WX)
        if self.pairs is not None:
            m, x = self.pairs @ W, self.pairs @ WX
            WZ = self.Z * W[:, None, None]
            z = (self.pairs @ WZ.reshape(len(X), -1)).reshape(len(m), *WZ.shape[1:])
            # A group of total weight m takes the product of its sums, over m + precision.
            if len(precision) > 1:
                sizes = np.arange(1, m.max() + 1)[:, None]
                kinds, shares = [1.0 * (m == size) for size in sizes], 1 / (sizes.T + precision)
                log_det = np.log1p(sizes.T / precision) @ (m == sizes[..., None]).sum(axis=1)
            else:
                total = np.where(m > 0, m + precision, 1.0)
                kinds, shares = [1 / total], np.ones((1, 1))
                relative = total / np.where((m > 0) & (precision > 0), precision, 1.0)
                log_det = np.log(relative).sum(axis=0, keepdims=True)
                n = n - np.count_nonzero(m, axis=0) * (precision[0] == 0)
            by_kind = [(ZtZ, Ztx, xtx), *(_products(z, x, kind, kind * x) for kind in kinds)]
            mix = np.hstack([np.ones((len(shares), 1)), -shares])
            ZtZ, Ztx, xtx = (_mixed(mix, parts) for parts in zip(*by_kind, strict=True))
        return Sums(n, ZtZ, Ztx, xtx, log_det[:, None], NO_INFORMATION * weight)

    def fitted(self, X: Floats, W: Floats | None, precision: Floats, beta: Floats) -> Floats:
        """Return Zβ plus the group effects, for one view and one ρ. β is (columns, genes)."""
        Z = self.Z[:, :, 0]
        fitted = Z[..., 0] @ beta if Z.shape[-1] == 1 else np.einsum("iag,ag->ig", Z, beta)
        if self.pairs is not None:
            W = np.ones((len(X), 1)) if W is None else W
            total = self.pairs @ W + precision
            fitted += self.pairs.T @ (self.pairs @ (W * (X - fitted)) / np.where(total, total, 1))
        return fitted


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
    if odd.any():
        found[..., odd] = _by_eigenvalues(matrices[..., odd], zero[odd])
    return found[0].reshape(information.shape), found[1].reshape(information.shape)


def _by_eigenvalues(information: Floats, zero: Floats) -> Floats:
    values, vectors = np.linalg.eigh(np.moveaxis(information, (0, 1), (-2, -1)))
    known = values > zero[:, None]
    weights = np.stack([known / np.where(known, values, 1), ~known])
    return np.einsum("gak,sgk,gbk->sabg", vectors, weights, vectors)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("j...,j...->...", a, b)


def _mixed(mix: Floats, parts: tuple[Floats, ...]) -> Floats:
    """Add up arrays whose axis for ρ has length 1, with the (ρ, parts) weights."""
    stacked = np.concatenate(np.broadcast_arrays(*parts), axis=-3)
    *leading, _, n_views, n_genes = stacked.shape
    mixed = mix @ stacked.reshape(*leading, len(parts), n_views * n_genes)
    return mixed.reshape(*leading, len(mix), n_views, n_genes)


def _products(Z: Floats, X: Floats, W: Floats, WX: Floats) -> tuple[Floats, Floats, Floats]:
    if Z.shape[-1] > 1:
        ZtZ = np.einsum("iavg,ibvg->abvg", Z * W[:, None, None], Z)
        Ztx = np.einsum("iavg,ig->avg", Z, WX)
    else:
        n, p, n_views, _ = Z.shape
        present = np.abs(Z[..., 0]).sum(axis=2)
        a, b = (present.T @ present).nonzero()  # two batches share no sample
        a, b, places = a[a <= b], b[a <= b], np.zeros((p, p), np.intp)
        places[a, b] = places[b, a] = np.arange(1, len(a) + 1)
        pairs = np.concatenate([0 * Z[:, :1], Z[:, a] * Z[:, b]], axis=1).reshape(n, -1)
        ZtZ = (pairs.T @ W).reshape(-1, n_views, W.shape[1]).take(places, axis=0)
        Ztx = (Z.reshape(n, -1).T @ WX).reshape(p, n_views, X.shape[1])
    return ZtZ[:, :, None], Ztx[:, None], np.einsum("ig,ig->g", WX, X)[None, None]


@compiled
def _factorise(ZtZ: Floats, zero: Floats, inverse: Floats) -> None:
    for j in range(len(inverse)):
        for g in range(len(zero)):
            inverse[j, g] = 1 / ZtZ[j, j, g] if ZtZ[j, j, g] > zero[g] else 0.0
        for a in range(j + 1, len(ZtZ)):
            for g in range(len(zero)):
                ZtZ[a, j, g] = ZtZ[j, a, g] * inverse[j, g]
            for b in range(a, len(ZtZ)):
                multiplier, pivotal, target = ZtZ[a, j], ZtZ[j, b], ZtZ[a, b]
                for g in range(len(zero)):
                    target[g] -= multiplier[g] * pivotal[g]
    for a in range(len(inverse), len(ZtZ)):
        for b in range(a + 1, len(ZtZ)):
            for g in range(len(zero)):
                ZtZ[b, a, g] = ZtZ[a, b, g]
