"""Gaps and outliers are evidence when they follow the class, and only then."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesgenes as bg

classifiers = pytest.mark.parametrize("classifier", [bg.NaiveBayes, bg.ModelAverage])


def subgroup(rng, sizes, share):
    y = np.repeat([0, 1], sizes)
    X = rng.normal(size=(len(y), 2000))
    for gene in range(10):
        X[sizes[0] + rng.permutation(sizes[1])[: round(share * sizes[1])], gene] += 6
    return X, y


def on_off(rng, n_genes=500):
    y = np.repeat([0, 1], 20)
    X = rng.normal(20, 1, (40, n_genes))
    X[:20, :20] = np.nan
    return pd.DataFrame(X).add_prefix("p"), y


@pytest.mark.parametrize(
    ("sizes", "share"), [((200, 200), 0.15), ((50, 50), 0.3), ((80, 20), 0.45)]
)
@pytest.mark.filterwarnings("ignore:Over a quarter")
def test_markers_of_a_subgroup_rank_first_and_predict(sizes, share):
    rng = np.random.default_rng(0)
    (X, y), new = subgroup(rng, sizes, share), subgroup(rng, np.multiply(sizes, 2), share)
    scores = bg.score_genes(X, y)
    assert (scores.index[:10] < 10).sum() >= 9
    dropped = scores.iloc[:10].query("dropped > 5")
    assert len(dropped) > 5
    assert (dropped["log_bf_outliers"] > dropped["log_bf_values"]).all()
    assert np.allclose(scores.filter(like="log_bf_").sum(axis=1), scores["log_bf"])
    assert (scores["higher_in"][range(10)] == 1).all()
    for classifier in (bg.NaiveBayes, bg.ModelAverage):
        plain = classifier(outliers=None).fit(X, y).score(*new)
        assert classifier().fit(X, y).score(*new) >= plain - 0.02


def test_a_probe_whose_outliers_are_all_of_one_class_is_found():
    data = bg.datasets.leukemia()
    assert bg.score_genes(data.X, data.y).loc["36119_at", "q_value"] < 0.05


@classifiers
def test_on_off_proteins_rank_first_and_predict(classifier, tmp_path):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = on_off(rng), on_off(rng)
    scores = bg.score_genes(X, y)
    assert set(scores.index[scores["q_value"] < 0.01]) == set(X.columns[:20])
    assert (scores["higher_in"].iloc[:20] == 1).all()
    assert set(bg.select(X, y, k=20).genes) == set(X.columns[:20])
    fitted = classifier().fit(X, y)
    assert fitted.score(X_new, y_new) == 1
    bg.save_model(fitted, tmp_path / "model.json")
    loaded = bg.load_model(tmp_path / "model.json")
    assert np.array_equal(loaded.predict_proba(X_new), fitted.predict_proba(X_new))


def test_a_gene_that_was_not_measured_is_not_taken_for_undetected():
    X, y = on_off(np.random.default_rng(0))
    fitted = bg.NaiveBayes(1).fit(X, y)
    typo = pd.DataFrame({fitted.genes_[0]: [1e9]})
    with pytest.warns(UserWarning, match="set aside"):
        assert fitted.predict_proba(typo)[0] == pytest.approx([0.5, 0.5])


def test_undetermined_in_a_qpcr_table(tmp_path):
    values = np.random.default_rng(0).normal(25, 0.5, (30, 16)).round(2)
    table = pd.DataFrame(values.astype(str)).add_prefix("S").rename("G{}".format)
    table.iloc[4, :8] = "Undetermined"
    table.to_csv(tmp_path / "ct.csv", index_label="Detector")
    scores = bg.score_genes(
        bg.read(tmp_path / "ct.csv", samples_in="columns").X, np.repeat(["a", "b"], 8)
    )
    assert scores.index[scores["q_value"] < 0.1].tolist() == ["G4"]


@pytest.mark.parametrize("kind", ["random", "one array", "one class"])
def test_no_gene_is_found_for_gaps_that_are_not_its_own(kind):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 20)
    rates = {"random": np.full(40, 0.3), "one array": 0.4 * (np.arange(40) == 0)}
    rate = rates.get(kind, 0.4 - 0.35 * y)
    X = np.where(rng.random((40, 2000)) < rate[:, None], np.nan, rng.normal(size=(40, 2000)))
    scores = bg.score_genes(X, y)
    assert scores["q_value"].min() > 0.1
    assert np.exp(scores["log_bf_undetected"]).mean() < 1.1


def test_gaps_that_follow_a_batch_are_not_the_classes():
    rng, batches = np.random.default_rng(0), np.repeat([0, 1], 40)
    y = np.repeat([0, 1, 0, 1], [34, 6, 6, 34])
    X = rng.normal(size=(80, 1000))
    X[batches == 0, :5], X[y == 0, 5] = np.nan, np.nan
    for model in ("gaussian", "discrete"):
        with pytest.warns(UserWarning, match="partly"):
            scores = bg.score_genes(X, y, batches=batches, model=model)
        assert scores.index[scores["q_value"] < 0.1].tolist() == [5]


def test_the_evidence_of_gaps_is_a_beta_binomial_against_a_hypergeometric():
    y = np.repeat([0, 1], [12, 8])
    X = np.random.default_rng(0).normal(size=(20, 3))
    X[[0, *range(13, 20)], 0] = np.nan
    ratio = stats.betabinom.pmf(1, 8, 0.3, 0.2) / stats.hypergeom.pmf(1, 20, 12, 8)
    found = bg.score_genes(X, y, outliers=None)["log_bf_undetected"]
    assert found.sort_index().tolist() == pytest.approx([np.log(ratio / 9), 0, 0])


def test_a_users_density_for_nan_is_used():
    class Detection(bg.Model):
        def fit(self, training):
            gaps = pd.DataFrame(np.isnan(training.X)).groupby(training.y).mean()
            return Rates(gaps.to_numpy().clip(0.05, 0.95))

    class Rates(bg.Fit):
        explains_gaps = True

        def __init__(self, rates):
            self.rates, self.log_bf = rates, np.ptp(rates, axis=0)

        def log_density(self, X_new, genes):
            rates = self.rates[:, genes]
            return np.log(np.where(np.isnan(X_new[:, None, genes]), rates, 1 - rates))

    X, y = on_off(np.random.default_rng(0), 50)
    fitted = bg.NaiveBayes(1, model=Detection(), calibrate=False).fit(X, y)
    assert fitted.predict_proba(X)[0] == pytest.approx([0.95, 0.05])
    assert bg.score_genes(X, y, model=Detection())["log_bf"].iloc[0] == pytest.approx(0.9)


@pytest.mark.parametrize("meant", [False, True])
def test_nan_that_only_falls_through_a_comparison_is_ignored(meant):
    class Above(bg.Model):
        def fit(self, training):
            def log_density(X_new, genes):
                values = X_new[:, None, genes]
                density = np.log(np.where(values > 0, [[0.2], [0.8]], [[0.8], [0.2]]))
                return np.where(np.isnan(values) & meant, np.log([[0.1], [0.3]]), density)

            return SimpleNamespace(log_bf=np.ones(training.n_genes), log_density=log_density)

    X, y = np.random.default_rng(0).normal(size=(20, 1)), np.arange(20) % 2
    fitted = bg.NaiveBayes(1, model=Above(), calibrate=False).fit(X, y)
    assert fitted.predict_proba([[np.nan]])[0] == pytest.approx(
        [0.25, 0.75] if meant else [0.5, 0.5]
    )


@pytest.mark.parametrize("classifier", [bg.NaiveBayes(5), bg.ModelAverage()])
def test_an_on_off_gene_that_is_absent_is_no_evidence(classifier):
    y = np.arange(140) % 2
    X = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (140, 50))).add_prefix("g")
    X.loc[y == 0, "g0"] = np.nan
    X.loc[y == 1, "g1"] += 4
    classifier.fit(X[:40], y[:40])
    new, y_new = X[40:], y[40:]
    with pytest.raises(ValueError, match="add it as a column of NaN"):
        classifier.predict(new.drop(columns="g1"))
    with pytest.raises(ValueError, match=r"pass X\.T"):
        classifier.predict(new.T)

    def for_second_class(X):
        terms = classifier.explain(X)
        return (terms["log_odds"] * (terms["predicted"] - terms["against"])).unstack()

    undetected, lacking = for_second_class(new.assign(g0=np.nan)), new.drop(columns="g0")
    assert (undetected["g0"] < -0.5).all()
    with pytest.warns(UserWarning, match="without 'g0'"):
        log_proba = classifier.predict_log_proba(lacking)
    assert np.allclose(log_proba @ [-1, 1], undetected.drop(columns="g0").sum(axis=1))
    with pytest.warns(UserWarning, match="without 'g0'"):
        assert (for_second_class(lacking)["g0"] == 0).all()
    with pytest.warns(UserWarning, match="without 'g0'"):
        assert classifier.adapt(2 * lacking).score(2 * lacking, y_new) > 0.9


def test_an_on_off_gene_needs_only_one_detected_value():
    X, y = on_off(np.random.default_rng(0))
    varying = bg.score_genes(X, y).loc["p0", "log_bf_undetected"]
    X.iloc[20:, :20] = 7.0
    scores = bg.score_genes(X, y)
    assert scores.loc["p0", "log_bf"] == pytest.approx(varying)
    assert scores.loc["p0", "q_value"] < 1e-6
    assert bg.NaiveBayes(k=5).fit(X, y).score(X, y) == 1


@classifiers
@pytest.mark.parametrize("design", [{}, {"batches": np.arange(40) % 2}])
def test_any_value_of_an_on_off_gene_that_was_constant_is_detected(classifier, design, tmp_path):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = on_off(rng), on_off(rng)
    X.iloc[20:, :20] = 20.1
    bg.save_model(classifier().fit(X, y, **design), tmp_path / "model.json")
    found = bg.load_model(tmp_path / "model.json").diagnose(X_new, **design)
    assert (found["predicted"] == y_new).all()
    assert found["probability"].min() > 0.9
    assert found["set_aside"].max() == 0


@pytest.mark.parametrize(("n", "shallower"), [(50, 0.5), (20, 1), (20, 3)])
def test_a_class_with_less_depth_has_no_markers_at_the_detection_limit(n, shallower):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], n)
    for _ in range(4):
        X = rng.normal(8, 2, 1000) + rng.normal(size=(2 * n, 1000)) * rng.lognormal(-0.5, 0.5, 1000)
        seen = X + (rng.normal(0, 0.3, 2 * n) - shallower * y)[:, None] > rng.normal(
            6, 0.3, X.shape
        )
        scores = bg.score_genes(np.where(seen, X, np.nan), y)
        assert scores.query("log_bf_undetected > 0 and q_value <= 0.1").empty


def test_markers_of_a_subgroup_are_listed_as_often_as_without_the_outlier_rule():
    runs = [subgroup(np.random.default_rng(seed), (50, 50), 0.3) for seed in range(5)]
    default, plain = (
        sum(
            (bg.score_genes(*run, outliers=rule)["q_value"][range(10)] <= 0.1).sum() for run in runs
        )
        for rule in ("auto", None)
    )
    assert default >= max(plain, 40)
