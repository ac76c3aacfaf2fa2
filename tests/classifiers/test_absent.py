"""New data from another annotation: other versions of the ids, and a few genes fewer."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import bayesgenes as bg
from bayesgenes.cli import main
from bayesgenes.data.ids import locate

IDS = pd.Index([f"ENSG{i:011}" for i in range(40)])
y = np.repeat(["a", "b"], 100)
# The first gene has a fifth of the squared distance between the classes, and so of the log odds.
NOISE = 10 * np.linalg.qr(np.c_[np.ones(100), np.random.default_rng(0).normal(size=(100, 40))]).Q
X = pd.DataFrame(np.r_[NOISE[:, 1:], NOISE[:, 1:] + np.repeat([2, 0], [5, 35])], columns=IDS)
X = (X + 10).rename(index="S{}".format)
BAYES = bg.NaiveBayes(5).fit(X, y)


def predict(model, table, folder):
    bg.save_model(model, folder / "model.json")
    table.T.to_csv(folder / "new.tsv", sep="\t", index_label="id")
    return CliRunner().invoke(main, ["predict", f"{folder}/model.json", f"{folder}/new.tsv"])


def probabilities(result):
    return pd.read_table(io.StringIO(result.stdout))[["p_a", "p_b"]]


@pytest.mark.parametrize(("old", "new"), [("", ".3"), (".2 (SYM)", ""), (".2", ".13 (NEW)")])
def test_ensembl_ids_match_in_any_version(tmp_path, old, new):
    model = make_pipeline(bg.LogIntensity(), bg.NaiveBayes(5)).fit((2**X).add_suffix(old), y)
    expected, other = model.predict_proba((2**X).add_suffix(old)), (2**X).add_suffix(new)
    np.testing.assert_allclose(model.predict_proba(other.iloc[:, ::-1]), expected)
    np.testing.assert_allclose(probabilities(predict(model, other, tmp_path)), expected, rtol=1e-5)


def test_a_version_is_never_guessed_at_and_other_ids_have_none():
    known = pd.Index([f"{IDS[0]}.1", f"{IDS[0]}.2", "AC004151.1"])
    assert list(locate(known, pd.Index([IDS[0], "AC004151.2"]))) == [-1, -1]
    assert list(locate(known, pd.Index([f"{IDS[0]}.2"]))) == [1]


@pytest.mark.parametrize("model", [*map(bg.NaiveBayes, (5, 10, 40)), bg.ModelAverage()], ids=repr)
def test_an_absent_chosen_gene_is_an_error_in_both_interfaces(model, tmp_path):
    fitted = clone(model).fit(X, y)
    short = X.drop(columns=fitted.genes_[-1])
    with pytest.raises(ValueError, match=f"lacks genes that .* needs: '{fitted.genes_[-1]}'"):
        fitted.predict(short)
    result = predict(fitted, short, tmp_path)
    assert (result.exit_code, fitted.genes_[-1] in result.stderr) == (1, True)


def test_the_model_of_an_analysis_may_lack_a_few_genes_in_both_interfaces(tmp_path):
    bg.save_model(bg.analyze(bg.Dataset(X, pd.Series(y, X.index)), cv=2).model, tmp_path / "a")
    fitted, short = bg.load_model(tmp_path / "a"), X.drop(columns=IDS[0]).add_suffix(".3")
    with pytest.warns(UserWarning, match=f"of the model's weight: '{IDS[0]}'") as warned:
        found = fitted.predict_proba(short)
    assert int(re.search(r"(\d+)%", str(warned[0].message))[1]) == pytest.approx(20, abs=3)
    np.testing.assert_allclose(found, fitted.predict_proba(X.assign(**{IDS[0]: np.nan})))
    result = predict(fitted, short, tmp_path)
    assert re.search(rf"Warning: .*\d+% of the model's weight: '{IDS[0]}'", result.stderr)
    np.testing.assert_allclose(probabilities(result), found, rtol=1e-5)
    with pytest.raises(ValueError, match=f"{IDS[1]}.*At most 33% may be absent"):
        fitted.predict(X.drop(columns=IDS[:3]))
    with pytest.raises(ValueError, match="max_absent must be"):
        bg.ModelAverage(max_absent=1).fit(X, y)


@pytest.mark.parametrize(
    "table", [X * np.nan, pd.concat([X.iloc[:, ::-1], X], axis=1)], ids=["empty", "repeated"]
)
@pytest.mark.filterwarnings("ignore:Predicting without")
def test_no_usable_gene_is_an_error(tmp_path, table):
    with pytest.raises(ValueError, match="No gene of the model has a usable value"):
        BAYES.predict(table)
    result = predict(BAYES, table, tmp_path)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "No gene of the model has a usable value" in result.stderr
