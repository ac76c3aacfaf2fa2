"""Quick inner folds, against the same folds done one at a time on all genes."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import bayesgenes as bg
from bayesgenes.predictors.calibration import out_of_fold
from bayesgenes.predictors.narrowed import on_shortlists
from bayesgenes.predictors.signature import by_size, n_reserves
from bayesgenes.predictors.stacked import in_inner_folds

# With this prior, there is none to take over.
FIXED = bg.Gaussian(variance_prior=bg.VariancePrior(4.0, 1.0))


def study(kind, n_classes=2, n=45, n_genes=900):
    rng, y = np.random.default_rng(0), np.arange(n) % n_classes
    X = rng.normal(size=(n, n_genes)) * rng.lognormal(sigma=0.3, size=n_genes)
    X[:, :6] += 1.5 * y[:, None]
    if kind == "errors":
        X[rng.integers(n, size=n_genes // 2), np.arange(0, n_genes, 2)] += 9
        X[3, 1] = 1e9
    elif kind == "gaps":
        X[rng.integers(n, size=n_genes), np.arange(n_genes)] = np.nan
    elif kind == "offsets":
        X[:, ::2] += 1e6
    elif kind == "few":
        X[:, 9:] = 2.5
    return X, y


def both(X, y, **keywords):
    data = bg.Training(X, y).data
    learner = bg.NaiveBayes([1, 4, 20], **keywords).learner(data)
    training = learner.settings.training(data)
    singly = out_of_fold(partial(learner._in_fold, None), training, 0)
    return in_inner_folds(learner.chooser(training), learner.sizes, 0), singly


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("outliers", [None, "thompson"])
@pytest.mark.parametrize("kind", ["clean", "errors", "gaps", "offsets", "few"])
def test_they_equal_single_folds_that_share_a_prior(kind, outliers, n_classes):
    X, y = study(kind, n_classes)
    X[3, 1] = X[3, 1] if outliers else 1.0
    together, singly = both(X, y, model=FIXED, outliers=outliers, discount=False)
    np.testing.assert_array_equal(together.y, singly.y)
    np.testing.assert_allclose(together.log_likelihoods, singly.log_likelihoods, atol=1e-7)


def test_what_they_take_over_hardly_moves_the_predictions():
    together, singly = (np.diff(each.log_likelihoods) for each in both(*study("errors")))
    assert np.corrcoef(together[-1].ravel(), singly[-1].ravel())[0, 1] > 0.99


def test_they_know_nothing_of_the_labels_that_they_predict():
    rng, y, margins = np.random.default_rng(1), np.arange(12) % 2, []
    for _ in range(150):
        data = bg.Training(rng.standard_t(5, size=(12, 300)), y).data
        learner = bg.NaiveBayes(10).learner(data)
        chooser = learner.chooser(learner.settings.training(data))
        if (found := in_inner_folds(chooser, learner.sizes, 0)) is not None:
            margins.append(np.mean(np.diff(found.log_likelihoods[0]).ravel() * (2 * found.y - 1)))
    assert len(margins) > 100
    assert stats.ttest_1samp(margins, 0, alternative="greater").pvalue > 0.01


def test_a_sparse_matrix_gives_what_a_dense_one_does():
    X, y = study("errors")
    X[np.abs(X) < 0.2] = 0
    dense, stored = (both(each, y)[0].log_likelihoods for each in (X, sparse.csc_array(X)))
    np.testing.assert_allclose(stored, dense, atol=1e-9)


def test_markers_that_speak_by_their_gaps_get_single_folds():
    X, y = study("clean")
    X[y == 0, 10] = np.nan
    assert both(X, y)[0] is None


def test_a_set_ends_at_its_last_gene_or_its_last_reserve():
    rng, sizes = np.random.default_rng(0), np.array([1, 3, 8, 30])
    density, aside = rng.normal(size=(40, 2, 25)), rng.random((40, 25)) < rng.random((40, 1))
    for k, sums in zip(sizes, by_size(density, aside, sizes), strict=True):
        for sample in range(40):
            used = np.flatnonzero(~aside[sample, : k + n_reserves(k)])[:k]
            np.testing.assert_allclose(
                sums[sample], density[sample][:, used].sum(axis=1), atol=1e-12
            )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("design", ["batches", "pairs", "some pairs"])
def test_shortlists_under_a_design_predict_as_all_genes_do(design, monkeypatch):
    monkeypatch.setattr("bayesgenes.predictors.narrowed._BACKGROUND", 150)
    (X, y), place = study("errors", n=40, n_genes=1500), np.arange(40)
    unit = {"batches": (y + (place % 5 == 0)) % 2, "pairs": place // 2}
    unit = unit.get(design, np.where(place < 20, place // 2, place))
    X += np.random.default_rng(1).normal(size=(40, 1500))[unit]
    data = bg.Training(X, y, **{"batches" if design == "batches" else "groups": unit}).data
    learner = bg.NaiveBayes([4, 20]).learner(data)
    training = learner.settings.training(data)
    listed = on_shortlists(learner.chooser(training), learner.sizes, 0, 1)
    every = out_of_fold(partial(learner._in_fold, None), training, 0)
    np.testing.assert_array_equal(listed.y, every.y)
    odds = [np.diff(each.log_likelihoods).ravel() for each in (listed, every)]
    assert np.linalg.norm(odds[0] - odds[1]) < 0.15 * np.linalg.norm(odds[1])


def assert_order_is_immaterial(X, y, k, **design):
    rng, X = np.random.default_rng(0), pd.DataFrame(X).rename(index=str, columns=str)
    found = []
    for _ in range(3):
        rows, genes = rng.permutation(len(y)), rng.permutation(X.shape[1])
        own = {name: values[rows] for name, values in design.items()}
        model = bg.NaiveBayes(k).fit(X.iloc[rows, genes], y[rows], **own)
        found.append(model.predict_proba(X.iloc[:, genes], **design))
    np.testing.assert_allclose(found[1:], found[:1] * 2, atol=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_genes_that_all_but_tie_are_not_listed_by_their_place_in_the_table():
    rng, y = np.random.default_rng(0), np.arange(6) % 3
    X = rng.normal(size=(6, 1500)) * rng.lognormal(sigma=3, size=1500)
    assert_order_is_immaterial(X * (rng.random(X.shape) < 0.08), y, 20)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_fold_whose_batches_are_its_classes_lists_no_genes_by_rounding(monkeypatch):
    monkeypatch.setattr("bayesgenes.predictors.narrowed._BACKGROUND", 150)
    X, y = study("clean", n=10, n_genes=1500)
    assert_order_is_immaterial(X, y, 20, batches=np.append(1, y[1:]))
