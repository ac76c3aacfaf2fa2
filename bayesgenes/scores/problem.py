"""An objective as a search sees it: with the genes it may choose from, and every default filled."""

from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best
from bayesgenes.scores.protocol import Objective
from bayesgenes.training import Training


class Problem(Objective):
    """Wraps any objective, built in or a user's."""

    def __init__(self, objective: Any, training: Training) -> None:
        self.objective, self.training = objective, training
        self.per_gene = getattr(objective, "per_gene", None)
        self._candidates: Indices | None = None

    def __call__(self, genes: Indices) -> float:
        return float(self.objective(np.asarray(genes, dtype=np.intp)))

    def gains(self, genes: Indices, candidates: Indices) -> Floats:
        genes = np.asarray(genes, dtype=np.intp)
        if hasattr(self.objective, "gains"):
            return self.objective.gains(genes, candidates)
        return super().gains(genes, candidates)

    def without_each(self, genes: Indices) -> Floats:
        """Return the score of the set less each of its genes in turn."""
        return np.array([self(np.delete(genes, place)) for place in range(len(genes))])

    def others(self, genes: Indices) -> Indices:
        """Return the candidates that are not among these genes."""
        free = np.ones(self.training.n_genes, bool)
        free[genes] = False
        return self.candidates[free[self.candidates]]

    @property
    def candidates(self) -> Indices:
        """The genes that may be chosen, sorted by id, so that the first of a tie is by id too."""
        if self._candidates is None:
            usable = np.flatnonzero(self.training.moments.comparable())
            self._candidates = usable[np.argsort(self.training.gene_ranks[usable])]
        return self._candidates

    def best(self, values: Floats, k: int) -> Indices:
        """Return the k candidates with the largest of these per-gene values, best first."""
        moments = self.training.moments
        top = best(values, k, lambda: self.training.gene_ranks)
        if not moments.take(top).comparable().all():
            usable = np.where(moments.comparable(), values, -np.inf)
            top = best(usable, k, lambda: self.training.gene_ranks)
        return top
