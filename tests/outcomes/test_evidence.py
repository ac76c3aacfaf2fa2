import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import bayesgenes as bg
from bayesgenes.design.cox import RiskSets
from bayesgenes.training.views import Views


@pytest.mark.parametrize("adjusted", [False, True])
def test_log_hazard_ratios_are_those_of_coxph(stored, adjusted):
    X, sheet, genes = stored
    design = {"covariates": sheet[["age"]], "batches": sheet["site"]} if adjusted else {}
    y, r = bg.Survival(sheet["time"], sheet["event"]), "cox" + "_adjusted" * adjusted
    found = bg.score_genes(X, y, outliers=None, **design).loc[genes.index]
    assert (sheet["time"] == 0).any()
    np.testing.assert_allclose(found["effect"], genes[f"{r}.effect"], atol=1e-3)
    error = (found["effect_high"] - found["effect"]) / 1.959964
    np.testing.assert_allclose(error, genes[f"{r}.error"], rtol=2e-3)
    assert ((found["higher_in"] == "high risk") == (genes[f"{r}.effect"] > 0)).all()
    statistic = (found["effect"] / genes[f"{r}.error"]) ** 2 if adjusted else genes["cox.score"]
    assert stats.spearmanr(found["log_bf"], statistic)[0] > 0.98


@pytest.mark.parametrize("adjusted", [False, True])
def test_slopes_are_those_of_limma(stored, adjusted):
    X, sheet, genes = stored
    design = {"covariates": sheet[["age"]], "batches": sheet["site"]} if adjusted else {}
    found = bg.score_genes(X, bg.Continuous(sheet["dose"]), outliers=None, **design)
    found, r = found.loc[genes.index], "limma" + "_adjusted" * adjusted
    np.testing.assert_allclose(found["effect"], genes[f"{r}.effect"], rtol=1e-5)
    margin = stats.t.ppf(0.975, genes[f"{r}.df"]) * genes[f"{r}.error"]
    np.testing.assert_allclose(found["effect_high"] - found["effect"], margin, rtol=1e-5)
    assert stats.spearmanr(found["log_bf"], genes[f"{r}.score"])[0] > 0.99


def test_the_survival_column_is_the_martingale_residual(stored):
    X, sheet, _ = stored
    y = bg.Survival(sheet["time"], sheet["event"])
    design = bg.Training(X, y, covariates=sheet[["age", "site"]]).design
    np.testing.assert_allclose(y.column(design.nuisance), sheet["martingale"], atol=2e-3)


@pytest.mark.parametrize("scoring", ["evidence", "correlated"])
def test_selection_and_posterior_find_the_genes_despite_errors_and_gaps(X, y, scoring):
    X.iloc[5, 3], X.iloc[10:16, 7] = 80.0, np.nan
    found = bg.select(X, y, k=2, scoring=scoring)
    assert found.higher_in.sort_index().tolist() == list(y.ends[::-1])
    assert set(found.genes) == {"g03", "g07"}
    inclusion = bg.posterior(X, y, scoring=scoring, n_draws=1000, n_chains=2, n_jobs=1).inclusion
    assert set(inclusion[inclusion > 0.9].index) == {"g03", "g07"}


def test_one_gene_has_the_same_correlated_score_as_its_evidence(X, y):
    best = bg.select(X, y, k=1, scoring="correlated", outliers=None)
    assert best.score == pytest.approx(bg.score_genes(X, y, outliers=None)["log_bf"].iloc[0])


def test_ids_decide_and_row_order_and_sparseness_do_not(X, y):
    shuffled = y[np.random.default_rng(0).permutation(len(X))]
    expected = bg.score_genes(X, y)
    pd.testing.assert_frame_equal(bg.score_genes(X, shuffled), expected)
    pd.testing.assert_frame_equal(bg.score_genes(X[::-1], y), expected)
    found = bg.score_genes(sparse.csr_array(X.to_numpy()), y)
    np.testing.assert_allclose(found["effect"], expected["effect"], atol=1e-6)


