from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import gammaln

import bayesgenes as bg
from bayesgenes.design.study import check


def fit(X, y, **settings):
    return bg.Discrete(**settings).fit(bg.Training.of(check(np.reshape(X, (len(y), -1)), y)))


def log_sequence(counts, alpha):
    orders = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    return stats.dirichlet_multinomial.logpmf(counts, [alpha] * len(counts), counts.sum()) - orders


def test_evidence_is_scipys_dirichlet_multinomial():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [10, 6, 8])
    x = rng.normal(size=24) + y
    table = stats.contingency.crosstab(y, x.argsort().argsort() // 6).count
    found = fit(x, y, bins=4, concentration=0.7)

    def variance(alpha, n):
        return stats.dirichlet_multinomial.var([alpha] * 4, n)[0]

    of_totals = sum(variance(0.7, n) for n in (10, 6, 8))
    matched = optimize.brentq(lambda alpha: variance(alpha, 24) - of_totals, 0.1, 100)
    assert found.log_null[0] == pytest.approx(log_sequence(table.sum(axis=0), matched))
    assert (found.log_null + found.log_bf)[0] == pytest.approx(
        sum(log_sequence(r, 0.7) for r in table)
    )
    predicted = np.exp(found.log_density(np.sort(x)[::6, None], np.array([0])))[..., 0].T
    assert predicted == pytest.approx((table + 0.7) / (table + 0.7).sum(axis=1, keepdims=True))


@pytest.mark.parametrize("at_floor", [0, 6, 10])
def test_bayes_factor_averages_about_one_over_all_labellings(at_floor):
    values = np.maximum(np.arange(14.0), at_floor - 1)
    orders = [
        [*first, *sorted(set(range(14)) - set(first))] for first in combinations(range(14), 6)
    ]
    log_bf = fit(values[orders].T, np.repeat([0, 1], [6, 8])).log_bf
    assert np.exp(log_bf).mean() == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ([0, 1, 2, 3, 4, 5, 6, 7, 8], [3, 3, 3]),
        ([0, 0, 0, 0, 0, 1, 2, 3, 4], [5, 1, 3]),
        ([0, 0, 0, 0, 0, 0, 0, 1, 2], [7, 0, 2]),
        ([0, 1, 1, 1, 1, 1, 1, 1, 2], [1, 7, 1]),
        ([0, 1, 1, 1, 1, 1, 1, 1, 1], [1, 0, 8]),
    ],
)
def test_equal_values_share_a_bin(values, sizes):
    found = fit(np.array(values, float), np.arange(9) % 2)
    assert found.table.sum(axis=0).ravel().tolist() == sizes
    density = found.log_density(np.arange(-1, 10, 0.25)[:, None], np.array([0]))
    assert np.exp(density).min() >= 1 / 8  # no new value lands in an empty bin


def test_bins_ignore_the_labels_and_evidence_ignores_increasing_transforms():
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    X = rng.normal(size=(30, 20)).round(1)
    assert np.array_equal(fit(X, y).edges, fit(X, rng.permutation(y)).edges)
    assert np.array_equal(fit(X, y).log_bf, fit(np.exp(3 * X), y).log_bf)


@pytest.mark.parametrize("settings", [{"bins": 1}, {"bins": 2.5}, {"concentration": 0}])
def test_refuses_settings(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        bg.Discrete(**settings)
