"""A marginal likelihood by importance sampling, guided by draws from the posterior."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bayesgenes._helpers.arrays import Floats
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.graph import Graph

# Tails this heavy keep the weights bounded when the posterior is skewed.
PROPOSAL_DF = 5
PROPOSALS = 2000
# In nats. The proposal is refitted until the estimate is this precise, or the rounds run out.
WANTED_ERROR = 0.025
MOST_ROUNDS = 4


def log_evidence(
    graph: Graph, column: Columns, theta: Floats, rng: np.random.Generator
) -> tuple[float, float]:
    """Return one column's log marginal likelihood and its Monte Carlo standard error.

    One gene has only a few parameters, so a multivariate t fitted to its draws ``theta`` is a close
    match. The draws only place the proposal: the estimate is valid even if they are poor.
    """
    copies = column.take(np.zeros(PROPOSALS, np.intp))
    theta = theta[:, : theta.shape[1] - column.pairs.shape[1]]  # groups are integrated out
    # Parameters can differ in scale by more than a covariance matrix can hold.
    origin, stride = theta.mean(axis=0), theta.std(axis=0)
    if not stride.all():
        return np.nan, np.inf
    points, weights = (theta - origin) / stride, np.full(len(theta), 1 / len(theta))
    for _ in range(MOST_ROUNDS):
        mean = weights @ points
        shape = (points - mean).T * weights @ (points - mean) + 0.01 * np.eye(len(mean))
        proposal = stats.multivariate_t(mean, shape, df=PROPOSAL_DF)
        points = proposal.rvs(PROPOSALS, random_state=rng)
        log_weights = graph.log_marginal(copies, origin + stride * points) - proposal.logpdf(points)
        total = logsumexp(log_weights)
        weights = np.exp(log_weights - total)
        error = np.sqrt(max(weights @ weights - 1 / PROPOSALS, 0))
        if error < WANTED_ERROR:
            break
    return total - np.log(PROPOSALS) + np.log(stride).sum(), error
