"""Sorting, which is exact for an additive score."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesgenes.scores.problem import Problem
from bayesgenes.search.moves import first_best
from bayesgenes.search.protocol import Found, Search


@dataclass(frozen=True)
class TopK(Search):
    """Take the genes with the best scores of their own."""

    name: ClassVar[str] = "top-k"
    random: ClassVar[bool] = False
    nested: ClassVar[bool] = True
    needs_additive: ClassVar[bool] = True
    trusted: ClassVar[bool] = True

    def __call__(self, objective: Problem, sizes: range, rng: Any) -> Found:
        assert objective.per_gene is not None
        ranking = objective.best(objective.per_gene, sizes[-1])
        size = np.arange(len(ranking) + 1)
        scores = objective.by_size(size)
        scores[1:] += objective.per_gene[ranking].cumsum()
        k = len(ranking)
        if sizes[0] < k:
            k = sizes[0] + first_best(scores[sizes[0] :])
        return Found(ranking[:k], float(scores[k]), {"size": size, "score": scores})
