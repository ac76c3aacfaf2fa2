import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import comb, expit

import bayesgenes as bg

DATA = bg.simulate(n_samples=100, n_genes=12, n_informative=3, effect=1.5)
X, Y = DATA.X, DATA.y
BEST, NOISE = DATA.informative, X.columns.difference(DATA.informative)
SEARCHES = ["greedy", "floating", "annealing", "exhaustive"]


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        (bg.Bernoulli(3), stats.binom(20, 0.15)),
        (bg.BetaBinomial(), stats.betabinom(20, 1, 20)),
        (bg.BetaBinomial(2, 5), stats.betabinom(20, 2, 5)),
    ],
)
def test_size_priors_match_scipy(prior, distribution):
    k = np.arange(21)
    assert_allclose(np.exp(prior.log_prior(k, 20)) * comb(20, k), distribution.pmf(k))


def test_weights_multiply_the_prior_odds():
    weights = pd.Series(np.arange(1.0, 13), X.columns)
    log_bf = bg.score_genes(X, Y)["log_bf"][X.columns]
    found = bg.posterior(X, Y, size_prior=bg.Bernoulli(2), weights=100 * weights[::-1])
    assert_allclose(found.inclusion, expit(log_bf + np.log(weights / weights.mean() * 2 / 10)))


@pytest.mark.parametrize(
    ("scoring", "search"), [("evidence", "top-k"), *(("correlated", s) for s in SEARCHES)]
)
def test_every_search_obeys_include_and_exclude(scoring, search):
    knowledge = {"include": NOISE[0], "exclude": [BEST[0]], "scoring": scoring, "search": search}
    found = bg.select(X, Y, k=3, **knowledge)
    assert found.genes[0] == NOISE[0]
    assert set(found.genes[1:]) == set(BEST[1:])
    plain = bg.compare_gene_sets(X, Y, {"set": found.genes}, scoring=scoring)
    assert found.score == pytest.approx(plain["log_bf"].item())
    assert list(bg.select(X, Y, k=1, **knowledge).genes) == [NOISE[0]]


def test_a_forced_gene_makes_its_copy_redundant():
    doubled = X.assign(copy=X[BEST[0]])
    found = bg.select(doubled, Y, k=3, scoring="correlated", include=["copy"])
    assert set(found.genes) == {"copy", *BEST[1:]}


@pytest.mark.parametrize("scoring", ["evidence", "correlated"])
def test_knowledge_travels_into_classifiers(scoring):
    scoring = bg.WithPrior(scoring, include=[NOISE[0]], weights={BEST[0]: 0})
    fitted = bg.NaiveBayes(k=3, scoring=scoring).fit(X, Y)
    assert set(fitted.genes_) == {NOISE[0], *BEST[1:]}
    assert BEST[0] not in fitted.reserve_genes_
    with pytest.raises(ValueError, match="k=2 is below the 3 genes of include"):
        bg.NaiveBayes(k=2, scoring=bg.WithPrior(include=BEST)).fit(X, Y)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"include": ["nobody"]}, "include names genes that X does not have: 'nobody'"),
        ({"weights": {"nobody": 2}}, "weights names genes"),
        ({"include": BEST, "exclude": BEST[:1]}, "both name"),
        ({"include": NOISE}, "k=3 is below the 9 genes of include"),
        ({"weights": {BEST[0]: -1}}, "not negative"),
        ({"weights": np.ones(12)}, "dict or a Series"),
        ({"size_prior": 5}, "To fix the size, pass k"),
        ({"size_prior": "poisson"}, "one of beta-binomial, bernoulli"),
        ({"size_prior": bg.Bernoulli(12)}, "below the 12 genes"),
        ({"size_prior": "bernoulli", "scoring": "g-score"}, "log probability"),
        ({"exclude": BEST, "scoring": bg.WithPrior(exclude=NOISE)}, "given twice"),
    ],
)
def test_bad_knowledge_is_explained(keywords, message):
    with pytest.raises(ValueError, match=message):
        bg.select(X, Y, k=3, **keywords)
