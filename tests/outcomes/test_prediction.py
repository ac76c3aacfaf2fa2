import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayesgenes as bg
from bayesgenes.design.cox import concordant, kaplan_meier
from bayesgenes.predictors.regression.members import PENALTIES, Genes


@pytest.fixture
def model(kind):
    return bg.ModelAverageRegressor if kind == "continuous" else bg.ModelAverageSurvival


class OfNumbers(bg.ModelAverageSurvival):
    """Takes the plain numbers that scikit-learn's checks give, as times that all ended."""

    def _outcome_of(self, y):
        if y is not None:
            values = bg.Continuous(y).values
            y = bg.Survival(values - values.min(initial=0), np.ones(len(values)))
        return super()._outcome_of(y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", [bg.ModelAverageRegressor(), OfNumbers(k=1)])
def test_passes_the_checks_of_scikit_learn(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("n_genes", [8, 60])
def test_a_dense_member_is_ridge_regression_beside_free_covariates(n_genes):
    rng = np.random.default_rng(0)
    Z, y, rows = rng.normal(size=(n_genes, 30)), rng.normal(size=24), np.arange(24)
    nuisance = np.column_stack([np.ones(24), rng.normal(size=24)])
    genes = Genes(Z, np.ones(n_genes), np.arange(n_genes))
    dense, factors, *_ = genes.members(rows, y, nuisance)
    left = np.eye(24) - nuisance @ np.linalg.pinv(nuisance)
    values = left @ Z.T[rows]
    ridge = Ridge(PENALTIES[3] * np.sum(values**2) / 24, fit_intercept=False).fit(values, left @ y)
    np.testing.assert_allclose(dense.fitted[:, 3], ridge.predict(Z.T), atol=1e-9)
    np.testing.assert_allclose(dense.coefficients(np.eye(9)[3]), ridge.coef_, atol=1e-9)
    K = values @ values.T
    duals = K @ np.linalg.solve(K @ K + PENALTIES[3] * np.sum(K**2) / 24 * np.eye(24), left @ y)
    np.testing.assert_allclose(factors.fitted[:, 3], duals @ values @ Z, atol=1e-9)


def test_sparse_and_dense_signals_are_both_learnt_and_intervals_cover():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1080, 400)) + rng.normal(size=(1080, 4)) @ rng.normal(0, 0.5, (4, 400))
    for signal, gain in ((X[:, 0] - X[:, 1], 0.3), (X @ rng.normal(size=400), -0.03)):
        y = signal / signal.std() + rng.normal(0, 0.5, 1080)
        fitted = bg.ModelAverageRegressor().fit(X[:80], y[:80])
        ridge = RidgeCV(np.geomspace(1, 1e5, 20)).fit(X[:80], y[:80])
        assert fitted.score(X[80:], y[80:]) > ridge.score(X[80:], y[80:]) + gain
        low, high = fitted.predict_interval(X[80:]).T
        assert 0.84 < np.mean((low < y[80:]) & (y[80:] < high)) < 0.96


def test_survival_curves_and_hazard_ratios_are_those_that_made_the_data():
    rng = np.random.default_rng(0)
    X, age = rng.normal(size=(600, 20)), rng.normal(60, 10, 600)
    log_risk = X[:, 0] + (age - 60) / 20
    time, end = rng.exponential(np.exp(-log_risk)), rng.uniform(0, 3, 600)
    y = bg.Survival(np.minimum(time, end), time < end)
    fitted = bg.ModelAverageSurvival().fit(X, y, covariates=age)
    cox = bg.score_genes(X, y, covariates=age)["effect"][0]
    assert fitted.coef_[0] == pytest.approx(cox, abs=0.1)
    curves = fitted.predict_survival(X, [0, 0.5, 1], covariates=age)
    assert np.abs(curves - np.exp(-np.outer(np.exp(log_risk), [0, 0.5, 1]))).mean().max() < 0.04


def test_concordance_and_kaplan_meier_are_those_of_r(stored):
    X, sheet, _ = stored
    time, event = sheet["time"].to_numpy(), sheet["event"].to_numpy(bool)
    right, met = concordant(time, event, X["g40"].round().to_numpy())
    assert right.sum() / met.sum() == pytest.approx(sheet["concordance"][0], abs=1e-6)
    np.testing.assert_allclose(kaplan_meier(time, event, time), sheet["kaplan_meier"], atol=1e-6)


