"""Correct the best of several cross-validated estimates for having been picked."""

import numpy as np

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.seeds import stream
from bayesgenes.validation.intervals import Estimate, interval
from bayesgenes.validation.predictions import Losses

N_BOOTSTRAPS = 1000
_BOOTSTRAP_STREAM = 3
_CELLS_PER_BATCH = 2**21


def corrected_minimum(losses: Losses, ranks: Indices, metric: str, seed: int) -> Estimate:
    """Estimate the loss of picking the best of (candidates, samples) losses.

    This is the bootstrap bias correction of Tsamardinos, Greasidou and Borboudakis: pick the winner
    on a resample of the out-of-fold predictions, and score it on the samples that the resample
    missed. Each sample thus gets the mean loss of winners that were picked without it, and the
    interval is that of any cross-validated mean. ``ranks`` orders the samples by id.
    """
    if not losses.units.any():  # nothing is left to score a choice on, so it is a blind one
        return interval(losses._replace(values=losses.values.mean(axis=0)), metric)
    first = np.full(losses.units.max() + 1, ranks.max())
    np.minimum.at(first, losses.units, ranks)
    units, n_units = np.argsort(np.argsort(first))[losses.units], len(first)
    rng, weighted = stream(seed, _BOOTSTRAP_STREAM), losses.values * losses.weights
    total, times = np.zeros(len(units)), np.zeros(len(units))
    n_batches = 1 + N_BOOTSTRAPS * len(units) // _CELLS_PER_BATCH
    for batch in np.array_split(np.arange(N_BOOTSTRAPS), n_batches):
        drawn = rng.multinomial(n_units, np.full(n_units, 1 / n_units), len(batch))[:, units]
        in_sample = drawn @ weighted.T
        winners = in_sample <= in_sample.min(axis=1, keepdims=True) + 1e-12
        missed = drawn == 0
        shares = winners / winners.sum(axis=1, keepdims=True)
        total += (missed * (shares @ losses.values)).sum(axis=0)
        times += missed.sum(axis=0)
    return interval(losses._replace(values=total / np.maximum(times, 1)), metric)
