"""Rounded data are full of ties, which neither sample order nor units may settle."""

import numpy as np
import pandas as pd
import pytest

import bayesgenes as bg


def designs(n):
    place = np.arange(n)
    return {
        "none": {},
        "batches": {"batches": place // 2 % 3},
        "few batches and a covariate": {"batches": place // 2 % 2, "covariates": np.sin(place)},
        "pairs and a covariate": {"groups": place // 2, "covariates": np.sin(place)},
        "repeats": {"groups": place // 4 * 2 + place % 2},
        "three repeats": {"groups": place // 6 * 2 + place % 2},
        "some pairs": {"groups": np.where(place < n // 2, place // 2, place)},
    }


def log_bf(X, y, keywords, model, order):
    ids = pd.Index([f"s{i:02}" for i in order])
    given = {name: pd.Series(values[order], ids) for name, values in keywords.items()}
    scores = bg.score_genes(pd.DataFrame(X[order], ids), y[order], model=model, **given)
    return scores["log_bf"].sort_index()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("design", designs(0))
@pytest.mark.parametrize(("n", "gaps"), [(8, 0.3), (20, 0), (40, 0.3)])
def test_whole_numbers_give_the_same_in_any_order_and_unit(design, n, gaps):
    rng, y = np.random.default_rng(n), np.arange(n) % 2
    X = (rng.standard_t(2, (n, 5000)) * rng.lognormal(0, 0.5, 5000)).round()
    X[rng.random(X.shape) < gaps] = np.nan
    given = y, designs(n)[design], "gaussian"
    expected = log_bf(X, *given, np.arange(n))
    np.testing.assert_allclose(log_bf(X, *given, rng.permutation(n)), expected, atol=1e-6)
    for unit in (0.1, 7.3):
        np.testing.assert_allclose(log_bf(unit * X, *given, np.arange(n)), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_factors_lend_no_unit_to_genes_without_residuals():
    rng, place = np.random.default_rng(0), np.arange(8)
    X = rng.standard_t(2, size=(8, 200))
    X[rng.random(X.shape) < 0.4] = np.nan
    given = place % 3, {"batches": place // 3, "covariates": rng.normal(size=8)}, "factors", place
    np.testing.assert_allclose(log_bf(1e3 * X, *given), log_bf(X, *given), atol=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_factors_take_any_unit(unit):
    rng, place = np.random.default_rng(0), np.arange(20)
    X = rng.normal(size=(20, 1000)) + rng.normal(0, 3, (20, 2)) @ rng.normal(size=(2, 1000))
    given = place % 2, {}, "factors", place
    np.testing.assert_allclose(log_bf(unit * X, *given), log_bf(X, *given), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_genes_that_batches_explain_lend_no_rounding_error_to_the_prior(seed):
    rng, y, batches = np.random.default_rng(seed), np.arange(30) % 2, np.arange(30) // 10
    X = rng.normal(size=(30, 40))
    X[:, :2] += y[:, None]
    X[:, -5:] = rng.normal(size=(3, 5))[batches]
    plain, scaled = (
        bg.NaiveBayes(2).fit(A, y, batches=batches).predict_proba(A, batches=batches)
        for A in (X, 7.3 * X)
    )
    np.testing.assert_allclose(scaled, plain, atol=1e-9)


@pytest.mark.parametrize("offset", [10, 1e4, 1e5])
def test_factors_take_rounded_data_at_any_offset(offset):
    rng, place = np.random.default_rng(0), np.arange(12)
    X = (
        rng.normal(size=(12, 4000)) + rng.normal(0, 2, (12, 2)) @ rng.normal(size=(2, 4000))
    ).round()
    given = place % 2, {}, "factors"
    moved = log_bf(0.1 * X + offset, *given, rng.permutation(12))
    np.testing.assert_allclose(moved, log_bf(X, *given, place), atol=1e-4)