def test_k_genes_are_all_that_is_read_explained_and_saved(X, y, model, tmp_path):
    fitted = model(k=2).fit(X, y)
    assert set(fitted.genes_) == {"g03", "g07"}
    assert fitted.coef_["g03"] > 0 > fitted.coef_["g07"]
    predicted = fitted.predict(X)
    np.testing.assert_allclose(fitted.predict(X[["g07", "g03"]]), predicted, atol=0.2)
    explained = fitted.explain(X)["contribution"].groupby("sample").sum()
    assert np.ptp(predicted - explained) < 1e-9
    with pytest.raises(ValueError, match="lacks genes"):
        fitted.predict(X[["g03"]])
    with pytest.raises(ValueError, match="No gene of the model has a usable value"):
        fitted.predict(X.assign(g03=np.nan, g07=np.nan))
    with pytest.warns(UserWarning, match="Predicting without genes with"):
        lacking = fitted.set_params(max_absent=0.9).predict(X.drop(columns="g07"))
    np.testing.assert_allclose(lacking, fitted.predict(X.assign(g07=np.nan)))
    bg.save_model(fitted, tmp_path / "model.json")
    np.testing.assert_array_equal(bg.load_model(tmp_path / "model.json").predict(X), predicted)


def test_a_pipeline_with_a_design_is_saved_and_damage_is_found(X, y, model, tmp_path):
    design = {"covariates": X.pop("g00"), "batches": np.arange(80) % 3}
    whole = make_pipeline(bg.LogIntensity(), model())
    whole[-1].fit(whole[0].fit_transform(raw := 2 ** (X + 9)), y, **design)
    bg.save_model(whole, path := tmp_path / "model.json")
    loaded = bg.load_model(path)
    np.testing.assert_array_equal(loaded.predict(raw, **design), whole.predict(raw, **design))
    pd.testing.assert_frame_equal(loaded[-1].member_weights_, whole[-1].member_weights_)
    stored = json.loads(path.read_text())
    stored["model"]["classifier"]["predictor"]["intercept"] = 1.0
    path.write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="damaged"):
        bg.load_model(path)


def test_errors_gaps_order_and_sparseness_change_little_or_nothing(X, y, model):
    expected = model().fit(X, y).predict(X)
    np.testing.assert_allclose(model().fit(X.iloc[::-1, ::-1], y).predict(X), expected, atol=1e-8)
    values = sparse.csr_array(X.to_numpy())
    np.testing.assert_allclose(model().fit(values, y).predict(values), expected, atol=1e-8)
    dirty = X.mask(np.eye(80, 60) > 0)
    dirty.iloc[[20, 30], 3] = 1e6
    assert np.corrcoef(model().fit(dirty, y).predict(X), expected)[0, 1] > 0.95


@pytest.mark.filterwarnings("ignore:The outcome is largely confounded")
def test_batches_are_taken_out_and_predict_nothing(X, outcome, model):
    batches = np.arange(80) % 2
    shifted = X + 3 * np.outer(batches, np.random.default_rng(1).normal(size=60))
    y = outcome(3.0 * batches)
    blind, aware = (
        bg.cross_validate(model(), shifted, y, cv=3, batches=b) for b in (None, batches)
    )
    assert blind.performance.estimate > blind.CHANCE + 0.15 > aware.performance.estimate


def test_another_scale_is_refused_or_adapted_to(X, y, model):
    fitted, elsewhere = model().fit(X, y), 3 * X + np.arange(60)
    with pytest.raises(ValueError, match="off the scale"):
        fitted.predict(elsewhere)
    adapted = fitted.adapt(elsewhere)
    assert np.corrcoef(adapted.predict(elsewhere), fitted.predict(X))[0, 1] > 0.99
    with pytest.warns(UserWarning, match="shift common"):
        assert np.corrcoef(fitted.predict(X + 5), fitted.predict(X))[0, 1] > 0.98


