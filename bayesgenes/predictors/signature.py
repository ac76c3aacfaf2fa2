"""A ranked gene set that can judge new samples, with reserves for the genes it sets aside."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
from bayesgenes._helpers.protocols import completed
from bayesgenes.inference.settings import Settings
from bayesgenes.models.protocol import Predictive, fitted
from bayesgenes.predictors.redundancy import credence, gene_weights
from bayesgenes.scores.problem import Problem
from bayesgenes.training.adjustment import Adjustment, for_prediction, read
from bayesgenes.training.view import New, Training


def n_reserves(k: Any) -> Any:
    """Return how many genes stand behind a set of k. A sample that needs more is off the scale."""
    return 5 + k // 4


def set_aside(values: Floats, accepted: Floats | None) -> Mask:
    """Return which of (samples, genes) values fit no class. A missing value is not set aside."""
    if accepted is None:
        return np.zeros(values.shape, bool)
    return ((values[:, None] < accepted[0]) | (values[:, None] > accepted[1])).all(axis=1)


@dataclass(frozen=True, eq=False)
class Signature:
    """Genes in order of merit, of which a set of size k uses the first k that are not set aside.

    Attributes
    ----------
    density : a ``Predictive`` for independent genes, or an object with ``log_joint``
    accepted : (2, classes, genes) from ``Chooser.accepted``, or None
    weights : (genes,) factors on the log densities of independent genes, or None for all 1
    """

    density: Any
    accepted: Floats | None
    weights: Floats | None = None

    @property
    def genes(self) -> Indices:
        return self.density.genes

    @property
    def is_joint(self) -> bool:
        return hasattr(self.density, "log_joint")

    def used(self, X_new: Floats, k: int) -> Mask:
        """Return which genes speak for each sample. A missing gene keeps its place, silently."""
        values = X_new[:, self.genes]
        usable = ~set_aside(values, self.accepted)
        usable[:, k + n_reserves(k) :] = False
        return usable & (usable.cumsum(axis=1) <= k) & ~np.isnan(values)

    def log_likelihood(self, X_new: Floats, sizes: Indices) -> Floats:
        """Return (sizes, samples, classes) log likelihoods, for sizes in ascending order."""
        if self.is_joint:
            return np.stack([self.density.log_joint(X_new, self.used(X_new, k)) for k in sizes])
        skipped = np.zeros((len(X_new), len(self.genes)), bool)
        if self.accepted is not None:
            skipped = set_aside(X_new[:, self.genes], self.accepted)
        density = np.ascontiguousarray(self._log_density(X_new), dtype=np.float64)
        return _running_sums(density, skipped, sizes, sizes + n_reserves(sizes))

    def contributions(self, X_new: Floats, k: int) -> Floats:
        """Split the log likelihood by gene: (samples, classes, genes).

        Among correlated genes, each gets what it adds to those ranked before it.
        """
        used = self.used(X_new, k)
        if not self.is_joint:
            return np.where(used[:, None], self._log_density(X_new), 0.0)
        place = np.arange(len(self.genes))
        joint = [self.density.log_joint(X_new, used & (place < j)) for j in range(len(place) + 1)]
        return np.diff(np.stack(joint, axis=-1))

    def _log_density(self, X_new: Floats) -> Floats:
        density = self.density.log_density(X_new)
        return density if self.weights is None else density * self.weights


class Chooser:
    """The model and the score of one training set, from which signatures are drawn.

    Genes are chosen by ``problem``, which has the whole design. Their densities come from ``fit``,
    on ``view``: the samples as new ones will be read, after the ``adjustment``.
    """

    def __init__(self, settings: Settings, training: Training, discount: bool = False) -> None:
        self.settings, self.training, self.discount = settings, training, discount
        self.problem = problem = settings.problem(training)
        self.view, self.adjustment = for_prediction(training, settings.model.expects_counts)
        self.fit, self._joint = problem.fit, problem.objective.predictive
        if self.view is not problem.training:
            self.fit = fitted(settings.model, self.view)
            if self._joint is not None:
                bound = Problem(settings.scoring.bind(self.view, self.fit), self.view)
                self._joint = bound.objective.predictive

    def signature(self, k: int, seed: int) -> Signature:
        """Search for k genes, and add reserves if the outlier rule can set a gene aside."""
        sets_aside = (rule := self.settings.outliers) is not None and rule.sets_aside
        genes = self.settings.ranked(self.problem, k, n_reserves(k) if sets_aside else 0, seed)
        if self._joint is not None:
            return Signature(self._joint(genes), self.accepted(genes))
        weights = None
        if self.discount:
            weights = gene_weights(self.view, genes) * credence(self.training, self.view, genes)
        return Signature(self.fit.predictive(genes), self.accepted(genes), weights)

    def accepted(self, genes: Indices) -> Floats | None:
        """Return the range of new values that fits each class, if the rule has such a test."""
        rule = self.settings.outliers
        return None if rule is None else rule.accepted(self.view.moments.take(genes))

    def adjustment_for(self, density: Any) -> Adjustment | None:
        """Return the adjustment of just the genes that a density reads."""
        return self.adjustment and self.adjustment.of_genes(completed(density, Predictive).reads)

    def log_likelihoods(self, new: New, sizes: Indices, seed: int) -> tuple[Floats, Floats]:
        """Return (sizes, samples, classes), and the log odds that covariates add."""
        X_new, log_odds = read(self.adjustment, new)
        served = [sizes] if self.settings.search.nested else list(sizes[:, None])
        parts = [self.signature(int(some[-1]), seed).log_likelihood(X_new, some) for some in served]
        return np.concatenate(parts), log_odds


@compiled
def _running_sums(density: Floats, skipped: Mask, sizes: Indices, limits: Indices) -> Floats:
    n_samples, n_classes, n_genes = density.shape
    out = np.empty((len(sizes), n_samples, n_classes))
    for i in range(n_samples):
        for c in range(n_classes):
            total, gene, taken = 0.0, 0, 0
            for s in range(len(sizes)):
                while taken < sizes[s] and gene < min(limits[s], n_genes):
                    if not skipped[i, gene]:
                        total += density[i, c, gene]
                        taken += 1
                    gene += 1
                out[s, i, c] = total
    return out
