"""The steps that searches share: add the best gene, drop the worst, and climb to a local peak."""

import math
import time
from numbers import Real

import numpy as np

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import TIE
from bayesgenes.scores.problem import NO_GENES, Problem
from bayesgenes.search.protocol import Found

# This many candidates with the highest bounds set the gain that the others must be able to reach.
FIRST_TRIED = 32


class Budget:
    """Counts a search's moves and its time against their limits."""

    def __init__(self, max_moves: int | None = None, max_seconds: float | None = None) -> None:
        self.moves = 0
        self.max_moves = math.inf if max_moves is None else max_moves
        self.max_seconds = math.inf if max_seconds is None else max_seconds
        self._start = time.perf_counter()

    def share_used(self) -> float:
        elapsed = time.perf_counter() - self._start
        return max(
            self.moves / self.max_moves if self.max_moves else 1.0, elapsed / self.max_seconds
        )

    def allows_move(self) -> bool:
        """Count one more move, unless the budget is spent."""
        if self.share_used() >= 1:
            return False
        self.moves += 1
        return True


class Trace:
    """A search's steps, and the best set of an allowed size among them."""

    def __init__(self, sizes: range) -> None:
        self.sizes = sizes
        self.genes, self.score = NO_GENES, -math.inf
        self._rows: list[dict[str, object]] = []

    def restarted(self) -> "Trace":
        """Return a trace that adds to these steps, but keeps a best set of its own."""
        other = Trace(self.sizes)
        other._rows = self._rows
        return other

    def offer(self, genes: Indices, score: float) -> None:
        """Keep a set if it is the best so far."""
        # Until the smallest allowed size is reached, the largest set so far is the answer.
        growing = len(self.genes) < len(genes) <= self.sizes[0]
        if growing or (len(genes) in self.sizes and improves(score, self.score)):
            self.genes, self.score = genes, score

    def record(self, move: str, genes: Indices, score: float, **more: float) -> None:
        self.offer(genes, score)
        row = {"move": move, "size": len(genes), "score": score, "best": self.score, **more}
        self._rows.append(row)

    def found(self, objective: Problem) -> Found:
        names = dict.fromkeys(name for row in self._rows for name in row)
        columns = {name: [row.get(name, math.nan) for row in self._rows] for name in names}
        return Found(self.genes, objective(self.genes), columns)


def check_budget(max_moves: int | None, max_seconds: float | None) -> None:
    if max_moves is not None:
        check_count("max_moves", max_moves)
    if max_seconds is not None and not (isinstance(max_seconds, Real) and max_seconds > 0):
        raise ValueError(f"max_seconds must be positive, or None; got {max_seconds!r}.")


def improves(new: float, old: float) -> bool:
    """Say whether a score is higher by more than rounding, so that no search can cycle."""
    return new > old and new - old > TIE * abs(new)


def first_best(values: Floats) -> int:
    """Return the first place of the largest value, counting differences of rounding as ties."""
    top = values.max()
    return int(np.argmax(values >= top - TIE * abs(top)))


def best_addition(objective: Problem, genes: Indices) -> int | None:
    """Return the candidate that adds most, or None if none can be added."""
    others = objective.others(genes)
    if not len(others):
        return None
    if len(others) > 4 * FIRST_TRIED and (most := objective.most_gains(genes)) is not None:
        likeliest = others[np.argpartition(most[others], -FIRST_TRIED)[-FIRST_TRIED:]]
        reached = objective.with_each(genes, likeliest).max()
        # The margin is for rounding, and for ties. A bound of NaN rules nothing out.
        others = others[~(most[others] < reached - objective(genes) - 1e-9 * (1 + abs(reached)))]
    scores = objective.with_each(genes, others)
    place = first_best(scores)
    return others[place] if scores[place] > -math.inf else None


def best_removal(objective: Problem, genes: Indices) -> tuple[Indices, float]:
    """Return the best set that lacks one of these genes, and its score. The last goes in a tie."""
    scores = objective.without_each(genes)
    place = len(genes) - 1 - first_best(scores[::-1])
    return np.delete(genes, place), scores[place]


def climb(objective: Problem, trace: Trace, budget: Budget, **more: float) -> None:
    """Swap, add and drop single genes of the trace's best set, until no such move raises its score.

    A gene also gives way to an equal one whose id comes first.
    """
    failures, place, ranks = 0, 0, objective.training.gene_ranks
    # Each place in the set is tried in turn, then one past its end, which stands for adding.
    while failures <= len(genes := trace.genes) and budget.allows_move():
        place, taken = place % (len(genes) + 1), None
        rest = genes if place == len(genes) else np.delete(genes, place)
        options = {"delete": rest} if len(rest) < len(genes) and len(rest) in trace.sizes else {}
        if len(rest) + 1 in trace.sizes and (gene := best_addition(objective, rest)) is not None:
            options["swap" if len(rest) < len(genes) else "add"] = np.insert(rest, place, gene)
        for move, option in options.items():
            score = objective(option)
            earlier = move == "swap" and ranks[option[place]] < ranks[genes[place]]
            equal = earlier and not taken and math.isclose(score, trace.score, rel_tol=1e-14)
            if improves(score, trace.score) or equal:
                trace.genes, trace.score, taken = option, score, move
        if taken:
            trace.record(taken, trace.genes, trace.score, **more)
        failures, place = 0 if taken else failures + 1, place + 1
