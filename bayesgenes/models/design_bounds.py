"""Upper bounds on the Gaussian evidence of every gene, under many shuffles of a design.

Given ρ, a Bayes factor is √occam · (1 − u)^−power, where u is the share of the sum of squares that
the classes explain. One float32 product gives u as if gaps cost no information. If they keep at
least a share of I + κ, they raise neither u nor occam by more than its inverse. That share is
1 less their leverage on the classes, times a cost.
"""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.models.race import ETA
from bayesgenes.models.variance_prior import VariancePrior
from bayesgenes.training.regression import Regression
from bayesgenes.training.view import Training

_CELLS_AT_ONCE = 2**20


class DesignBounds:
    """What is blind to class in (samples, genes) values, given their regression and prior.

    Methods take the tested columns Y, of shape (views, classes, samples).
    """

    def __init__(
        self, training: Training, X: Floats, found: Regression, prior: VariancePrior, kappa: float
    ) -> None:
        self.linear = linear = training.least_squares()
        self.precisions, design = linear.finite_precisions, training.design
        self.kappas = kappa / design.within**training.categorical  # in units of the whole variance
        self.random = len(self.kappas) > 1
        total, power = found.total + prior.ss(), (found.df + prior.df) / 2
        log_weight = log_softmax(found.log_weight - power * np.log(total), axis=0)
        self.usual, self.constant = int(np.median(log_weight.argmax(axis=0))), found.total[0] == 0
        self.power, self.log_weight = power.astype(np.float32), log_weight.astype(np.float32)

        # A group with a gap is taken to be missing, which can only lose information.
        gaps, genes = np.isnan(X), np.arange(X.shape[1])
        if design.pairs is not None:
            gaps = design.pairs.T @ (design.pairs @ gaps) > 0

        def fill(some: slice) -> list[Floats]:
            for r, white in enumerate(linear.whitened(X[:, some], genes[some], self.precisions)):
                self.unit[r, :, some] = white * np.sqrt((1 + 2 * ETA) / total[r, some])
            return [np.array([_cost(linear.basis(p), gaps[:, some]) for p in self.precisions])]

        self.unit, self.gaps = np.empty((len(total), *X.shape), np.float32), gaps.astype(np.float32)
        self.cost = training.by_block(fill)[0].astype(np.float32)

    def evidence(self, Y: Floats, genes: Indices | None = None) -> tuple[Floats, Indices]:
        """Return (views, genes) bounds on log Bayes factors, and each view's likely leader.

        With many values of ρ, all the views share one bound, but for ``genes`` that are named.
        """
        rounding = np.float32(((Y.shape[2] + 4) * 2.0**-24) ** 2 * Y.shape[1] / ETA + 1e-6)
        parts = self.unit, self.gaps, self.cost, self.power, self.log_weight, self.constant
        unit, gaps, cost, power, log_weight, constant = (
            parts if genes is None else (part.take(genes, axis=-1) for part in parts)
        )
        total: Any = np.zeros((len(Y) if genes is not None else 1, len(power)), np.float32)
        for r, (precision, kappa) in enumerate(zip(self.precisions, self.kappas, strict=True)):
            contrasts, log_occam = self._contrasts(Y, precision, kappa)
            u, leverage = _explained(contrasts, unit[r]), np.square(contrasts).sum(axis=1)
            if r == self.usual:
                likely = u.argmax(axis=1)
            if self.random and genes is None:
                u, leverage, log_occam = (each.max(axis=0) for each in (u, leverage, log_occam))
            kept = 1 - leverage @ gaps * cost[r]
            with np.errstate(all="ignore"):  # where the bound says nothing, it is NaN or infinite
                most = np.log(1 - (u + rounding) / kept) * -power
                most += (log_occam - np.log(kept)) / 2 + log_weight[r]
                if self.random:
                    total += np.exp(np.maximum(most, -80))
        most = np.fmin(np.log(total) if self.random else most, np.inf, dtype=float)
        most[:, constant] = -np.inf
        return most, likely

    def may_move(self, Y: Floats, genes: Indices, residuals: Floats, distance: Floats) -> Mask:
        """Return (views, genes): whether classes might move the fit of a value at a gap so far.

        ``residuals`` are those of a blind fit that has such values. Classes move one by at most the
        root of its leverage on them, 1 − kept, times the sum of squares that they explain.
        """
        contrasts = self._contrasts(Y, self.precisions[0], 1e-9)[0]
        kept = 1 - np.square(contrasts).sum(axis=1) @ self.gaps[:, genes] * self.cost[0, genes]
        return _explained(contrasts, residuals) * (1 + ETA - kept) >= kept * distance**2

    def _contrasts(self, Y: Floats, precision: float, kappa: float) -> tuple[Floats, Floats]:
        """Return Y (I + κ)^−½, whitened, by view; and the log occam of a gene without gaps."""
        white = self.linear.whiten(Y.reshape(-1, Y.shape[2]).T, precision).T.reshape(Y.shape)
        values, vectors = np.linalg.eigh(white @ white.mT)
        contrasts = vectors.mT @ white / np.sqrt(values.clip(0) + kappa)[..., None]
        log_occam = -np.log1p(values.clip(0) / kappa).sum(axis=1, keepdims=True)
        # The classes' common mean is no contrast.
        return contrasts[:, int(Y.shape[1] > 1) :].astype(np.float32), log_occam.astype(np.float32)


def _explained(contrasts: Floats, columns: Floats) -> Floats:
    scores = contrasts.reshape(-1, len(columns)) @ columns
    squares = np.square(scores, out=scores).reshape(*contrasts.shape[:2], -1)
    return squares[:, 0] if contrasts.shape[1] == 1 else squares.sum(axis=1)


def _cost(Q: Floats, gaps: Mask) -> Floats:
    """Return how many times their leverage on the classes gaps can take. Q spans the nuisance.

    It is 1/(1 − λ), where λ < 1 is the largest share that they take of a direction in Q. One that
    they take whole, such as a batch, costs no more than its leverage.
    """
    cost, genes = np.zeros(gaps.shape[1]), np.flatnonzero(gaps.any(axis=0))
    products = (Q[:, :, None] * Q[:, None]).reshape(len(Q), -1)
    for some in np.array_split(genes, 1 + len(genes) * products.shape[1] // _CELLS_AT_ONCE):
        taken = (gaps[:, some].T @ products).reshape(len(some), Q.shape[1], Q.shape[1])
        shares = np.linalg.eigvalsh(taken)
        cost[some] = (1 + ETA) / (1 - shares.max(axis=1, where=shares < 1 - 1e-12, initial=0))
    return cost