def test_a_mask_with_ids_picks_outcomes_by_id(X, y):
    y, mask = y.matched(X, X.index), X["g00"] > 0
    pd.testing.assert_frame_equal(y[mask[::-1]].to_frame(), y.to_frame()[mask])


def test_a_gene_that_follows_only_a_covariate_has_no_evidence(X, outcome):
    age = X.pop("g00")
    X["g01"] += 2 * age
    y = outcome(1.5 * age + X["g02"])
    assert bg.score_genes(X, y).index[0] == "g01"
    adjusted = bg.score_genes(X, y, covariates=age)
    assert list(adjusted.index[adjusted["q_value"] < 0.1]) == ["g02"]


def test_repeats_of_a_patient_count_once(X, y):
    rows = np.repeat(np.arange(len(X)), 2)
    twice = X.to_numpy()[rows] + np.tile([[0.1], [-0.1]], (len(X), 1))
    found, once = bg.score_genes(twice, y[rows], groups=rows), bg.score_genes(X, y)
    np.testing.assert_allclose(found[["log_bf", "effect"]], once[["log_bf", "effect"]], atol=1e-6)


def test_groups_with_several_outcomes_give_no_false_genes_and_keep_true_ones():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), 4)
    values = rng.normal(size=20)[groups] + rng.normal(0, 0.05, 80)
    X = rng.normal(size=(20, 300))[groups] + rng.normal(0, 0.3, (80, 300))
    X[:, 0] += 3 * values
    assert (bg.score_genes(X, bg.Continuous(values))["q_value"] < 0.1).sum() > 20
    found = bg.score_genes(X, bg.Continuous(values), groups=groups)
    assert list(found.index[found["q_value"] < 0.1]) == [0]
    design = bg.Training(X, bg.Continuous(values), groups=groups).design
    shuffled = design.relabelled(design.permuted(rng)).outcome.values.reshape(20, 4)
    assert np.ptp(shuffled, axis=1).max() < 0.3
    assert abs(np.corrcoef(shuffled.ravel(), values)[0, 1]) < 0.6


def test_intervals_allow_for_groups_with_several_outcomes(outcome):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    X = rng.normal(size=(30, 400))[groups] + rng.normal(0, 0.5, (120, 400))
    found = bg.score_genes(X, outcome(rng.normal(0, 2, 30)[groups]), groups=groups)
    assert 0.91 < np.mean(found["effect_low"] * found["effect_high"] < 0) < 0.99


def test_models_with_gaps_and_ties_reach_the_peak_of_their_own_likelihood():
    rng = np.random.default_rng(0)
    time, event = rng.integers(8, size=40) + 0.0, rng.random(40) < 0.7
    Z, seen = rng.normal(size=(40, 5, 3)), rng.random((40, 5)) < 0.8
    seen[time == 7, 0] = False
    beta, covariance = RiskSets(time, event, seen).fit(Z, 1e6)
    for model, rows in enumerate(seen.T):
        own, Z_own = RiskSets(time[rows], event[rows]), Z[rows, model, None].repeat(4, axis=1)
        slopes = own.scores(Z_own, beta[model] + 1e-6 * np.eye(4, 3)).sum(axis=0)
        np.testing.assert_allclose(slopes[3], 0, atol=1e-9)
        curvature = (slopes[3] - slopes[:3]) / 1e-6
        np.testing.assert_allclose(curvature @ covariance[model], np.eye(3), atol=1e-4)


def test_score_residuals_are_those_of_coxph(stored):
    X, sheet, _ = stored
    Z = X[["g40"]].assign(age=sheet["age"] / 10).to_numpy()[:, None]
    sets = RiskSets(sheet["time"].to_numpy(), sheet["event"].to_numpy(bool))
    found = sets.scores(Z, sets.fit(Z, 1e6)[0])[:, 0, 0]
    np.testing.assert_allclose(found, sheet["score"], atol=1e-5)


