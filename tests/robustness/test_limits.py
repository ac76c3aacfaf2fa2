"""Which values count as censored."""

import numpy as np
import pytest

import bayesgenes as bg
from bayesgenes.design.study import check
from bayesgenes.robustness.likelihoods.fitting import REFIT
from bayesgenes.robustness.likelihoods.study import prepare


@pytest.mark.parametrize("limit", [6.9, 7.1, 7.3])
def test_values_at_the_limit_are_censored_in_float32_too(limit):
    X = np.random.default_rng(0).normal(7.5, 1, (30, 5))
    data = check(np.maximum(X, limit).astype(np.float32), np.arange(30) % 2)
    study = prepare(data, [0], bg.Gaussian(), None, REFIT, 0, 0, limit)
    assert np.sum(~study.columns.measured) == np.sum(X[:, 0] < limit) > 0


def test_repeats_on_both_sides_of_the_limit_are_refused():
    X, patient = np.random.default_rng(0).normal(size=(40, 5)), np.arange(40) // 2
    with pytest.raises(ValueError, match="neither censored nor measured"):
        bg.robustness.compare(X, patient % 2, [0], groups=patient, limit=-0.5)
