"""Folds and permutations that depend on sample ids and a seed, not on row order or class names.

Every function takes ``ranks``, numbers that sort the samples by id, and ``groups`` (or None):
samples of one group always travel together.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices

# Rounds in which every unit may swap its label. Each about halves what is left of the start.
_SWEEPS = 30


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
    if groups is None:
        return list(np.argsort(ranks)[:, None])
    unit = by_appearance(groups, ranks)
    return [np.flatnonzero(unit == u) for u in range(unit.max() + 1)]


def permuted(
    y: Indices,
    groups: Indices | None,
    batches: Indices | None,
    ranks: Indices,
    rng: np.random.Generator,
    log_chances: Floats | None = None,
) -> Indices:
    """Return labels shuffled in the way that the design makes exchangeable.

    The samples of one class in one group (repeated arrays of a tissue) always share a label. In a
    group that holds several classes (a tumour with its normal tissue) they swap labels among
    themselves, and otherwise with other groups. Either way, both must span the same batches.

    With covariates, ``log_chances`` is (samples, classes), and a shuffle is drawn in proportion to
    its probability: the conditional permutation test of Berrett, Wang, Barber and Samworth.
    """
    order = np.argsort(ranks)
    if groups is None and log_chances is None:
        block, labels = 0 * order if batches is None else batches[order], np.empty_like(y)
        shuffled = np.lexsort((rng.random(len(y)), block))
        labels[order[block.argsort(kind="stable")]] = y[order[shuffled]]
        return labels
    unit = by_appearance(ranks if groups is None else groups * (y.max() + 1) + y, ranks)
    first = order[np.unique(unit[order], return_index=True)[1]]
    batch = np.zeros(len(y), np.intp) if batches is None else by_appearance(batches, ranks)
    block = batch[first]
    if groups is not None:
        if batches is not None:
            block = _kinds(unit, batch)
        group = by_appearance(groups, ranks)[first]
        block = block + (block.max() + 1) * (group + 1) * (np.bincount(group)[group] > 1)
    labels = np.empty(len(first), y.dtype)
    labels[np.argsort(block, kind="stable")] = y[first[np.lexsort((rng.random(len(first)), block))]]
    if log_chances is not None:
        chances = np.zeros((len(first), log_chances.shape[1]))
        np.add.at(chances, unit, log_chances / np.bincount(unit)[unit, None])
        for sweep in range(_SWEEPS):
            shuffled = np.lexsort((rng.random(len(first)), block))[sweep % 2 :]
            a, b = shuffled[:-1:2], shuffled[1::2]
            gain = chances[a, labels[b]] + chances[b, labels[a]]
            gain -= chances[a, labels[a]] + chances[b, labels[b]]
            swap = (block[a] == block[b]) & (rng.logistic(size=len(a)) < gain)
            labels[a[swap]], labels[b[swap]] = labels[b[swap]], labels[a[swap]]
    return labels[unit]


def between_groups(
    y: Indices,
    units: Indices,
    groups: Indices,
    batches: Indices | None,
    ranks: Indices,
    rng: np.random.Generator,
    log_chances: Floats | None,
) -> Indices:
    """Swap the outcomes of whole groups that have as many ``units``, in the same batches."""
    order = np.argsort(ranks)
    first = order[np.unique(units[order], return_index=True)[1]]
    kind = np.zeros(len(first), np.intp) if batches is None else _kinds(units, batches)
    group, labels = by_appearance(groups, ranks)[first], y[first]
    by_group, sizes = np.lexsort((kind, group)), np.bincount(group)
    for size in np.unique(sizes[sizes > 1]):
        own = by_group[sizes[group[by_group]] == size].reshape(-1, size)
        blocks, each = np.unique(kind[own], axis=0, return_inverse=True)[1], np.arange(len(own))
        chances = log_chances
        if chances is not None:
            chances = chances[first[own][:, None], labels[own]].sum(axis=2)
        labels[own] = labels[own[permuted(each, None, blocks.ravel(), each, rng, chances)]]
    return labels[units]


def _shuffled_units(
    y: Indices, groups: Indices | None, ranks: Indices, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Number the groups in a random order; return each sample's, and each group's class mix."""
    order = np.argsort(ranks)[rng.permutation(len(y))]
    place = np.argsort(order)
    unit = by_appearance(ranks if groups is None else groups, place)
    classes = by_appearance(y, place)
    return unit, classes[order] if groups is None else _kinds(unit, classes)


def _kinds(unit: Indices, levels: Indices) -> Indices:
    """Give units the same code if their samples cover the same levels (classes, or batches)."""
    holds = np.zeros((unit.max() + 1, levels.max() + 1), bool)
    holds[unit, levels] = True
    return np.unique(holds, axis=0, return_inverse=True)[1].ravel()


def by_appearance(codes: Indices, ranks: Indices) -> Indices:
    """Renumber codes 0, 1, ... by the least rank of their samples."""
    if codes.max() > 4 * len(codes):
        codes = np.unique(codes, return_inverse=True)[1]
    first = np.full(codes.max() + 1, ranks.max() + 1)
    np.minimum.at(first, codes, ranks)
    return np.argsort(np.argsort(first))[codes]
