import re
from dataclasses import replace
from html import unescape
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import bayesgenes as bg
from bayesgenes.analysis import components as pca
from bayesgenes.analysis import descriptions, figures, significance, steps
from bayesgenes.analysis.methods import methods
from bayesgenes.analysis.new_samples import classify
from bayesgenes.analysis.report import render_evaluation
from bayesgenes.analysis.significance import Signal
from bayesgenes.data.dataset import as_frame
from bayesgenes.plots import literals

STRONG = bg.simulate(n_samples=40, n_genes=200, n_informative=4, effect=2.5)
X, y = STRONG.X, STRONG.y
IS_B = (y == "B").to_numpy()
NOISE = pd.DataFrame(np.random.default_rng(1).normal(size=X.shape), X.index, X.columns)
NONE = np.zeros(40, bool)


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    """Collect the report's figures, without the cost of making pictures of them."""
    monkeypatch.setattr(significance, "GENE_PERMUTATIONS", 99)
    monkeypatch.setattr(significance, "SET_PERMUTATIONS", 49)
    shown = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: shown.append(figure))
    return shown


def analyze(values, labels=y, **options):
    design = {name: options.pop(name, None) for name in ("groups", "batches", "covariates")}
    return bg.analyze(bg.Dataset(values, labels, **design), cv=2, n_jobs=1, **options)


def words(page):
    return " ".join(unescape(re.sub("<[^>]*>", " ", page.partition("<body>")[2])).split())


@pytest.fixture(scope="module")
def strong():
    return analyze(X)


def test_components_are_those_of_the_most_variable_genes(monkeypatch):
    monkeypatch.setattr(pca, "MOST_GENES", 30)
    monkeypatch.setattr(pca, "_GENES_AT_ONCE", 70)
    expected = PCA(2).fit(top := X[X.var().nlargest(30).index])
    for values in (X, as_frame(sparse.csc_array(X.to_numpy()), X.index, X.columns)):
        found = pca.components(values, NONE)
        np.testing.assert_allclose(found.shares, expected.explained_variance_ratio_, rtol=1e-4)
        np.testing.assert_allclose(abs(found.scores), abs(expected.transform(top)), atol=0.02)


def test_components_survive_a_typo_and_gaps_and_keep_the_samples_needed(monkeypatch):
    spoilt = (NOISE + 2 * IS_B[:, None]).mask(NOISE > 1.5).assign(empty=np.nan)
    spoilt.iloc[0, 0] = 1e9
    assert abs(np.corrcoef(pca.components(spoilt, NONE).scores[1], IS_B)[0, 1]) > 0.95
    assert pca.components(X.iloc[:, :1].assign(flat=0.1), NONE) is None
    monkeypatch.setattr(pca, "MOST_SAMPLES", 6)
    assert {0, 20} < set(pca.components(X, np.arange(40) % 20 == 0).rows)


