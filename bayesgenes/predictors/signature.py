"""A ranked gene set that can judge new samples, with reserves for the genes it sets aside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.protocols import completed
from bayesgenes.inference.settings import Settings
from bayesgenes.models.protocol import Fit, Predictive, fitted, states_for
from bayesgenes.models.with_states import with_states
from bayesgenes.predictors.redundancy import credence, gene_weights
from bayesgenes.scores.evidence import Evidence
from bayesgenes.scores.problem import Problem
from bayesgenes.training.adjustment import Adjustment, for_prediction, read
from bayesgenes.training.states import States
from bayesgenes.training.view import New, Training

# New samples are judged this many values at a time.
_CELLS_AT_ONCE = 2**18
# A share of a set's evidence that inner folds can do without.
_MINOR = 0.1


def n_reserves(k: Any) -> Any:
    """Return how many genes stand behind a set of k. A sample that needs more is off the scale."""
    return 5 + k // 4


def set_aside(values: Floats, accepted: Floats | None) -> Mask:
    """Return which of (..., genes) values fit no class. A missing value is not set aside."""
    if accepted is None:
        return np.zeros(values.shape, bool)
    values = values[..., None, :]
    return ((values < accepted[0]) | (values > accepted[1])).all(axis=-2)


def by_size(density: Floats, aside: Mask, sizes: Indices) -> Floats:
    """Add up (samples, classes, genes) for each size, and return (sizes, samples, classes).

    A set ends at its k-th gene that is not set aside, or else at its last reserve.
    """
    sums, n_genes = np.zeros((*density.shape[:2], density.shape[2] + 1)), aside.shape[1]
    np.cumsum(np.where(aside[:, None], 0.0, density), axis=2, out=sums[..., 1:])
    # The j-th gene that is set aside lengthens the sets that had not ended before it.
    samples, places = aside.nonzero()
    before = places - (np.arange(len(samples)) - samples.searchsorted(samples))
    more = np.zeros((len(sizes) + 1, len(aside)), np.intp)
    np.add.at(more, (sizes.searchsorted(before, "right"), samples), 1)
    more = np.minimum(more.cumsum(axis=0)[:-1], n_reserves(sizes)[:, None])
    return sums[np.arange(len(sums)), :, np.minimum(sizes[:, None] + more, n_genes)]


def unread(X_new: Floats, density: Any, accepted: Floats | None) -> Mask:
    """Return which values of a density's genes are set aside, less the outliers that it expects."""
    if accepted is None:
        return np.zeros((len(X_new), len(density.genes)), bool)
    aside = set_aside(X_new[:, density.genes], accepted)
    expected = completed(density, Predictive).expects(X_new)
    return aside if expected is None else aside & ~expected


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

    def set_aside(self, X_new: Floats) -> Mask:
        return unread(X_new, self.density, self.accepted)

    def used(self, X_new: Floats, k: int) -> Mask:
        """Return which genes speak for each sample. A missing gene keeps its place, silently."""
        usable = ~self.set_aside(X_new)
        usable[:, k + n_reserves(k) :] = False
        usable &= usable.cumsum(axis=1) <= k
        return usable & ~np.isnan(X_new[:, self.genes]) if self.is_joint else usable

    def log_likelihood(self, X_new: Floats, sizes: Indices) -> Floats:
        """Return (sizes, samples, classes) log likelihoods, for sizes in ascending order."""
        if self.is_joint:
            return np.stack([self.density.log_joint(X_new, self.used(X_new, k)) for k in sizes])
        if len(X_new) > (most := 1 + _CELLS_AT_ONCE // max(len(self.genes), 1)):
            parts = (X_new[start : start + most] for start in range(0, len(X_new), most))
            return np.concatenate([self.log_likelihood(part, sizes) for part in parts], axis=1)
        return by_size(self._log_density(X_new), self.set_aside(X_new), sizes)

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

    def __init__(
        self, settings: Settings, training: Training, discount: bool = False, fit: Any = None
    ) -> None:
        self.settings, self.training, self.discount = settings, training, discount
        self.problem = problem = settings.problem(training, fit)
        self.view, self.adjustment = for_prediction(training, settings.model.expects_counts)
        self.fit, self._joint = problem.fit, problem.objective.predictive
        if self.view is not problem.training:
            self.fit = fitted(settings.model, self.view)
            if self._joint is not None:
                bound = Problem(settings.scoring.bind(self.view, self.fit), self.view)
                self._joint = bound.objective.predictive

    def tuner(self, k: int) -> Callable[[Training], Fit] | None:
        """Return the model's quick fit for inner folds, if its Bayes factors choose the k genes."""
        settings, training = self.settings, self.training
        if settings.scoring == Evidence() and training.groups is None and not training.has_effects:
            return settings.model.tuner(self.fit, training, self.with_reserves(k))
        return None

    def values_prevail(self, sizes: Indices) -> bool:
        """Tell whether genes with states, or with spared outliers, add little to each best set."""
        problem, odd = self.problem, np.zeros(self.training.n_genes, bool)
        odd[problem.objective.telling] = odd[self.training.spared()] = True
        if not odd.any():
            return True
        assert problem.per_gene is not None
        top = problem.best(problem.per_gene, int(sizes[-1]))
        evidence = np.maximum(problem.per_gene[top], 1.0)
        shares = (evidence * odd[top]).cumsum() / evidence.cumsum()
        return bool(len(top) and (shares.take(sizes - 1, mode="clip") <= _MINOR).all())

    def with_reserves(self, k: int) -> int:
        """Return the length of a signature: it has reserves if the rule can set a gene aside."""
        rule = self.settings.outliers
        return k + n_reserves(k) * (rule is not None and rule.sets_aside)

    def signature(self, k: int, seed: int) -> Signature:
        """Search for k genes, and add their reserves."""
        genes = self.settings.ranked(self.problem, k, self.with_reserves(k) - k, seed)
        if self._joint is not None:
            return Signature(self._joint(genes), self.accepted(genes))
        weights = None
        if self.discount:
            weights = gene_weights(self.view, genes) * credence(self.training, self.view, genes)
            if states := self._states():  # the discount is read from ordinary values alone
                prevailing = states.genes[states.prevail(self.problem.fit.log_bf)]
                weights[(genes[:, None] == prevailing).any(axis=1)] = 1
        return Signature(self.density(genes, k), self.accepted(genes), weights)

    def density(self, genes: Indices, n_required: int | None = None) -> Predictive:
        """Return the model's densities, with the states that the genes were chosen for.

        A gap is read only in the first ``n_required``: new data may not have measured the others.
        """
        density, states = completed(self.fit.predictive(genes), Predictive), self._states()
        return with_states(density, states, self.view.moments, n_required) if states else density

    def _states(self) -> States | None:
        problem = self.problem
        return states_for(problem.fit, problem.training) if len(problem.objective.telling) else None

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
