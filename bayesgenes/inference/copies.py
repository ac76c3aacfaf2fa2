"""Genes that are in the matrix more than once. Nothing in the data can choose between them."""

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Indices
from bayesgenes.training.view import Training


def copies_of(training: Training, genes: Indices) -> list[Indices]:
    """Return each set of identical genes that has one of these, in order of id."""
    mean, ss = training.moments.mean[0], training.moments.ss[-1]
    alike = np.flatnonzero(pd.Index(mean).isin(mean[genes]))
    alike = alike[np.isin(ss[alike], ss[genes])]
    if len(np.unique(mean[alike])) == len(alike):
        return []
    alike = alike[np.argsort(training.gene_ranks[alike])]
    values = np.nan_to_num(training.columns(alike), nan=np.inf)
    _, kind, counts = np.unique(values, axis=1, return_inverse=True, return_counts=True)
    sets = (alike[kind.ravel() == k] for k in np.flatnonzero(counts > 1))
    return [same for same in sets if np.isin(same, genes).any()]
