import numpy as np
import pytest
from scipy import signal, stats
from scipy.special import logsumexp

import bayesgenes as bg
from bayesgenes.design.study import check

PRIOR = bg.VariancePrior(4.0, 1.0)
KINDS = ("t", "shifted", "far apart", "contaminated", "bimodal", "one class split")


def fit(X, y, **settings):
    return bg.Student(**settings).fit(bg.Training.of(check(X, y)))


def by_quadrature(x, y, nu=4):
    """Return log null and log BF of one gene in two classes, on a grid over (m₀, m₁, log σ)."""
    step, log_step = 0.05, 0.07
    grid = np.arange(x.min() - 25, x.max() + 25, step)
    gaps = step * np.arange(1 - len(grid), len(grid))
    null, linked = [], []
    for sigma in np.exp(np.arange(-1.8, 3.5, log_step)):
        cells = stats.t.logpdf(0, nu) - np.log(sigma)
        cells -= (nu + 1) / 2 * np.log1p(((x[:, None] - grid) / sigma) ** 2 / nu)
        first, second = cells[y == 0].sum(axis=0), cells[y == 1].sum(axis=0)
        weight = stats.invgamma.logpdf(sigma**2, PRIOR.df / 2, scale=PRIOR.ss() / 2)
        weight += np.log(2 * sigma**2 * log_step * step)
        null.append(weight + logsumexp(first + second))
        pairs = signal.correlate(np.exp(first - first.max()), np.exp(second - second.max()))
        overlap = pairs @ stats.t.pdf(gaps, 4, scale=sigma) * step
        linked.append(weight + first.max() + second.max() + np.log(overlap))
    return logsumexp(null), logsumexp(linked) - logsumexp(null)


def draw(kind, sizes, n_genes, seed=0):
    rng, y = np.random.default_rng(seed), np.repeat([0, 1], sizes)
    shape, second = (len(y), n_genes), y[:, None]
    X = rng.standard_t(4, shape) if kind == "t" else rng.normal(size=shape)
    if kind == "contaminated":
        X += second + (rng.random(shape) < 0.1) * rng.normal(0, 10, shape)
    elif kind in ("bimodal", "one class split"):
        X += 8 * (rng.random(shape) < 0.5) * (1 if kind == "bimodal" else second)
    else:
        X += {"t": 0, "shifted": 1.5, "far apart": 10}[kind] * second
    return X, y


@pytest.mark.parametrize("sizes", [(2, 3), (20, 4), (20, 20)])
@pytest.mark.parametrize("kind", KINDS)
def test_evidence_is_close_to_quadrature(kind, sizes):
    X, y = draw(kind, sizes, 2)
    found = fit(X, y, variance_prior=PRIOR)
    null, log_bf = np.transpose([by_quadrature(x, y) for x in X.T])
    tolerance = 0.12 if kind in ("t", "shifted") else 0.8
    assert found.log_bf == pytest.approx(log_bf, abs=tolerance)
    assert found.log_null == pytest.approx(null, abs=tolerance)


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_with_normal_tails_it_is_a_mixture_of_gaussian_evidences(n_classes):
    rng, y = np.random.default_rng(1), np.arange(15 * n_classes) % n_classes
    X = rng.normal(size=(len(y), 8)) + np.outer(y == 1, np.linspace(0, 3, 8))
    training, widths = bg.Training.of(check(X, y)), np.geomspace(0.02, 500, 60)
    each = [bg.Gaussian(np.sqrt(g), PRIOR).fit(training) for g in widths]
    weights = stats.invgamma.pdf(widths, 2, scale=2) * widths
    mixed = logsumexp([f.log_bf for f in each], axis=0, b=weights[:, None] / weights.sum())
    found = fit(X, y, df=1e6, variance_prior=PRIOR)
    assert found.log_bf == pytest.approx(mixed, abs=0.1)
    assert found.log_null == pytest.approx(each[0].log_null, abs=0.01)


def test_the_size_of_a_typo_hardly_matters():
    X, y = draw("shifted", (20, 20), 1)
    X = np.repeat(X, 3, axis=1)
    X[0] = 1e3, 1e9, 1e100
    log_bf = fit(X, y, variance_prior=PRIOR).log_bf
    assert log_bf.min() > 5
    assert np.ptp(log_bf) < 0.05


def test_a_marker_of_a_small_class_survives_one_contrary_sample():
    X, y = draw("far apart", (60, 4), 20)
    X[-1] -= 10
    assert fit(X, y).log_bf.min() > 4


def test_recovers_genes_through_gross_errors():
    found = []
    for seed in range(5):
        data = bg.simulate(gross_errors=0.05, random_state=seed)
        top = bg.score_genes(data.X, data.y, model="student").index[:30]
        found.append(top.isin(data.informative).sum())
    assert np.mean(found) > 22


@pytest.mark.parametrize("df", [0.5, np.inf, np.nan])
def test_refuses_df(df):
    with pytest.raises(ValueError, match="df must be"):
        bg.Student(df=df)
