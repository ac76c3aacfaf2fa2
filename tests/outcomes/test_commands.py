import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bayesgenes as bg
from bayesgenes.cli import main


@pytest.fixture
def sheet(X, y):
    return y.to_frame().assign(site=np.arange(80) % 2, age=X.pop("g00")).rename_axis("sample")


def run(*words):
    found = CliRunner().invoke(main, [str(word) for word in words])
    assert found.exit_code == 0, found.output
    return found.output


def test_files_are_analysed_and_the_saved_model_predicts(X, sheet, kind, tmp_path):
    X.T.to_csv(values := tmp_path / "values.csv")
    sheet[::-1].to_csv(samples := tmp_path / "sheet.csv")
    words = {"continuous": "--label outcome --continuous", "survival": "--time time --event event"}
    given = [values, "--samples", samples, *words[kind].split(), "--batch", "site"]
    said = run("analyze", *given, "--covariate", "age", "--cv", 3, "-k", 2, "--out", tmp_path / "a")
    assert "There is a clear signal." in said
    assert "2 genes hold up." in said
    assert "On batches held out whole" in said
    report = (tmp_path / "a" / "report.html").read_text("utf-8")
    assert {"continuous": "against its held-out", "survival": "Kaplan–Meier"}[kind] in report
    assert "classif" not in report.split("<h2>Methods")[0]

    said = run("predict", tmp_path / "a" / "model.json", *given, "--out", tmp_path / "new.tsv")
    table = pd.read_csv(tmp_path / "new.tsv", sep="\t", index_col=0)
    model = bg.load_model(tmp_path / "a" / "model.json")
    expected = model.predict(X, covariates=sheet[["age"]], batches=sheet["site"])
    np.testing.assert_allclose(table["predicted"], expected, rtol=1e-4)
    assert "95% interval" in said
    assert "<img" in (tmp_path / "new.report.html").read_text("utf-8")


def test_numbers_given_as_classes_are_pointed_to_the_option(X, tmp_path):
    X.pop("g00").rename_axis("sample").to_csv(sheet := tmp_path / "sheet.csv")
    X.T.to_csv(values := tmp_path / "values.csv")
    words = ["analyze", values, "--samples", sheet, "--label", "g00", "--out", tmp_path / "a"]
    assert "pass --continuous." in CliRunner().invoke(main, list(map(str, words))).output


def test_counts_without_a_signal_are_analysed(outcome):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(rng.lognormal(4, 1, 80) * rng.lognormal(0, 0.2, (30, 1))))
    data = bg.Dataset(counts, outcome(np.zeros(30)))
    found = bg.analyze(data, cv=2, n_jobs=1)
    assert not found.signal.found
    assert found.settings["transform"] == "LibrarySize()"
    assert "not clearly better" in found.summary()
    assert "outcome" in data.summary()


def test_a_copy_of_the_outcome_among_the_genes_is_refused(X, y):
    X["days"] = 365 * y.to_frame().iloc[:, 0]
    with pytest.raises(ValueError, match="'days', so that is likely a copy of the outcome"):
        bg.analyze(bg.Dataset(X, y))


def test_sheets_give_the_right_events_or_a_clear_error():
    values = pd.DataFrame(np.eye(4), [*"abcd"], [*"wxyz"])
    sheet = pd.DataFrame({"id": [*"dcba"], "t": [4, 3, 2, 0], "status": [1, 2, 2, 1]})
    with pytest.raises(ValueError, match=r"status=2\."):
        bg.read(values, sheet, time="t", event="status")
    y = bg.read(values, sheet, time="t", event="status=2").y
    assert (y.time.tolist(), y.event.tolist()) == ([0, 2, 3, 4], [False, True, True, False])
    assert bg.read(values, sheet, "t", continuous=True).to_frame()["outcome"].tolist() == [
        0,
        2,
        3,
        4,
    ]
    for changes, options, message in [
        ({"t": [4, None, 2, 0]}, {"time": "t", "event": "status=2"}, "'t' is missing for .*'c'"),
        ({}, {"time": "t"}, "both time= and event="),
        ({}, {"continuous": True}, "needs label="),
        ({}, {"time": "t", "event": "status=3"}, "no sample has"),
    ]:
        with pytest.raises(ValueError, match=message):
            bg.read(values, sheet.assign(**changes), **options)
