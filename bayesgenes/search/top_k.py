"""Sorting, which is exact for an additive score."""

from dataclasses import dataclass
from typing import Any, ClassVar

from bayesgenes.scores.problem import Problem
from bayesgenes.search.protocol import Found


@dataclass(frozen=True)
class TopK:
    """Take the genes with the best scores of their own."""

    name: ClassVar[str] = "top-k"
    random: ClassVar[bool] = False
    nested: ClassVar[bool] = True
    needs_additive: ClassVar[bool] = True

    def __call__(self, objective: Problem, sizes: range, rng: Any) -> Found:
        assert objective.per_gene is not None
        ranking = objective.best(objective.per_gene, sizes[-1])
        if len(sizes) > 1:
            ranking = ranking[: max((k for k in sizes), key=lambda k: objective(ranking[:k]))]
        scores = objective.per_gene[ranking].cumsum()
        return Found(ranking, objective(ranking), {"score": scores})