def test_intervals_widen_for_genes_that_are_missing_mistyped_or_off_the_scale():
    rng = np.random.default_rng(0)
    X = rng.normal(8, 1, (500, 100))
    y = 2 * (X[:, 0] - X[:, 1]) + rng.normal(0, 0.5, 500)
    fitted, y = bg.ModelAverageRegressor().fit(X[:100], y[:100]), y[100:]

    def coverage(values):
        table = fitted.diagnose(values)
        return np.mean((table["low"] < y) & (y < table["high"]))

    first = np.arange(100) == 0
    for values in (X[100:], np.where(first, np.nan, X[100:]), X[100:] + 50 * first, 2 ** X[100:]):
        assert 0.85 < coverage(values) < 0.95
    for values in (X[100:] + 8 * first, 4 * X[100:] - 24):
        assert coverage(values) > 0.85
    with pytest.warns(UserWarning, match="may be errors"):
        limits = fitted.predict_interval(X[:1] + 8 * first)
    np.testing.assert_array_equal(limits, fitted.diagnose(X[:1] + 8 * first)[["low", "high"]])


def test_a_cohort_with_only_the_chosen_genes_is_still_found_off_the_scale(X, y, model):
    fitted, elsewhere = model(k=2).fit(X, y), X[["g03", "g07"]] + 6
    with pytest.raises(ValueError, match="off the scale"):
        fitted.predict(elsewhere)
    assert np.corrcoef(fitted.adapt(elsewhere).predict(elsewhere), fitted.predict(X))[0, 1] > 0.99


def test_a_search_or_pipeline_keeps_every_metric_and_the_design(X, y, model):
    age, folds = X.pop("g00"), [(np.arange(60), np.arange(60, 80))]
    search = GridSearchCV(make_pipeline(StandardScaler(), model()), {}, cv=2)
    run = bg.cross_validate(search, X, y, cv=folds, covariates=age)
    assert run.metrics.notna().all().all()
    search = GridSearchCV(model(), {"k": [2]}, cv=2).fit(X[:60], y[:60])
    search.best_estimator_.fit(X[:60], y[:60], covariates=age[:60])
    found, expected = (
        bg.evaluate(each, X[60:], y[60:], covariates=age[60:]).metrics
        for each in (search, search.best_estimator_)
    )
    pd.testing.assert_frame_equal(found, expected)


def test_a_small_study_seldom_overstates_good_performance(outcome, model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1))
    y = outcome(3 * X[:, 0])
    fitted = model().fit(X[:100], y[:100])
    truth, draws = fitted.score(X, y), rng.integers(0, 1500, (200, 20))
    lows = np.array([bg.evaluate(fitted, X[rows], y[rows]).performance.low for rows in draws])
    assert np.mean(lows > truth) < 0.05


def test_folds_equal_refits_and_evaluations(X, y, model):
    age, batches = X.pop("g00"), pd.Series(np.arange(80) % 2, X.index)
    X.iloc[3, 3], X.iloc[9, 5] = 40.0, np.nan
    train, test = np.arange(60), np.arange(60, 80)
    run = bg.cross_validate(model(k=3), X, y, cv=[(train, test)], covariates=age, batches=batches)
    fitted = model(k=3).fit(X[:60], y[:60], covariates=age[:60], batches=batches[:60])
    new = {"covariates": age[60:], "batches": batches[60:]}
    np.testing.assert_allclose(run.predictions["predicted"], fitted.predict(X[60:], **new), 0, 1e-9)
    assert bg.evaluate(fitted, X[60:], y[60:], **new).performance == pytest.approx(run.performance)
    assert fitted.score(X[60:], y[60:], **new) == pytest.approx(run.performance.estimate)


def test_validation_finds_a_signal_and_none_in_noise(X, y, outcome, model):
    run = bg.cross_validate(model(), X, y, cv=4)
    assert run.CHANCE < run.performance.low < run.performance.estimate < run.performance.high <= 1
    assert run.metrics.notna().all().all()
    assert run.NAME in repr(run)
    assert run.plot().lines
    noise = [outcome(np.zeros(80), seed, 0.8) for seed in range(8)]
    found = np.array([bg.cross_validate(model(), X, each, cv=3).performance for each in noise])
    assert run.CHANCE - 0.1 < found[:, 0].mean() < run.CHANCE * 1.12
    assert (found[:, 1] < run.CHANCE).all()


def test_leave_one_out_has_a_concordance_from_further_folds(X, outcome, model):
    few = X.iloc[:24, :4]
    run = bg.cross_validate(model(), few, outcome(3 * few["g03"]), cv="loo")
    assert run.performance.estimate > 0.7
    assert len(run.predictions) == 24


