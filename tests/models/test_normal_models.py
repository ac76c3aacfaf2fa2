import numpy as np
import pytest
from scipy import integrate, stats

import bayesgenes as bg
from bayesgenes.design.study import check
from bayesgenes.models.variance_prior import learn_variance_prior

PRIOR = bg.VariancePrior(3.0, 0.7)
X = np.array([0.3, -0.8, 1.1, 2.4, 1.2, 3.1, 2.2, -0.4, 0.1])
Y = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2])
FIRST = np.array([0])


def training(x=X, y=Y):
    return bg.Training.of(check(x.reshape(len(y), -1), y))


def log_integral(mean, covariance, x):
    """Integrate N(x; mean, σ² covariance) over the prior on σ²."""
    normal = stats.multivariate_normal(np.zeros(len(x)), covariance)
    variance = np.geomspace(1e-3, 1e5, 600)
    density = normal.pdf((x - mean) / np.sqrt(variance)[:, None]) * variance ** (-len(x) / 2)
    density *= stats.invgamma.pdf(variance, PRIOR.df / 2, scale=PRIOR.ss() / 2)
    return np.log(integrate.trapezoid(density * variance, np.log(variance)))


@pytest.mark.parametrize("effect_scale", [0.5, 1, 3])
def test_gaussian_evidence_is_the_integral_of_the_contrasts(effect_scale):
    fit = bg.Gaussian(effect_scale, PRIOR).fit(training())
    contrasts = np.eye(9)[1:] - np.eye(9)[0]
    linked = np.eye(9) + (Y[:, None] == Y) * effect_scale**2 / 2
    null, linked = (
        log_integral(0, contrasts @ covariance @ contrasts.T, contrasts @ X)
        for covariance in (np.eye(9), linked)
    )
    assert fit.log_null[0] == pytest.approx(null, abs=1e-7)
    assert fit.log_bf[0] == pytest.approx(linked - null, abs=1e-7)


def test_per_class_evidence_is_the_integral_given_the_overall_mean():
    fit, parts = bg.PerClassVariance(1, PRIOR).fit(training()), [X[c == Y] for c in range(3)]
    null, *linked = (log_integral(X.mean(), np.eye(len(x)) + 0.5, x) for x in [X, *parts])
    spread = [np.mean(np.eye(9) + 0.5 * shared) for shared in (1, Y[:, None] == Y)]
    at_centre = stats.norm.logpdf(0, scale=np.sqrt(spread))
    assert fit.log_null[0] == pytest.approx(null, abs=1e-7)
    assert fit.log_bf[0] == pytest.approx(sum(linked) - null + at_centre[0] - at_centre[1])


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_evidence_is_the_product_of_sequential_predictions(seed):
    model, whole = bg.Gaussian(1.5, PRIOR), training()
    order, total = np.random.default_rng(seed).permutation(9), 0.0
    for i in range(1, 9):
        earlier = model.fit(whole.without(order[i:]))
        total += earlier.log_density(X[order[i]].reshape(1, 1), FIRST)[0, Y[order[i]], 0]
    fit = model.fit(whole)
    assert fit.log_null[0] + fit.log_bf[0] == pytest.approx(total)


@pytest.mark.parametrize("c", range(3))
def test_per_class_predictive_is_a_ratio_of_evidences(c):
    earlier, new = X[c == Y], 1.7
    before, after = (
        log_integral(X.mean(), np.eye(len(x)) + 0.5, x) for x in (earlier, np.append(earlier, new))
    )
    density = bg.PerClassVariance(1, PRIOR).fit(training()).log_density(np.array([[new]]), FIRST)
    assert density[0, c, 0] == pytest.approx(after - before, abs=1e-7)


@pytest.mark.parametrize("model", [bg.Gaussian(1, PRIOR), bg.PerClassVariance(1, PRIOR)])
def test_a_missing_value_is_left_out(model):
    gapped = model.fit(training(np.where(np.arange(9) == 4, np.nan, X)))
    assert gapped.log_bf == pytest.approx(
        model.fit(training(np.delete(X, 4), np.delete(Y, 4))).log_bf
    )


@pytest.mark.parametrize("sizes", [(2, 2), (2, 6), (3, 3, 3)])
@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (bg.Gaussian(1, PRIOR), 0.03),
        (bg.PerClassVariance(1, PRIOR), 0.1),
        (bg.Student(1, PRIOR), 0.06),
        (bg.Discrete(), 0.08),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_bayes_factors_average_one_under_the_null(model, tolerance, sizes):
    rng, y, n = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes), 20_000
    noise = rng.standard_t(getattr(model, "df", 1e9), (len(y), n))
    values = noise * np.sqrt(PRIOR.ss() / rng.chisquare(PRIOR.df, n))
    assert np.exp(model.fit(training(values, y)).log_bf).mean() == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize(("df", "n"), [(1.5, 20), (4, 6), (4, 60), (8, 30)])
def test_recovers_a_known_variance_prior(df, n):
    rng = np.random.default_rng(0)
    variance = 2.5 * df / rng.chisquare(df, 40_000) * rng.chisquare(n - 1, 40_000) / (n - 1)
    prior = learn_variance_prior("learnt", variance, n)
    assert prior.df == pytest.approx(df, rel=0.15)
    assert np.median(prior.variance) == pytest.approx(2.5, rel=0.1)


def test_student_recovers_a_known_variance_prior():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    values = rng.standard_t(4, (40, 8000)) * np.sqrt(2.5 * 4 / rng.chisquare(4, 8000))
    prior = bg.Student().fit(training(values, y)).prior
    assert (prior.df, np.median(prior.variance)) == pytest.approx((4, 2.5), rel=0.15)


def test_the_scale_free_prior_ignores_each_genes_unit():
    rng, y = np.random.default_rng(0), np.arange(12) % 2
    values, units = rng.normal(size=(12, 40)), 10.0 ** rng.integers(-6, 6, 40)
    for model in (bg.Gaussian, bg.PerClassVariance, bg.Student):
        fits = [model(1, "scale-free").fit(training(v, y)) for v in (values, values * units)]
        assert fits[0].log_bf == pytest.approx(fits[1].log_bf, abs=1e-9)
