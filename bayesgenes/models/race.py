"""Leaders under shuffled labels, proved to be those of an ordinary fit.

One float32 product bounds u for all genes in many views. A view is ``sure`` if the bounds show that
no gene but those that were weighed could lead.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers import memory
from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.data.rows import gene_blocks
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.leaders import Leaders, highest, most_log_bf, n_to_weigh, own_priors, padded
from bayesgenes.models.odd_genes import OddGenes
from bayesgenes.models.variance_prior import VariancePrior, learn_variance_prior
from bayesgenes.training.stack import Stack, contrasts_of, members_of
from bayesgenes.training.view import Training

# (z + δ)² ≤ (1 + η) z² + (1 + 1/η) δ² allows for a rounding error δ, whatever η is.
ETA = 2**-8
# So many cells of the product stay in the processor's cache.
_CELLS_AT_ONCE = 2**21
# The folds for which what is blind to class is remembered, since shuffles come back to them.
_MOST_KNOWN = 20


class _Blind(NamedTuple):
    """What is learnt without labels, with one row for each set of samples."""

    n: Floats
    priors: list[VariancePrior]
    per_unit: Floats  # u, for each unit that is explained of a gene of length 1
    most_per_unit: Floats
    left_out: Floats  # (samples, genes) of those that all the sets lack


class Race:
    """Finds the k leaders in views of a training set.

    If it has gaps, or an outlier rule, views must be shuffles that keep all the samples.
    """

    def __init__(self, model: Any, training: Training, k: int) -> None:
        self.model, self.k, self.stack = model, k, Stack(training)
        (self.n_genes, n), self._n_classes = self.stack.by_gene.shape, training.n_classes
        self._whole = whole = self.stack.moments(np.ones((1, 1, n)), self.stack.genes[None])
        # Each gene is centred and scaled to length 1, with 0 for a gap.
        self._unit, self._odd = np.zeros((padded(self.n_genes), n), np.float32), None
        factor = 1 / np.sqrt(np.where(whole.ss > 0, whole.ss, np.inf)).T

        def fill(genes: slice) -> None:
            unit = (self.stack.by_gene[genes] - whole.mean.T[genes]) * factor[genes]
            self._unit[: self.n_genes][genes] = unit

        side_by_side(fill, gene_blocks(self.stack.raw))
        if (whole.count < n).any():
            np.copyto(self._unit, 0, where=np.isnan(self._unit))
            self._odd = OddGenes(self.stack, training.flagged)
        self.n_weighed = n_to_weigh(k + 42 * bool(self._odd), self.n_genes)
        self._known: dict[bytes, _Blind] = {}

    @staticmethod
    def suits(model: Any, training: Training, k: int) -> bool:
        """Tell whether this is the very model, on independent samples, with genes to spare."""
        X = training.data.X
        small = isinstance(X, np.ndarray) and X.nbytes <= memory.SMALL
        return type(model) is Gaussian and k < training.n_genes and small and Stack.suits(training)

    def in_folds(self, whole: Indices) -> Callable[[Indices], Leaders]:
        """Return the same for views that are each of some labellings, less the samples of one fold.

        With two classes, a fold's contrast is then the whole's less a few terms.
        """
        if self._n_classes > 2:
            return self
        return partial(self, sums=(whole, whole.astype(np.float32) @ self._unit.T))

    def __call__(self, labels: Indices, sums: Any = None) -> Leaders:
        members, kept = members_of(labels, self._n_classes), labels >= 0
        blind = self._shared(kept[:1]) if (kept == kept[0]).all() else self._blind(kept)
        genes, rival = self._screen(members, blind, sums)
        prior = partial(own_priors, self.model, blind.priors, genes, blind.n)
        found = Leaders.among(self.stack, members, genes, self.k, self.model.prior_count, prior)
        if self._odd:
            rival[self._odd.may_spare(members)[1].any(axis=1)] = np.inf
        return found.beyond(rival)

    def _shared(self, kept: Mask) -> _Blind:
        blind = self._known.get(kept.tobytes()) or self._blind(kept)
        if len(self._known) < _MOST_KNOWN:
            self._known[kept.tobytes()] = blind
        return blind

    def _blind(self, kept: Mask) -> _Blind:
        one_class, n, priors = np.zeros(kept.shape[1], np.intp), np.empty((len(kept), 1)), []
        per_unit = np.zeros((len(kept), len(self._unit)), np.float32)
        for view, rows in enumerate(kept):
            blind = self._whole.without_rows(self.stack.raw, one_class, rows)
            df = np.maximum(blind.count[0, : None if self._odd else 1] - 1, 1)
            total, n[view] = blind.ss[0], (size := int(df.max()) + 1)
            priors.append(learn_variance_prior(self.model.variance_prior, total * (1 / df), size))
            total += priors[-1].ss()
            np.minimum(self._whole.ss[0] / total, 1e30, out=per_unit[view, : self.n_genes])
        left_out = self._unit.T[~kept.any(axis=0)]
        return _Blind(n, priors, per_unit, per_unit.max(1, keepdims=True), left_out)

    def _screen(self, members: Floats, blind: _Blind, sums: Any) -> tuple[Indices, Floats]:
        """Return the genes to weigh, and the most evidence that any other, or any state, has."""
        n, kappa = members.shape[2], self.model.prior_count
        df = np.array([[prior.df] for prior in blind.priors]) + blind.n - 1
        weights, information = contrasts_of(members, kappa)
        # The root of what is explained is right to within the error, in float32.
        error, scale = (n + 4) * 2.0**-24 * self._n_classes**0.5, np.ones((len(members), 1))
        if sums is None:
            squares = weights.reshape(-1, n).astype(np.float32) @ self._unit.T
        else:
            # Genes are centred, so what counts is the step from one class's weight to the other's.
            sizes, out = members.sum(axis=2).clip(1), ~members[0].any(axis=0)
            first, second = (np.vecdot(members, weights[0][:, None]) / sizes).T[..., None]
            scale, error = np.where(second == first, 1.0, second - first), error * 4 * n**0.5
            squares = (-first / scale - sums[0][:, out]).astype(np.float32) @ blind.left_out
            squares += sums[1]
        squares *= squares
        u = squares if len(weights) == 1 else squares.reshape(len(weights), len(members), -1).sum(0)
        u *= blind.per_unit
        rounding = error**2 / ETA * blind.most_per_unit
        if self._odd:
            # With m gaps, I + κ keeps at least 1 − m/(the smallest class) of itself. That raises u
            # and log(occam)/2. As −log(1 − u) is convex, adding 2a/df to u adds at least a.
            kept = 1 - self._odd.n_gaps / max(members.sum(axis=2).min(), 1)
            kept = np.maximum(kept, kappa / (n + kappa), dtype=np.float32)
            u[:, : self.n_genes] /= kept
            rounding /= kept.min()
            u[:, : self.n_genes] -= np.log(kept) * float((self._n_classes - 1) / df.min())

        def most(u: Floats) -> Floats:
            share = (u.astype(float) * (1 + 2 * ETA) + rounding) * scale**2
            return most_log_bf(share, df, information, kappa)

        u[:, self.n_genes :] = -1
        genes, cut = highest(u, self.n_weighed)
        rival = most(cut * (self.n_weighed < self.n_genes))[:, 0]
        if self._odd:
            odd, evidence = self._odd.states(members)
            total = np.where(evidence > 0, most(u[:, odd]).clip(0) + evidence, -np.inf)
            rival = np.maximum(rival, total.max(axis=1, initial=-np.inf))
        return genes, rival


def at_once(training: Training, k: int) -> int:
    """Return how many views have products that stay in the processor's cache."""
    cells = max(training.n_genes * (training.n_classes - 1), 4 * (k + 8) * len(training.y))
    return 1 + _CELLS_AT_ONCE // cells


def batches(training: Training, k: int, n_views: int) -> list[Indices]:
    """Split views into equal sets of at most that many; and into two at least, for two cores."""
    count = max(-(-n_views // at_once(training, k)), 2)
    return np.array_split(np.arange(n_views), min(count, n_views))
