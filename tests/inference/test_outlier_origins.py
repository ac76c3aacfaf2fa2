import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats

import bayesgenes as bg
from bayesgenes.inference import outlier_clusters as clusters


@pytest.fixture(scope="module")
def spoilt():
    return bg.simulate(60, 400, bad_arrays=2, gross_errors=0.005, missing=0.05)


@pytest.mark.parametrize("rule", ["pooled", "class", "single"])
def test_mask_is_the_one_that_classifiers_use(spoilt, rule):
    thompson = bg.Thompson(rule=rule)
    found = bg.find_outliers(spoilt.X, spoilt.y, outliers=thompson)
    expected = pd.DataFrame(thompson(spoilt.X, spoilt.y), spoilt.X.index, spoilt.X.columns)
    pd.testing.assert_frame_equal(found.mask, expected)
    dropped = bg.score_genes(spoilt.X, spoilt.y, outliers=thompson)["dropped"]
    assert found.by_gene["outliers"].to_dict() == dropped.to_dict()
    assert found.by_sample["outliers"].to_dict() == expected.sum(axis=1).to_dict()
    assert found.by_sample["observed"].to_dict() == spoilt.X.count(axis=1).to_dict()
    assert found.by_gene["observed"].to_dict() == spoilt.X.count().to_dict()
    assert found.origins.sum() == expected.to_numpy().sum()


def test_arrays_and_sparse_matrices_get_masks_of_their_own_kind(spoilt):
    X, y = spoilt.X.to_numpy(), spoilt.y.to_numpy()
    plain, compressed = bg.find_outliers(X, y), bg.find_outliers(sparse.csr_array(X), y)
    assert isinstance(plain.mask, np.ndarray)
    np.testing.assert_array_equal(compressed.mask.toarray(), plain.mask)
    assert set(spoilt.X.index[plain.bad_samples]) == set(spoilt.bad_samples)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_samples": 10},
        {"tail_df": 3},
        {"correlation": 0.9},
        {"correlation": 0.95, "block_size": 100},
        {"correlation": 0.8, "tail_df": 4},
        {"class_shares": (1, 9), "effect": 3.0},
        {"gross_errors": 0.05, "missing": 0.2},
    ],
)
def test_no_sound_array_is_called_bad(options):
    for seed in range(3):
        data = bg.simulate(**options, random_state=seed)
        found = bg.find_outliers(data.X, data.y)
        assert found.bad_samples.empty
        assert found.subgroup_genes.empty


def test_arrays_that_differ_in_noise_are_not_bad_though_a_binomial_test_says_so():
    data = bg.simulate(80, 5000, tail_df=4)
    found = bg.find_outliers(data.X.mul(np.linspace(0.7, 1.4, 80), axis=0), data.y)
    table = found.by_sample
    binomial = stats.binom.sf(table["outliers"] - 1, 5000, table["share"].mean())
    assert (binomial < 0.05 / 80).sum() > 10
    assert found.bad_samples.empty


def test_one_extreme_pathway_does_not_make_an_array_bad():
    data = bg.simulate(correlation=0.95, block_size=40)
    X = data.X.copy()
    X.iloc[0, :40] += 8
    found = bg.find_outliers(X, data.y)
    assert found.by_sample["outliers"].iloc[0] == 40
    assert found.bad_samples.empty


@pytest.mark.parametrize(
    "options",
    [
        {"bad_arrays": 15},
        {"bad_arrays": 2, "bad_share": 0.03},
        {"bad_arrays": 2, "tail_df": 3},
        {"bad_arrays": 1, "n_samples": 10},
        {"bad_arrays": 2, "correlation": 0.9},
    ],
)
def test_planted_bad_arrays_are_found(options):
    data = bg.simulate(**options)
    found = bg.find_outliers(data.X, data.y)
    assert set(found.bad_samples) == set(data.bad_samples)
    assert found.verdict.startswith("Extrinsic")
    assert found.subgroup_genes.empty


def test_a_sample_is_judged_on_the_values_that_it_has():
    data = bg.simulate(60, 2000, gross_errors=0.03, bad_arrays=1)
    X = data.X.copy()
    X.loc[data.bad_samples, X.columns[200:]] = np.nan
    X.loc[X.index.difference(data.bad_samples)[0]] = np.nan
    found = bg.find_outliers(X, data.y)
    assert list(found.bad_samples) == list(data.bad_samples)
    assert found.by_sample["outliers"].idxmax() not in found.bad_samples
    assert np.isnan(found.by_sample["share"].iloc[-1])


