"""What a search takes and returns.

A search is any callable ``search(objective, sizes, rng) -> Found``, where ``sizes`` is the range of
set sizes allowed.
"""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.names import name_of
from bayesgenes._helpers.results import name_some
from bayesgenes.scores.problem import NO_GENES, Problem


@dataclass(frozen=True, eq=False)
class Found:
    """The best set that a search met.

    Attributes
    ----------
    genes : positions of its genes
    score : its score
    trace : columns of equal length that record the search's steps, such as ``{"score": [...]}``.
        A plain list is taken to be the scores.
    """

    genes: Indices
    score: float
    trace: Mapping[str, Sequence[Any] | np.ndarray] = field(default_factory=dict)


class Search(ABC):
    """How the best set is found. Its attributes only save work or refuse misuse.

    Attributes
    ----------
    random : whether it uses ``rng``. If not it gets None, and repeated runs are done once.
    nested : whether its answer for size k is the first k genes of its answer for any larger size
    needs_additive : whether it only sorts ``per_gene``. ``sizes`` may then exceed the candidates.
    trusted : whether its answer is taken without checks, which cost as much as a sort does
    """

    random: ClassVar[bool] = True
    nested: ClassVar[bool] = False
    needs_additive: ClassVar[bool] = False
    trusted: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, objective: Problem, sizes: range, rng: Any) -> Found:
        """Return the best set that it can find."""


def run_checked(search: Search, objective: Problem, sizes: range, rng: Any) -> Found:
    """Run a search, and refuse an answer that is not a set which it was allowed to choose."""
    if sizes[-1] == 0:
        return Found(NO_GENES, objective(NO_GENES))
    found = search(objective, sizes, rng)
    if search.trusted:
        return found
    if not (hasattr(found, "genes") and hasattr(found, "score")):
        raise ValueError(
            f"The search {name_of(search)} must return bg.Found(genes, score); got "
            f"{reprlib.repr(found)}."
        )
    genes, trace = np.asarray(found.genes), _columns(getattr(found, "trace", None))
    if genes.ndim != 1 or (genes.size and genes.dtype.kind not in "iu"):
        fault = f"genes that are not a list of column positions: {reprlib.repr(found.genes)}"
    elif len(set(genes)) < len(genes):
        fault = f"a gene more than once: {name_some(genes, 10)}"
    elif (barred := genes[~np.isin(genes, objective.candidates)]).size:
        fault = f"positions {name_some(barred)}, which are not among objective.candidates"
    elif len(genes) > sizes[-1]:
        fault = f"{len(genes)} genes, where sizes allows at most {sizes[-1]}"
    elif len(genes) < sizes[0] and _can_grow(objective, genes):
        fault = f"{len(genes)} genes, where sizes asks for at least {sizes[0]}"
    elif len(genes) and objective(genes) == -np.inf:
        fault = "a set whose score is NaN or −inf. Too few sets of this size may have a score"
    elif len({len(column) for column in trace.values()}) > 1:
        fault = "a trace whose columns differ in length"
    else:
        return Found(genes.astype(np.intp), float(found.score), trace)
    raise ValueError(f"The search {name_of(search)} returned {fault}.")


def _columns(trace: Any) -> dict[str, Any]:
    if trace is None:
        return {}
    return dict(trace) if isinstance(trace, Mapping | pd.DataFrame) else {"score": list(trace)}


def _can_grow(objective: Problem, genes: Indices) -> bool:
    return bool((objective.with_each(genes, objective.others(genes)) > -np.inf).any())
