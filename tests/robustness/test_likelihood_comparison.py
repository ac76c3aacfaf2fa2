"""What ``compare`` concludes from data whose errors are known, and what its result offers."""

import pickle
import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.figure import Figure
from pytensor.link.basic import LocalLinker

import bayesgenes as bg
from bayesgenes.design.study import check
from bayesgenes.robustness.likelihoods import tables

FIVE = {"normal", "thompson", "student", "laplace", "mixture"}
SHORT = {"draws": 60, "tune": 60, "chains": 2}


def test_a_robust_model_wins_on_contaminated_data(compared):
    table = compared.table
    assert set(table.index) == FIVE
    assert table["elpd"].is_monotonic_decreasing
    assert compared.best in ("mixture", "student")
    assert table.loc[["normal", "thompson"], "behind"].all()
    assert compared.reliable
    assert "can be trusted" in repr(compared)
    assert "chosen on these same samples" in repr(compared)


def test_a_robust_model_wins_on_student_data():
    data = bg.simulate(100, 30, 6, tail_df=3)
    found = bg.robustness.compare(
        data.X, data.y, data.informative, likelihoods=["normal", "student"], chains=2, tune=150
    )
    assert found.best == "student"
    assert found.table.loc["normal", "behind"]


def test_normal_is_not_behind_on_normal_data(compared_clean):
    normal = compared_clean.table.loc["normal"]
    assert -normal["elpd_diff"] <= 2 * normal["dse"]
    assert not normal["behind"]
    assert normal["elpd"] == compared_clean.table.loc["thompson", "elpd"]
    assert compared_clean.outlier_probability.max().max() < 0.5


def test_outlier_probabilities_recover_planted_errors(compared, spoilt):
    X, _, genes, planted = spoilt
    probability = compared.outlier_probability
    pd.testing.assert_frame_equal(probability.isna(), X[genes].isna(), check_names=False)
    gross, untouched = (probability.to_numpy()[mask] for mask in (planted > 6, planted == 0))
    assert len(gross) >= 5
    assert gross.min() > 0.9
    assert (untouched > 0.5).mean() < 0.01


def test_effects_are_in_the_units_of_x_and_a_typo_shifts_the_normal_one(compared, spoilt, prior):
    X, y, genes, planted = spoilt
    means = X[genes].where(planted == 0).groupby(y).mean()
    effects = compared.effects.droplevel("contrast")
    for name in ("thompson", "student", "mixture"):
        rows = effects.loc[name]
        assert means.diff().iloc[1].between(rows["lower"], rows["upper"]).all()
        assert abs(effects.loc[(name, genes[0]), "shift_sd"]) > 100
    training = bg.Training.of(check(X[genes], y), bg.Thompson())
    closed = np.diff(prior.fit(training).predictive(np.arange(4)).location, axis=0)[0]
    np.testing.assert_allclose(effects.loc["thompson", "effect"], closed, atol=0.01)
    assert (effects.loc["normal", "shift"] == 0).all()
    assert repr(genes[0]) in compared.summary()


def test_predictive_checks_fail_the_normal_model_only_where_it_is_wrong(compared, compared_clean):
    checks = compared.predictive_checks()
    failures = checks.to_frame()
    assert (failures.loc[["normal", "thompson"], "extreme"] >= 3).all()
    assert failures.loc["mixture"].sum() == 1  # no model expects 1e9
    assert "Passing every one: normal" in repr(compared_clean.predictive_checks())
    assert len(checks.plot(Figure().subplots()).get_yticklabels()) == 4
    with pytest.raises(ValueError, match="statistic must be one of"):
        checks.plot(statistic="mean")


def test_sensitivity_to_alpha(spoilt):
    X, y, genes, _ = spoilt
    found = bg.robustness.compare(X, y, genes[1:], likelihoods=["normal", "thompson"], **SHORT)
    changed = found.alpha_sensitivity([0.01, 1e-100])
    thompson = changed.table.xs("thompson", level="likelihood")
    assert list(thompson["dropped"]) == [found.dropped.sum().sum()] * 2 + [0]
    assert list(thompson["elpd"]) == list(found.table.loc[["thompson"] * 2 + ["normal"], "elpd"])
    assert list(thompson["shift_sd"] > 1) == [False, False, True]
    assert "α = 1e-100" in repr(changed)
    assert len(changed.plot(Figure().subplots()).get_yticklabels()) == 3


def test_sensitivity_to_the_prior(clean):
    found = bg.robustness.compare(*clean, likelihoods="normal", **SHORT)
    priors = {"same": bg.Gaussian(), "sceptical": bg.Gaussian(effect_scale=0.01)}
    table = found.prior_sensitivity(priors).table.droplevel("likelihood")
    assert table.loc["same", "shift_sd"] == 0
    assert table.loc["sceptical", "shift_sd"] > 10
    assert table.loc["sceptical", "elpd"] < table.loc["as fitted", "elpd"] - 10
    usual = found.prior_sensitivity()
    assert usual.stable
    assert len(usual.to_frame()) == 6


