"""The largest Gaussian evidence of any gene, under each of many shuffles of a design.

A gene is weighed exactly if its bound passes the best so far, or if the shuffle gives it flagged
values back.
"""

from typing import Any

import numpy as np

from bayesgenes._helpers import memory
from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes.models.design_bounds import DesignBounds
from bayesgenes.models.gaussian import Gaussian, log_bayes_factors
from bayesgenes.models.leaders import own_priors
from bayesgenes.models.odd_genes import OddGenes
from bayesgenes.models.sparing import Sparing
from bayesgenes.models.variance_prior import VariancePrior, learn_variance_prior, loudest
from bayesgenes.training.least_squares import Dealt
from bayesgenes.training.regression import Regression
from bayesgenes.training.stack import Stack, members_of
from bayesgenes.training.view import Training

# A task takes views whose product has so many cells. Each is weighed, at every ρ, on the genes that
# any of them needs, so views times values of ρ are limited too.
_CELLS_AT_ONCE, _MOST_AT_ONCE = 2**20, 1024


class DesignRace:
    """What is blind to class, for a training set without repeats."""

    def __init__(self, model: Any, training: Training) -> None:
        self.model, self.training, self.stack = model, training, Stack(training)
        X, genes, self.kappa = self.stack.by_gene.T, self.stack.genes, model.prior_count
        linear = training.least_squares()
        parts = training.by_block(lambda s: linear.solved(X[:, s], genes[s]).regression(self.kappa))
        found = Regression(*(part[..., 0, :] for part in parts))
        self.n, self.variance = int(found.df.max(initial=1)) + 1, found.variance
        self.prior = learn_variance_prior(model.variance_prior, found.variance, self.n)
        self.reach = np.log1p(found.total.max(axis=0) / self.prior.ss()).max()
        self.bounds = DesignBounds(training, X, found, self.prior, self.kappa)
        self.odd = OddGenes(self.stack, training.flagged) if training.categorical else None
        self.sparing = Sparing(training, self.stack, self.bounds, self.odd)

    @staticmethod
    def suits(model: Any, training: Training) -> bool:
        """Given the training set with its repeats merged."""
        X, rule = training.data.X, training.outliers
        numbers = X.size * max(len(training.design.rho) + 8, 16)  # that it holds, in float32
        small = isinstance(X, np.ndarray) and numbers <= 2 * memory.SMALL
        regular = training.data.irregular is None and training.least_squares().has_clear_rank()
        return type(model) is Gaussian and small and regular and (rule is None or rule.blind)

    def largest(self, labels: Indices, n_jobs: int | None) -> Floats:
        """Take (views, samples) labels, and give NaN for a view that needs an ordinary fit."""
        width = max(len(self.variance), 50 * labels.shape[1]) * max(self.training.n_classes - 1, 1)
        at_once = max(min(_CELLS_AT_ONCE // width, _MOST_AT_ONCE // len(self.bounds.kappas)), 1)
        count = min(2 + len(labels) // at_once, len(labels))
        tasks = [self.training.design.outcome.codes[None], *np.array_split(labels, count)]
        real, *found = run_tasks(DesignRace._largest, self, tasks, n_jobs, "permutations")
        # A shuffle that only repeats the real labels must tie with them exactly.
        return np.where(np.isclose(largest := np.hstack(found), real), np.nan, largest)

    def _largest(self, labels: Indices) -> Floats:
        linear = self.training.least_squares(labels)
        members, dealt = members_of(labels, self.training.n_classes), Dealt(linear)
        sure, views, genes, X = self.sparing.find(dealt, members)
        spared = Regression(*(a.mT for a in dealt.solved(X, views).regression(self.kappa)))
        priors, n, slack, loud = self._priors(len(labels), views, genes, spared)
        own = self._log_bf(spared, genes[:, None], [priors[view] for view in views], n[views])[:, 0]
        most, likely = self.bounds.evidence(dealt.tested)
        most = most + slack

        def weigh(listed: Indices) -> Floats:
            """Put exact evidence in place of these genes' bounds, and return each view's best."""
            cells = len(listed) * len(labels) * len(self.bounds.kappas)
            for some in np.array_split(listed, 1 + 8 * cells // _CELLS_AT_ONCE):
                parts = linear.solved(self.stack.by_gene[some].T, some).regression(self.kappa)
                most[:, some] = self._log_bf(Regression(*parts), np.tile(some, n.shape), priors, n)
            most[views, genes] = own
            return most[:, listed].max(axis=1, keepdims=True)

        best = np.where(sure[:, None], weigh(np.unique(likely)), np.inf)
        if self.bounds.random and len(near := np.flatnonzero((most > best).any(axis=0))):
            most[:, near] = self.bounds.evidence(dealt.tested, near)[0] + slack
            most[views, genes] = own
        odd, states = self.odd.states(members) if self.odd else (genes[:0], most[:, :0])
        wanted = (most > best).any(axis=0) | loud
        wanted[odd] |= (_with_states(most[:, odd], states) > best).any(axis=0)
        wanted[likely[0]] = True
        best = np.maximum(best, weigh(np.flatnonzero(wanted)))
        # What states add is only bounded, since it depends on those of all genes.
        sure &= (_with_states(most[:, odd], states) <= best).all(axis=1)
        if self.odd and len(genes):
            states = self.odd.states_given(self.stack.raw[:, genes], X, members[views])
            sure[views[_with_states(own, states) > best[views, 0]]] = False
        return np.where(sure, best[:, 0], np.nan)

    def _priors(
        self, n_views: int, views: Indices, genes: Indices, spared: Regression
    ) -> tuple[list[VariancePrior], Floats, Floats, Mask]:
        """Return each view's prior, its n, and how far it can raise the bounds; and the loud genes.

        Spared values move a learnt prior. The labels move a loud gene's, and so its posterior of ρ.
        """
        priors, slack = [self.prior] * n_views, np.zeros((n_views, 1))
        n = np.full((n_views, 1), self.n)
        limit = loudest(self.prior.df, self.prior.variance, self.n)
        for view in np.unique(views):
            own, variance = views == view, self.variance.copy()
            variance[genes[own]] = spared.variance[own, 0]
            n[view] = size = max(self.n, int(spared.df[own].max()) + 1)
            priors[view] = prior = learn_variance_prior(self.model.variance_prior, variance, size)
            ratio = np.atleast_1d(prior.ss() / self.prior.ss())
            ratio = ratio if len(ratio) == 1 else np.delete(ratio, genes[own])
            moved = np.log(max(ratio.max(initial=1), 1 / ratio.min(initial=1)))
            slack[view] = (size + prior.df) * moved + abs(prior.df - self.prior.df) * self.reach
            limit = np.minimum(limit, loudest(prior.df, prior.variance, size))
        return priors, n, slack, (self.variance > limit) & self.bounds.random

    def _log_bf(
        self, found: Regression, genes: Indices, priors: list[VariancePrior], n: Floats
    ) -> Floats:
        if not priors:
            return np.empty(genes.shape)
        log_bf = log_bayes_factors(found, *own_priors(self.model, priors, genes, n, found))
        return np.where(found.occam[0] < 1, log_bf, -np.inf)


def _with_states(log_bf: Floats, states: Floats) -> Floats:
    return np.where(states > 0, log_bf.clip(0) + states, -np.inf)
