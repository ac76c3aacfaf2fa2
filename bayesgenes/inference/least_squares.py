"""Least squares for many genes, each with missing values of its own.

Genes are the last axis and the innermost loop, which the compiler can then vectorise.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
from bayesgenes._helpers.logarithm import log

# A pivot is a weighted number of samples. One below this is the rounding error of a zero.
NO_INFORMATION = 1e-9


def eliminate(matrix: Floats, n: int) -> tuple[Floats, Floats, Floats]:
    """Regress out the first n variables; return the rest, and their log determinant and rank.

    The first two axes are the variables. ``matrix`` is overwritten.
    """
    matrix, width = np.ascontiguousarray(matrix), len(matrix)
    rest = np.empty((width - n, width - n, *matrix.shape[2:]))
    sums = np.zeros((2, *matrix.shape[2:]))
    _eliminate(
        matrix.reshape(width, width, -1), rest.reshape(*rest.shape[:2], -1), sums.reshape(2, -1)
    )
    return rest, sums[0], sums[1]


@compiled
def _eliminate(matrix: Floats, rest: Floats, sums: Floats) -> None:
    """Work on the upper triangle alone, and fill both triangles of what is left."""
    log_det, rank, inverse = sums[0], sums[1], np.empty(matrix.shape[2])
    n = len(matrix) - len(rest)
    for p in range(n):
        pivot = matrix[p, p]
        for g in range(len(pivot)):
            known = 1.0 if pivot[g] > NO_INFORMATION else 0.0
            safe = pivot[g] if pivot[g] > NO_INFORMATION else 1.0
            inverse[g] = known / safe
            log_det[g] += log(safe)
            rank[g] += known
        for j in range(p + 1, len(matrix)):
            for k in range(j, len(matrix)):
                _add_product(matrix[j, k], -1.0, matrix[p, j], matrix[p, k], inverse)
    for j in range(len(rest)):
        for k in range(len(rest)):
            source, target = matrix[n + min(j, k), n + max(j, k)], rest[j, k]
            for g in range(len(source)):
                target[g] = source[g]


@compiled
def sums_of_products(
    X: Floats, origin: Floats, groups: Indices, columns: Indices, products: Floats, n_groups: Floats
) -> None:
    """Add up products within groups, and those of the means of groups with m units.

    A sample's row has a 1 in its two ``columns`` (batch and class), and ends with its value. A unit
    is the mean of the observed rows of one group and class, by which samples are sorted.
    ``products`` is (variable, variable, slot, gene), and its upper triangle is filled: slot 0
    within groups, and slot m, if there is one, between them. ``n_groups[m − 1]`` counts those.
    """
    width, (n, n_genes) = len(products), X.shape
    unit, centre = np.zeros((width, n_genes)), np.zeros((width, n_genes))
    seen, m, weight = np.zeros(n_genes), np.zeros(n_genes), np.empty(n_genes)
    active, n_units = np.zeros(width, np.bool_), 0
    for i in range(n):
        active[columns[i, 0]] = active[columns[i, 1]] = active[width - 1] = True
        x, batch, label, value = X[i], unit[columns[i, 0]], unit[columns[i, 1]], unit[width - 1]
        for g in range(n_genes):
            weight[g] = 1.0 if x[g] == x[g] else 0.0
            value[g] += x[g] - origin[g] if x[g] == x[g] else 0.0
        for g in range(n_genes):
            batch[g] += weight[g]
            label[g] += weight[g]
            seen[g] += weight[g]
        group_ends = i == n - 1 or groups[i + 1] != groups[i]
        if group_ends or columns[i + 1, 1] != columns[i, 1]:
            n_units += 1
            _join_group(unit, centre, active, seen, m, weight)
            if n_units > 1:
                _add_products(products, 0, unit, active, weight)
            _clear(unit, active)
        if group_ends:
            for size in range(1, n_units + 1):
                counts = n_groups[size - 1]
                for g in range(n_genes):
                    weight[g] = m[g] if m[g] == size else 0.0
                    counts[g] += 1.0 if m[g] == size else 0.0
                if size < products.shape[2]:
                    _add_products(products, size, centre, active, weight)
            _clear(centre, active)
            m[:], active[:], n_units = 0.0, False, 0


@compiled
def _join_group(
    unit: Floats, centre: Floats, active: Mask, seen: Floats, m: Floats, weight: Floats
) -> None:
    """Move the mean of m units towards one more, whose sum becomes its distance from the old mean.

    ``weight`` becomes that of the squared distance, which is 0 for a gene without a value.
    """
    for g in range(len(m)):
        m[g] += min(seen[g], 1.0)
        weight[g] = min(seen[g], 1.0) / max(m[g], 1.0)
        seen[g] = 1 / max(seen[g], 1.0)
    for j in range(len(active)):
        if active[j]:
            distance, mean = unit[j], centre[j]
            for g in range(len(m)):
                distance[g] = distance[g] * seen[g] - mean[g]
                mean[g] += distance[g] * weight[g]
    for g in range(len(m)):
        weight[g], seen[g] = weight[g] * (m[g] - 1), 0.0


@compiled
def _add_products(products: Floats, slot: int, row: Floats, active: Mask, weight: Floats) -> None:
    for j in range(len(active)):
        for k in range(j, len(active) if active[j] else 0):
            if active[k]:
                _add_product(products[j, k, slot], 1.0, row[j], row[k], weight)


@compiled
def _add_product(total: Floats, sign: float, a: Floats, b: Floats, c: Floats) -> None:
    for g in range(len(total)):
        total[g] += sign * a[g] * b[g] * c[g]


@compiled
def _clear(row: Floats, active: Mask) -> None:
    for j in range(len(active)):
        for g in range(row.shape[1] if active[j] else 0):
            row[j, g] = 0.0
