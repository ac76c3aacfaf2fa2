"""Simulated annealing."""

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.parallel import progress
from bayesgenes.scores.problem import Problem
from bayesgenes.search.moves import Budget, Trace, check_budget, climb
from bayesgenes.search.protocol import Found, Search
from bayesgenes.search.walk import Proposal, Walk

# The share of a run's budget that is spent cooling, if it is to be polished.
COOLING_SHARE = 0.8
# The first and last T as multiples of the score's scale. Above this range a walk holds no good
# set, and below it the walk no longer moves.
HOT, COLD = 1.5, 0.3
# Moves made to reach a good set, at which to measure that scale.
PILOT_MOVES = 40
# On rugged scores many short runs do as well as a few long ones, and find a good set sooner.
MOST_RUNS, LEAST_MOVES_PER_GENE = 16, 60
# Each run ends in polishing, which is slow for a score without gains.
MOST_RUNS_WITHOUT_GAINS = 3


@dataclass(frozen=True)
class Annealing(Search):
    """Simulated annealing over add, delete and swap moves, from random starts.

    A move takes one gene out, or none, scores a block of candidates for its place, and draws one,
    or none, with probability ∝ exp(score/T). T falls geometrically. The best set of each run is
    then polished by single moves over all genes, so an additive score gets exactly its top k.

    Vinciotti, Tucker, Liu, Panteris and Kellam, "Identifying genes with high confidence from small
    samples", propose one gene at a time; ``Annealing(block=1, polish=False)`` is close to that.
    If only one run in the trace reaches the best score, more moves may find a better set.

    Parameters
    ----------
    max_moves : int, optional
        Moves over all runs, polishing included. By default they grow with k and the number of
        genes, and polishing goes on to its end.
    restarts : int, optional
        How many runs share those moves. By default up to 16, and 1 for an additive score.
    temperatures : (float, float), optional
        The first and the last T, in the score's units. By default they follow the spread of the
        best candidates' scores, in a short pilot run.
    block : int, optional
        Candidates per move: 500, or 30 for a score that has no ``gains``.
    polish : bool
        Whether to polish.
    max_seconds : float, optional
        Cool faster if that is needed to stop in time. The clock is read between moves, and the
        result then depends on the machine.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate()
    >>> best = bg.select(data.X, data.y, k=5, search=Annealing())
    >>> list(best.genes) == list(bg.select(data.X, data.y, k=5, search="top-k").genes)
    True
    >>> hasty = Annealing(max_moves=50, block=1, polish=False)
    >>> bg.select(data.X, data.y, k=5, search=hasty).score < best.score
    True
    """

    max_moves: int | None = None
    restarts: int | None = None
    temperatures: tuple[float, float] | None = None
    block: int | None = None
    polish: bool = True
    max_seconds: float | None = None

    name: ClassVar[str] = "annealing"

    def __post_init__(self) -> None:
        check_budget(self.max_moves, self.max_seconds)
        for argument in ("restarts", "block"):
            if getattr(self, argument) is not None:
                check_count(argument, getattr(self, argument))
        if self.temperatures is not None:
            pair = np.asarray(self.temperatures)
            numbers = pair.shape == (2,) and pair.dtype.kind in "fiu"
            if not (numbers and np.inf > pair[0] >= pair[1] > 0):
                raise ValueError(
                    "temperatures must be (first, last), with first ≥ last > 0; "
                    f"got {self.temperatures!r}."
                )

    def __call__(self, objective: Problem, sizes: range, rng: np.random.Generator) -> Found:
        deadline = time.perf_counter() + (self.max_seconds or math.inf)
        proposal, trace = Proposal(objective, self.block), Trace(sizes)
        moves = self.max_moves or _default_moves(objective, sizes)
        start_walk = partial(Walk, objective, sizes, proposal, rng, exact=False)
        pilot = Budget(min(moves // 20, PILOT_MOVES), (self.max_seconds or math.inf) / 20)
        hot, cold = self.temperatures or _temperatures(start_walk(), pilot)
        runs = min(self.restarts or _default_runs(objective, sizes, moves), moves)
        share = COOLING_SHARE if self.polish else 1.0
        with progress(round(moves * share), "Annealing") as bar:
            for run in range(runs):
                if (seconds := deadline - time.perf_counter()) <= 0 and run > 0:
                    break
                budget = Budget((moves + run) // runs, max(seconds / (runs - run), 1e-9))
                walk, own = start_walk(), trace.restarted()
                own.record("start", walk.genes, walk.score, run=run, temperature=hot)
                while (used := budget.share_used()) < share:
                    temperature = hot * (cold / hot) ** (used / share)
                    move = walk.move(temperature, own)
                    own.record(move, walk.genes, walk.score, run=run, temperature=temperature)
                    budget.moves += 1
                    bar.update()
                if self.polish:
                    budget.max_moves = budget.max_moves if self.max_moves else math.inf
                    climb(objective, own, budget, run=run, temperature=0.0)
                trace.offer(own.genes, own.score)
        trace.genes = objective.in_order(trace.genes)
        return trace.found(objective)


def _temperatures(walk: Walk, budget: Budget) -> tuple[float, float]:
    """Find the score's scale, from single genes and from the rivals for a place in a good set."""
    objective, alone = walk.objective, _spread(walk.proposal.own_scores)
    if objective.per_gene is not None:
        return (alone or 1.0) * HOT, (alone or 1.0) * COLD
    while budget.allows_move():
        walk.move(temperature=1e-3 * (alone or 1.0))
    rest = walk.genes[1:]
    together = _spread(objective.with_each(rest, objective.others(rest))) or alone or 1.0
    return max(HOT * together, COLD * alone), COLD * together


def _spread(scores: Floats) -> float:
    """Return how far the best scores stand above the next: the T at which a choice freezes."""
    scores = np.sort(scores[scores > -np.inf])[::-1]
    top = scores[: min(len(scores) // 2 + 1, 100)]
    # Single precision hides the rounding that would make the schedule depend on row order.
    return float(np.float32((top - top[-1]).mean())) if len(top) else 0.0


def _typical_size(sizes: range) -> int:
    return max(sizes[0], min(sizes[-1], 10))


def _default_runs(objective: Problem, sizes: range, moves: int) -> int:
    if objective.per_gene is not None:
        return 1
    most = MOST_RUNS if objective.incremental else MOST_RUNS_WITHOUT_GAINS
    return max(1, min(moves // (LEAST_MOVES_PER_GENE * _typical_size(sizes)), most))


def _default_moves(objective: Problem, sizes: range) -> int:
    k = _typical_size(sizes)
    if objective.per_gene is not None:
        return 100 + 10 * k  # there is one peak, and polishing climbs it
    # The ceiling keeps a search of a whole array to about two seconds.
    return min(round(k * (300 + 15 * math.sqrt(len(objective.candidates)))), 12_000)
