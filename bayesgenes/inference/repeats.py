"""Repeated samples of one patient, merged so that they count once."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Indices, read_only
from bayesgenes.training.view import Training


def merge_repeats(
    training: Training, batches: Indices | None = None, *, add: bool = False
) -> tuple[Training, Indices | None]:
    """Replace the samples that share group, class and batch by their mean, or their sum if ``add``.

    Outliers are then sought among the merged samples, which are the independent ones. A merged
    sample keeps the first of its ids. Without repeats, the arguments come back as they are.
    """
    if training.groups is None:
        return training, batches
    order = np.argsort(training.sample_ranks)
    keys = np.column_stack([training.groups, training.y, *([] if batches is None else [batches])])
    _, first, unit = np.unique(keys[order], axis=0, return_index=True, return_inverse=True)
    if len(first) == len(order):
        return training, batches
    first, members = order[first], sparse.csr_array((np.ones(len(order)), (unit.ravel(), order)))
    sizes, data, parts = members.sum(axis=1)[:, None], training.data, []
    for _, X in training.with_outliers(None).blocks():
        if add:  # a sum that lacks a part does not match its library size, so it stays NaN
            merged = members @ X
        else:
            # Averaging distances from one member keeps equal values exactly equal.
            origin = np.nan_to_num(np.fmax.reduceat(X[members.indices], members.indptr[:-1]))
            distance = X - members.T @ origin
            seen = sizes - members @ np.isnan(X)
            merged = origin + members @ np.nan_to_num(distance) / np.where(seen > 0, seen, np.nan)
        parts.append(sparse.csc_array(merged) if sparse.issparse(data.X) else merged)
    X = sparse.hstack(parts, "csc") if sparse.issparse(data.X) else read_only(np.hstack(parts))
    samples, groups = data.samples[training.rows[first]], training.groups[first]
    data = replace(data, X=X, y=training.y[first], samples=samples, groups=groups)
    return Training(data, training.outliers), None if batches is None else batches[first]
