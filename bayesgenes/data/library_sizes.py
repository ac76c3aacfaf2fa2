"""A sample's sequencing depth, from its own counts and a profile learnt in training.

The total count would be misled by a few abundant genes, and by genes that a new sample lacks. The
median ratio to the profile is not. Scarce genes are pooled before their ratio is taken, or the
median in a shallow library would be 0. The profile sets the pools, and not the sample's own reads:
a pool's ratio is less skewed than a gene's, so pooling shallow libraries more would inflate them.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes._helpers.ranking import best
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids

# The profile holds this many of the most abundant genes.
REFERENCE_GENES = 2000
# With fewer expressed genes than this, depth cannot be told from the genes' own differences.
FEWEST_GENES = 20
# The reads that a pool expects in an average library: 100, but never tied with a sum of means.
POOL = 100.0001
# Pools grow for a library so shallow that they would expect fewer reads than this.
_FEWEST_READS = 5.0
# Models saved in version 1 of the format close a pool once the sample has this many reads in it.
_OWN_READS = 30.0


def reference_of(mean: Floats, genes: pd.Index, named: Sequence[Hashable] | None) -> Indices:
    """Return the genes that measure depth, most abundant first: those named, or the abundant."""
    among = np.flatnonzero(mean) if named is None else ids.find(genes, named, "reference_genes")
    if named is not None and not (len(among) and mean[among].all()):
        raise ValueError(
            f"reference_genes must name genes that have reads; got {name_some(genes[among])}, of "
            f"which {np.sum(mean[among] == 0)} have none. Name well-expressed genes."
        )
    if len(among) > REFERENCE_GENES:  # sorting all the ids would cost more than all the rest
        among = among[mean[among] >= np.partition(mean[among], -REFERENCE_GENES)[-REFERENCE_GENES]]
    return among[best(mean[among], REFERENCE_GENES, lambda: ids.ranks(genes[among]))]


def library_sizes(counts: Floats, profile: Floats, pool: float | None) -> Floats:
    """Return each row's depth relative to the profile, whose genes are the columns of ``counts``.

    ``pool`` is ``POOL`` in the units of the profile, or None for a model of version 1.
    The size is NaN for a row with too few of those genes, and 1 if there is no profile.
    """
    if not len(profile):
        return np.ones(len(counts))
    counts = np.rint(np.ascontiguousarray(counts, dtype=float))
    # Half a read leaves an empty library almost no depth.
    rough = np.nansum(counts, axis=1).clip(0.5) / ((counts == counts) @ profile).clip(1e-300)
    expected = np.maximum(pool, _FEWEST_READS / rough) if pool else np.zeros(len(counts))
    ratios = _pooled_ratios(counts, profile, expected, 0.0 if pool else _OWN_READS)
    ratios.sort(axis=1)
    pools, rows = np.isfinite(ratios).sum(axis=1), np.arange(len(ratios))
    middle = ratios[rows, (pools - 1) // 2] * ratios[rows, pools // 2]
    sizes = np.where((pools > 0) & (middle > 0), np.sqrt(middle), rough)
    enough = np.count_nonzero(counts == counts, axis=1) >= min(FEWEST_GENES, len(profile) / 2)
    return np.where(enough, sizes, np.nan)


@compiled
def _pooled_ratios(counts: Floats, profile: Floats, to_expect: Floats, to_read: float) -> Floats:
    ratios = np.full(counts.shape, np.inf)
    for row in range(len(counts)):
        reads, expected, pools = 0.0, 0.0, 0
        for g in range(len(profile)):
            if counts[row, g] == counts[row, g]:
                reads += counts[row, g]
                expected += profile[g]
                if expected >= to_expect[row] and reads >= to_read:
                    ratios[row, pools] = reads / expected
                    reads, expected, pools = 0.0, 0.0, pools + 1
    return ratios
