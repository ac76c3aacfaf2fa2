"""Held-out scores, evidence and predictions against closed forms and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

import bayesgenes as bg
from bayesgenes.design.study import check


def log_evidence(x, y, model):
    """The multivariate t density of the differences from the first value."""
    x, y = np.asarray(x), np.asarray(y)
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    n = len(x)
    covariance = np.eye(n) + model.effect_scale**2 / 2 * (y[:, None] == y)
    contrast = np.eye(n)[1:] - np.eye(n)[0]
    prior = model.variance_prior
    shape = prior.variance * contrast @ covariance @ contrast.T
    return stats.multivariate_t(shape=shape, df=prior.df).logpdf(contrast @ x)


def refit(X, y, held_out, model, rule=None):
    """Score the held-out rows of each gene, with outliers found among the others alone."""
    both = X.copy()
    if rule is not None:
        both[~held_out] = X[~held_out].mask(rule(X[~held_out], y[~held_out]))
    return pd.Series(
        {
            gene: log_evidence(x, y, model) - log_evidence(x[~held_out], y[~held_out], model)
            for gene, x in both.items()
        }
    )


@pytest.mark.parametrize(("name", "rule"), [("normal", None), ("thompson", bg.Thompson())])
def test_conjugate_rows_agree_with_exact_refits(compared, spoilt, prior, name, rule):
    X, y, genes, _ = spoilt
    exact = pd.concat({id_: refit(X[genes], y, X.index == id_, prior, rule) for id_ in X.index})
    ours = compared.pointwise.loc[name]
    error = ours["elpd"] - exact[ours.index]
    assert (ours["method"] == "exact").sum() >= 2
    assert error[ours["method"] == "exact"].abs().max() < 1e-4
    assert error.abs().max() < 0.3
    assert compared.table.loc[name, "elpd"] == pytest.approx(exact.sum(), abs=1)


def test_every_likelihood_is_scored_on_every_observed_point(compared, spoilt):
    X, y, genes, _ = spoilt
    observed = X[genes].count().sum()
    assert observed < X[genes].size
    assert (compared.table["points"] == observed).all()
    assert (compared.pointwise.groupby("likelihood").size() == observed).all()
    assert (compared.dropped.to_numpy() == bg.Thompson()(X[genes], y)).all()
    assert compared.table["dropped"].sum() == compared.dropped.sum().sum() > 0


def test_high_pareto_k_is_resolved(compared):
    high = compared.pointwise.query("pareto_k > 0.7")
    assert set(high["method"]) == {"exact", "refit"}
    assert (compared.table["unresolved"] == 0).all()
    assert "high Pareto k were resolved" in compared.verdict


def test_the_refit_of_a_typo_agrees_with_quadrature(compared, spoilt, prior):
    X, y, genes, _ = spoilt
    x, second = X[genes[0]].dropna(), (y == "B")[X[genes[0]].notna()].to_numpy()
    df, variance = prior.variance_prior.df, prior.variance_prior.variance

    def integral(x, second):
        # The grid of each class's mean follows σ, which the typo moves by seven powers of ten.
        log_variances, terms = np.linspace(-7, 40, 471), []
        for sigma in np.exp(log_variances / 2):
            steps = sigma * 0.01 * np.sinh(np.linspace(-5.5, 5.5, 151))
            grids = [np.median(x[rows]) + steps for rows in (~second, second)]
            a, b = (
                np.log(np.gradient(grid))
                - np.abs(x[rows, None] - grid).sum(axis=0) * np.sqrt(2) / sigma
                for rows, grid in zip((~second, second), grids, strict=True)
            )
            effect = stats.norm.logpdf(grids[0][:, None] - grids[1], 0, sigma * prior.effect_scale)
            inner = logsumexp(a[:, None] + b + effect)
            terms.append(inner - len(x) * np.log(np.sqrt(2) * sigma))
        rate = df * variance / 2 / np.exp(log_variances)
        return logsumexp(terms + df / 2 * np.log(rate) - rate - gammaln(df / 2))

    rest = (x < 1e9).to_numpy()
    expected = integral(x.to_numpy(), second) - integral(x.to_numpy()[rest], second[rest])
    ours = compared.pointwise.loc[("laplace", x.idxmax(), genes[0])]
    assert ours["method"] == "refit"
    assert ours["elpd"] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("name", ["normal", "thompson", "student", "laplace", "mixture"])
def test_saved_log_likelihood_is_that_of_the_saved_parameters(compared, name):
    fit = compared.fits[name]
    about, x = fit.constant_data, fit.observed_data["x"].to_numpy()
    draw = {
        key: value.isel(chain=1, draw=7).sel(gene=about["gene_id"])
        for key, value in fit.posterior.items()
    }
    mean, sigma = draw["mean"].sel(label=about["sample_label"]).to_numpy(), draw["sigma"].to_numpy()
    expected = stats.norm.logpdf(x, mean, sigma)
    if name == "student":
        nu = draw["nu"].to_numpy()
        expected = stats.t.logpdf(x, nu, mean, sigma * np.sqrt(nu / (nu + 2)))
    elif name == "laplace":
        expected = -np.sqrt(2) * np.abs(x - mean) / sigma - np.log(np.sqrt(2) * sigma)
    elif name == "mixture":
        share = draw["contamination"].to_numpy()
        wide = stats.cauchy.logpdf(x, mean, 5 * sigma)
        expected = np.logaddexp(np.log1p(-share) + expected, np.log(share) + wide)
    np.testing.assert_allclose(fit.log_likelihood["x"][1, 7], expected, rtol=1e-6, atol=1e-5)


def test_posterior_predictive_agrees_with_the_closed_form(clean):
    X, y, genes = clean
    # With five samples a class, the predictive is far from a plug-in normal.
    rows = y.groupby(y).head(5).index
    data = check(X.loc[rows], y[rows])
    found = bg.robustness.compare(X.loc[rows], y[rows], genes, likelihoods="normal", tune=150)
    fit = found.predictive_checks().fits["normal"]
    ours = bg.Gaussian().fit(bg.Training.of(data, bg.Thompson()))
    grid = np.linspace(-12, 12, 481)
    density = np.exp(ours.log_density(np.tile(grid, (50, 1)).T, data.positions(genes)))

    about, replicates = fit.constant_data, fit.posterior_predictive["x"].to_numpy()
    for c, label in enumerate(data.classes):
        for g, gene in enumerate(genes):
            mean = fit.posterior["mean"].sel(gene=gene, label=label).to_numpy().ravel()
            sigma = fit.posterior["sigma"].sel(gene=gene).to_numpy().ravel()
            sampled = stats.norm.pdf(grid[:, None], mean, sigma).mean(axis=1)
            np.testing.assert_allclose(sampled, density[:, c, g], atol=0.015)

            points = ((about["gene_id"] == gene) & (about["sample_label"] == label)).to_numpy()
            drawn = stats.ecdf(replicates[..., points].ravel()).cdf.evaluate(grid + 0.025)
            np.testing.assert_allclose(drawn, 0.05 * density[:, c, g].cumsum(), atol=0.03)


def test_smc_agrees_with_the_closed_form_and_masks_are_not_ranked(spoilt, prior):
    X, y, genes, _ = spoilt
    found = bg.robustness.compare(
        X, y, genes[1:2], likelihoods=["normal", "thompson"], model=prior, draws=50, tune=50
    )
    evidence = found.marginal_likelihoods()
    assert list(evidence.table.index) == ["normal"]
    assert list(evidence.masked.index) == ["thompson"]
    assert "log_bf" not in evidence.masked
    assert "thompson is not ranked" in repr(evidence)

    for row, rule in ((evidence.table.iloc[0], None), (evidence.masked.iloc[0], bg.Thompson())):
        closed = bg.log_evidence(X[genes[1:2]], y, genes[1:2], model=prior, outliers=rule)
        # Two chains of 1,000 particles have a standard error of about 0.06.
        assert row["log_evidence"] == pytest.approx(closed, abs=0.25)
        assert row["check"] == pytest.approx(closed, abs=1e-4)
        assert row["reliable"]
