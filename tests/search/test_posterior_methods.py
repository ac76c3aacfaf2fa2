from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax

import bayesgenes as bg
from bayesgenes.design.study import check
from bayesgenes.search.walk import Proposal, Walk


def posterior_of(log_bf, **keywords):
    X = np.tile(np.arange(4.0)[:, None], len(log_bf))
    scoring = bg.gene_score(lambda X, y: log_bf, log_probability=True)
    return bg.posterior(X, [0, 0, 1, 1], scoring=scoring, outliers=None, **keywords)


def log_symmetric_polynomials(values):
    log_e = np.append(0, np.full(len(values), -np.inf))
    for value in values:
        log_e[1:] = np.logaddexp(log_e[1:], log_e[:-1] + value)
    return log_e


class TwoPeaks(bg.SizePrior):
    """Gives two sizes, far apart, the same posterior probability."""

    def __init__(self, log_e):
        self.log_e = log_e

    def log_prior(self, sizes, n_genes):
        return -self.log_e - np.where(np.isin(sizes, [3, 450]), 0, 30)


@pytest.mark.parametrize("spread", [0, 1, 8, 500])
@pytest.mark.parametrize("kind", ["uniform", "sparse", "two peaks"])
def test_windows_agree_with_the_plain_recursion(spread, kind):
    values, k = spread * np.random.default_rng(0).normal(size=500), np.arange(501)
    log_e = log_symmetric_polynomials(values)
    prior = {
        "uniform": bg.BetaBinomial(1, 1),
        "sparse": bg.BetaBinomial(),
        "two peaks": TwoPeaks(log_e),
    }[kind]
    found, log_prior = posterior_of(values, size_prior=prior), prior.log_prior(k, 500)
    assert_allclose(found.size.reindex(k, fill_value=0), softmax(log_e + log_prior), atol=1e-9)
    for gene in np.argsort(values)[[0, 100, 250, 499]]:
        with_gene = values[gene] + log_symmetric_polynomials(np.delete(values, gene))
        expected = np.exp(logsumexp(with_gene + log_prior[1:]) - logsumexp(log_e + log_prior))
        assert found.inclusion[gene] == pytest.approx(expected, abs=1e-9)


def test_a_bernoulli_prior_factorises_on_24000_genes():
    values = 4 * np.random.default_rng(0).normal(size=24_000)
    found = posterior_of(values, size_prior=bg.Bernoulli(2400))
    assert_allclose(found.inclusion, expit(values - np.log(9)), atol=1e-9)


@pytest.mark.parametrize("values", [[2.0], [0.0, 0.0], [-800.0, 800.0, 0.0]])
def test_very_few_genes(values):
    found = posterior_of(np.array(values), size_prior=bg.Bernoulli(len(values) / 2))
    assert_allclose(found.inclusion, expit(values), atol=1e-12)
    assert len(found.top_sets) == 2 ** len(values)


@pytest.mark.parametrize(("sizes", "block"), list(product([range(2, 3), range(4)], [2, 500])))
def test_the_move_leaves_the_posterior_unchanged(sizes, block):
    values = np.array([1.5, -1, 0.5, 0, 0.8])
    training = bg.Training.of(check(np.tile(np.arange(4.0)[:, None], 5), [0, 0, 1, 1]))
    problem = bg.Problem(lambda genes: np.sin(2 * values[genes].sum()), training)
    proposal = Proposal(problem, block)
    walk = Walk(problem, sizes, proposal, np.random.default_rng(0), exact=True)
    sets = [genes for k in sizes for genes in combinations(range(5), k)]
    visits = np.zeros((20, len(sets)))
    for step in range(12_000):
        walk.move(1.0)
        visits[step // 600, sets.index(tuple(sorted(walk.genes)))] += 1 / 600
    error = visits.std(axis=0, ddof=1) / np.sqrt(20)
    assert np.all(np.abs(visits.mean(axis=0) - softmax([problem(s) for s in sets])) < 4.5 * error)


def test_the_default_prior_gives_the_sizes_of_independent_genes():
    data = bg.simulate(n_genes=300, n_informative=40, effect=0.6)
    found, size = bg.posterior(data.X, data.y), np.ones(1)
    for p in found.inclusion:
        size = np.convolve(size, [1 - p, p])
    assert_allclose(found.size, size[: len(found.size)], atol=1e-12)
    assert found.top_sets["probability"][0] == pytest.approx(
        np.maximum(found.inclusion, 1 - found.inclusion).prod(), rel=1e-9, abs=0
    )
