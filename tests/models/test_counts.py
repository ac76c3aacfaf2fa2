import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.special import gammaln, logsumexp

import bayesgenes as bg
from bayesgenes.design.study import check


def fit(X, y, **settings):
    return bg.Counts(**settings).fit(bg.Training.of(check(X, y)))


def draw(sizes, n_genes=300, changed=30, depth_sd=0.3, level=4.0, fold=3.0, seed=0):
    """Return counts, labels, depths and true means; the first genes are raised in class 1."""
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    means = np.tile(np.exp(rng.normal(level, 2, n_genes)), (len(sizes), 1))
    means[1, :changed] *= fold
    depth = np.exp(rng.normal(0, depth_sd, len(y)))
    shape = 1 / np.exp(rng.normal(np.log(0.15), 0.8, n_genes))
    X = rng.poisson(rng.gamma(shape, depth[:, None] * means[y] / shape))
    return X.astype(float), y, depth, means


def by_quadrature(x, y, sizes, centre, spread):
    """Return log null and log BF of one gene in two classes, on a grid over (θ₀, θ₁, log φ)."""
    step, log_step = 0.025, 0.1
    grid = np.log(x.sum() / sizes.sum()) + np.arange(-10, 6, step)
    prior = stats.norm.pdf(step * np.arange(1 - len(grid), len(grid)))
    null, linked, x, mean = [], [], x[:, None], sizes[:, None] * np.exp(grid)
    for log_phi in np.arange(centre - 5 * spread, centre + 8 * spread, log_step):
        r = np.exp(-log_phi)
        cells = gammaln(x + r) - gammaln(r) - gammaln(x + 1)
        cells = cells + x * np.log(mean / (mean + r)) + r * np.log(r / (mean + r))
        first, second = cells[y == 0].sum(axis=0), cells[y == 1].sum(axis=0)
        weight = stats.norm.logpdf(log_phi, centre, spread) + np.log(log_step * step)
        null.append(weight + logsumexp(first + second))
        pairs = signal.correlate(
            np.exp(first - first.max()), np.exp(second - second.max()), method="direct"
        )
        linked.append(weight + first.max() + second.max() + np.log(pairs @ prior * step + 1e-300))
    return logsumexp(null), logsumexp(linked) - logsumexp(null)


def errors(X, y, genes):
    found = fit(X, y, cap=False)
    centre = found.prior.centre(X.mean(axis=0))
    exact = [by_quadrature(X[:, g], y, found.sizes, centre[g], found.prior.spread) for g in genes]
    return np.column_stack([found.log_null[genes], found.log_bf[genes]]) - exact


@pytest.mark.parametrize(("sizes", "depth_sd"), [((3, 3), 0.3), ((4, 12), 2.0)])
def test_evidence_is_close_to_quadrature(sizes, depth_sd):
    X, y, *_ = draw(sizes, depth_sd=depth_sd)
    X[y == 0, 1] = 0
    X[:, 2] *= 1000
    assert np.abs(errors(X, y, [0, 1, 2, 3, 100, 101, 102, 103])).max() < 0.15


def test_learns_the_dispersion_prior():
    X, y, *_ = draw((15, 15), n_genes=1000)
    prior = fit(X, y).prior
    assert prior.centre(np.array([30.0, 300.0])) == pytest.approx(np.log(0.15), abs=0.15)
    assert prior.spread == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("level", [4.0, -2.0])
def test_sizes_follow_depth_even_when_most_counts_are_zero(level):
    X, y, depth, _ = draw((10, 10), n_genes=2000, changed=0, depth_sd=1.0, level=level)
    assert np.std(np.log(fit(X, y).sizes / depth)) < 0.12


def test_depth_that_follows_the_class_is_no_evidence():
    X, y, *_ = draw((10, 10), changed=0)
    X[y == 0] = np.random.default_rng(0).binomial(X[y == 0].astype(int), 0.2)
    assert (bg.score_genes(X, y, model="counts")["q_value"] > 0.1).all()
    assert np.median(fit(X, y, offsets=False).log_bf) > 5


