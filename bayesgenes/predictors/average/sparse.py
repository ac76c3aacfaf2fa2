"""Elastic-net logistic regressions, which learn from the samples near the boundary.

The other members weigh every sample alike and assume normal values. These assume neither, so they
make different mistakes, which is what an average needs.
"""

import math

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled_sums
from bayesgenes.predictors.average.protocol import Member, Pooled, Rules

# A sparse rule seldom wants a gene from further down the ranking than this.
CANDIDATES = 512
# Shares of the least penalty that admits no gene: from a few genes to about one for each sample.
PENALTIES = np.geomspace(0.7, 0.02, 9)
# In standardised coefficients. It is far below their sampling error.
TOLERANCE = 1e-2
MOST_NEWTON_STEPS, MOST_SWEEPS = 10, 20
# Keeps a Newton step short when nearly every sample is already fitted.
LEAST_CURVATURE = 1e-3


class Sparse(Member):
    """Each class against the rest, at several penalties."""

    name = "sparse"

    def rules(self, pooled: Pooled) -> Rules:
        scores = pooled.scores[:, :CANDIDATES]
        return Rules.linear(*sparse_rules(scores, pooled.y, len(pooled.class_counts)))


def sparse_rules(scores: Floats, y: Indices, n_classes: int) -> tuple[Floats, Floats]:
    """Return (penalties, classes, genes) slopes, and intercepts less the log odds of frequency."""
    by_gene = np.ascontiguousarray(scores.T)
    paths = np.zeros((len(PENALTIES), n_classes, len(by_gene) + 1))
    present = np.unique(y)
    if len(present) == 2:
        paths[:, present[1]] = logistic_path(by_gene, 1.0 * (y == present[1]), PENALTIES) / 2
        paths[:, present[0]] = -paths[:, present[1]]
    elif len(present) > 2:
        for c in present:
            paths[:, c] = logistic_path(by_gene, 1.0 * (y == c), PENALTIES)
    return paths[..., :-1], paths[..., -1]


def logistic_path(by_gene: Floats, target: Floats, shares: Floats) -> Floats:
    """Minimise the mean log loss + λ (|w| + w²/2) for each λ, by Newton and coordinate descent.

    Each row of the result holds w, and then the intercept less the log odds of ``target``.
    """
    n_genes, n = by_gene.shape
    path, frequency = np.zeros((len(shares), n_genes + 1)), target.mean()
    if largest := np.abs(by_gene @ (target - frequency)).max(initial=0):
        logit = np.full(n, np.log(frequency / (1 - frequency)))
        columns, active = np.vstack([by_gene, np.ones(n)]), np.empty(n_genes + 1, np.intp)
        _descend(columns, target, largest * shares, logit, np.empty(n), np.empty(n), active, path)
    return path


@compiled_sums
def _descend(
    columns: Floats,
    target: Floats,
    penalties: Floats,
    logit: Floats,
    residual: Floats,
    curvature: Floats,
    active: Indices,
    path: Floats,
) -> None:
    """Fill in the path, each step starting from the last. The last column is the intercept's."""
    intercept, n = len(columns) - 1, len(logit)
    for step in range(len(path)):
        w, penalty = path[step], penalties[step]
        for g in range(len(w)):
            w[g] = path[max(step - 1, 0), g]
        for _ in range(MOST_NEWTON_STEPS):
            for i in range(n):
                p = 1 / (1 + math.exp(-logit[i]))
                residual[i], curvature[i] = target[i] - p, max(p * (1 - p), LEAST_CURVATURE)
            n_active = 0
            for g in range(len(w)):
                gradient = 0.0
                for i in range(n):
                    gradient += columns[g, i] * residual[i]
                active[n_active] = g
                n_active += (g == intercept) | (w[g] != 0) | (abs(gradient) > penalty)
            for sweep in range(MOST_SWEEPS):  # noqa: B007
                longest = 0.0
                for place in range(n_active):
                    g, pull, stiffness = active[place], 0.0, 0.0
                    for i in range(n):
                        x = columns[g, i]
                        pull, stiffness = pull + x * residual[i], stiffness + x * x * curvature[i]
                    # The best value of one coefficient, given the others, is a soft threshold.
                    pull, cost = pull + stiffness * w[g], penalty * (g != intercept)
                    best = math.copysign(max(abs(pull) - cost, 0.0), pull) / (stiffness + cost)
                    move = best - w[g]
                    for i in range(n * (move != 0)):
                        change = move * columns[g, i]
                        residual[i] -= change * curvature[i]
                        logit[i] += change
                    w[g], longest = w[g] + move, max(longest, abs(move))
                if longest < TOLERANCE:
                    break
            if sweep == 0:
                break
