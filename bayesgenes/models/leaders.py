"""The best few genes of the Gaussian model, in many views at once.

A gene's log Bayes factor is −(ν + df)/2 · log(1 − u) + log(occam)/2, where u is the share of its
sum of squares, the prior's included, that the classes explain. One float32 product bounds u for all
genes, and only those with the highest bounds are weighed exactly. A view is ``sure`` if the bounds
prove that no other gene could lead. The others are left for an ordinary fit.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Moments
from bayesgenes._helpers.ranking import ties
from bayesgenes.models.gaussian import Gaussian, log_bayes_factors_given_rho
from bayesgenes.models.variance_prior import learn_variance_prior, raised_for_loud
from bayesgenes.training.regression import Regression
from bayesgenes.training.stack import GROUP, Stack
from bayesgenes.training.view import Training

# (z + δ)² ≤ (1 + η) z² + (1 + 1/η) δ² allows for a rounding error δ, whatever η is.
_ETA = 2**-8
# So many cells of the product stay in the processor's cache.
_CELLS_AT_ONCE = 2**20
# The folds for which what is blind to class is remembered, since shuffles come back to them.
_MOST_KNOWN = 20
# A gene is ruled out if it cannot reach this share of the k-th gene's u among all the samples.
_SHARE_NEEDED = 0.8


class Leaders(NamedTuple):
    """Arrays are (views, k), best first. ``moments`` holds those genes end to end."""

    genes: Indices
    log_bf: Floats
    moments: Moments
    prior_df: Floats
    prior_ss: Floats
    sure: Mask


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
        if n_left_out:
            self._values, moments = training.data.X, training.moments
            self._whole = Moments(*(part[None] for part in moments.blind()))
            self.genes, self._most = _runners(model, training, k, n_left_out)
            self.stack = Stack(training, self.genes)
            self._most[self.genes] = self._whole.ss[0, self.genes]
        else:
            self.stack = Stack(training)
            self._values, self._whole = self.stack.values, self.stack.blind
            self._most = self._whole.ss[0]
        self.n_genes = len(self.genes)
        self.n_weighed = min(k + 8 + k // 8 + 48 * self.stack.has_gaps, self.n_genes)
        self._known: dict[bytes, _Blind] = {}

    @staticmethod
    def suits(model: Any, training: Training, k: int) -> bool:
        """Tell whether this is the very model, on independent samples, with genes to spare."""
        return type(model) is Gaussian and k < training.n_genes and Stack.suits(training)

    def batches(self, n_views: int, together: int = 1) -> list[slice]:
        """Split the views into sets whose products stay in the processor's cache.

        If runs of ``together`` views are long enough, no set spans two.
        """
        by_contrast, gathered = len(self._most) * (self.stack.n_classes - 1), len(self._values)
        size = 1 + _CELLS_AT_ONCE // max(by_contrast, 4 * self.n_weighed * gathered)
        run = together if 4 * together > size else n_views
        starts = [s for first in range(0, n_views, run) for s in range(first, first + run, size)]
        return [slice(*ends) for ends in pairwise([*starts, n_views])]

    def __call__(self, labels: Indices) -> Leaders:
        members, kept = self.stack.members(labels), labels >= 0
        blind = self._shared(kept[:1]) if (kept == kept[0]).all() else self._blind(kept)
        genes, rival = self._screen(members, blind)
        moments, precise = self.stack.moments(members, genes)
        log_bf, prior_ss = self._weigh(genes, moments, blind)

        views, order = np.arange(len(labels))[:, None], np.argsort(-log_bf, axis=1)
        log_bf, top = log_bf[views, order[:, : self.k + 1]], order[:, : self.k]
        sure = precise & (members.sum(axis=2).min(axis=1) > 0)
        sure &= log_bf[:, self.k - 1] > rival + 1e-6
        sure &= ~ties(log_bf).any(axis=1)
        if len(self.stack.flagged.rows):
            sure &= ~self.stack.may_spare(members)
        moments = moments.take((top + views * genes.shape[1]).ravel())
        prior = np.broadcast_to(blind.prior_df, top.shape), prior_ss[views, top]
        return Leaders(self.genes[genes[views, top]], log_bf[:, : self.k], moments, *prior, sure)

    def _shared(self, kept: Mask) -> _Blind:
        blind = self._known.get(kept.tobytes()) or self._blind(kept)
        if len(self._known) < _MOST_KNOWN:
            self._known[kept.tobytes()] = blind
        return blind

    def _blind(self, kept: Mask) -> _Blind:
        one_class, variances = np.zeros(kept.shape[1], np.intp), []
        n, prior_df, beyond = np.empty((3, len(kept), 1))
        per_unit = np.zeros((len(kept), len(self.stack.unit)), np.float32)
        for view, rows in enumerate(kept):
            blind = self._whole.without_rows(self._values, one_class, rows)
            df = np.maximum(blind.count[0, : None if self.stack.has_gaps else 1] - 1, 1)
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
        stack, kappa = self.stack, self.model.prior_count
        exponent = (blind.prior_df + blind.n - 1) / 2
        u, log_occam = stack.explained(members, kappa)
        u *= blind.per_unit
        rounding = stack.rounding**2 / _ETA * blind.most_per_unit
        if stack.has_gaps:
            # With m gaps, I + κ keeps at least 1 − m/(the smallest class) of itself. That raises u
            # and log(occam)/2. As −log(1 − u) is convex, adding a/exponent to u adds at least a.
            kept = 1 - stack.n_gaps / max(members.sum(axis=2).min(), 1)
            kept = np.maximum(kept, kappa / (len(stack.values) + kappa), dtype=np.float32)
            u[:, : self.n_genes] /= kept
            rounding /= kept.min()
            u[:, : self.n_genes] -= np.log(kept) * float((stack.n_classes - 1) / 2 / exponent.min())

        def most_log_bf(u: Floats) -> Floats:
            share = np.minimum(u.astype(float) * (1 + 2 * _ETA) + rounding, 1 - 1e-12)
            return -exponent * np.log1p(-share) + log_occam / 2

        u[:, self.n_genes :] = -1
        genes, cut = _highest(u, self.n_weighed)
        rival = most_log_bf(np.maximum(cut * (self.n_weighed < self.n_genes), blind.beyond))[:, 0]
        if stack.has_gaps:
            odd, evidence = stack.states(members)
            total = np.where(evidence > 0, most_log_bf(u[:, odd]).clip(0) + evidence, -np.inf)
            rival = np.maximum(rival, total.max(axis=1, initial=-np.inf))
        return genes, rival

    def _weigh(self, genes: Indices, moments: Moments, blind: _Blind) -> tuple[Floats, Floats]:
        """Return the log Bayes factors of (views, genes), and their prior's sums of squares."""
        parts = Regression.of(moments, self.model.prior_count)[:5]
        regression = Regression(*(part.reshape(*part.shape[:-1], *genes.shape) for part in parts))
        by_prior = zip(blind.prior_variance, np.split(genes, len(blind.n)), strict=True)
        variance = np.vstack([variances[own] for variances, own in by_prior])
        if self.model.variance_prior == "learnt":
            variance = raised_for_loud(blind.prior_df, variance, regression, blind.n)
        prior_ss = blind.prior_df * variance
        log_bf = log_bayes_factors_given_rho(regression, blind.prior_df, prior_ss)[0]
        return np.where(regression.occam[0] < 1, log_bf, -1e300), prior_ss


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


def _highest(values: Floats, k: int) -> tuple[Indices, Floats]:
    """Return the places of each row's k highest values, and the least of those.

    They lie in the k groups with the highest maxima, which are much quicker to choose among.
    """
    rows, width = np.arange(len(values))[:, None], values.shape[1] // GROUP
    places = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    if width > 2 * k:
        maxima = values.reshape(len(values), GROUP, width).max(axis=1)
        groups = np.argpartition(maxima, -k, axis=1)[:, None, -k:]
        places = (groups + width * np.arange(GROUP)[:, None]).reshape(len(values), -1)
        values = values.take(places + rows * values.shape[1])
    best = np.argpartition(values, -k, axis=1)[:, -k:]
    return places[rows, best], values[rows, best[:, :1]]
