import numpy as np
import pandas as pd
import pytest

import bayesgenes as bg
from bayesgenes.models.design_race import DesignRace
from bayesgenes.models.left_out_leaders import left_out_leaders
from bayesgenes.models.race import Race
from bayesgenes.training.views import Views


def study(kind, n_classes, n=36, n_genes=700):
    rng = np.random.default_rng(n_classes)
    y = np.arange(n) % n_classes
    X = rng.normal(size=(n, n_genes)) * rng.lognormal(sigma=0.4, size=n_genes)
    X[:, :5] += 2 * (y == 0)[:, None]
    if kind == "scales":
        X[:, ::7] *= 1e3
        X[:, 1::7] *= 1e-4
        X[:, 2::7] += 1e6
        X[:, 3::70] = 1.5
    elif kind == "typos":
        X[rng.integers(n, size=5), [0, 1, 50, 60, 70]] = 1e9
    elif kind == "tails":
        X *= np.abs(rng.standard_t(2, size=X.shape))
    elif kind == "gaps":
        X[rng.random(X.shape) < np.linspace(0, 0.8, n_genes) ** 6] = np.nan
    elif kind == "small class":
        y = np.minimum(np.arange(n) // 3, n_classes - 1)
        X[rng.random(X.shape) < 0.003] += 12
    return X, y


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("outliers", [None, "thompson"])
@pytest.mark.parametrize("kind", ["clean", "scales", "typos", "tails", "gaps", "small class"])
def test_sure_leaders_of_shuffles_are_those_of_a_fit(kind, outliers, n_classes):
    X, y = study(kind, n_classes)
    shuffles = Views.of_shuffles(bg.Training(X, y, outliers=outliers), 30, 0)
    found = Race(bg.Gaussian(), shuffles.training, 3)(shuffles.labels)
    assert found.sure.mean() > (0.9 if kind == "clean" else 0)
    for view, log_bf in enumerate(bg.Gaussian().log_bfs(shuffles)):
        if found.sure[view]:
            np.testing.assert_array_equal(found.genes[view], np.argsort(-log_bf)[:3])
            np.testing.assert_allclose(found.log_bf[view], np.sort(log_bf)[:-4:-1], atol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", ["clean", "scales", "typos", "tails", "small class"])
def test_sure_leaders_without_one_sample_are_those_of_a_fit(kind, n_classes):
    X, y = study(kind, n_classes)
    training = bg.Training(X, y)
    found = left_out_leaders(bg.Gaussian(), training, 8, np.where(np.eye(len(y)), -1, y))
    assert found.sure.mean() > (0.9 if kind == "clean" else 0)
    for row in np.flatnonzero(found.sure):
        log_bf = bg.Gaussian().fit(training.without([row])).log_bf
        np.testing.assert_array_equal(found.genes[row], np.argsort(-log_bf)[:8])
        np.testing.assert_allclose(found.log_bf[row], np.sort(log_bf)[:-9:-1], atol=1e-7)


@pytest.mark.parametrize("kind", ["clean", "scales", "typos", "tails", "small class"])
def test_sure_leaders_of_shuffles_in_one_fold_are_those_of_a_fit(kind):
    training = bg.Training(*study(kind, 2))
    whole, test = Views.of_shuffles(training, 20, 0).labels, np.arange(5, 36, 7)
    labels = np.where(np.isin(np.arange(36), test), -1, whole)
    found = Race(bg.Gaussian(), training, 6).in_folds(whole)(labels)
    assert found.sure.mean() > (0.9 if kind == "clean" else 0)
    for y, genes in zip(whole[found.sure], found.genes[found.sure], strict=True):
        log_bf = bg.Gaussian().fit(training.relabelled(y).without(test)).log_bf
        np.testing.assert_array_equal(genes, np.argsort(-log_bf)[:6])


def test_ties_go_by_id_unless_they_outrun_the_genes_weighed():
    X, y = study("clean", 2)
    X[:, 1] = X[:, 0] = X[:, 0] + 15 * y
    backwards = pd.DataFrame(X, columns=np.arange(700)[::-1])
    found = Race(bg.Gaussian(), bg.Training(backwards, y), 1)(y[None])
    assert found.sure[0]
    assert found.genes[0, 0] == 1
    X[:, :40] = X[:, :1]
    assert not Race(bg.Gaussian(), bg.Training(X, y), 1)(y[None]).sure[0]


def test_a_subclass_is_fitted_as_it_says():
    class Mine(bg.Gaussian):
        pass

    training = bg.Training(*study("clean", 2))
    assert Race.suits(bg.Gaussian(), training, 5)
    assert not Race.suits(Mine(), training, 5)


def designed(design, kind, n=36):
    (X, y), place = study(kind, 2, n, 500), np.arange(n)
    keywords = {
        "batches": {"batches": place // 2 % 3},
        "covariates": {"covariates": np.sin(place) + y},
        "pairs": {"groups": place // 2},
        "some pairs": {"groups": np.where(place < n // 2, place // 2, place)},
    }[design]
    rng = np.random.default_rng(0)
    return X + rng.normal(size=X.shape)[keywords.get("groups", 0)] * rng.random(500), y, keywords


@pytest.mark.parametrize("design", ["batches", "covariates", "pairs", "some pairs"])
@pytest.mark.parametrize("kind", ["scales", "typos", "tails", "gaps"])
def test_the_largest_evidence_under_a_design_is_that_of_a_fit(design, kind):
    X, y, keywords = designed(design, kind)
    shuffles = Views.of_shuffles(bg.Training(X, y, outliers="thompson", **keywords), 12, 0)
    found = DesignRace(bg.Gaussian(), shuffles.training).largest(shuffles.labels, 1)
    fitted = np.array([log_bf.max() for log_bf in bg.Model.log_bfs(bg.Gaussian(), shuffles)])
    assert np.isfinite(found).any()
    np.testing.assert_allclose(found[found == found], fitted[found == found], atol=1e-8)


@pytest.mark.parametrize("design", ["batches", "covariates", "pairs", "some pairs"])
@pytest.mark.parametrize("outcome", ["two classes", "eight classes", "continuous"])
@pytest.mark.parametrize("scale", [1, 5])
def test_no_gene_has_more_evidence_than_its_bound(design, outcome, scale):
    X, y, keywords = designed(design, "gaps")
    X[:, ::9] *= 100
    X[keywords.get("batches", y) == 0, 1::9] = np.nan
    place = np.arange(len(y))
    y = {"two classes": y, "eight classes": place % 8}.get(outcome, bg.Continuous(1.3**place))
    model, training = bg.Gaussian(scale), bg.Training(X, y, **keywords)
    shuffles = Views.of_shuffles(training, 4, 0)
    Y = np.array([view.design.tested.T for view in shuffles])
    bounds = DesignRace(model, training).bounds
    most = bounds.evidence(Y, np.arange(500))[0]
    fitted = np.array([np.where(v.comparable(), model.fit(v).log_bf, -np.inf) for v in shuffles])
    assert (most >= fitted).all()
    assert (bounds.evidence(Y)[0] >= fitted).all()
    assert np.median((most - fitted)[:, 2:200:9]) < 0.5


@pytest.mark.parametrize("prior", ["learnt", "scale-free"])
def test_values_that_a_shuffle_spares_are_not_missed(prior):
    rng, place = np.random.default_rng(0), np.arange(30)
    X, y = rng.standard_t(1.5, size=(30, 1500)), bg.Continuous(1.4**place)
    model = bg.Gaussian(5, prior)
    keywords = {"covariates": np.sin(place), "cv": 2, "n_permutations": 60, "model": model}
    training = bg.Training(X, y, covariates=np.sin(place), outliers="thompson")
    fitted = [each.max() for each in bg.Model.log_bfs(model, Views.of_shuffles(training, 60, 0))]
    np.testing.assert_allclose(bg.rsn(X, y, **keywords).null_evidence, fitted, atol=1e-8)


def test_a_covariate_that_nearly_restates_another_hides_no_gene():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X, kg = rng.normal(size=(40, 500)), rng.normal(70, 12, 40)
    keywords = {"covariates": np.c_[kg, (kg * 2.20462).round(3)], "outliers": None}
    shuffles = Views.of_shuffles(bg.Training(X, y, **keywords), 60, 0)
    fitted = [log_bf.max() for log_bf in bg.Model.log_bfs(bg.Gaussian(), shuffles)]
    found = bg.rsn(X, y, cv=2, n_permutations=60, **keywords).null_evidence
    np.testing.assert_allclose(found, fitted, atol=1e-6)


def test_a_shuffle_that_repeats_the_real_pairs_ties_with_them():
    X, y, keywords = designed("pairs", "tails", n=8)
    X[:, 0] += 30 * y
    assert bg.rsn(X, y, cv=2, n_permutations=199, **keywords).genes["p_adjusted"].min() > 0.05


@pytest.mark.parametrize("outliers", [None, "thompson"])
def test_gaps_at_the_far_end_of_a_skewed_outcome_hide_no_gene(outliers):
    rng = np.random.default_rng(0)
    X, y = rng.standard_t(2, (40, 300)), bg.Continuous(rng.lognormal(0, 2, 40))
    X[rng.random(X.shape) < 0.3] = np.nan
    shuffles, model = Views.of_shuffles(bg.Training(X, y, outliers=outliers), 40, 0), bg.Gaussian(5)
    found = bg.rsn(X, y, cv=2, n_permutations=40, model=model, outliers=outliers).null_evidence
    fitted = [log_bf.max() for log_bf in bg.Model.log_bfs(model, shuffles)]
    np.testing.assert_allclose(found, fitted, atol=1e-8)


@pytest.mark.parametrize(("design", "seed"), [("repeats", 1), ("random groups", 2)])
def test_a_measured_outcome_in_groups_with_gaps_hides_no_gene(design, seed):
    rng, groups, model = np.random.default_rng(seed), np.arange(20) // 2, bg.Gaussian(5)
    X, z = rng.normal(size=(20, 300)), rng.normal(size=20)
    if design == "random groups":
        X += 5 * rng.normal(size=X.shape)[groups]
    y, age = bg.Continuous(z[groups] if design == "repeats" else z**3), rng.normal(size=20)
    X[rng.random(X.shape) < 0.2] = np.nan
    keywords = {"outliers": None, "groups": groups, "covariates": age}
    shuffles = Views.of_shuffles(bg.Training(X, y, **keywords), 20, 0)
    found = bg.rsn(X, y, cv=2, n_permutations=20, model=model, **keywords).null_evidence
    fitted = [log_bf.max() for log_bf in bg.Model.log_bfs(model, shuffles)]
    np.testing.assert_allclose(found, fitted, atol=1e-8)
