"""The effects of batches and covariates, as a classifier should believe them.

Least squares fits them beside the class effect, and so takes from each batch that effect times the
batch's share of the class. A gene that is chosen on noise has an overstated effect, and would push
every new sample towards the commonest class of its batch. So the class effect is shrunk first.
"""

from typing import Any

import numpy as np
from scipy.special import fdtri, softmax

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.training.view import Training

# The variances that a true class effect may have, over that of its estimate.
_RATIOS = np.array([0.0, 1, 3, 9, 27, 81, 729])[:, None]
_NODES = np.append(0, np.geomspace(0.1, 1e5, 80))
# The prior holds this many genes' worth of belief that there is no effect.
_SCEPTICISM = 10


def believed_effects(training: Training, stands_for: Indices | None = None) -> Floats:
    """Return γ, of shape (columns, genes), for the scaled columns of the sheet."""
    found = training.by_block(lambda genes: training.solved(genes).effects())
    given_class, blind, statistic, variance, df = found
    typical_df, n_contrasts = max(np.median(df), 1), int(np.sum(training.class_counts > 0)) - 1
    n_contrasts += not training.categorical
    share = _believed_share(statistic, stands_for, n_contrasts, typical_df)
    effects = blind + share * (given_class - blind)

    design = training.design
    is_batch: Mask = (design.terms.term < 0) & design.sheet.any(axis=0)
    if (n_batches := np.count_nonzero(is_batch)) > 1 and (varies := variance > 0).any():
        # James and Stein's factor, from the gene's F ratio or the typical gene's if that is more.
        sizes = design.sheet[:, is_batch].sum(axis=0)
        shifts = effects[is_batch] - sizes @ effects[is_batch] / sizes.sum()
        ratio = (sizes @ shifts**2)[varies] / (n_batches - 1) / variance[varies]
        typical = np.median(ratio) / fdtri(n_batches - 1, typical_df, 0.5)
        effects[np.ix_(is_batch, varies)] *= 1 - 1 / np.maximum(ratio, max(typical, 1))
    return effects


def _believed_share(statistic: Floats, sizes: Any, n_contrasts: int, df: float) -> Floats:
    """Return E[β | data]/β̂ from Wald statistics, under a mixture of normal priors learnt by EM."""
    edges = (_NODES[1:] + _NODES[:-1]) / 2
    sizes = (statistic > 0) * (1 if sizes is None else sizes)
    counts = np.bincount(edges.searchsorted(statistic), sizes, len(_NODES))
    log_likelihood = -n_contrasts / 2 * np.log1p(_RATIOS)
    log_likelihood = log_likelihood - (n_contrasts + df) / 2 * np.log1p(_NODES / (1 + _RATIOS) / df)
    likelihood, ratios = softmax(log_likelihood, axis=0), _RATIOS[:, 0]
    weights, imagined = 0.1 ** np.sign(ratios) / (1 + ratios), _SCEPTICISM * (ratios == 0) + 0.01
    for _ in range(49):
        weights = weights * (likelihood @ (counts / (weights @ likelihood))) + imagined
    shares = weights * ratios / (1 + ratios) @ likelihood / (weights @ likelihood)
    return np.interp(statistic, _NODES, shares)
