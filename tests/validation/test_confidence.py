import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

import bayesgenes as bg
from bayesgenes.training.views import Views


@pytest.fixture(scope="module")
def data():
    return bg.simulate(random_state=0)


def test_confidence_counts_the_sets_of_the_folds(data):
    cv = list(StratifiedKFold(5).split(data.X, data.y))
    found = bg.rsn(data.X, data.y, k=5, cv=cv, n_permutations=0)
    sets = [bg.select(data.X.iloc[train], data.y.iloc[train], k=5).genes for train, _ in cv]
    chosen = np.array([found.genes.index.isin(genes) for genes in sets])
    np.testing.assert_allclose(found.genes["confidence"], chosen.mean(axis=0))
    assert found.stability == pytest.approx(1 - chosen.var(axis=0, ddof=1).mean() / (0.005 * 0.995))
    plain = bg.NaiveBayes(k=5, calibrate=False)
    assert found.error == pytest.approx(bg.cross_validate(plain, data.X, data.y, cv=cv).error)
    assert found.search_share == 0


def test_variation_between_runs_is_told_from_that_between_folds(data):
    def coin(objective, sizes, rng):
        genes = objective.candidates[rng.choice(10, sizes[0], replace=False)]
        return bg.Found(genes, objective(genes))

    found = bg.rsn(data.X, data.y, k=5, cv=4, repeats=50, search=coin, n_permutations=0)
    top = found.genes.head(10)
    assert top["confidence"].sum() == pytest.approx(5)
    total = top["confidence"] * (1 - top["confidence"])
    np.testing.assert_allclose(top["between_folds"] + top["between_runs"], total)
    assert found.search_share > 0.95


def test_converged_annealing_gives_the_exact_answer(data):
    X, keywords = data.X.iloc[:, :200], {"k": 3, "cv": 3, "outliers": None, "n_permutations": 0}
    annealed = bg.rsn(X, data.y, search="annealing", repeats=2, **keywords)
    assert annealed.genes.equals(bg.rsn(X, data.y, **keywords).genes)


@pytest.mark.parametrize("sizes", [(13, 13), (20, 59)])
def test_noise_rarely_passes_although_its_confidence_is_high(sizes):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], sizes)
    runs = [
        bg.rsn(rng.standard_t(4, size=(len(y), 300)), y, n_permutations=39, n_jobs=1)
        for _ in range(60)
    ]
    assert np.mean([(run.genes["p_adjusted"] < 0.05).any() for run in runs]) <= 0.1
    assert np.mean([run.genes["confidence"].max() for run in runs]) > 0.8


def test_real_genes_pass(data):
    genes = bg.rsn(data.X, data.y, n_permutations=199, cv="halves").genes
    assert genes.index[genes["p_adjusted"] < 0.05].isin(data.informative).sum() >= 5
    X, y = np.random.default_rng(0).normal(size=(26, 1987)), np.repeat([0, 1], 13)
    X[:, 100] += 10 * y
    assert bg.rsn(X, y, cv="loo", n_permutations=199).genes.loc[100, "p_adjusted"] < 0.05


def test_repeated_arrays_do_not_manufacture_significance():
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(14), 3)
    X, y = rng.normal(size=(14, 300))[patient] + 0.1 * rng.normal(size=(42, 300)), patient % 2
    assert bg.rsn(X, y, n_permutations=99).genes["p_adjusted"].min() < 0.05
    assert bg.rsn(X, y, n_permutations=99, groups=patient).genes["p_adjusted"].min() > 0.05


def test_pairing_gives_power():
    rng, patient, y = np.random.default_rng(0), np.repeat(np.arange(15), 2), np.arange(30) % 2
    X = 5 * rng.normal(size=(15, 300))[patient] + rng.normal(size=(30, 300))
    X[:, 0] += 2.5 * y
    assert bg.rsn(X, y, n_permutations=99).genes.loc[0, "p_adjusted"] > 0.5
    assert bg.rsn(X, y, n_permutations=99, groups=patient).genes.loc[0, "p_adjusted"] < 0.05


def test_the_plot_names_genes_as_text(data):
    X = data.X.iloc[:, :60].add_prefix("$x_$")
    ax = bg.rsn(X, data.y, cv=3, n_permutations=19).plot(n_genes=4)
    ax.figure.canvas.draw()
    assert len(ax.get_yticklabels()) == 4


def test_the_band_is_the_confidence_under_shuffled_labels():
    data = bg.simulate(n_samples=40, n_genes=200)
    X = data.X.mask(np.random.default_rng(0).random(data.X.shape) < 0.02, 50)
    options = {"k": 5, "cv": list(StratifiedKFold(4).split(X, data.y)), "n_permutations": 0}
    band = bg.rsn(X, data.y, **options)._null_confidence.get()
    for row, labels in zip(
        band, Views.of_shuffles(bg.Training(X, data.y), 3, 0).labels, strict=False
    ):
        own = bg.rsn(X, labels, **options).genes["confidence"]
        np.testing.assert_allclose(row, own[: len(row)])
