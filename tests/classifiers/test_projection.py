"""Short lists that imitate a reference model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

import bayesgenes as bg
from bayesgenes.predictors.projection import rule, score

pytestmark = pytest.mark.filterwarnings("ignore:Over a quarter")


def draw(n, seed=0):
    """Genes 0 to 5 are near copies; 6 and 7 are a little weaker, but say something new."""
    rng = np.random.default_rng(seed)
    y = np.arange(n + 500) % 2
    X = rng.normal(size=(len(y), 150))
    X[:, :6] = 0.15 * X[:, :6] + (rng.normal(size=len(y)) + 1.9 * y)[:, None]
    X[:, 6:8] += 1.4 * y[:, None]
    return X[:n], y[:n], X[n:], y[n:]


@pytest.fixture(scope="module")
def data():
    return draw(120)


@pytest.fixture(scope="module")
def fitted(data):
    return bg.NaiveBayes(3, scoring="projection").fit(*data[:2])


def test_it_passes_over_copies_and_predicts_better_than_the_top_genes(data, fitted):
    X, y, new, truth = data
    assert {6, 7} < set(fitted.genes_)
    top = log_loss(truth, bg.NaiveBayes(3).fit(X, y).predict_proba(new))
    assert log_loss(truth, fitted.predict_proba(new)) < 0.75 * top


def test_its_probabilities_are_calibrated(data, fitted):
    chances = fitted.predict_proba(data[2])
    assert chances.max(axis=1).mean() == pytest.approx(fitted.score(*data[2:]), abs=0.04)


def test_the_score_is_what_a_ridge_regression_explains(data):
    training = bg.Training(*data[:2])
    F = np.outer(data[0][:, :20].sum(axis=1), [-1, 1])
    objective, genes = score.Imitation(training, F), np.array([3, 7, 30])
    Z = np.clip((data[0] - data[0].mean(axis=0)) / data[0].std(axis=0), -2, 2)[:, genes]
    ridge = Ridge(score.RIDGE).fit(Z, F)
    left = np.sum((F - ridge.predict(Z)) ** 2) + score.RIDGE * np.sum(ridge.coef_**2)
    explained = np.sum((F - F.mean(axis=0)) ** 2) - left
    assert objective(genes) == pytest.approx(objective.worth * explained - 3 * score.COST)


def test_a_missing_gene_is_the_same_as_a_list_without_it(data):
    objective = score.Imitation(bg.Training(*data[:2]), np.outer(data[0][:, 0], [-1, 1]))
    new, every = data[2][:4].copy(), np.ones((4, 3), bool)
    new[:, 6], new[3] = np.nan, np.nan
    three = objective.predictive(np.array([0, 6, 7])).log_joint(new, every)
    two = objective.predictive(np.array([0, 7]))
    assert isinstance(two, rule.Projected)
    np.testing.assert_allclose(three, two.log_joint(new, every[:, :2]))
    assert not three[3].any()


def test_the_size_is_left_to_the_score_and_noise_gets_few(data):
    assert 3 <= len(bg.select(*data[:2], scoring="projection").genes) <= 8
    assert len(bg.select(data[0][:, 8:], data[1], scoring="projection").genes) <= 3


def test_a_curve_and_a_fold_equal_a_refit():
    X, y, _, _ = draw(40)
    cv = [(np.arange(30), np.arange(30, 40))]
    classifier = bg.NaiveBayes(2, scoring="projection")
    expected = classifier.fit(X[:30], y[:30]).predict_proba(X[30:])
    run = bg.cross_validate(classifier, X, y, cv=cv)
    np.testing.assert_allclose(run.probabilities, expected, atol=1e-9)
    curve = bg.error_curve(classifier, X, y, k=[1, 2, 5], cv=cv)
    assert curve.table["log_loss"][2] == pytest.approx(run.log_loss)


def test_rsn_and_prior_knowledge_take_it():
    X, y, _, _ = draw(40)
    scoring = bg.WithPrior(bg.Projection(bg.NaiveBayes(20)), include=[99])
    found = bg.rsn(X, y, 3, cv=3, n_permutations=9, scoring=scoring)
    assert pickle.loads(pickle.dumps(found)).genes["confidence"][99] == 1


def test_genes_that_follow_a_confounded_batch_are_not_chosen():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 30)
    batches = np.where(np.arange(60) % 5 == 0, 1 - y, y)
    X = rng.normal(size=(60, 120))
    X[:, :5] += 1.8 * y[:, None]
    X[:, 5:25] += 4 * batches[:, None]
    fitted = bg.NaiveBayes(3, scoring="projection").fit(X, y, batches=batches)
    assert set(fitted.genes_) <= set(range(5))


def test_what_it_cannot_do_is_refused(data):
    with pytest.raises(ValueError, match="LibrarySize"):
        bg.select(*data[:2], 2, scoring="projection", model="counts")
    with pytest.raises(ValueError, match="reference must be"):
        bg.select(*data[:2], 2, scoring=bg.Projection(Ridge()))


def test_short_list_measures_what_is_kept_and_finds_the_stand_ins(data):
    X, y = data[:2]
    classifier = bg.NaiveBayes(3, scoring="projection")
    found = bg.short_list(classifier, X, y, cv=3)
    losses = [bg.cross_validate(c, X, y, cv=3).log_loss for c in (classifier, bg.ModelAverage())]
    np.testing.assert_allclose(found.table["log_loss"][[3, "reference"]], losses)
    assert found.validation.log_loss == pytest.approx(losses[0])
    assert found.kept.estimate == pytest.approx((np.log(2) - losses[0]) / (np.log(2) - losses[1]))
    assert found.enough in (3, 5)
    assert set(found.stand_ins["stand_in"]) == set(range(6)) - set(found.genes)
    assert "Could stand in" in found.summary()
    assert len(found.plot().lines) == 2


def test_short_list_claims_nothing_of_noise_and_takes_only_projections(data):
    X, y = data[0][:40, 8:], data[1][:40]
    found = bg.short_list(bg.NaiveBayes(2, scoring="projection"), X, y, cv=3)
    assert "not clearly better than guessing" in found.summary()
    with pytest.raises(ValueError, match="short_list takes"):
        bg.short_list(bg.NaiveBayes(2), X, y)


def test_analyze_keeps_markers_that_are_seen_in_one_class_alone():
    X, y, _, _ = draw(40)
    X[y == 0, 20:25] = np.nan
    found = bg.analyze(bg.Dataset(pd.DataFrame(X[:, 8:]), pd.Series(y)), k=3, cv=2)
    assert (found.settings["scoring"], found.validation.error) == ("evidence", 0)
