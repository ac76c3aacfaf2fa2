"""Groups of genes that stand in for one another in sampled sets."""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.search.sampling import Draws
from bayesgenes.training.view import Training

# Without likeness, two genes that merely compete for a place would be grouped.
LEAST_CORRELATION = 0.5
# A gene joins a group only if at most this share of its draws hold another member.
MOST_OVERLAP = 0.5
# Genes and groups less likely than these are not worth reporting.
LEAST_GENE, LEAST_GROUP = 0.002, 0.1


def stand_in_groups(draws: Draws, training: Training) -> list[tuple[Indices, float]]:
    """Return groups, likeliest first, each with the probability that the set holds any member.

    The likeliest gene not yet in a group leads one. Others join it, likeliest first, if they are
    correlated with it and are mostly drawn when no member is.
    """
    holds = draws.holds.tocsc()
    visits = np.diff(holds.indptr)
    genes = np.flatnonzero(visits >= LEAST_GENE * holds.shape[0])
    genes = genes[np.lexsort((training.gene_ranks[genes], -visits[genes]))]
    rows = [holds.indices[holds.indptr[gene] : holds.indptr[gene + 1]] for gene in genes]
    unit, free = directions(training.columns(genes)), np.ones(len(genes), bool)
    groups = []
    for leader in range(len(genes)):
        if not free[leader]:
            continue
        members, present = [], np.zeros(holds.shape[0], bool)
        alike = np.abs(unit[:, leader] @ unit) >= LEAST_CORRELATION
        for other in np.flatnonzero(free & alike):
            if present[rows[other]].mean() <= MOST_OVERLAP:
                members.append(other)
                present[rows[other]] = True
        free[members] = False
        if len(members) > 1 and present.mean() >= LEAST_GROUP:
            groups.append((genes[members], float(present.mean())))
    return sorted(groups, key=lambda group: -group[1])


def directions(X: Floats) -> Floats:
    """Return centred columns of length 1, whose products are correlations."""
    centred = np.nan_to_num(X - np.nanmean(X, axis=0))
    return centred / np.linalg.norm(centred, axis=0)
