"""Unequal spread, floors and far variances make no discoveries, and one prior gives one answer."""

import numpy as np
import pytest
from scipy import optimize, sparse

import bayesgenes as bg
from bayesgenes.models.mixtures import mixture_weights


def found(scores):
    return scores.index[scores["q_value"] <= 0.1]


def wider(seed, share, n_genes=2000):
    X = np.random.default_rng(seed).normal(size=(60, n_genes))
    X[50:, : int(share * n_genes)] *= 2
    return X, np.repeat([0, 1], [50, 10])


@pytest.mark.parametrize("share", [1, 0.2])
@pytest.mark.parametrize("given", [{}, {"outliers": None}, {"batches": np.arange(60) % 2}])
def test_a_small_class_that_varies_more_gives_no_discoveries(share, given):
    runs = [bg.score_genes(*wider(seed, share), **given) for seed in range(10)]
    assert sum(len(found(scores)) > 0 for scores in runs) <= 1
    assert np.mean([s["effect_low"] * s["effect_high"] < 0 for s in runs]) >= 0.93


@pytest.mark.parametrize("share", [1, 0.2])
def test_nor_does_it_pass_the_permutation_test_but_markers_do(share):
    X, y = wider(0, share)
    X[50:, :3] += 8
    genes = bg.rsn(X, y, cv=2, n_permutations=99).genes
    assert set(genes.index[genes["p_adjusted"] < 0.05]) == {0, 1, 2}
    assert set(bg.score_genes(X, y).index[:3]) == {0, 1, 2}


def sparse_cells(rng):
    counts = rng.poisson(rng.gamma(0.5, 2 * np.exp(rng.normal(-3, 1.2, 1000)), (400, 1000)))
    return sparse.csr_array(np.log1p(counts)), np.arange(400) < 20


def floored(rng):
    return np.maximum(rng.normal(size=(100, 2000)), rng.uniform(0, 2, 2000)), np.arange(100) < 5


@pytest.mark.parametrize("draw", [sparse_cells, floored])
def test_values_at_a_floor_give_no_discoveries_but_hide_no_marker(draw):
    rng = np.random.default_rng(0)
    assert sum(len(found(bg.score_genes(*draw(rng)))) > 0 for _ in range(10)) <= 1
    X, y = draw(rng)
    X = sparse.csr_array(X).toarray()
    X[y, :5] += 3
    assert set(range(5)) <= set(found(bg.score_genes(X, y)))


def test_loud_genes_are_not_held_to_the_others_variance():
    rng, y = np.random.default_rng(0), np.arange(12) % 2
    X = rng.normal(size=(12, 2000))
    X[:, :40] *= 20
    X[:, 40:45] += 20 * y[:, None]
    assert set(found(bg.score_genes(X, y))) & set(range(45)) == set(range(40, 45))


def test_one_zero_in_every_gene_hides_no_marker_from_the_counts_model():
    rng, y = np.random.default_rng(0), np.arange(20) % 2
    mean = rng.uniform(100, 1000, 1000) * np.where(np.outer(y, np.arange(1000) < 30), 2.5, 1)
    X = rng.negative_binomial(20, 20 / (20 + mean))
    X[rng.integers(20, size=1000), np.arange(1000)] = 0
    genes = found(bg.score_genes(X, y, model="counts"))
    assert (genes < 30).sum() >= 29
    assert (genes >= 30).sum() <= 6


@pytest.mark.parametrize("model", ["gaussian", "factors", "discrete"])
def test_the_posterior_and_the_table_give_one_answer(model):
    data = bg.datasets.leukemia()
    X = data.X.iloc[:, ::4]
    scores, sets = bg.score_genes(X, data.y, model=model), bg.posterior(X, data.y, model=model)
    assert np.allclose(sets.inclusion[scores.index], scores["probability"], atol=1e-7)


@pytest.mark.parametrize(("share", "scale"), [(0.1, 0.3), (0.02, 5.0), (0.8, 1.0)])
def test_the_prior_is_held_by_no_bound_and_shrinks_the_top_effects_fairly(share, scale):
    rng, y, n = np.random.default_rng(0), np.arange(200) % 2, 10_000
    effects = (rng.random(n) < share) * rng.normal(0, scale, n)
    scores = bg.score_genes(rng.normal(size=(200, n)) + np.outer(y, effects), y, outliers=None)
    assert scores.attrs["informative_share"] == pytest.approx(share, rel=0.3)
    assert scores.attrs["effect_scale"] == pytest.approx(scale, rel=0.2)
    top = scores.head(200)
    excess = (top["effect_shrunken"] - effects[top.index]) * np.sign(top["effect"])
    assert abs(excess.mean()) < 0.03


def test_mixture_weights_are_the_mode():
    rng, imagined = np.random.default_rng(0), np.array([9, 0.5, 0.01])
    log_likelihood, sizes = rng.normal(size=(3, 50)), rng.integers(1, 100, 50).astype(float)

    def depth(logits):
        weights = np.exp(logits) / np.exp(logits).sum()
        return -sizes @ np.log(weights @ np.exp(log_likelihood)) - imagined @ np.log(weights)

    best = np.exp(optimize.minimize(depth, np.zeros(3)).x)
    assert mixture_weights(log_likelihood, sizes, imagined) == pytest.approx(
        best / best.sum(), 1e-4
    )


def test_the_list_under_other_priors():
    data = bg.simulate()
    lists = bg.prior_sensitivity(data.X, data.y, shares=[0.001, 0.03], effect_scales=[2])
    assert lists.priors["genes"].iloc[0] == len(found(bg.score_genes(data.X, data.y)))
    log_bf = bg.score_genes(data.X, data.y, model=bg.Gaussian(2))["log_bf"]
    false = (1 / (1 + np.exp(log_bf) / 999)).expanding().mean()
    assert lists.priors["genes"].iloc[1] == (false <= 0.1).sum() < lists.priors["genes"].iloc[2]
    assert set(lists.always) == set(log_bf.index[false <= 0.1])
    assert f"all list {len(lists.always)}" in lists.summary()
    assert lists.plot().get_lines()
    with pytest.raises(ValueError, match="shares must be above 0 and below 1"):
        bg.prior_sensitivity(data.X, data.y, shares=[5.0])


@pytest.mark.parametrize(
    ("loud", "given"),
    [([1], {}), ([1], {"batches": np.arange(40) % 2}), ([0, 1], {"contrast": {0: 1, 1: -1}})],
)
def test_loud_classes_of_the_usual_size_give_no_discoveries_but_markers_do(loud, given):
    y, false = np.arange(40) // 10, 0
    for seed in range(6):
        X = np.random.default_rng(seed).normal(size=(40, 1000))
        X[np.isin(y, loud)] *= 2.5
        false += len(found(bg.score_genes(X, y, **given)))
    assert false <= 1
    X[y == 0, :20] += 5
    assert (bg.score_genes(X, y, **given)["q_value"][range(20)] <= 0.1).sum() >= 17


def test_allowing_for_spread_orders_three_unequal_classes_better_than_log_bf():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 9, 8])
    true = np.arange(6000) < 600
    X = rng.normal(size=(57, 6000)) * np.where(y[:, None] > 0, rng.lognormal(0, 0.5, 6000), 1)
    scores = bg.score_genes(X + (rng.normal(size=(3, 6000)) * true)[y], y, outliers=None)
    assert true[scores.index[:400]].sum() > true[scores["log_bf"].nlargest(400).index].sum() + 10
