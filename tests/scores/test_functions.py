import copy
import pickle
import sys

import numpy as np
import pytest

import bayesgenes as bg

Y = np.arange(20) % 2
X = np.random.default_rng(0).normal(size=(20, 6)) + np.outer(Y, [0, 9, 6, 3, 0, 0])
SEARCHES = ["greedy", "floating", "annealing", "exhaustive"]


def gap(X, y):
    return np.abs(np.nanmean(X[y == 0], axis=0) - np.nanmean(X[y == 1], axis=0))


@bg.gene_score
def decorated(X, y):
    return gap(X, y)


def test_functions_get_class_codes_and_nan_for_dropped_values():
    seen, spoilt = [], X.copy()
    spoilt[3, 0] = 1e9
    scoring = bg.gene_score(lambda X, y: seen.extend([X, y]) or gap(X, y))
    found = bg.select(spoilt, np.array(["b", "a"])[Y], k=2, scoring=scoring)
    assert list(found.genes) == [1, 2]
    assert np.isnan(seen[0][3, 0])
    assert list(seen[1]) == list(1 - Y)


@pytest.mark.parametrize("search", ["top-k", *SEARCHES])
def test_a_gene_that_scores_nan_is_never_chosen(search):
    scoring = bg.gene_score(lambda X, y: np.where(gap(X, y) > 7, np.nan, gap(X, y)))
    assert list(bg.select(X, Y, k=2, scoring=scoring, search=search).genes) == [2, 3]
    with pytest.warns(UserWarning, match="Only 5 of the 6"):
        assert 1 not in bg.select(X, Y, k=6, scoring=scoring, search=search).genes


@pytest.mark.parametrize("search", SEARCHES)
def test_a_set_that_scores_nan_is_never_chosen(search):
    scoring = bg.set_score(lambda X, y: total if (total := gap(X, y).sum()) < 13.5 else np.nan)
    assert set(bg.select(X, Y, k=2, scoring=scoring, search=search).genes) == {1, 3}


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        (bg.gene_score(lambda X, y: X.mean(axis=1)), r"each of the 6 genes; got shape \(20,\)"),
        (bg.gene_score(lambda X, y: (gap(X, y), gap(X, y))), "tuple"),
        (bg.gene_score(lambda X, y: None), "got None"),
        (bg.gene_score(lambda X, y: 1 / (gap(X, y) < 7)), "infinite for 1"),
        (bg.set_score(gap), r"gap must return one number; got shape \(2,\)"),
        (bg.set_score(lambda X, y: "good"), "got 'good'"),
        (bg.set_score(lambda X, y: np.inf), "infinite"),
        (gap, "Wrap a function in bg.gene_score or bg.set_score"),
    ],
)
def test_wrong_answers_are_explained(scoring, message):
    with pytest.raises(ValueError, match=message):
        bg.select(X, Y, k=2, scoring=scoring)


def test_a_log_probability_has_a_posterior_by_either_wrapper():
    by_gene = bg.gene_score(lambda X, y: gap(X, y) - 2, log_probability=True)
    by_set = bg.set_score(lambda X, y: np.sum(gap(X, y) - 2), log_probability=True)
    sampled = bg.posterior(X, Y, scoring=by_set, n_draws=500, n_jobs=1)
    exact = bg.posterior(X, Y, scoring=by_gene)
    assert np.abs(sampled.inclusion - exact.inclusion).max() < 4 * 0.5 / np.sqrt(sampled.ess)


def test_a_decorated_function_can_be_pickled_and_copied():
    assert sys.modules[__name__].decorated is decorated
    for scoring in (decorated, bg.gene_score(gap)):
        for other in (pickle.loads(pickle.dumps(scoring)), copy.deepcopy(scoring)):
            assert list(bg.select(X, Y, k=2, scoring=other).genes) == [1, 2]
