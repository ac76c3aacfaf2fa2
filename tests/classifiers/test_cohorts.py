"""Samples on another scale, and classifiers that are moved to it."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import bayesgenes as bg

pytestmark = pytest.mark.filterwarnings("ignore:Over a quarter")
GENES = [f"g{number}" for number in range(300)]


def draw(counts, seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(counts)), counts)
    X = np.linspace(4, 12, 300) + rng.normal(0, 0.5, (len(y), 300))
    X[:, :24] += 0.6 * (y[:, None] == 1 + np.arange(24) % (len(counts) - 1))
    return pd.DataFrame(X, columns=GENES), y


def elsewhere(X):
    rng = np.random.default_rng(9)
    return X * rng.uniform(0.5, 2, 300) + rng.normal(0, 3, 300)


@pytest.fixture(scope="module", params=[bg.NaiveBayes(20), bg.ModelAverage()], ids=repr)
def fitted(request):
    return request.param.fit(*draw([40, 30], 0))


def test_ordinary_samples_are_left_alone(fitted):
    X, y = draw([200, 100], 1)
    table = fitted.diagnose(X)
    assert not table["off_scale"].any()
    assert np.count_nonzero(table["shift"]) <= 1
    assert not fitted.needs_adapting(X)
    assert not fitted.needs_adapting(X[y == 1])


@pytest.mark.parametrize("shift", [0.5, -0.5, 30])
def test_a_common_shift_is_taken_away_and_reported(fitted, shift):
    X, y = draw([100, 100], 1)
    with pytest.warns(UserWarning, match="shift common to all their genes"):
        assert fitted.score(X + shift, y) > fitted.score(X, y) - 0.02
    np.testing.assert_allclose(fitted.diagnose(X + shift)["shift"], shift, atol=0.13)


def test_a_sample_off_the_scale_gets_the_priors_and_leaves_the_others_alone(fitted):
    X = draw([5, 5], 1)[0]
    mixed = pd.concat([2 ** X[:1], X[1:]])
    with pytest.warns(UserWarning, match=r"Off the scale.*samples 0\..*adapt"):
        chances = fitted.predict_proba(mixed)
    np.testing.assert_allclose(chances[0], fitted.class_prior_)
    np.testing.assert_allclose(chances[1:], fitted.predict_proba(X[1:]))
    assert fitted.diagnose(mixed)["off_scale"].tolist() == [True] + [False] * 9
    assert not fitted.explain(mixed[:1])["log_odds"].any()


@pytest.mark.filterwarnings("ignore:Off the scale")
@pytest.mark.parametrize("only_its_genes", [False, True])
def test_predict_refuses_a_cohort_that_is_off_the_scale(only_its_genes):
    fitted = bg.NaiveBayes(5).fit(*draw([40, 30], 0))
    X = 2 ** draw([10, 10], 1)[0]
    with pytest.raises(ValueError, match=r"20 of the 20 samples.*\.adapt\(X\)"):
        fitted.predict(X[fitted.genes_] if only_its_genes else X)


def test_a_cohort_that_has_drifted_is_pointed_out(fitted):
    X = draw([20, 20], 1)[0] + np.random.default_rng(0).normal(0, 0.45, 300)
    with pytest.warns(UserWarning, match="As a cohort"):
        fitted.predict_proba(X)
    assert not fitted.adapt(X).needs_adapting(X)


@pytest.mark.parametrize("counts", [[50, 50], [15, 85], [85, 15]])
def test_adapting_finds_the_shares_and_restores_the_accuracy(fitted, counts):
    (X, y), (later, truth) = draw(counts, 1), draw(counts, 2)
    before = fitted.predict_proba(X)
    adapted = fitted.adapt(elsewhere(X))
    assert adapted.class_prior_[1] == pytest.approx(y.mean(), abs=0.06)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Off the scale|As a cohort")
        assert adapted.score(elsewhere(later), truth) > fitted.score(later, truth) - 0.04
    np.testing.assert_array_equal(fitted.predict_proba(X), before)


def test_several_classes_and_known_shares():
    fitted = bg.ModelAverage().fit(*draw([30, 30, 30], 0))
    X, y = draw([15, 80, 25], 1)
    adapted = fitted.adapt(elsewhere(X))
    np.testing.assert_allclose(adapted.class_prior_, np.bincount(y) / 120, atol=0.08)
    assert adapted.score(elsewhere(X), y) > fitted.score(X, y) - 0.03
    assert fitted.adapt(elsewhere(X), [0.1, 0.7, 0.2]).class_prior_.tolist() == [0.1, 0.7, 0.2]


def test_a_cohort_that_needs_nothing_is_predicted_as_before_even_if_it_is_of_one_class(fitted):
    X, y = draw([40, 40], 1)
    for cohort in (X, X[y == 1]):
        found = fitted.adapt(cohort).predict_proba(cohort)
        np.testing.assert_allclose(found, fitted.predict_proba(cohort), atol=0.03)


def test_typos_gaps_and_the_order_of_samples_do_not_upset_adapting(fitted):
    X, y = draw([30, 30], 1)
    X = elsewhere(X)
    clean = fitted.adapt(X)
    shuffled = fitted.adapt(X.iloc[::-1, ::-1])
    np.testing.assert_allclose(shuffled.predict_proba(X), clean.predict_proba(X), atol=1e-9)
    spoilt = X.copy()
    spoilt.iloc[0, :24:2], spoilt.iloc[1], spoilt["g1"], spoilt["g3"] = 1e9, np.nan, np.nan, 7.0
    adapted = fitted.adapt(spoilt)
    assert adapted.score(spoilt[2:], y[2:]) > clean.score(X[2:], y[2:]) - 0.06
    np.testing.assert_allclose(adapted.predict_proba(spoilt[1:2])[0], adapted.class_prior_)


def test_an_adapted_short_list_is_saved_and_needs_only_its_genes(tmp_path):
    fitted = bg.NaiveBayes(8, scoring="projection").fit(*draw([40, 30], 0))
    X, y = draw([30, 50], 1)
    X = elsewhere(X)[fitted.genes_]
    adapted = fitted.adapt(X)
    bg.save_model(adapted, tmp_path / "model.json")
    loaded = bg.load_model(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(X), adapted.predict_proba(X))
    assert loaded.score(X, y) > fitted.score(*draw([30, 50], 1)) - 0.04


def test_what_cannot_be_adapted_is_refused(fitted):
    X, y = draw([4, 5], 1)
    with pytest.raises(ValueError, match=r"at least 10 samples.*X has 9"):
        fitted.adapt(X)
    with pytest.raises(ValueError, match="models counts"):
        bg.NaiveBayes(2, model="counts").fit(np.rint(2**X), y).adapt(np.rint(2**X))


@pytest.mark.filterwarnings("ignore:Off the scale", "ignore:A shift")
def test_a_fold_judges_its_samples_as_a_refit_does():
    X, y = draw([20, 20], 0)
    X.iloc[0] += 1
    X.iloc[39] = elsewhere(X.iloc[39])
    test = np.array([0, 1, 38, 39])
    train, classifier = np.setdiff1d(np.arange(40), test), bg.NaiveBayes(10)
    run = bg.cross_validate(classifier, X, y, cv=[(train, test)])
    refit = classifier.fit(X.iloc[train], y[train])
    assert refit.diagnose(X.iloc[test])[["shift", "off_scale"]].any().all()
    np.testing.assert_allclose(run.probabilities, refit.predict_proba(X.iloc[test]), atol=1e-9)


def markers(rng, n, n_genes=300):
    y = np.arange(n) % 2
    return 8 + 0.5 * rng.normal(size=(n, n_genes)) + 0.75 * np.outer(y, np.arange(n_genes) < 10), y


def test_what_the_design_explains_is_not_another_laboratory():
    rng = np.random.default_rng(0)
    (X, y), (new, truth) = markers(rng, 80), markers(rng, 60)
    slopes = np.where(np.arange(300) < 10, 0.05, rng.normal(0, 0.05, 300))
    age, older = rng.normal(0, 8, 80), rng.normal(20, 5, 60)
    fitted = bg.NaiveBayes(5).fit(X + np.outer(age, slopes), y, covariates=age)
    new += np.outer(older, slopes)
    assert not fitted.needs_adapting(new, covariates=older)
    for values in (new, new + rng.normal(size=300)):
        assert fitted.adapt(values, covariates=older).score(values, truth, covariates=older) > 0.85


def test_a_severe_case_on_a_panel_of_markers_is_not_a_shift():
    def panel(rng, n, share):
        y = np.arange(n) < n * share
        return 8 + 0.5 * rng.normal(size=(n, 20)) + (y * rng.gamma(4, 0.4, n))[:, None], y

    rng = np.random.default_rng(0)
    fitted, (new, _) = bg.NaiveBayes(5).fit(*panel(rng, 100, 0.1)), panel(rng, 1000, 0.5)
    found = fitted.diagnose(new[new.mean(axis=1) > 10.5])
    assert not found["shift"].any()
    assert found["predicted"].mean() > 0.95


def test_cross_validation_says_when_it_gave_only_the_priors():
    rng, site = np.random.default_rng(0), np.arange(80) // 40
    X, y = markers(rng, 80)
    X += np.outer(site, rng.normal(0, 2, 300))
    folds = [(np.flatnonzero(site != s), np.flatnonzero(site == s)) for s in (0, 1)]
    assert (
        "80 held-out predictions were off"
        in bg.cross_validate(bg.NaiveBayes(5), X, y, cv=folds).summary()
    )
    with pytest.warns(UserWarning, match="Off the scale"):
        scored = bg.evaluate(bg.NaiveBayes(5).fit(X[:40], y[:40]), X[40:], y[40:])
    assert "40 held-out predictions were off" in scored.summary()


def uneven(counts, seed, by_class=0.0):
    X, y = draw(counts, seed)
    return X.add(np.random.default_rng([seed, 1]).normal(by_class * y, 0.2), axis=0), y


@pytest.mark.filterwarnings("ignore:A shift")
@pytest.mark.parametrize(
    "classifier",
    [bg.NaiveBayes(10), bg.NaiveBayes(5, scoring="projection"), bg.ModelAverage()],
    ids=repr,
)
def test_where_levels_vary_a_shift_changes_no_prediction(classifier, tmp_path):
    (X, y), (new, _) = uneven([40, 40], 0), uneven([50, 50], 1)
    bg.save_model(classifier.fit(X, y), tmp_path / "model.json")
    loaded, expected = bg.load_model(tmp_path / "model.json"), classifier.predict_proba(new)
    for shift in (0.1, 0.5, -0.5):
        found = [loaded.predict_proba(new[i : i + 5] + shift) for i in range(0, 100, 20)]
        np.testing.assert_allclose(found, expected.reshape(5, 20, 2)[:, :5], atol=1e-9)
    assert not classifier.diagnose(new)["shift"].any()


def test_folds_level_their_samples_as_a_refit_does():
    X, y = uneven([20, 20], 0)
    run = bg.cross_validate(bg.NaiveBayes(10, calibrate=False), X, y, cv="loo")
    for i in range(0, 40, 4):
        refit = bg.NaiveBayes(10, calibrate=False).fit(X.drop(i), np.delete(y, i))
        found = np.asarray(run.probabilities)[[i]]
        np.testing.assert_allclose(found, refit.predict_proba(X.loc[[i]]), atol=1e-9)


def test_a_level_is_left_in_if_it_tells_the_class_or_the_markers_do_not_share_it():
    apart, y = uneven([40, 40], 0)
    apart.iloc[:, :40] = draw([40, 40], 0)[0].iloc[:, :40]
    for X in (uneven([40, 40], 0, by_class=0.2)[0], apart):
        fitted = bg.NaiveBayes(5).fit(X, y)
        read = fitted.explain(X[:1])["value"].droplevel("sample")
        np.testing.assert_array_equal(read, X.loc[0, read.index])


def test_a_level_is_left_in_if_it_is_not_the_same_in_all_genes():
    X, y = uneven([40, 40], 0)
    X *= np.random.default_rng(0).lognormal(size=X.shape[1])
    read = bg.NaiveBayes(5).fit(X, y).explain(X[:1])["value"].droplevel("sample")
    np.testing.assert_array_equal(read, X.loc[0, read.index])


def test_adapting_keeps_a_level_that_tells_the_class():
    (X, y), (new, _) = uneven([40, 40], 0, by_class=0.2), uneven([50, 50], 1, by_class=0.2)
    adapted = bg.NaiveBayes(5).fit(X, y).adapt(new)
    low, high = (adapted.explain(new[:1] + shift)["value"] for shift in (0, 0.05))
    assert (high > low + 0.01).all()


@pytest.mark.filterwarnings("ignore:Off the scale", "ignore:As a cohort")
@pytest.mark.parametrize("scoring", ["projection", "evidence"])
def test_a_shifted_file_of_only_the_list_is_never_ranked_backwards(scoring):
    rng = np.random.default_rng(0)
    (X, y), (new, truth) = markers(rng, 80), markers(rng, 60)
    fitted = bg.NaiveBayes(5, scoring=scoring).fit(pd.DataFrame(X).add_prefix("g"), y)
    new = pd.DataFrame(new).add_prefix("g")
    new = new[fitted.genes_]
    for shift in np.arange(-3, 3.1, 0.25):
        for n in (8, 60):
            chances = fitted.predict_proba(new[:n] + shift)[:, 1]
            assert roc_auc_score(truth[:n], chances) >= 0.5
    np.testing.assert_allclose(fitted.predict_proba(new + 1.75), 0.5)
    assert not fitted.explain(new + 1.75)["log_odds"].any()
    assert fitted.adapt(new + 1.75).score(new + 1.75, truth) > 0.85


def test_a_study_of_markers_alone_sees_a_cohort_that_is_largely_out_of_range():
    rng = np.random.default_rng(0)
    fitted, (new, _) = bg.NaiveBayes(5).fit(*markers(rng, 80, 10)), markers(rng, 60, 10)
    assert not fitted.diagnose(new)["off_scale"].any()
    assert fitted.diagnose(new + 1.75)["off_scale"].all()


@pytest.mark.filterwarnings("ignore:Off the scale", "ignore:As a cohort")
def test_a_list_of_one_class_or_with_a_bad_sample_or_gene_is_still_answered():
    fitted = bg.NaiveBayes(5).fit(*draw([40, 30], 0))
    X, y = draw([30, 30], 1)
    X = X[fitted.genes_]
    assert not fitted.diagnose(X[y == 1])["off_scale"].any()
    assert not fitted.diagnose(X.assign(**{X.columns[0]: 0.0}))["off_scale"].any()
    assert fitted.diagnose(pd.concat([2 ** X[:3], X[3:]]))["off_scale"].sum() == 3


def test_a_cohort_of_controls_adapts_a_classifier_for_later_cases(fitted):
    (X, y), (later, truth) = draw([60, 1], 1), draw([50, 50], 2)
    adapted = fitted.adapt(elsewhere(X[y == 0]), priors=[1, 0])
    assert adapted.score(elsewhere(X[y == 0]), y[y == 0]) == 1
    assert roc_auc_score(truth, adapted.predict_proba(elsewhere(later))[:, 1]) > 0.98
    assert adapted.score(elsewhere(later), truth) > 0.75
    with pytest.raises(ValueError, match="shares that sum to 1"):
        fitted.adapt(X, priors=[1.5, -0.5])


@pytest.mark.filterwarnings("ignore:LogIntensity cannot", "ignore:LibrarySize cannot")
@pytest.mark.parametrize("transform", [bg.LogIntensity(), bg.LibrarySize()], ids=repr)
def test_a_fold_sizes_a_sample_by_the_stable_genes_as_a_refit_does(transform):
    X, y = draw([20, 20], 0)
    X, test = np.rint(2**X), np.array([0, 1, 39])
    train, model = np.setdiff1d(np.arange(40), test), make_pipeline(transform, bg.NaiveBayes(5))
    model.fit(X.iloc[train], y[train])
    X.iloc[0] *= 3
    X.loc[0, X.columns.difference([*model[0].stable_genes_, *model[1].genes_])] = np.nan
    X.loc[1, X.columns.difference(model[1].genes_)] = np.nan
    run = bg.cross_validate(model, X, y, cv=[(train, test)])
    np.testing.assert_allclose(run.probabilities, model.predict_proba(X.iloc[test]), atol=1e-9)
