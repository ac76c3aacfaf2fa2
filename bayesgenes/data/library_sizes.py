"""A sample's sequencing depth, from its own counts and a profile learnt in training.

The total count would be misled by a few abundant genes, and by genes that a new sample lacks. The
median ratio to the profile is not. Low counts are pooled before their ratio is taken, or the
median in a shallow library would be 0.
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
# Reads in a pool. The median of a pool's ratio is then within about 1% of its mean.
READS_PER_POOL = 30.0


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


def library_sizes(counts: Floats, profile: Floats) -> Floats:
    """Return each row's depth relative to the profile, whose genes are the columns of ``counts``.

    The size is NaN for a row with too few of those genes, and 1 if there is no profile.
    """
    if not len(profile):
        return np.ones(len(counts))
    ratios = _pooled_ratios(np.ascontiguousarray(counts, dtype=float), profile)
    ratios.sort(axis=1)
    pools, rows = np.isfinite(ratios).sum(axis=1), np.arange(len(ratios))
    sizes = np.sqrt(ratios[rows, (pools - 1) // 2] * ratios[rows, pools // 2])
    enough = np.count_nonzero(counts == counts, axis=1) >= min(FEWEST_GENES, len(profile) / 2)
    return np.where(enough, sizes, np.nan)


@compiled
def _pooled_ratios(counts: Floats, profile: Floats) -> Floats:
    ratios = np.full(counts.shape, np.inf)
    for row in range(len(counts)):
        reads, expected, pools = 0.0, 0.0, 0
        for g in range(len(profile)):
            if counts[row, g] == counts[row, g]:
                reads += np.rint(counts[row, g])
                expected += profile[g]
                if reads >= READS_PER_POOL:
                    ratios[row, pools] = reads / expected
                    reads, expected, pools = 0.0, 0.0, pools + 1
        if not pools:
            ratios[row, 0] = max(reads, 0.5) / expected  # an empty library has almost no depth
    return ratios
