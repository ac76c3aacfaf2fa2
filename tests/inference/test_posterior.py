from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import comb, softmax

import bayesgenes as bg
from bayesgenes.design.study import check
from bayesgenes.inference.settings import resolve

DATA = bg.simulate(40, 14, 4, 0.9, correlation=0.5, block_size=7, missing=0.03)
X, Y = DATA.X, DATA.y
SUBSETS = np.array(list(product([False, True], repeat=14)))
SIZES = SUBSETS.sum(axis=1)
LOG_PRIOR = stats.betabinom.logpmf(SIZES, 14, 1, 14) - np.log(comb(14, SIZES))


@cache
def all_scores(scoring):
    settings = resolve(scoring=scoring)
    training = settings.training(check(X, Y))
    problem = settings.problem(training)
    return np.array([problem(np.flatnonzero(subset)) for subset in SUBSETS])


@pytest.mark.parametrize(
    ("keywords", "log_prior"),
    [
        ({}, LOG_PRIOR),
        ({"k": 3}, np.where(SIZES == 3, 0, -np.inf)),
        ({"k": range(2, 6)}, np.where((SIZES >= 2) & (SIZES < 6), LOG_PRIOR, -np.inf)),
        ({"size_prior": bg.Bernoulli(2)}, SIZES * np.log(2 / 12)),
        (
            {"size_prior": bg.BetaBinomial(1, 1), "include": ["g01"], "exclude": ["g02"]},
            np.where(SUBSETS[:, 0] > SUBSETS[:, 1], -np.log(comb(12, SIZES - 1).clip(1)), -np.inf),
        ),
    ],
)
def test_the_exact_posterior_equals_enumeration(keywords, log_prior):
    keywords = {"size_prior": "beta-binomial"} | keywords
    found, p = bg.posterior(X, Y, **keywords), softmax(all_scores("evidence") + log_prior)
    assert found.exact
    assert_allclose(found.inclusion, p @ SUBSETS, rtol=0, atol=1e-9)
    assert_allclose(found.size.reindex(range(15), fill_value=0), np.bincount(SIZES, p), atol=1e-9)
    best = np.argsort(-p)[:10]
    assert_allclose(found.top_sets["probability"], p[best], rtol=1e-9)
    assert list(map(set, found.top_sets["genes"])) == [set(X.columns[s]) for s in SUBSETS[best]]


@pytest.mark.parametrize("scoring", ["correlated", "conditional"])
def test_the_sampled_posterior_is_within_monte_carlo_error_of_enumeration(scoring):
    found = bg.posterior(X, Y, scoring=scoring, n_draws=700, n_jobs=1)
    p = softmax(all_scores(scoring) + LOG_PRIOR)
    assert found.converged
    assert not found.exact
    for got, expected in (
        (found.inclusion, p @ SUBSETS),
        (found.size, np.bincount(SIZES, p)),
        (found.top_sets["probability"][0], p.max()),
    ):
        error = np.sqrt(expected * (1 - expected) / found.ess)
        assert np.all(np.abs(got - expected) < 4 * error + 1e-3)


def assert_calibrated(probability, truth):
    bins = np.digitize(probability, [0.05, 0.2, 0.5, 0.8, 0.95])
    surplus = np.bincount(bins, truth - probability)
    variance = np.bincount(bins, probability * (1 - probability))
    assert np.all(np.abs(surplus) < 3.5 * np.sqrt(variance) + 1)
    assert probability[truth].mean() > 1.5 * probability[~truth].mean()


def test_exact_inclusion_is_calibrated_under_the_prior():
    rng, y, results = np.random.default_rng(0), np.arange(20) % 2, []
    settings = {
        "model": bg.Gaussian(variance_prior=bg.VariancePrior(4.0, 1.0)),
        "size_prior": bg.BetaBinomial(2, 6),
        "outliers": None,
    }
    for _ in range(100):
        truth = rng.random(100) < rng.beta(2, 6)
        offsets = rng.normal(0, np.sqrt(0.5), (2, 100)) * truth
        X = (offsets[y] + rng.normal(size=(20, 100))) * np.sqrt(4 / rng.chisquare(4, 100))
        results.append((bg.posterior(X, y, **settings).inclusion, truth))
    assert_calibrated(*map(np.concatenate, zip(*results, strict=True)))


