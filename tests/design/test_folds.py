from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayesgenes._helpers.ranking import best
from bayesgenes.design import folds


def rng(seed=0):
    return np.random.default_rng(seed)


@given(st.lists(st.integers(2, 30), min_size=2, max_size=4), st.integers(2, 10))
def test_folds_spread_every_class_evenly(sizes, n_folds):
    y = np.repeat(np.arange(len(sizes)), sizes)
    held = folds.stratified(y, None, np.arange(len(y)), n_folds, rng())
    assert sorted(np.concatenate(held)) == list(range(len(y)))
    counts = np.array([np.bincount(y[rows], minlength=len(sizes)) for rows in held])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


@given(st.integers(0, 1000))
def test_folds_and_shuffles_ignore_row_order_and_names(seed):
    y, groups, order = rng(seed).integers(3, size=30), np.arange(30) // 2, rng(seed).permutation(30)
    for g in (None, groups):
        moved = 2 - y[order], None if g is None else 14 - g[order]
        held = folds.stratified(y, g, np.arange(30), 4, rng())
        held_moved = folds.stratified(*moved, order, 4, rng())
        assert [set(rows) for rows in held] == [set(order[rows]) for rows in held_moved]
        shuffled = folds.permuted(y, g, None, np.arange(30), rng())
        np.testing.assert_array_equal(
            2 - shuffled[order], folds.permuted(*moved, None, order, rng())
        )


def test_shuffles_are_uniform_over_what_the_design_allows():
    # A pair, two patients with two arrays of one class, and a single array.
    y, groups = np.array([0, 1, 0, 0, 1, 1, 1]), np.array([0, 0, 1, 1, 2, 2, 3])
    generator = rng()
    seen = Counter(
        tuple(folds.permuted(y, groups, None, np.arange(7), generator)) for _ in range(900)
    )
    wholes = [(0, 0, 1, 1, 1), (1, 1, 0, 0, 1), (1, 1, 1, 1, 0)]
    assert set(seen) == {pair + rest for pair in [(0, 1), (1, 0)] for rest in wholes}
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


def test_shuffles_stay_inside_batches():
    y, batches = np.repeat([0, 1, 0, 1], [8, 2, 3, 7]), np.repeat([0, 1], 10)
    shuffled = folds.permuted(y, None, batches, np.arange(20), rng())
    assert np.bincount(batches, shuffled).tolist() == [2, 7]
    assert (shuffled != y).any()


@given(st.integers(0, 1000), st.integers(1, 400), st.integers(1, 120))
def test_best_equals_a_full_sort(seed, n, k):
    values, ranks = rng(seed).normal(size=n).round(1), rng(seed).permutation(n)
    values[::7], values[3::50] = -np.inf, np.nan
    expected = [i for i in np.lexsort((ranks, -values)) if np.isfinite(values[i])][:k]
    assert best(values, k, lambda: ranks).tolist() == expected


def test_repeats_within_a_pair_keep_a_common_label():
    y, groups = np.tile([0, 0, 0, 1, 1], 2), np.repeat([0, 1], 5)
    seen = {tuple(folds.permuted(y, groups, None, np.arange(10), rng(s))) for s in range(40)}
    orders = [(0, 0, 0, 1, 1), (1, 1, 1, 0, 0)]
    assert seen == {first + second for first in orders for second in orders}


def test_groups_swap_labels_only_if_they_span_the_same_batches():
    y, groups = np.repeat([0, 1, 1], 2), np.repeat([0, 1, 2], 2)
    batches = np.array([0, 1, 0, 0, 1, 0])
    seen = {tuple(folds.permuted(y, groups, batches, np.arange(6), rng(s))[::2]) for s in range(30)}
    assert seen == {(0, 1, 1), (1, 1, 0)}
