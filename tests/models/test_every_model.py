"""What every built-in model promises, checked on each of them."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesgenes as bg
from bayesgenes.design.study import check
from bayesgenes.models import MODELS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

every_model = pytest.mark.parametrize("name", MODELS)
continuous = pytest.mark.parametrize("name", [name for name in MODELS if name != "counts"])
GENES = np.arange(60)


def draw(name, sizes=(9, 14, 4), missing=0.05):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(y), len(GENES))) + 3 * (y[:, None] == GENES % 20)
    X = rng.poisson(np.exp(X / 2 + GENES % 7)).astype(float) if name == "counts" else X
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def fit(name, X, y):
    return MODELS[name]().fit(bg.Training.of(check(X, y)))


def assert_same(first, second, X_new, tolerance=1e-9):
    if first.log_bf is not None:
        assert first.log_bf == pytest.approx(second.log_bf, abs=tolerance)
        assert first.log_null == pytest.approx(second.log_null, abs=tolerance, rel=tolerance)
    expected = second.log_density(X_new, GENES)
    assert first.log_density(X_new, GENES) == pytest.approx(expected, abs=tolerance, rel=tolerance)


@every_model
@pytest.mark.parametrize("outliers", [None, bg.Thompson()])
def test_a_fold_equals_a_refit(name, outliers):
    X, y = draw(name)
    held = np.array([0, 5, 12, 26])
    new, kept = X[held], np.delete(np.arange(len(y)), held)
    X[0], X[3, 4] = 1e9, 1e9
    X[5] = -0.5  # not even a count, which a fold must not notice
    fold = bg.Training.of(check(X, y), outliers).without(held[:2]).without(held[2:] - 2)
    scratch = bg.Training.of(check(X[kept], y[kept]), outliers)
    assert_same(MODELS[name]().fit(fold), MODELS[name]().fit(scratch), new)


@every_model
def test_a_permutation_equals_a_refit(name):
    X, y = draw(name)
    training, shuffled = bg.Training.of(check(X, y)), np.random.default_rng(0).permutation(y)
    MODELS[name]().fit(training)
    assert_same(MODELS[name]().fit(training.relabelled(shuffled)), fit(name, X, shuffled), X)


@every_model
def test_blocks_and_storage_change_nothing(name, monkeypatch):
    X, y = draw(name)
    X = X.astype(np.float32)
    whole = fit(name, X.astype(float), y)
    assert_same(fit(name, X, y), whole, X.astype(float))
    monkeypatch.setattr("bayesgenes.data.rows.CELLS_PER_BLOCK", 7 * len(y))
    assert_same(fit(name, sparse.csr_array(X.astype(float)), y), whole, X.astype(float))


@every_model
def test_order_and_class_names_change_nothing(name):
    X, y = draw(name)
    table, rng = pd.DataFrame(X).add_prefix("g"), np.random.default_rng(1)
    table["copy"] = table["g0"]
    rows, labels = rng.permutation(len(y)), np.array(["z", "a", "m"])
    shuffled = table.iloc[rows, rng.permutation(table.shape[1])]
    found = bg.score_genes(shuffled, labels[y][rows], model=name, reference="z")
    codes = {label: c for c, label in enumerate(labels)}
    found.columns = ["_".join(str(codes.get(word, word)) for word in c.split("_")) for c in found]
    found["higher_in"] = pd.Categorical(found["higher_in"].map(codes), range(3))
    expected = bg.score_genes(table, y, model=name)
    pd.testing.assert_frame_equal(
        found[expected.columns], expected, rtol=1e-8, atol=1e-9, check_categorical=False
    )
    assert expected.index.get_loc("copy") < expected.index.get_loc("g0")


@continuous
@pytest.mark.parametrize(("factor", "offset"), [(1e-7, 0), (1e7, 0), (1, 1e6)])
def test_unit_and_offset_change_nothing(name, factor, offset):
    X, y = draw(name)
    expected, found = (bg.score_genes(v, y, model=name) for v in (X, X * factor + offset))
    assert list(found.index) == list(expected.index)
    for column in {"score", "log_bf", "probability", "q_value"} & set(expected):
        assert np.allclose(found[column], expected[column], atol=1e-6, equal_nan=True)
    assert np.allclose(found["effect_low"] / factor, expected["effect_low"], equal_nan=True)
    before = fit(name, X, y).log_density(X, GENES)
    after = fit(name, X * factor + offset, y).log_density(X * factor + offset, GENES)
    assert np.allclose(after - after[:, :1], before - before[:, :1], atol=1e-5)


@pytest.mark.parametrize("name", ["gaussian", "per-class-variance", "student", "discrete"])
@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_one_rescaled_gene_barely_moves_the_others(name, factor):
    data = bg.simulate(40, 1000)
    X = data.X.to_numpy() * np.exp(np.random.default_rng(0).normal(0, 0.5, 1000))
    before = fit(name, X, data.y.to_numpy()).log_bf
    X[:, 0] *= factor
    assert np.abs(fit(name, X, data.y.to_numpy()).log_bf - before)[1:].max() < 0.05


@every_model
def test_genes_that_cannot_differ_have_no_evidence_and_come_last(name):
    X, y = draw(name)
    X[:, 10], X[:, 11], X[:, 12] = 7, np.nan, 0
    X[np.r_[:9, 11:27], 13], X[1:, 14] = np.nan, np.nan
    dead, found = np.arange(10, 15), fit(name, X, y)
    scores = bg.score_genes(X, y, model=name)
    assert list(scores.index[-5:]) == list(dead)
    if found.log_bf is not None:
        assert found.log_bf[dead] == pytest.approx(0, abs=1e-12)
        assert np.isfinite(found.log_null).all()
        assert (scores["q_value"].iloc[-5:] == 1).all()
    assert np.isfinite(found.log_density(np.ones((1, len(GENES))), GENES)).all()


@every_model
def test_ties_alone_do_not_put_a_gene_first(name):
    X, y = draw(name, (20, 20), missing=0)
    X[:, 10], X[:, 11], X[:, 12] = 0, 0, 0
    X[[0, 1, 2, 20, 21], 10] = 1, 3, 2, 2, 4
    X[20:22, 11] = 1, 2
    X[:9, 12], X[20:31, 12] = np.arange(1, 10), np.arange(1, 12)
    scores = bg.score_genes(X, y, model=name)
    assert np.isfinite(scores.iloc[:, 0]).all()
    assert set(scores.index[:4]) < {0, 1, 20, 21, 40, 41}


@every_model
@pytest.mark.parametrize("held", [[23, 24, 25], [23, 24, 25, 26], list(range(9, 27)), range(1, 26)])
def test_a_fold_may_leave_a_class_one_sample_or_none(name, held):
    X, y = draw(name)
    found = MODELS[name]().fit(bg.Training.of(check(X, y)).without(np.array(held)))
    assert np.isfinite(found.log_density(X, GENES)).all()
    assert found.log_bf is None or np.isfinite(found.log_bf).all()


@every_model
def test_predictive_is_plain_arrays_and_leaves_out_nan(name):
    X, y = draw(name, (15, 15, 15))
    predictive = fit(name, X, y).predictive(np.array([20, 41, 2]))
    fields = {
        key: np.array(value.tolist())
        for key, value in vars(predictive).items()
        if value is not None
    }
    density = dataclasses.replace(predictive, **fields).log_density(X)
    assert all(np.isfinite(value).all() for value in fields.values())
    assert density.shape == (45, 3, 3)
    assert not density.swapaxes(1, 2)[np.isnan(X[:, [20, 41, 2]])].any()
    assert not predictive.log_density(np.full((1, len(GENES)), np.nan)).any()
    assert np.mean(density.sum(axis=2).argmax(axis=1) == y) > 0.8


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"discrete"}))
def test_a_marker_of_a_class_of_four_is_kept(name):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [60, 4])
    X = rng.normal(size=(64, 200))
    X[60:, 17] += 12
    X = rng.poisson(np.exp(X / 3 + 5)) if name == "counts" else X
    scores = bg.score_genes(X, y, model=name)
    assert (scores.index[0], scores["dropped"].iloc[0]) == (17, 0)


@pytest.mark.parametrize(
    "name", ["gaussian", "student", "discrete", "counts", "median-mad", "trimmed", "huber"]
)
def test_a_typo_neither_makes_nor_hides_a_marker(name):
    X, y = draw(name, (20, 20), missing=0)
    X[3, [0, 7]] = 1e9
    assert set(bg.score_genes(X, y, model=name).index[:6]) == {0, 1, 20, 21, 40, 41}
