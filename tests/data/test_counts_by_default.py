"""Counts, estimated counts and intensities, as people bring them, under the default settings."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.pipeline import make_pipeline

import bayesgenes as bg
from bayesgenes.data.scale import Kind, kind_of
from bayesgenes.data.transforms import from_dict, to_dict
from bayesgenes.design.study import check


def counts(sizes=(8, 8), n_genes=2000, level=3.0, sd=2.0, depth=1.0, seed=0):
    """Return null counts and labels. Class 1 is sequenced ``depth`` times as deeply."""
    rng, y = np.random.default_rng(seed), np.repeat([0, 1], sizes)
    depths = rng.lognormal(0, 0.2, len(y)) * depth**y
    means = depths[:, None] * rng.lognormal(level, sd, n_genes)
    return pd.DataFrame(rng.poisson(rng.gamma(20, means / 20))).add_prefix("g"), y


def found(X, y, **settings):
    scores = bg.score_genes(X, y, **settings)
    return set(scores.index[scores["q_value"] <= 0.05])


def by_default(X, y=None):
    return bg.choose_transform(X)[0].fit_transform(X, y)


@pytest.mark.parametrize(("n_genes", "level", "sd"), [(2000, 3, 2), (60, 6, 0.6)])
def test_a_dominant_gene_is_found_alone(n_genes, level, sd):
    X, y = counts((20, 20), n_genes, level, sd)
    before = bg.score_genes(by_default(X, y), y)
    by_chance = set(before.index[before["q_value"] <= 0.05])
    X.loc[y == 1, "g0"] = X.sum(axis=1)[y == 1]
    for labels in (None, y):
        after = bg.score_genes(by_default(X, labels), y)
        assert set(after.index[after["q_value"] <= 0.05]) - by_chance == {"g0"}
        assert abs((after["effect"] - before["effect"]).median()) < 0.02


@pytest.mark.parametrize("sizes", [(8, 8), (30, 6), (6, 30)])
@pytest.mark.parametrize("labelled", [False, True])
def test_depth_that_follows_the_class_makes_no_genes(sizes, labelled):
    X, y = counts(sizes, depth=0.2)
    log_cpm = np.log2(1 + 1e6 * X.div(X.sum(axis=1), axis=0))
    assert (bg.score_genes(log_cpm, y)["log_bf_values"] > 5).sum() > 5
    draws = (counts(sizes, depth=0.2, seed=seed)[0] for seed in range(6))
    # At a level of 5%, chance gives a discovery in two runs of six only 3 times in 100.
    assert sum(len(found(by_default(X, y if labelled else None), y)) for X in draws) <= 1


def test_effects_are_log2_ratios_whatever_the_depth():
    X, y = counts((20, 20), level=7, sd=1, depth=0.2)
    X.iloc[y == 1, :40] *= 4
    effect = bg.score_genes(by_default(X, y), y)["effect"]
    assert effect[X.columns[:40]].mean() == pytest.approx(2, abs=0.1)


def test_thinned_counts_are_those_of_a_shallower_run():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 4)
    X = rng.poisson(np.where(y == 1, 2, 10)[:, None] * np.repeat([1, 500], [3000, 2000]))
    fitted = bg.LibrarySize().fit(X, y)
    reads = np.rint((2 ** fitted.transform(X)[y == 0, :3000] - 1) * fitted.depth_ / fitted.total_)
    shares = np.bincount(reads.astype(int).ravel())[:6] / reads.size
    assert shares == pytest.approx(stats.poisson.pmf(np.arange(6), 2), abs=0.015)


def test_low_counts_that_could_be_scores_are_thinned_too():
    X, y = counts(level=3, sd=0.1, depth=0.5)
    assert bg.LibrarySize().fit(X, y).depth_ > 0


def test_nothing_is_thinned_without_need_nor_for_a_failed_library():
    X = counts()[0]
    twice = pd.concat([X, X], ignore_index=True)
    assert bg.LibrarySize().fit(twice, np.repeat([0, 1], len(X))).depth_ == 0
    X.iloc[:3] //= 1000
    fitted = bg.LibrarySize().fit(X)
    assert fitted.depth_ > np.median(fitted.sizes_) / 2


def test_thinning_ignores_order_storage_and_the_other_samples():
    X, y = counts(n_genes=300, level=0, depth=0.2)
    fitted = bg.LibrarySize().fit(X, y)
    expected = fitted.transform(X)
    turned = by_default(X.iloc[::-1, ::-1], y[::-1])
    pd.testing.assert_frame_equal(turned.iloc[::-1, ::-1], expected)
    loaded = from_dict(json.loads(json.dumps(to_dict(fitted))))
    pd.testing.assert_frame_equal(loaded.transform(X[2:3]), expected[2:3])
    stored = fitted.transform(X.astype(pd.SparseDtype(float, 0)))
    assert stored.sparse.density == pytest.approx((expected > 0).mean(axis=None))
    np.testing.assert_allclose(stored, expected)


def test_sizes_are_in_proportion_to_depth_however_much_the_genes_vary():
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.lognormal(5, 1, 2000) * rng.lognormal(0, 1.5, (10, 2000)))
    sizes = bg.LibrarySize().fit(np.vstack([X, rng.binomial(X, 0.2)])).sizes_
    assert np.mean(sizes[10:] / sizes[:10]) == pytest.approx(0.2, rel=0.03)


def test_the_transform_and_the_model_size_libraries_alike():
    X, y = counts(depth=3)
    sizes = bg.LibrarySize().fit(X).sizes_
    training = bg.Training.of(check(X, y))
    assert bg.Counts().fit(training).sizes == pytest.approx(sizes / np.median(sizes))


def test_shallow_cells_are_counts_in_any_order_and_their_depth_is_no_signal():
    X, y = counts((200, 200), 2000, level=-3.2, sd=1.2, depth=1.5)
    X, rng = sparse.csc_array(X.to_numpy(float)), np.random.default_rng(0)
    assert X.nnz < 0.1 * 400 * 2000
    assert {kind_of(X[:, rng.permutation(2000)]) for _ in range(12)} == {Kind.COUNTS}
    logs = by_default(X, y)
    assert sparse.issparse(logs)
    assert not found(logs, y)


def test_reference_genes_size_a_panel_in_which_most_genes_change():
    X, y = counts((10, 10), 12, level=7, sd=0.5)
    X.iloc[y == 1, 3:] *= 4
    steady, changed = list(X.columns[:3]), set(X.columns[3:])
    transform = bg.LibrarySize(reference_genes=steady)
    assert found(transform.fit_transform(X, y), y) == changed
    assert found(X, y, model=bg.Counts(reference_genes=steady)) == changed
    assert from_dict(to_dict(transform)).reference_genes == steady
    with pytest.raises(ValueError, match="lack the reference genes 'g0', 'g1'"):
        transform.transform(X.iloc[:, 3:])
    with pytest.raises(ValueError, match="reference_genes names genes that X does not have: 'A'"):
        bg.LibrarySize(reference_genes=["A"]).fit(X)
    with pytest.raises(ValueError, match="reference_genes must name genes that have reads"):
        transform.fit(X.assign(g0=0))
    with pytest.raises(ValueError, match="is for counts, but the values look like logarithms"):
        transform.fit(np.log2(X))


@pytest.mark.parametrize(("level", "sd", "prefix"), [(6, 1, "ENST"), (1, 3, "gene")])
def test_estimated_counts_are_the_rounded_table(level, sd, prefix):
    X, y = counts(n_genes=80, level=level, sd=sd, depth=0.5)
    X = (X * np.random.default_rng(1).uniform(0.9, 1.1, X.shape)).round(3)
    X.columns = [f"{prefix}{number:011}" for number in range(80)]
    assert "estimated counts" in bg.choose_transform(X)[1]
    pd.testing.assert_frame_equal(by_default(X, y), by_default(X.round(), y))
    pd.testing.assert_frame_equal(*(bg.score_genes(Z, y, model="counts") for Z in (X, X.round())))
    fitted = bg.NaiveBayes(3, model="counts").fit(X, y)
    np.testing.assert_allclose(fitted.predict_proba(X), fitted.predict_proba(X.round()))


def proteins():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 8)
    logs = rng.normal(24, 2, 80) + rng.normal(0, 0.4, (16, 80)) + 2 * np.outer(y, np.arange(80) < 3)
    return pd.DataFrame(np.round(2**logs, -3) * (rng.random(logs.shape) > 0.25)), y


def test_a_zero_among_protein_intensities_is_a_missing_value():
    X, y = proteins()
    assert by_default(X).isna().equals(X == 0)
    assert found(by_default(X), y) == {0, 1, 2}
    assert kind_of(X.replace(0, np.nan).to_numpy()) is Kind.INTENSITIES


def test_counts_that_are_high_but_for_some_zeros_are_still_counts():
    X = counts(level=6, sd=0.7)[0].to_numpy(float, copy=True)
    X[0] = X[:8, 0] = 0
    assert kind_of(X) is Kind.COUNTS


RAW, LABELS = counts(n_genes=300, level=1, sd=3)
PER_BASE = RAW / np.random.default_rng(1).uniform(500, 5000, 300)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (2 ** (7 + bg.simulate(16, 300).X), r"raw intensities.*bg.LogIntensity\(\)"),
        (1e6 * PER_BASE.div(PER_BASE.sum(axis=1), axis=0), r"TPM.*bg.LibrarySize\(\)"),
        (proteins()[0], r"not quantified.*bg.LogIntensity\(zeros_missing=True\)"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_raw_values_are_told_about_with_a_remedy_that_works(X, message):
    with pytest.warns(UserWarning, match=message) as caught:
        bg.score_genes(X, LABELS)
    assert caught[0].filename == __file__
    make_pipeline(bg.choose_transform(X)[0], bg.NaiveBayes(3)).fit(X, LABELS)
