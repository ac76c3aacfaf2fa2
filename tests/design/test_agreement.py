"""Under each kind of design, every function gives a gene the same evidence."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

import bayesgenes as bg
from bayesgenes.training.views import Views

pytestmark = pytest.mark.filterwarnings("ignore:batches is partly|Over a quarter")


def spoilt(X):
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.02)
    X.iloc[3, 2] = X.iloc[7, 9] = 1e9
    return X


@pytest.mark.parametrize("model", ["gaussian", "student", "per-class-variance"])
def test_functions_agree_on_a_genes_evidence(study, model):
    X, y, given = spoilt(study.X), study.y, {**study.design, "model": model}
    log_bf = bg.score_genes(X, y, **given)["log_bf"]
    best, weak = list(log_bf.index[:4]), log_bf.index[20]
    gain = bg.log_evidence(X, y, [weak], **given) - bg.log_evidence(X, y, [], **given)
    assert gain == pytest.approx(log_bf[weak], abs=1e-6)
    assert bg.compare_gene_sets(X, y, {"a": best}, **given)["log_bf"]["a"] == pytest.approx(
        log_bf[best].sum()
    )
    assert bg.select(X, y, k=4, **given).gains.to_dict() == pytest.approx(log_bf[best].to_dict())
    inclusion = bg.posterior(X, y, size_prior=bg.Bernoulli(60), **given).inclusion
    assert logit(inclusion[weak]) == pytest.approx(log_bf[weak])
    evidence = bg.rsn(X, y, cv=2, n_permutations=0, **given).genes["evidence"]
    assert np.allclose(evidence[log_bf.index], log_bf)
    for estimator in (
        bg.NaiveBayes(4, model=model, calibrate=False),
        bg.GeneSelector(4, model=model),
    ):
        assert list(estimator.fit(X, y, **study.design).genes_) == best


@pytest.mark.parametrize("kind", ["pairs", "everything"])
def test_analyze_agrees_too(study_of, kind):
    study = study_of(kind, effect=3)
    design = {k: pd.Series(v) if k != "covariates" else v for k, v in study.design.items()}
    found = bg.analyze(bg.Dataset(study.X, pd.Series(study.y), **design), cv=3, k=5)
    expected = bg.score_genes(study.X, study.y, model="factors", **study.design)
    pd.testing.assert_frame_equal(found.genes[expected.columns], expected, check_names=False)
    assert set(found.model.genes_) == set(found.posterior.inclusion.nlargest(5).index) == study.true


@pytest.mark.parametrize("kind", ["batches", "covariates", "pairs"])
def test_one_correlated_gene_scores_its_bayes_factor(study_of, kind):
    study = study_of(kind)
    given = {**study.design, "outliers": None}
    found = bg.score_genes(study.X, study.y, scoring="correlated", **given)
    assert np.allclose(found["score"], found["log_bf"])
    one = study.X[["g000"]], study.y, ["g000"]
    joint = bg.log_evidence(*one, scoring="correlated", **given)
    assert joint == pytest.approx(bg.log_evidence(*one, **given))


def test_correlated_genes_ignore_batches_when_some_repeats_are_missing():
    place = np.arange(48)
    y, X = place // 2 % 2, np.random.default_rng(0).normal(size=(48, 30))
    X[[0, 7, 30], 0] = np.nan
    design = {"groups": np.where(place < 24, place // 4, place // 2), "batches": place % 2}
    plain, shifted = (
        bg.log_evidence(X + shift * (place % 2)[:, None], y, [0, 1], scoring="correlated", **design)
        for shift in (0, 50)
    )
    assert shifted == pytest.approx(plain)


def test_a_users_score_sees_the_models_evidence(study):
    class Passed(bg.Scoring):
        def bind(self, training, fit):
            return lambda genes: fit.log_bf[genes].sum()

    found = bg.select(study.X, study.y, k=2, scoring=Passed(), search="greedy", **study.design)
    assert found.score == pytest.approx(bg.select(study.X, study.y, k=2, **study.design).score)


@pytest.mark.parametrize(
    "classifier",
    [
        bg.NaiveBayes([2, 5]),
        bg.ModelAverage(),
        bg.NaiveBayes(2, scoring="correlated", search="greedy"),
    ],
    ids=["naive", "average", "correlated"],
)
def test_folds_equal_refits(study, classifier):
    X, y = spoilt(study.X), study.y
    folds = list(GroupKFold(3).split(X, y, study.design.get("groups", np.arange(len(y)))))
    found = bg.cross_validate(classifier, X, y, cv=folds, **study.design).probabilities
    train, test = folds[0]
    classifier.fit(X.iloc[train], y[train], **study.rows(train))
    expected = classifier.predict_proba(X.iloc[test], **study.rows(test))
    np.testing.assert_allclose(found.iloc[test], expected, rtol=0, atol=1e-9)


def test_held_out_samples_teach_nothing(study_of):
    study = study_of("everything")
    test = np.isin(study.design["groups"], study.design["groups"][4:12])
    cv, first = [(~test, test)], np.flatnonzero(test)[0]
    before = bg.cross_validate(bg.NaiveBayes(), study.X, study.y, cv=cv, **study.design)
    test[first] = False
    study.X.loc[test], study.y[test] = 50 * study.X[test] + 7, 1 - study.y[test]
    study.design["covariates"].loc[test, "age"] *= 100
    test[first] = True
    after = bg.cross_validate(bg.NaiveBayes(), study.X, study.y, cv=cv, **study.design)
    np.testing.assert_allclose(after.probabilities.iloc[0], before.probabilities.iloc[0], atol=1e-9)


def test_a_pipeline_of_others_steps_passes_the_design_on(study_of):
    study = study_of("everything")
    runs = [
        bg.cross_validate(classifier, study.X, study.y, cv=3, **study.design).log_loss
        for classifier in (bg.NaiveBayes(5), make_pipeline("passthrough", bg.NaiveBayes(5)))
    ]
    assert runs[0] == pytest.approx(runs[1])


def test_shuffles_weighed_at_once_equal_those_weighed_alone(study):
    X = spoilt(study.X)
    X.iloc[:3, 20] += 15
    views = Views.of_shuffles(bg.Training(X, study.y, **study.design, outliers="auto"), 4, 0)
    for y, log_bf in zip(views.labels, bg.Gaussian().log_bfs(views), strict=True):
        expected = bg.score_genes(X, y, **study.design)["log_bf"].sort_index()
        np.testing.assert_allclose(log_bf, expected, atol=1e-9)


def test_order_and_names_change_no_prediction(study_of):
    study, back = study_of("everything"), np.arange(36)[::-1]
    X = study.X.rename("s{:02}".format)
    design = study.design | {"covariates": study.design["covariates"].set_axis(X.index)}
    expected = bg.NaiveBayes().fit(X, study.y, **design).predict_proba(X, **design)
    design = {
        "groups": -design["groups"][back],
        "batches": np.char.swapcase(design["batches"][back]),
        "covariates": design["covariates"].replace({"f": "w"})[["sex", "age"]],
    }
    fitted = bg.NaiveBayes().fit(X.iloc[back], 1 - study.y[back], **design)
    found = fitted.predict_proba(X.iloc[back], **design)
    np.testing.assert_allclose(found[::-1, ::-1], expected, atol=1e-7)
