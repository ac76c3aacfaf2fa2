import numpy as np
import pytest
from scipy import stats

from bayesgenes._helpers.arviz_versions import convergence, leave_out_weights


def test_convergence_tells_mixed_chains_from_separated_ones():
    draws = np.random.default_rng(0).normal(size=(4, 500, 2))
    draws[0, :, 1] += 3
    r_hat, ess = convergence({"x": draws, "fixed": np.ones((4, 500), bool)})
    assert r_hat["x"][0] < 1.01 < 1.3 < r_hat["x"][1]
    assert ess["x"][1] < 50 < 1500 < ess["x"][0]
    assert np.isnan(r_hat["fixed"])


def test_weights_remove_a_point_from_the_posterior():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=19), 25)
    mean = rng.normal(x.mean(), 20**-0.5, 4000)
    log_weights, k = leave_out_weights(stats.norm.logpdf(x, mean[:, None]), 1.0)
    assert mean @ np.exp(log_weights[:, :19]) == pytest.approx((x.sum() - x[:19]) / 19, abs=0.03)
    assert k[:19].max() < 0.7 < k[19]
