"""Other people's classifiers in our cross-validation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bayesgenes as bg
from bayesgenes.validation.foreign import Foreign

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")

DATA = bg.simulate(48, 12, 5, effect=2)
X, y = DATA.X, DATA.y
PATIENTS = y + (y.groupby(y).cumcount() // 2).astype(str)
OURS = bg.NaiveBayes(3, calibrate=False)
SEEN = []


class Splitter(StratifiedGroupKFold):
    def split(self, X, y=None, groups=None):
        SEEN.append(("split", groups is not None and len(groups) == len(X)))
        return super().split(X, y, groups)


class Ours(bg.NaiveBayes):
    def fit(self, X, y, groups=None):
        SEEN.append(("fit", groups is not None and len(groups) == len(X)))
        return super().fit(X, y, groups)


class Unasked(LogisticRegression):
    def fit(self, X, y, groups=None):
        SEEN.append(("fit", groups is not None and len(groups) == len(X)))
        return super().fit(X, y)


SPY, CV, BOOST = Ours(3, calibrate=False), Splitter(2), AdaBoostClassifier(n_estimators=3)
SCALED = Pipeline([("scale", StandardScaler()), ("last", SPY)])
NESTS = {
    "logistic": (LogisticRegressionCV(Cs=2, cv=CV), {"split"}),
    "calibrated": (CalibratedClassifierCV(SPY, cv=CV), {"fit", "split"}),
    "threshold": (TunedThresholdClassifierCV(SPY, cv=CV, thresholds=5), {"fit", "split"}),
    "search": (GridSearchCV(SPY, {"k": [2]}, cv=CV), {"fit", "split"}),
    "search without group folds": (GridSearchCV(SPY, {"k": [2]}, cv=2), {"fit"}),
    "voting": (VotingClassifier([("a", SCALED), ("b", BOOST)], voting="soft"), {"fit"}),
    "stack": (StackingClassifier([("a", SPY)], cv=2), {"fit"}),
    "nest": (
        make_pipeline(
            bg.GeneSelector(6), GridSearchCV(SCALED, {"last__k": [2]}, cv=CV, scoring="roc_auc")
        ),
        {"fit", "split"},
    ),
    "swapped steps": (
        GridSearchCV(SCALED, {"last": [SPY, Unasked(), LogisticRegression(), BOOST]}, cv=CV),
        {"fit", "split"},
    ),
    "unasked": (Unasked(), {"fit"}),
    "unasked inside": (make_pipeline(StandardScaler(), Unasked()), {"fit"}),
    "ridge": (make_pipeline(bg.GeneSelector(3), RidgeClassifierCV(cv=CV)), {"split"}),
    "boosting": (BOOST, set()),
    "boosting inside": (make_pipeline(bg.GeneSelector(3), BOOST), set()),
    "boosting searched": (GridSearchCV(BOOST, {"n_estimators": [2]}, cv=CV), {"split"}),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("classifier", "reached"), NESTS.values(), ids=NESTS)
def test_groups_reach_every_step_and_splitter(classifier, reached):
    SEEN.clear()
    assert bg.cross_validate(classifier, X, y, cv=2, groups=PATIENTS, n_jobs=1).error < 0.3
    assert set(SEEN) == {(where, True) for where in reached}
    assert (type(BOOST), type(SCALED)) == (AdaBoostClassifier, Pipeline)


class ByAge(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, covariates=None):
        self.classes_, self.cut_ = np.unique(y), covariates["age"].mean()
        return self

    def predict_proba(self, X, covariates=None):
        return np.eye(2)[(covariates["age"] > self.cut_).astype(int)]

    def predict(self, X, covariates=None):
        return self.classes_[self.predict_proba(X, covariates).argmax(axis=1)]

    def score(self, X, y, sample_weight=None, covariates=None):
        return np.mean(self.predict(X, covariates) == y)


@pytest.mark.parametrize("wrap", [lambda p: p, lambda p: GridSearchCV(p, {}, cv=2)])
def test_covariates_reach_fitting_and_predicting(wrap):
    classes, codes = np.unique(y, return_inverse=True)
    sheet = pd.DataFrame({"age": 30 + 40 * codes}, X.index)
    train, test = ({"covariates": part, "batches": None} for part in (sheet[:30], sheet[30:]))
    foreign = Foreign(wrap(make_pipeline(StandardScaler(), ByAge())), 0)
    predicted, score, _ = foreign.predict(X[:30], y[:30], X[30:], classes, train, test)
    np.testing.assert_array_equal(predicted, codes[30:])
    np.testing.assert_array_equal(np.exp(score), np.eye(2)[codes[30:]])


@pytest.mark.parametrize("wrap", [lambda svc: svc, make_pipeline])
def test_decision_values_by_pair_give_the_auc_of_those_by_class(wrap):
    labels = np.arange(48) % 3
    values = X + 2 * np.eye(3, 12)[labels]
    by_pair, by_class = (
        bg.cross_validate(wrap(SVC(decision_function_shape=shape)), values, labels, cv=3).auc
        for shape in ("ovo", "ovr")
    )
    assert by_pair == by_class > 0.75


def test_a_default_stack_is_accepted_and_a_transformer_is_not():
    stack = StackingClassifier([("ours", OURS), ("svc", SVC())])
    assert bg.cross_validate(stack, X, y, cv=2).auc > 0.9
    for wrong in (SVC, StandardScaler(), make_pipeline(StandardScaler())):
        with pytest.raises(ValueError, match="an instance with fit and predict"):
            bg.cross_validate(wrong, X, y, cv=2)


def test_zeros_stay_zeros_where_pandas_fills_a_sparse_table_with_nan(monkeypatch):
    def with_gaps(values, index, columns):
        table = pd.DataFrame(values.toarray(), index, columns)
        return table.where(table != 0).astype(pd.SparseDtype(float, np.nan))

    monkeypatch.setattr(pd.DataFrame.sparse, "from_spmatrix", with_gaps)
    floored = X.clip(lower=0)
    tables = floored, floored.astype(pd.SparseDtype(float, 0))
    losses = [bg.cross_validate(make_pipeline(OURS), t, y, cv=2, n_jobs=1).log_loss for t in tables]
    assert losses[0] == pytest.approx(losses[1])
