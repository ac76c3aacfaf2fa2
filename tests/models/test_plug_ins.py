import numpy as np
import pytest
from scipy import stats

import bayesgenes as bg
from bayesgenes.design.study import check

ESTIMATORS = [bg.MeanSD(), bg.MedianMAD(), bg.Trimmed(), bg.Huber()]


def fit(model, X, y):
    return model.fit(bg.Training.of(check(X, y)))


def clipped_variance(k):
    return stats.norm.expect(lambda z: z * z, lb=-k, ub=k) + 2 * k * k * stats.norm.sf(k)


@pytest.fixture(scope="module")
def ragged():
    """Heavy-tailed columns with 2 to 41 values, every other one rounded into ties."""
    rng = np.random.default_rng(0)
    X = rng.standard_t(2, (41, 80))
    X[:, ::2] = X[:, ::2].round(1)
    X[np.arange(41)[:, None] >= 2 + np.arange(80) // 2] = np.nan
    return rng.permuted(X, axis=0)


def test_median_and_mad_match_scipy(ragged):
    location, scale = bg.MedianMAD().estimate(ragged)
    assert location == pytest.approx(np.nanmedian(ragged, axis=0))
    mad = stats.median_abs_deviation(ragged, scale="normal", nan_policy="omit")
    assert scale == pytest.approx(mad)


def test_trimmed_matches_scipy(ragged):
    for x, location, scale in list(zip(ragged.T, *bg.Trimmed().estimate(ragged), strict=True))[::5]:
        x = x[~np.isnan(x)]
        cut = int(0.2 * len(x))
        normal = clipped_variance(stats.norm.isf(cut / len(x))) if cut else 1
        assert location == pytest.approx(stats.trim_mean(x, 0.2))
        assert scale**2 * normal == pytest.approx(stats.mstats.winsorize(x, 0.2).var(ddof=1))


@pytest.mark.parametrize("k", [0.5, 1.345, 3])
def test_huber_solves_its_equations(ragged, k):
    location, scale = bg.Huber(k).estimate(ragged)
    psi = np.clip((ragged - location)[:, scale > 0] / scale[scale > 0], -k, k)
    n = np.isfinite(psi).sum(axis=0)
    assert (scale[1::2] > 0).all()
    assert np.nansum(psi, axis=0) == pytest.approx(0, abs=1e-9)
    assert np.nansum(psi**2, axis=0) == pytest.approx((n - 1) * clipped_variance(k))


@pytest.mark.parametrize("model", ESTIMATORS)
def test_consistent_at_the_normal(model):
    X = 3 + 2 * stats.norm.ppf((np.arange(5000) + 0.5) / 5000)[:, None]
    assert np.ravel(model.estimate(X)) == pytest.approx([3, 2], abs=0.005)


@pytest.mark.parametrize("model", ESTIMATORS[1:])
def test_the_size_of_a_wild_value_does_not_matter(model):
    X = np.repeat(np.random.default_rng(0).normal(size=(20, 1)), 2, axis=1)
    X[0] = 50, 1e9
    found = fit(model, X, np.arange(20) % 2)
    assert found.location[:, 0] == pytest.approx(found.location[:, 1])
    assert found.scale[:, 0] == pytest.approx(found.scale[:, 1])


@pytest.mark.parametrize("model", ESTIMATORS)
def test_ties_give_the_sd_and_a_single_value_borrows_a_scale(model):
    X = np.array([[0, 0, 0, 0, 0, 0, 5, 1, 2, 4], [1, 2, 3, 4, 5, 6, 9, 7, np.nan, np.nan]]).T
    found = fit(model, X, np.repeat([0, 1], [7, 3]))
    assert found.scale[0, 0] == pytest.approx(X[:7, 0].std(ddof=1))
    assert (found.location[1, 1], found.scale[1, 1]) == pytest.approx((7, found.scale[0, 1]))


def test_mean_sd_predicts_with_the_normal_density(ragged):
    X, y = ragged[:, -20:], np.arange(41) % 3
    parts = [X[y == c] for c in range(3)]
    means, sds = np.array([(np.nanmean(p, 0), np.nanstd(p, 0, ddof=1)) for p in parts]).swapaxes(
        0, 1
    )
    found = fit(bg.MeanSD(), X, y)
    assert found.log_bf is None
    assert found.log_density(np.ones((1, 20)), np.arange(20))[0] == pytest.approx(
        stats.norm.logpdf(1, means, sds)
    )
    degrees = np.array([np.isfinite(p).sum(axis=0) - 1 for p in parts])
    pooled = np.sqrt(np.average(sds**2, axis=0, weights=degrees))
    assert fit(bg.MeanSD(pooled=True), X, y).scale == pytest.approx(np.tile(pooled, (3, 1)))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("pooled", [False, True])
def test_a_users_function_matches_the_built_in(ragged, pooled):
    def mine(X):
        median = np.nanmedian(X, axis=0)
        return median, np.nanmedian(np.abs(X - median), axis=0) / stats.norm.ppf(0.75)

    y = np.arange(41) % 3
    found, expected = (
        fit(m, ragged, y) for m in (bg.plug_in(mine, pooled=pooled), bg.MedianMAD(pooled=pooled))
    )
    assert found.location == pytest.approx(expected.location)
    assert found.scale == pytest.approx(expected.scale)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X: X.mean(axis=0), r"must return \(location, scale\)"),
        (lambda X: (X.mean(axis=1), X.std(axis=1)), "axis=0"),
        (lambda X: (X.mean(axis=0), X.std(axis=0)), "np.nanmedian"),
        (lambda X: (np.nanmean(X, axis=0), -np.ones(X.shape[1])), "negative scale"),
    ],
)
def test_a_faulty_function_is_named(ragged, function, message):
    with pytest.raises(ValueError, match=message):
        fit(bg.plug_in(function), ragged, np.arange(41) % 2)


def test_a_plug_in_has_no_evidence(ragged):
    with pytest.raises(ValueError, match="marginal likelihood"):
        bg.score_genes(ragged, np.arange(41) % 2, model="huber", scoring="evidence")
