import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import bayesgenes as bg

TALK = bg.NaiveBayes(8, model="mean-sd", calibrate=False, outliers=bg.Thompson(rule="single"))
CLASSIFIERS = [
    bg.NaiveBayes(),
    TALK,
    bg.NaiveBayes(8, model="per-class-variance"),
    bg.ModelAverage(),
]


@pytest.fixture(scope="module")
def messy():
    rng = np.random.default_rng(0)
    X, y = rng.standard_t(3, size=(45, 200)), np.arange(45) % 3
    X[:, :20] += y[:, None]
    X[rng.random(X.shape) < 0.05] = np.nan
    X[4, 2] = 1e9
    return X, y


@pytest.fixture(scope="module")
def data():
    return bg.simulate(n_samples=50, n_genes=200, n_informative=10, effect=0.9)


@pytest.mark.filterwarnings("ignore:Over a quarter")
@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_folds_equal_refitting_from_scratch(messy, classifier):
    X, y = messy
    cv = StratifiedKFold(6, shuffle=True, random_state=0)
    expected = cross_val_predict(classifier, X, y, cv=cv, method="predict_proba")
    found = bg.cross_validate(classifier, X, y, cv=cv).probabilities
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_held_out_samples_teach_nothing(messy, classifier):
    X, y = messy
    cv = [(np.arange(9, 45), np.arange(9))]
    before = bg.cross_validate(classifier, X, y, cv=cv).probabilities
    X, y = X.copy(), y.copy()
    y[:9], X[1:9] = 2, 50 * X[1:9] + 7
    after = bg.cross_validate(classifier, X, y, cv=cv).probabilities
    np.testing.assert_allclose(after.iloc[0], before.iloc[0], rtol=0, atol=1e-9)


def test_metrics_match_scikit_learn(data):
    X, y = data.X[3:], data.y[3:]
    cv = list(StratifiedKFold(4).split(X, y))
    run = bg.cross_validate(LogisticRegression(), X, y, cv=iter(cv))
    p = cross_val_predict(LogisticRegression(), X, y, cv=cv, method="predict_proba")
    truth, called = (y == run.classes[1]).to_numpy(), p[:, 1] > 0.5
    assert run.error == pytest.approx(1 - metrics.accuracy_score(truth, called))
    assert run.balanced_error == pytest.approx(1 - metrics.balanced_accuracy_score(truth, called))
    assert run.sensitivity == pytest.approx(metrics.recall_score(truth, called))
    assert run.specificity == pytest.approx(metrics.recall_score(~truth, ~called))
    assert run.log_loss == pytest.approx(metrics.log_loss(truth, p))
    assert run.brier == pytest.approx(metrics.brier_score_loss(truth, p[:, 1]))
    areas = [metrics.roc_auc_score(truth[test], p[test, 1]) for _, test in cv]
    pairs = [truth[test].sum() * (~truth[test]).sum() for _, test in cv]
    assert run.auc == pytest.approx(np.average(areas, weights=pairs))
    assert run.baseline == pytest.approx(22 / 47)
    assert list(run.always_missed) == list(X.index[truth != called])
    np.testing.assert_array_equal(run.confusion, metrics.confusion_matrix(truth, called))
    assert (run.metrics["low"] < run.metrics["estimate"]).all()
    assert (run.metrics["estimate"] < run.metrics["high"]).all()


@pytest.mark.parametrize("sizes", [(20, 59), (13, 13), (13, 14), (13, 15)])
def test_class_priors_do_not_give_away_the_held_out_label(sizes):
    """With blank genes only the priors speak, so their bias would show in full, without noise."""
    y = np.repeat([0, 1], sizes)
    run = bg.cross_validate(bg.NaiveBayes(), np.zeros((len(y), 2)), y, cv="loo", n_jobs=1)
    assert (run.balanced_error, run.auc) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize("sizes", [(20, 59), (13, 13)])
