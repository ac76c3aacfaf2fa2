import inspect
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.pipeline import make_pipeline

import bayesgenes as bg
from bayesgenes.analysis.preparation import TRANSFORMS
from bayesgenes.cli import main
from bayesgenes.cli.options import WORDS
from bayesgenes.models import MODELS
from bayesgenes.outliers.thompson import RULES
from bayesgenes.scores import SCORINGS
from bayesgenes.search import SEARCHES
from bayesgenes.validation.predictions import LOSSES

DATA = bg.simulate(n_samples=48, n_genes=80, n_informative=5, effect=2.5)
INTENSITIES = 2 ** (DATA.X + np.linspace(5, 13, 80))
SHEET = pd.DataFrame({"class": DATA.y, "split": ["train", "train", "test"] * 16})
FILES = "values.tsv --samples sheet.tsv --label class"


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def table(source):
    return pd.read_csv(source, sep="\t", index_col=0)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("study"))
        INTENSITIES.T.to_csv("values.tsv", sep="\t", index_label="gene")
        SHEET.to_csv("sheet.tsv", sep="\t", index_label="sample")
        symbols = pd.Series("ABL1", DATA.informative[:1], name="symbol")
        symbols.to_csv("genes.tsv", sep="\t", index_label="gene")
        yield


@pytest.fixture(scope="module")
def analysed(folder):
    return run(
        f"analyze {FILES} --keep split=train --annotation genes.tsv --cv 3 --seed 5 --out a/b"
    )


def test_the_demo_finds_abl1():
    result = run("demo --out demo")
    assert result.exit_code == 0
    assert "There is a clear signal." in result.stdout
    best = table("demo/genes.tsv")[:3]
    assert set(best["id"]) == {"1636_g_at", "39730_at", "1635_at"}
    assert list(best.index) == [f"{probe} (ABL1)" for probe in best["id"]]
    assert "rank 1, 2 and 3" in result.stdout


def test_the_comparison_of_estimators_is_an_option():
    run(f"analyze {FILES} -k 3 --search top-k --cv 2 --compare-estimators --out estimators")
    assert "Which robust estimator is best?" in Path("estimators/report.html").read_text("utf-8")


def test_analyze_does_what_python_does(analysed):
    assert analysed.exit_code == 0
    assert "raw intensities" in analysed.stdout
    assert f"{DATA.informative[0]} (ABL1)" in analysed.stdout
    data = bg.read("values.tsv", "sheet.tsv", "class", keep={"split": "train"})
    expected = bg.analyze(data, cv=3, random_state=5).predictions
    np.testing.assert_allclose(table("a/b/predictions.tsv")["p_A"], expected["p_A"], rtol=1e-5)


def test_predict_scores_labelled_samples(analysed):
    result = run(f"predict a/b/model.json {FILES} --drop split=train --out new.tsv")
    written = table("new.tsv")
    right = (written["predicted"] == DATA.y[written.index]).sum()
    assert right >= 15
    assert f"{right} of 16 are right." in result.stdout
    report = Path("new.report.html").read_text()
    assert all(part in report for part in ("16 new samples", "Decision curve", "Sensitivity"))
    assert not Path("new.model.json").exists()


def test_predict_matches_genes_by_id_in_either_orientation(analysed):
    INTENSITIES.iloc[:, ::-1].assign(extra=1.0).to_csv("turned.csv", index_label="id")
    first, second = (run(f"predict a/b/model.json {name}") for name in ("values.tsv", "turned.csv"))
    assert first.stdout == second.stdout
    assert table(io.StringIO(first.stdout)).index.tolist() == DATA.X.index.tolist()


def test_predict_names_missing_genes(analysed):
    INTENSITIES.drop(columns=DATA.informative[1:4]).to_csv("short.csv", index_label="id")
    result = run("predict a/b/model.json short.csv")
    assert result.exit_code == 1
    assert all(gene in result.stderr for gene in DATA.informative[1:4])


