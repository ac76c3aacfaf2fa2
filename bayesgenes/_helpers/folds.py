"""Folds and permutations that depend on sample ids and a seed, not on row order or class names.

Every function takes ``ranks``, numbers that sort the samples by id, and ``groups`` (or None):
samples of one group always travel together.
"""

import numpy as np

from bayesgenes._helpers.arrays import Indices


def stratified(
    y: Indices, groups: Indices | None, ranks: Indices, n_folds: int, rng: np.random.Generator
) -> list[Indices]:
    """Return the held-out rows of each fold. There are never more folds than groups."""
    unit, kind = _shuffled_units(y, groups, ranks, rng)
    n_folds = min(n_folds, len(kind))
    dealt = np.empty(len(kind), np.intp)
    dealt[np.lexsort((-np.bincount(unit), kind))] = np.arange(len(kind)) % n_folds
    fold = dealt[unit]
    return [np.flatnonzero(fold == f) for f in range(n_folds)]


def leave_one_out(groups: Indices | None, ranks: Indices) -> list[Indices]:
    """Return each sample, or each group, as a fold."""
    order = np.argsort(ranks)
    if groups is None:
        return list(order[:, None])
    unit = _by_appearance(groups, order)
    return [np.flatnonzero(unit == u) for u in range(unit.max() + 1)]


def permuted(
    y: Indices,
    groups: Indices | None,
    batches: Indices | None,
    ranks: Indices,
    rng: np.random.Generator,
) -> Indices:
    """Return labels shuffled in the way that the design makes exchangeable.

    A group that holds several classes (a tumour with its normal tissue) has its labels shuffled
    among its own samples. Groups of one class (repeated arrays of a patient) swap labels as wholes,
    with groups whose first sample is in the same batch.
    """
    order = np.argsort(ranks)
    unit = _by_appearance(ranks if groups is None else groups, order)
    batch = np.zeros(len(y), np.intp) if batches is None else _by_appearance(batches, order)
    first = order[np.unique(unit[order], return_index=True)[1]]
    mixed = np.bincount(unit, y != y[first][unit]) > 0

    def shuffle(rows: Indices, block: Indices) -> None:
        slots = rows[np.argsort(block[rows], kind="stable")]
        labels[slots] = y[rows[np.lexsort((rng.random(len(rows)), block[rows]))]]

    labels = y.copy()
    shuffle(first[~mixed], batch)
    labels = labels[first][unit]
    shuffle(order[mixed[unit[order]]], unit * (batch.max() + 1) + batch)
    return labels


def _shuffled_units(
    y: Indices, groups: Indices | None, ranks: Indices, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Number the groups in a random order; return each sample's, and each group's class mix."""
    order = np.argsort(ranks)[rng.permutation(len(y))]
    unit = _by_appearance(ranks if groups is None else groups, order)
    holds = np.zeros((unit.max() + 1, y.max() + 1), bool)
    holds[unit, _by_appearance(y, order)] = True
    if groups is None:
        return unit, holds.argmax(axis=1)
    return unit, np.unique(holds, axis=0, return_inverse=True)[1].ravel()


def _by_appearance(codes: Indices, order: Indices) -> Indices:
    """Renumber codes by where each first appears in ``order``."""
    first = np.full(codes.max() + 1, len(order))
    first[codes[order[::-1]]] = np.arange(len(order))[::-1]
    return np.argsort(np.argsort(first))[codes]
