import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bayesgenes as bg


def three_sigma(X, y):
    return np.abs(X - np.nanmean(X[:, :1])) > 3


RULES = [None, bg.Thompson(), bg.Thompson(rule="class"), bg.Thompson(rule="single"), three_sigma]


def awkward(seed, n=36, n_genes=1100):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_t(2, size=(n, n_genes)), np.arange(n) % 3
    X[:, 1:][rng.random((n, n_genes - 1)) < 0.05] = np.nan
    X[rng.integers(n, size=12), rng.integers(1, 9, size=12)] = 1e9
    X[:, 10], X[:, 11], X[:, 12] = 0.1, np.nan, np.arange(n) == 0
    X[y != 1, 13] = np.nan
    X[:, 20:40] = np.maximum(X[:, 20:40], 0.3)
    return X, y


def assert_moments_describe(training):
    for c in range(training.n_classes):
        values = np.ma.masked_invalid(training.X[training.y == c])
        moments = training.moments
        np.testing.assert_array_equal(moments.count[c], values.count(axis=0))
        np.testing.assert_allclose(moments.mean[c], values.mean(axis=0).filled(0), 1e-9, 1e-10)
        ss = (values.var(axis=0) * values.count(axis=0)).filled(0)
        np.testing.assert_allclose(moments.ss[c], ss, 1e-9, 1e-25)


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), rule=st.sampled_from(RULES), n_held=st.integers(1, 9))
def test_nested_folds_equal_a_fresh_start(seed, rule, n_held):
    X, y = awkward(seed)
    rng = np.random.default_rng(seed)
    fold = bg.Training(X, y, outliers=rule).without(rng.choice(36, n_held, replace=False))
    for view in (fold, fold.without(np.array([0, 5]))):
        fresh = bg.Training(X[view.rows], y[view.rows], outliers=rule)
        np.testing.assert_array_equal(view.X, fresh.X)
        assert_moments_describe(view)


def test_a_gene_that_a_fold_leaves_constant_has_exactly_no_spread():
    X, y = awkward(0)
    training = bg.Training(X, y)
    assert training.moments.comparable()[9:14].tolist() == [True, False, False, True, False]
    assert not training.without(np.array([0])).moments.comparable()[12]


def test_tuning_folds_share_only_the_class_blind_test():
    X, y = awkward(1)
    held = np.arange(0, 36, 5)
    training = bg.Training(X, y, outliers=bg.Thompson())
    tuning = training.without(held, retest=False)
    assert_moments_describe(tuning)
    other_labels = y.copy()
    other_labels[held] = (y[held] + 1) % 3
    relabelled = training.relabelled(other_labels).without(held, retest=False)
    np.testing.assert_array_equal(relabelled.X, tuning.X)
    by_class = training.with_outliers(bg.Thompson(rule="class"))
    np.testing.assert_array_equal(by_class.without(held, retest=False).X, by_class.without(held).X)


def test_relabelling_equals_a_fresh_start():
    X, y = awkward(2)
    training, shuffled = bg.Training(X, y, outliers=bg.Thompson()), np.roll(np.sort(y), 4)
    assert_moments_describe(training)
    view = training.relabelled(shuffled)
    np.testing.assert_array_equal(view.X, bg.Training(X, shuffled, outliers=bg.Thompson()).X)
    assert_moments_describe(view)


@pytest.mark.parametrize("rule", RULES)
def test_sparse_blocks_equal_the_dense_matrix(rule, monkeypatch):
    monkeypatch.setattr("bayesgenes.data.rows.CELLS_PER_BLOCK", 36 * 300)
    X, y = awkward(3)
    X[X < 0.5] = 0
    views = [
        bg.Training(M, y, outliers=rule).without(np.arange(4)) for M in (X, sparse.csr_array(X))
    ]
    np.testing.assert_array_equal(views[1].X, views[0].X)
    np.testing.assert_array_equal(np.hstack([part for _, part in views[1].blocks()]), views[0].X)
    assert_moments_describe(views[1])


def test_columns_and_dropped_cells_agree_with_the_matrix():
    X, y = awkward(4)
    fold = bg.Training(X, y, outliers=bg.Thompson()).without(np.array([2, 3]))
    fold = pickle.loads(pickle.dumps(fold))
    genes = np.array([700, 3, 3, 11, 1])
    np.testing.assert_array_equal(fold.columns(genes), fold.X[:, genes])
    raw, cells = X[fold.rows], fold.dropped
    np.testing.assert_array_equal(raw[cells.rows, cells.genes], cells.values)
    raw[cells.rows, cells.genes] = np.nan
    np.testing.assert_array_equal(raw, fold.X)


def test_a_rule_must_return_a_mask():
    X, y = awkward(0)
    with pytest.raises(ValueError, match=r"boolean mask of shape \(36, 1100\)"):
        bg.NaiveBayes(1, calibrate=False, outliers=lambda X, y: [1, 2]).fit(X, y)


@pytest.mark.parametrize("n_genes", [3, 5000])
def test_the_columns_of_a_wide_fold_are_those_of_the_matrix(n_genes):
    rng = np.random.default_rng(0)
    X, genes = rng.normal(size=(40, 9000)).astype(np.float32), rng.permutation(9000)[:n_genes]
    fold = bg.Training(X, np.arange(40) % 2).without([0, 7, 8])
    np.testing.assert_array_equal(fold.columns(genes), np.delete(X, [0, 7, 8], 0)[:, genes])
