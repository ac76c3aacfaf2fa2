"""Leaders that are proved to be those of an ordinary fit.

One float32 product bounds u for all genes in many views. A view is ``sure`` if the bounds show that
no gene but those that were weighed could lead.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers import memory
from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Cells, Moments
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.data.rows import gene_blocks
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.leaders import Leaders, highest, padded
from bayesgenes.models.variance_prior import learn_variance_prior, raised_for_loud
from bayesgenes.training.regression import Regression
from bayesgenes.training.stack import Stack, contrasts_of, members_of
from bayesgenes.training.states import FEWEST_CELLS, split_evidence
from bayesgenes.training.view import Training

# (z + δ)² ≤ (1 + η) z² + (1 + 1/η) δ² allows for a rounding error δ, whatever η is.
_ETA = 2**-8
# So many cells of the product stay in the processor's cache.
_CELLS_AT_ONCE = 2**21
# The folds for which what is blind to class is remembered, since shuffles come back to them.
_MOST_KNOWN = 20
# A gene is ruled out if it cannot reach this share of the k-th gene's u among all the samples.
_SHARE_NEEDED = 0.8


class _Blind(NamedTuple):
    """What is learnt without labels, with one row for each set of samples."""

    n: Floats
    prior_df: Floats
    prior_variance: list[Floats]
    per_unit: Floats  # u, for each unit of what the stack says is explained
    most_per_unit: Floats
    beyond: Floats  # the highest u that a gene outside the stack can have


class Race:
    """Finds the k leaders in views of a training set.

    If it has gaps, or an outlier rule, views must be shuffles that keep all the samples. If it has
    neither, and views keep its labels and leave out at most ``n_left_out`` samples, most genes can
    be ruled out for all of them at once.
    """

    def __init__(self, model: Any, training: Training, k: int, n_left_out: int = 0) -> None:
        self.model, self.k, self.genes = model, k, np.arange(training.n_genes)
        self._values, self._n_classes = training.data.X, training.n_classes
        if n_left_out:
            self._whole = Moments(*(part[None] for part in training.moments.blind()))
            self.genes, self._most = _runners(model, training, k, n_left_out)
            self.stack, own = Stack(training, self.genes), self._whole.take(self.genes)
            self._most[self.genes] = own.ss[0]
        else:
            self.stack = Stack(training)
            self._whole = own = self.stack.moments(np.ones((1, 1, len(training.y))))
            self._values, self._most = self.stack.raw, own.ss[0]
        (self.n_genes, n), self._known = self.stack.by_gene.shape, dict[bytes, _Blind]()
        # Each gene is centred and scaled to length 1, with 0 for a gap.
        self._unit, self._odd = np.zeros((padded(self.n_genes), n), np.float32), None
        factor = 1 / np.sqrt(np.where(own.ss > 0, own.ss, np.inf)).T

        def fill(genes: slice) -> None:
            unit = (self.stack.by_gene[genes] - own.mean.T[genes]) * factor[genes]
            self._unit[: self.n_genes][genes] = unit

        side_by_side(fill, gene_blocks(self.stack.raw))
        if (own.count < n).any():
            np.copyto(self._unit, 0, where=np.isnan(self._unit))
            self._odd = _Odd(self.stack, own, training.flagged)
        self.n_weighed = min(k + 8 + k // 8 + 48 * bool(self._odd), self.n_genes)

    @staticmethod
    def suits(model: Any, training: Training, k: int) -> bool:
        """Tell whether this is the very model, on independent samples, with genes to spare."""
        X = training.data.X
        small = isinstance(X, np.ndarray) and X.nbytes <= memory.SMALL
        return type(model) is Gaussian and k < training.n_genes and small and Stack.suits(training)

    def batches(self, n_views: int, together: int = 1) -> list[slice]:
        """Split the views into sets whose products stay in the processor's cache.

        If runs of ``together`` views are long enough, no set spans two.
        """
        by_contrast, gathered = len(self._most) * (self._n_classes - 1), len(self._values)
        most = min(1 + _CELLS_AT_ONCE // max(by_contrast, 4 * self.n_weighed * gathered), n_views)
        run = together if 4 * together > most else n_views
        size = -(-run // max(-(-run // most), 2 * (run == n_views)))  # equal, and one for each core
        starts = [s for first in range(0, n_views, run) for s in range(first, first + run, size)]
        return [slice(*ends) for ends in pairwise([*starts, n_views])]

    def __call__(self, labels: Indices) -> Leaders:
        members, kept = members_of(labels, self._n_classes), labels >= 0
        blind = self._shared(kept[:1]) if (kept == kept[0]).all() else self._blind(kept)
        genes, rival = self._screen(members, blind)
        prior = partial(self._prior, genes, blind)
        found = Leaders.among(self.stack, members, genes, self.k, self.model.prior_count, prior)
        sure = found.sure & (found.log_bf[:, -1] > rival + 1e-6)
        if self._odd:
            sure &= ~self._odd.may_spare(members)
        return found._replace(genes=self.genes[found.genes], sure=sure)

    def _shared(self, kept: Mask) -> _Blind:
        blind = self._known.get(kept.tobytes()) or self._blind(kept)
        if len(self._known) < _MOST_KNOWN:
            self._known[kept.tobytes()] = blind
        return blind

    def _blind(self, kept: Mask) -> _Blind:
        one_class, variances = np.zeros(kept.shape[1], np.intp), []
        n, prior_df, beyond = np.empty((3, len(kept), 1))
        per_unit = np.zeros((len(kept), len(self._unit)), np.float32)
        for view, rows in enumerate(kept):
            blind = self._whole.without_rows(self._values, one_class, rows)
            df = np.maximum(blind.count[0, : None if self._odd else 1] - 1, 1)
            total, size = blind.ss[0], int(df.max()) + 1
            prior = learn_variance_prior(self.model.variance_prior, total * (1 / df), size)
            total += prior.ss()
            ratio = np.divide(self._most, total, out=total)
            per_unit[view, : self.n_genes], ratio[self.genes] = ratio[self.genes].clip(max=1e30), 0
            n[view], prior_df[view], beyond[view] = size, prior.df, ratio.max()
            own = prior.ss(self.genes) / prior.df
            variances.append(np.broadcast_to(own, self.n_genes))
        return _Blind(n, prior_df, variances, per_unit, per_unit.max(1, keepdims=True), beyond)

    def _screen(self, members: Floats, blind: _Blind) -> tuple[Indices, Floats]:
        """Return the genes to weigh, and the most evidence that any other, or any state, has."""
        n, kappa = members.shape[2], self.model.prior_count
        exponent = (blind.prior_df + blind.n - 1) / 2
        weights, log_occam = contrasts_of(members, kappa)
        squares = weights.reshape(-1, n).astype(np.float32) @ self._unit.T
        squares *= squares
        u = squares if len(weights) == 1 else squares.reshape(len(weights), len(members), -1).sum(0)
        u *= blind.per_unit
        # The root of what is explained is right to within this, in float32.
        error = (n + 4) * 2.0**-24 * self._n_classes**0.5
        rounding = error**2 / _ETA * blind.most_per_unit
        if self._odd:
            # With m gaps, I + κ keeps at least 1 − m/(the smallest class) of itself. That raises u
            # and log(occam)/2. As −log(1 − u) is convex, adding a/exponent to u adds at least a.
            kept = 1 - self._odd.n_gaps / max(members.sum(axis=2).min(), 1)
            kept = np.maximum(kept, kappa / (n + kappa), dtype=np.float32)
            u[:, : self.n_genes] /= kept
            rounding /= kept.min()
            u[:, : self.n_genes] -= np.log(kept) * float((self._n_classes - 1) / 2 / exponent.min())

        def most_log_bf(u: Floats) -> Floats:
            share = np.minimum(u.astype(float) * (1 + 2 * _ETA) + rounding, 1 - 1e-12)
            return -exponent * np.log1p(-share) + log_occam / 2

        u[:, self.n_genes :] = -1
        genes, cut = highest(u, self.n_weighed)
        rival = most_log_bf(np.maximum(cut * (self.n_weighed < self.n_genes), blind.beyond))[:, 0]
        if self._odd:
            odd, evidence = self._odd.states(members)
            total = np.where(evidence > 0, most_log_bf(u[:, odd]).clip(0) + evidence, -np.inf)
            rival = np.maximum(rival, total.max(axis=1, initial=-np.inf))
        return genes, rival

    def _prior(
        self, genes: Indices, blind: _Blind, regression: Regression
    ) -> tuple[Floats, Floats]:
        by_prior = zip(blind.prior_variance, np.split(genes, len(blind.n)), strict=True)
        variance = np.vstack([variances[own] for variances, own in by_prior])
        if self.model.variance_prior == "learnt":
            variance = raised_for_loud(blind.prior_df, variance, regression, blind.n)
        return blind.prior_df, blind.prior_df * variance


class _Odd:
    """The genes with several gaps or flagged values, whose evidence the labels can change."""

    def __init__(self, stack: Stack, blind: Moments, flagged: Cells) -> None:
        self.n_gaps = len(stack.raw) - blind.count[0]
        self.genes = np.flatnonzero(self.n_gaps >= FEWEST_CELLS)
        self.stack, self.flagged = stack, flagged
        side = np.zeros((len(stack.raw), len(self.genes)))
        which, columns = flagged.of_genes(self.genes)
        above = flagged.values[which] > blind.mean[0, self.genes[columns]]
        side[flagged.rows[which], columns] = np.where(above, 1, -1)
        states = np.isnan(stack.by_gene[self.genes].T) & (side == 0), side < 0, side > 0
        several = [np.flatnonzero(state.sum(axis=0) >= FEWEST_CELLS) for state in states]
        pairs = zip(several, states, strict=True)
        self._states = [(some, state[:, some].astype("f4")) for some, state in pairs if len(some)]

    def may_spare(self, members: Floats) -> Mask:
        """Return the views in which flagged values are half of a class, and so may be kept."""
        sizes, flags = members.sum(axis=2), np.bincount(self.flagged.genes)
        genes = np.flatnonzero(flags * (flags + self.n_gaps[: len(flags)] >= sizes.min()))
        which, places = self.flagged.of_genes(genes)
        flagged = np.zeros((len(genes), members.shape[2]))
        flagged[places, self.flagged.rows[which]] = 1
        cells = members @ flagged.T
        others = members @ ~np.isnan(self.stack.by_gene[genes].T)
        return np.asarray(((cells > 0) & (cells >= others)).any(axis=(1, 2)))

    def states(self, members: Floats) -> tuple[Indices, Floats]:
        """Return genes, and (views, genes) upper bounds on the evidence of their states.

        The views must have the same class sizes.
        """
        sizes = members[0].sum(axis=1).astype(np.intp)
        columns = members.swapaxes(0, 1).astype(np.float32)
        evidence = np.zeros((len(members), len(self.genes)))
        for some, state in self._states:
            counts = (columns @ state).astype(np.intp).reshape(len(sizes), -1)
            evidence[:, some] += split_evidence(counts, sizes, 1, 0).reshape(len(members), -1)
        return self.genes, evidence


def _runners(model: Any, training: Training, k: int, m: int) -> tuple[Indices, Floats]:
    """Return the genes that may lead once m samples have left, and bounds on what all explain.

    The root of a sum of squares between classes is the length of a projection. Leaving samples out
    shortens that of the class means, and gives the residuals one of at most m times the largest of
    them, over √(the smallest class − m).
    """
    X, moments, n = training.data.X, training.moments, len(training.y)
    total, means = moments.blind()[2], moments.mean
    between = np.maximum(total - moments.ss.sum(axis=0), 0)
    far = np.maximum(X.max(axis=0) - means.min(axis=0), means.max(axis=0) - X.min(axis=0))
    most = (np.sqrt(between) + m * far / np.sqrt(max(training.class_counts.min() - m, 1))) ** 2
    prior_ss = learn_variance_prior(model.variance_prior, total / (n - 1), n).ss()
    needed = _SHARE_NEEDED * np.partition(between / (total + prior_ss), -k - 1)[-k - 1]
    return np.flatnonzero(most >= needed * (np.maximum(total - m * far**2, 0) + prior_ss)), most