def test_predict_warns_of_another_scale_in_one_line():
    bg.save_model(bg.NaiveBayes(5).fit(DATA.X, DATA.y), "logged.json")
    result = run("predict logged.json values.tsv --out wrong.tsv")
    assert result.exit_code == 0
    assert result.stderr.startswith("Warning: Off the scale")
    assert result.stderr.endswith("log them.\n")
    assert result.stderr.count("\n") == 1
    assert table("wrong.tsv")["predicted"].isna().all()


def test_predict_adapts_when_it_must_and_can():
    bg.save_model(bg.NaiveBayes(5).fit(DATA.X, DATA.y), "logged.json")
    other = 2 * DATA.X + np.linspace(0, 16, 80)
    other.assign(kind=DATA.y).to_csv("other.csv", index_label="id")
    result = run("predict logged.json other.csv --label kind --out other.tsv")
    assert "The model was adapted" in result.stdout
    assert (table("other.tsv")["predicted"] == DATA.y).mean() > 0.95
    saved = bg.load_model("other.model.json").predict_proba(other)
    np.testing.assert_allclose(table("other.tsv")[["p_A", "p_B"]], saved, rtol=1e-5)
    assert "A 30%, B 70%" in run("predict logged.json other.csv --share A=.3 --share B=.7").stderr

    other[:4].to_csv("few.csv", index_label="id")
    other.assign(who=["p", "q"] * 24).to_csv("two.csv", index_label="id")
    for line in ("few.csv", "other.csv --no-adapt", "two.csv --group who"):
        result = run(f"predict logged.json {line}")
        assert "can be adapted to 10 or more" in result.stderr
        assert (table(io.StringIO(result.stdout))["p_A"] == 0.5).all()


@pytest.mark.parametrize("values", [INTENSITIES, INTENSITIES.round()], ids=["arrays", "counts"])
def test_a_short_list_predicts_from_a_panel_of_its_genes_and_the_stable_ones(values):
    values = values * np.geomspace(1, 4, 48).round()[:, None]
    found = bg.analyze(bg.Dataset(values, DATA.y), k=3, cv=2)
    assert found.settings["scoring"] == "projection"
    assert "A list of 3 keeps" in found.summary()
    bg.save_model(found.model, "three.json")
    genes, stable = found.model[-1].genes_, found.model[0].stable_genes_
    values[genes].to_csv("three.csv", index_label="id")
    assert f"or add the genes {stable[0]!r}" in run("predict three.json three.csv").stderr
    values[genes.union(stable)].to_csv("three.csv", index_label="id")
    written = table(io.StringIO(run("predict three.json three.csv").stdout))
    assert (written["predicted"] == found.model.predict(values)).mean() > 0.93


def test_predict_takes_a_model_with_numbers_for_ids():
    X = DATA.X.set_axis(np.arange(80) * 3 + 100, axis=1)
    fitted = bg.NaiveBayes(5).fit(X, pd.factorize(DATA.y)[0])
    bg.save_model(fitted, "numbers.json")
    X.T.iloc[::-1].to_csv("numbers.csv", index_label="gene")
    written = table(io.StringIO(run("predict numbers.json numbers.csv").stdout))
    np.testing.assert_allclose(written[["p_0", "p_1"]], fitted.predict_proba(X), rtol=1e-5)


@pytest.mark.parametrize("transform", [bg.LogIntensity(), bg.LibrarySize()])
def test_predict_flags_logarithms_given_to_a_model_of_raw_values(transform):
    bg.save_model(make_pipeline(transform, bg.NaiveBayes(5)).fit(INTENSITIES, DATA.y), "raw.json")
    np.log2(INTENSITIES).to_csv("logs.csv", index_label="id")
    (INTENSITIES / INTENSITIES.max(axis=None)).to_csv("small.csv", index_label="id")
    result = run("predict raw.json logs.csv")
    assert "look like logarithms" in result.stderr
    assert table(io.StringIO(result.stdout))["off_scale"].all()
    assert "logarithms" not in run("predict raw.json small.csv").stderr


