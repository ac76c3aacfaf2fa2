import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import bayesgenes as bg


@pytest.fixture(scope="module")
def data():
    return bg.simulate(n_samples=40, n_genes=120, n_informative=10, gross_errors=0.05)


@pytest.mark.parametrize(
    ("classifier", "name"),
    [
        (bg.NaiveBayes(), "k"),
        (bg.NaiveBayes(scoring="correlated", search="greedy", calibrate=False), "k"),
        (bg.NaiveBayes(scoring="correlated", calibrate=False), "k"),
        (make_pipeline(bg.GeneSelector(), KNeighborsClassifier()), "geneselector__k"),
    ],
)
def test_each_point_is_a_cross_validation(data, classifier, name):
    curve = bg.error_curve(classifier, data.X, data.y, k=[1, 2, 6], cv=4)
    for k, row in curve.table.iterrows():
        run = bg.cross_validate(clone(classifier).set_params(**{name: k}), data.X, data.y, cv=4)
        assert row[["error", "log_loss"]].tolist() == pytest.approx([run.error, run.log_loss])


def test_on_noise_only_the_leaky_error_is_low():
    rng, y, errors = np.random.default_rng(0), np.repeat([0, 1], 20), []
    for _ in range(12):
        X = rng.normal(size=(40, 5000))
        curves = (
            f(bg.NaiveBayes(), X, y, k=20, cv="loo") for f in (bg.error_curve, bg.leaky_error_curve)
        )
        errors.append([curve.error[20] for curve in curves])
    honest, leaky = np.mean(errors, axis=0)
    assert honest == pytest.approx(0.5, abs=3 * np.std(errors, axis=0)[0] / np.sqrt(12))
    assert leaky < 0.1


def test_the_corrected_minimum_loses_most_of_its_optimism():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 20)
    classifier = bg.NaiveBayes(calibrate=False)
    curves = [
        bg.error_curve(classifier, rng.normal(size=(40, 300)), y, k=range(1, 101))
        for _ in range(60)
    ]
    assert np.mean([curve.error.min() for curve in curves]) < 0.40
    assert np.mean([curve.corrected.estimate for curve in curves]) == pytest.approx(0.5, abs=0.06)


def test_a_leaky_curve_says_so(data):
    honest, leaky = (
        f(bg.NaiveBayes(), data.X, data.y, cv=3) for f in (bg.error_curve, bg.leaky_error_curve)
    )
    assert "LEAKY" in repr(leaky)
    assert "LEAKY" not in repr(honest)
    labels = [text.get_text() for text in leaky.plot(honest.plot()).get_legend().get_texts()]
    assert [label.split(":")[0] for label in labels] == ["honest", "leaky"]


def test_a_classifier_without_k_is_refused(data):
    with pytest.raises(ValueError, match="one parameter called k"):
        bg.error_curve(KNeighborsClassifier(), data.X, data.y, k=[1, 2])


@pytest.mark.parametrize("model", ["gaussian", "mean-sd", "student"])
def test_a_leaked_gene_may_be_constant_or_missing_in_a_fold(data, model):
    X = data.X.iloc[:, :3].assign(rare=np.eye(40)[0], gappy=[1, *[np.nan] * 38, 2])
    curve = bg.leaky_error_curve(bg.NaiveBayes(model=model), X, data.y, k=range(1, 6), cv=4)
    assert np.isfinite(curve.table).all(axis=None)


@pytest.mark.parametrize("scoring", ["evidence", "correlated"])
def test_a_leaky_curve_uses_the_genes_of_all_samples_forced_ones_first(data, scoring):
    plain = bg.NaiveBayes(4, scoring=scoring, outliers=None, calibrate=False)
    forced = clone(plain).set_params(scoring=bg.WithPrior(scoring, include=data.X.columns[:2]))
    genes = clone(forced).fit(data.X, data.y).genes_
    fixed = clone(plain).set_params(scoring=bg.WithPrior(scoring, include=genes))
    curve = bg.leaky_error_curve(forced, data.X, data.y, k=[2, 4], cv=4)
    expected = bg.cross_validate(fixed, data.X, data.y, cv=4).log_loss
    assert curve.table.loc[4, "log_loss"] == pytest.approx(expected)


def test_no_point_of_a_curve_leaves_out_a_forced_gene(data):
    classifier = bg.NaiveBayes(scoring=bg.WithPrior(include=data.X.columns[:2]))
    with pytest.raises(ValueError, match="k=1 is below the 2 genes of include"):
        bg.error_curve(classifier, data.X, data.y, k=range(1, 6))


def test_misses_pair_up_by_sample_id(data):
    plain, X, y = bg.NaiveBayes(3, calibrate=False), data.X, data.y
    curve = bg.error_curve(plain, X[::-1], y, k=[1, 3], cv=4)
    assert curve.misses.mean().tolist() == pytest.approx(curve.error.tolist())
    run = bg.cross_validate(plain, X, y, cv=4)
    assert run.misses.equals((run.predictions["predicted"] != y).astype(float))
    for other in (curve.misses[3], bg.rsn(X, y, 3, cv=4, n_permutations=0).misses):
        assert other[X.index].equals(run.misses)
