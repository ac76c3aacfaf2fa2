"""Leaks that the data show: a copy of the outcome among the genes, and repeated samples."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import comb
from sklearn.metrics import pairwise_distances_chunked

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids
from bayesgenes.data.dataset import Dataset
from bayesgenes.data.matrix import Matrix, dense
from bayesgenes.data.scale import Kind, kind_of
from bayesgenes.design.study import Checked

# A gene that spells out the classes is let through if luck would give one this often.
LUCK = 0.01
# Copies are this near, as a share of the distance within which a quarter of the samples lie,
# or their whole class if that is less.
NEAR = 0.08
# Distances are measured on about this many genes. On under the fewest, samples are near by chance.
GENES_COMPARED, FEWEST_GENES = 1000, 20
_CELLS_AT_ONCE = 2**22


def refuse_outcome_copies(data: Checked, trusted: Iterable[Hashable]) -> None:
    """Refuse genes that have one value for each class. A real marker varies where it is on."""
    n, width = len(data.y), _CELLS_AT_ONCE // len(data.y) + 1
    blocks = (dense(data.X[:, at : at + width]) for at in range(0, len(data.genes), width))
    if not data.design.outcome.categorical:
        outcome = data.design.outcome.to_frame().to_numpy(float)
        copies = np.hstack([_restates(X, outcome) for X in blocks])
        return _refuse(copies, "outcome", data, trusted)
    spells, at_top, at_ends = np.hstack([_levels(X, data) for X in blocks])
    # Among sparse counts, some gene is 1 in just the samples of a small class. Each of the genes
    # that share out two values in the same numbers had the same chance of that.
    alike = np.bincount(at_top[at_ends == n], minlength=n + 1)[at_top].clip(1)
    lucky = len(data.classes) * alike > LUCK * comb(n, at_top)
    copies = (spells > 0) & ~(lucky & (at_ends[spells == 0] > 2 * n / 3).any())
    return _refuse(copies, "class", data, trusted)


def _restates(X: Floats, outcome: Floats) -> Mask:
    """Return the genes that are a column of the outcome, in any unit, but for rounding."""
    X, outcome = (
        np.nan_to_num(X - np.ma.masked_invalid(X).mean(axis=0).data),
        outcome - outcome.mean(axis=0),
    )
    most = np.outer((outcome**2).sum(axis=0), (X**2).sum(axis=0))
    return (0.99999 * most < (outcome.T @ X) ** 2).any(axis=0) & (len(X) >= 10)


def _refuse(copies: Mask, what: str, data: Checked, trusted: Iterable[Hashable]) -> None:
    copies[data.positions(trusted, "trusted_genes")] = False
    if copies.any():
        raise ValueError(
            f"The {what} alone gives the value of {name_some(data.genes[copies])}, so that is "
            "likely a copy of the outcome and not a gene. Leave it out, as metadata= does on "
            "reading, or name it in trusted_genes= if it was really measured."
        )


def _levels(X: Floats, data: Checked) -> np.ndarray:
    """By gene: whether it spells out the classes; how many values are highest; or at either end."""
    spells, blank = np.ones(X.shape[1], bool), np.zeros(X.shape[1], bool)
    for c in range(len(data.classes)):
        part = X[data.y == c]
        seen, flat = np.mean(part == part, axis=0), np.fmin.reduce(part) == np.fmax.reduce(part)
        spells &= (flat & (seen > 0.75)) | (seen == 0)
        blank |= seen == 0  # a class may be written as an empty cell
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    varies = (low < high) | (blank & (low == high))
    at_top = np.sum(high == X, axis=0)
    return np.array([spells & varies, at_top, (at_top + np.sum(low == X, axis=0)) * (low < high)])


def with_repeats_grouped(data: Dataset, raw: Checked) -> Dataset:
    """Put samples that are near copies of one another in one group, with a note that names them."""
    first, second = _near_copies(raw)
    units = ids.ranks(raw.samples) if raw.groups is None else raw.groups
    if not (apart := units[first] != units[second]).any():
        return data
    links = sparse.coo_array(
        (np.ones(len(first)), (units[first], units[second])), (len(units),) * 2
    )
    groups = connected_components(links, directed=False)[1][units]
    note = (
        f"Samples {name_some(raw.samples[np.unique([first[apart], second[apart]])])} are near "
        "copies of one another, so each is grouped with its copies: they stay in one fold and "
        "count once."
    )
    return replace(data, groups=pd.Series(groups, raw.samples), notes=(*data.notes, note))


def _near_copies(data: Checked) -> np.ndarray:
    """Return the rows of pairs of samples that are far nearer to each other than is usual."""
    some = np.argsort(ids.ranks(data.genes))[:: len(data.genes) // GENES_COMPARED + 1]
    X = dense(data.X[:, some]).astype(float)
    X = X[:, np.fmin.reduce(X) < np.fmax.reduce(X)]
    # Samples that are blank, or nearly all gaps, are alike without being copies.
    rows = np.flatnonzero((np.abs(X) > 0).any(axis=1) & (4 * np.sum(X == X, axis=1) > X.shape[1]))
    if X.shape[1] < FEWEST_GENES or len(rows) < 4:
        return np.empty((2, 0), np.intp)
    if kind_of(data.X, data.genes) not in (Kind.LOGS, Kind.OTHER):
        X = np.arcsinh(X)
        X[rows] -= np.nanmean(X[rows], axis=1, keepdims=True)  # or equal depths would seem near
    sd = np.nanstd(X, axis=0)
    sd = sd.clip(np.quantile(sd, 0.9))  # so that no gene dominates by its unit or by a typo
    scores = np.nan_to_num((X[rows] - np.nanmean(X, axis=0)) / sd)
    quarter = max(len(rows) // 4, 3)

    def near(distances: Floats, start: int) -> Matrix:
        # A class whose samples are all alike is tight, and not one sample many times.
        own = data.y[rows[start : start + len(distances)], None] == data.y[rows]
        width = (distances * own).max(axis=1, keepdims=True)
        usual = np.minimum(np.partition(distances, quarter, axis=1)[:, [quarter]], width)
        return sparse.csr_array(distances < NEAR * usual)

    chunks = pairwise_distances_chunked(scores, reduce_func=near, working_memory=64)
    return rows[np.array(sparse.vstack(list(chunks)).nonzero())]
