"""The random move that annealing and MCMC share: empty one place in the set, and refill it.

The place is that of a random gene or, half the time if the size is free, a new one. Its content is
drawn afresh from a block of candidates, or nothing, with probability ∝ exp(score/T). That one move
adds, deletes and swaps, and it costs one call of ``gains``.
"""

import math

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
from bayesgenes.scores.problem import NO_GENES, Problem
from bayesgenes.search.moves import Trace, first_best

# Candidates per move. Fewer would cost nearly as much, in the overhead of a call.
BLOCK = 500
# Without gains of its own, a score pays in full for every candidate.
BLOCK_WITHOUT_GAINS = 30
# A gene's share of the favoured draws is 1/(rank + this), so the best hundreds share most of them.
RANK_OFFSET = 20
# How many recent winners of a block are remembered.
MEMORY = 1000
# A random start has at most this many genes above the least size allowed.
LARGEST_START = 10


class Proposal:
    """Draws blocks of candidates: half uniformly, and half by the rank of their own scores."""

    def __init__(self, objective: Problem, block: int | None = None) -> None:
        block = block or (BLOCK if objective.incremental else BLOCK_WITHOUT_GAINS)
        self.candidates, self.block = objective.candidates, block
        self.own_scores = objective.with_each(NO_GENES, self.candidates)
        self.everything = len(self.candidates) <= block
        shares = 1 / (np.arange(len(self.candidates)) + RANK_OFFSET)
        tickets = 1 + np.round(shares * len(shares) / shares.sum()).astype(np.intp)
        # Single precision makes scores that differ by rounding alone tie, and so go by id.
        ranked = self.candidates[np.argsort(-self.own_scores.astype(np.float32), kind="stable")]
        self._urn = np.repeat(ranked, tickets)
        self._learnt, self._n_learnt = np.empty(MEMORY, np.intp), 0
        # How often each gene is expected in a block.
        self.expected = np.ones(objective.n_genes)
        if not self.everything:
            self.expected[ranked] = block * tickets / len(self._urn)

    def draw(self, rng: np.random.Generator) -> Indices:
        if self.everything:
            return self.candidates
        shares = rng.random(self.block)
        block = self._urn.take((shares * len(self._urn)).astype(np.intp))
        if recalled := min(self.block // 4, self._n_learnt):
            places = shares[:recalled] * min(self._n_learnt, MEMORY)
            block[:recalled] = self._learnt.take(places.astype(np.intp))
        return block

    def learn(self, block: Indices, scores: Floats) -> None:
        """Remember the best of a block's fresh draws, for up to a quarter of later blocks.

        This brings back genes that are good in company but not alone. MCMC must not use it.
        """
        if not self.everything and len(block):
            fresh = len(block) // 3
            self._learnt[self._n_learnt % MEMORY] = block[fresh + first_best(scores[fresh:])]
            self._n_learnt += 1


class Walk:
    """A set that moves at random, from a random start unless one is given.

    With ``exact``, a move leaves the distribution ∝ exp(score/T) unchanged: it is a Gibbs step, by
    conditional importance sampling where the block is not all genes. Without, it leans towards the
    favoured genes and learns which to favour, which suits a search.
    """

    def __init__(
        self,
        objective: Problem,
        sizes: range,
        proposal: Proposal,
        rng: np.random.Generator,
        exact: bool,
        start: Indices | None = None,
    ) -> None:
        self.objective, self.sizes, self.proposal, self.rng = objective, sizes, proposal, rng
        self._exact, self._as_draw = exact, exact and not proposal.everything
        if start is None:
            start = rng.choice(proposal.candidates, rng.choice(sizes[:LARGEST_START]), False)
        self.genes, self.score = start, objective(start)
        self._inside = np.zeros(objective.n_genes, bool)
        self._inside[self.genes] = True
        self._expected = proposal.expected if exact else np.ones(objective.n_genes)

    def move(self, temperature: float, trace: Trace | None = None) -> str:
        """Make one move and name it. ``trace`` is offered the best set looked at, taken or not."""
        genes, sizes, k = self.genes, self.sizes, len(self.genes)
        share = self.rng.random() * (1 if len(sizes) == 1 else 2)
        place = min(int(share * k), k)
        if place == k and (share < 1 or k + 1 not in sizes):
            return "stay"
        leaving = int(genes[place]) if place < k else -1
        drawn = self.proposal.draw(self.rng)
        rest, block = _prepare(genes, leaving, drawn, self._inside, self._as_draw)
        base = self.objective(rest) if place < k else self.score
        scores = self.objective.with_each(rest, block, base)
        if not self._exact:
            self.proposal.learn(block, scores)
        # The rest alone picks this place half the time, and a larger set len(rest) + 1 times less.
        empty = base + temperature * math.log(len(rest) + 1) if len(rest) in sizes else -math.inf
        choice, top = _draw(scores, block, self._expected, empty, temperature, self.rng.random())
        if trace is not None and top >= 0 and scores[top] > trace.score:
            trace.offer(np.append(rest, block[top]), scores[top])
        if choice < 0 and len(rest) in sizes:
            self.genes, self.score = rest, base
            return "delete" if place < k else "stay"
        entering = block[choice]
        self._inside[entering] = True
        self.genes, self.score = np.concatenate((rest, (entering,))), scores[choice]
        return "add" if place == k else "stay" if entering == leaving else "swap"


def _prepare(
    genes: Indices, leaving: int, drawn: Indices, inside: Mask, as_draw: bool
) -> tuple[Indices, Indices]:
    """Take a gene out of the set, and return the rest and the block to refill its place from.

    The gene that leaves is always in the block. With ``as_draw`` it counts as one of the random
    draws, as importance sampling requires: it replaces the first, and may come up again.
    """
    if leaving < 0:
        return genes, drawn[~inside[drawn]]
    drawn, inside[leaving] = drawn[int(as_draw) :], not as_draw
    block = np.concatenate(((leaving,), drawn[~inside[drawn]]))
    inside[leaving] = False
    return genes[genes != leaving], block


@compiled
def _draw(
    scores: Floats, block: Indices, expected: Floats, empty: float, temperature: float, at: float
) -> tuple[int, int]:
    """Return a place in the block drawn ∝ exp(score/T)/expected (−1 for none), and the best."""
    top = -1
    for i in range(len(scores)):
        if top < 0 or scores[i] > scores[top]:
            top = i
    peak = max(empty, scores[top]) if top >= 0 else empty
    if peak == -np.inf:  # among sets that have no score, wander
        return int(at * len(scores)) if top >= 0 else -1, top
    cumulative, total = np.empty(len(scores)), 0.0
    for i in range(len(scores)):
        exponent = (scores[i] - peak) / temperature
        if exponent > -50:
            total += math.exp(exponent) / expected[block[i]]
        cumulative[i] = total
    target = at * (total + math.exp((empty - peak) / temperature))
    for i in range(len(scores)):
        if cumulative[i] > target:
            return i, top
    return -1, top