@pytest.mark.filterwarnings("ignore:R-hat")
def test_sampled_inclusion_is_calibrated_under_the_prior():
    rng, y, n_genes, results = np.random.default_rng(0), np.arange(30) % 2, 6, []
    model = bg.Gaussian(variance_prior=bg.VariancePrior(4.0, 1.0))
    settings = {"model": model, "outliers": None, "size_prior": bg.Bernoulli(2), "n_jobs": 1}
    for _ in range(80):
        truth = rng.random(n_genes) < 2 / n_genes
        covariance = stats.invwishart(4 + n_genes - 1, 4 * np.eye(n_genes)).rvs(random_state=rng)
        # With the set first, the other genes shift only through their regression on it.
        order = np.argsort(~truth)
        offsets = rng.normal(0, np.sqrt(0.5), (2, n_genes)) * truth[order]
        X = (offsets[y] + rng.normal(size=(30, n_genes))) @ np.linalg.cholesky(covariance).T
        found = bg.posterior(X, y, scoring="correlated", n_draws=60, n_chains=2, **settings)
        results.append((found.inclusion, truth[order]))
    assert_calibrated(*map(np.concatenate, zip(*results, strict=True)))


def test_stand_ins_share_the_probability_and_are_reported_together():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    X = pd.DataFrame(rng.normal(size=(100, 600))).add_prefix("noise")
    marker = rng.normal(size=100) + 2 * y
    X = X.assign(a=marker, b=marker, c=marker, alone=rng.normal(size=100) + 2 * y)
    found = bg.posterior(X, y, scoring="correlated", n_draws=600, n_jobs=1)
    assert set(found.stand_ins["genes"][0]) == {"a", "b", "c"}
    assert found.stand_ins["probability"][0] > 0.99
    assert_allclose(found.inclusion[["a", "b", "c", "alone"]], [1 / 3] * 3 + [1], atol=0.08)
    assert "One of '" in found.summary()
    assert found.to_frame()["stand_ins"].notna()[["a", "alone"]].tolist() == [True, False]


def test_chains_grow_until_they_meet_the_aim(monkeypatch):
    monkeypatch.setattr("bayesgenes.inference.set_posterior.LENGTHS", (10, 400, 10**9))
    monkeypatch.setattr("bayesgenes.inference.set_posterior.AIMED_ESS", 200)
    monkeypatch.setattr("bayesgenes.inference.set_posterior.AIMED_R_HAT", 1.05)
    assert bg.posterior(X, Y, k=2, scoring="correlated", n_jobs=1).ess >= 200


def test_short_chains_warn_and_depend_on_neither_cores_nor_column_order():
    def run(X, n_jobs):
        with pytest.warns(UserWarning, match="not converged"):
            return bg.posterior(X, Y, scoring="correlated", n_draws=20, n_jobs=n_jobs)

    serial, parallel = run(X, 1), run(X.iloc[:, ::-1], 2)
    assert serial.to_frame().equals(parallel.to_frame())
    assert "not converged" in repr(serial)


@pytest.mark.parametrize("scoring", ["evidence", "correlated"])
def test_nothing_left_to_choose(scoring):
    found = bg.posterior(X, Y, scoring=scoring, include=X.columns[:2], exclude=X.columns[2:])
    assert found.inclusion.tolist() == [1] * 2 + [0] * 12
    assert found.size[2] == found.top_sets["probability"].item() == 1


def test_the_plot_shows_the_posterior_of_k():
    found = bg.posterior(X, Y)
    bars = found.plot(Figure().subplots()).patches
    assert sum(bar.get_height() for bar in bars) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"scoring": "accuracy"}, "log probability"),
        ({"model": "huber"}, "log probability"),
        ({"n_chains": 1}, "n_chains must"),
        ({"k": 14, "exclude": ["g01"]}, "above the 13 genes"),
    ],
)
def test_what_makes_no_sense_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        bg.posterior(X, Y, **keywords)
