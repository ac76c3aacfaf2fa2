"""evaluate, added_value and compare's metrics, against SciPy, scikit-learn and known truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeavePOut
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import bayesgenes as bg

pytestmark = pytest.mark.filterwarnings("ignore:Over a quarter")


def draw(n, seed=0, n_classes=2):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    X = rng.normal(size=(n, 30))
    X[:, :3] += 0.9 * y[:, None]
    return pd.DataFrame(X).add_prefix("g").rename("s{}".format), y


@pytest.fixture(scope="module")
def fitted():
    return bg.NaiveBayes(3).fit(*draw(60))


def test_evaluate_agrees_with_scipy_and_scikit_learn(fitted):
    X, y = draw(90, 1)
    found = bg.evaluate(fitted, X, pd.Series(y, X.index)[::-1])
    p, predicted = fitted.predict_proba(X)[:, 1], fitted.predict(X)
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, p))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, p))
    np.testing.assert_array_equal(found.confusion, metrics.confusion_matrix(y, predicted))
    for name, events in {"error": predicted != y, "sensitivity": predicted[y == 1]}.items():
        exact = stats.binomtest(int(events.sum()), len(events)).proportion_ci()
        np.testing.assert_allclose(found.metrics.loc[name], [events.mean(), *exact])
    log_odds = np.log(p / (1 - p))
    slope = LogisticRegression(C=1e12, tol=1e-9).fit(log_odds[:, None], y).coef_[0, 0]
    assert found.calibration_slope == pytest.approx(slope, rel=1e-5)
    assert expit(log_odds + found.calibration_intercept).mean() == pytest.approx(y.mean())
    acted = p >= 0.2
    benefit = (acted[y == 1].sum() - acted[y == 0].sum() / 4) / 90
    np.testing.assert_allclose(found.decision_curve.loc[0.2], [benefit, 0.5 - 0.5 / 4, 0])
    assert "Calibration slope" in repr(found)
    assert len(found.plot_decision_curve().lines) == 3


def test_repeating_every_sample_in_its_group_does_not_narrow_an_interval(fitted):
    X, y = draw(40, 1)
    twice = np.tile(np.arange(40), 2)
    once = bg.evaluate(fitted, X, y)
    both = bg.evaluate(fitted, X.iloc[twice].reset_index(drop=True), y[twice], groups=twice)
    np.testing.assert_allclose(both.error_interval, once.error_interval)
    assert np.ptp(both.calibration.iloc[1, 1:3]) > 0.8 * np.ptp(once.calibration.iloc[1, 1:3])


def test_evaluate_takes_one_class_a_perfect_split_and_names_a_foreign_label(fitted):
    X, y = draw(20, 1)
    cases = bg.evaluate(fitted, X[y == 1], y[y == 1])
    assert np.isnan([cases.auc, cases.specificity, cases.calibration_slope]).all()
    assert cases.sensitivity == pytest.approx(1 - cases.error)
    perfect = bg.evaluate(fitted, X, fitted.predict(X))
    assert np.isnan(perfect.calibration_slope)
    assert perfect.error_interval.high == pytest.approx(1 - 0.025 ** (1 / 20))
    with pytest.raises(ValueError, match="y has the labels 7"):
        bg.evaluate(fitted, X, y * 7)


def test_evaluate_takes_pipelines_covariates_and_anyones_classifier():
    (X, y), (new, truth) = draw(60, n_classes=3), draw(45, 1, n_classes=3)
    svm = SVC().fit(X, y)
    assert bg.evaluate(svm, new, truth).error == pytest.approx(1 - svm.score(new, truth))
    age = np.random.default_rng(0).normal(size=60) + y
    logs = bg.LogIntensity().fit(2**X)
    ours = bg.NaiveBayes(3).fit(logs.transform(2**X), y, covariates=age)
    found = bg.evaluate(make_pipeline(logs, ours), 2**new, truth, covariates=age[:45])
    expected = ours.predict_proba(logs.transform(2**new), covariates=age[:45])
    np.testing.assert_allclose(found.probabilities, expected)
    assert len(found.calibration) == 3
    with pytest.raises(ValueError, match="positive class"):
        found.plot_decision_curve()


@pytest.mark.parametrize("effect", [0, 1.5])
def test_genes_add_value_only_if_they_say_more_than_the_covariates(effect):
    rng = np.random.default_rng(0)
    age = rng.normal(size=120)
    y = (rng.random(120) < expit(2 * age)).astype(int)
    X = rng.normal(size=(120, 40))
    X[:, :10] += 3 * age[:, None]
    X[:, 10:13] += effect * y[:, None]
    found = bg.added_value(bg.NaiveBayes(3), X, y, covariates={"age": age}, cv=5)
    assert found.adds == (effect > 0) == ("The genes add to 'age'" in found.summary())
    plain = bg.cross_validate(LogisticRegression(), age[:, None], y, cv=5)
    assert found.without_genes.log_loss == pytest.approx(plain.log_loss, abs=0.01)
    table = found.table
    np.testing.assert_allclose(
        table["gain"], (table["without_genes"] - table["with_genes"]) * [1, 1, 1, -1], atol=1e-12
    )


def test_added_value_refuses_what_it_cannot_answer():
    X, y = draw(20)
    with pytest.raises(ValueError, match="covariates must"):
        bg.added_value(bg.NaiveBayes(3), X, y, covariates=None)
    with pytest.raises(ValueError, match="joins genes to covariates"):
        bg.added_value(SVC(), X, y, covariates=X["g9"])


RIVALS = {"one": bg.NaiveBayes(1, calibrate=False), "three": bg.NaiveBayes(3, calibrate=False)}


@pytest.mark.parametrize("options", [{"cv": 4, "repeats": 2}, {"cv": "loo"}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_highest_auc_wins(options, n_classes):
    found = bg.compare(RIVALS, *draw(48, n_classes=n_classes), metric="auc", **options)
    best, other = found.table["auc"]
    assert best > other
    assert found.table["difference"].iloc[1] == pytest.approx(best - other)
    assert found.corrected.low < found.corrected.estimate <= best + 0.01
    assert f"Highest auc: {found.winner!r}, {best:.3f}" in found.summary()


def test_on_one_split_the_difference_in_auc_has_delongs_variance():
    X, y = draw(160)
    found = bg.compare(RIVALS, X, y, metric="auc", cv=[(np.arange(60), np.arange(60, 160))])
    one, three = (run.probabilities[1].to_numpy() for run in found.runs.values())
    wins = np.subtract(*((1 + np.sign(p[1::2, None] - p[::2])) / 2 for p in (one, three)))
    variance = (wins.mean(axis=0).var() + wins.mean(axis=1).var()) / 50 * 100 / 99
    row = found.differences.iloc[0]
    assert row["high"] - row["difference"] == pytest.approx(stats.t.isf(0.025, 99) * variance**0.5)


@pytest.mark.parametrize(
    ("function", "word"),
    [(metrics.accuracy_score, "error"), (lambda y, p: (y - p) ** 2, "brier")],
)
def test_a_function_that_is_a_mean_gives_the_built_in_answer(function, word):
    theirs, ours = (bg.compare(RIVALS, *draw(40), metric=m, cv=4) for m in (function, word))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(theirs)).differences, ours.differences)


@pytest.mark.parametrize("reference", [0, 1])
def test_a_function_gets_the_positive_class_as_code_1(reference):
    X, y = draw(30)
    settings = {"cv": 3, "reference": reference}
    found = bg.compare(RIVALS, X, y, metric=metrics.recall_score, **settings)
    assert any(run.sensitivity != run.specificity for run in found.runs.values())
    for name, run in found.runs.items():
        assert found.estimate(name).estimate == pytest.approx(run.sensitivity)
    found = bg.compare(RIVALS, X, y, metric=lambda y, p: y * p, **settings)
    held_out, positive = found.runs[found.winner].out_of_fold, 1 - reference
    expected = np.mean((held_out.truth == positive) * held_out.probabilities[:, positive])
    assert found.estimate(found.winner).estimate == pytest.approx(expected)


@pytest.mark.parametrize("function", [metrics.f1_score, metrics.matthews_corrcoef])
@pytest.mark.parametrize(("cv", "repeats"), [("loo", 1), (6, 2), (LeavePOut(2), 1)])
def test_a_function_of_predicted_codes_pools_each_repeat(function, cv, repeats):
    X, y = draw(8 if isinstance(cv, LeavePOut) else 20)
    rivals = {"plain": LogisticRegression()}
    found = bg.compare(rivals, X, y, metric=function, cv=cv, repeats=repeats, n_jobs=1)
    run = found.runs["plain"].out_of_fold
    each = map(function, np.split(run.truth, repeats), np.split(run.predictions.predicted, repeats))
    assert found.estimate("plain").estimate == pytest.approx(np.mean(list(each)))


def test_a_function_of_probabilities_is_never_pooled_across_folds():
    with pytest.raises(ValueError, match="use fewer folds"):
        bg.compare(RIVALS, *draw(12), metric=metrics.average_precision_score, cv="loo")
    found = bg.compare(RIVALS, *draw(40), metric=metrics.roc_auc_score, cv=4)
    np.testing.assert_allclose(found.table["roc_auc_score"], found.table["auc"])
    with pytest.raises(ValueError, match="use fewer folds"):
        bg.compare(RIVALS, *draw(12), metric=metrics.roc_auc_score, cv="loo")
    with pytest.raises(ValueError, match="tells right predictions from wrong"):
        bg.compare(RIVALS, *draw(12), metric=lambda y, p: 1.0)
