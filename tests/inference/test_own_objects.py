"""Extensions that inherit nothing, and declare none of the optional attributes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import bayesgenes as bg

y = np.arange(24) % 2
X = np.random.default_rng(0).normal(size=(24, 6)) + np.outer(y, [0, 3, 0, 6, 0, 0])


def model_of(**members):
    return SimpleNamespace(fit=lambda training: SimpleNamespace(**members))


class Gaps:
    def __init__(self, additive=True):
        self.has_per_gene, self.calls = additive, 0

    def bind(self, training, fit):
        gaps = np.ptp(training.moments.mean, axis=0)

        def objective(genes):
            self.calls += 1
            return gaps[genes].sum()

        objective.per_gene = gaps if self.has_per_gene else None
        return objective


def test_a_fit_without_bayes_factors_is_ranked_by_the_g_score():
    model = model_of(log_bf=None, location=0)
    expected = bg.select(X, y, k=2, scoring="g-score", outliers=None)
    assert bg.select(X, y, k=2, model=model).score == expected.score
    assert bg.score_genes(X, y, model=model)["score"].iloc[:2].sum() == pytest.approx(
        expected.score
    )


@pytest.mark.parametrize(
    "call",
    [
        bg.select,
        bg.posterior,
        lambda X, y, model: bg.log_evidence(X, y, [1], model=model, scoring="auto"),
        lambda X, y, model: bg.compare_gene_sets(X, y, {"a": [1]}, model=model, scoring="auto"),
    ],
)
def test_a_g_score_never_passes_for_a_probability(call):
    with pytest.raises(ValueError, match="needs a marginal likelihood"):
        call(X, y, model=model_of(log_bf=None))


def test_a_fit_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"each of the 6 genes; got shape \(5,\)"):
        bg.select(X, y, k=2, model=model_of(log_bf=np.ones(5)))
    summed = model_of(log_bf=np.ones(6), log_density=lambda X, genes: np.zeros((len(X), 2)))
    with pytest.raises(ValueError, match="Do not sum over the genes"):
        bg.NaiveBayes(k=2, model=summed, calibrate=False).fit(X, y).predict(X)


@pytest.mark.parametrize("search", ["auto", "top-k"])
def test_an_objective_with_per_gene_is_sorted(search):
    scoring = Gaps()
    assert list(bg.select(X, y, k=2, scoring=scoring, search=search).genes) == [3, 1]
    assert scoring.calls <= 1
    assert bg.testing.check_scoring(scoring) is None


def test_an_objective_without_per_gene_is_not_sorted():
    with pytest.raises(ValueError, match="needs a score that is a sum over genes"):
        bg.select(X, y, k=2, scoring=Gaps(additive=False), search="top-k")


@pytest.mark.parametrize("kind", [bg.Found, SimpleNamespace])
@pytest.mark.parametrize("trace", [[1, 2], np.array([1, 2]), pd.DataFrame({"score": [1, 2]})])
def test_a_search_may_trace_its_scores_in_a_list(kind, trace):
    def search(objective, sizes, rng):
        return kind(genes=[3, 1], score=objective([3, 1]), trace=trace)

    assert bg.select(X, y, k=2, search=search).trace["score"].tolist() == [1, 2]
