"""What a search takes and returns.

A search is any callable ``search(objective, sizes, rng) -> Found``, where ``sizes`` is the range of
set sizes allowed. It may have three attributes, which only save work or refuse misuse:

``random`` (default True)
    Whether it uses ``rng``. If not it gets None, and repeated runs are done once.
``nested`` (default False)
    Whether its answer for size k is the first k genes of its answer for any larger size.
``needs_additive`` (default False)
    Whether it is valid only for additive scores.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Indices
from bayesgenes.scores.problem import Problem


@dataclass(frozen=True, eq=False)
class Found:
    """The best set that a search met.

    Attributes
    ----------
    genes : positions of its genes
    score : its score
    trace : columns of equal length that record the search's steps, such as ``{"score": [...]}``
    """

    genes: Indices
    score: float
    trace: Mapping[str, Sequence[Any] | np.ndarray] = field(default_factory=dict)


Search = Callable[[Problem, range, Any], Found]
