"""Repeated samples of one patient and class, merged so that they count once."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Indices, read_only
from bayesgenes._helpers.moments import Cells
from bayesgenes._helpers.ranking import blunted
from bayesgenes.data.matrix import dense
from bayesgenes.data.rows import gene_blocks
from bayesgenes.design.design import members
from bayesgenes.design.study import Checked
from bayesgenes.training.least_squares import levels


def merge_repeats(data: Checked, add: bool) -> tuple[Checked, Indices]:
    """Replace each set of repeats by its mean, or its sum if ``add``; return the first of each too.

    A merged sample keeps the first of its ids, and has the mean of their batches and covariates.
    """
    design, order = data.design, np.argsort(data.design.ranks)
    first, adding = (
        order[np.unique(design.units[order], return_index=True)[1]],
        members(design.units),
    )
    sizes, parts, irregular = adding.sum(axis=1)[:, None], [], []
    sheet = (
        design.sheet[first] + adding @ (design.sheet - design.sheet[first][design.units]) / sizes
    )
    unlike = (adding @ np.abs(design.sheet - sheet[design.units])).any(axis=1, keepdims=True)
    for genes in gene_blocks(data.X):
        X = np.ascontiguousarray(dense(data.X[:, genes]), np.float64)
        if add:  # a sum that lacks a part does not match its library size, so it stays NaN
            merged = adding @ X
        else:
            # Averaging distances from one member keeps equal values exactly equal.
            origin = np.nan_to_num(levels(X, design.units))
            observed = X == X
            seen = adding @ observed
            distance = np.where(observed, X - origin[design.units], 0.0)
            merged = origin + adding @ distance / np.where(seen > 0, seen, np.nan)
            merged = blunted(merged, 10) * ~(np.abs(merged) < 1e-14 * np.abs(origin))
            columns, rows = (unlike & (seen > 0) & (seen < sizes)).T.nonzero()
            if len(rows):
                sums = [(adding @ (observed * z[:, None]))[rows, columns] for z in design.sheet.T]
                own = np.transpose(sums / seen[rows, columns])
                irregular.append(Cells(rows, columns + genes.start, own))
        parts.append(sparse.csc_array(merged) if sparse.issparse(data.X) else merged)
    X = sparse.hstack(parts, "csc") if sparse.issparse(data.X) else read_only(np.hstack(parts))
    merged_design, odd = (
        replace(design.take(first), sheet=sheet),
        irregular and Cells.join(irregular),
    )
    return Checked(X, merged_design, data.genes, data.samples[first], irregular=odd or None), first
