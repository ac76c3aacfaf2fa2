"""Pairs, batches, covariates, shared parameters and detection limits in the PyMC models."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, optimize, stats
from scipy.special import logsumexp

import bayesgenes as bg
from bayesgenes.robustness.likelihoods import families, pairs

VAGUE = bg.Gaussian(10.0, bg.VariancePrior(0.1, 1.0))
SHORT = {"draws": 150, "tune": 100, "chains": 2}


def test_pairs_give_the_paired_interval():
    rng, y, patient = np.random.default_rng(0), np.tile(["WT", "KO"], 15), np.arange(30) // 2
    X = rng.normal(size=(30, 1)) + rng.normal(0, 4, (15, 1))[patient] + 1.5 * (y == "KO")[:, None]
    found = bg.robustness.compare(
        X, y, [0], groups=patient, reference="WT", likelihoods=["normal"], model=VAGUE, chains=2
    )
    paired = stats.ttest_rel(X[1::2, 0], X[::2, 0]).confidence_interval()
    ours = found.effects.loc[("normal", 0, "KO - WT"), ["lower", "upper"]]
    assert ours.tolist() == pytest.approx(list(paired), abs=0.12)
    assert found.fits["normal"].posterior["group_sd"].median() == pytest.approx(4, rel=0.3)


def test_groups_are_held_out_whole_with_batches_and_several_classes(prior):
    data = bg.simulate(27, 2, 2, 2.0, n_classes=3, gross_errors=0.05, missing=0.05)
    y, rng = data.y, np.random.default_rng(0)
    patient, batch = y.groupby(y).cumcount().to_numpy(), rng.integers(2, size=27)
    X = 0.2 * data.X + rng.normal(size=(9, 2))[patient] + batch[:, None]
    options = {"likelihoods": ["normal", "thompson"], "extra": {"numerical": families.normal}}
    found = bg.robustness.compare(
        X, y, X.columns, groups=patient, batches=batch, model=prior, **options, **SHORT
    )

    def log_evidence(x):
        """The multivariate t density of what the batches leave, summed over τ/σ."""
        seen = x.notna().to_numpy()
        Z, labels, ids = np.eye(2)[batch[seen]], y.to_numpy()[seen], patient[seen]
        free = np.linalg.svd(Z)[0][:, 2:]
        V = np.eye(seen.sum()) + prior.effect_scale**2 / 2 * (labels[:, None] == labels)
        terms = [
            stats.norm.logpdf(t, 1, 1.5)
            + stats.multivariate_t(
                shape=0.05 * free.T @ (V + np.exp(2 * t) * (ids[:, None] == ids)) @ free, df=4
            ).logpdf(x[seen] @ free)
            for t in np.linspace(-5, 5, 26)
        ]
        return logsumexp(terms) - np.linalg.slogdet(Z.T @ Z)[1] / 2

    whole = X.apply(log_evidence)
    exact = pd.concat(
        {
            g: whole - X.mask(pd.Series(patient == g, X.index), axis=0).apply(log_evidence)
            for g in range(9)
        }
    )
    for name in ("normal", "numerical"):
        ours = found.pointwise.loc[name]
        error = (ours["elpd"] - exact[ours.index]).abs()
        assert len(ours) == 18
        assert error[ours["method"] != "psis"].max() < (0.1 if name == "numerical" else 0.01)
        assert error.max() < 0.5
    assert found.table.loc["thompson", "dropped"] == found.dropped.sum().sum()
    assert list(found.effects.index.unique("contrast")) == ["B - A", "C - A"]
    assert "only 9 groups" in found.verdict
    assert found.predictive_checks().table["p_value"].notna().all()


@pytest.mark.parametrize("law", [stats.norm(), stats.t(3), stats.laplace(0, 0.7)])
@pytest.mark.parametrize("tau", [0.1, 1.0, 8.0])
def test_a_groups_effect_is_integrated_out(law, tau):
    r = np.array([[0.3, -2.0, 1.0], [-0.9, 1.5, 12.0]]) + tau
    u = np.linspace(-40, 40, 16001)[:, None]
    log_integrand = law.logpdf(r[0] - u) + law.logpdf(r[1] - u) + stats.norm.logpdf(u, 0, tau)
    expected = np.log(integrate.trapezoid(np.exp(log_integrand), u, axis=0))

    def given(effect):
        return law.logpdf(r - effect).sum(axis=0, keepdims=True)

    ours = pairs.integrate(given, r, np.ones((2, 1)), np.ones(3), np.full(3, tau))
    np.testing.assert_allclose(ours[0], expected, atol=0.05)


def test_batches_and_covariates_give_least_squares():
    rng, y = np.random.default_rng(1), np.arange(40) % 2
    site, age = rng.integers(3, size=40), rng.normal(50 + 8 * y, 10)
    D = np.column_stack([y, site == 1, site == 2, age, np.ones(40)])
    x = D @ [1.0, 5.0, -3.0, 0.3, 7.0] + rng.normal(size=40)
    design = {"batches": site, "covariates": {"age": age}}
    found = bg.robustness.compare(x[:, None], y, [0], **design, likelihoods="normal", model=VAGUE)
    beta, ss = np.linalg.lstsq(D, x)[:2]
    sd = np.sqrt(ss[0] / 33 * np.linalg.inv(D.T @ D)[0, 0])  # of a t with 35 df
    assert found.effects.iloc[0][["effect", "sd"]].tolist() == pytest.approx(
        [beta[0], sd], rel=0.07
    )
    coefficient = found.fits["normal"].posterior["coefficient"].mean(["chain", "draw", "gene"])
    assert list(coefficient["term"]) == ["batch[1]", "batch[2]", "age"]
    np.testing.assert_allclose(coefficient, beta[1:4], rtol=0.02)


@pytest.mark.parametrize(("nu", "least", "most"), [(3, 2.2, 4), (10, 6, 25)])
def test_a_shared_nu_is_recovered(nu, least, most):
    X, y = np.random.default_rng(0).standard_t(nu, (200, 8)), np.arange(200) % 2
    found = bg.robustness.compare(X, y, range(8), likelihoods="shared_student", **SHORT)
    draws = found.fits["shared_student"].posterior["nu"]
    assert draws.dims == ("chain", "draw")
    assert least < draws.median() < most
    assert draws.quantile(0.01) < nu < draws.quantile(0.99)
    with pytest.raises(ValueError, match="shares a parameter"):
        found.marginal_likelihoods()


def test_a_limit_gives_the_tobit_effect():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 3)) + y[:, None]
    limit = np.quantile(X, 0.3)
    found = bg.robustness.compare(
        X, y, range(3), limit=limit, likelihoods="normal", model=VAGUE, **SHORT
    )

    def tobit(x):
        def loss(p):
            law = stats.norm(p[0] + p[1] * y, np.exp(p[2]))
            return -np.where(x <= limit, law.logcdf(limit), law.logpdf(x)).sum()

        fit = optimize.minimize(loss, np.zeros(3))
        return fit.x[1], -fit.fun - 3

    effect, elpd = np.transpose([tobit(x) for x in X.T])
    np.testing.assert_allclose(found.effects["effect"], effect, atol=0.04)
    assert found.table.loc["normal", "elpd"] == pytest.approx(elpd.sum(), abs=2)
    assert "are equal" not in found.verdict
    assert found.predictive_checks().fits["normal"].posterior_predictive["x"].min() == limit


def drawn_tails(location, scale):
    typical = pm.Normal("typical", 2, 1)
    nu = pm.LogNormal("nu", typical, 0.5, dims="gene")
    return pm.StudentT.dist(nu, mu=location, sigma=scale)


@pytest.mark.parametrize(("limit", "gap"), [(None, 0), (-2, 0), (-2, np.nan)])
def test_the_plain_model_has_the_density_of_its_named_parameters(limit, gap):
    rng, y, patient = np.random.default_rng(0), np.arange(12) % 2, np.arange(12) // 2
    X, age = 3 * rng.normal(size=(12, 2)), rng.normal(50, 10, 12)
    X[3, 1] += gap
    model = bg.robustness.pymc_model(
        X, y, [0, 1], drawn_tails, groups=patient, covariates={"age": age}, limit=limit
    )
    names = ["mean", "coefficient", "group_effect", "sigma", "nu"]
    term = model.logp([model["x"]], sum=False)
    outputs = term + model.replace_rvs_by_values([model[name] for name in names])
    function = pm.compile(model.value_vars, outputs, mode="FAST_COMPILE", on_unused_input="ignore")
    shapes = [2, 2, (2, 1), (2, 1), 2, (2, 6), (), 2]
    ours, mean, slope, effect, sigma, nu = function(*(rng.normal(size=s) for s in shapes))

    law = stats.t(nu, mean.T[y] + (age - age.mean())[:, None] * slope.T + effect.T[patient], sigma)
    floored = X if limit is None else np.maximum(X, limit)
    unit = 1.4826 * stats.median_abs_deviation(floored, nan_policy="omit")
    expected = law.logpdf(X) + np.log(unit)
    if limit is not None:
        expected = np.where(limit >= X, law.logcdf(limit), expected)
    np.testing.assert_allclose(ours, np.nan_to_num(expected), atol=1e-5)
