"""The exact posterior over all gene sets, for an additive score.

A set S of size k has weight f(k) · Π b_g. Size k then has weight f(k) · e_k(b), with e_k the
elementary symmetric polynomial. For any t, e_k(b) · e^(tk) / Π(1 + b·e^t) is the probability that k
of G independent events with odds b·e^t occur. So t is chosen to bring the sizes that matter into
the range of floating point, a window at a time. As a probability is at most 1, each t also bounds
every other e_k from above, which proves when the sizes not yet covered can be neglected.
"""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best
from bayesgenes.scores.problem import Problem
from bayesgenes.search.counting import RELIABLE, Counts

# A size this many nats below the total, 4e-18 of it, is lost in rounding.
NEGLIGIBLE_NATS = 40.0


@dataclass(frozen=True, eq=False)
class OverSets:
    """A distribution over gene sets, without the forced genes.

    Attributes
    ----------
    inclusion : (genes,) probability of being in the set
    size : probability of the sizes 0, 1, ...
    top_sets : the likeliest sets with their probabilities, best first
    """

    inclusion: Floats
    size: Floats
    top_sets: list[tuple[Indices, float]]


def exact_posterior(objective: Problem, sizes: range, n_sets: int) -> OverSets:
    """Sum exp(score) over all sets of the given sizes."""
    assert objective.per_gene is not None
    genes = objective.candidates
    log_prior = np.full(len(genes) + 1, -np.inf)
    log_prior[sizes.start : sizes.stop] = objective.by_size(np.arange(sizes.start, sizes.stop))
    return over_sets_of(genes, objective.per_gene, log_prior, n_sets)


def over_sets_of(genes: Indices, per_gene: Floats, log_prior: Floats, n_sets: int) -> OverSets:
    """Sum over the sets of some genes, given log f of each size from 0. Ties keep their order."""
    genes = genes[best(per_gene[genes], len(genes), lambda: np.arange(len(genes)))]
    values = per_gene[genes]
    log_size, included = _sum_over_sets(values, log_prior)
    log_total = logsumexp(log_size)
    inclusion = np.zeros(len(per_gene))
    inclusion[genes] = np.minimum(included, 1.0)
    top_sets = [
        (genes[places], float(np.exp(score - log_total)))
        for places, score in _best_sets(values, log_prior, n_sets)
    ]
    return OverSets(inclusion, np.exp(log_size - log_total), top_sets)


def _sum_over_sets(values: Floats, log_prior: Floats) -> tuple[Floats, Floats]:
    """Return the log weight of each size, and each gene's inclusion probability."""
    k = np.arange(len(log_prior))
    log_size, log_total = np.full(len(k), -np.inf), -np.inf
    inclusion, left, bound = np.zeros(len(values)), log_prior > -np.inf, np.full(len(k), np.inf)
    if not len(values):
        return log_prior, inclusion
    if not log_prior.any():  # the genes are then independent
        counts = Counts(values)
        log_size[counts.counts] = np.log(counts.probability) + np.logaddexp(0, values).sum()
        return log_size, expit(values)
    # The best set of each size gives a lower bound, and so a good place to begin.
    target = int(np.argmax(log_prior + np.append(0, values.cumsum())))
    while left.any() and bound[target] > log_total - NEGLIGIBLE_NATS:
        tilt = _tilt(values, target)
        ceiling = log_prior + np.logaddexp(0, values + tilt).sum() - tilt * k
        was_loose = ceiling[target] < bound[target] - 1
        bound = np.minimum(bound, ceiling)
        # A tighter bound may show that another size deserves the next window more.
        if not was_loose:
            counts = Counts(values + tilt)
            new = left[counts.counts] & (counts.probability > RELIABLE)
            covered = counts.counts[new]
            log_size[covered] = ceiling[covered] + np.log(counts.probability[new])
            previous, log_total = log_total, np.logaddexp(log_total, logsumexp(log_size[covered]))
            weights = np.zeros(len(new))
            weights[new] = np.exp(ceiling[covered] - log_total)
            inclusion = inclusion * np.exp(previous - log_total) + counts.occurs(weights)
            left[covered] = False
        target = int(np.argmax(np.where(left, bound, -np.inf)))
    return log_size, inclusion


def _tilt(values: Floats, size: int) -> float:
    """Return the t at which about ``size`` events are expected. ``values`` is in falling order."""
    expected = min(max(size, 0.25), len(values) - 0.25)
    margin = np.log(len(values)) + 3
    low, high = -values[max(size - 1, 0)] - margin, -values[min(size, len(values) - 1)] + margin
    return brentq(lambda tilt: expit(values + tilt).sum() - expected, low, high, xtol=1e-4)


def _best_sets(values: Floats, log_prior: Floats, n_sets: int) -> list[tuple[Indices, float]]:
    """Return the best sets in order, as places in ``values``, which is in falling order.

    A set of size k is the top k with its last genes moved down the ranking: the last by
    ``moved[0]`` places, the one before it by ``moved[1]`` ≤ ``moved[0]``, and so on. Moving a gene
    one more place never raises the score, so a heap meets the sets in order.
    """
    tops = log_prior + np.append(0, values.cumsum())
    sizes = best(tops, n_sets, lambda: np.arange(len(tops)))
    heap = sorted((-tops[k], int(k), (0,) * min(int(k), n_sets)) for k in sizes)
    found: list[tuple[Indices, float]] = []
    seen = set()
    while heap and len(found) < n_sets:
        cost, k, moved = heapq.heappop(heap)
        places = np.arange(k)
        places[::-1][: len(moved)] += np.array(moved, np.intp)
        found.append((places, -cost))
        for i, steps in enumerate(moved):
            further = (*moved[:i], steps + 1, *moved[i + 1 :])
            if steps < (moved[i - 1] if i else len(values) - k) and (k, further) not in seen:
                seen.add((k, further))
                place = k - 1 - i + steps
                heapq.heappush(heap, (cost + values[place] - values[place + 1], k, further))
    return found
