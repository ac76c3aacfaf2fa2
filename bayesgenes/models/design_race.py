"""The largest Gaussian evidence of any gene, under each of many shuffles of a design.

One float32 product gives every gene's score. With the information that the gene has under the real
labels, less what its gaps take under the shuffle, that gives its evidence to within a fraction of a
nat, or overstates it. All the genes that come near the best are then weighed exactly, under the
prior that no flagged value has shaped.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bayesgenes._helpers import memory
from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes.models.gaussian import Gaussian, log_bayes_factors
from bayesgenes.models.odd_genes import OddGenes
from bayesgenes.models.variance_prior import VariancePrior, learn_variance_prior, raised_for_loud
from bayesgenes.training.least_squares import LeastSquares
from bayesgenes.training.regression import Regression
from bayesgenes.training.stack import Stack, members_of
from bayesgenes.training.view import Training

# A gene is weighed if its rough evidence is within this many nats of the best exact one.
_MARGIN = 1.5
# With random groups, rough evidence is the greatest at these quantiles of the gene's ρ.
_QUANTILES = np.array([0.05, 0.5, 0.95])
# ``marks_a_class`` may spare a flagged value if the classes seem to leave under this share of it.
_MAY_MARK = 0.5
# Gaps that may take all of a gene's information are taken to leave this share.
_LEAST_KEPT = 1e-3
# Each view is weighed on the genes of all that go with it, so they are few.
_AT_ONCE = 16
# They are fewer still if their arrays, by class and by gene or flagged value, would be larger.
_MOST_CELLS = 2**22


class DesignRace:
    """What is blind to class, for a training set without repeats."""

    def __init__(self, model: Any, training: Training) -> None:
        self.model, self.training, self.stack = model, training, Stack(training)
        linear, X, n = training.least_squares(), self.stack.by_gene.T, len(training.y)

        def blind(_: Floats, genes: Indices) -> list[Floats]:
            found = linear.solved(X[:, genes], genes).regression(model.prior_count)
            residuals = X[:, genes] - linear.fit(X[:, genes], genes, blind=True)
            return [np.nan_to_num(residuals), *(part[..., 0, :] for part in found)]

        residuals, df, variance, total, _, occam, log_weight = training.by_gene(blind)
        self.n = int(df.max(initial=1)) + 1
        self.prior = prior = learn_variance_prior(model.variance_prior, variance, self.n)
        total, self.df = total + prior.ss(), (df + prior.df).astype(np.float32)
        below = softmax(log_weight - self.df / 2 * np.log(total), axis=0).cumsum(axis=0)
        places = (below < _QUANTILES[: len(total), None, None]).sum(axis=1)
        total, occam = (part[places, self.stack.genes] for part in (total, occam))

        self.precisions = np.minimum(linear.precision[:, 0], 1e12)
        self.usual = self.precisions[int(np.median(places))]
        real, seen = _contrasts(linear, self.usual)[0], ~np.isnan(X)
        rank, unit = int(real.any(axis=1).sum()) or 1, np.empty((n, *places.shape))
        for place in np.unique(places):
            nodes, genes = np.nonzero(places == place)
            given = residuals[:, genes], seen[:, genes], real, self.precisions[place]
            unit[:, nodes, genes] = _for_scores(linear, *given) * np.sqrt(rank)
        unit *= np.sqrt(max(1 - occam.min() ** (1 / rank), 0.5) / total)
        self.unit = unit.reshape(n, -1).astype(np.float32)
        self.log_occam = np.log(occam).astype(np.float32)
        self.gappy = np.flatnonzero(~seen.all(axis=0) & (df > 0))
        # A gap costs more than its leverage, for it also moves the nuisance's fit and the mean.
        cost, seen = np.nan_to_num(linear.studentising) ** 2, seen[:, self.gappy]
        self.gaps = (cost * ~seen / seen.mean(axis=0)).astype(np.float32)

        self.odd = OddGenes(self.stack, training.flagged) if training.categorical else None
        self.flagged = np.flatnonzero(training.flags() > 0)
        raw = self.stack.raw[:, self.flagged]
        self.raw = np.nan_to_num(raw - linear.fit(raw, self.flagged, blind=True))
        self.raw_gaps = cost * np.isnan(raw)

    @staticmethod
    def suits(model: Any, training: Training) -> bool:
        X, rule = training.data.X, training.outliers
        small = isinstance(X, np.ndarray) and 16 * X.size <= memory.SMALL  # it makes ten copies
        return type(model) is Gaussian and small and (rule is None or rule.blind)

    def largest(self, labels: Indices, n_jobs: int | None) -> Floats:
        """Take (views, samples) labels, and give NaN for a view that needs an ordinary fit."""
        cells = self.training.n_classes * max(len(self.df), len(self.training.flagged.rows))
        at_once = max(min(_AT_ONCE, _MOST_CELLS // cells) // len(self.log_occam), 1)
        count = -(-len(labels) // at_once)
        tasks = [self.training.design.outcome.codes[None], *np.array_split(labels, count)]
        real, *found = run_tasks(DesignRace._largest, self, tasks, n_jobs, "permutations")
        # A shuffle that only repeats the real labels must tie with them exactly.
        return np.where(np.isclose(largest := np.hstack(found), real), np.nan, largest)

    def _largest(self, labels: Indices) -> Floats:
        linear, n_genes = self.training.least_squares(labels), len(self.df)
        contrasts = _contrasts(linear, self.usual).astype(np.float32)
        scores = contrasts.reshape(-1, labels.shape[1]) @ self.unit
        u = np.square(scores, out=scores).reshape(*contrasts.shape[:2], -1, n_genes).sum(axis=1)
        kept = self._kept(linear, contrasts)
        rough = self._rough(u, kept, slice(None))
        exact, best = np.full(rough.shape, np.nan), np.full((len(labels), 1), -np.inf)
        members = members_of(labels, self.training.n_classes)
        if self.odd:
            odd, states = self.odd.states(members)
            rough[:, odd] = np.where(states > 0, rough[:, odd].clip(0) + states, rough[:, odd])
        while (rough > best - _MARGIN).any():
            bar = np.maximum(best, rough.max(axis=1, keepdims=True) - 1) - _MARGIN
            genes = np.flatnonzero((rough > bar).any(axis=0))
            exact[:, genes], rough[:, genes] = self._weigh(linear, genes), -np.inf
            best = np.maximum(best, exact[:, genes].max(axis=1, keepdims=True))
        views, genes, lift = self._spared(linear, members)
        most = self._rough(u[views, :, genes].T + lift, kept[views, genes], genes)
        unsure = np.zeros(len(labels), bool)
        if self.odd:
            unsure = ((states > 0) & (exact[:, odd].clip(0) + states > best)).any(axis=1)
        unsure[views[most > best[views, 0] - _MARGIN / 3]] = True
        return np.where(unsure, np.nan, best[:, 0])

    def _kept(self, linear: LeastSquares, contrasts: Floats) -> Floats:
        """Return (views, genes): about the least share of a contrast's information left by gaps."""
        leverage = np.square(_whitened(linear, contrasts, self.usual), dtype=np.float32).sum(axis=1)
        kept = np.ones((len(contrasts), len(self.df)), np.float32)
        kept[:, self.gappy] = 1 - leverage @ self.gaps
        # Where rough evidence is no guide, none is taken to be left, so that the gene is weighed.
        if linear.irregular is not None:  # these genes have designs of their own
            kept[:, linear.irregular.genes] = 0
        if len(self.precisions) > 1 and not self.training.categorical:
            kept[:] = 0  # a slope within a few groups can move ρ far from its quantiles
        return np.maximum(kept, _LEAST_KEPT, out=kept)

    def _rough(self, u: Floats, kept: Floats, genes: Indices | slice) -> Floats:
        """Given u, of shape (..., quantiles of ρ, genes)."""
        gain = self.df[genes] * np.log(1 - (u / kept[..., None, :]).clip(max=1 - 1e-6))
        return ((self.log_occam[:, genes] - gain).max(axis=-2) - np.log(kept)) / 2

    def _weigh(self, linear: LeastSquares, genes: Indices) -> Floats:
        model, X, df = self.model, self.stack.by_gene[genes].T, self.prior.df
        found = Regression(*linear.solved(X, genes).regression(model.prior_count))
        variance = self.prior.ss(genes) / df
        if model.variance_prior == "learnt":
            variance = raised_for_loud(df, variance, found, self.n)
        log_bf = log_bayes_factors(found, VariancePrior(df, variance))
        return np.where(found.occam[0] < 1, log_bf, -np.inf)

    def _spared(self, linear: LeastSquares, members: Floats) -> tuple[Indices, Indices, Floats]:
        """Return the views and genes that may get flagged values back, and what that adds to u.

        A value adds at most its leverage on the classes.
        """
        rows, genes, residuals = self.training.flagged
        columns, Y = self.flagged.searchsorted(genes), _contrasts(linear, self.precisions[0])
        white = _whitened(linear, Y, self.precisions[0])
        slopes = white @ self.raw
        steepest = slopes / np.maximum(1 - white**2 @ self.raw_gaps, _LEAST_KEPT)
        ends = [(white[..., rows] * each[..., columns]).sum(axis=1) for each in (slopes, steepest)]
        blind = self.raw[rows, columns]
        left = blind - np.clip(blind, np.minimum(*ends), np.maximum(*ends))
        spared = np.abs(left) * linear.studentising[rows, 0] < _MAY_MARK * np.abs(residuals)
        if self.odd:
            halves, views = self.odd.may_spare(members)
            which, places = self.training.flagged.of_genes(halves)
            spared[:, which] |= views[:, places]
        views, cells = spared.nonzero()
        leverage = np.square(white[views, :, rows[cells]]).sum(axis=1)
        lift = sparse.coo_array((leverage, (views, genes[cells])), (len(Y), len(self.df)))
        lift.sum_duplicates()
        return lift.row, lift.col, lift.data


