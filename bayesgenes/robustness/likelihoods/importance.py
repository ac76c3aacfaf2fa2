"""Marginal likelihoods by importance sampling, guided by draws from the posterior."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.graph import Graph, in_blocks

# Tails this heavy keep the weights bounded when the posterior is skewed.
PROPOSAL_DF = 5
PROPOSALS, FEWEST_EACH = 2000, 200
# In nats. Proposals are refitted and doubled until every estimate is this precise.
WANTED_ERROR = 0.035
MOST_ROUNDS = 4


@np.errstate(all="ignore")
def log_evidences(
    graph: Graph, column: Columns, kept: Mask, thetas: list[Floats], rng: np.random.Generator
) -> Floats:
    """Return the log marginal likelihoods of some subsets of a column, and their standard errors.

    ``kept`` is (subsets, samples). The error of any but the first is that of its difference from
    the first. One gene has only a few parameters, so a multivariate t fitted to a subset's draws,
    in ``thetas``, is a close match. They only place the proposals, and may be poor. Every point
    is scored once, and weighed for all the subsets against the mixture of the proposals.
    """
    size = thetas[0].shape[1] - column.pairs.shape[1]  # groups are integrated out
    score = graph.by_group if column.pairs.size else graph.pointwise
    kept = kept @ column.pairs > 0 if column.pairs.size else kept
    # Parameters can differ in scale by more than a covariance matrix can hold.
    strides = np.array([theta[:, :size].std(axis=0) for theta in thetas])
    if not strides.all():
        return np.repeat([[np.nan], [np.inf]], len(kept), axis=1)
    guides = [(theta[:, :size], np.full(len(theta), 1 / len(theta))) for theta in thetas]
    for doublings in range(MOST_ROUNDS):
        count, proposals = max(PROPOSALS // len(kept), FEWEST_EACH) << doublings, []
        for (points, weights), stride in zip(guides, strides, strict=True):
            mean = weights @ points / stride
            centred = points / stride - mean
            shape = centred.T * weights @ centred + 0.01 * np.eye(size)
            proposals.append((stats.multivariate_t(mean, shape, df=PROPOSAL_DF), stride))
        points = np.vstack([law.rvs(count, rng) * stride for law, stride in proposals])
        mixture = [law.logpdf(points / stride) - np.log(stride).sum() for law, stride in proposals]
        blocks = in_blocks(column, np.pad(points, ((0, 0), (0, column.pairs.shape[1]))))
        # What overflows has no weight, but must not spoil the subsets that leave it out.
        log_joint = [kept @ np.fmax(score(*at), -1e300) + graph.log_prior(*at) for at in blocks]
        log_weights = np.fmax(np.hstack(log_joint) - logsumexp(mixture, axis=0), -np.inf)
        total = logsumexp(log_weights, axis=1)
        weights = np.exp(log_weights - total[:, None])
        errors = np.linalg.norm([weights[0] - 1 / len(points), *(weights[1:] - weights[0])], axis=1)
        if not errors[len(kept) > 1 :].max() > WANTED_ERROR:
            break
        guides = [(points, each) for each in weights]
    return np.array([total - np.log(count), errors])