def test_hidden_factors_are_allowed_for(outcome):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=40)
    X = rng.normal(size=(40, 1000)) + rng.normal(0, 5, (40, 2)) @ rng.normal(size=(2, 1000))
    X[:, :10] += 2 * signal[:, None]
    plain, found = (
        bg.score_genes(X, outcome(3 * signal), model=m) for m in ("gaussian", "factors")
    )
    assert (found.index[:10] < 10).sum() >= 9 > (plain.index[:10] < 10).sum()


@pytest.mark.parametrize("censored", [0.2, 0.8])
def test_noise_has_few_discoveries(outcome, censored):
    hits = 0
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(60, 300))
        hits += bg.score_genes(X, outcome(np.zeros(60), seed, censored))["q_value"].min() <= 0.1
    assert hits <= 3


def test_folds_and_shuffles_equal_refits(X, y):
    age, X = X.pop("g00"), X.mask(np.eye(80, 59) > 0)
    X.iloc[40, 3] = 50.0
    whole, model = bg.Training(X, y, covariates=age, outliers="thompson"), bg.Gaussian()
    refit = bg.Training(X[10:], y[10:], covariates=age[10:], outliers="thompson")
    fold = model.fit(whole.without(np.arange(10))).log_bf
    np.testing.assert_allclose(fold, model.fit(refit).log_bf, atol=1e-9)
    shuffles = Views.of_shuffles(whole, 3, 0)
    for labels, log_bf in zip(shuffles.labels, model.log_bfs(shuffles), strict=True):
        again = bg.score_genes(X, whole.design.outcome.recoded(labels), covariates=age)
        np.testing.assert_allclose(log_bf, again["log_bf"][X.columns], atol=1e-9)


def test_shuffles_follow_the_covariates_as_the_outcome_does(X, outcome):
    y = outcome(2 * X["g00"])
    design, ones = bg.Training(X, y, covariates=X["g00"]).design, np.ones((80, 1))
    shuffled = design.outcome.recoded(design.permuted(np.random.default_rng(0)))
    real, drawn = (np.corrcoef(each.column(ones), X["g00"])[0, 1] for each in (y, shuffled))
    assert drawn == pytest.approx(real, abs=0.1)
    assert (shuffled.codes != y.codes).mean() > 0.7


def test_a_users_score_reads_the_outcome(X, y, kind):
    @bg.gene_score
    def correlation(X, y):
        values = y if kind == "continuous" else y.event - stats.rankdata(y["time"]) / len(y)
        return np.abs(np.nan_to_num(X).T @ stats.zscore(values))

    batches = np.arange(80) % 2
    X["g01"] += 50 * batches
    assert set(bg.select(X, y, k=2, scoring=correlation, batches=batches).genes) == {"g03", "g07"}


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: bg.score_genes(X, y, reference=1),
        lambda X, y: bg.score_genes(X, y, contrast={0: 1, 1: -1}),
        lambda X, y: bg.score_genes(X, y, min_effect=1),
        lambda X, y: bg.score_genes(X, y, model="student"),
        lambda X, y: bg.select(X, y, k=2, scoring="g-score"),
        lambda X, y: bg.select(X, y, k=2, scoring="accuracy"),
        lambda X, y: bg.NaiveBayes().fit(X, y),
        lambda X, y: bg.error_curve(bg.NaiveBayes(), X, y),
    ],
)
def test_what_is_only_for_classes_is_refused(X, y, kind, call):
    with pytest.raises(ValueError, match=f"needs classes, but y is a {kind} outcome"):
        call(X, y)


def test_numbers_are_never_guessed_to_be_continuous(X):
    assert "mean_2" in bg.score_genes(X, np.arange(80) % 4)
    for numbers in (X["g00"], np.arange(80)):
        with pytest.raises(ValueError, match=r"bg\.Continuous"):
            bg.score_genes(X, numbers)