def _for_scores(
    linear: LeastSquares, residuals: Floats, seen: Mask, contrasts: Floats, precision: Any
) -> Floats:
    """Return V⁻¹r over the root of the contrasts' information. A gap takes its group's effect."""
    no_slopes = np.zeros((linear.linear.Z.shape[1], residuals.shape[1]))
    filled = np.where(seen, residuals, linear.linear.fitted(residuals, seen, precision, no_slopes))
    information = np.sum(linear.whiten(contrasts.T, precision) ** 2) + 1e-300
    return linear.grouped(linear.whiten(filled, precision), precision) / np.sqrt(information)


def _contrasts(linear: LeastSquares, precision: float) -> Floats:
    """Return (views, contrasts, samples): sums of the tested columns that whiten to length 1."""
    Y = linear.linear.Z[:, linear.q :, :, 0].T
    white = _whitened(linear, Y, precision)
    values, vectors = np.linalg.eigh(white @ white.mT)
    contrasts = vectors.mT @ Y / np.sqrt(np.where(values > 1e-6, values, np.inf))[..., None]
    return contrasts[:, int(linear.n_classes > 1) :]  # the classes' common mean is no contrast


def _whitened(linear: LeastSquares, Y: Floats, precision: float) -> Floats:
    return linear.whiten(Y.reshape(-1, Y.shape[2]).T, precision).T.reshape(Y.shape)
