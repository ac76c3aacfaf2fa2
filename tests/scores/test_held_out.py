import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.naive_bayes import GaussianNB

import bayesgenes as bg
from bayesgenes.design.study import check

GENES = [0, 2, 3]
FIXED_PRIOR = bg.Gaussian(variance_prior=bg.VariancePrior(3.0, 1.0))


def score(X, y, scoring, genes=GENES, **settings):
    table = bg.compare_gene_sets(X, y, {"set": genes}, scoring=scoring, outliers=None, **settings)
    return table["score"].item()


def refitted(X, y, model, groups):
    joint = np.empty((len(y), y.max() + 1))
    for group in np.unique(groups):
        out = groups == group
        fit = model.fit(bg.Training.of(check(X[~out], y[~out])))
        joint[out] = fit.log_density(X[out], np.array(GENES)).sum(axis=2)
    return log_softmax(joint + np.log(np.bincount(y)), axis=1)


@pytest.mark.parametrize("model", [FIXED_PRIOR, bg.MeanSD()], ids=["running sums", "refits"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("group_size", [1, 3])
def test_scores_equal_refitting_without_each_group(model, n_classes, group_size):
    rng = np.random.default_rng(0)
    y = np.minimum(np.arange(33) % (n_classes + 1), n_classes - 1)
    X = rng.normal(size=(33, 5)) + y[:, None]
    X[rng.random(X.shape) < 0.1] = np.nan
    groups = np.arange(33) // group_size
    expected = refitted(X, y, model, groups)
    settings = {"model": model, "groups": groups if group_size > 1 else None}
    assert score(X, y, "conditional", **settings) == pytest.approx(
        expected[np.arange(33), y].sum(), abs=1e-6
    )
    assert score(X, y, "accuracy", **settings) == pytest.approx(
        np.mean(expected.argmax(axis=1) == y), abs=1e-6
    )


def test_a_wild_value_costs_what_it_should_without_overflow():
    y = np.arange(30) % 3
    X = np.random.default_rng(0).normal(size=(30, 4)) * (1 + y[:, None])
    X[0, 0] = 1e3
    expected = refitted(X, y, bg.MeanSD(), np.arange(30))[np.arange(30), y].sum()
    assert expected < -1e4
    assert score(X, y, "conditional", model="mean-sd") == pytest.approx(expected)


def test_accuracy_agrees_with_scikit_learn():
    y = np.arange(20) % 2
    X = np.random.default_rng(1).normal(size=(20, 4)) + y[:, None]
    theirs = cross_val_score(GaussianNB(priors=[0.5, 0.5]), X[:, GENES], y, cv=LeaveOneOut())
    model = bg.plug_in(lambda X: (X.mean(axis=0), X.std(axis=0)))
    assert score(X, y, "accuracy", model=model) == pytest.approx(theirs.mean(), abs=1e-6)


def test_the_empty_set_is_at_chance():
    X, y = np.random.default_rng(0).normal(size=(20, 4)), np.arange(20) % 2
    assert score(X, y, "accuracy", []) == 0.5
    assert score(X, y, "conditional", []) == pytest.approx(20 * np.log(0.5))


@pytest.mark.parametrize("n_folds", [None, 5])
def test_replicates_do_not_vouch_for_one_another(n_folds):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(20, 200)), 3, axis=0) + rng.normal(0, 0.01, (60, 200))
    patients, scoring = np.repeat(np.arange(20), 3), bg.Accuracy(n_folds)
    assert score(X, patients % 2, scoring, range(200)) > 0.9
    assert score(X, patients % 2, scoring, range(200), groups=patients) < 0.7


@pytest.mark.parametrize("scoring", ["conditional", "accuracy"])
def test_ties_go_to_evidence_and_then_to_the_smaller_set(scoring):
    y = np.arange(100) % 2
    X = np.random.default_rng(0).normal(size=(100, 4)) + np.outer(y, [40, 90, 60, 0])
    assert list(bg.select(X, y, k=2, scoring=scoring).genes) == [1, 2]
    assert list(bg.select(X, y, k=range(1, 4), scoring=scoring).genes) == [1]


def test_bad_folds_are_refused():
    with pytest.raises(ValueError, match="n_folds must be 2 or more"):
        bg.Conditional(n_folds=1)
    with pytest.raises(ValueError, match="groups has one value"):
        bg.GeneSelector(1, scoring="accuracy").fit(np.eye(6), np.arange(6) % 2, np.zeros(6))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("outliers", [None, "thompson"])
def test_the_closed_form_is_leaving_each_sample_out(n_classes, outliers, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(25) % n_classes
    X = 1e4 + rng.normal(size=(25, 40)) + y[:, None]
    X[rng.random(X.shape) < 0.2], X[3, 0], X[:, 1], X[:, 2] = np.nan, 1e9, 7.0, np.nan
    X[y == 0, 3], X[y == 1, 4], X[1:, 5], X[1, 4] = np.nan, np.nan, np.nan, 1e4
    training = bg.Training(X, y, outliers=outliers)
    fit = bg.Gaussian().fit(training)
    closed = bg.Conditional().bind(training, fit).table
    monkeypatch.setattr(type(fit), "left_out_log_odds", lambda *_: None)
    assert closed == pytest.approx(bg.Conditional().bind(training, fit).table, abs=1e-7)


@pytest.mark.parametrize("search", ["greedy", "floating"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("knowledge", [{}, {"include": [7], "weights": {300: 1e4}}])
def test_bounds_do_not_change_the_genes(search, n_classes, knowledge, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(30) % n_classes
    X = rng.normal(size=(30, 400)) + np.outer(y == 1, np.arange(400) < 5)
    X[:, 200:220] = X[:, :20]
    bounded = bg.select(X, y, 8, scoring="conditional", search=search, **knowledge)
    monkeypatch.setattr(bg.Conditional, "slopes", lambda *_: None)
    plain = bg.select(X, y, 8, scoring="conditional", search=search, **knowledge)
    assert list(bounded.genes) == list(plain.genes)
