"""The shares of several kinds of gene, learnt from each gene's evidence for each kind."""

import numpy as np

from bayesgenes._helpers.arrays import Floats


def mixture_weights(log_likelihood: Floats, sizes: Floats, imagined: Floats) -> Floats:
    """Return the posterior mode of the weights, given (kinds, genes) log likelihoods.

    Each column stands for ``sizes`` genes, and ``imagined`` genes of each kind are the prior. EM
    crawls when kinds look alike, so this is Newton's method, with the imagined genes as a barrier
    that is lowered to its true height. Subtracting the weights' sum makes that sum 1 at the top.
    """
    likelihood = np.exp(np.maximum(log_likelihood - log_likelihood.max(axis=0), -300.0))
    weights, barrier = np.full(len(imagined), 1 / len(imagined)), sizes.sum() / len(imagined)
    for _ in range(200):
        counts, shares = imagined + barrier, likelihood * weights[:, None] / (weights @ likelihood)
        slope = shares @ sizes + counts - (sizes.sum() + counts.sum()) * weights
        step = np.linalg.solve(shares * sizes @ shares.T + np.diag(counts), slope)
        weights *= 1 + step / max(1, -step.min() / 0.9)
        if (size := np.abs(step).max()) < 1e-6 and not barrier:
            break
        if size < 0.9:
            barrier = barrier / 30 if barrier > 0.1 else 0.0
    return weights / weights.sum()