@pytest.mark.parametrize(
    "form",
    ["{} and a long tail that all of them share", "a long head that all of them share {}",
     "a long head that all share, {}, and a long tail", "{0:0<40}{1}{0:0<40}"],
)  # fmt: skip
def test_shortened_names_stay_distinct(form):
    short = literals(form.format(n // 2 if "<" in form else n, n) for n in range(10, 40))
    assert len(set(short)) == 30
    assert max(map(len, short)) <= 28


def test_long_names_leave_every_figure_legible(drawn):
    gene = "{} an invented protein with a long descriptive name; complete coding sequence".format
    values = X.rename(columns=gene).rename("a biopsy that was kept in the freezer as {}".format)
    values.iloc[3, ::4] += 15
    labels = ("patients who were given treatment " + y + " for a year").set_axis(values.index)
    batches = pd.Series([f"the run of week {n % 5} at the centre" for n in range(40)], values.index)
    found = analyze(values, labels, batches=batches)
    assert gene(STRONG.informative[0]) in words(found.to_html())
    assert len(drawn) == 11
    for figure in drawn:
        renderer = FigureCanvasAgg(figure).get_renderer()
        width, height = figure.get_size_inches()
        left, bottom, right, top = figure.get_tightbbox(renderer).extents
        assert min(left, bottom, width - right, height - top) >= 0
        panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
        assert sum(ax.get_position().size.prod() for ax in panels) > 0.25
        for ax in panels:
            level = [text for text in ax.get_xticklabels() if not text.get_rotation()]
            for texts in (level, ax.get_yticklabels(), ax.texts):
                boxes = [text.get_window_extent(renderer) for text in texts]
                assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_volcano_plot_draws_the_table(strong, drawn):
    figures._volcano(strong)
    ax = drawn[0].axes[0]
    rest, held = (line.get_xydata() for line in ax.lines[1:])
    expected = strong.genes.loc[strong.confirmed_genes, ["effect", "log_bf"]]
    np.testing.assert_array_equal(held, expected)
    assert len(rest) + len(held) == 200
    assert ax.get_xlabel().startswith("B minus A")


def test_counts_show_their_design_their_unit_and_their_transform_in_words(drawn):
    rng, batches = np.random.default_rng(0), pd.Series(np.arange(40) // 10, X.index)
    means = np.exp(X + 3 + np.outer(batches == 0, rng.normal(size=200)))
    counts = pd.DataFrame(rng.poisson(means), X.index, X.columns)
    sheet = pd.DataFrame({"age": np.arange(40.0) % 7 + 30, "sex": list("FMMM") * 10}, X.index)
    found = analyze(counts, batches=batches, covariates=sheet, transform="library-size")
    table, text = descriptions.design_table(found), words(found.to_html())
    assert table.loc["batch: 0", "B"] == str(IS_B[:10].sum())
    assert table.loc["sex: F", "A"] == str((~IS_B[::4]).sum())
    assert table.loc["age", "B"].startswith(f"{sheet['age'][IS_B].median():g} (")
    assert re.search(r"Component 1 goes with [^.]*batch \(R² (0\.9|1)", text)
    assert "scaled to a common library size" in methods(found)
    assert "LibrarySize" not in methods(found) + found.summary()
    labels = [ax.get_ylabel() for figure in drawn for ax in figure.axes]
    assert sum(label.startswith("principal component 2") for label in labels) == 2
    assert "library size, in reads" in labels
    assert f"log₂(1 + reads per {found.model[0].total_:,.0f})" in labels


def test_markers_are_counted_by_class():
    values, b = NOISE.copy(), np.flatnonzero(IS_B)
    values.iloc[b[:18], 0] = np.nan
    values.iloc[b[:3], 1] -= 20
    values.iloc[np.flatnonzero(~IS_B)[:3], 1] -= 20
    found = analyze(values)
    assert descriptions.marker_table(found).to_numpy().tolist() == [
        ["On/off: detected in", "20 of 20", "2 of 20"],
        ["Possible subgroup: low in", "3 of 20", "3 of 20"],
    ]
    assert f"markers among them: {X.columns[0]}." in found.summary()


def test_estimators_are_compared_with_the_transform_inside_the_folds():
    raw = 2 ** (X.iloc[:, :60] + 8)
    found = analyze(raw, k=3, search="top-k", compare_estimators=True)
    alone = bg.NaiveBayes(3, model=bg.models.MedianMAD(pooled=True), outliers=None)
    expected = bg.cross_validate(make_pipeline(bg.LogIntensity(), alone), raw, y, cv=2, n_jobs=1)
    assert found.estimators.runs["median-mad"].log_loss == pytest.approx(expected.log_loss)
    assert f"median absolute deviation {expected.error:.1%}" in words(found.to_html())
    assert "cannot say" in replace(found, signal=Signal(0.5, 0.5, True)).summary()
    with pytest.raises(ValueError, match=r"compare_estimators=True.*no classes"):
        analyze(X, bg.Continuous(NOISE.iloc[:, 0]), compare_estimators=True)


def test_a_flat_likelihood_is_no_sign_that_half_of_the_genes_differ():
    rng = np.random.default_rng(11)
    values = rng.normal(size=(12, 200)) + np.outer(rng.normal(size=12), rng.normal(size=200))
    learnt = bg.score_genes(values, np.arange(12) % 2).attrs
    assert learnt["informative_share"] >= 0.5
    assert learnt["notes"] == []


@pytest.mark.parametrize("p_value", [0.01, 0.5])
def test_the_test_of_a_signal_decides_whether_genes_are_said_to_differ(monkeypatch, p_value):
    monkeypatch.setattr(steps, "signal_of", lambda *_: Signal(p_value, p_value, True))
    found = analyze(NOISE + 2 * IS_B[:, None], model="gaussian")
    text = found.summary() + descriptions.components_follow(found)
    assert ("Half of the genes" in text) == ("goes with class" in text) == (p_value < 0.05)


def test_a_gene_that_holds_up_is_never_little_or_no_signal(strong):
    summary = replace(strong, signal=Signal(0.04, 0.5, True)).summary()
    assert "The evidence is mixed." in summary
    assert "hold up, but only just." in summary


def test_equal_priors_bring_no_note_on_levels(strong):
    assert "levels" not in strong.summary()


def test_a_sample_that_stands_out_is_named_even_if_it_is_not_bad():
    values = np.random.default_rng(0).normal(size=(40, 3000))
    values[np.arange(120) % 40, np.arange(120)] += 20
    values[7, 200:224] += 20
    found = bg.find_outliers(values, y.to_numpy())
    assert found.bad_samples.empty
    assert re.search(r"worst, 7, has 2\d outliers .*\d times the median.*takes 1%", found.verdict)
    assert "far more" not in found.verdict


def test_a_blank_sample_looks_bad_in_every_section():
    text = words(analyze(X.mask(np.arange(40)[:, None] + 0 * X == 5)).to_html())
    assert "1 sample looks bad" in text
    assert "No sample looks bad" not in text
    assert re.search(rf"Share {X.index[5]} .* Those in bold look bad", text)


def test_three_classes_have_one_account_of_their_effects():
    found = analyze(X, y.where(np.arange(40) % 3 > 0, "C"))
    assert "Effects were the highest class minus the lowest" in methods(found)
    assert "Effects are measured from" not in found.summary()


@pytest.mark.filterwarnings("ignore:batches is partly confounded")
def test_confounding_is_told_once_and_by_the_names_of_the_classes():
    labels = pd.Series(np.array(list("ABCD"))[np.arange(40) % 4], X.index)
    batches = pd.Series((np.arange(40) % 4 == 0) & (np.arange(40) > 4), X.index)
    notes = analyze(NOISE, labels, batches=batches, k=3, search="top-k").notes
    assert ["'A'" in note for note in notes if "confounded" in note] == [True]


def test_the_evaluation_report_shows_the_samples_the_doubts_and_the_baseline(strong, drawn):
    values = X.copy()
    values.iloc[0] = np.nan
    data = bg.Dataset(values, y, batches=pd.Series(np.arange(40) % 2, X.index))
    with pytest.warns(UserWarning, match="only the class priors") as caught:
        text = words(render_evaluation(classify(strong.model, data), data))
    assert str(caught[0].message) in text
    assert "always predicting the largest class, is 50%" in text
    assert "The same, by batch." in text
    assert len(drawn) == 5
