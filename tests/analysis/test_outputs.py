import csv
import io
import os
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayesgenes as bg
from bayesgenes.analysis.tables import as_tsv
from bayesgenes.plots.heat_map import draw_heat_map

SCRIPT = "<script>alert(1)</script>"
GENES = [SCRIPT, "=1+1", "$x_$", '" onerror="x', "基因"]
CLASSES = ["<b>$a_$</b>", "@SUM(1)", "-2+3"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    codes = np.arange(36) % 3
    values = np.random.default_rng(0).normal(size=(36, 30))
    values[:, :5] -= 3 * codes[:, None]
    samples = [f"+{SCRIPT}$s_${i}" for i in range(36)]
    X = pd.DataFrame(values, samples, [*GENES, *(f"g{g}" for g in range(25))])
    genes = pd.DataFrame({"=note": "=2+2", "effect": "<i>"}, X.columns)
    y = pd.Series(np.array(CLASSES)[codes], samples)
    found = bg.analyze(bg.Dataset(X, y, genes=genes, notes=(SCRIPT,)), cv=3, random_state=4321)
    folder = tmp_path_factory.mktemp("results")
    (folder / "mine.txt").write_text("mine")
    found.save(folder)
    return found, X, folder


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_four_files_join_what_was_there(saved):
    found, X, folder = saved
    assert sorted(os.listdir(folder)) == [
        "genes.tsv", "mine.txt", "model.json", "predictions.tsv", "report.html",
    ]  # fmt: skip
    loaded = bg.load_model(folder / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(X), found.model.predict_proba(X), atol=1e-12)
    written = pd.read_csv(folder / "predictions.tsv", sep="\t").filter(regex="^p_")
    np.testing.assert_allclose(written, found.validation.probabilities, rtol=1e-5)


def test_the_report_is_one_file_in_which_text_stays_text(saved):
    page = Page((saved[2] / "report.html").read_text("utf-8"))
    assert not page.tags & {"script", "b", "i", "link", "iframe"}
    assert "onerror" not in dict(page.attributes)
    links = [value for name, value in page.attributes if name in ("src", "href")]
    assert len(links) == 9
    assert all(link.startswith("data:image/png;base64,") for link in links)
    assert all(text in page.text for text in GENES + CLASSES)


def test_the_report_opens_with_the_answer_and_ends_with_the_method(saved):
    text = Page((saved[2] / "report.html").read_text("utf-8")).text
    landmarks = ["There is a clear signal", "Which genes hold up?", "Prediction", "Methods", "4321"]
    places = [text.index(landmark) for landmark in landmarks]
    assert places == sorted(places)
    assert np.__version__ in text[places[-1] :]


@pytest.mark.parametrize("name", ["genes.tsv", "predictions.tsv"])
def test_no_cell_is_a_formula(saved, name):
    rows = list(csv.reader(io.StringIO((saved[2] / name).read_text("utf-8")), delimiter="\t"))
    signed = [cell for row in rows for cell in row if cell.startswith(("=", "+", "-", "@"))]
    assert not pd.to_numeric(pd.Series(signed), errors="coerce").isna().any()
    assert any(cell.startswith("'") for row in rows for cell in row)


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+A1", "-1+1", "@A1", " =1", "\t=1")),
        *((text, text) for text in ("-1", "-1.5e-3", "-", "ER+", "a\tb", 'say "a"', "é")),
        ("a\r=1+1", "a\n=1+1"),
    ],
)
def test_text_cells(cell, written):
    table = pd.DataFrame(
        {"value": [-2.5], cell: pd.Categorical([cell])}, pd.Index([cell], name="id")
    )
    rows = list(csv.reader(io.StringIO(as_tsv(table), newline=""), delimiter="\t"))
    assert rows == [["id", "value", written], [written, "-2.5", written]]


def test_a_typo_does_not_wash_out_the_heat_map():
    y = np.arange(40) % 2
    values = np.column_stack([y + np.arange(40) / 400, np.full(40, np.nan), np.ones(40)])
    values[0, 0] = 1e9
    ax = draw_heat_map(values, y, "ab", "xyz", Figure().subplots())
    shown = ax.images[0].get_array()
    assert shown[0, 1:20].max() < -0.5 < 0.5 < shown[0, 20:].min()
    assert shown.mask[1].all()
    assert not shown[2].any()
