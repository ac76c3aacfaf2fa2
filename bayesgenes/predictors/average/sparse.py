"""Elastic-net logistic regressions, which learn from the samples near the boundary.

The other members weigh every sample alike and assume normal values. These assume neither, so they
make different mistakes, which is what an average needs.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled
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


@compiled
def logistic_path(by_gene: Floats, target: Floats, shares: Floats) -> Floats:
    """Minimise the mean log loss + λ (|w| + w²/2) for each λ, by Newton and coordinate descent.

    Each row of the result holds w, and then the intercept less the log odds of ``target``.
    """
    n_genes, n = by_gene.shape
    path, w = np.zeros((len(shares), n_genes + 1)), np.zeros(n_genes + 1)
    frequency = target.sum() / n
    logit = np.full(n, np.log(frequency / (1 - frequency)))
    residual, curvature = target - frequency, np.empty(n)
    largest = 0.0
    for slope in np.dot(by_gene, residual):
        largest = max(largest, abs(slope) / n)
    for step in range(len(shares) if largest > 0 else 0):
        penalty = largest * shares[step] * n
        for _ in range(MOST_NEWTON_STEPS):
            for i in range(n):
                p = 1 / (1 + np.exp(-logit[i]))
                residual[i], curvature[i] = target[i] - p, max(p * (1 - p), LEAST_CURVATURE)
            gradient = np.dot(by_gene, residual)
            for sweep in range(MOST_SWEEPS):  # noqa: B007
                if _sweep(by_gene, gradient, penalty, curvature, w, residual, logit) < TOLERANCE:
                    break
            if sweep == 0:
                break
        for g in range(len(w)):
            path[step, g] = w[g]
    return path


@compiled
def _sweep(
    by_gene: Floats,
    gradient: Floats,
    penalty: float,
    curvature: Floats,
    w: Floats,
    residual: Floats,
    logit: Floats,
) -> float:
    """Improve the intercept and each active slope in turn, and return the largest move."""
    ones, longest = np.ones(len(logit)), 0.0
    for g in range(len(w)):
        intercept = g == len(by_gene)
        if not intercept and w[g] == 0 and abs(gradient[g]) <= penalty:
            continue
        x, cost = (ones, 0.0) if intercept else (by_gene[g], penalty)
        pull = stiffness = 0.0
        for i in range(len(x)):
            pull += x[i] * residual[i]
            stiffness += x[i] * x[i] * curvature[i]
        pull += stiffness * w[g]
        new = np.sign(pull) * max(abs(pull) - cost, 0.0) / (stiffness + cost)
        move, w[g] = new - w[g], new
        for i in range(len(x) if move else 0):
            residual[i] -= move * curvature[i] * x[i]
            logit[i] += move * x[i]
        longest = max(longest, abs(move))
    return longest