def test_noise_is_at_chance_under_leave_one_out(sizes):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], sizes)
    plain = bg.NaiveBayes(10, calibrate=False)
    draws = (rng.normal(size=(len(y), 200)) for _ in range(2400 // len(y)))
    runs = [bg.cross_validate(plain, X, y, cv="loo", n_jobs=1) for X in draws]
    assert 0.45 < np.mean([run.balanced_error for run in runs]) < 0.55
    assert 0.45 < np.mean([run.auc for run in runs]) < 0.55


@pytest.mark.parametrize("sizes", [(20, 59), (13, 13)])
def test_noise_is_at_chance_in_a_tuned_fold_that_is_one_sample_short(sizes):
    """Tuning is slow, so each leave-one-out fold predicts 60 draws of its held-out sample."""
    rng, errors = np.random.default_rng(0), []
    for short in [0, 1] * 60:
        y = np.repeat([0, 1, short], [sizes[0] - 1 + short, sizes[1] - short, 60])
        X, test = rng.normal(size=(len(y), 200)), np.arange(len(y)) >= len(y) - 60
        errors.append(bg.cross_validate(bg.NaiveBayes(), X, y, cv=[(~test, test)]).error)
    assert 0.45 < np.mean(errors) < 0.55


@pytest.mark.filterwarnings("ignore:Over a quarter")
def test_intervals_cover_the_error_on_new_samples():
    covered = []
    for seed in range(60):
        data = bg.simulate(
            n_samples=640, n_genes=200, n_informative=10, effect=0.6, random_state=seed
        )
        X, y = data.X.to_numpy(), data.y.to_numpy()
        classifier = bg.NaiveBayes(k=10, calibrate=False)
        error = bg.cross_validate(classifier, X[::16], y[::16], n_jobs=1).metrics.loc["error"]
        new = np.arange(640) % 16 > 0
        true_error = 1 - classifier.fit(X[::16], y[::16]).score(X[new], y[new])
        covered.append(error["low"] <= true_error <= error["high"])
    assert stats.binomtest(sum(covered), 60, 0.95, alternative="less").pvalue > 0.01


class GroupSpy(ClassifierMixin, BaseEstimator):
    """The first column is the patient."""

    def fit(self, X, y, groups=None):
        assert len(set(zip(X[:, 0], groups, strict=True))) == len(set(groups))
        self.seen_, self.classes_ = set(X[:, 0]), np.unique(y)
        return self

    def predict(self, X):
        assert not self.seen_ & set(X[:, 0])
        return self.classes_[(X[:, 1] > 0).astype(int)]


@pytest.mark.parametrize("cv", [4, "loo", "halves"])
@pytest.mark.parametrize("paired", [True, False])
def test_no_patient_is_on_both_sides(cv, paired):
    patient = np.repeat(np.arange(12), 2)
    y = np.arange(24) % 2 if paired else patient % 2
    X = np.column_stack([patient, y - 0.5])
    run = bg.cross_validate(make_pipeline(GroupSpy()), X, y, cv=cv, groups=patient)
    assert (run.error, run.auc) == (0, 1)


def test_nearly_equal_classes_of_noise_are_at_chance_under_leave_one_out():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [13, 14])
    draws = (rng.normal(size=(27, 100)) for _ in range(25))
    runs = [bg.cross_validate(bg.NaiveBayes(), X, y, cv="loo", n_jobs=1) for X in draws]
    assert 0.45 < np.mean([run.balanced_error for run in runs]) < 0.55


def test_one_given_split_has_wilsons_interval():
    y, test = np.arange(74) % 2, np.arange(74) >= 40
    X = np.random.default_rng(0).normal(size=(74, 3)) + 20 * y[:, None]
    y[-1] = 0
    run = bg.cross_validate(bg.NaiveBayes(1), X, y, cv=[(~test, test)])
    wilson = stats.binomtest(1, 34).proportion_ci(method="wilson")
    assert run.metrics.loc["error"].tolist() == pytest.approx([1 / 34, *wilson])


def test_a_splitter_that_divides_a_group_is_refused(data):
    groups = np.arange(50) // 2
    with pytest.raises(ValueError, match="also trains on them, or others of their groups"):
        bg.cross_validate(
            bg.NaiveBayes(), data.X, data.y, cv=list(KFold(2).split(data.X)), groups=groups
        )


@pytest.mark.parametrize("cv", [1, 0.2, "ten", None, [], [([0, 1], [70])]])
def test_a_bad_cv_is_explained(data, cv):
    with pytest.raises(ValueError, match="cv"):
        bg.cross_validate(bg.NaiveBayes(), data.X, data.y, cv=cv)


def test_a_splitter_may_leave_samples_out_of_both_sides(data):
    cv = ShuffleSplit(1, train_size=25, test_size=10, random_state=0)
    [(train, test)] = cv.split(data.X)
    fitted = clone(TALK).fit(data.X.iloc[train], data.y.iloc[train])
    found = bg.cross_validate(TALK, data.X, data.y, cv=cv).probabilities
    np.testing.assert_allclose(found, fitted.predict_proba(data.X.iloc[np.sort(test)]), atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_results_ignore_row_order_workers_and_backend(data):
    def probabilities(X=data.X, **keywords):
        run = bg.cross_validate(bg.NaiveBayes(), X, data.y, cv=5, repeats=2, **keywords)
        return run.probabilities.sort_index()

    expected = probabilities(n_jobs=1)
    pd.testing.assert_frame_equal(probabilities(n_jobs=3), expected, check_exact=True)
    # Like loky, it pickles batches for other processes, but forked ones need no imports.
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        pd.testing.assert_frame_equal(probabilities(), expected, check_exact=True)
    pd.testing.assert_frame_equal(probabilities(data.X.iloc[::-1]), expected)


def test_a_late_auc_is_never_of_other_data(data):
    X = np.ascontiguousarray(data.X).copy()
    expected = bg.cross_validate(TALK, X, data.y, cv="loo").auc
    run = bg.cross_validate(TALK, X, data.y, cv="loo")
    saved = pickle.dumps(bg.cross_validate(TALK, X, data.y, cv="loo"))
    X[[3, 40]] = X[[40, 3]]
    assert pickle.loads(saved).auc == expected
    with pytest.raises(RuntimeError, match="changed in place"):
        print(run.auc)


def test_a_classifier_without_probabilities_gets_the_other_metrics(data):
    run = bg.cross_validate(make_pipeline(bg.GeneSelector(10), SVC()), data.X, data.y, cv=5)
    assert np.isnan([run.log_loss, run.brier]).all()
    assert run.auc > 0.7
    assert "Error" in repr(run)


def test_a_subclass_that_changes_predictions_is_respected(data):
    class Contrary(bg.NaiveBayes):
        def predict_log_proba(self, X):
            return super().predict_log_proba(X)[:, ::-1]

    plain, contrary = (
        bg.cross_validate(c(k=20), data.X, data.y) for c in (bg.NaiveBayes, Contrary)
    )
    assert contrary.error == pytest.approx(1 - plain.error)


def test_several_classes_print_and_plot_as_text(messy):
    X, y = messy
    run = bg.cross_validate(bg.NaiveBayes(), X, np.array(["$x_$", "<b>", "c"])[y], cv=3)
    assert run.sensitivity == pytest.approx(run.by_class["sensitivity"].mean())
    assert len(run.plot().lines) == 4
    for ax in (run.plot(), run.plot_calibration()):
        ax.figure.canvas.draw()


def test_a_class_named_with_an_underscore_keeps_its_legend(data):
    run = bg.cross_validate(TALK, data.X, "_" + data.y, cv=3)
    assert len(run.plot().get_legend().get_texts()) == 1


def test_a_class_that_is_hardly_ever_missed_may_never_be():
    y = np.repeat([0, 1], [20, 59])
    X = np.random.default_rng(0).normal(size=(79, 1)) + 10 * y[:, None]
    X[[0, 1, 2, 3, 4, 5, 6, 7, -1]] = 10 - X[[0, 1, 2, 3, 4, 5, 6, 7, -1]]
    rates = bg.cross_validate(KNeighborsClassifier(9), X, y).metrics
    assert rates.loc["sensitivity", "estimate"] < rates.loc["sensitivity", "high"] == 1
    assert 0 < rates.loc["specificity", "low"] < rates.loc["specificity", "high"] < 1