def test_the_unit_of_x_and_the_order_of_rows_do_not_matter(clean):
    X, y, genes = clean
    first, scaled, shifted, shuffled = (
        bg.robustness.compare(other, y, genes, likelihoods=["normal", "student"], **SHORT)
        for other in (X, X * 1e-7, X * 1e7 + 1e9, X.iloc[::-1, ::-1])
    )
    for other, unit in ((scaled, 1e-7), (shifted, 1e7), (shuffled, 1)):
        expected = first.table["elpd"] - first.table["points"] * np.log(unit)
        pd.testing.assert_series_equal(other.table["elpd"], expected, check_names=False, rtol=1e-9)
        np.testing.assert_allclose(other.effects["effect"], first.effects["effect"] * unit)


def test_other_genes_and_samples_compile_nothing(compared, clean, monkeypatch):
    def refuse(*args, **kwargs):
        pytest.fail("PyTensor linked a function")

    monkeypatch.setattr(LocalLinker, "make_thunk", refuse)
    X, y, _ = clean
    found = bg.robustness.compare(X.to_numpy(), y.to_numpy(), [7], **SHORT)
    assert set(found.table.index) == FIVE
    assert list(found.outlier_probability.columns) == [7]
    # So short a run must say so.
    assert not found.reliable
    assert "Do not trust" in found.verdict
    assert "raise draws" in found.verdict


@pytest.mark.parametrize(
    ("column", "value", "remedy"),
    [
        ("r_hat", 1.1, "tune"),
        ("r_hat", np.nan, "tune"),
        ("divergences", 3, "target_accept"),
        ("unresolved", 1, "refits"),
    ],
)
def test_each_failed_diagnostic_is_named(compared, column, value, remedy):
    table = compared.table.copy()
    table.loc["laplace", column] = value
    (doubt,) = tables.doubts(compared._study, table)
    assert doubt.startswith("laplace")
    assert remedy in doubt


def test_ties_are_a_reason_for_doubt(clean):
    X, y, genes = clean
    floored = X.clip(lower=X.quantile(0.7), axis=1)
    found = bg.robustness.compare(floored, y, genes[:1], likelihoods="normal", **SHORT)
    assert f"values of {genes[0]!r} are equal" in found.verdict
    assert np.isfinite(found.table["elpd"]).all()


def test_one_distribution_gives_every_uncertainty_of_a_difference(compared, compared_clean):
    rows = pd.concat([compared.table, compared_clean.table])
    sure = rows["p_worse"] > 0.975
    assert 0 < sure.sum() < len(rows)
    assert (sure == (rows["diff_upper"] < 0)).all()
    assert (sure == (rows["elpd_diff"] + 1.96 * rows["dse"] < 0)).all()
    assert rows["elpd_diff"].between(rows["diff_lower"], rows["diff_upper"]).all()


def test_each_chain_has_its_own_energy(compared_clean):
    found = compared_clean.fits["normal"].sample_stats
    kinetic = (found["energy"] + found["lp"]).to_numpy()
    # Half a χ², with a degree of freedom for each of the 3 × 3 parameters of one chain.
    assert kinetic.min() > 0
    assert (kinetic.mean(), kinetic.var()) == pytest.approx((4.5, 4.5), rel=0.2)
    assert abs(np.corrcoef(found["energy"])[0, 1]) < 0.2


def test_divergences_are_counted_by_chain(clean):
    def walled(location, scale):
        def logp(x, mu, sd):
            return pm.logp(pm.Normal.dist(mu, sd), x) - 1e6 * pm.math.maximum(sd - 0.9, 0)

        return pm.CustomDist.dist(location, scale, logp=logp)

    found = bg.robustness.compare(*clean, likelihoods=[], extra={"walled": walled}, **SHORT)
    diverging = found.fits["walled"].sample_stats["diverging"].to_numpy()
    assert diverging.any(axis=1).all()
    assert (diverging[0] != diverging[1]).any()
    assert found.table.loc["walled", "divergences"] == diverging.sum()
    assert "draws diverged" in found.verdict


def test_fits_save_reload_and_plot(compared, tmp_path):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    compared.fits["student"].to_netcdf(tmp_path / "student.nc")
    loaded = az.from_netcdf(tmp_path / "student.nc")
    for group, name in (("posterior", "effect"), ("constant_data", "sample_id")):
        assert loaded[group][name].equals(compared.fits["student"][group][name])
    assert len(az.summary(loaded, var_names=["nu"])) == 4
    az.plot_forest(loaded, var_names=["effect"])
    assert plt.get_fignums()
    plt.close("all")


def test_the_table_agrees_with_arviz_where_psis_suffices(compared_clean):
    loo = az.loo(compared_clean.fits["student"], pointwise=True)
    ours = compared_clean.pointwise.loc["student", "elpd"]
    np.testing.assert_allclose(ours, loo.loo_i if hasattr(loo, "loo_i") else loo.elpd_i, atol=0.02)


def test_the_result_plots_and_pickles(compared, spoilt):
    genes = spoilt[2]
    for plot, labels in (
        (compared.plot, compared.table.index),
        (compared.plot_effects, genes),
        (compared.plot_outliers, genes),
    ):
        ax = plot(Figure().subplots())
        assert [label.get_text() for label in ax.get_yticklabels()] == list(labels)
    assert repr(pickle.loads(pickle.dumps(compared))) == repr(compared)


def test_importing_the_package_loads_neither_pymc_nor_arviz():
    code = (
        "import sys, bayesgenes.robustness, bayesgenes._helpers.arviz_versions\n"
        "assert not {'pymc', 'pytensor', 'arviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
