"""Users' own likelihoods, and what ``compare`` refuses."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesgenes as bg
from bayesgenes.robustness.likelihoods.columns import Columns, Layout
from bayesgenes.robustness.likelihoods.families import BUILT_IN
from bayesgenes.robustness.likelihoods.graph import graph_of


def test_a_genes_density_is_the_same_beside_other_genes():
    rng, graph = np.random.default_rng(0), graph_of(BUILT_IN["normal"], Layout(2))
    plain = np.empty((2, 8, 0))
    columns = Columns(rng.normal(size=(8, 3)), np.arange(8) % 2, 2, 1.0, 4.0, np.ones(3), *plain)
    theta = rng.normal(size=(3, 3))
    alone = [graph.gradient(columns.take([g]))(theta[[g]], [])[0][0] for g in range(3)]
    np.testing.assert_allclose(graph.gradient(columns)(theta, [])[0], alone)


def test_a_users_likelihood_gets_a_row_like_any_other(clean, compared_clean):
    def mine(location, scale):
        tails = pm.Gamma("tails", 2, 0.1, dims="gene")
        return pm.StudentT.dist(tails, mu=location, sigma=scale * pm.math.sqrt(tails / (tails + 2)))

    found = bg.robustness.compare(*clean, likelihoods=[], extra={"mine": mine}, chains=2, tune=150)
    expected = compared_clean.table.loc["student", "elpd"]
    assert found.table.loc["mine", "elpd"] == pytest.approx(expected, abs=1)
    assert found.fits["mine"].posterior["tails"].dims == ("chain", "draw", "gene")
    with pytest.raises(ValueError, match="needs the 'mixture' fit"):
        found.plot_outliers()
    with pytest.raises(ValueError, match="belongs to the 'thompson' row"):
        found.alpha_sensitivity()


def test_a_users_likelihood_follows_a_variable_that_it_reads():
    def mine(location, scale):
        return pm.StudentT.dist(nu, mu=location, sigma=scale)

    x = np.arange(4.0)[:, None]
    columns = Columns(x, np.arange(4) % 2, 2, 1.0, 4.0, np.ones(1), *np.empty((2, 4, 0)))
    for nu in (3, 30):
        found = graph_of(mine, Layout(2)).pointwise(columns, np.zeros((1, 3)))
        np.testing.assert_allclose(found, stats.t.logpdf(x, nu), rtol=1e-6)


def test_a_users_outlier_rule_sees_all_genes_and_no_held_out_sample(clean):
    X, y, genes = clean
    shapes = set()

    def highest(values, labels):
        shapes.add(values.shape)
        return values == values.max(axis=0)

    found = bg.robustness.compare(
        X, y, genes, likelihoods="thompson", outliers=highest, draws=50, tune=50, chains=2
    )
    assert shapes == {(50, 50), (49, 50)}
    assert list(found.dropped.idxmax()) == list(X[genes].idxmax())


def sample_tails(location, scale):
    return pm.StudentT.dist(
        pm.Gamma("nu", 2, 0.1, dims="sample")[:, None], mu=location, sigma=scale
    )


def no_cdf(location, scale):
    return pm.CustomDist.dist(location, scale, logp=lambda x, mu, sd: -abs(x - mu) / sd)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": []}, "genes is empty"),
        ({"genes": ["nope"]}, "'nope'"),
        ({"likelihoods": ["cauchy"]}, "'cauchy'.*extra="),
        ({"likelihoods": []}, "likelihoods is empty"),
        ({"extra": [sample_tails]}, "extra must map names"),
        ({"extra": {"normal": sample_tails}}, "built-in name 'normal'"),
        ({"extra": {"t": sample_tails}}, "'nu'.*dims='gene'"),
        ({"extra": {"t": lambda location, scale: None}}, "unnamed distribution"),
        ({"extra": {"t": lambda location, scale: pm.Normal("e", location)}}, "unnamed"),
        ({"extra": {"t": lambda location, scale: pm.LogNormal.dist(location)}}, "any real value"),
        ({"extra": {"t": no_cdf}, "limit": 0}, "no logcdf"),
        ({"limit": 0, "likelihoods": "thompson"}, "limit hides"),
        ({"limit": "low"}, "limit must be a number"),
        ({"limit": [0, 1]}, "one for each gene"),
        ({"limit": np.nan}, "none missing"),
        ({"limit": {"nope": 0}}, "'nope'"),
        ({"limit": 100}, "all missing or all equal"),
        ({"model": "student"}, "model must be one of gaussian"),
        ({"model": bg.PerClassVariance()}, "sets the prior"),
        ({"outliers": None}, "leave 'thompson' out"),
        ({"groups": np.zeros(50)}, "groups has only one value"),
        ({"chains": 1}, "chains must be .* at least 2; got 1"),
        ({"draws": 100.5}, "draws must be a whole number"),
        ({"target_accept": 80}, "target_accept must be between"),
        ({"draws": 10**6}, "the limit is"),
    ],
)
def test_bad_settings_are_refused(clean, options, message):
    X, y, genes = clean
    only_extra = {"likelihoods": []} if "extra" in options else {}
    with pytest.raises(ValueError, match=message):
        bg.robustness.compare(X, y, **{"genes": genes} | only_extra | options)


@pytest.mark.parametrize("values", [1.0, np.nan, np.eye(50)[0]])
def test_a_gene_without_spread_is_named(clean, values):
    X, y, genes = clean
    with pytest.raises(ValueError, match=r"'flat'.*all missing or all equal"):
        bg.robustness.compare(X.assign(flat=values), y, [*genes, "flat"])
