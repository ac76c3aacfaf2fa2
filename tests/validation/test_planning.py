import numpy as np
import pytest

import bayesgenes as bg

QUICK = {"classifier": bg.NaiveBayes(30)}


def test_the_forecast_holds_what_a_larger_study_gives():
    held = []
    for seed in range(10):
        data = bg.simulate(1200, 500, random_state=seed)
        X, y = data.X.to_numpy(), data.y.to_numpy()
        plan = bg.sample_size(X[:40], y[:40], [160], **QUICK).table.loc[160]
        error = 1 - bg.NaiveBayes(30).fit(X[40:200], y[40:200]).score(X[200:], y[200:])
        found = (bg.score_genes(X[40:200], y[40:200])["q_value"] <= 0.05).sum()
        assert plan["error_high"] - plan["error_low"] < 0.45
        held.append(
            [
                plan["error_low"] <= error <= plan["error_high"],
                plan["discoveries_low"] <= found <= plan["discoveries_high"],
            ]
        )
    assert (np.mean(held, axis=0) >= 0.8).all()


def test_more_samples_do_better_and_noise_promises_nothing():
    signal, noise = bg.simulate(40, 500, effect=1), bg.simulate(40, 500, 0)
    plan = bg.sample_size(signal.X, signal.y, **QUICK)
    assert list(plan.table.index) == [40, 80, 160, 320]
    assert plan.table["error"].is_monotonic_decreasing
    assert plan.table["discoveries"].is_monotonic_increasing
    assert "With 320, expect" in plan.summary()
    assert list(plan.plot(what="discoveries").lines[0].get_ydata()) == list(
        plan.table["discoveries"]
    )
    nothing = bg.sample_size(noise.X, noise.y, 160, **QUICK).table.loc[160]
    assert nothing["error_high"] > 0.48
    assert nothing["discoveries"] == 0


def test_a_batch_effect_is_not_forecast_as_discoveries():
    y, batch = np.repeat([0, 1], 20), np.repeat([0, 1, 0, 1], [15, 5, 5, 15])
    X = np.random.default_rng(0).normal(size=(40, 500)) + 3 * np.outer(batch, np.arange(500) < 100)
    with pytest.warns(UserWarning, match="partly"):
        named = bg.sample_size(X, y, 160, batches=batch, **QUICK).table.loc[160]
    assert (
        named["discoveries"] < 10 < bg.sample_size(X, y, 160, **QUICK).table.loc[160, "discoveries"]
    )


@pytest.mark.parametrize("bad", [{"sizes": [3]}, {"sizes": [50.5]}, {"sizes": []}, {"fdr": 5}])
def test_bad_arguments_are_named(bad):
    data = bg.simulate(20, 30)
    with pytest.raises(ValueError, match=next(iter(bad))):
        bg.sample_size(data.X, data.y, **bad)