def test_a_few_abundant_markers_do_not_make_the_others_differ():
    X, y, *_ = draw((10, 10), changed=0)
    abundant = X.sum(axis=0).argsort()[-3:]
    X[np.ix_(y == 1, abundant)] *= 50
    scores = bg.score_genes(X, y, model="counts")
    assert set(scores.index[scores["q_value"] < 0.05]) == set(abundant)


def test_predictive_is_scipys_negative_binomial_at_the_samples_own_size():
    X, y, *_ = draw((8, 8))
    found, genes = fit(X, y), np.arange(5)
    predictive = found.predictive(genes)
    odds = found.sizes[:, None, None] * predictive.mean * predictive.dispersion
    expected = stats.nbinom.logpmf(X[:, None, genes], 1 / predictive.dispersion, 1 / (1 + odds))
    assert predictive.log_density(X) == pytest.approx(expected)


def test_predicts_shallow_and_incomplete_samples():
    X, y, *_ = draw((30, 30), n_genes=600)
    rng, found = np.random.default_rng(0), fit(X[::2], y[::2])
    new, genes = rng.binomial(X[1::2].astype(int), 0.05).astype(float), np.arange(10)
    new[:, 300:] = np.nan
    assert (found.log_density(new, genes).sum(axis=2).argmax(axis=1) == y[1::2]).all()
    new[:, 10:] = np.nan
    with pytest.raises(ValueError, match=r"library size.*not only the chosen"):
        found.log_density(new, genes)


def test_wild_counts_make_no_markers_but_rare_ones_are_kept():
    X, y, *_ = draw((20, 20), changed=0, level=5)
    rng = np.random.default_rng(1)
    X[rng.integers(40, size=30), np.arange(30)] *= 300
    X[:, 40] = 0
    X[20:25, 40] = 50, 60, 70, 80, 90
    capped, plain = fit(X, y), fit(X, y, cap=False)
    assert np.sum(plain.log_bf[:30] > 3) > 15
    assert np.sum(capped.log_bf[:30] > 3) == 0
    assert capped.class_means()[0][:, 40] == pytest.approx(plain.class_means()[0][:, 40])


def test_an_empty_library_is_no_evidence():
    X, y, *_ = draw((10, 10))
    without = fit(X[1:], y[1:]).log_bf
    X[0] = 0
    assert np.median(np.abs(fit(X, y).log_bf - without)) < 0.05


def test_refuses_what_are_not_counts():
    X, y, *_ = draw((4, 4))
    with pytest.raises(ValueError, match=r"looks like logarithms.*raw read counts"):
        bg.score_genes(np.log2(X + 1), y, model="counts")
    with pytest.raises(ValueError, match=r"looks like unlogged TPM.*raw read counts.*LibrarySize"):
        bg.score_genes(1e6 * X / X.sum(axis=1, keepdims=True), y, model="counts")
    with pytest.raises(ValueError, match="raw read counts"):
        fit(X, y).log_density(np.log2(X + 1), np.arange(3))
    table = pd.DataFrame(X).add_prefix("g").rename(index="s{}".format)
    table.iloc[2, 5] = -1
    with pytest.raises(ValueError, match="-1 for gene 'g5' in sample 's2'"):
        fit(table, y)


def test_a_few_estimated_counts_are_rounded():
    X, y, *_ = draw((4, 4))
    estimated = X + 0.3 * (np.arange(X.shape[1]) % 10 == 0)
    assert fit(estimated, y).log_bf == pytest.approx(fit(X, y).log_bf)


