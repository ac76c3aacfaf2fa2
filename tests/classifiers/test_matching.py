"""New samples and their labels are matched by id in every estimator, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bayesgenes as bg

DATA = bg.simulate(40, 30, 5, effect=2)
X, y = DATA.X + 10, DATA.y
SHUFFLED = y.sample(frac=1, random_state=0)
BAYES = bg.NaiveBayes(3, calibrate=False)
STEPS = [bg.GeneSelector(5), bg.OutlierFilter(), bg.LogIntensity(), bg.QuantileNormalizer()]
every_step = pytest.mark.parametrize("step", STEPS, ids=repr)
MODELS = [BAYES, bg.WeightedVoting(4), *(make_pipeline(step, BAYES) for step in STEPS)]
every_model = pytest.mark.parametrize("model", MODELS)


@pytest.mark.parametrize("model", [*MODELS, make_pipeline(*STEPS[1::-1], bg.WeightedVoting(4))])
def test_score_matches_labels_and_weights_by_id(model):
    fitted, weights = clone(model).fit(X, y), pd.Series(np.arange(40.0), X.index)
    right = fitted.predict(X) == y
    assert fitted.score(X, SHUFFLED) == right.mean() > 0.8
    wrong = SHUFFLED.mask(weights < 10, "A")
    expected = np.average(fitted.predict(X) == wrong[X.index], weights=weights)
    assert fitted.score(X, wrong, sample_weight=weights[::-1]) == pytest.approx(expected)


@every_step
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_labels_in_another_order_never_reach_a_step_that_goes_by_position(step, output):
    pipeline = clone(make_pipeline(step, LogisticRegression())).set_output(transform=output)
    with pytest.raises(ValueError, match=r"another order.*y\.loc\[X\.index\]"):
        pipeline.fit(X, SHUFFLED)
    alone = (clone(step).fit(X, labels).transform(X) for labels in (y, SHUFFLED))
    np.testing.assert_array_equal(*alone)


def test_what_is_made_from_selected_genes_has_no_stale_ids():
    chosen = bg.GeneSelector(5).fit_transform(X, y)
    assert isinstance(chosen.sum(), float)
    assert type(chosen + 1) is np.ndarray
    backwards = clone(BAYES).fit(chosen[::-1], y[::-1])
    assert backwards.score(chosen, SHUFFLED) == clone(BAYES).fit(chosen, y).score(chosen, y)


@every_model
@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_frames_of_other_libraries_are_matched_by_name(model, frame):
    expected = clone(model).fit(X, y)
    fitted = clone(model).fit(frame(X.to_dict("list")), pl.Series(list(y)))
    reordered = frame(X.iloc[:, ::-1].assign(note="text").to_dict("list"))
    for one in (fitted, expected):
        np.testing.assert_array_equal(one.predict(reordered), expected.predict(X))
    assert fitted.score(reordered, pl.Series(list(y))) == expected.score(X, y)
    assert list(fitted.feature_names_in_) == list(X.columns)


def test_a_transform_returns_the_kind_of_frame_that_it_was_given():
    fitted = bg.LogIntensity().fit(X)
    found = fitted.transform(pl.DataFrame(X.iloc[:, :0:-1].to_dict("list")))
    assert found.to_dict(as_series=False) == fitted.transform(X.iloc[:, 1:]).to_dict("list")


MARKER = clone(BAYES).fit(X, y).genes_[0]
NOISE = X.columns.difference(DATA.informative)[0]
TWINS = X[[MARKER, *X.columns.drop(MARKER)]].rename(columns={MARKER: "TP53", NOISE: "TP53"})


@every_model
@pytest.mark.parametrize("new", [TWINS.iloc[:, ::-1], TWINS.iloc[:, 1:]])
def test_one_copy_of_an_id_is_never_taken_for_another(model, new):
    fitted = clone(model).fit(TWINS, y)
    scores = getattr(fitted, "predict_proba", None) or fitted.decision_function
    with pytest.warns(UserWarning, match="Predicting without 'TP53'"):
        found = scores(new)
    np.testing.assert_allclose(found, scores(TWINS.assign(TP53=np.nan)))


@pytest.mark.filterwarnings("error")
def test_copies_that_can_be_told_apart_are_used(tmp_path):
    bg.save_model(clone(BAYES).fit(TWINS, y), tmp_path / "model.json")
    loaded = bg.load_model(tmp_path / "model.json")
    numbered = TWINS.set_axis(loaded.all_genes_, axis=1)
    for new in (numbered.iloc[:, ::-1], TWINS.assign(extra=0)):
        np.testing.assert_array_equal(loaded.predict_proba(new), loaded.predict_proba(TWINS))
    with pytest.warns(UserWarning, match="Predicting without 'TP53'"):
        loaded.predict(TWINS.iloc[:, ::-1])


def test_a_second_copy_in_new_data_is_not_guessed_at():
    fitted = clone(BAYES).fit(X, y)
    with pytest.warns(UserWarning, match=f"Predicting without '{MARKER}'"):
        found = fitted.predict_proba(pd.concat([X[NOISE].rename(MARKER), X], axis=1))
    np.testing.assert_array_equal(found, fitted.predict_proba(X.assign(**{MARKER: np.nan})))


TABLES = {
    "integer ids": X.set_axis(range(200, 170, -1), axis=1),
    "counted ids": X.set_axis(range(30), axis=1),
    "sparse table": X.astype(pd.SparseDtype(float, 0)),
    "sparse matrix": sparse.csr_matrix(X),
}


@every_step
@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_set_output_keeps_ids_and_values(step, output, table):
    plain = clone(step).fit(X, y)
    found = clone(step).set_output(transform=output).fit_transform(table, y)
    ids = np.array(getattr(table, "columns", [f"x{i}" for i in range(30)]))
    ids = ids[X.columns.get_indexer(plain.get_feature_names_out())]
    assert list(found.columns) == list(ids.astype(str) if output == "polars" else ids)
    np.testing.assert_allclose(found.to_numpy(), plain.transform(X))


@pytest.mark.parametrize("step", [STEPS[0], *STEPS[2:]], ids=repr)
@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_set_output_with_an_absent_gene(step, output):
    fitted = clone(step).fit(X, y)
    expected = fitted.transform(X.assign(**{NOISE: np.nan}))
    found = fitted.set_output(transform=output).transform(X.drop(columns=NOISE))
    assert list(found.columns) == list(fitted.get_feature_names_out())
    np.testing.assert_allclose(found.to_numpy(), expected)
