"""Inner folds of the counts and Student models weigh only the genes that can reach the top."""

import numpy as np
import pytest
from scipy import sparse

import bayesgenes as bg

MODELS = [bg.Counts(), bg.Student()]


def draw(model, n=40, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    logs = rng.standard_t(3, (n, 800)) / 3 + np.outer(y, np.arange(800) < 10) / 2
    if not model.expects_counts:
        return logs, y
    means = rng.uniform(0.3, 3, (n, 1)) * rng.lognormal(3, 2, 800) * np.exp(logs.clip(-4, 4))
    return 1.0 * rng.poisson(means), y


def tuning_fit(model, X, y, k):
    training = bg.Training(X, y)
    fold = training.without(np.arange(0, len(y), 5), retest=False)
    return model.tuner(model.fit(training), training, k)(fold), fold


@pytest.mark.parametrize("model", MODELS, ids=["counts", "student"])
@pytest.mark.parametrize("n", [10, 40])
def test_the_list_holds_the_best_genes_with_about_their_evidence_in_a_refit(model, n):
    X, y = draw(model, n)
    (listed, fold), every = tuning_fit(model, X, y, 10), tuning_fit(model, X, y, 800)[0]
    best = np.argsort(-every.log_bf)[:10]
    assert np.isfinite(listed.log_bf).sum() < 300
    assert listed.log_bf[best] == pytest.approx(every.log_bf[best])
    assert listed.log_density(X, best) == pytest.approx(every.log_density(X, best))
    assert np.median(np.abs(listed.log_bf - model.fit(fold).log_bf)[best]) < 0.3


@pytest.mark.parametrize("model", MODELS, ids=["counts", "student"])
def test_a_marker_of_the_left_out_samples_alone_is_not_listed(model):
    X, y = draw(model)
    X[:, 700] = 50 + np.arange(40) // 2 % 2
    X[::5, 700] = 20 + 60 * y[::5]
    assert tuning_fit(model, X, y, 10)[0].log_bf[700] == -np.inf


@pytest.mark.parametrize("model", MODELS, ids=["counts", "student"])
def test_folds_equal_refits_and_choose_the_genes_of_select(model):
    X, y = draw(model)
    X[y == 0, 400] = np.nan  # only its gaps tell, so no sum of its values would list it
    classifier, train, test = bg.NaiveBayes([3, 8], model=model), np.arange(30), np.arange(30, 40)
    found = bg.cross_validate(classifier, X, y, cv=[(train, test), (train + 10, test - 30)])
    for given in (X, sparse.csr_array(X)):
        classifier.fit(given[train], y[train])
        assert found.probabilities.loc[test].to_numpy() == pytest.approx(
            classifier.predict_proba(X[test]), abs=1e-9
        )
    assert 400 in classifier.genes_
    chosen = bg.select(X[train], y[train], classifier.k_, model=model).genes
    assert list(classifier.genes_) == list(chosen)
