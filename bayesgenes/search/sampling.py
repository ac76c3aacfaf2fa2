"""The posterior over gene sets by Markov chain Monte Carlo, for a score that is not additive."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.seeds import stream
from bayesgenes.scores.problem import Problem
from bayesgenes.search.exact import OverSets
from bayesgenes.search.walk import Proposal, Walk

# Moves between two kept draws. One move renews one place, so neighbouring states are much alike.
THINNING = 4
# Draws thrown away first, as a share of those kept.
WARM_UP_SHARE = 0.25

State = tuple[Indices, float]


@dataclass(frozen=True, eq=False)
class Draws:
    """Sampled sets.

    Attributes
    ----------
    holds : sparse (chains · draws, genes), 1 where a draw holds a gene
    score : (chains, draws)
    """

    holds: sparse.csr_array
    score: Floats

    @property
    def size(self) -> Indices:
        return np.diff(self.holds.indptr).reshape(self.score.shape)

    @property
    def inclusion(self) -> Floats:
        return self.holds.sum(axis=0) / self.score.size

    def indicators(self, genes: Indices) -> Floats:
        """Return whether each draw holds each of these genes, as (chains, draws, genes)."""
        return self.holds[:, genes].toarray().reshape(*self.score.shape, len(genes))

    def summarised(self, objective: Problem, n_sets: int) -> OverSets:
        """Return the shares of the draws."""
        total = self.score.size
        sets = np.split(self.holds.indices, self.holds.indptr[1:-1])
        visits = Counter(frozenset(genes.tolist()) for genes in sets).most_common(n_sets)
        top_sets = [
            (objective.in_order(np.fromiter(genes, np.intp)), count / total)
            for genes, count in visits
        ]
        return OverSets(self.inclusion, np.bincount(self.size.ravel()) / total, top_sets)


@dataclass
class _Job:
    objective: Problem
    sizes: range
    proposal: Proposal
    seed: int
    # Ctrl-C reaches only the main thread, which tells the chains through this.
    abandoned: bool = False


def sample_sets(
    objective: Problem,
    sizes: range,
    lengths: Sequence[int],
    n_chains: int,
    seed: int,
    n_jobs: int | None,
) -> Iterator[Draws]:
    """Draw sets with probability ∝ exp(score), in independent chains from random starts.

    The chains are extended to keep each of the ``lengths`` in turn, after a longer warm-up.
    """
    job = _Job(objective, sizes, Proposal(objective), seed)
    chains: list[list[State]] = [[] for _ in range(n_chains)]
    for length in lengths:
        made = len(chains[0])
        more = length + math.ceil(length * WARM_UP_SHARE) - made
        tasks = [(i, made, more, chain[-1][0] if chain else None) for i, chain in enumerate(chains)]
        try:
            extensions = run_tasks(_extend, job, tasks, n_jobs, f"Chains of {length:,} draws")
        except BaseException:
            job.abandoned = True
            raise
        for chain, extension in zip(chains, extensions, strict=True):
            chain.extend(extension)
        sets, scores = zip(*(state for chain in chains for state in chain[-length:]), strict=True)
        if not np.isfinite(scores).all():
            raise ValueError("The chains found no set of an allowed size that has a score.")
        starts = np.cumsum([0, *map(len, sets)])
        cells = np.ones(starts[-1]), np.concatenate(sets), starts
        holds = sparse.csr_array(cells, shape=(len(sets), objective.n_genes))
        yield Draws(holds, np.reshape(scores, (n_chains, length)))


def _extend(job: _Job, task: tuple[int, int, int, Indices | None]) -> list[State]:
    chain, made, more, start = task
    rng = stream(job.seed, chain, made)
    walk = Walk(job.objective, job.sizes, job.proposal, rng, exact=True, start=start)
    states: list[State] = []
    while len(states) < more and not job.abandoned:
        for _ in range(THINNING):
            walk.move(temperature=1.0)
        states.append((walk.genes, walk.score))
    return states