def test_reference_genes_and_trusted_genes_are_options():
    is_b = (DATA.y == "B").to_numpy()[:, None]
    means = 500 * np.where(is_b & (np.arange(24) >= 2), 3, 1)
    panel = pd.DataFrame(np.random.default_rng(0).poisson(means), SHEET.index).add_prefix("g")
    panel.assign(relapsed=is_b.ravel() * 1).T.to_csv("panel.tsv", sep="\t", index_label="gene")
    given = "panel.tsv --samples sheet.tsv --label class --reference-gene g0 --reference-gene g1"
    refusal = run(f"analyze {given} --out panel").stderr
    assert re.search("'relapsed'.*--metadata.*--trusted-gene", refusal)
    run(f"analyze {given} --trusted-gene relapsed -k 3 --cv 2 --out panel")
    effects = table("panel/genes.tsv")["effect"].abs()
    assert effects[panel.columns[2:]].median() == pytest.approx(np.log2(3), abs=0.05)
    for command in ("outliers", "compare -k 3 --cv 2"):
        assert "median ratios over g0, g1)" in run(f"{command} {given}").stdout


def test_predict_never_takes_one_copy_of_a_repeated_id_for_another():
    marker, noise = DATA.informative[0], DATA.X.columns.difference(DATA.informative)[0]
    X = DATA.X[[marker, *DATA.X.columns.drop(marker)]].rename(columns={noise: marker})
    fitted = bg.NaiveBayes(5).fit(X, DATA.y)
    bg.save_model(fitted, "copies.json")
    numbered = X.set_axis(fitted.all_genes_, axis=1)
    without = numbered.assign(**{marker: np.nan, f"{marker}#2": np.nan})
    for written, read_as in [
        (X, numbered),
        (numbered.iloc[:, ::-1], numbered),
        (X.iloc[:, ::-1], without),
        (X.iloc[:, 1:], without),
    ]:
        written.T.to_csv("copies.csv", index_label="gene")
        result = run("predict copies.json copies.csv")
        found = table(io.StringIO(result.stdout))[["p_A", "p_B"]]
        np.testing.assert_allclose(found, fitted.predict_proba(read_as), rtol=1e-5)
        assert ("Predicting without" in result.stderr) == (read_as is without)


def test_predict_copes_with_awkward_classes_and_a_blank_sample():
    y = DATA.y.map({"A": "typical", "B": "atypical"})
    fitted = bg.NaiveBayes(5).fit(DATA.X, y)
    bg.save_model(fitted, "typical.json")
    X = DATA.X.copy()
    X.iloc[0] = np.nan
    X.assign(kind=y.str.upper()).to_csv("typical.csv", index_label="id")
    result = run("predict typical.json typical.csv --label kind")
    written = table(io.StringIO(result.stdout))
    assert f"{(written['predicted'] == y).sum()} of 48 are right." in result.stderr
    assert f"has a value in {X.index[0]!r}" in result.stderr
    np.testing.assert_allclose(written["p_typical"], fitted.predict_proba(X)[:, 1], rtol=1e-5)
    expected = fitted.diagnose(X)["p_typical"]
    np.testing.assert_allclose(written["p_typical_of_class"], expected, rtol=1e-5)


def test_a_level_for_thompson_counts_even_if_it_is_the_usual_one():
    assert run(f"analyze {FILES} --outliers none --alpha 0.01 --out never").exit_code == 2


def test_skipping_every_line_is_named_as_the_cause():
    assert "empty after --skip-lines 500" in run(f"outliers {FILES} --skip-lines 500").stderr


def test_outliers_names_the_bad_array():
    data = bg.simulate(n_samples=48, n_genes=400, bad_arrays=1)
    data.X.T.to_csv("spoilt.csv", index_label="gene")
    result = run("outliers spoilt.csv --samples sheet.tsv --label class --alpha 0.001 --out o")
    assert "alpha=0.001" in result.stdout
    assert list(table("o/outliers_by_sample.tsv").query("bad").index) == list(data.bad_samples)


def test_compare_equals_a_comparison_of_pipelines():
    result = run(f"compare {FILES} -k 1 -k 5 --model huber --cv 3 --out c")
    written = table("c/comparison.tsv")
    assert len(written) == 3
    assert written.index[0] in result.stdout
    pipeline = make_pipeline(bg.LogIntensity(), bg.NaiveBayes(5, model="huber"))
    expected = bg.cross_validate(pipeline, INTENSITIES, DATA.y, cv=3).log_loss
    assert written["log_loss"]["NaiveBayes(k=5, model=huber)"] == pytest.approx(expected, rel=1e-5)


