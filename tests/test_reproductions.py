"""Every reproduction runs from its command line, on a small folder whose answers are known."""

import importlib
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import bayesgenes as bg

N_GENES, N_TRUE = 120, 12


def write_set(folder, name, X, y, **columns):
    place = folder / "sets" / name
    place.mkdir(parents=True)
    X.T.rename_axis("gene").to_csv(place / "expression.tsv.gz", sep="\t")
    sheet = pd.DataFrame({"class": y, **columns}).rename_axis("sample")
    sheet.to_csv(place / "samples.tsv", sep="\t")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Clear signal, except in shipp_outcome (noise) and with gross errors in vantveer."""
    folder = tmp_path_factory.mktemp("data")
    breast = bg.simulate(34, N_GENES, N_TRUE, effect=3, gross_errors=0.03, missing=0.02)
    write_set(folder, "vantveer", breast.X, breast.y, split=["train"] * 30 + ["test"] * 4)
    (folder / "formats").mkdir()
    listed = [*breast.informative, "not on the array"]
    published = pd.DataFrame({"accession #": listed, "correlation": 0.5})
    with open(folder / "formats" / "415530a-s9.xls", "wb") as file:
        published.to_excel(file, engine="openpyxl")  # nothing writes the old format any more

    noise = bg.simulate(20, 1000, 0)
    write_set(folder, "shipp_outcome", 2 ** (noise.X + 10), noise.y)
    cervix = bg.simulate(16, N_GENES, N_TRUE, effect=3)
    counts = (2 ** (cervix.X + 8)).round()
    write_set(folder, "cervical_mirna", counts, cervix.y, patient=np.arange(16) // 2)
    prostate = bg.simulate(36, N_GENES, N_TRUE, effect=3)
    classes = prostate.y.astype(str).mask(np.arange(36) < 2, "metastasis")
    write_set(folder, "lapointe", prostate.X, classes, patient=np.arange(36) // 2)
    return folder


@pytest.fixture(autouse=True)
def examples_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])


def example(name):
    return importlib.import_module(f"examples.reproductions.{name}")


@pytest.fixture
def run(folder, tmp_path, monkeypatch):
    def run(name, index_columns=2):
        monkeypatch.setattr(sys, "argv", [name, str(folder), str(tmp_path / "out"), "--quick"])
        monkeypatch.delitem(sys.modules, f"examples.reproductions.{name}", raising=False)
        runpy.run_module(f"examples.reproductions.{name}", run_name="__main__")
        assert plt.imread(tmp_path / "out" / f"{name}.png").std() > 0
        return pd.read_table(tmp_path / "out" / f"{name}.tsv", index_col=list(range(index_columns)))

    return run


def test_biased_selection_finds_a_signal_in_noise(run):
    noise = run("selection_bias").loc["shipp_outcome (labels inferred)", "mean"]
    assert noise["biased"] < 15 < 30 < noise["unbiased"]


def test_outlier_detection_helps_when_there_are_gross_errors(run):
    table = run("outlier_detection")
    assert list(table.loc["vantveer"].index) == ["NB", "NB+OD 1e-02", "NB+OD 1e-05", "KNN"]
    assert table.loc[("vantveer", "NB+OD 1e-02"), "difference"] < 0
    assert sum("labels inferred" in name for name in table.index.unique("set")) == 2


def test_the_simulation_puts_confidence_on_true_genes(run):
    means = run("simulation")["mean"]
    assert means["RSN(5)", "share of confidence on true genes"] > 0.9
    assert means["RSN(30)", "true genes with confidence >= 0.5"] > 20


def test_error_is_least_near_the_true_number_of_genes(run):
    assert 20 <= run("model_complexity").loc["simulation", "mean"].idxmin() <= 100


def test_annealing_and_stepwise_search_are_equally_accurate(run):
    table = run("accuracy_table")
    assert len(table) == 8
    assert (table["mean"] > 80).all()
    assert (table.xs("SW-RSN(5)", level="method")["difference"] == 0).all()


def test_only_the_short_schedule_disagrees_with_itself(run):
    table = run("gene_confidences", index_columns=1)
    assert table["converged"].equals(table["exact"])
    between_runs = table.loc["share of variation between runs"]
    assert between_runs["converged"] == 0 < between_runs["20 moves"]


def test_planted_prognosis_genes_are_recovered(run):
    found = run("prognosis_genes", index_columns=1)["default"]
    assert found["published genes in the data"] == N_TRUE
    assert found[f"published genes in our top {N_TRUE + 1}"] >= N_TRUE - 1
    assert found["published genes with p_adjusted < 0.05"] >= N_TRUE - 2


def test_the_open_questions_are_paired_over_sets(run):
    table = run("open_questions")
    assert set(table.loc["naive Bayes: log loss"].index) > set(bg.robustness.ESTIMATORS)
    assert table.index.unique("measure").size == 5
    assert np.allclose(table["mean"], table[["vantveer", "lapointe"]].mean(axis=1), atol=1e-3)


def test_studies_are_cut_to_the_talks_samples(folder):
    studies = example("studies")
    assert len(studies.load(folder, "vantveer")[0]) == 30
    X, y, patients = studies.subset(*studies.load(folder, "lapointe"), seed=0)
    assert X.index.nunique() == 25
    assert y.nunique() == 2
    assert X.index.equals(y.index)
    assert X.index.equals(patients.index)


def test_accumulated_distances_agree_with_scikit_learn():
    data, patients = bg.simulate(16, 30, 5, missing=0.05), np.arange(16) // 2
    wrong = example("outlier_detection").neighbour_misses(data.X, data.y, patients, 8)
    selector = bg.GeneSelector(model="mean-sd", outliers=None)
    pipeline = make_pipeline(selector, SimpleImputer(), KNeighborsClassifier(5))
    folds = example("studies").leave_one_out(data.y, patients)
    curve = bg.error_curve(pipeline, data.X, data.y, k=[1, 8], cv=folds, n_jobs=1)
    assert wrong.any()
    assert np.array_equal(wrong[[0, 7]], example("paired").misses(curve))


def test_stepwise_regression_adds_the_gene_that_a_refit_would():
    data = bg.simulate(30, 20, 5, correlation=0.6, block_size=5)
    X, y = data.X.to_numpy(), pd.factorize(data.y)[0]
    chosen = []
    for _ in range(4):
        sets = [[*chosen, gene] for gene in range(20) if gene not in chosen]
        chosen = max(sets, key=lambda s: LinearRegression().fit(X[:, s], y).score(X[:, s], y))
    assert example("stepwise_regression").StepwiseRegression(4).fit(X, data.y).genes_ == chosen


def test_paired_intervals_are_student_s_and_count_a_patient_once():
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=["a", "b"])
    expected = stats.ttest_rel(values["b"], values["a"]).confidence_interval()
    for rows in (values, pd.concat([values, values])):
        found = example("paired").against(rows, "a").loc["b", ["low", "high"]]
        assert np.allclose(found, expected)


def test_the_accuracy_benchmark_draws_its_own_folds(folder):
    panel = importlib.import_module("examples.benchmarks.panel")
    rows = list(panel.on_new_folds(folder, panel.PANEL, ["lapointe"]))
    assert [row["method"] for row in rows] == ["ModelAverage", "NaiveBayes", "ridge"]
    assert rows[0]["log_loss"] < np.log(2)