def test_sample_p_values_are_calibrated_for_gamma_rates():
    rng = np.random.default_rng(0)
    observed = np.full(40, 5000)
    counts = rng.poisson(observed * rng.gamma(2, 0.005, (40, 40)))
    p_values = np.concatenate([clusters.sample_p_values(each, observed) for each in counts])
    assert np.mean(p_values < 0.05) == pytest.approx(0.05, abs=0.02)
    assert np.mean(p_values < 0.5) == pytest.approx(0.5, abs=0.04)


def test_independent_genes_counts_copies_once():
    values = np.random.default_rng(0).standard_normal((100, 8))
    assert clusters.independent_genes(np.tile(values, 30)) == 8


def test_a_subgroup_is_told_from_errors_on_both_sides():
    data = bg.simulate(gross_errors=0.005)
    X = data.X.copy()
    X.iloc[:8, 0] += 9
    X.iloc[10:18, 1] += np.tile([9, -9], 4)
    found = bg.find_outliers(X, data.y)
    assert list(found.subgroup_genes) == [X.columns[0]]
    assert found.origins["possible subgroups"] == found.by_gene["high"].iloc[0] >= 8
    assert "Possibly intrinsic" in found.verdict
    assert "Extrinsic" not in found.verdict


def test_groups_confirm_outliers_and_count_once():
    data = bg.simulate(60, 500, n_informative=0)
    X, patients = data.X.copy(), np.arange(60) // 2
    X.iloc[:2, 100:150] += 10  # one patient, on both arrays
    X.iloc[10:18, 0] += 10  # four patients
    alone, paired = (bg.find_outliers(X, data.y, groups=g) for g in (None, patients))
    assert set(alone.bad_samples) == set(X.index[:2])
    assert paired.bad_samples.empty
    assert paired.by_sample["confirmed"].iloc[0] == 50
    assert [found.by_gene.loc[X.columns[0], "high"] for found in (alone, paired)] == [8, 4]


def test_a_noisy_batch_is_found_and_a_random_one_is_not():
    data = bg.simulate(90, 1000, gross_errors=0.002)
    batches = pd.Series(np.repeat(["x", "y", "z"], 30), data.X.index)
    assert bg.find_outliers(data.X, data.y, batches=batches).bad_batches.empty
    noisy = bg.simulate(90, 1000, gross_errors=0.04).X
    X = data.X.mask(batches == "y", noisy, axis=0)
    found = bg.find_outliers(X, data.y, batches=batches[::-1])
    assert list(found.bad_batches) == ["y"]
    assert found.by_batch["samples"].tolist() == [30, 30, 30]
    assert "batch 'y'" in found.verdict
    assert [label.get_text() for label in found.plot(Figure().add_subplot()).get_xticklabels()] == [
        *"xyz"
    ]


def test_order_of_rows_and_columns_does_not_matter(spoilt):
    first, second = (bg.find_outliers(X, spoilt.y) for X in (spoilt.X, spoilt.X.iloc[::-1, ::-1]))
    pd.testing.assert_frame_equal(first.by_sample, second.by_sample)
    pd.testing.assert_frame_equal(first.by_gene, second.by_gene)


def test_no_rule_a_users_rule_and_empty_genes(spoilt):
    X = spoilt.X.assign(constant=1.0, empty=np.nan)
    nothing = bg.find_outliers(X, spoilt.y, outliers=None, batches=np.zeros(60))
    assert not nothing.mask.to_numpy().any()
    assert nothing.settings == {"outliers": "none"}
    assert "no outliers" in repr(nothing)
    own = bg.find_outliers(X, spoilt.y, outliers=lambda X, y: np.abs(X) > 5)
    pd.testing.assert_frame_equal(own.mask, X.abs() > 5)


def test_result_outlives_changes_to_the_matrix(spoilt):
    X = spoilt.X.to_numpy().copy(order="C")
    found, expected = bg.find_outliers(X, spoilt.y), bg.Thompson()(X, spoilt.y)
    X[:] = 0
    ax = pickle.loads(pickle.dumps(found)).plot_gene(0, Figure().add_subplot())
    assert ax.lines[0].get_ydata().all()
    np.testing.assert_array_equal(found.mask, expected)


def test_plots_mark_what_was_found(spoilt):
    found = bg.find_outliers(spoilt.X, spoilt.y)
    named = {text.get_text() for text in found.plot(Figure().add_subplot()).texts}
    assert found.bad_samples[0] in named <= set(spoilt.bad_samples)
    gene = found.by_gene["outliers"].idxmax()
    crosses = found.plot_gene(gene, Figure().add_subplot()).lines[-1].get_ydata()
    np.testing.assert_array_equal(crosses, spoilt.X[gene][found.mask[gene]])
    with pytest.raises(ValueError, match="does not have: 'nope'"):
        found.plot_gene("nope")
