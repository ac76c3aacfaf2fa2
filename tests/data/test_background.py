import numpy as np
import pandas as pd
import pytest

import bayesgenes as bg


@pytest.fixture
def real():
    X = bg.simulate(40, 200, correlation=0.5, tail_df=5, missing=0.05).X * np.linspace(0.2, 2, 200)
    return (X + 8).rename(columns=str.upper).assign(flat=7.1)


def test_only_the_planted_shifts_are_added(real):
    before = real.copy()
    data = bg.simulate(background=real, n_informative=200, effect=1.5)
    pd.testing.assert_frame_equal(real, before)
    assert "flat" not in data.informative
    assert np.allclose(data.effects.abs()[:-1], 1.5 * real.std()[:-1])
    expected = real + np.outer(data.y == "B", data.effects)
    pd.testing.assert_frame_equal(data.X, expected, check_names=False)


def test_rows_and_columns_are_drawn_with_their_ids(real):
    data = bg.simulate(20, 50, 0, background=real)
    pd.testing.assert_frame_equal(data.X, real.loc[data.X.index, data.X.columns], check_names=False)
    assert data.X.shape == (20, 50)


def test_counts_are_thinned_to_the_fold_change():
    counts = np.random.default_rng(0).poisson(2000, (60, 100))
    data = bg.simulate(background=counts, effect=1)
    assert (counts >= data.X).all(axis=None)
    assert (data.X % 1 == 0).all(axis=None)
    means = data.X.groupby(data.y).mean()
    assert np.allclose(np.log2(means.loc["B"] / means.loc["A"]), data.effects, atol=0.04)
    assert np.allclose(means, data.means, rtol=0.03)
    assert set(data.effects) == {-1, 0, 1}


def test_what_a_background_cannot_give_is_refused(real):
    for bad, cause in (({"n_samples": 41}, "n_samples"), ({"correlation": 0.3}, "own correlation")):
        with pytest.raises(ValueError, match=cause):
            bg.simulate(background=real, **bad)
    with pytest.raises(ValueError, match="logarithms first"):
        bg.simulate(background=2**real)
