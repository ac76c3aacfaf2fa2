import dataclasses

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import bayesgenes as bg
from bayesgenes.scores import SCORINGS

DATA = bg.simulate(n_samples=90, n_genes=60, n_informative=3, effect=1.8, missing=0.02)
X, Y = DATA.X, DATA.y


def test_the_default_is_the_top_of_the_gene_ranking():
    log_bf = bg.score_genes(X, Y)["log_bf"].nlargest(5)
    found = bg.select(X, Y, k=5)
    assert list(found.genes) == list(log_bf.index)
    assert found.score == pytest.approx(log_bf.sum()) == found.trace["score"].iloc[-1]
    assert found.to_frame()["gain"].tolist() == pytest.approx(log_bf.tolist())
    assert "scoring=evidence, search=top-k" in repr(found)
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.score = 0


@pytest.mark.parametrize("search", ["auto", "greedy", "annealing"])
@pytest.mark.parametrize("scoring", ["evidence", "correlated"])
def test_auto_finds_the_size_and_takes_nothing_from_noise(scoring, search):
    settings = {"scoring": scoring, "search": search}
    assert set(bg.select(X, Y, **settings).genes) == set(DATA.informative)
    nothing = bg.select(X.drop(columns=DATA.informative), Y, **settings)
    assert len(nothing.genes) == 0
    assert "No gene has enough evidence" in repr(nothing)


def test_a_range_takes_every_gene_that_helps_and_says_when_it_is_too_narrow():
    helping = (bg.score_genes(X, Y)["log_bf"] > 0).sum()
    assert len(bg.select(X, Y, k=range(1, 61)).genes) == helping
    assert "largest size allowed" in bg.select(X, Y, k=range(1, 3)).summary()


@pytest.mark.parametrize("scoring", SCORINGS)
def test_units_order_storage_and_useless_genes_change_nothing(scoring):
    expected = bg.select(X, Y, k=3, scoring=scoring)
    renamed = Y.map({"A": "z", "B": "y"})
    for other in (X * 1e-7, X + 1e6, X.iloc[::-1, ::-1].assign(flat=1.0, absent=np.nan)):
        found = bg.select(other, renamed, k=3, scoring=scoring)
        assert list(found.genes) == list(expected.genes)
        assert found.score == pytest.approx(expected.score, rel=1e-6)
    by_position = bg.select(sparse.csr_array(X.to_numpy()), Y, k=3, scoring=scoring)
    assert list(X.columns[by_position.genes]) == list(expected.genes)


@pytest.mark.parametrize("scoring", SCORINGS)
@pytest.mark.parametrize("outliers", ["auto", None])
def test_a_typo_and_a_class_of_two_do_no_harm(scoring, outliers):
    spoilt, y = X.copy(), Y.astype(str)
    spoilt.iloc[5, X.columns.get_loc(X.columns.difference(DATA.informative)[0])] = 1e9
    y.iloc[:2] = "C"
    found = bg.select(spoilt, y, k=3, scoring=scoring, outliers=outliers)
    assert np.isfinite(found.score)
    assert set(found.genes) & set(DATA.informative)


@pytest.mark.parametrize(("search", "n_lines"), [("greedy", 2), (bg.Annealing(90, restarts=3), 4)])
def test_the_plot_has_a_line_for_each_run_and_for_the_answer(search, n_lines):
    found = bg.select(X, Y, k=3, scoring="correlated", search=search)
    lines = found.plot(Figure().subplots()).lines
    assert len(lines) == n_lines
    assert lines[-1].get_ydata()[0] == found.score


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        *(({"k": k}, "k must be") for k in (0, -1, 2.5, True, "best", range(0), range(1, 9, 2))),
        ({"k": 61}, "k=61 is above the number of genes: X has 60"),
        ({"scoring": "g-score"}, "Pass a number as k"),
        ({"scoring": "correlated", "search": "top-k"}, "sum over genes"),
        ({"scoring": "evidence", "model": "mean-sd"}, "marginal likelihood"),
        ({"search": "tabu"}, "search must be one of auto, top-k"),
        ({"search": bg.Annealing}, r"write Annealing\(\)"),
    ],
)
def test_what_makes_no_sense_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        bg.select(X, Y, **keywords)


@pytest.mark.parametrize("scoring", ["evidence", "correlated"])
def test_copies_of_a_patients_array_are_no_new_evidence(scoring):
    data = bg.simulate(20, 60, n_informative=1, effect=3)
    X, y, patients = data.X.to_numpy(), data.y.to_numpy(), np.arange(60) % 20
    for measure in (
        lambda *data, **options: bg.select(*data, k=range(1, 4), **options).score,
        lambda *data, **options: bg.log_evidence(*data, [1, 2], **options),
        lambda *data, **options: bg.compare_gene_sets(*data, {"a": [1]}, **options).iloc[0, 2],
        lambda *data, **options: bg.posterior(*data, groups=options.get("groups")).inclusion.sum(),
    ):
        copied = measure(X[patients], y[patients], scoring=scoring, groups=patients)
        assert copied == pytest.approx(measure(X, y, scoring=scoring))
