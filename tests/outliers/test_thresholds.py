import numpy as np
import pytest
from scipy import stats

import bayesgenes as bg
from bayesgenes.outliers.thresholds import new_value_threshold


def test_thresholds_match_published_tables():
    expected = [2.2900, 2.7082, 2.9085]
    assert bg.thompson_threshold([10, 20, 30], 0.05) == pytest.approx(expected, abs=5e-5)


def test_thresholds_stay_finite_down_to_the_smallest_alpha():
    alphas, expected = [1e-2, 1e-5, 1e-10, 1e-20], [3.301008, 4.255832, 5.018742, 5.513446]
    assert [bg.thompson_threshold(34, a) for a in alphas] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("n", [3, 5, 34, 2000])
@pytest.mark.parametrize("alpha", [0.2, 1e-5, 1e-12])
def test_threshold_inverts_the_beta_law_of_one_residual(n, alpha):
    share = bg.thompson_threshold(n, alpha) ** 2 * n / (n - 1) ** 2
    assert share == pytest.approx(stats.beta.isf(alpha / n, 0.5, (n - 2) / 2), rel=1e-8)


@pytest.mark.parametrize(("n", "alpha"), [(10, 0.2), (34, 0.2), (34, 0.01), (80, 0.001)])
def test_false_alarm_rate_is_alpha(n, alpha):
    draws = np.random.default_rng(0).normal(size=(100_000, n))
    extreme = np.abs(stats.zscore(draws, axis=1, ddof=1)).max(axis=1)
    rate, error = np.mean(extreme > bg.thompson_threshold(n, alpha)), np.sqrt(alpha / 100_000)
    assert alpha - alpha**2 / 2 - 4 * error < rate < alpha + 4 * error  # Bonferroni's two bounds


def test_a_new_value_is_not_treated_as_an_extreme():
    draws = np.random.default_rng(0).normal(size=(100_000, 9))
    old, new = draws[:, :8], draws[:, 8]
    statistic = np.abs(new - old.mean(axis=1)) / old.std(axis=1, ddof=1)
    assert np.mean(statistic > new_value_threshold(8, 0.05)) == pytest.approx(0.05, abs=0.003)


@pytest.mark.parametrize(
    ("n", "alpha", "cause"), [(2, 0.1, "n must"), (5.5, 0.1, "n must"), (9, 0.0, "alpha must")]
)
def test_bad_arguments_are_named(n, alpha, cause):
    with pytest.raises(ValueError, match=cause):
        bg.thompson_threshold(n, alpha)
