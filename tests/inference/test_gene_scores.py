import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bayesgenes as bg
from bayesgenes.design.study import check
from bayesgenes.inference.discoveries import NormalEvidence, discoveries


@pytest.fixture(scope="module")
def data():
    return bg.simulate(30, 200, 10, effect=2)


def covered(scores, truth):
    return ((scores["effect_low"] <= truth) & (truth <= scores["effect_high"])).mean()


def test_the_table(data):
    scores = bg.score_genes(data.X, data.y)
    assert list(scores) == [
        *("log_bf", "probability", "q_value", "effect", "effect_low", "effect_high"),
        *("effect_shrunken", "higher_in", "mean_A", "mean_B", "dropped"),
        *("log_bf_values", "log_bf_outliers", "log_bf_undetected"),
    ]
    assert scores["log_bf"].is_monotonic_decreasing
    assert scores["probability"].is_monotonic_decreasing
    assert scores["q_value"].is_monotonic_increasing
    assert scores.attrs["settings"] == {
        "model": "gaussian",
        "outliers": "thompson",
        "scoring": "evidence",
    }
    mask = bg.Thompson()(data.X, data.y)
    assert scores["dropped"][data.X.columns].tolist() == mask.sum(axis=0).tolist()
    means = data.X.mask(mask).groupby(data.y).mean()
    assert np.allclose(scores.loc[data.X.columns, ["mean_A", "mean_B"]].T, means)


def test_finds_the_abl1_probes():
    leukemia = bg.datasets.leukemia()
    top = bg.score_genes(leukemia.X, leukemia.y).index[:3]
    assert set(top) == {"1636_g_at", "39730_at", "1635_at"}


@pytest.mark.parametrize(("model", "equal_var"), [("gaussian", True), ("mean-sd", False)])
def test_intervals_are_the_t_tests(data, model, equal_var):
    X = data.X.mask(np.random.default_rng(0).random(data.X.shape) < 0.1).iloc[:, :30]
    scores = bg.score_genes(X, data.y, model=model, outliers=None).loc[X.columns]
    test = stats.ttest_ind(
        X[data.y == "B"], X[data.y == "A"], equal_var=equal_var, nan_policy="omit"
    )
    assert np.allclose(
        scores[["effect_low", "effect_high"]].T, test.confidence_interval(), atol=1e-4
    )


@pytest.mark.parametrize(
    "model", ["gaussian", "student", "discrete", "median-mad", "trimmed", "huber"]
)
@pytest.mark.parametrize("sizes", [(4, 4), (30, 5)])
def test_effects_are_unbiased_and_covered_in_small_classes(model, sizes):
    y = np.repeat([0, 1], sizes)
    X = 3 * np.random.default_rng(1).normal(size=(len(y), 4000)) + 4.5 * y[:, None]
    scores = bg.score_genes(X, y, model=model)
    assert scores["effect"].mean() == pytest.approx(4.5, abs=0.1)
    assert covered(scores, 4.5) == pytest.approx(0.95, abs=0.018)


def test_the_interval_of_the_extreme_pair_allows_for_its_choice():
    y = np.arange(32) % 4
    scores = bg.score_genes(np.random.default_rng(0).normal(size=(32, 4000)), y)
    means = scores.filter(like="mean_")
    assert np.allclose(scores["effect"], means.max(axis=1) - means.min(axis=1))
    assert 0.945 < covered(scores, 0) < 0.975


@pytest.mark.parametrize(("gross_errors", "in_top", "found"), [(0, 25, 22), (0.05, 23.5, 18)])
def test_recovery_and_false_discoveries_in_simulation(gross_errors, in_top, found):
    runs = []
    for seed in range(20):
        data = bg.simulate(gross_errors=gross_errors, random_state=seed)
        scores = bg.score_genes(data.X, data.y)
        true, called = scores.index.isin(data.informative), scores["q_value"].to_numpy() <= 0.1
        runs.append((true[:30].sum(), true[called].sum(), 1 - true[called].mean()))
    assert np.all(np.mean(runs, axis=0)[:2] >= [in_top, found])
    assert np.mean(runs, axis=0)[2] <= 0.12


@pytest.mark.parametrize("model", ["gaussian", "per-class-variance", "student", "discrete"])
@pytest.mark.parametrize("sizes", [(3, 3), (8, 24)])
def test_noise_gives_no_discoveries_as_a_rule(model, sizes):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], sizes)
    runs = [bg.score_genes(rng.normal(size=(len(y), 500)), y, model=model) for _ in range(20)]
    assert sum((scores["q_value"] <= 0.1).any() for scores in runs) <= 2


@pytest.mark.parametrize("effect_scale", [0.7, 2.0])
def test_probabilities_are_calibrated_whatever_the_effect_scale(effect_scale):
    rng, y, n = np.random.default_rng(0), np.arange(40) % 2, 20_000
    true = rng.random(n) < 0.2
    X = rng.normal(size=(40, n)) + np.outer(y, true * rng.normal(0, effect_scale, n))
    scores = bg.score_genes(X * np.sqrt(5 / rng.chisquare(5, n)), y, outliers=None).sort_index()
    assert scores.attrs["informative_share"] == pytest.approx(0.2, abs=0.03)
    assert scores.attrs["effect_scale"] == pytest.approx(effect_scale, rel=0.15)
    bands = pd.cut(scores["probability"], [0, 0.1, 0.3, 0.6, 0.9, 1])
    gaps = (scores["probability"] - true).groupby(bands, observed=True).mean()
    assert gaps.abs().max() < 0.07


