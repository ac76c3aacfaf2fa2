import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayesgenes as bg
from bayesgenes.robustness import ESTIMATORS, compare_estimators, contamination_study

QUICK = {"k": 10, "cv": 4, "n_jobs": 1}


@pytest.fixture(scope="module")
def small():
    return bg.simulate(40, 60, 10, 1.2, missing=0.02)


@pytest.fixture(scope="module")
def simulated():
    options = {"n_genes": 200, "n_informative": 20, "effect": 1.0}
    return contamination_study(rates=[0, 0.1], simulation=options, repeats=3, n_jobs=1)


def untimed(study):
    return study.table.drop(columns="seconds")


def test_mean_and_sd_is_clearly_behind_on_contaminated_data():
    data = bg.simulate(100, 200, gross_errors=0.08)
    found = compare_estimators(data.X, data.y, k=30, cv=5, n_jobs=1)
    assert set(found.table.index) == set(ESTIMATORS)
    assert found.winner in ("student", "thompson")
    assert "mean-sd" in found.behind
    assert found.verdict in repr(found)


def test_clean_data_favour_none(small):
    found = compare_estimators(small.X, small.y, ["mean-sd", "thompson", "huber"], **QUICK)
    assert not found.behind
    assert "all 3 estimators are indistinguishable" in found.verdict


def test_rows_equal_separate_cross_validations_with_groups(small):
    groups = np.arange(40) // 2
    found = compare_estimators(
        small.X, small.y, ["mean-sd", "thompson"], groups=groups, pooled=False, **QUICK
    )
    for name, outliers in (("mean-sd", None), ("thompson", "thompson")):
        classifier = bg.NaiveBayes(10, model="mean-sd", outliers=outliers)
        run = bg.cross_validate(classifier, small.X, small.y, cv=4, groups=groups, n_jobs=1)
        assert found.table.loc[name, "log_loss"] == pytest.approx(run.log_loss)


def test_a_users_estimator_joins_the_comparison_and_the_study(small):
    def moments(X):
        return np.nanmean(X, axis=0), np.nanstd(X, axis=0, ddof=1)

    estimators = ["mean-sd", bg.plug_in(moments), bg.NaiveBayes(k=3)]
    found = compare_estimators(small.X, small.y, estimators, pooled=False, rates=[0.05], **QUICK)
    assert set(found.table.index) == {"mean-sd", "moments", "NaiveBayes"}
    assert found.table.loc["moments", "log_loss"] == pytest.approx(
        found.table.loc["mean-sd", "log_loss"]
    )
    means = found.study.means.loc[0.05].drop(columns="seconds")
    np.testing.assert_allclose(means.loc["moments"], means.loc["mean-sd"])


def test_the_study_is_the_same_from_either_call_and_outlives_the_matrix(small):
    X, pair = small.X.to_numpy().copy(order="C"), ["mean-sd", "trimmed"]
    alone = contamination_study(X, small.y, pair, rates=[0.1], k=10, n_jobs=1)
    found = compare_estimators(X, small.y, pair, rates=[0.1], **QUICK)
    X[:] = 0
    pd.testing.assert_frame_equal(untimed(found.study), untimed(alone))
    like = compare_estimators(small.X, small.y, pair, study="simulated", rates=[0], **QUICK).study
    assert (like.simulated, like.shape) == (True, (40, 60))


def test_simulation_agrees_with_theory(simulated):
    clean, spoilt = (simulated.means.loc[rate] for rate in (0, 0.1))
    # A difference of two means of 50 has variance 2/50, and errors add 0.1 × 10² to each value's 1.
    assert clean.loc["mean-sd", "effect_rmse"] == pytest.approx(0.2, rel=0.25)
    assert spoilt.loc["mean-sd", "effect_rmse"] == pytest.approx(0.2 * np.sqrt(11), rel=0.25)
    assert spoilt.loc["mean-sd", "scale_bias"] == pytest.approx(np.sqrt(11) - 1, rel=0.15)
    assert (clean["effect_bias"].abs() < 0.1).all()
    assert (clean["error"] == clean["clean_error"]).all()
    assert (spoilt["recovery"].drop("mean-sd") > spoilt.loc["mean-sd", "recovery"] + 0.2).all()
    assert spoilt.loc["huber", "error"] > spoilt.loc["huber", "clean_error"] + 0.1