@pytest.mark.parametrize("sizes", [(4, 4), (5, 30)])
def test_intervals_cover_and_discoveries_are_true(sizes):
    X, y, depth, means = draw(sizes, n_genes=3000, changed=90, fold=5.0)
    scores = bg.score_genes(X, y, model="counts").sort_index()
    truth = (means[1] - means[0]) * np.median(depth)
    assert 0.93 < ((scores["effect_low"] <= truth) & (truth <= scores["effect_high"])).mean() < 0.98
    found = scores.index[scores["q_value"] <= 0.1]
    assert len(found) > 30
    assert np.mean(found >= 90) < 0.2


def test_the_g_score_allows_for_depth_that_follows_the_class():
    rng, y = np.random.default_rng(0), np.arange(20) % 2
    means = rng.uniform(20, 200, 100) * np.where(y == 1, 4, 1)[:, None]
    means[y == 0, 7] *= 4  # which makes its raw counts the only ones that do not differ
    assert list(bg.select(rng.poisson(means), y, 1, model="counts", scoring="g-score").genes) == [7]


def test_the_average_does_not_learn_depth():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    means = np.outer(1 + 4 * y, rng.lognormal(1, 1.5, 400))
    X = rng.poisson(rng.gamma(10, means / 10))
    assert bg.cross_validate(bg.ModelAverage(model="counts"), X, y, cv=4).error > 0.3


@pytest.mark.parametrize("design", ["batches", "groups"])
def test_evidence_under_a_design_is_that_of_importance_sampling(design):
    X, y, *_ = draw((4, 4), n_genes=100, changed=2, level=5)
    block = np.array([0, 0, 0, 1, 0, 1, 1, 1]) if design == "batches" else np.arange(8) % 4
    X[block == 1] *= 1 + np.arange(100) % 3
    found = bg.Counts(cap=False).fit(bg.Training(X, y, **{design: block}))
    others = np.eye(block.max() + 1)[block]

    def evidence(g, linked):
        x, A = X[:, g], np.c_[np.ones(8), others, y[:, None][:, :linked] - 0.5]
        variance = np.exp(found.centre[g]) + 1 / (x.sum() / found.sizes.sum())
        precision = found.libraries.group_precision / variance if design == "groups" else 0
        precision = np.r_[0, np.full(others.shape[1], max(precision, 0.1)), np.ones(linked)]
        spread = np.linalg.inv(A.T @ A / variance + np.diag(precision))
        centre = spread @ A.T @ np.log((x + 0.5) / found.sizes) / variance
        proposal = stats.multivariate_t(centre, 1.5 * spread, df=4, seed=0)
        beta = proposal.rvs(40_000)
        r = np.exp(-np.random.default_rng(1).normal(found.centre[g], found.prior.spread, 40_000))
        odds = found.sizes * np.exp((beta @ A.T).clip(-30, 30)) / r[:, None]
        log_p = stats.nbinom.logpmf(x, r[:, None], 1 / (1 + odds)).sum(axis=1)
        log_p += stats.norm.logpdf(beta[:, 1:], scale=precision[1:] ** -0.5).sum(axis=1)
        return logsumexp(log_p - proposal.logpdf(beta)) - np.log(len(beta))

    null, linked = np.array([[evidence(g, linked) for g in range(4)] for linked in (0, 1)])
    assert found.log_bf[:4] == pytest.approx(linked - null, abs=0.15)
    assert found.log_null[:4] == pytest.approx(null, abs=0.3)


def test_moving_samples_onto_a_few_sizes_changes_nothing(monkeypatch):
    X, y, *_ = draw((60, 60), depth_sd=0.8)
    X[::7, ::3], batches = np.nan, np.arange(120) % 2
    moved = bg.Counts().fit(bg.Training(X, y, batches=batches))
    monkeypatch.setattr("bayesgenes.models.counts_fit._MOST_MOVED", 0)
    direct = bg.Counts().fit(bg.Training(X, y, batches=batches))
    assert moved.libraries.weights is not None
    assert direct.libraries.weights is None
    assert moved.log_bf == pytest.approx(direct.log_bf, abs=2e-3)