def test_the_false_share_holds_when_many_genes_have_one_effect():
    data = bg.simulate(100, 3000, 900)
    scores = bg.score_genes(data.X, data.y)
    assert np.mean(~scores.index[scores["q_value"] <= 0.1].isin(data.informative)) < 0.1


def test_a_gene_needs_evidence_of_its_own_even_if_most_genes_differ():
    data = bg.simulate(40, 500, 450, effect=2)
    scores = bg.score_genes(data.X, data.y, model="student")
    assert (scores["probability"][scores["log_bf"] < 0] < 0.5).all()
    assert "Half of the genes" in scores.attrs["notes"][0]


def test_share_and_q_values_follow_their_definitions():
    log_bf = np.sort(np.random.default_rng(0).chisquare(1, 3000).round(1) - 2)[::-1]
    factors, found = np.exp(log_bf), discoveries(log_bf)
    best = optimize.minimize_scalar(
        lambda p: -np.log(1 - p + p * factors).sum() - stats.beta.logpdf(p, 2, 10), bounds=(0, 1)
    )
    assert found.prior.share == pytest.approx(best.x, rel=1e-3)
    assert found.probability == pytest.approx(
        best.x * factors / (1 - best.x + best.x * factors), abs=1e-3
    )
    assert found.q_value == pytest.approx(
        [1 - found.probability[log_bf >= b].mean() for b in log_bf]
    )


def test_widening_equals_refitting_and_p_values_are_the_moderated_t_tests():
    y, prior = np.repeat([0, 1], [4, 7]), bg.VariancePrior(3.0, 2.0)
    training = bg.Training.of(check(np.random.default_rng(0).normal(size=(11, 50)), y))
    narrow, wide = (bg.Gaussian(scale, prior).fit(training).log_bf for scale in (1, 2.5))
    family = NormalEvidence.of(28 / 11 * np.array([[1, -1], [-1, 1]]), 2.0, 13.0)
    assert family.widened(narrow, 2.5) == pytest.approx(wide)
    moments = training.moments
    t = np.diff(moments.mean, axis=0)[0] / np.sqrt((6 + moments.ss.sum(axis=0)) / 12 * 11 / 28)
    assert family.p_value(narrow) == pytest.approx(2 * stats.t.sf(np.abs(t), 12))


def test_a_plug_in_is_ranked_by_its_g_score_and_says_what_it_lacks(data):
    scores = bg.score_genes(data.X, data.y, model="mean-sd", outliers=None)
    by_class = data.X.groupby(data.y)
    expected = by_class.mean().diff().iloc[1].abs() / by_class.std().sum()
    assert np.allclose(scores["score"], expected.sort_values(ascending=False))
    assert scores[["log_bf", "probability", "q_value"]].isna().all(axis=None)
    assert "no marginal likelihood" in scores.attrs["notes"][0]


def test_other_scorings_rank_each_gene_alone_and_keep_the_evidence(data):
    def gap(X, y):
        return np.abs(X[y == 0].mean(axis=0) - X[y == 1].mean(axis=0))

    plain = bg.score_genes(data.X, data.y, outliers=None)
    for scoring in (bg.gene_score(gap), bg.set_score(lambda X, y: gap(X, y).max())):
        scores = bg.score_genes(data.X, data.y, outliers=None, scoring=scoring)
        assert np.allclose(scores["score"], plain["effect"].abs().sort_values(ascending=False))
        pd.testing.assert_frame_equal(scores.loc[plain.index, plain.columns], plain)


def test_a_sparse_marker_keeps_its_values():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = rng.normal(size=(40, 50))
    X[:, 0] = 0
    X[1:10:2, 0] = 4, 5, 6, 5.5, 4.5
    marker = bg.score_genes(X, y).loc[0]
    assert (marker["dropped"], marker["effect"]) == (0, 1.25)


@pytest.mark.parametrize("X", [np.ones((6, 3)), np.full((6, 1), np.nan)])
def test_nothing_to_compare(X):
    scores = bg.score_genes(X, np.arange(6) % 2)
    assert not scores[["log_bf", "probability"]].any(axis=None)
    assert "cannot be compared" in scores.attrs["notes"][0]


def test_a_users_bayes_factors_give_the_probabilities():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.normal(size=(60, 200))
    X[y == 1, 0] *= 8

    def spreads(X, y):
        """The log ratio of two variances against one, less half the log of the sample size."""
        each = sum(np.log(X[y == c].var(axis=0)) * 15 for c in (0, 1))
        return 30 * np.log(X.var(axis=0)) - each - np.log(60) / 2

    scoring = bg.gene_score(spreads, log_probability=True)
    scores = bg.score_genes(X, y, scoring=scoring, outliers=None)
    assert scores["log_bf"].sort_index().tolist() == pytest.approx(spreads(X, y))
    assert scores.index[scores["q_value"] < 0.01].tolist() == [0]
    assert scores["probability"].is_monotonic_decreasing


def test_a_quiet_gene_is_not_held_to_the_others_variance():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.normal(0, 0.5, (60, 1000))
    X[:, 0] = 0.02 * (rng.normal(size=60) + 1.5 * y)
    X[:, 1:21] /= 25
    scores = bg.score_genes(X, y)
    assert scores.index[scores["q_value"] < 0.05].tolist() == [0]
