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
