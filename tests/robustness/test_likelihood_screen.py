"""The ranking of likelihoods on a whole array, against planted laws and exact integrals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import logsumexp

import bayesgenes as bg

ERRORS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "shared_student": lambda rng, size: rng.standard_t(4, size),
    "laplace": lambda rng, size: rng.laplace(size=size),
    "mixture": lambda rng, size: np.where(
        rng.random(size) < 0.035, 5 * rng.standard_cauchy(size), rng.normal(size=size)
    ),
}
Y = np.arange(60) % 2


def array(law, n_genes=150):
    rng = np.random.default_rng(0)
    return pd.DataFrame(7 + ERRORS[law](rng, (60, n_genes)) * rng.lognormal(size=n_genes))


@pytest.mark.parametrize("law", ERRORS)
def test_the_true_law_is_found_beside_batches(law):
    site = np.arange(60) // 20
    found = bg.robustness.screen_likelihoods(array(law).add(9 * site, axis=0), Y, batches=site)
    assert found.best == law
    truth = {"shared_student": 4, "mixture": 0.035}.get(law, np.nan)
    assert found.table.loc[law, "shape"] == pytest.approx(truth, nan_ok=True)


def test_the_bayes_factor_agrees_with_quadrature():
    X, y = array("shared_student", 8)[:20], Y[:20]
    found = bg.robustness.screen_likelihoods(X, y)
    law = stats.t(found.table.loc["shared_student", "shape"])

    def evidence(x, law):
        sigma = np.exp(np.linspace(-3, 1.5, 46))[:, None, None]
        z = ((x - x.mean()) / x.std() - np.linspace(-4, 4, 161)[:, None]) / sigma
        terms = law.logpdf(z) - np.log(sigma)
        return logsumexp(sum(logsumexp(terms[..., y == c].sum(-1), axis=1) for c in (0, 1)))

    exact = [evidence(x, law) - evidence(x, stats.norm) for x in X.to_numpy().T]
    np.testing.assert_allclose(found.log_bf["shared_student"], exact, atol=0.25)


def test_normal_is_the_paired_t_test_and_the_law_is_that_of_single_values():
    patient = np.arange(60) // 2
    X = array("laplace", 400) + np.random.default_rng(1).normal(0, 20, (30, 400))[patient]
    X.iloc[0, 0] = np.nan
    found = bg.robustness.screen_likelihoods(X, Y, groups=patient)
    p = stats.ttest_rel(X[1::2].to_numpy(), X[::2].to_numpy(), nan_policy="omit").pvalue
    np.testing.assert_allclose(
        found.genes["q_normal"].sort_index(), stats.false_discovery_control(p), atol=1e-3
    )
    assert not found.table.loc["laplace", "behind"]
    assert found.table.loc["normal", "behind"]


def test_a_gene_hidden_by_a_typo_depends_on_the_likelihood():
    X = array("normal", 60)
    X[[0, 1]] += 3 * Y[:, None] * X[[0, 1]].std().to_numpy()
    X.loc[4, 0], X[2], X[3], X[4] = 1e9, 1.0, np.nan, X[4].clip(lower=7)
    found = bg.robustness.screen_likelihoods(X, Y)
    assert found.dependent[0] == 0
    assert 1 not in found.dependent
    assert found.genes.loc[0, "q_mixture"] < 1e-6 < 0.5 < found.genes.loc[0, "q_normal"]
    assert list(found.skipped) == [2, 3, 4]
    assert "3 genes have many equal values" in repr(pickle.loads(pickle.dumps(found)))
    assert len(found.plot(Figure().subplots()).get_yticklabels()) == 4
    with pytest.raises(ValueError, match="the screen skipped"):
        found.check([2])

    other = bg.robustness.screen_likelihoods(1e-6 * X.iloc[::-1, ::-1], Y[::-1], n_jobs=2)
    pd.testing.assert_frame_equal(other.table, found.table, rtol=1e-4)


def test_pymc_agrees():
    found = bg.robustness.screen_likelihoods(array("mixture", 40), Y)
    checked = found.check(3, draws=100, tune=60, chains=2)
    assert checked.agrees
    assert checked.table.index[-1] == checked.comparison.table.index[-1] == "normal"
    assert "PyMC agrees" in repr(checked)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="fdr must be between"):
        bg.robustness.screen_likelihoods(array("normal"), Y, fdr=5)
    with pytest.raises(ValueError, match="No gene of X can be fitted"):
        bg.robustness.screen_likelihoods(1.0 * (array("normal") > 7), Y)
