"""Forward selection that can change its mind."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesgenes.scores.problem import NO_GENES, Problem
from bayesgenes.search.moves import (
    Budget,
    Trace,
    best_addition,
    best_removal,
    check_budget,
    climb,
    improves,
)
from bayesgenes.search.protocol import Found, Search
from bayesgenes.search.top_k import TopK


@dataclass(frozen=True)
class Floating(Search):
    """Sequential floating forward selection, finished with swaps.

    After each addition, genes are dropped for as long as that beats the best set yet seen of the
    smaller size. In the answer, no single swap, addition or deletion raises the score. A better
    set may still lie two swaps away: ``Annealing`` looks for it.

    Parameters
    ----------
    max_moves, max_seconds : optional
        Once either is spent, the set is only filled up to the smallest size allowed.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100, n_informative=3, effect=2)
    >>> found = bg.select(data.X, data.y, k=3, scoring="correlated", search=Floating())
    >>> set(found.genes) == set(data.informative)
    True
    """

    max_moves: int | None = None
    max_seconds: float | None = None

    name: ClassVar[str] = "floating"
    random: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_budget(self.max_moves, self.max_seconds)

    def __call__(self, objective: Problem, sizes: range, rng: Any) -> Found:
        if objective.per_gene is not None and not objective.incremental:
            return TopK()(objective, sizes, rng)  # where it would end, after a call for every set
        genes, trace, budget = NO_GENES, Trace(sizes), Budget(self.max_moves, self.max_seconds)
        trace.record("start", genes, objective(genes))
        records: dict[int, float] = {}
        while len(genes) < sizes[-1] and (budget.allows_move() or len(genes) < sizes[0]):
            if (gene := best_addition(objective, genes)) is None:
                break
            genes = np.append(genes, gene)
            score = objective(genes)
            trace.record("add", genes, score)
            records[len(genes)] = max(score, records.get(len(genes), -math.inf))
            while len(genes) > 2 and budget.share_used() < 1:
                smaller, score = best_removal(objective, genes)
                if smaller[-1] != genes[-1] or not improves(score, records[len(smaller)]):
                    break
                genes, records[len(smaller)] = smaller, score
                budget.moves += 1
                trace.record("delete", genes, score)
        climb(objective, trace, budget)
        return trace.found(objective)
