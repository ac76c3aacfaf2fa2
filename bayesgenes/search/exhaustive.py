"""Trying every set."""

import math
import time
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln, logsumexp

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.parallel import progress
from bayesgenes.scores.problem import NO_GENES, Problem
from bayesgenes.search.moves import Trace, check_budget, first_best, improves
from bayesgenes.search.protocol import Found, Search

# The pace of the score is judged after this long.
TRIAL_SECONDS = 1.0


@dataclass(frozen=True)
class Exhaustive(Search):
    """Score every set of the allowed sizes, which is certain to find the best.

    Parameters
    ----------
    max_sets : int
        More sets than this are refused at once.
    max_seconds : float or None
        The search is refused as soon as its pace shows that it would take longer than this.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=20, n_informative=3, effect=2)
    >>> found = bg.select(data.X, data.y, k=3, scoring="correlated", search=Exhaustive())
    >>> set(found.genes) == set(data.informative)
    True
    """

    max_sets: int = 10_000_000
    max_seconds: float | None = 600.0

    name: ClassVar[str] = "exhaustive"
    random: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_count("max_sets", self.max_sets)
        check_budget(None, self.max_seconds)

    def __call__(self, objective: Problem, sizes: range, rng: Any) -> Found:
        candidates, trace = objective.candidates, Trace(sizes)
        total, done = self._count(len(candidates), sizes), 0
        # A first call may compile the score, which says nothing about its pace.
        objective.with_each(candidates[: sizes[-1] - 1], candidates[-1:])
        start = time.perf_counter()
        if 0 in sizes:
            trace.record("best", NO_GENES, objective(NO_GENES), sets=0)
        with progress(total, "Gene sets") as bar:
            for k in range(max(sizes[0], 1), sizes[-1] + 1):
                for places in combinations(range(len(candidates) - 1), k - 1):
                    stem = candidates[list(places)]
                    last = candidates[places[-1] + 1 if places else 0 :]
                    scores = objective.with_each(stem, last)
                    done += len(last)
                    if improves(scores.max(), trace.score):
                        place = first_best(scores)
                        trace.record("best", np.append(stem, last[place]), scores[place], sets=done)
                    bar.update(len(last))
                    self._check_pace(time.perf_counter() - start, done, total)
        trace.genes = objective.in_order(trace.genes)
        return trace.found(objective)

    def _count(self, n: int, sizes: range) -> int:
        k = np.array(sizes)
        log_count = logsumexp(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
        if log_count > math.log(self.max_sets + 0.5):
            raise ValueError(
                f"An exhaustive search of {n:,} genes would score about "
                f"10^{log_count / math.log(10):.1f} sets, and max_sets is {self.max_sets:,}. "
                + _REMEDY
            )
        return round(math.exp(log_count))

    def _check_pace(self, elapsed: float, done: int, total: int) -> None:
        limit = self.max_seconds or math.inf
        if elapsed > min(TRIAL_SECONDS, limit) and (needed := elapsed * total / done) > limit:
            raise ValueError(
                f"An exhaustive search of {total:,} sets would take about {needed:,.0f} s with "
                f"this score, and max_seconds is {limit:g}. " + _REMEDY
            )


_REMEDY = 'Use fewer genes, a smaller k or search="annealing" ("top-k" if the score is additive).'
