"""Classifiers choose their genes within batches and between patients."""

import numpy as np
import pandas as pd
import pytest

import bayesgenes as bg

pytestmark = pytest.mark.filterwarnings("ignore:batches is partly|Over a quarter")


def donors(rng, n):
    """30 cells of each donor. Five genes follow the class, and 100 differ between donors."""
    donor = np.repeat(np.arange(n), 30)
    X, y = rng.normal(size=(len(donor), 300)), donor % 2
    X[:, :5] += y[:, None]
    X[:, 5:105] += rng.normal(0, 1.5, (n, 100))[donor]
    return X, y, donor


@pytest.mark.parametrize("classifier", [bg.NaiveBayes(5), bg.NaiveBayes(), bg.ModelAverage()])
def test_genes_are_ranked_on_donors_and_not_on_cells(classifier):
    rng = np.random.default_rng(0)
    (X, y, donor), (X_new, y_new, _) = donors(rng, 12), donors(rng, 60)
    assert classifier.fit(X, y, groups=donor).score(X_new, y_new) > 0.8  # at best 0.87
    assert set(classifier.genes_[:5]) == set(bg.select(X, y, k=5, groups=donor).genes)


def test_rsn_ranks_on_donors():
    X, y, donor = donors(np.random.default_rng(0), 12)
    found = bg.rsn(X, y, groups=donor, cv=4, n_permutations=0)
    assert set(found.genes.index[:5]) == set(range(5))
    assert found.error < 0.2


def batched(seed=0):
    """Batches split 24:6 and 6:24. Five genes follow the class, and 20 the batch."""
    rng, y, batch = (
        np.random.default_rng(seed),
        np.repeat([0, 1], 30),
        np.repeat([0, 1, 0, 1], [24, 6, 6, 24]),
    )
    X = rng.normal(size=(60, 200))
    X[:, :5] += 1.3 * y[:, None]
    X[:, 5:25] += 4 * batch[:, None]
    return X, y, batch


def test_batch_genes_are_not_chosen():
    true = 0
    for X, y, batch in map(batched, range(5)):
        confidence = bg.rsn(X, y, batches=batch, n_permutations=0).genes["confidence"]
        assert confidence[range(5, 25)].mean() < 0.03
        chosen = bg.NaiveBayes(5).fit(X, y, batches=batch).genes_
        true += np.sum(chosen < 5)
        assert np.sum(bg.NaiveBayes(5).fit(X, y).genes_ >= 5) >= 2
    assert true >= 22
    data = bg.Dataset(pd.DataFrame(X), pd.Series(y), batches=pd.Series(batch))
    assert set(bg.analyze(data, k=5, cv=3).model.genes_) == set(chosen)


@pytest.mark.parametrize("classifier", [bg.NaiveBayes(10), bg.ModelAverage()])
def test_a_batch_may_be_known_new_or_not_given(classifier):
    rng, y, batch = np.random.default_rng(0), np.arange(1080) % 2, np.arange(1080) // 2 % 4
    shifts = rng.normal(0, 1, (4, 100)) * np.where(np.arange(100) % 2, 3, 0)
    X = rng.normal(size=(1080, 100)) + shifts[batch]
    X[:, :10] += 1.4 * y[:, None]
    classifier.fit(X[:80], y[:80], batches=batch[:80])
    X, y, batch = X[80:], y[80:], batch[80:]
    assert classifier.score(X, y, batches=batch) > 0.96
    unknown = classifier.predict_proba(X)
    assert np.allclose(unknown, classifier.predict_proba(X, batches=batch), atol=1e-3)
    assert np.array_equal(classifier.predict_proba(X, batches=batch + 10), unknown)
    elsewhere = X - shifts[batch] + rng.normal(0, 1, X.shape) * np.where(np.arange(100) % 2, 3, 0)
    chances = classifier.predict_proba(elsewhere)
    right = np.mean(chances.argmax(axis=1) == y)
    assert right > max(0.9, chances.max(axis=1).mean() - 0.02)


def test_the_filter_judges_values_against_their_batch():
    rng, y, batch = np.random.default_rng(0), np.arange(40) % 2, np.repeat([0, 1], [34, 6])
    X = rng.uniform(-1, 1, (40, 20)) + 50 * batch[:, None]
    X[0, 0], X[39, 1] = 50, np.nan
    filtered = bg.OutlierFilter().fit_transform(X, y, batches=batch)
    assert np.argwhere(filtered != X).tolist() == [[0, 0], [39, 1]]
    assert filtered[[0, 39], [0, 1]] == pytest.approx([0, 50], abs=1)


@pytest.mark.parametrize("classifier", [bg.NaiveBayes(10), bg.ModelAverage()])
@pytest.mark.parametrize("batch_effect", [0, 1])
def test_the_class_mix_of_a_batch_does_not_predict(classifier, batch_effect):
    y, batch, leanings = np.repeat([0, 1], 30), np.repeat([0, 1, 0, 1], [24, 6, 6, 24]), []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        shifts, new = batch_effect * rng.normal(size=(2, 500)), rng.normal(size=(100, 500))
        classifier.fit(rng.normal(size=(60, 500)) + shifts[batch], y, batches=batch)
        called = [classifier.predict(new + shifts[b], batches=[b] * 100).mean() for b in (0, 1)]
        leanings.append(called[1] - called[0])
    assert abs(np.mean(leanings)) < 0.2  # with least-squares effects it is 0.6 to 0.9


def test_naming_small_batches_that_have_no_effect_costs_little():
    y, losses = np.repeat([0, 1], 30), []
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(60, 500)) + np.outer(y, np.arange(500) < 10)
        plain, named = (
            bg.cross_validate(bg.NaiveBayes(10), X, y, batches=batches).error
            for batches in (None, np.arange(60) % 15)
        )
        losses.append(named - plain)
    assert np.mean(losses) < 0.04