def test_the_table_is_tidy_and_the_plot_shows_it(simulated):
    table = simulated.to_frame()
    assert len(table) == len(table.drop_duplicates(["estimator", "rate", "repeat"])) == 6 * 2 * 3
    assert table.notna().all(axis=None)
    lines = simulated.plot(Figure().add_subplot(), measure="error").lines
    assert [line.get_label() for line in lines] == list(ESTIMATORS)
    expected = table[table["estimator"] == "student"].groupby("rate")["error"].mean()
    np.testing.assert_allclose(lines[-1].get_ydata(), expected)
    assert sum(bool(ax.lines) for ax in simulated.plot_all().axes) == 7
    with pytest.raises(ValueError, match="measure must be one of"):
        simulated.plot(measure="speed")


def test_injection_ignores_workers_order_and_units(small):
    options = {"estimators": ["thompson", "student"], "rates": [0, 0.1], "k": 10, "repeats": 2}
    X = small.X.assign(constant=1.0, empty=np.nan)
    serial = untimed(contamination_study(X, small.y, **options, n_jobs=1))
    parallel = untimed(contamination_study(X, small.y, **options, n_jobs=2))
    pd.testing.assert_frame_equal(serial, parallel, check_exact=True)
    other = untimed(contamination_study(X.iloc[::-1, ::-1] * 1e3, small.y, **options, n_jobs=1))
    pd.testing.assert_frame_equal(serial, other, atol=1e-4)
    untouched = serial[serial["rate"] == 0]
    assert (untouched["recovery"] == 1).all()
    assert not untouched[["effect_bias", "effect_rmse", "scale_bias"]].any(axis=None)


def test_several_classes_and_other_models():
    options = {"n_samples": 60, "n_genes": 50, "n_informative": 6, "n_classes": 3, "effect": 2.0}
    models = ["gaussian", "per-class-variance", "discrete"]
    study = contamination_study(estimators=models, rates=[0], simulation=options, repeats=1)
    assert (study.table["recovery"] == 1).all()
    assert (study.table["effect_bias"].abs() < 0.2).all()


def test_pymc_is_not_imported():
    code = (
        "import sys, bayesgenes as bg; bg.robustness.compare_estimators; "
        "sys.exit('pymc' in sys.modules or 'arviz' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": ["huber", "hampel"]}, "must be among mean-sd, thompson.*'hampel'"),
        ({"estimators": "huber"}, "at least two"),
        ({"estimators": ["huber", "huber"]}, "several called 'huber'"),
        ({"estimators": ["huber", np.median]}, "bg.plug_in"),
        ({"rates": [0, 5]}, r"0\.05 for 5%"),
        ({"study": "both"}, "study must be"),
    ],
)
def test_bad_comparisons(small, options, message):
    with pytest.raises(ValueError, match=message):
        compare_estimators(small.X, small.y, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [0, 1]}, "need X"),
        ({"X": np.eye(4), "simulation": {}}, "not both"),
        ({"simulation": {"gross_errors": 0.1}}, "cannot set gross_errors"),
        ({"simulation": {"n_informative": 0}}, "genes to recover"),
        ({"X": np.ones((8, 3)), "y": [0, 1] * 4}, "no gene of X"),
        ({"error_scale": 0}, "error_scale must be positive"),
        ({"k": 2000}, "above the number of genes"),
        ({"repeats": 0}, "repeats must be"),
    ],
)
def test_bad_studies(options, message):
    with pytest.raises(ValueError, match=message):
        contamination_study(**options)
