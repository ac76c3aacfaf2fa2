import numpy as np
import pytest
from scipy import stats

import bayesgenes as bg
from bayesgenes.design.splits import Splits
from bayesgenes.validation.plain import PlainFolds

PLAIN = {"outliers": None, "calibrate": False}


def study(kind, n=30, n_classes=2):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n, 600)) * rng.lognormal(sigma=0.4, size=600), np.arange(n) % n_classes
    X[:, :5] += y[:, None]
    if kind == "awkward":
        X[:, ::7] *= 1e3
        X[:, 1::7] *= 1e-4
        X[:, 2::7] += 1e6
        X[:, 3::70] = 1.5
        X[3, 4] = 1e9
    elif kind == "shifted":
        X[5] += 2
        X[6] *= 50
    elif kind == "ties":
        X = np.round(X).clip(0, 1)
    return X.astype(np.float32) if kind == "float32" else X, y


@pytest.fixture(autouse=True)
def even_few_folds(monkeypatch):
    monkeypatch.setattr("bayesgenes.validation.plain._FEWEST_FOLDS", 1)


@pytest.fixture
def without_stack(monkeypatch):
    """Return a function that runs its argument one fold at a time."""

    def run(function):
        with monkeypatch.context() as patch:
            patch.setattr(PlainFolds, "of", lambda *args, **keywords: None)
            return function()

    return run


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("cv", ["loo", 4])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["clean", "awkward", "shifted", "ties", "float32"])
def test_folds_equal_refits(kind, n_classes, cv):
    X, y = study(kind, n_classes=n_classes)
    classifier = bg.NaiveBayes(8, **PLAIN, priors=None if cv == 4 else "equal")
    run = bg.cross_validate(classifier, X, y, cv=cv).out_of_fold
    for fold in range(0, run.fold.max() + 1, 1 if cv == 4 else 3):
        test = run.rows[run.fold == fold]
        refit = classifier.fit(np.delete(X, test, axis=0), np.delete(y, test))
        expected = refit.predict_proba(X[test])
        np.testing.assert_allclose(run.probabilities[run.fold == fold], expected, atol=1e-7)


def test_clean_folds_need_no_fit_of_their_own(monkeypatch):
    monkeypatch.setattr(bg.Gaussian, "fit", None)
    assert bg.cross_validate(bg.NaiveBayes(8, **PLAIN), *study("clean"), cv="loo").error < 0.5


def test_a_curve_is_that_of_single_folds(without_stack):
    def curve():
        return bg.error_curve(bg.NaiveBayes(**PLAIN), *study("clean"), k=[1, 5, 40]).out_of_fold

    np.testing.assert_allclose(curve().probabilities, without_stack(curve).probabilities, atol=1e-9)


@pytest.mark.parametrize("cv", [3, 10, "loo"])
def test_permutations_are_those_of_single_folds(cv, without_stack):
    def test():
        return bg.permutation_test(
            bg.NaiveBayes(8, **PLAIN), *study("clean"), n_permutations=9, cv=cv, metric="log_loss"
        )

    stacked, single = test(), without_stack(test)
    np.testing.assert_allclose([stacked.observed, *stacked.null], [single.observed, *single.null])


def test_shuffles_that_share_folds_share_only_what_is_blind(monkeypatch):
    X, y = study("clean")
    X[np.random.default_rng(1).random(X.shape) < 0.03] += 10

    def null():
        keywords = {"n_permutations": 4, "cv": 3, "metric": "log_loss"}
        return bg.permutation_test(bg.NaiveBayes(8), X, y, **keywords).null

    shared, without = null(), bg.Training.without
    monkeypatch.setattr(bg.Training, "without", lambda *a, like=None, **k: without(*a, **k))
    np.testing.assert_allclose(shared, null())


def test_labels_keep_to_folds_only_where_that_leaves_ample_shuffles():
    def shared(y, n_folds, **design):
        data = bg.Training(study("clean", n=len(y))[0], y, **design).data
        return data, *Splits(n_folds, 1, 0).for_shuffles(data)

    y = np.arange(60) % 2
    data, folds, blocks = shared(y, 10)
    shuffled = data.design.permuted(np.random.default_rng(0), blocks)
    assert (shuffled != y).any()
    assert all(shuffled[fold.test].sum() == y[fold.test].sum() for fold in folds)
    assert shared(y, 20)[1] is None
    assert shared(np.arange(60) < 2, 10)[1] is None
    assert shared(np.arange(120) < 5, 10, batches=np.arange(120) < 10)[1] is None


def test_p_values_within_folds_are_uniform_on_noise():
    rng, y, classifier = np.random.default_rng(0), np.arange(31) % 3 // 2, bg.NaiveBayes(3, **PLAIN)
    assert Splits(3, 1, 0).for_shuffles(bg.Training(rng.normal(size=(31, 2)), y).data)[0]
    keywords = {"n_permutations": 19, "cv": 3, "metric": "log_loss", "n_jobs": 1}
    p = [
        bg.permutation_test(classifier, rng.normal(size=(31, 40)), y, **keywords).p_value
        for _ in range(100)
    ]
    assert stats.kstest(np.array(p) - rng.random(100) / 20, "uniform").pvalue > 0.01


@pytest.mark.parametrize("kind", ["clean", "shifted"])
def test_the_observed_loss_is_that_of_cross_validation(kind):
    given = bg.NaiveBayes(8, **PLAIN), *study(kind)
    test = bg.permutation_test(*given, n_permutations=2, cv=3, metric="log_loss")
    assert test.observed == pytest.approx(bg.cross_validate(*given, cv=3).log_loss)