@pytest.mark.parametrize(
    "event",
    [
        [True, False, True],
        [1.0, 0.0, 1.0],
        ["Dead", "alive", "dead "],
        ["vital: dead", "vital: alive", "vital: dead"],
        pd.Series(["dead", "alive", "dead"], name="alive"),
        ["1:DECEASED", "0:LIVING", "1:DECEASED"],
        pd.Series(["yes", "no", "yes"], dtype="category"),
    ],
)
def test_events_are_read_as_people_write_them(event):
    assert bg.Survival([0, 2, 2], event).event.tolist() == [True, False, True]


def test_a_structured_array_and_series_in_other_orders_are_read(stored):
    X, sheet, _ = stored
    expected = bg.score_genes(X, bg.Survival(sheet["time"], sheet["event"]))
    array = np.rec.fromarrays([sheet["event"] > 0, sheet["time"]], names="Status,Days")
    pd.testing.assert_frame_equal(bg.score_genes(X, array), expected)
    sheet = sheet.rename(index=str)
    assert (bg.Survival(sheet["time"], sheet["event"][::-1]).event == sheet["event"]).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bg.Survival([1, 2, 3, 4], [1, 2, 2, 1]), "status == 2"),
        (lambda: bg.Survival([1, 2, 3, 4], ["A", "B", "B", "A"]), "Say which is the event"),
        (lambda: bg.Survival([1, 2], ["event: 1", "event: 0"]), "== 'event: 1'"),
        (lambda: bg.Survival([1, 2], ["0:DECEASED", "1:LIVING"]), "== '0:DECEASED'"),
        (lambda: bg.Survival([1, 2], ["dead", "well"]), "== 'dead'"),
        (lambda: bg.Survival([1, 2], pd.Series([0, 1], name="Alive")), "named 'Alive'"),
        (lambda: np.rec.fromarrays([[1, 2], [True, False]], names="t,censored"), "named 'cens"),
        (lambda: pd.DataFrame({"time": [1, 2, 3, 4], "event": 1}), r"bg\.Survival\(time"),
        (lambda: bg.Continuous(pd.Series([1, 2, 3, 4], [*"abcd"])), r"y\.without_ids\(\)"),
        (lambda: bg.Survival(["2020-01-31", "2021-05-02"], [1, 0]), "days since"),
        (lambda: bg.Survival([1, 0] * 4, np.arange(8)), "swapped"),
        (lambda: bg.Survival([1, -2, 3, 4], [1, 1, 0, 1]), "negative"),
        (lambda: bg.Survival([1, 2, 3, 4], [0, 0, 0, 0]), "no events"),
        (lambda: bg.Survival([2, 2, 2, 2], [1, 1, 1, 1]), "outlast"),
        (lambda: bg.Survival([1, 2, 3], [1, 0]), "3 values"),
        (lambda: bg.Survival([1, np.nan, 3, 4], [1, 0, 1, 1]), "time is missing"),
        (lambda: bg.Continuous([1, "<2", 3, 4]), "finite number, but is '<2'"),
        (lambda: bg.Continuous([2, 2, 2, 2]), "2 different values"),
        (lambda: bg.Continuous([1, 2, 3]), "inconsistent"),
    ],
)
def test_bad_outcomes_are_refused_by_cause(X, make, message):
    with pytest.raises(ValueError, match=message):
        bg.score_genes(X[:4], make())


def test_a_covariate_that_restates_the_outcome_is_refused(X):
    with pytest.raises(ValueError, match="wholly confounded with 'g00'"):
        bg.score_genes(X, bg.Continuous(X["g00"]), covariates=2 * X["g00"])


def test_a_note_says_that_leading_hazard_ratios_leave_outliers_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 30))
    y = bg.Survival(rng.exponential(np.exp(-2 * X[:, 0])), np.ones(60, bool))
    X[0, 0] = 30
    assert "leave out" in " ".join(bg.score_genes(X, y).attrs["notes"])
    assert not bg.score_genes(X, y, outliers=None).attrs["notes"]
