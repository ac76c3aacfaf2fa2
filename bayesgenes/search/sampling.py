"""The posterior over gene sets by Markov chain Monte Carlo, for a score that is not additive."""

from collections import Counter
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
        inclusion = np.bincount(self.holds.indices, minlength=objective.n_genes) / total
        return OverSets(inclusion, np.bincount(self.size.ravel()) / total, top_sets)


@dataclass
class _Job:
    objective: Problem
    sizes: range
    proposal: Proposal
    n_draws: int
    seed: int
    # Ctrl-C reaches only the main thread, which tells the chains through this.
    abandoned: bool = False


def sample_sets(
    objective: Problem, sizes: range, n_draws: int, n_chains: int, seed: int, n_jobs: int | None
) -> Draws:
    """Draw sets with probability ∝ exp(score), in independent chains from random starts."""
    job = _Job(objective, sizes, Proposal(objective), n_draws, seed)
    try:
        chains = run_tasks(_chain, job, range(n_chains), n_jobs, "Chains")
    finally:
        job.abandoned = True
    sets = [genes for chain, _ in chains for genes in chain]
    starts = np.cumsum([0, *map(len, sets)])
    shape = (len(sets), objective.n_genes)
    holds = sparse.csr_array((np.ones(starts[-1]), np.concatenate(sets), starts), shape=shape)
    score = np.array([scores for _, scores in chains])
    if not np.isfinite(score).all():
        raise ValueError(
            "The chains found no set of an allowed size whose score is not NaN or −inf."
        )
    return Draws(holds, score)


def _chain(job: _Job, index: int) -> tuple[list[Indices], list[float]]:
    walk = Walk(job.objective, job.sizes, job.proposal, stream(job.seed, index), exact=True)
    warm_up = int(job.n_draws * WARM_UP_SHARE) + 1
    sets, scores = [], []
    for _ in range(warm_up + job.n_draws):
        for _ in range(THINNING):
            if job.abandoned:
                return [], []
            walk.move(temperature=1.0)
        sets.append(walk.genes)
        scores.append(walk.score)
    return sets[warm_up:], scores[warm_up:]
