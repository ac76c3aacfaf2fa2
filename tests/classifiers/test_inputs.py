"""Inputs that users bring, for both classifiers."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import bayesgenes as bg


@pytest.fixture(scope="module")
def data():
    data = bg.simulate(n_samples=60, n_genes=300, n_informative=20, effect=1.2, random_state=3)
    return data.X.iloc[::2].copy(), data.y.iloc[::2], data.X.iloc[1::2].copy()


@pytest.fixture(scope="module", params=["NaiveBayes", "ModelAverage"])
def fitted(request, data):
    return getattr(bg, request.param)().fit(*data[:2])


@pytest.fixture(scope="module")
def ten(data):
    return bg.NaiveBayes(k=10).fit(*data[:2])


@pytest.mark.parametrize(("factor", "offset"), [(1e-7, 0), (1e7, 0), (1, 1e6)])
def test_unit_and_origin_do_not_matter(fitted, data, factor, offset):
    X, y, new = data
    other = clone(fitted).fit(X * factor + offset, y)
    assert list(other.genes_) == list(fitted.genes_)
    expected = fitted.predict_proba(new)
    np.testing.assert_allclose(other.predict_proba(new * factor + offset), expected, atol=1e-6)


def test_order_of_rows_and_columns_and_names_of_classes_do_not_matter(fitted, data):
    X, y, new = data
    shuffled = X.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    renamed = y.map(dict(zip(fitted.classes_, ["z", "a"], strict=True))).iloc[::-1]
    other = clone(fitted).fit(shuffled, renamed)
    assert list(other.genes_) == list(fitted.genes_)
    np.testing.assert_allclose(other.predict_proba(new)[:, ::-1], fitted.predict_proba(new), 1e-8)


def test_ties_are_broken_by_id(data):
    X, y, _ = data
    best = X[bg.NaiveBayes(k=1).fit(X, y).genes_[0]]
    for copies in ({"b": best, "a": best}, {"a": best, "b": best}):
        assert list(bg.NaiveBayes(k=1).fit(X.assign(**copies), y).genes_) == ["a"]


def test_an_unknown_sample_id_is_named(data):
    X, y, _ = data
    with pytest.raises(ValueError, match=f"only y has 'stray'; only X has '{y.index[4]}'"):
        bg.NaiveBayes().fit(X, y.rename({y.index[4]: "stray"}))


def test_new_columns_are_matched_by_id(fitted, data):
    new = data[2]
    other = new.iloc[:, ::-1].assign(extra=np.inf, note="text")
    np.testing.assert_array_equal(fitted.predict_proba(other), fitted.predict_proba(new))
    with pytest.raises(ValueError, match=f"lacks genes that .* needs: '{fitted.genes_[0]}'"):
        fitted.predict(new.drop(columns=fitted.genes_[0]))
    with pytest.raises(ValueError, match=r"pass X\.T"):
        fitted.predict(new.T)


def test_an_id_matches_itself_with_a_symbol(data, ten):
    X, y, new = data
    annotated = clone(ten).fit(X.add_suffix(" (ABL1)"), y)
    np.testing.assert_allclose(annotated.predict_proba(new), ten.predict_proba(new))
    np.testing.assert_allclose(ten.predict_proba(new.add_suffix(" (ABL1)")), ten.predict_proba(new))
    assert bg.log_evidence(X.add_suffix(" (A)"), y, ten.genes_) == bg.log_evidence(X, y, ten.genes_)
    with pytest.raises(ValueError, match="lacks genes"):
        annotated.predict(new.add_suffix(" (TP53)"))


def test_repeated_gene_ids_are_told_apart(data, ten):
    X, y, new = data
    same = dict.fromkeys(ten.genes_[:3], "twin")
    other = clone(ten).fit(X.rename(columns=same), y)
    assert set(other.genes_[:3]) == {"twin", "twin#2", "twin#3"}
    np.testing.assert_allclose(
        other.predict_proba(new.rename(columns=same)), ten.predict_proba(new)
    )


def test_genes_without_information_are_never_chosen(data):
    X, y, _ = data
    one_class = X.iloc[:, 0].where(y == y.iloc[0]).dropna().iloc[:2]
    X = X.iloc[:, :3].assign(constant=2.5, absent=np.nan, one_class=one_class)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for classifier in (bg.NaiveBayes(k=6), bg.ModelAverage()):
            assert set(classifier.fit(X, y).genes_) <= set(X.columns[:3])
        assert (bg.score_genes(X, y)["log_bf"][["constant", "absent", "one_class"]] == 0).all()
        nothing = bg.NaiveBayes().fit(X[["constant", "absent"]], y)
    np.testing.assert_allclose(
        nothing.predict_proba(X)[0], y.value_counts(normalize=True).sort_index()
    )


def test_ties_alone_are_not_evidence(data):
    X, y, _ = data
    noise = np.random.default_rng(0).normal(size=len(y))
    X = X.assign(flat=np.where(y == y.iloc[0], 0, noise), floored=np.maximum(noise, 1))
    log_bf = bg.score_genes(X, y)["log_bf"]
    assert np.isfinite(log_bf).all()
    assert log_bf[["flat", "floored"]].max() < 1


def test_one_rescaled_gene_leaves_the_others_alone(data):
    X, y, _ = data
    rescaled = X.assign(**{X.columns[0]: X.iloc[:, 0] * 1e6})
    change = bg.score_genes(rescaled, y)["log_bf"] - bg.score_genes(X, y)["log_bf"]
    assert change.drop(X.columns[0]).abs().max() < 0.05


def test_samples_on_another_scale_are_flagged(fitted, data):
    unlogged = 2 ** (data[2].iloc[:3] + 8)
    with pytest.warns(UserWarning, match=f"Over a quarter .* '{unlogged.index[0]}'"):
        fitted.predict(unlogged)
    assert fitted.diagnose(unlogged)[["off_scale", "resembles_no_class"]].all(axis=None)
    assert not fitted.diagnose(data[2])["off_scale"].any()


def test_a_wild_new_value_is_replaced_by_the_first_reserve(data):
    X, y, _ = data
    five, six = (bg.NaiveBayes(k=k, calibrate=False).fit(X, y) for k in (5, 6))
    typical = X.groupby(y).mean()
    typo, blank = (typical.assign(**{five.genes_[0]: value}) for value in (1e9, np.nan))
    assert five.reserve_genes_[0] == six.genes_[5]
    np.testing.assert_allclose(five.predict_log_proba(typo), six.predict_log_proba(blank))
    without_reserves = five.predict_log_proba(typo[five.genes_])
    np.testing.assert_allclose(without_reserves, five.predict_log_proba(blank))


def test_a_missing_new_value_is_the_gene_left_out(data):
    X, y, new = data
    five, four = (bg.NaiveBayes(k=k, calibrate=False, outliers=None).fit(X, y) for k in (5, 4))
    blank = new.assign(**{five.genes_[4]: np.nan})
    np.testing.assert_allclose(five.predict_log_proba(blank), four.predict_log_proba(new))


def test_a_blank_sample_gets_the_class_priors(fitted, data):
    X, y, new = data
    unbalanced = clone(fitted).fit(X.iloc[5:], y.iloc[5:])
    frequencies = y.iloc[5:].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(unbalanced.predict_proba(new.iloc[:1] * np.nan)[0], frequencies)


def test_a_typo_decides_nothing(fitted, data):
    X, y, new = data
    gene, before = fitted.genes_[0], fitted.predict_proba(new)
    sure = before.max(axis=1) > 0.9
    spoilt = X.copy()
    spoilt.loc[X.index[0], gene] = 1e9
    refitted = clone(fitted).fit(spoilt, y)
    assert gene in refitted.genes_[:5]
    for after in (refitted.predict_proba(new), fitted.predict_proba(new.assign(**{gene: 1e9}))):
        np.testing.assert_array_equal(after.argmax(axis=1)[sure], before.argmax(axis=1)[sure])


@pytest.mark.parametrize(
    ("value", "cause"), [(-np.inf, r"log\(0\)"), (np.inf, "division"), (1e308, "missing value")]
)
def test_infinities_are_placed_and_explained(data, ten, value, cause):
    X, y = data[0].copy(), data[1]
    X.iloc[3, 5] = value
    for call in (lambda: bg.NaiveBayes().fit(X, y), lambda: ten.predict(X)):
        with pytest.raises(ValueError, match=f"'{X.columns[5]}' in sample '{X.index[3]}'.*{cause}"):
            call()


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a", "b", None, "a", "b", "a"], "missing .* for samples 2"),
        (["a", "b", np.nan, "a", "b", "a"], "missing .* for samples 2"),
        (["a", "b", " ", "a", "b", "a"], "missing .* for samples 2"),
        ([0, 1, np.nan, 0, 1, 0], "missing .* for samples 2"),
        (["a"] * 6, "only one class, 'a'"),
        (["a"] * 5 + ["b"], "'b' of y has only one"),
        ([0.1, 0.7, 1.2, 0.1, 0.7, 1.2], "continuous"),
        ([31, 45, 52, 60, 64, 77], "continuous"),
        (np.array([1, "b"] * 3, dtype=object), "mixes text and numbers"),
        ([0, 1] * 4, r"6 rows and 8 values\. Samples must be rows"),
    ],
)
def test_unusable_labels_are_explained(labels, cause):
    with pytest.raises(ValueError, match=cause):
        bg.NaiveBayes().fit(np.eye(6, 8), labels)


@pytest.mark.parametrize(
    ("k", "cause"), [(301, "above the number of genes"), (0, "k must"), (2.5, "k must")]
)
def test_an_impossible_k_is_explained(data, k, cause):
    with pytest.raises(ValueError, match=cause):
        bg.NaiveBayes(k=k).fit(*data[:2])


def test_text_among_the_values_is_placed(data):
    X, y, _ = data
    with pytest.raises(ValueError, match=f"column 'label' has '{y.iloc[0]}' for sample"):
        bg.NaiveBayes().fit(X.assign(label=y), y)


@pytest.mark.parametrize("sizes", [(2, 2), (2, 20), (3, 3, 12)])
def test_tiny_classes_run(fitted, sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 40))
    X[:, :20] += 8 * y[:, None]
    assert bg.cross_validate(fitted, X, y, cv="loo").probabilities.notna().all(axis=None)
    np.testing.assert_array_equal(clone(fitted).fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.int16),
        lambda X: X.astype(np.float32),
        np.asfortranarray,
        sparse.csr_matrix,
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    ],
)
def test_other_containers_give_the_same_answer(fitted, data, convert):
    X, y = (data[0] * 10).round().to_numpy(), data[1].to_numpy()
    X.flags.writeable = False
    expected = clone(fitted).fit(X, y).predict_proba(X)
    given = convert(X)
    np.testing.assert_allclose(
        clone(fitted).fit(given, y).predict_proba(given), expected, atol=1e-5
    )


def test_the_callers_data_is_never_changed(fitted, data):
    X, y = data[0].to_numpy().copy(), data[1].to_numpy()
    X[0, :5] = 1e9
    before = X.copy()
    clone(fitted).fit(X, y).predict(X)
    bg.cross_validate(fitted, X, y, cv=3)
    np.testing.assert_array_equal(X, before)
    assert X.flags.writeable


def test_raw_counts_bring_a_warning_with_the_remedy():
    counts = np.random.default_rng(0).negative_binomial(1, 0.002, size=(20, 50))
    with pytest.warns(UserWarning, match='raw counts.*model="counts".*LibrarySize'):
        bg.NaiveBayes(k=2).fit(counts, np.arange(20) % 2)
