"""An objective as a search sees it: with the genes it may choose from, and every default filled."""

import math
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.protocols import completed
from bayesgenes._helpers.ranking import best
from bayesgenes.scores.protocol import NO_GENES, Objective
from bayesgenes.training.view import Training


class Problem(Objective):
    """Wraps any objective, built in or a user's. A score of NaN comes out as −inf.

    Attributes
    ----------
    n_genes : the number of columns, candidates or not
    per_gene : for an additive score, values such that a set of k genes scores their sum plus
        ``by_size(k)``; otherwise None
    forced : genes that every set holds without a search choosing them
    training, fit : what the objective was bound to
    """

    def __init__(self, objective: Any, training: Training, fit: Any = None) -> None:
        if not callable(objective):
            raise ValueError("bind(training, fit) must return a callable objective.")
        self.objective: Objective = completed(objective, Objective)
        self.training, self.fit, self.n_genes = training, fit, training.n_genes
        self.per_gene, self.forced = self.objective.per_gene, self.objective.forced
        self._candidates: Indices | None = None

    def __call__(self, genes: Indices) -> float:
        score = float(self.objective(np.asarray(genes, dtype=np.intp)))
        return -math.inf if math.isnan(score) else score

    def gains(self, genes: Indices, candidates: Indices) -> Floats:
        genes, candidates = np.asarray(genes, np.intp), np.asarray(candidates, np.intp)
        if self.incremental:
            return np.fmax(self.objective.gains(genes, candidates), -np.inf)
        return np.fmax(super().gains(genes, candidates), -np.inf)

    def most_gains(self, genes: Indices) -> Floats | None:
        return self.objective.most_gains(genes)

    def with_each(self, genes: Indices, candidates: Indices, base: float | None = None) -> Floats:
        """Return the score of the set plus each candidate in turn, given its own if known."""
        genes = np.asarray(genes, np.intp)
        if self.incremental and (base := self(genes) if base is None else base) > -math.inf:
            return base + self.gains(genes, candidates)
        sets = np.empty((len(candidates), len(genes) + 1), np.intp)
        sets[:, :-1], sets[:, -1] = genes, candidates
        return np.array([self(larger) for larger in sets], dtype=float)

    def without_each(self, genes: Indices) -> Floats:
        """Return the score of the set less each of its genes in turn."""
        return np.array([self(np.delete(genes, place)) for place in range(len(genes))])

    def steps(self, genes: Indices) -> Floats:
        """Return what each gene adds to those before it; NaN for the forced ones, which lead."""
        chosen = genes[len(self.forced) :]
        if self.per_gene is not None:
            steps = self.per_gene[chosen] + np.diff(self.by_size(np.arange(len(chosen) + 1)))
        else:
            scores = np.array([self(chosen[:k]) for k in range(len(chosen) + 1)])
            steps = np.diff(np.where(scores > -np.inf, scores, np.nan))
        return np.concatenate([np.full(len(self.forced), np.nan), steps])

    def by_size(self, sizes: Indices) -> Floats:
        """Return the part of an additive score that depends on a set's size alone."""
        return self.objective.by_size(sizes)

    @property
    def incremental(self) -> bool:
        return self.objective.incremental

    @property
    def candidates(self) -> Indices:
        """The genes that may be chosen, sorted by id, so that the first of a tie is by id too."""
        if self._candidates is None:
            usable = self.usable(slice(None))
            if self.per_gene is not None:
                usable &= self.per_gene > -np.inf
            genes = np.flatnonzero(usable)
            self._candidates = genes[np.argsort(self.training.gene_ranks[genes])]
        return self._candidates

    def others(self, genes: Indices) -> Indices:
        """Return the candidates that are not among these genes."""
        free = np.ones(self.n_genes, bool)
        free[np.asarray(genes, np.intp)] = False
        return self.candidates[free[self.candidates]]

    def free_sizes(self, sizes: range, most: int | None = None) -> range:
        """Return how many genes are left to choose, after those forced, for sets of these sizes."""
        most = len(self.candidates) if most is None else most
        low, high = (min(max(k - len(self.forced), 0), most) for k in (sizes[0], sizes[-1]))
        return range(low, high + 1)

    def best(self, values: Floats, k: int) -> Indices:
        """Return the k candidates with the largest of these per-gene values, best first."""
        top = best(values, k, lambda: self.training.gene_ranks)
        if not self.usable(top).all():
            usable = np.where(self.usable(slice(None)), values, -np.inf)
            top = best(usable, k, lambda: self.training.gene_ranks)
        return top

    def in_order(self, genes: Indices) -> Indices:
        """Sort a set by its genes' scores on their own, best first, and then by id."""
        own = np.fmax(self.with_each(NO_GENES, genes), -1e300)
        return genes[best(own, len(genes), lambda: self.training.gene_ranks[genes])]

    def usable(self, genes: Indices | slice) -> Mask:
        """Return which of these genes can be compared between classes, and are allowed."""
        comparable, allowed = self.training.comparable(genes), self.objective.allowed
        if len(self.objective.telling) and not comparable.all():
            comparable |= np.isin(np.arange(self.n_genes)[genes], self.objective.telling)
        return comparable if allowed is None else comparable & allowed[genes]