def test_the_brier_score_allows_for_censoring():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    time, end = rng.exponential(np.exp(-X[:, 0])), rng.uniform(0, 3, 3000)
    y = bg.Survival(np.minimum(time, end), time < end)
    fitted = bg.ModelAverageSurvival().fit(X[:200], y[:200])
    run = bg.evaluate(fitted, X, y)
    times = run.brier_by_time.index.to_numpy()
    uncensored = ((fitted.predict_survival(X, times) - (time[:, None] > times)) ** 2).mean()
    np.testing.assert_allclose(run.brier_by_time["model"], uncensored, atol=0.006)
    assert run.brier == pytest.approx(run.brier_by_time["model"].mean())
    assert run.brier < run.brier_by_time["kaplan_meier"].mean()


def test_other_regressors_are_validated_and_compared(X):
    y, folds = X["g03"] + X["g07"] / 2 + np.cos(np.arange(80)), KFold(4)
    run = bg.cross_validate(Ridge(), X, y, cv=folds)
    assert run.r2 == pytest.approx(r2_score(y, run.predictions["predicted"]))
    assert -run.mse == pytest.approx(
        cross_val_score(Ridge(), X, y, cv=folds, scoring="neg_mean_squared_error").mean()
    )
    models = {"ridge": Ridge(), "two genes": make_pipeline(bg.GeneSelector(2), Ridge())}
    found = bg.compare(models, X, y, cv=4)
    assert (found.winner, found.metric) == ("two genes", "r2")
    assert found.corrected.estimate <= found.table["r2"].max() + 0.01


def test_comparisons_permutations_and_rsn_take_the_outcome(X, y, model):
    found = bg.compare({"one": model(k=1), "two": model(k=2)}, X, y, cv=3)
    assert found.winner == "two"
    assert found.metric in repr(found)
    test = bg.permutation_test(model(), X.iloc[:, :8], y, cv=2, n_permutations=9)
    assert test.p_value == 0.1
    assert test.observed > test.null.max()
    stable = bg.rsn(X, y, k=2, cv=3, n_permutations=39)
    assert set(stable.genes.index[stable.genes["p_adjusted"] < 0.05]) == {"g03", "g07"}
    assert stable.performance.estimate > 0.7
    assert "Stability 1.00" in stable.summary()
    assert np.mean(cross_val_score(model(), X, y, cv=3)) > 0.7


def test_genes_add_only_what_covariates_do_not_say(X, outcome, model):
    age = X.pop("g00")
    X["g01"] += 3 * age
    assert not bg.added_value(model(), X, outcome(2 * age), covariates=age, cv=4).adds
    found = bg.added_value(model(), X, outcome(age + 3 * X["g02"]), covariates=age, cv=4)
    assert found.adds
    assert found.without_genes.performance.estimate > found.without_genes.CHANCE - 0.02
    assert "They raise" in repr(found)


def test_the_wrong_kind_of_model_or_metric_is_refused(X, y, model):
    other = {bg.ModelAverageRegressor, bg.ModelAverageSurvival}.difference([model]).pop()
    for call, message in [
        (lambda: other().fit(X, y), r"needs y to be a bg\."),
        (lambda: bg.ModelAverageSurvival().fit(X, X["g00"]), r"bg\.Survival"),
        (lambda: bg.cross_validate(bg.ModelAverage(), X, y), f"use bg.{model.__name__}"),
        (lambda: bg.cross_validate(model(), X, y, positive=1), "positive=1 needs classes"),
        (lambda: bg.compare({"a": model()}, X, y, metric="auc"), "'auc' needs classes"),
        (lambda: bg.rsn(X, y, cv=2, n_permutations=0).error, "performance"),
        (lambda: bg.cross_validate(Ridge(), X, bg.Survival(X["g00"] ** 2, [1] * 80)), "a risk"),
        (lambda: model(k=61).fit(X, y), "k=61"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_one_wild_outcome_does_not_choose_the_members():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 300)) + rng.normal(size=(100, 3)) @ rng.normal(size=(3, 300))
    y = X[:, 0] + rng.normal(0, 0.5, 100)
    y[0] += 15
    weights = bg.ModelAverageRegressor().fit(X, y).member_weights_
    assert weights["weight"][weights["genes"] <= 16].sum() > 0.5


def test_a_fold_without_events_predicts_no_risk(X):
    y = bg.Survival(np.arange(80), np.arange(80) < 2)
    run = bg.cross_validate(bg.ModelAverageSurvival(), X, y, cv=[(range(10, 80), range(10))])
    assert (run.predictions["predicted"] == 0).all()
    assert run.concordance == pytest.approx(0.5)
    assert run.performance.low < 0.2
