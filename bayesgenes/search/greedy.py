"""Forward selection."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesgenes.scores.problem import NO_GENES, Problem
from bayesgenes.search.moves import Trace, best_addition
from bayesgenes.search.protocol import Found, Search


@dataclass(frozen=True)
class Greedy(Search):
    """Add the gene that raises the score most, one at a time, and never take one back.

    It misses genes that are useful only together. Its sets are nested, so one run gives every k.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100, n_informative=3, effect=2)
    >>> bg.select(data.X, data.y, k=3, search=Greedy()).trace["size"].tolist()
    [0, 1, 2, 3]
    """

    name: ClassVar[str] = "greedy"
    random: ClassVar[bool] = False
    nested: ClassVar[bool] = True

    def __call__(self, objective: Problem, sizes: range, rng: Any) -> Found:
        genes, trace = NO_GENES, Trace(sizes)
        trace.record("start", genes, objective(genes))
        while len(genes) < sizes[-1] and (gene := best_addition(objective, genes)) is not None:
            genes = np.append(genes, gene)
            trace.record("add", genes, objective(genes))
        return trace.found(objective)