def test_robustness_ranks_estimators():
    assert run(f"robustness {FILES} --only estimators -k 5 --cv 3 --out r").exit_code == 0
    assert set(table("r/estimators.tsv").index) == set(bg.robustness.ESTIMATORS)


def test_robustness_fits_the_gene_asked_for():
    gene = DATA.informative[0]
    options = f"--only likelihoods --likelihood normal --draws 50 --gene {gene} --out r"
    assert run(f"robustness {FILES} --annotation genes.tsv {options}").exit_code == 0
    effects = table("r/likelihood_effects.tsv")
    assert effects["gene"].tolist() == [f"{gene} (ABL1)"]
    assert abs(effects["effect"].item()) == pytest.approx(2.5, abs=0.8)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("analyse", 2, "No such command"),
        (f"analyze {FILES}", 2, "Missing option '--out'"),
        ("analyze absent.tsv --out x", 2, "'absent.tsv' does not exist"),
        (f"analyze {FILES} --model normal --out x", 2, "'gaussian'"),
        (f"analyze {FILES} -k 0 --out x", 2, "at least 1, or auto"),
        (f"analyze {FILES} --merge A --out x", 2, "needs an = sign"),
        (f"analyze {FILES} --keep s1 --keep split=test --out x", 2, "not both"),
        (f"analyze {FILES} --outliers none --alpha 0.1 --out x", 2, "--outliers is none"),
        (f"analyze {FILES} --merge A=B --out x", 1, "only one class"),
        (f"analyze {FILES} --model huber --scoring evidence --out x", 1, '--scoring "g-score"'),
        ("analyze values.tsv --samples sheet.tsv --out x", 1, "--label set to one of 'class'"),
        ("predict sheet.tsv values.tsv", 1, "not a bayesgenes model"),
        (f"robustness {FILES} --gene absent", 1, "'absent'"),
    ],
)
def test_errors_are_one_line(line, status, message):
    result = run(line)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"analyze {FILES} --out sheet.tsv", "is not a folder"),
        (f"compare {FILES} --out sheet.tsv/below", "is not a folder"),
        (f"analyze {FILES} --annotation genes.tsv --out .", "replace the input genes.tsv"),
        ("predict sheet.tsv values.tsv --out values.tsv", "replace the input values.tsv"),
    ],
)
def test_an_unusable_destination_is_refused_before_reading(line, message, monkeypatch):
    monkeypatch.setattr("bayesgenes.cli.files.read_data", pytest.fail)
    result = run(line)
    assert result.exit_code == 1
    assert message in result.stderr


def test_an_interrupt_leaves_earlier_results(analysed, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = table("a/b/genes.tsv")
    monkeypatch.setattr("bayesgenes.analysis.report.images", interrupt)
    assert run(f"analyze {FILES} --cv 2 -k 3 --out a/b").exit_code == 130
    pd.testing.assert_frame_equal(table("a/b/genes.tsv"), before)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bayesgenes", "analyze", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--samples" in result.stdout
    assert not {"numpy", "pandas", "matplotlib", "jinja2"} & set(result.stderr.split())


def test_version():
    assert bg.__version__ in run("--version").stdout


def test_the_words_are_those_of_python():
    from bayesgenes.robustness.likelihoods.families import BUILT_IN

    known = {
        "model": MODELS,
        "scoring": ["auto", *SCORINGS],
        "search": ["auto", *SEARCHES],
        "transform": ["auto", *TRANSFORMS],
        "metric": [*LOSSES, "auc"],
        "rule": RULES,
        "likelihood": BUILT_IN,
    }
    assert {name: set(WORDS[name]) for name in known} == {n: set(w) for n, w in known.items()}


@pytest.mark.parametrize("command", ["analyze", "predict", "outliers", "compare", "robustness"])
def test_every_option_of_read_is_offered(command):
    offered = {parameter.name for parameter in main.commands[command].params}
    assert set(inspect.signature(bg.read).parameters) - offered == {"known_genes"}
