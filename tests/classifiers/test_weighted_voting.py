import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import bayesgenes as bg


@pytest.fixture(scope="module")
def data():
    return bg.simulate(50, 200, class_shares=(2, 3), missing=0.05)


def test_passes_the_checks_of_scikit_learn():
    check_estimator(bg.WeightedVoting(), on_skip=None)


def test_votes_and_strength_follow_the_formula(data):
    means, sds = data.X.groupby(data.y).mean(), data.X.groupby(data.y).std()
    weights = (means.loc["B"] - means.loc["A"]) / sds.sum()
    genes = weights.nlargest(5).index.union(weights.nsmallest(5).index)
    votes = (weights * (data.X - means.mean()))[genes]
    for_a, for_b = -votes.clip(upper=0).sum(axis=1), votes.clip(lower=0).sum(axis=1)

    voting = bg.WeightedVoting(k=10).fit(data.X, data.y)
    assert list(voting.genes_) == list(weights[genes].abs().sort_values(ascending=False).index)
    strength = (for_b - for_a) / (for_b + for_a)
    np.testing.assert_allclose(voting.decision_function(data.X), strength)
    np.testing.assert_allclose(voting.prediction_strength(data.X), strength.abs())
    np.testing.assert_array_equal(voting.predict(data.X), np.where(strength > 0, "B", "A"))


def test_several_classes():
    data = bg.simulate(160, 200, 40, 1.5, n_classes=4)
    voting = bg.WeightedVoting(k=20).fit(data.X[:80], data.y[:80])
    assert voting.score(data.X[80:], data.y[80:]) > 0.9
    assert ((voting.decision_function(data.X) > 0).sum(axis=1) <= 1).all()


def test_ids_decide_and_not_positions_or_class_names(data):
    voting = bg.WeightedVoting(k=7).fit(data.X, data.y)
    turned = bg.WeightedVoting(k=7).fit(data.X.iloc[::-1, ::-1], data.y.map({"A": 1, "B": 0}))
    assert list(turned.genes_) == list(voting.genes_)
    assert len(voting.genes_) == 7
    needed = data.X[voting.genes_]
    np.testing.assert_allclose(turned.decision_function(needed), -voting.decision_function(data.X))
    with pytest.raises(ValueError, match=voting.genes_[0]):
        voting.predict(needed.iloc[:, 1:])


def test_a_sample_without_values_goes_to_the_larger_class(data):
    voting, empty = bg.WeightedVoting().fit(data.X, data.y), data.X[:1] * np.nan
    assert (voting.predict(empty)[0], voting.prediction_strength(empty)[0]) == ("B", 0)


def test_genes_that_cannot_be_compared_never_vote(data):
    X = data.X.iloc[:, :3].assign(constant=1.0, half=data.X["g004"].where(data.y == "A"))
    assert set(bg.WeightedVoting().fit(X, data.y).genes_) == set(X.columns[:3])
    assert bg.WeightedVoting().fit(X[["constant"]], data.y).predict(X)[0] == "B"


@pytest.mark.parametrize(("k", "message"), [(0, "positive"), ([1, 2], "positive"), (201, "above")])
def test_bad_k(data, k, message):
    with pytest.raises(ValueError, match=message):
        bg.WeightedVoting(k).fit(data.X, data.y)
