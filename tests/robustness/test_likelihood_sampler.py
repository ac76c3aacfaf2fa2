"""The sampler against simulation-based calibration and PyMC's NUTS, and its gradients."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayesgenes as bg
from bayesgenes.robustness.likelihoods.columns import LOG_RATIO, Columns
from bayesgenes.robustness.likelihoods.families import BUILT_IN
from bayesgenes.robustness.likelihoods.graph import graph_of
from bayesgenes.robustness.likelihoods.hamiltonian import Sampler
from bayesgenes.robustness.likelihoods.model import build
from bayesgenes.robustness.likelihoods.programs import Program
from bayesgenes.robustness.likelihoods.sampling import sample


@pytest.mark.parametrize(("name", "paired"), [("student", False), ("normal", True)])
def test_the_truth_has_a_uniform_rank_among_the_draws(name, paired):
    rng, y, width = np.random.default_rng(0), np.arange(12) % 2, 300
    sigma = np.sqrt(4 / rng.chisquare(4, width))
    truth = {"sigma": sigma, "effect": sigma * rng.normal(size=width)}
    pairs = np.eye(6)[np.arange(12) // 2][:, : 6 * paired]
    if paired:
        truth["group_sd"] = sigma * rng.lognormal(*LOG_RATIO, width)
        x = sigma * rng.normal(size=(12, width))
        x += pairs @ rng.normal(0, truth["group_sd"], (6, width))
    else:
        truth["nu"] = nu = rng.gamma(2, 10, width)
        x = sigma * np.sqrt(nu / (nu + 2)) * rng.standard_t(nu, (12, width))
    x += truth["effect"] * (y[:, None] - 0.5)
    columns = Columns(x, y, 2, 1.0, 4.0, np.ones(width), np.empty((12, 0)), pairs)
    graph = graph_of(BUILT_IN[name], columns.layout)
    draws = sample(graph, columns, Sampler(100, 80, 2, 0.8), rng)
    for key, values in graph.at_draws(graph.parameters, columns, draws).items():
        if key in truth:
            below = (values.reshape(200, width) < truth[key]).sum(axis=0)
            rank = (below + rng.random(width)) / 201
            assert stats.kstest(rank, "uniform").pvalue > 0.005, key
            assert rank.var() == pytest.approx(1 / 12, abs=0.013), key  # three standard errors


def test_the_posterior_is_that_of_pymcs_nuts():
    data = bg.simulate(16, 30, 2, 1.5, gross_errors=0.1)
    given = data.X, data.y, data.informative
    ours = bg.robustness.compare(*given, likelihoods="shared_student", chains=2, tune=150)
    with bg.robustness.pymc_model(*given, "shared_student"):
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        theirs = pm.sample(1000, tune=300, chains=1, random_seed=0, **quiet).posterior
    for name in ("mean", "sigma", "nu"):
        both = ours.fits["shared_student"].posterior[name], theirs[name]
        found = stats.ks_2samp(*(np.concatenate(each.to_numpy()) for each in both))
        assert np.max(found.statistic) < 0.11  # the 0.1% point for 600 effective draws of each


@pytest.mark.parametrize("coupled", [False, True])
def test_skewed_and_correlated_blocks_are_sampled_exactly(coupled):
    mix = np.array([[1e-3, 0], [40, 10]])

    def density(theta):  # of the logarithms of two Gamma(2) variables, mixed
        u = theta @ np.linalg.inv(mix).T
        return (2 * u - np.exp(u)).sum(axis=2), (2 - np.exp(u)) @ np.linalg.inv(mix)

    start, sd = np.zeros((2, 2)), np.tile([1e-4, 5], (2, 1))
    with np.errstate(all="ignore"):
        theta, _ = Sampler(500, 200, 20, 0.8).run(
            density, start, sd, coupled, np.random.default_rng(0)
        )
    values = np.exp(theta @ np.linalg.inv(mix).T).reshape(-1, 4)
    assert stats.kstest(values, stats.gamma(2).cdf).statistic.max() < 0.025


def two_normals(location, scale):
    wide = scale * pm.Uniform("width", 2, 10, dims="gene")
    return pm.Mixture.dist([0.9, 0.1], [pm.Normal.dist(location, sd) for sd in (scale, wide)])


@pytest.mark.parametrize("likelihood", [BUILT_IN["laplace"], BUILT_IN["mixture"], two_normals])
@np.errstate(all="ignore")  # of the branch that a switch discards
def test_the_density_is_pymcs_and_the_gradient_is_its_slope(likelihood):
    rng, y = np.random.default_rng(0), np.arange(12) % 3
    design = rng.normal(size=(12, 2)), np.eye(4)[np.arange(12) // 3]
    x = np.where(rng.random((12, 2)) < 0.1, np.nan, rng.normal(size=(12, 2)).clip(-0.5))
    columns = Columns(x, y, 3, 1.0, 4.0, np.ones(2), *design, np.full(2, -0.5))
    gradient = graph_of(likelihood, columns.layout).gradient(columns)
    model = build(likelihood, columns)[0]
    point = {key: rng.normal(size=value.shape) for key, value in model.initial_point().items()}
    theta = np.column_stack([point[key] for key in sorted(point, key="group_level".__eq__)])

    density, _, slope, _ = gradient(theta, [])
    assert density.sum() == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(point))
    for i, h in enumerate(1e-6 * np.eye(theta.shape[1])):
        change = gradient(theta + h, [])[0] - gradient(theta - h, [])[0]
        np.testing.assert_allclose(slope[:, i], change / 2e-6, rtol=1e-4, atol=1e-5)


def test_a_typo_in_a_small_study_does_not_trap_the_chains():
    X = np.random.default_rng(0).normal(size=(10, 1))
    X[3] = 1e12
    model = bg.Gaussian(variance_prior=bg.VariancePrior(4.0, 1.0))
    found = bg.robustness.compare(
        X, np.arange(10) % 2, [0], likelihoods="student", model=model, draws=50, tune=50
    )
    assert found.fits["student"].posterior["sigma"].median() < 10


def test_the_funnel_of_a_few_pairs_gives_no_divergences():
    data = bg.simulate(12, 200, 4, 1.5, gross_errors=0.05)
    options = {"groups": data.y.groupby(data.y).cumcount(), "likelihoods": "normal"}
    found = bg.robustness.compare(data.X, data.y, data.informative, **options, random_state=1)
    assert found.table["reliable"].all()


def test_both_modes_of_a_split_class_get_their_share():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [20, 10])
    x = rng.normal(0, 0.7, 30) + np.repeat([4, 0, 8], [20, 5, 5])
    x[20:] = np.r_[x[20:25], 8 - x[20:25]]
    x[:10] = 8 - x[10:20]  # the data are their own mirror image, so the modes weigh the same
    columns = Columns(np.tile(x[:, None], 20), y, 2, 2.0, 4.0, np.ones(20), *np.empty((2, 30, 0)))
    graph = graph_of(BUILT_IN["mixture"], columns.layout)
    draws = sample(graph, columns, Sampler(200, 100, 2, 0.8), rng)
    above = graph.at_draws(graph.parameters, columns, draws)["effect"] > 0
    assert np.abs(above.mean(axis=(0, 1)) - 0.5).mean() < 0.15


@pytest.mark.parametrize("fault", ["density", "gradient"])
@np.errstate(all="ignore")
def test_chains_cope_with_a_region_of_nans(fault):
    def density(theta):
        hole = np.where(theta < -0.5, np.nan, 0)
        lp = -(theta**2) / 2 + (hole if fault == "density" else 0)
        return lp.sum(axis=2), hole - theta

    rng = np.random.default_rng(0)
    theta, found = Sampler(100, 50, 20, 0.2).run(density, np.zeros((1, 3)), np.ones((1, 3)), 0, rng)
    truth = stats.truncnorm(-0.5 if fault == "density" else -np.inf, np.inf)
    assert stats.kstest(theta.ravel(), truth.cdf).statistic < 0.06
    assert found["diverging"].any()


def test_a_program_follows_branches_and_selections_whose_size_changes():
    x = pt.dvector()
    count = pt.ones_like(x[x > 0]).sum()
    run = Program([x], [], [pytensor.ifelse(x[0] > 0, count, -count)]).given()
    assert [run(np.array(each))[0] for each in ([1.0, 1, 1], [-1.0, 1, -1])] == [3, -1]


def test_a_likelihood_may_transform_a_distribution_by_its_own_parameter():
    def shifted(location, scale):
        def dist(location, scale, shift, size):
            return location + scale * (pm.Normal.dist(size=size) + shift)

        return pm.CustomDist.dist(location, scale, pm.Normal("shift", dims="gene"), dist=dist)

    x = np.random.default_rng(0).normal(size=(6, 1))
    columns = Columns(x, np.arange(6) % 2, 2, 1.0, 4.0, np.ones(1), *np.empty((2, 6, 0)))
    found = graph_of(shifted, columns.layout).pointwise(columns, np.array([[0, np.log(4), 0, 0.5]]))
    np.testing.assert_allclose(found, stats.norm.logpdf(x, 1, 2))


def test_a_likelihood_that_ties_the_genes_together_is_refused(clean):
    extra = {"pooled": lambda location, scale: pm.Normal.dist(location, scale.mean())}
    with pytest.raises(ValueError, match="depend on another's parameters"):
        bg.robustness.compare(*clean, likelihoods=[], extra=extra)
